"""Selects the journal's backlog, reading backwards from the newest entry."""

from collections import Counter
from collections.abc import Collection
from contextlib import closing

from nodeprobe.sources.journal.command import Journalctl
from nodeprobe.sources.journal.entries import Entry
from nodeprobe.sources.journal.library import Libsystemd
from nodeprobe.sources.limits import BACKLOG_BYTES, BACKLOG_LINES, BACKLOG_SECONDS, RUN_END_LINES

Reader = Journalctl | Libsystemd

_MAX_SKIPPED = 4 * BACKLOG_LINES  # Docker's journald driver puts workloads' output in its unit


def read(reader: Reader, units: Collection[str], cursor: str, now: float) -> list[Entry]:
    """Returns the last hour's entries, and the end of each unit's latest run. Raises OSError.

    They end at the cursor, or at the newest entry if that is "".
    """
    backlog = _Backlog(units, cursor, now)
    while backlog.units and backlog.read_more(reader):
        pass
    return backlog.found[::-1]


class _Backlog:
    def __init__(self, units: Collection[str], cursor: str, now: float) -> None:
        self._cursor = cursor  # of the last entry found, once there is one
        self.found: list[Entry] = []
        self.units = set(units)  # those that are not complete yet
        self._oldest = now - BACKLOG_SECONDS
        self._size = 0
        self._counts: Counter[str] = Counter()
        self._latest_runs: dict[str, str] = {}

    def read_more(self, reader: Reader) -> bool:
        """Reads until one unit is complete. Returns True if the others need another pass."""
        resumed = self._cursor if self.found else ""
        skipped = 0
        with closing(reader.backwards(sorted(self.units), self._cursor)) as records:
            for cursor, entry in records:
                if not entry:
                    skipped += 1
                    if skipped > _MAX_SKIPPED and "docker.service" in self.units:
                        self.units.remove("docker.service")
                        return True
                elif cursor != resumed:
                    if not self._take(entry):
                        self.units.remove(entry.unit)
                        return True
                    self._cursor = cursor
        return False

    def _take(self, entry: Entry) -> bool:
        """Keeps the entry and returns True if it is within the limits."""
        room = len(self.found) < BACKLOG_LINES and self._size < BACKLOG_BYTES
        latest = entry.invocation and self._latest_runs.setdefault(entry.unit, entry.invocation)
        ends_run = entry.invocation == latest and self._counts[entry.unit] < RUN_END_LINES
        if not (ends_run or (room and entry.time >= self._oldest)):
            return False
        self.found.append(entry)
        self._size += len(entry.message)
        self._counts[entry.unit] += 1
        return True
