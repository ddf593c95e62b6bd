"""No thread fails for good, or in silence."""

import ast
import json
import os
import re
from pathlib import Path

import pytest

from tests.daemon import saboteur
from tests.daemon.rig import OPENED, STATE, Rig
from tests.lab import wait_until
from tests.lab.lines import logrus
from tests.lab.rancher import Rancher
from tests.lab.sandbox import REPOSITORY

METRICS = "/run/nodeprobe.prom"
SCREEN = "/run/issue.d/nodeprobe.issue"
MAKES_THREADS = re.compile(r"Thread|Timer|\w*Pool\w*|start_new_thread|to_thread")
NOT_IN_THE_DAEMON = ("nodeprobe.cli.test_webhook", "nodeprobe.saved.")
PLANT = Path(saboteur.__file__).read_text() + "\nplant({})"


def modules_that_make_threads():
    for path in (REPOSITORY / "nodeprobe").rglob("*.py"):
        module = ".".join(path.relative_to(REPOSITORY).with_suffix("").parts)
        text = path.read_text()
        if module.startswith(NOT_IN_THE_DAEMON) or not re.search("thread|concurrent|multip", text):
            continue
        for part in ast.walk(ast.parse(text)):
            used = [part.func] if isinstance(part, ast.Call) else getattr(part, "bases", [])
            names = (ast.unparse(each).rpartition(".")[2] for each in used)
            if any(MAKES_THREADS.fullmatch(name) and "HTTP" not in name for name in names):
                yield module.removesuffix(".__init__")


class BusyNode(Rig):
    """Gives every kind of thread some work."""

    def __init__(self, lab, docker):
        super().__init__(lab, lab.new_node(docker=True))
        self.node.journal.log("containerd", "starting containerd")
        self.receiver = self.webhook()
        rancher = Rancher(lab.servers, 80, certificate=None)
        self.node.write("/etc/environment", f"HTTP_PROXY=http://{rancher.address}:1\n")
        rancher.stop()  # a probe that fails runs experiments
        tables = f'[server]\nurl = "{rancher.url}"\n[metrics]\ntextfile = "{METRICS}"\n'
        self.configure(tables, interval="1s")
        line = logrus("info", "Rancher agent version v2.9.3 is starting")
        docker.run('echo "$LOG"; sleep 600', "--server", rancher.url, env={"LOG": line})
        self.fail()

    def census(self):
        return [json.loads(line) for line in self.node.read(saboteur.CENSUS).splitlines()]

    def assert_all_works(self, daemon):
        node = self.node
        self.receiver.wait_for(OPENED, "site.a")
        daemon.wait_for(OPENED, "site.a")
        node.journal.wait_for(NODEPROBE_FINDING="site.a")
        for path in (f"{STATE}/state.json", f"{STATE}/history.json", f"{STATE}/status.json"):
            self.wait_for_text(path, "site.a")
        self.wait_for_text(METRICS, "site.a")
        self.wait_for_text(SCREEN, "nodeprobe")
        daemon.wait_for(OPENED, "net.refused")
        status = self.status(until=lambda status: "net.refused" in status.ids and _sees_all(status))
        assert saboteur.SECRET not in daemon.output() + status.text
        assert daemon.stop() == 0
        return status

    def wait_for_text(self, path, text):
        file = self.node.path(path)
        wait_until(lambda: file.exists() and text in file.read_text(), f"{text} in {path}")


def _sees_all(status):
    return not status["doubts"] and all(s["state"] != "unreadable" for s in status["sources"])


def test_a_fault_in_every_thread(lab, docker):
    rig = BusyNode(lab, docker)
    daemon = rig.sabotaged(PLANT.format("in_work=lambda name: True"))
    status = rig.assert_all_works(daemon)
    started = {each["starter"] for each in rig.census()}
    assert started == set(modules_that_make_threads()), "give a new thread work in BusyNode"
    struck = {each["name"] for each in rig.census() if "struck" in each}
    assert {"state", "history", "metrics", "console", "webhook", "files", "post"} <= struck
    for part in ("state writer", "status writer", "history writer", "files source"):
        assert any(f"own {part} failed (KeyError" in each for each in status["problems"])


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_fault_in_each_thread_in_turn(lab, docker):
    rig = BusyNode(lab, docker)
    rig.assert_all_works(rig.sabotaged(PLANT.format("")))
    for name in sorted({each["name"] for each in rig.census()}):
        for fault in ("in_work", "at_start"):
            rig.node.run("rm", "-rf", STATE, METRICS, SCREEN, check=True)
            rig.node.journal.journalctl("--rotate", "--vacuum-time=1us")
            rig.node.journal.log("containerd", "starting containerd")
            rig.receiver.requests.clear()
            daemon = rig.sabotaged(PLANT.format(f"{fault}=lambda name: name == {name!r}"))
            if fault == "in_work":
                rig.assert_all_works(daemon)
            else:
                assert daemon.process.wait(60) == os.EX_SOFTWARE, name


BROKEN_LOOP = """
from nodeprobe.alerts.incidents import Tracker
Tracker.forget = lambda *_: {}["hunter2"]
"""


@pytest.mark.parametrize(
    "fault",
    [PLANT.format("at_start=lambda name: name == 'state'"), BROKEN_LOOP],
    ids=["thread", "loop"],
)
def test_an_error_that_nothing_catches_ends_the_daemon_to_be_restarted(rig, fault):
    daemon = rig.sabotaged(fault)
    assert "KeyError" in daemon.wait_for("crashed")["message"]
    status = daemon.process.wait(30)
    unit = (REPOSITORY / "systemd/nodeprobe.service").read_text()
    assert status == os.EX_SOFTWARE
    assert "\nRestart=on-failure\n" in unit
    assert re.findall(r"(?m)^(?:RestartPrevent|Success)ExitStatus=(.*)", unit) == ["2"]
    assert saboteur.SECRET not in daemon.output()


BREAKS_ON_DEMAND = """
import os, time
from nodeprobe.daemon import observer
from nodeprobe.state import files
real = {part}
def broken(*arguments, **options):
    if os.path.exists("/run/broken"):
        {fault}
    return real(*arguments, **options)
{part} = broken
"""


@pytest.mark.parametrize(
    ("part", "fault", "verdict"),
    [("files.write", "time.sleep(600)", "fault"), ("observer.diagnose", "1 / 0", "unknown")],
)
def test_status_is_not_ok_while_a_part_stays_broken(rig, node, part, fault, verdict):
    daemon = rig.sabotaged(BREAKS_ON_DEMAND.format(part=part, fault=fault))
    daemon.wait_for("started")
    node.write("/run/broken", "")
    rig.fail()
    rig.status(until=lambda status: status["verdict"] == verdict)
    node.path("/run/broken").unlink()
    daemon.wait_for(OPENED, "site.a")
