"""One fault, as reports and notices show it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Confidence(StrEnum):
    LIKELY = "likely"
    CONFIRMED = "confirmed"


class Key(NamedTuple):
    """The identity of a finding."""

    id: str
    component: str
    endpoint: str = ""  # empty: it has none, or the evidence names none

    def may_be(self, other: "Key") -> bool:
        """True if they are equal, but for an endpoint that one of them lacks."""
        return self[:2] == other[:2] and (self == other or not (self.endpoint and other.endpoint))


LOG_LABEL = "log: "


@dataclass(frozen=True, slots=True)
class Finding:
    """Every text in it is redacted and free of control characters; only steps hold newlines."""

    id: str
    component: str
    severity: Severity
    confidence: Confidence
    summary: str
    evidence: tuple[str, ...] = ()  # each "label: text"; raw lines start with LOG_LABEL
    next: tuple[str, ...] = ()
    cause: Key | None = None  # always a root: a finding with no cause of its own
    server: str = ""  # the host or host:port concerned, by which a fleet groups
    waiting: bool = False  # stuck, rather than broken
    ready_to_alert: bool = True  # the alert delay has passed
    names: tuple[str, ...] = ()  # "kind=value" for each name of this node's that its steps use
    endpoint: str = ""  # as much of `server` as tells it from findings with the same id
    merged: tuple[Key, ...] = ()  # other reports of the same fault, which it replaces
    quotes: tuple[str, ...] = ()  # the text of log lines that its summary or steps repeat

    @property
    def key(self) -> Key:
        return Key(self.id, self.component, self.endpoint)

    @property
    def is_fault(self) -> bool:
        return self.severity is not Severity.INFO

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "component": self.component,
            "severity": self.severity.value,
            "confidence": self.confidence.value,
            "summary": self.summary,
            "evidence": list(self.evidence),
            "next": list(self.next),
            "caused_by": self.cause.id if self.cause else None,
            "server": self.server or None,
        }


def symptoms_by_cause(findings: Iterable[Finding]) -> dict[Key, list[Finding]]:
    symptoms: dict[Key, list[Finding]] = {}
    for finding in findings:
        if finding.cause:
            symptoms.setdefault(finding.cause, []).append(finding)
    return symptoms


def root_of(finding: Finding, findings: Mapping[Key, Finding]) -> Finding:
    """Among open incidents a cause may have a cause of its own, which was found later."""
    seen = {finding.key}
    while finding.cause and finding.cause in findings and finding.cause not in seen:
        finding = findings[finding.cause]
        seen.add(finding.key)
    return finding


class Ending(StrEnum):
    RECOVERED = "recovered"
    EXPIRED = "expired"
