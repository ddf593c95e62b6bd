"""The journal's backlog and its limits, by journalctl and by libsystemd."""

import shutil
import time

import pytest

from nodeprobe.formats.lines import CUT, MAX_LINE
from nodeprobe.model.observations import Reach
from nodeprobe.sources import host_commands
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.journal import backlog
from nodeprobe.sources.journal.command import Journalctl
from nodeprobe.sources.journal.library import Libsystemd
from nodeprobe.sources.limits import BACKLOG_LINES, BACKLOG_SECONDS, RUN_END_LINES
from tests import needs
from tests.sources.watching import once


def read(node, now=None):
    """Returns the backlog, which both readers must agree on."""
    node.journal.sync()
    folder = node.path("/run/log/journal")
    files = [f"--file={path}" for path in folder.glob("*/*.journal")]
    readers = (
        Journalctl([needs.program("journalctl"), *files], 60),
        Libsystemd(Root(str(node.path("/run").parent))),
    )
    units = ("kubelet.service", "containerd.service")
    first, second = (backlog.read(reader, units, "", now or time.time()) for reader in readers)
    assert first == second
    return first


def messages(node, now=None):
    return [entry.message for entry in read(node, now)]


def copy_journal(node, host):
    node.journal.sync()
    shutil.copytree(node.path("/run/log/journal"), host.root / "run/log/journal")
    return next(host.root.glob("run/log/journal/*/system.journal"))


def test_the_backlog_holds_5000_lines_and_no_more(node):
    lines = [f"line {n}" for n in range(BACKLOG_LINES + 1)]
    node.journal.log("kubelet", *lines[:-1])
    assert messages(node) == lines[:-1]
    node.journal.log("kubelet", lines[-1])
    assert messages(node) == lines[1:]


def test_the_backlog_holds_an_hour_and_the_end_of_the_latest_run(node):
    lines = [f"line {n}" for n in range(RUN_END_LINES + 2)]
    node.journal.log("kubelet", lines[0])
    node.journal.sync()
    node.journal.log("kubelet", *lines[1:])
    an_hour_later = read(node)[0].time + BACKLOG_SECONDS
    assert messages(node, an_hour_later - 1e-4) == lines
    assert messages(node, an_hour_later + 1e-4) == lines[1:]
    assert messages(node, an_hour_later + 86400) == lines[2:]


def test_a_line_is_cut_only_past_1_mib(node):
    node.journal.log("kubelet", "x" * MAX_LINE, "y" * (MAX_LINE + 1) + "\nnext")
    whole, cut, after = (line.partition(" ")[2] for e in read(node) for line in e.lines())
    assert whole == "x" * MAX_LINE
    assert (cut, after) == ("y" * (MAX_LINE - len(CUT)) + CUT, "next")


def test_with_no_journalctl_libsystemd_reads_the_backlog(node, host, monkeypatch):
    node.journal.log("kubelet", "rotated")
    node.journal.journalctl("--sync", "--rotate")
    node.journal.log("kubelet", "a line")
    current = copy_journal(node, host)
    current.with_name("user-1000.journal").write_bytes(b"not a journal" * 100)
    monkeypatch.setattr(host_commands, "own", lambda _name: [])
    assert once("journal", host_root=host.root).messages() == ["rotated", "a line"]


def test_files_too_new_for_libsystemd_are_not_taken_for_empty(node, host, monkeypatch):
    with copy_journal(node, host).open("r+b") as file:
        file.seek(15)  # the last byte of the header's incompatible flags
        file.write(b"\x40")
    monkeypatch.setattr(host_commands, "own", lambda _name: [])
    status = once("journal", host_root=host.root).status("journal")
    assert status.reach is Reach.UNREADABLE
    assert "no journalctl 236 or later is installed, and libsystemd is too old" in status.detail


def test_a_journalctl_that_hangs_is_given_up_on(node, host, monkeypatch):
    copy_journal(node, host)
    monkeypatch.setattr(host_commands, "own", lambda _name: ["sh", "-c", "kill -STOP $$"])
    status = once("journal", host_root=host.root, interval=1).status("journal")
    assert (status.reach, status.detail) == (Reach.UNREADABLE, "journalctl does not answer")


@pytest.mark.parametrize(
    "work", ["while [ ! -e $0 ]; do :; done", "until [ -e $0 ]; do sleep 0.1; done"]
)
def test_a_journalctl_that_is_only_slow_is_waited_for(tmp_path, work):
    script = f"""(sleep 1.3; touch $0) & {work}; echo '{{"__CURSOR": "s=1"}}'"""
    assert Journalctl(["sh", "-c", script, str(tmp_path / "done")], 1).newest() == "s=1"
