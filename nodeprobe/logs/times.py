"""When a line was written, on whichever clock its log uses."""

from datetime import UTC, datetime
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
MONTH = f"(?:{'|'.join(_MONTHS)})"
_LEAP_YEAR = 2000
A_DAY = 86400
_HALF_A_YEAR = 183 * A_DAY


class Clock(Enum):
    """Times on different clocks cannot be compared."""

    DATED = "dated"
    YEARLESS = "yearless"  # syslog and klog
    UPTIME = "uptime"  # no date: since a start or a boot, or in a month that has no known name
    MONOTONIC = "monotonic"  # nodeprobe's own


class LogTime(NamedTuple):
    seconds: float
    clock: Clock


def dated(text: str) -> LogTime | None:
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return LogTime(moment.timestamp(), Clock.DATED)
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=8)  # lines come many a second
def yearless(month: str, day: str, time: str) -> LogTime | None:
    number = month if month.isdigit() else f"{_MONTHS.index(month) + 1:02}"
    stamp = dated(f"{_LEAP_YEAR}-{number}-{day:0>2}T{time}")
    return stamp and LogTime(stamp.seconds, Clock.YEARLESS)


class Mark(NamedTuple):
    """A place in the evidence."""

    order: int
    stamp: LogTime | None

    def since(self, earlier: "Mark") -> float | None:
        """Seconds from `earlier` to this. None: unknown."""
        if not self.stamp or not earlier.stamp or self.stamp.clock is not earlier.stamp.clock:
            return None
        seconds = self.stamp.seconds - earlier.stamp.seconds
        if self.stamp.clock is Clock.YEARLESS and abs(seconds) > _HALF_A_YEAR:
            return (seconds + _HALF_A_YEAR) % (2 * _HALF_A_YEAR) - _HALF_A_YEAR  # over New Year
        if self.stamp.clock is Clock.UPTIME and (seconds < 0) != (self.order < earlier.order):
            return None  # it restarted in between
        return seconds

    def after(self, other: "Mark") -> bool:
        """By time where that can tell, so that files may come in any order."""
        seconds = self.since(other)
        if seconds is None or abs(seconds) < 1:
            return self.order > other.order
        return seconds > 0


def apart(one: LogTime, other: LogTime) -> float:
    """Seconds between two times that have a day. If either lacks its year, both are in one."""
    if one.clock is not other.clock:
        one, other = _without_year(one), _without_year(other)
    return abs(Mark(0, one).since(Mark(0, other)) or 0)


def as_datetime(time: LogTime) -> datetime | None:
    try:
        return datetime.fromtimestamp(time.seconds, UTC)
    except (ValueError, OverflowError, OSError):
        return None


def _without_year(time: LogTime) -> LogTime:
    day = as_datetime(time)
    return (day and yearless(f"{day:%m}", f"{day:%d}", f"{day:%H:%M:%S}")) or time
