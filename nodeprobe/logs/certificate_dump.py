"""Sums up the certificates that a Rancher agent prints, a field a line, when it cannot verify them.

A rule sees one line, so each finished certificate adds a record of what is known so far. The
signal `certificates-shown` in rules/tls.toml reads it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nodeprobe.logs.parse import Line, parse
from nodeprobe.logs.pasted import records_in
from nodeprobe.logs.prefixes import ISO_TIME
from nodeprobe.logs.times import Clock, dated

OPENING = "Certificate #"
_HEADING = re.compile(r"Certificate #(\d{1,2}) \((/|https?:)")
_FIELD = re.compile(r"(Subject|Issuer|DNS Names|IPAddresses|NotBefore|NotAfter): (.*)")
_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) ([+-]\d{4})")
_OWN_TIME = re.compile(rf'time=\\?"({ISO_TIME})')
_SYNTAX = str.maketrans('"\\|', "'//")
_MAX_VALUE = 200
_MAX_CERTIFICATES = 16
_MAX_GAP = 20  # lines; a certificate takes ten


@dataclass(slots=True)
class _Certificate:
    place: str  # leaf, chain or cacerts
    fields: dict[str, str] = field(default_factory=dict)

    def time(self, name: str) -> str:
        """In UTC, so that two compare as text. Empty if it is missing or cut."""
        found = _GO_TIME.match(self.fields.get(name, ""))
        stamp = found and dated(found[1] + found[2])
        return _utc(stamp.seconds) if stamp else ""

    @property
    def names(self) -> str:
        lists = (self.fields.get(name, "") for name in ("DNS Names", "IPAddresses"))
        return ", ".join(name for each in lists if each[:1] == "[" for name in each[1:-1].split())


class CertificateDump:
    """Follows one log."""

    def __init__(self) -> None:
        self._certificates: list[_Certificate] = []
        self.lines_left = 0  # until the dump counts as over

    def with_summary(self, text: str) -> Iterator[str]:
        """That line, and a summary if it finishes a certificate."""
        self.lines_left = max(0, self.lines_left - 1)
        summary = ""
        for record in records_in(text):
            line = parse(record)
            if heading := _HEADING.match(line.text):
                self._begin(int(heading[1]), of_file=heading[2] == "/")
            elif self.lines_left and (found := _FIELD.fullmatch(line.text)):
                self._certificates[-1].fields.setdefault(found[1], found[2])
                if found[1] == "NotAfter":
                    summary = self._summary(_clock(record, line))
        yield text
        if summary:
            yield summary

    def _begin(self, number: int, of_file: bool) -> None:
        place = "cacerts" if of_file else "chain" if number else "leaf"
        if place == "leaf" or not self.lines_left:
            self._certificates.clear()
        del self._certificates[_MAX_CERTIFICATES - 1 :]
        self._certificates.append(_Certificate(place))
        self.lines_left = _MAX_GAP

    def _summary(self, clock: str) -> str:
        certificates = self._certificates
        leaf = certificates[0] if certificates[0].place == "leaf" else _Certificate("")
        whole = [each for each in certificates if each.time("NotBefore") and each.time("NotAfter")]
        # An expired leaf is reason enough, whatever else has expired.
        ended = [each for each in whole if each.time("NotAfter") < clock][:1]
        ending = min(ended or whole, key=lambda each: each.time("NotAfter"), default=leaf)
        starting = max(whole, key=lambda each: each.time("NotBefore"), default=leaf)
        values = (
            clock,
            " ".join(dict.fromkeys(each.place for each in certificates)),
            leaf.names,
            leaf.fields.get("Issuer", ""),
            *(ending.place, ending.fields.get("Subject", ""), ending.time("NotAfter")),
            *(starting.place, starting.fields.get("Subject", ""), starting.time("NotBefore")),
        )
        joined = "|".join(value[:_MAX_VALUE].translate(_SYNTAX) for value in values)
        return f'level=info msg="Certificates shown above |{joined}|"'


def _utc(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):  # a zone has moved it out of the years 1 to 9999
        return ""


def _clock(record: str, line: Line) -> str:
    """The node's time. A viewer may have put its own before the agent's."""
    own = _OWN_TIME.search(record)
    stamp = dated(own[1]) if own else line.stamp
    return _utc(stamp.seconds) if stamp and stamp.clock is Clock.DATED else ""
