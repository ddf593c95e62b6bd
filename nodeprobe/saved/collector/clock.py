"""When a collection was made, and the date and zone of its lines.

The journal, syslog and klog write local time with no year. Runtimes write UTC, or name a zone.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice

from nodeprobe.logs.prefixes import ISO_TIME
from nodeprobe.logs.times import MONTH, dated
from nodeprobe.saved.collector.spool import FileSpool

_MONTHS = re.findall(r"[A-Z][a-z]+", MONTH)
_CLOCK = r"(\d\d):(\d\d):(\d\d)"
_DATE = re.compile(
    rf"\w{{3}} +(?:(?P<month>{MONTH}) +(?P<day>\d\d?)|(?P<day2>\d\d?) (?P<month2>{MONTH}))"
    r"(?: (?P<year>\d{4}))? +(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)"
    r"(?: (?P<half>[AP]M))?(?: (?P<zone>[A-Z]+|[+-]\d{2,4}))?(?: (?P<year2>\d{4}))?"
)
_IN_NAME = re.compile(rf"(\d{{4}})-(\d\d)-(\d\d)_{_CLOCK.replace(':', '_')}")
_SYSLOG = re.compile(rf"({MONTH}) +(\d\d?) {_CLOCK}(?:\.\d+)? ")
_KLOG = re.compile(rf"[IWEF]([01]\d)([0-3]\d) {_CLOCK}(\.\d+) ")
_ZONED = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)"
_STATED = re.compile(rf'(?:time="|\{{"level":"\w+","ts":")?({_ZONED})')
_LOGRUS = re.compile(rf'time="({_ZONED})"')
_ZONELESS = re.compile(r"(\d{4})[/-](\d\d)[/-](\d\d) (\d\d:\d\d:\d\d)")
_ISO = re.compile(rf"({ISO_TIME}) ")
# In hours. Those with several meanings, such as CST and IST, are left out.
_ZONES = {
    name: hours
    for hours, names in (
        *((0, "UTC GMT WET"), (1, "WEST CET"), (2, "CEST EET SAST"), (3, "EEST MSK"), (8, "HKT")),
        *((9, "JST KST"), (10, "AEST"), (11, "AEDT"), (12, "NZST"), (13, "NZDT")),
        *((-4, "EDT"), (-5, "EST"), (-6, "MDT"), (-7, "MST PDT")),
    )
    for name in names.split()
}
_QUARTER = 900
_MAX_OFFSET = 14 * 3600
_SAMPLE = 2000  # lines of each journal in which to look for the zone
_MAX_STEP_BACK = 3  # months; a log that goes back further has gone on into the next year


@dataclass(frozen=True)
class NodeClock:
    local: float | None = None  # the time of the collection, as if the node were in UTC
    offset: int | None = None  # seconds east of UTC
    _first_years: dict[str, int] = field(default_factory=dict)  # by path

    @property
    def now(self) -> float | None:
        return None if self.local is None else self.local - (self.offset or 0)

    @property
    def earliest_now(self) -> float | None:
        """Nothing may look older than it is because the zone is not known."""
        return self.now and self.now - _MAX_OFFSET * (self.offset is None)

    def dated_lines(self, spool: FileSpool, path: str) -> Iterator[str]:
        """Puts those with a local time on the clock of the others."""
        if self.local is None:
            yield from spool.lines(path)
            return
        if path not in self._first_years:
            self._first_years[path] = _first_year(spool.lines(path), self.local)
        first_year, offset = self._first_years[path], self.offset or 0
        for line, found, years in _with_years(spool.lines(path)):
            minute = found and _in_utc(first_year + years, *found.groups()[:4], offset)
            if not (found and minute):
                yield line
            elif found.re is _KLOG:
                yield f"{minute}:{found[5]}{found[6]}Z {line}"
            else:
                yield f"{minute}:{found[5]}Z {line[found.end() :]}"


def _with_years(lines: Iterable[str]) -> Iterator[tuple[str, re.Match[str] | None, int]]:
    """Each with its local time, and the number of years that the log has entered by then."""
    years, month = 0, ""
    for line in lines:
        found = _SYSLOG.match(line) or _KLOG.match(line)
        if found and found[1] != month:
            step = _number(found[1]) - _number(month or found[1])
            years += (step < -_MAX_STEP_BACK) - (step >= 12 - _MAX_STEP_BACK)
            month = found[1]
        yield line, found, years


def _first_year(lines: Iterable[str], now: float) -> int:
    """The year that makes the log end before the collection, or soon after."""
    today, last, entered = datetime.fromtimestamp(now, UTC), None, 0
    for _, found, years in _with_years(lines):
        last, entered = found or last, years
    months_ahead = _number(last[1]) - today.month if last else 0
    return today.year - (months_ahead > 1) + (months_ahead == -11) - entered


def _number(month: str) -> int:
    return int(month) if month.isdecimal() else _MONTHS.index(month) + 1


@lru_cache(maxsize=64)
def _in_utc(year: int, month: str, day: str, hour: str, minute: str, offset: int) -> str:
    """Empty if there is no such time."""
    local = _seconds(year, _number(month), int(day), int(hour), int(minute))
    return f"{datetime.fromtimestamp(local - offset, UTC):%Y-%m-%dT%H:%M}" if local else ""


def time_of(line: str) -> float | None:
    """Of a line that `dated_lines` has given. A pod with no zone is in UTC."""
    if found := _STATED.match(line) or _ISO.match(line):
        stamp = dated(found[1])
    else:
        stamp = (found := _ZONELESS.match(line)) and dated(found[0])
    return stamp.seconds if stamp else None


def read_clock(spool: FileSpool, root: str) -> NodeClock:
    """`date` prints in the node's language; the folder's name has the same time in digits."""
    local, zone = None, ""
    if date := _DATE.match(spool.text("systeminfo/date").strip()):
        hour = int(date["hour"])
        local = _seconds(
            int(date["year"] or date["year2"] or 0),
            _number(date["month"] or date["month2"]),
            int(date["day"] or date["day2"]),
            hour % 12 + 12 * (date["half"] == "PM") if date["half"] else hour,
            *(int(date["minute"]), int(date["second"])),
        )
        zone = date["zone"] or ""
    if local is None and (named := _IN_NAME.search(root.rpartition("/")[2])):
        local = _seconds(*map(int, named.groups()))
        zone = next((word for word in spool.text("systeminfo/date").split() if word in _ZONES), "")
    if local is None:
        return NodeClock()
    offset = _offset_of(zone)
    return NodeClock(local, _logged_offset(spool, local) if offset is None else offset)


def _seconds(
    year: int, month: int, day: int, hour: int, minute: int, second: int = 0
) -> int | None:
    with suppress(ValueError):
        if 1970 < year < 9000:
            return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())
    return None


def _offset_of(zone: str) -> int | None:
    if zone[1:].isdecimal():
        return int(f"{zone[0]}1") * (int(zone[1:3]) * 3600 + int(zone[3:] or 0) * 60)
    return _ZONES[zone] * 3600 if zone in _ZONES else None


def _logged_offset(spool: FileSpool, local: float) -> int | None:
    """From a line that has both the journal's local time and its program's own."""
    journals = (path for path in spool.paths if path.startswith("journald/"))
    for path in journals:
        for line in islice(NodeClock(local, 0).dated_lines(spool, path), _SAMPLE):
            own, written = _LOGRUS.search(line), time_of(line)
            stamp = own and dated(own[1])
            if stamp and written and abs(written - stamp.seconds) <= _MAX_OFFSET:
                return round((written - stamp.seconds) / _QUARTER) * _QUARTER
    return None


def certificate_end(text: str) -> float | None:
    """By `openssl x509 -text`."""
    found = re.search(rf"Not After : ({MONTH}) +(\d\d?) {_CLOCK} (\d{{4}}) GMT", text)
    if not found:
        return None
    return _seconds(int(found[6]), _number(found[1]), *map(int, found.groups()[1:5]))
