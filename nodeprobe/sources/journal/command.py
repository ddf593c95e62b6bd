"""Runs journalctl against the host's journal."""

import os
import re
import select
import subprocess
import time
from collections.abc import Collection, Container, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from nodeprobe.formats.documents import from_json
from nodeprobe.formats.lines import LineBuffer
from nodeprobe.sources import children, host_commands
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.journal import entries, files
from nodeprobe.sources.journal.entries import FIELDS, MAX_MESSAGE, Entry
from nodeprobe.sources.pacing import ReadPacer

Record = tuple[str, Entry | None]  # a cursor, with its entry if that is a watched unit's

_MIN_VERSION = 236  # the first with --output-fields
_READ_SIZE = 1 << 17
_MIN_STALL_SECONDS, _MAX_STALL_SECONDS = 1.0, 4.0  # neither writing nor working
_MAX_SILENT_SECONDS = 60.0  # even if it works: a damaged file can make it loop


def command_for(host: Root) -> list[str]:
    """Returns the command that reads the host's journal, or [] if there is none."""
    command = host_commands.own("journalctl")
    if host.base == "/":
        return command
    # Prefer the host's journalctl: the image's may be too old for the host's files.
    hosts = host_commands.of_host(host, "journalctl")
    if hosts and _version(hosts) >= _MIN_VERSION:
        command = hosts
    return [*command, f"--root={host.base}"] if command else []


def _version(command: list[str]) -> int:
    found = re.match(rb"systemd (\d+)", children.output([*command, "--version"]))
    return int(found[1]) if found else 0


def parse(line: str, units: Container[str]) -> Record | None:
    """Returns the record in a line of journalctl's JSON, or None if it holds none."""
    fields = from_json(line)
    if not (isinstance(fields, dict) and (cursor := _text(fields.get("__CURSOR")))):
        return None
    microseconds = _text(fields.get("__REALTIME_TIMESTAMP"))
    seconds = int(microseconds) / 1e6 if microseconds.isdecimal() else time.time()
    return cursor, entries.parse(lambda name: _text(fields.get(name)), units, seconds)


def _text(value: Any) -> str:
    """Returns a field's text. Colour or invalid UTF-8 comes as bytes; repeats come as a list."""
    if isinstance(value, str):
        return value
    if not (isinstance(value, list) and value):
        return ""
    try:
        return bytes(value).decode(errors="replace")
    except (TypeError, ValueError):
        return _text(value[0])


class JournalctlProcess:
    def __init__(self, child: "subprocess.Popen[bytes]", units: Container[str]) -> None:
        self._child = child
        self._units = units
        self.killed = False
        self._last_error = ""
        self._buffer = LineBuffer(limit=MAX_MESSAGE)
        self._pacer = ReadPacer()
        self.ended = False

    def kill(self) -> None:
        self.killed = True
        self._child.kill()

    def read(self, timeout: float) -> list[Record] | None:
        """Returns None if it wrote nothing in that time. Raises OSError if it has failed."""
        assert self._child.stdout
        poll = select.poll()
        poll.register(self._child.stdout, select.POLLIN)
        if not poll.poll(1000 * timeout):
            return None
        if not (data := os.read(self._child.stdout.fileno(), _READ_SIZE)):
            self.ended = True
            self._check_exit()
            return []
        lines = self._buffer.feed(data)
        if lines and not lines[-1].startswith("{"):
            self._last_error = lines[-1][:200]
        self._pacer.after_read(len(data))
        return [record for line in lines if (record := parse(line, self._units))]

    def to_end(self, patience: float) -> Iterator[list[Record]]:
        """Raises OSError if it fails or stalls. A long search of a large journal is no stall."""
        heard, asleep = time.monotonic(), None
        while not self.ended:
            if (records := self.read(patience / 2)) is not None:
                yield records
                heard, asleep = time.monotonic(), None
                continue
            before, asleep = asleep, self._sleep_state()
            is_stuck = asleep is not None and asleep == before
            if is_stuck or time.monotonic() - heard > _MAX_SILENT_SECONDS:
                raise OSError("journalctl does not answer")

    def _sleep_state(self) -> int | None:
        """Returns a number that changes whenever it wakes, or None if it is running or gone."""
        try:
            process = psutil.Process(self._child.pid)
            if process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_ZOMBIE):
                return None
            return sum(process.num_ctx_switches())
        except psutil.Error:
            return None

    def _check_exit(self) -> None:
        status = self._child.wait()
        if self.killed or not status:
            return
        if status < 0:
            raise OSError(f"journalctl was killed by signal {-status}")
        raise OSError(f"journalctl exited with status {status}: {self._last_error}".rstrip(": "))


class Journalctl:
    def __init__(self, command: list[str], period: float) -> None:
        self.patience = min(max(period, _MIN_STALL_SECONDS), _MAX_STALL_SECONDS)
        self._command = [
            *command,
            *("--quiet", "--no-pager", "--all", "--output=json"),
            f"--output-fields={','.join(FIELDS)}",
            *files.boot_match(),
        ]

    def newest(self) -> str:
        """Returns the cursor of this boot's last entry, or "" if there is none."""
        cursors = [cursor for cursor, _ in self._records((), "", "--lines=1")]
        return cursors[-1] if cursors else ""

    def backwards(self, units: Collection[str], cursor: str) -> Generator[Record, None, None]:
        return self._records(units, cursor, "--reverse")

    def _records(
        self, units: Collection[str], cursor: str, option: str
    ) -> Generator[Record, None, None]:
        with self.reading(units, cursor, option) as process:
            for records in process.to_end(self.patience):
                yield from records

    @contextmanager
    def reading(
        self, units: Collection[str], cursor: str, *options: str
    ) -> Iterator[JournalctlProcess]:
        """Starts at the cursor's entry: --after-cursor skips one if that has been vacuumed."""
        command = [*self._command, *options, *(f"--unit={unit}" for unit in units)]
        command += [f"--cursor={cursor}"] if cursor else []
        with children.started(command, stderr=subprocess.STDOUT) as child:
            yield JournalctlProcess(child, units)
