"""Following the real journald's files, by libsystemd and, where that is missing, by journalctl."""

import contextlib
import ctypes
import errno
import os
import struct
from pathlib import Path

import psutil
import pytest

from nodeprobe.model.observations import Lines, Reach, SourceStatus
from nodeprobe.sources import host_commands
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.journal import files
from nodeprobe.sources.journal.library import OpenJournal
from tests.sources.watching import following, following_on

NOBODY = 65534
OPENER = "nodeprobe.sources.journal.following.OpenJournal"
ENTRY_TIMES = 24  # their offset in an entry, after its type, size and number


@pytest.fixture
def no_libsystemd(node):
    ctypes.CDLL("libsystemd.so.0")
    maps = Path("/proc/self/maps").read_text().split()
    library = next(word for word in maps if "/libsystemd.so" in word)
    node.run("mount", "--no-mtab", "--bind", "/dev/null", library, check=True)


@pytest.fixture(params=["libsystemd", "journalctl"])
def either_reader(request):
    if request.param == "journalctl":
        request.getfixturevalue("no_libsystemd")
    return request.param


def log_and_wait(node, seen, *lines):
    node.journal.log("kubelet", *lines)
    seen.wait(lambda: lines[-1] in seen.messages())


def follow(node, *names, **settings):
    """Returns once a line of the backlog, and then a live one, have been read."""
    node.journal.log("kubelet", "old")
    node.journal.sync()
    seen = following_on(node, *(names or ["journal"]), **settings)
    log_and_wait(node, seen, "live")
    return seen


def children(seen):
    return psutil.Process(seen.process.pid).children()


def suspend(seen):
    reader = psutil.Process(seen.process.pid)
    reader.suspend()
    seen.wait(lambda: reader.status() == psutil.STATUS_STOPPED)
    return reader


def problems(seen):
    return [s.detail for s in seen.of(SourceStatus) if s.reach is Reach.UNREADABLE]


def current_file(node):
    return next(node.path("/run/log/journal").glob("*/system.journal"))


@pytest.mark.usefixtures("either_reader")
def test_only_a_units_own_words_and_systemds_are_read(node):
    seen, journal = follow(node), node.journal
    about = {"OBJECT_SYSTEMD_UNIT": "kubelet.service"}
    journal.log("cron", "forged by root", UNIT="kubelet.service", SYSLOG_IDENTIFIER="systemd")
    forged = {"UNIT": "kubelet.service", "_SYSTEMD_UNIT": "kubelet.service", "_PID": 1, "_UID": 0}
    journal.send(
        node.pretend("tenant", user=NOBODY).pid, NOBODY, MESSAGE="forged", **forged, **about
    )
    journal.wait_for(MESSAGE="forged")
    journal.send(node.init_pid, MESSAGE="a finding", SYSLOG_IDENTIFIER="nodeprobe", **about)
    journal.log("docker", "a tenant's panic", CONTAINER_ID="0123456789ab")
    journal.send(node.init_pid, MESSAGE="Suppressed 9 messages", **about)
    journal.systemd("kubelet", "Reloaded kubelet.service.")
    log_and_wait(node, seen, b"\x1b[31mred \xff", "two\nlines\r\n", "x" * 90000, "end")
    assert seen.messages()[2:] == [
        *("Suppressed 9 messages", "Reloaded kubelet.service."),
        *("\x1b[31mred \ufffd", "two", "lines", "x" * 90000, "end"),
    ]
    assert [lines.backlog for lines in seen.of(Lines)][:2] == [True, False]


def test_rotation_a_flush_and_a_vacuum_lose_and_repeat_nothing(node, either_reader):
    # A following journalctl never looks into a /var/log/journal that was made after it.
    seen = follow(node, interval=1 if either_reader == "journalctl" else 60)
    node.journal.log("kubelet", "before two rotations")
    node.journal.journalctl("--sync", "--rotate")
    node.journal.log("kubelet", "between them")
    node.journal.journalctl("--sync", "--rotate")
    log_and_wait(node, seen, "rotated")
    node.journal.make_persistent()
    log_and_wait(node, seen, "flushed")
    node.journal.journalctl("--rotate", "--vacuum-size=1")
    log_and_wait(node, seen, "vacuumed")
    assert seen.messages()[2:] == [
        *("before two rotations", "between them", "rotated", "flushed", "vacuumed")
    ]
    assert not problems(seen)


def test_a_rotation_just_as_the_files_are_opened_loses_nothing(node, monkeypatch):
    def open_after_a_rotation(host, paths):
        monkeypatch.setattr(OPENER, OpenJournal)
        node.journal.log("kubelet", "before")
        node.journal.journalctl("--sync")
        node.journal.journalctl("--rotate")
        node.journal.log("kubelet", "after")
        node.journal.sync()
        return OpenJournal(host, paths)

    node.journal.log("kubelet", "old")
    node.journal.sync()
    monkeypatch.setattr(host_commands, "own", lambda _name: [])
    monkeypatch.setattr(OPENER, open_after_a_rotation)
    monkeypatch.setattr(host_commands, "of_host", lambda _host, _name: [])
    with following("journal", host_root=node.path("/run").parent, interval=0.25) as seen:
        seen.wait(lambda: "after" in seen.messages())
    assert seen.messages() == ["old", "before", "after"]


def test_a_vacuumed_file_is_not_read_again(node):
    node.journal.sync()
    host = Root(str(node.path("/run").parent))
    with contextlib.closing(OpenJournal(host, files.paths(host))) as journal:
        assert not journal.is_unsafe()
        current_file(node).unlink()
        assert journal.is_unsafe()


def test_a_vacuum_just_as_the_files_are_opened_is_no_fault(node, monkeypatch):
    def open_a_vacuumed_file(_host, _paths):
        monkeypatch.setattr(OPENER, OpenJournal)
        node.journal.log("kubelet", "after")
        raise OSError(errno.EIDRM, "Identifier removed")

    node.journal.log("kubelet", "old")
    node.journal.sync()
    monkeypatch.setattr(host_commands, "own", lambda _name: [])
    monkeypatch.setattr(host_commands, "of_host", lambda _host, _name: [])
    monkeypatch.setattr(OPENER, open_a_vacuumed_file)
    with following("journal", host_root=node.path("/run").parent) as seen:
        seen.wait(lambda: "after" in seen.messages())
    assert not problems(seen)


def test_a_burst_keeps_its_units_and_runs_apart(node):
    seen = follow(node)
    reader = suspend(seen)
    node.journal.log("kubelet", "first run", "first run too")
    node.journal.log("containerd", "another unit")
    node.journal.log("cron", "no component")
    node.journal.started("kubelet")
    node.journal.log("kubelet", "second run")
    node.journal.log("kubelet", "a finding", SYSLOG_IDENTIFIER="nodeprobe")
    node.journal.log("kubelet", "end")
    node.journal.sync()
    reader.resume()
    seen.wait(lambda: "end" in seen.messages())
    runs = {text[28:]: lines.run for lines in seen.of(Lines, "kubelet") for text in lines.texts}
    assert runs["first run"] == runs["first run too"] != runs["second run"] == runs["end"]
    assert seen.messages("containerd") == ["another unit"]
    assert not {"no component", "a finding"} & set(seen.messages())


def test_the_first_container_output_is_skipped_even_if_it_comes_during_a_read(node):
    class Units(frozenset):
        def __contains__(self, unit):
            while pending:
                node.journal.log("docker", pending.pop(), CONTAINER_ID="0123456789ab")
                node.journal.sync()
            return super().__contains__(unit)

    pending, host = ["a tenant's panic"], Root(str(node.path("/run").parent))
    node.journal.log("docker", "the engine's own")
    node.journal.sync()
    with contextlib.closing(OpenJournal(host, files.paths(host))) as journal:
        found, _ = journal.read_batch(Units(["docker.service"]), "")
    assert [entry.message for entry in found] == ["the engine's own"]


def test_a_journal_that_appears_later_is_read_from_its_start(node):
    seen = following_on(node, "journal")
    assert seen.reach("journal") is Reach.ABSENT
    log_and_wait(node, seen, "first", "second")
    assert seen.messages() == ["first", "second"]


@pytest.mark.interpreter
def test_a_storm_among_other_units_lines_is_read_whole_with_no_child(node):
    seen, lines = follow(node), [f"line {n}" for n in range(2500)]
    for line in lines[:300]:
        node.journal.log("cron", *(f"{line}, other {n}" for n in range(5)))
        node.journal.log("kubelet", line)
    node.journal.log("kubelet", *lines[300:])
    node.journal.log("cron", *lines[:600])
    node.journal.systemd("kubelet", "Reloaded kubelet.service.")
    log_and_wait(node, seen, "end")
    assert seen.messages()[2:] == [*lines, "Reloaded kubelet.service.", "end"]
    assert not children(seen)


def test_a_truncated_file_does_not_end_the_reading(node):
    seen = follow(node)
    os.truncate(current_file(node), 0)

    def is_read_again():
        node.journal.log("kubelet", "after")  # journald loses one, then makes a new file
        return "after" in seen.messages()

    seen.wait(is_read_again)
    seen.wait(lambda: seen.reach("journal") is Reach.WATCHING)


@pytest.mark.parametrize("sound", [[], ["sound"]])
def test_reading_goes_on_past_a_damaged_entry(node, sound):
    seen = follow(node, interval=0.25)
    reader = suspend(seen)
    node.journal.log("kubelet", *sound, "damaged", "next")
    (entry,) = node.journal.entries("MESSAGE=damaged")
    times = struct.pack(
        "<2Q", int(entry["__REALTIME_TIMESTAMP"]), int(entry["__MONOTONIC_TIMESTAMP"])
    )
    with current_file(node).open("r+b") as file:
        file.seek(file.read().rindex(times) - ENTRY_TIMES)
        file.write(bytes(ENTRY_TIMES))
    reader.resume()
    seen.wait(lambda: "some entries are lost" in "".join(problems(seen)))
    log_and_wait(node, seen, "after")
    assert seen.messages()[2:] == [*sound, "next", "after"]
    seen.wait(lambda: seen.reach("journal") is Reach.WATCHING)


def test_a_file_that_stays_damaged_is_reported(node):
    seen = follow(node, interval=0.25)
    with current_file(node).open("r+b") as file:
        file.write(b"damaged!")
    seen.wait(lambda: "system.journal is damaged" in "".join(problems(seen)))
    node.journal.journalctl("--rotate")
    log_and_wait(node, seen, "after")
    seen.wait(lambda: seen.reach("journal") is Reach.WATCHING)


@pytest.mark.usefixtures("no_libsystemd")
def test_a_killed_journalctl_is_replaced_and_no_line_lost_or_repeated(node):
    seen = follow(node)
    following_child(seen).kill()
    node.journal.log("kubelet", "meanwhile")
    seen.wait(lambda: "killed by signal 9" in "".join(problems(seen)))
    log_and_wait(node, seen, "after")
    assert seen.messages() == ["old", "live", "meanwhile", "after"]
    seen.wait(lambda: seen.reach("journal") is Reach.WATCHING)


@pytest.mark.usefixtures("no_libsystemd")
def test_a_stopped_journalctl_is_replaced(node):
    seen = follow(node, interval=2)
    stopped = following_child(seen)
    stopped.suspend()
    log_and_wait(node, seen, "meanwhile")
    assert not stopped.is_running()
    assert seen.messages() == ["old", "live", "meanwhile"]


@pytest.mark.usefixtures("no_libsystemd")
def test_a_units_exit_restarts_journalctl_without_loss(node):
    node.journal.started("kubelet")
    seen = follow(node, "journal", "processes")
    first = following_child(seen)
    node.journal.log("kubelet", "last words")
    node.journal.exited("kubelet")
    seen.wait(lambda: not first.is_running())
    log_and_wait(node, seen, "next")
    assert seen.messages().count("last words") == 1
    assert not problems(seen)


def following_child(seen):
    def find():
        with contextlib.suppress(psutil.Error):
            return [child for child in children(seen) if "--follow" in child.cmdline()]

    return seen.wait(find)[0]
