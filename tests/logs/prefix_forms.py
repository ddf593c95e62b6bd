"""What tools put before each line of a log. Each form takes a line's number, time and entry."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from hypothesis import strategies as st

from nodeprobe.logs.parse import parse
from tests.diagnosis.feeding import EPOCH

_JOURNAL = re.compile(r"(?:\d{4}-\S+|\w{3} [ \d]\d [\d:]{8}) (\S+) ([\w.-]+)(?:\[\d+\])?: ?(.*)")
_UNITS = {"systemd": "init.scope", "dockerd": "docker.service", "journal": "journal"}


class Place(NamedTuple):
    number: int
    time: datetime
    host: str = "node-1"
    program: str = "journal"

    @property
    def tag(self):
        return f"{self.host} {self.program}[812]: "

    @property
    def unit(self):
        return _UNITS.get(self.program, f"{self.program}.service")

    @property
    def uptime(self):
        return self.time.timestamp() - EPOCH + 100

    @property
    def iso(self):
        return f"{self.time:%Y-%m-%dT%H:%M:%S}.{self.number:09}Z"


def _in_month(name):
    return lambda at: f"{name} {at.time:%d %T} {at.tag}"


# These take the place of the journal's usual prefix.
ENVELOPES = {
    "short-monotonic": lambda at: f"[{at.uptime:12.6f}] {at.tag}",
    "short-delta": lambda at: f"[{at.uptime:12.6f} <    0.{at.number:06} >] {at.tag}",
    "short-unix": lambda at: f"{at.time.timestamp():.6f} {at.tag}",
    "short-full": lambda at: f"{at.time:%a %F %T} CEST {at.tag}",
    "with-unit": lambda at: f"{at.time:%a %F %T} UTC {at.host} {at.unit}[812]: ",
    "rfc-5424": lambda at: f"<30>1 {at.time:%FT%T.%f}+00:00 {at.host} {at.program} 812 - - ",
    "rfc-5424-data": lambda at: f'<30>1 {at.time:%FT%T}Z {at.host} {at.program} - ID4 [a@1 b="]"] ',
    "rfc-3164": lambda at: f"<30>{at.time:%b %e %T} {at.tag}",
    "busybox": lambda at: f"{at.time:%b %e %T} {at.host} daemon.info {at.program}: ",
    "logcli": lambda at: f'{at.time:%FT%T}+02:00 {{host="{at.host}", unit="{at.unit}"}} ',
    "grep-in-syslog": lambda at: f"/var/log/syslog.1:{at.number}:{at.time:%b %e %T} {at.tag}",
    "russian": _in_month("\u043c\u0430\u044f"),
    "hindi": _in_month("\u092e\u0908"),
    "thai": _in_month("\u0e21\u0e34.\u0e22."),
    "korean": _in_month(" 5\uc6d4"),
    "vietnamese": _in_month("Thg 5"),
}
# These stand before whatever the line has.
PREFIXES = {
    "grep-n": lambda at: f"{at.number}:",
    "grep-H": lambda at: "logs/out.txt:",
    "grep-rn": lambda at: f"./logs/out-1.log:{at.number}:",
    "grep-context": lambda at: "out-1.log{0}{1}{0}".format(":--"[at.number % 3], at.number),
    "cat-n": lambda at: f"{at.number:6}\t",
    "stern": lambda at: "\x1b[32magent-7d9f-x2k4p\x1b[0m \x1b[92mregister\x1b[0m ",
    "stern-timestamps": lambda at: f"agent-7d9f-x2k4p register {at.iso} ",
    "kubectl": lambda at: f"[pod/agent-7d9f-x2k4p/register] {at.iso} ",
    "compose": lambda at: "agent-1  | ",
    "compose-timestamps": lambda at: f"agent  | {at.iso} ",
    "vagrant": lambda at: "    default: ",
    "grafana": lambda at: f"{at.time.timestamp() * 1000:.0f}\t{at.time:%FT%T}.000Z\t",
    "grafana-local": lambda at: f"{at.time:%F %T}.{at.number % 1000:03}\t",
    "github-actions": lambda at: f"build\tJoin the node\t{at.iso} ",
}

_FIELDS = (
    "{0.number}",
    "#{0.number:04x}",
    "seq={0.number}",
    "w{0.number}-x",
    "web-1",
    "10.0.0.9",
    "eu/prod/7",
    "\u30ce\u30fc\u30c9{0.number}",
    "{0.iso}",
    "{0.time:%T}",
    "{0.time:%d/%b/%Y:%T}",
    "{0.time:%Y%m%d-%H%M%S}",
    "{0.uptime:.2f}s",
)
_FRAMES = ("% ", "%: ", "%\t", "% | ", "%|", "%; ", "%> ", "% - ", "[%] ", "(%) ", "<%> ", '"%" ')
_FIELD = st.builds(
    lambda frame, field: frame.replace("%", field),
    st.sampled_from(_FRAMES),
    st.sampled_from(_FIELDS),
)
# Formats for prefixes that no known tool writes.
MADE_UP = st.lists(_FIELD, min_size=1, max_size=3).map("".join)


def _places(lines):
    """Each line keeps its distance in time from the first."""
    first, seconds = None, 0
    for number, line in enumerate(lines, 7):
        stamp = parse(line).stamp
        first = first or stamp
        if stamp and stamp.clock is first.clock:
            seconds = max(0, stamp.seconds - first.seconds)
        yield Place(number, datetime.fromtimestamp(EPOCH, UTC) + timedelta(seconds=seconds)), line


def prefixed(form, lines):
    return [form(place) + line for place, line in _places(lines)]


def enveloped(form, lines):
    found = ((place, _JOURNAL.match(line), line) for place, line in _places(lines))
    return [
        form(place._replace(host=own[1], program=own[2])) + own[3] if own else form(place) + line
        for place, own, line in found
    ]


def in_form(name, lines):
    return (
        enveloped(ENVELOPES[name], lines) if name in ENVELOPES else prefixed(PREFIXES[name], lines)
    )
