"""The source for the components that are systemd units."""

import time
from collections.abc import Mapping

from nodeprobe.errors import why_unreadable
from nodeprobe.model.observations import Lines, Reach
from nodeprobe.sources.inotify import changes
from nodeprobe.sources.journal import backlog, files
from nodeprobe.sources.journal.command import Journalctl, command_for
from nodeprobe.sources.journal.entries import Entry, UnitRuns
from nodeprobe.sources.journal.following import JournalctlFollower, LibraryFollower, Position
from nodeprobe.sources.journal.library import Libsystemd, UnsupportedError
from nodeprobe.sources.pacing import Backoff
from nodeprobe.sources.watch import Watch

SOURCE = "journal"
_BACKOFF_RESET_SECONDS = 30


def follow(watch: Watch) -> None:
    journal, backoff = _Journal(watch), Backoff()
    while _await_files(watch):
        began = time.monotonic()
        try:
            journal.read()
            return
        except OSError as error:
            if watch.stop.is_set():
                return
            watch.programs.note_activity()
            watch.status(SOURCE, Reach.UNREADABLE, why_unreadable(error), journal.components)
        if time.monotonic() - began > _BACKOFF_RESET_SECONDS:
            backoff.reset()
        if not watch.keep_running_after(backoff.next()):
            return


def _await_files(watch: Watch) -> bool:
    """Waits for a readable journal file. Returns False on shutdown."""
    host = watch.host
    if not (problem := files.problem(host)):
        return True
    watch.programs.note_activity()
    with changes(watch) as changed:
        while problem:
            watch.status(SOURCE, *problem)
            if not changed.wait(files.folders(host)):
                return False
            problem = files.problem(host)
    return True


class _Journal:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._units: dict[str, UnitRuns] = {}
        self._position: Position | None = None
        self._owners: Mapping[str, str] = {}  # of the units whose backlog has been sent

    @property
    def components(self) -> list[str]:
        return [self._owners[unit] for unit in self._units]

    def read(self) -> None:
        """Reads the backlog, then follows the journal until shutdown. Raises OSError."""
        watch = self._watch
        # A child reads the backlog if it can: old files take memory, and a damaged one may crash.
        command = command_for(watch.host)
        reader = Journalctl(command, watch.period) if command else Libsystemd(watch.host)
        try:
            self._read_with(reader)
        except UnsupportedError as error:
            raise OSError(f"no journalctl 236 or later is installed, and {error}") from None

    def _read_with(self, reader: backlog.Reader) -> None:
        watch = self._watch
        if not self._position:
            watch.programs.scan(thorough=False)  # which finds units under other names
            self._position = Position(
                files.archives(watch.host), reader.newest() if watch.follow else ""
            )
        while True:
            self._add_new_units(reader, self._position.cursor)
            if not watch.keep_running_after():
                return
            following = (watch, self._owners, self._position, self._send_live)
            try:
                LibraryFollower(*following).run()
            except UnsupportedError:
                if not isinstance(reader, Journalctl):
                    raise
                JournalctlFollower(*following).run(reader)

    def _add_new_units(self, reader: backlog.Reader, cursor: str) -> None:
        """Sends their backlog, up to where the other units have been read."""
        owners = self._watch.programs.units
        if new := owners.keys() - self._owners.keys():
            is_empty = self._watch.follow and not cursor
            found = [] if is_empty else backlog.read(reader, new, cursor, time.time())
            self._owners = owners
            self._send(found, is_backlog=True)
            self._report()

    def _send_live(self, batch: list[Entry]) -> None:
        self._send(batch, is_backlog=False)
        self._report()

    def _report(self) -> None:
        self._watch.status(SOURCE, Reach.WATCHING, components=self.components)

    def _send(self, batch: list[Entry], is_backlog: bool) -> None:
        before = [runs.activity for runs in self._units.values()]
        by_component: dict[str, list[Lines]] = {}
        for entry in batch:
            if entry.unit not in self._units:
                self._units[entry.unit] = UnitRuns(entry.unit)
            if run := self._units[entry.unit].follow(entry):
                component = self._owners[entry.unit]
                runs = by_component.setdefault(component, [])
                if not runs or runs[-1].run != run:
                    runs.append(Lines(component, run, [], is_backlog))
                runs[-1].texts.extend(entry.lines())
        if (after := [runs.activity for runs in self._units.values()]) != before or is_backlog:
            self._watch.programs.note_activity(*after)
        for component in sorted(by_component):
            for lines in by_component[component]:
                self._watch.emit(lines)
