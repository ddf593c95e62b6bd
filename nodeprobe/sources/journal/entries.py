"""Selects the watched units' entries, and tracks each unit's runs."""

import functools
import time
from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass, replace

from nodeprobe.formats.lines import MAX_LINE, bounded
from nodeprobe.model.component_state import RunState
from nodeprobe.sources.host_programs import UnitActivity

UNIT_FIELDS = ("_SYSTEMD_UNIT", "UNIT", "OBJECT_SYSTEMD_UNIT")
FIELDS = (
    *UNIT_FIELDS,
    *("_SYSTEMD_INVOCATION_ID", "INVOCATION_ID", "OBJECT_SYSTEMD_INVOCATION_ID"),
    *("MESSAGE", "SYSLOG_IDENTIFIER", "CONTAINER_ID", "_PID", "_UID"),
)
MAX_MESSAGE = 8 * MAX_LINE  # in bytes; a message may have several lines
_RESTARTING = ("Scheduled restart job", "scheduling restart")
_FAILURES = ("Main process exited", "Failed with result", "Failed to start", *_RESTARTING)
_ENDINGS = (": Deactivated successfully.", ": Succeeded.")


@dataclass(slots=True)
class Entry:
    time: float
    unit: str
    invocation: str
    message: str
    by_systemd: bool

    def lines(self) -> list[str]:
        message = self.message
        stamp = f"{_format_second(int(self.time))}{int(self.time % 1 * 1e6):06}Z "
        if "\n" in message or len(message) > MAX_LINE:
            return [stamp + bounded(line) for line in message.rstrip("\r\n").split("\n")]
        return [stamp + message.rstrip("\r")]


def parse(field: Callable[[str], str], units: Container[str], seconds: float) -> Entry | None:
    """Returns an entry of a watched unit. None for nodeprobe's own and for container output."""
    # Any process can write a field that has no underscore, so those need the right sender.
    if (unit := field("_SYSTEMD_UNIT")) in units:
        run_field = "_SYSTEMD_INVOCATION_ID"
    elif (unit := field("UNIT")) in units and field("_PID") == "1":
        run_field = "INVOCATION_ID"
    elif (unit := field("OBJECT_SYSTEMD_UNIT")) in units and field("_UID") == "0":
        run_field = "OBJECT_SYSTEMD_INVOCATION_ID"
    else:
        return None
    if field("CONTAINER_ID") or (identifier := field("SYSLOG_IDENTIFIER")) == "nodeprobe":
        return None
    by_systemd = run_field == "INVOCATION_ID" or identifier == "systemd"
    return Entry(seconds, unit, field(run_field), field("MESSAGE"), by_systemd)


def is_same(cursor: str, other: str) -> bool:
    """True if both name one entry. What precedes the boot's id changes when it moves to /var."""
    return cursor.partition(";b=")[2] == other.partition(";b=")[2]


def is_before(cursor: str, other: str) -> bool:
    """Compares the monotonic times of two cursors of one boot. "" is before all."""
    first, second = (each.partition(";m=")[2].partition(";")[0] for each in (cursor, other))
    return int(first or "0", 16) < int(second or "0", 16)


@functools.lru_cache(maxsize=4)
def _format_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.", time.gmtime(seconds))


class UnitRuns:
    def __init__(self, unit: str) -> None:
        self.activity = UnitActivity(unit, "", RunState.STOPPED, None)
        self._earlier: deque[str] = deque(maxlen=4)
        self._restarting = False

    def follow(self, entry: Entry) -> str | None:
        """Updates the unit's state. Returns the entry's run, or None to skip the entry."""
        if not entry.by_systemd and entry.invocation and entry.invocation == self.activity.run:
            return entry.invocation
        if entry.invocation in self._earlier:  # journald may be slower with output than with PID 1
            return entry.invocation
        message, current = entry.message, self.activity
        starts = entry.by_systemd and message.startswith(("Starting ", "Started "))
        if entry.invocation:
            if entry.invocation != current.run:
                self._begin(entry.invocation, entry)
        elif not current.run or (starts and current.run_state is not RunState.RUNNING):
            self._begin(f"{entry.unit}@{entry.time}", entry)
        if not entry.by_systemd:
            return self.activity.run
        if message.startswith("Stopped ") and self._restarting:
            self._restarting = False
            return None  # older versions of systemd log this at every automatic restart
        self._restarting = any(phrase in message for phrase in _RESTARTING)
        if any(phrase in message for phrase in _FAILURES):
            self.activity = replace(self.activity, run_state=RunState.DOWN, failed=entry.time)
        elif message.startswith("Stopped ") or message.endswith(_ENDINGS):
            self.activity = replace(self.activity, run_state=RunState.STOPPED)
        return self.activity.run

    def _begin(self, run: str, entry: Entry) -> None:
        if self.activity.run:
            self._earlier.append(self.activity.run)
        self.activity = UnitActivity(entry.unit, run, RunState.RUNNING, entry.time)
