"""What sources and probes observe, and what the diagnosis makes of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from nodeprobe.core.node import Fault, Host, Subject

MAX_LINE = 1 << 20


class Moment(NamedTuple):
    """Ages use `mono`, because first boots step the wall clock."""

    mono: float
    wall: float


@dataclass(frozen=True, slots=True)
class Lines:
    """Whole lines of one run, oldest first and not yet redacted.

    A source that knows when a line was written starts it with an RFC 3339 time and a space.
    """

    component: str
    run: str
    texts: list[str]
    backlog: bool = False  # written before nodeprobe started to follow
    written: float | None = None  # wall clock: no line of a backlog is newer than this


class Change(StrEnum):
    STARTED = "started"
    FAILED = "failed"  # exited by itself with an error
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class RunEvent:
    """A start or an end that the component's log does not itself show."""

    component: str
    run: str
    change: Change
    time: float  # wall clock
    code: int | None = None
    restarts: int = 0  # as the runtime counts them


class Reach(StrEnum):
    WATCHING = "watching"  # sent once its backlog has been delivered
    ABSENT = "absent"  # this node has no such thing
    UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class SourceStatus:
    source: str  # "docker", or "docker:<part>" for one part of it
    reach: Reach
    detail: str = ""
    components: tuple[str, ...] = ()  # those that it carries


class Stage(StrEnum):
    DNS = "dns"
    TCP = "tcp"
    PROXY = "proxy"
    TLS = "tls"
    HTTP = "http"
    CA = "ca"
    UPGRADE = "upgrade"


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Step:
    stage: Stage
    status: Status
    seconds: float
    detail: str = ""


class ProbeKey(NamedTuple):
    probe: str  # a Service, or a name such as "settings"
    component: str
    endpoint: str = ""  # host:port


@dataclass(frozen=True, slots=True)
class Outcome:
    """One probe for one component, with the experiments that its failure called for."""

    key: ProbeKey
    started: float  # monotonic
    status: Status
    route: str = ""  # "direct", or the proxy's host:port
    own_view: bool = True  # False: the host's view stood in, so it overrules nothing
    steps: tuple[Step, ...] = ()  # on the component's own route
    faults: tuple[Fault, ...] = ()  # the cause first; the others are its symptoms, or info
    passed: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()


Observation = Lines | RunEvent | Subject | Host | SourceStatus | Outcome


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Confidence(StrEnum):
    LIKELY = "likely"
    CONFIRMED = "confirmed"


class Key(NamedTuple):
    id: str
    component: str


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
    ripe: bool = True  # the daemon's patience with it has run out
    names: tuple[str, ...] = ()  # "kind=value" for each name of this node's that its steps use

    @property
    def key(self) -> Key:
        return Key(self.id, self.component)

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


class Ending(StrEnum):
    RECOVERED = "recovered"
    EXPIRED = "expired"


class Verdict(StrEnum):
    OK = "ok"
    FAULT = "fault"
    UNKNOWN = "unknown"

    @property
    def exit_status(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    findings: tuple[Finding, ...] = ()  # most probable root cause first
    passed: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # alarming lines that are harmless
    informed: bool = True  # False: there was nothing to go by
    recovered: frozenset[Key] = frozenset()
    expired: frozenset[Key] = frozenset()
    healthy: frozenset[str] = frozenset()  # components with positive signs of health
    blind: frozenset[str] = frozenset()  # components whose source is lost

    @property
    def verdict(self) -> Verdict:
        if any(finding.is_fault for finding in self.findings):
            return Verdict.FAULT
        return Verdict.OK if self.informed else Verdict.UNKNOWN

    def ending(self, key: Key) -> Ending | None:
        """Why a finding is no longer among `findings`. None: unknown, which resolves nothing."""
        if key.component in self.blind:
            return None
        if key in self.recovered or (key not in self.expired and key.component in self.healthy):
            return Ending.RECOVERED
        return Ending.EXPIRED

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "verdict": self.verdict.value,
            "findings": [finding.to_json() for finding in self.findings],
            "passed": list(self.passed),
            "untested": list(self.untested),
            "ignore": list(self.ignore),
        }


class Event(StrEnum):
    OPENED = "finding.opened"
    UPDATED = "finding.updated"
    RESOLVED = "finding.resolved"


@dataclass(frozen=True, slots=True)
class Notice:
    """One revision of one incident, as a sink is to tell it."""

    id: str  # the same on every try; holds no "."
    event: Event
    incident: str
    node: str
    time: float  # wall clock, when it happened
    opened: float  # wall clock
    finding: Finding
    symptoms: tuple[Finding, ...] = ()
    reason: Ending | None = None  # when resolved
    lasted: float = 0.0  # seconds, when resolved
    note: str = ""  # a remark on the incident itself, such as that it flaps
    revision: int = 0  # what a sink that accepts this has heard of the incident
