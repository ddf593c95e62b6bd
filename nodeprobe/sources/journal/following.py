"""Follows the journal from a cursor, until shutdown or until the watched units change."""

import errno
import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass

from nodeprobe.sources.inotify import ChangeWaiter, changes
from nodeprobe.sources.journal import entries, files
from nodeprobe.sources.journal.command import Journalctl, JournalctlProcess, Record
from nodeprobe.sources.journal.entries import Entry
from nodeprobe.sources.journal.library import OpenJournal
from nodeprobe.sources.limits import BACKLOG_LINES
from nodeprobe.sources.watch import Watch

_MAX_MAPPED_ENTRIES = 1000  # what was read stays in memory until the files are closed
_MAX_SKIPPED = 200  # entries of other units, before the index is used to pass over them
_ROTATION_SECONDS = 2.0  # for journald to make its next file
_CRASH_LOOP_SECONDS = 30  # exits closer together than this do not restart journalctl


@dataclass(slots=True)
class Position:
    archives: set[str]  # rotated files that hold nothing after the cursor
    cursor: str  # of the last entry that was read, whichever unit's it is


@dataclass(slots=True)
class _Follower:
    watch: Watch
    units: Mapping[str, str]
    position: Position
    send: Callable[[list[Entry]], None]  # also called with none, once reading has succeeded

    def _is_wanted(self) -> bool:
        return self.watch.keep_running_after() and self.watch.programs.units == self.units


@dataclass(slots=True)
class LibraryFollower(_Follower):
    """Reads in this process. Reopening the files, at least once a period, frees their pages."""

    _missing_since: float = math.inf

    def run(self) -> None:
        """Raises OSError, and UnsupportedError if only journalctl can do it."""
        with changes(self.watch) as changed:
            # journald announces new entries up to half a second late.
            self.watch.wake_journal = changed.wake
            while self._is_wanted():
                try:
                    self._follow_present_files(changed)
                except OSError as error:
                    if error.errno != errno.EIDRM:  # a file was vacuumed while it was read
                        raise

    def _follow_present_files(self, changed: ChangeWaiter) -> None:
        host, position = self.watch.host, self.position
        folders, paths = files.folders(host), files.paths(host)
        active = [path for path in paths if not files.is_archive(path)]
        archives = set(paths).difference(active)
        with closing(OpenJournal(host, [*active, *archives - position.archives])) as journal:
            if files.paths(host) != paths:  # rotated meanwhile: the file before would be skipped
                return
            newest = journal.newest()
            if not self._read_to_end(journal):
                return
            if entries.is_before(position.cursor, newest) and not journal.has_unit_match:
                self._read_around_damage(journal.paths, [])
                return
            position.archives = archives
            timeout = self._check_current_file(active, journal)
            while changed.wait([*folders, *active], timeout):
                if journal.is_unsafe() or not self._read_to_end(journal):
                    return
                if not (changed.written and changed.written <= journal.paths):
                    return

    def _read_to_end(self, journal: OpenJournal) -> bool:
        """Returns False if it stopped early, for the files to be opened anew."""
        # At the end, libsystemd does not look again at an entry that was only half indexed.
        journal.seek_past(self.position.cursor)
        while journal.entries_read < _MAX_MAPPED_ENTRIES:
            found, cursor = journal.read_batch(self.units, self.position.cursor)
            if not cursor:
                if found:
                    self._read_around_damage(journal.paths, found)
                return not found
            self.position.cursor = cursor
            if found:
                self.send(found)
            if journal.is_unsafe():  # `send` waits while the daemon is busy
                break
            if journal.entries_skipped > _MAX_SKIPPED and not journal.has_unit_match:
                self._skip_other_units(journal)
        return False

    def _skip_other_units(self, journal: OpenJournal) -> None:
        newest = journal.newest()
        journal.match_units(self.units)
        journal.seek_past(self.position.cursor)
        if not journal.step():
            self.position.cursor = newest or self.position.cursor
        journal.seek_past(self.position.cursor)

    def _read_around_damage(self, paths: set[str], before_it: list[Entry]) -> None:
        """libsystemd cannot step over a damaged entry, so the rest is read from the end."""
        last, is_whole = self.position.cursor, False
        after_it: list[Entry] = []
        with closing(OpenJournal(self.watch.host, paths)) as journal:
            newest = cursor = journal.newest()
            while cursor and len(after_it) < BACKLOG_LINES:
                if is_whole := entries.is_same(cursor, last) or entries.is_before(cursor, last):
                    break
                if entry := journal.entry(self.units):
                    after_it.insert(0, entry)
                cursor = journal.cursor() if journal.step_back() else ""
        if entries.is_before(last, newest):
            self.position.cursor = newest
            self.send(after_it if is_whole else before_it + after_it)
        if not is_whole:
            raise OSError("a journal file is damaged, and some entries are lost")

    def _check_current_file(self, active: list[str], journal: OpenJournal) -> float:
        """Raises OSError if journald's file stays unreadable. Returns when to look again."""
        stats = {p: self.watch.host.stat(p) for p in active if p.endswith("/system.journal")}
        written = {path: stat.st_mtime for path, stat in stats.items() if stat}
        current = max(written, key=written.__getitem__, default="")
        if current in journal.paths:
            self._missing_since = math.inf
            self.send([])
            return self.watch.period
        self._missing_since = min(self._missing_since, time.monotonic())
        if time.monotonic() - self._missing_since >= _ROTATION_SECONDS:
            raise OSError(f"{current} is damaged" if current else "the journal's files are gone")
        return _ROTATION_SECONDS


@dataclass(slots=True)
class JournalctlFollower(_Follower):
    """Reads from a child, at five times the CPU and 7 MiB more."""

    _restarted: float = -math.inf

    def run(self, journalctl: Journalctl) -> None:
        """Raises OSError. A quiet child cannot be told from a stalled one, so it is replaced."""
        while self._is_wanted():
            with (
                journalctl.reading(self.units, self.position.cursor) as process,
                self.watch.interruptible(process.kill),
            ):
                self._send_all(process.to_end(journalctl.patience))
            self.send([])
            with (
                journalctl.reading(
                    self.units, self.position.cursor, "--follow", "--no-tail"
                ) as process,
                self.watch.interruptible(process.kill),
            ):
                self._follow(process)

    def _follow(self, process: JournalctlProcess) -> None:
        self.watch.wake_journal = lambda: self._restart(process)
        while self._is_wanted() and not process.ended:
            if (records := process.read(self.watch.period)) is None:
                return
            self._send_all([records])
        if process.ended and not process.killed:
            raise OSError("journalctl ended")

    def _restart(self, process: JournalctlProcess) -> None:
        """A following journalctl gets new entries late, but a new one reads them at once."""
        if not self._is_wanted() or time.monotonic() - self._restarted > _CRASH_LOOP_SECONDS:
            self._restarted = time.monotonic()
            process.kill()

    def _send_all(self, batches: Iterable[list[Record]]) -> None:
        for records in filter(None, batches):
            last = self.position.cursor
            self.position.cursor = records[-1][0]
            sent = [at for at, (cursor, _) in enumerate(records) if entries.is_same(cursor, last)]
            self.send([entry for _, entry in records[sent[0] + 1 if sent else 0 :] if entry])
