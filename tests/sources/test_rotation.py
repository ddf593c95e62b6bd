"""No way of rotating a followed file loses a line, repeats one, or delays one."""

import gzip
import os
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeprobe.model.config import LogFile
from nodeprobe.sources import files, inotify, log_file, pods
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.tail import Tail
from tests import needs
from tests.lab.lines import cri
from tests.sources.watching import following


class Followed:
    """A log that is read only when the test says so, as by a daemon that is busy."""

    def __init__(self, folder, name="kubelet.log"):
        self.path = folder / "logs" / name
        self.path.parent.mkdir(exist_ok=True)
        self.path.touch()
        self.tail = Tail(Root(), str(self.path))
        self.written, self.lines = [], self.tail.backlog()
        self.rotations = 0

    def write(self, file=None, count=1):
        with open(file or self.path, "a", closefd=not isinstance(file, int)) as out:
            for _ in range(count):
                self.written.append(f"{len(self.written):06} {'the same words, ' * 8}")
                print(self.written[-1], file=out)

    def read(self):
        with suppress(FileNotFoundError):
            for lines in self.tail.read():
                self.lines += lines
        return self.lines


@pytest.fixture
def log(tmp_path):
    followed = Followed(tmp_path)
    yield followed
    followed.tail.close()


def compress(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def as_kubelet(log):
    """Compresses the earlier copies, and then renames the log."""
    for earlier in log.path.parent.glob("*.log.*[0-9]"):
        compress(earlier)
    log.rotations += 1
    log.path.rename(f"{log.path}.20260301-10{log.rotations:04}")
    log.path.touch()


def as_lumberjack(log):
    log.rotations += 1
    name = f"kubelet-2026-03-01T10-00-00.{log.rotations:03}.log"
    copy = log.path.rename(log.path.with_name(name))
    log.path.touch()
    compress(copy)


def shift_numbers(log):
    log.rotations += 1
    for number in range(log.rotations - 1, 0, -1):
        os.rename(f"{log.path}.{number}", f"{log.path}.{number + 1}")


def by_number(log):
    shift_numbers(log)
    log.path.rename(f"{log.path}.1")
    log.path.touch()


def by_truncation(log):
    shift_numbers(log)
    shutil.copyfile(log.path, f"{log.path}.1")
    os.truncate(log.path, 0)


@pytest.mark.parametrize("rotate", [as_kubelet, as_lumberjack, by_number, by_truncation])
@settings(max_examples=30, deadline=None)
@given(steps=st.lists(st.sampled_from(["rotate", "rotate", "read", 1, 20]), max_size=16))
def test_any_order_of_writes_rotations_and_reads(tmp_path_factory, rotate, steps):
    log = Followed(tmp_path_factory.mktemp("rotation"))
    for step in steps:
        if step == "rotate":
            rotate(log)
        elif step == "read":
            assert log.read() == log.written
        else:
            log.write(count=step)
    assert log.read() == log.written
    log.tail.close()


@pytest.mark.parametrize(
    "directives",
    [
        "create",
        "nocreate",
        "create; compress",
        "create; compress; delaycompress",
        "create; olddir ../old; createolddir",
        "create; extension .log",
        "create; dateext; dateformat -%Y%m%d-%s",
        "copytruncate",
        "copytruncate; compress",
    ],
)
def test_logrotate_runs_between_two_reads(log, tmp_path, directives):
    config = tmp_path / "logrotate.conf"
    config.write_text("\n".join([f"{log.path} {{", "rotate 9", *directives.split("; "), "}\n"]))
    log.write(count=10)
    log.read()
    for _ in range(1 if "dateext" in directives else 3):
        log.write(count=10)
        command = [needs.program("logrotate"), "--force", "--state", tmp_path / "state", config]
        subprocess.run(command, check=True)
    log.write(count=30)  # past the old offset
    assert log.read() == log.written
    assert log.read() == log.written


def test_earlier_copies_and_other_logs_are_not_read(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "kubelet.log.1").write_text("an old fatal error\n")
    os.utime(folder / "kubelet.log.1", (0, 0))
    (folder / "kubelet.log").write_text("000000\n")
    log = Followed(tmp_path)
    log.written.append("000000")
    compress(folder / "kubelet.log.1")
    for name in ("kubelet-agent.log", "kubelet-2.log", "kubelet.log.pos", "kubelet.err"):
        (folder / name).write_text("another program's line\n")
    (folder / "kubelet.log.2.gz").write_text("damaged")
    os.mkfifo(folder / "kubelet.log.3")
    log.write()
    shutil.copyfile(log.path, folder / "kubelet.log.bak")
    log.path.rename(folder / "kubelet.log.0")
    log.write()
    assert log.read() == log.written


@pytest.mark.parametrize("since", [0, 3], ids=["empty", "written"])
def test_a_start_after_a_rotation_finds_the_last_lines_and_their_writer(log, since):
    with log.path.open("a") as writer:
        log.write(count=5)
        by_number(log)
        log.write(count=since)
        log.lines = log.tail.backlog()
        assert log.lines == log.written
        log.write(writer.fileno())
    assert log.read() == log.written


def test_lines_read_between_the_copy_and_the_truncation_are_not_repeated(log):
    log.write(count=20)
    shutil.copyfile(log.path, f"{log.path}.1")
    log.write()
    log.read()
    os.truncate(log.path, 0)
    log.write()
    assert log.read() == log.written


def test_a_script_that_copies_over_the_same_file_each_time(log):
    log.write(count=20)
    by_truncation(log)
    log.lines = log.tail.backlog()
    for _ in range(2):
        log.write(count=20)
        log.read()
        log.write()
        shutil.copyfile(log.path, f"{log.path}.1")
        os.truncate(log.path, 0)
        assert log.read() == log.written


def test_a_truncation_in_the_middle_of_a_long_read(log):
    log.write(count=3000)
    reading = log.tail.read()
    log.lines += next(filter(None, reading))
    by_truncation(log)
    log.write(count=4000)
    log.lines += [line for lines in reading for line in lines]
    assert log.read() == log.written


@pytest.mark.parametrize("rotate", [as_kubelet, as_lumberjack, by_number, by_truncation])
def test_rotations_while_the_reader_waits_for_room_keep_the_order(log, rotate):
    def write_and_rotate():
        for _ in range(2):
            log.write(count=10)
            rotate(log)
        log.write()

    log.write()
    log.read()
    write_and_rotate()
    reading = log.tail.read()
    log.lines += next(filter(None, reading))
    write_and_rotate()
    log.lines += [line for lines in reading for line in lines]
    assert log.read() == log.written


def test_a_writer_that_does_not_append_leaves_a_hole(log):
    writer = os.open(log.path, os.O_WRONLY)
    for _ in range(3):
        for step in (log.read, lambda: by_truncation(log)):
            log.written += [f"line {len(log.written) + n}" for n in range(1000)]
            os.write(writer, "".join(f"{line}\n" for line in log.written[-1000:]).encode())
            step()
    os.close(writer)
    assert log.read() == log.written


def test_a_writer_may_hold_a_file_that_was_never_read_at_the_path(log):
    by_number(log)
    with log.path.open("a") as writer:
        by_number(log)
        log.read()
        log.write(writer.fileno())
    assert log.read() == log.written


def test_a_writer_that_never_reopens_outlasts_any_number_of_rotations(log):
    with log.path.open("a") as writer:
        for _ in range(12):
            log.write(writer.fileno())
            by_number(log)
            assert log.read() == log.written
    assert len(log.tail.descriptors) <= 7


def test_a_rotation_that_is_undone_repeats_nothing(log):
    log.write()
    log.read()
    by_number(log)
    log.read()
    os.rename(f"{log.path}.1", log.path)
    log.write()
    assert log.read() == log.written


def test_a_deleted_file_is_let_go_with_its_writer(log, monkeypatch):
    def holds_it():
        links = Path("/proc/self/fd").iterdir()
        return any(os.path.realpath(link) == f"{log.path} (deleted)" for link in links)

    monkeypatch.setattr(log_file, "_WRITER_SEARCH_INTERVAL", 0)
    with log.path.open("a") as writer:
        log.path.unlink()
        log.read()
        log.write(writer.fileno())
    assert holds_it()
    assert log.read() == log.written
    assert not holds_it()


LOGS = {
    "configured": ("files", "/srv/logs/kubelet.log", str),
    "RKE2's": ("files", "/var/lib/rancher/rke2/agent/logs/kubelet.log", str),
    "cloud-init's": ("files", "/var/log/cloud-init-output.log", "[INFO]  Rancher conn: {}".format),
    "a pod's": (
        "pods",
        "/var/log/pods/cattle-system_cattle-cluster-agent-6c7_0b5a/cluster-register/0.log",
        cri,
    ),
}


class Live:
    """One of LOGS under its source, which no timer wakes."""

    def __init__(self, host, kind):
        self.source, self.name, self._format = LOGS[kind]
        self.path, self.root, self.seen = host.write(self.name, ""), host.root, None
        self.written = []
        self._logs = (LogFile(self.name, "kubelet"),) if kind == "configured" else ()

    def following(self):
        return following(self.source, host_root=self.root, logs=self._logs)

    def write(self, file=None):
        self.written.append(f"line-{len(self.written)}")
        with open(file or self.path, "a", closefd=not file) as out:
            print(self._format(self.written[-1]), file=out)

    def arrives(self, seen, file=None):
        self.write(file)
        seen.wait(lambda: [line.split()[-1] for line in seen.lines()] == self.written)


@pytest.fixture
def no_timers(monkeypatch):
    block = inotify.ChangeWaiter._block
    monkeypatch.setattr(
        inotify.ChangeWaiter, "_block", lambda self, _, pids: block(self, 1e3, pids)
    )


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("fate", ["renamed", "moved", "compressed"])
def test_a_line_written_to_the_old_file_wakes_the_source(host, no_timers, kind, fate):
    live = Live(host, kind)
    with live.following() as seen, live.path.open("a") as writer:
        live.arrives(seen)
        old = live.path.rename(host.root / "elsewhere" if fate == "moved" else f"{live.path}.1")
        if fate == "compressed":
            compress(old)
        live.arrives(seen, writer.fileno())
        live.arrives(seen)
        for _ in range(2):
            live.arrives(seen, writer.fileno())


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("depth", [0, 1], ids=["its folder", "one further up"])
def test_a_replaced_folder_wakes_the_source(host, no_timers, kind, depth):
    live = Live(host, kind)
    folder = live.path.parents[depth]
    (host.root / "new" / live.path.parent.relative_to(folder)).mkdir(parents=True)
    with live.following() as seen:
        live.arrives(seen)
        live.arrives(seen)
        folder.rename(host.root / "old")
        (host.root / "new").rename(folder)
        live.arrives(seen)
        live.arrives(seen)


def test_a_link_further_up_that_is_pointed_elsewhere_wakes_the_source(host, no_timers):
    host.write("/first/logs/kubelet.log", "")
    host.write("/second/logs/kubelet.log", "")
    (host.root / "srv").symlink_to("first")
    (host.root / "next").symlink_to("second")
    live = Live(host, "configured")
    with live.following() as seen:
        live.arrives(seen)
        live.arrives(seen)
        (host.root / "next").rename(host.root / "srv")
        live.arrives(seen)


def test_events_that_overflow_inotifys_queue_are_not_missed(host, no_timers, monkeypatch):
    live = Live(host, "configured")
    busy = [host.write(name, "") for name in ("/var/log/k3s.log", "/var/log/k0s.log")]
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("inotify's queue is too long to fill")
    held, read = threading.Lock(), inotify.ChangeWaiter._written_only

    def read_when_released(waiter):
        with held:
            return read(waiter)

    monkeypatch.setattr(inotify.ChangeWaiter, "_written_only", read_when_released)
    with live.following() as seen, busy[0].open("ab", 0) as one, busy[1].open("ab", 0) as other:
        live.arrives(seen)
        live.arrives(seen)
        with held:
            for _ in range(limit // 2 + 1):  # alternating, since equal events are merged
                one.write(b"\0")
                other.write(b"\0")
            live.path.rename(f"{live.path}.1")
            live.write()
        seen.wait(lambda: seen.lines("kubelet") == live.written)
        live.arrives(seen)


@pytest.mark.parametrize("kind", ["configured", "a pod's"])
def test_without_watches_the_files_are_polled(host, monkeypatch, kind):
    monkeypatch.setattr(inotify._libc, "inotify_add_watch", lambda *_: -1)
    monkeypatch.setattr(inotify, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(inotify, "MAX_SLEEP", 1e3)
    for source in (files, pods):
        monkeypatch.setattr(source, "MAX_SLEEP", 1e3)
    live = Live(host, kind)
    with live.following() as seen, live.path.open("a") as writer:
        live.arrives(seen)
        live.path.rename(f"{live.path}.1")
        live.arrives(seen)
        live.arrives(seen, writer.fileno())
