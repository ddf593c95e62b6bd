"""Under a real RLIMIT_NPROC, which binds only a user other than root."""

import os

import pytest

from tests.daemon.rig import OPENED
from tests.lab.rancher import Rancher

LIMIT = "the limit on processes"
PLENTY = 500


@pytest.fixture
def user(rig, lab, node):
    """The limit counts all of a user's threads on this machine, so this one is the test's own."""
    node.path("/run/home").mkdir()
    node.path("/run/home").chmod(0o777)
    rancher = Rancher(lab.servers, 80, certificate=None)
    rig.configure(f'[server]\nurl = "{rancher.url}"\n', interval="500ms")
    rig.let_anyone_run_it()
    return {"user": 20000 + os.getpid() % 40000, "env": {"HOME": "/run/home"}}


def limited(command, processes):
    return ["prlimit", f"--nproc={processes}:{PLENTY}", *command]


def set_limit(node, daemon, processes, user):
    pid = str(node.pid_of(daemon.process))
    node.run("prlimit", "--pid", pid, f"--nproc={processes}:{PLENTY}", check=True, **user)


def test_check_lists_what_it_could_not_do(node, user):
    node.command = limited(node.command, 1)
    report = node.report("check", **user)
    assert report.status == 2
    untested = [text for text in report["untested"] if LIMIT in text]
    assert any(text.startswith("files: ") for text in untested), report.text
    assert any("rancher" in text for text in untested), report.text


def test_the_daemon_says_so_and_recovers_at_the_start_and_later(rig, node, user):
    receiver, command = rig.webhook(), node.command
    node.command = limited(command, 1)
    daemon = node.daemon(**user)
    node.command = command
    status = rig.status(until=lambda status: status["problems"], **user)
    assert (status["verdict"], LIMIT in status["problems"][0]) == ("unknown", True)
    assert any(text.startswith(f"files: {LIMIT}") for text in status["untested"])

    set_limit(node, daemon, PLENTY, user)
    daemon.wait_for("source_readable", source="files")
    set_limit(node, daemon, 1, user)
    rig.fail()
    daemon.wait_for(OPENED, "site.a")
    status = rig.status(until=lambda status: status["webhooks"][0]["failures"], **user)
    assert LIMIT in status["webhooks"][0]["last_error"]
    assert any("rancher" in text and LIMIT in text for text in status["untested"])
    assert "site.a" in node.read("/run/home/.local/state/nodeprobe/state.json")

    set_limit(node, daemon, PLENTY, user)
    receiver.wait_for(OPENED, "site.a")
    assert len(daemon.events("process_limit")) == 1
    assert daemon.stop() == 0
