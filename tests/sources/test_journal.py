"""Units, through the real journald and journalctl."""

import pytest

from nodeprobe.model.component_state import RunState
from nodeprobe.model.observations import Lines, Reach
from nodeprobe.sources.limits import BACKLOG_LINES
from tests.sources.watching import following_on, once_on

UNIT = """[Service]
EnvironmentFile=/etc/default/kubelet
ExecStart=/usr/bin/kubelet $KUBELET_EXTRA_ARGS
"""
NOBODY = 65534


@pytest.fixture
def journal(node):
    node.write("/etc/systemd/system/kubelet.service", UNIT)
    node.write("/etc/default/kubelet", "HTTP_PROXY=http://p.test:1\n")
    return node.journal


def test_a_kubelet_that_exits_before_a_scan_is_read_from_its_unit(node, journal):
    seen = following_on(node)
    assert seen.components == set()  # installed, but neither enabled nor started
    for attempt in (1, 2):
        journal.started("kubelet")
        journal.log("kubelet", f"attempt {attempt}")
        journal.exited("kubelet", restarts=attempt)
    journal.systemd("kubelet", "Stopped kubelet.service.")  # as systemd 252 adds at a restart
    journal.systemd("kubelet", "kubelet.service: Consumed 1s CPU time.")
    seen.wait(lambda: "Consumed" in "".join(seen.lines()))
    kubelet = seen.subject("kubelet")
    assert (kubelet.run_state, kubelet.env) == (RunState.DOWN, {"HTTP_PROXY": "http://p.test:1"})
    runs = {text[28:]: lines.run for lines in seen.of(Lines) for text in lines.texts}
    assert runs["attempt 1"] != runs["attempt 2"] == kubelet.run
    assert "Stopped kubelet.service." not in runs
    assert seen.status("journal").components == ("kubelet",)


def test_a_process_and_its_lines_are_one_run_until_it_is_stopped(node, journal):
    seen = following_on(node)
    journal.started("kubelet", node.pretend("kubelet", env={"HTTP_PROXY": "http://live.test"}))
    seen.wait(
        lambda: seen.lines() and seen.subject("kubelet").env["HTTP_PROXY"] != "http://p.test:1"
    )
    assert seen.subject("kubelet").run == seen.of(Lines)[-1].run
    journal.stopped("kubelet")
    seen.wait(lambda: seen.run_state("kubelet") is RunState.STOPPED)


def test_odd_messages_arrive_as_text(node, journal):
    journal.log("kubelet", b"\x1b[31mred \xff", "two\nlines\r\n", "x" * 60000)
    journal.sync()
    assert once_on(node).messages() == ["\x1b[31mred \ufffd", "two", "lines", "x" * 60000]


def test_neither_our_findings_nor_a_workloads_output_is_read(node, journal):
    about = {"OBJECT_SYSTEMD_UNIT": "kubelet.service", "MESSAGE": "a finding"}
    journal.send(node.init_pid, SYSLOG_IDENTIFIER="nodeprobe", **about)
    journal.log("docker", "a tenant's panic", CONTAINER_ID="0123456789ab")
    journal.log("docker", "the engine's own")
    journal.log("cron", "not a component")
    journal.sync()
    assert once_on(node).messages() == ["the engine's own"]


def test_a_noisy_unit_does_not_push_anothers_last_lines_out_of_the_backlog(node, journal):
    for words in ("an earlier run", "last words"):
        journal.started("kubelet")
        journal.log("kubelet", words)
        journal.exited("kubelet")
    journal.log("containerd", *(f"noise {n}" for n in range(BACKLOG_LINES + 100)))
    journal.sync()
    seen = once_on(node)
    assert "last words" in seen.messages("kubelet")
    assert "an earlier run" not in seen.messages("kubelet")
    assert seen.messages("containerd") == [f"noise {n}" for n in range(100, BACKLOG_LINES + 100)]


def test_a_user_is_told_what_cannot_be_read(node, journal):
    node.write("/etc/default/kubelet", "HTTP_PROXY=http://p.test:1\n", mode=0o600)
    journal.started("kubelet", node.pretend("kubelet"))
    node.write("/var/log/pods/cattle-system_cattle-cluster-agent-1_2/cluster-register/0.log", "")
    node.path("/var/log/pods").chmod(0o700)
    seen = once_on(node, user=NOBODY)
    for source in ("journal", "pods", "processes"):
        assert seen.reach(source) is Reach.UNREADABLE
        assert "as root" in seen.status(source).detail
    kubelet = seen.subject("kubelet")
    assert (kubelet.run_state, kubelet.env) == (RunState.RUNNING, None)
    assert "/etc/default/kubelet: permission denied; run nodeprobe as root" in kubelet.unread
