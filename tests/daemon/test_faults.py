"""The daemon keeps running, says what is wrong with it, and recovers."""

import os
import subprocess
import threading

import pytest

from tests.daemon.rig import LOG, OPENED, RESOLVED, STATE, Systemd
from tests.lab import wait_until, web
from tests.lab.rancher import Rancher

FAILING = "nodeprobe.delivery-failing"


def fill_disk(rig):
    rig.node.run("dd", "if=/dev/zero", f"of={STATE}/filler", "bs=4k", "count=256")
    return lambda: rig.node.run("rm", f"{STATE}/filler", check=True)


def make_read_only(rig):
    rig.mount_state("-o", "remount,ro")
    return lambda: rig.mount_state("-o", "remount,rw")


@pytest.mark.parametrize(
    ("spoil", "reason"), [(fill_disk, "No space left"), (make_read_only, "Read-only file system")]
)
@pytest.mark.interpreter
def test_a_state_folder_that_cannot_be_written(rig, node, spoil, reason):
    receiver = rig.webhook()
    rig.mount_state("-t", "tmpfs", "-o", "size=256k", "tmpfs")
    fix = spoil(rig)
    daemon = node.daemon()
    rig.fail()
    receiver.wait_for(OPENED, "site.a")
    status = rig.status(until=lambda status: status.faults and status["problems"])
    assert reason in status["problems"][0]
    assert node.nodeprobe("run").returncode == 2
    fix()
    daemon.wait_for("state_written")
    assert len(daemon.events("state_unwritten")) == 1
    assert "site.a" in node.run("cat", f"{STATE}/state.json").stdout


def test_a_corrupt_state_file(rig, node):
    node.write(f"{STATE}/state.json", '{"version": 1, "stamp": {"mach')
    daemon = node.daemon()
    assert "state.json.corrupt" in daemon.wait_for("state_discarded")["message"]
    rig.fail()
    daemon.wait_for(OPENED, "site.a")


def test_a_state_folder_that_is_deleted(rig, node):
    daemon = node.daemon()
    node.path(STATE).rename(node.path("/var/lib/gone"))
    rig.fail()
    daemon.wait_for(OPENED, "site.a")
    rig.status(until=lambda status: status.faults == ["site.a"])
    assert "site.a" in node.read(f"{STATE}/state.json")


def test_a_hung_webhook_delays_neither_another_nor_the_journal(rig, node):
    hung, working = rig.webhook(port=8080), rig.webhook(port=8081)
    hung.usually = web.hang
    daemon = node.daemon()
    rig.fail("a")
    hung.wait_for_requests()
    rig.fail("b")
    daemon.wait_for(OPENED, "site.b")
    working.wait_for(OPENED, "site.b")
    assert len(hung.requests) == 1


def test_a_failing_webhook_is_a_finding_until_it_is_fixed(rig, node):
    receiver = rig.webhook()
    receiver.usually = web.Reply(404, "no such hook")
    daemon = node.daemon()
    rig.fail()
    assert "404" in daemon.wait_for(OPENED, FAILING)["finding"]["evidence"][0]
    status = rig.status(until=lambda status: FAILING in status.ids)
    assert (status["webhooks"][0]["failing"], status["webhooks"][0]["backlog"]) == (True, 1)
    assert "s3cret" not in status.text + daemon.output() + node.read(f"{STATE}/state.json")
    receiver.usually = web.Reply(200, "ok")
    rig.reload(daemon)
    assert daemon.wait_for(RESOLVED, FAILING)["reason"] == "recovered"
    assert [each["data"]["finding"]["id"] for each in receiver.notices()] == ["site.a"]


def test_a_failure_amid_many_notices_repeats_only_that_one(rig, node):
    receiver, names = rig.webhook(), [f"p{number}" for number in range(8)]
    receiver.script(200, 200, 503)
    rig.add_rules(*names)
    node.append(LOG, "".join(f"part {name} is broken\n" for name in names))
    node.daemon()
    wait_until(lambda: len(receiver.accepted) >= len(names), "every notice")
    ids = [request.headers["webhook-id"] for request in receiver.requests]
    assert (len(ids), len(set(ids)), ids[2]) == (len(names) + 1, len(names), ids[3])


def test_a_standard_output_that_nobody_reads(rig, node):
    receiver = rig.webhook()
    reader, writer = os.pipe2(os.O_NONBLOCK)
    node.on_close(lambda: os.close(reader))
    os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    process = node.start(*node.command, "run", stdout=writer, stderr=subprocess.DEVNULL)
    os.close(writer)
    rig.fail()
    receiver.wait_for(OPENED, "site.a")
    process.terminate()
    assert process.wait(30) == 0


def test_a_log_storm_starves_neither_the_watchdog_nor_the_probes(rig, lab, node):
    rancher = Rancher(lab.servers, 80, certificate=None)
    rig.configure(f'[server]\nurl = "{rancher.url}"\n', interval="100ms")
    systemd = Systemd(node, watchdog=0.25)
    daemon = node.daemon(env=systemd.env)
    threading.Thread(target=systemd.wait_for, args=["STOPPING=1"], daemon=True).start()
    node.append(LOG, "".join(f"part a is broken, case {n}\n" for n in range(1_000_000)))
    daemon.wait_for(OPENED, "site.a")
    rig.fail("b")
    fed, probed = systemd.heard.count("WATCHDOG=1"), len(rancher.requests)
    wait_until(lambda: systemd.heard.count("WATCHDOG=1") >= fed + 5, "the watchdog to be fed")
    rancher.wait_for_requests(probed + 5)
    assert not daemon.events(OPENED, "site.b"), "the storm was over too soon to prove anything"
    assert daemon.stop() == 0


def test_a_lost_source_resolves_nothing_even_across_a_restart(rig, node):
    rig.configure(grace="400ms")
    first = node.daemon()
    rig.fail()
    first.wait_for(OPENED, "site.a")
    first.stop()
    node.path(LOG).rename(node.path(f"{LOG}.away"))
    second = node.daemon()
    second.wait_for(OPENED, "nodeprobe.source-lost")
    assert rig.status().finding("site.a")["state"] == "open"
    node.path(f"{LOG}.away").rename(node.path(LOG))
    second.wait_for(RESOLVED, "nodeprobe.source-lost")
    assert second.events(finding="site.a") == []


CRASHING_SOURCE = """
from nodeprobe import sources
from nodeprobe.model.observations import Reach
real, tries = sources.SOURCES["files"], []
def crashing(watch):
    tries.append(1)
    if len(tries) == 1:
        watch.status("files", Reach.WATCHING)
        raise KeyError("hunter2")
    real(watch)
sources.SOURCES["files"] = crashing
"""


def test_a_source_that_crashes_is_reported_and_started_again(rig):
    rig.fail()
    daemon = rig.sabotaged(CRASHING_SOURCE)
    daemon.wait_for(OPENED, "site.a")
    assert "files source failed (KeyError" in daemon.wait_for("internal_error")["message"]
    daemon.wait_for("source_readable", source="files")
    assert "hunter2" not in daemon.output()


def test_a_source_that_hangs_does_not_hold_up_the_others(rig):
    hanging = 'from nodeprobe import sources\nsources.SOURCES["docker"] = lambda w: w.stop.wait()'
    rig.fail()
    daemon = rig.sabotaged(hanging)
    daemon.wait_for(OPENED, "site.a")
    assert rig.status()["warming_up"]
    assert daemon.stop() == 0


def test_dead_dns_is_a_finding_and_resolves_when_it_answers(rig, lab, node):
    rancher = Rancher(lab.servers, 80, certificate=None)
    node.set_resolvers("127.0.0.1")
    rig.configure(f'[server]\nurl = "{rancher.url}"\n', interval="200ms")
    daemon = node.daemon()
    daemon.wait_for(OPENED, "dns.resolver-failing")
    node.set_hosts({rancher.name: rancher.address})
    assert daemon.wait_for(RESOLVED, "dns.resolver-failing")["reason"] == "recovered"


BROKEN_PLANNING = """
from nodeprobe.checks import metadata
metadata.cloud_clients = lambda node: {}["hunter2"]
"""


def test_a_check_that_cannot_be_planned_stops_no_other(rig, lab, node):
    rancher = Rancher(lab.servers, 80, certificate=None)
    settings = f'[server]\nurl = "{rancher.url}"\n[metadata]\nenabled = true\n'
    rig.configure(settings, interval="200ms")
    daemon = rig.sabotaged(BROKEN_PLANNING)
    assert "check failed (KeyError" in daemon.wait_for("internal_error")["message"]
    rancher.stop()
    daemon.wait_for(OPENED, "net.refused")
    assert any(text.startswith("metadata: nodeprobe itself") for text in rig.status()["untested"])
