"""Format 1 of state.json, status.json, mutes.json, identity.json and history.json.

The field names here are the stored format, and no other class is ever stored. Never rename or
remove one. A field with a default may be added.
"""

import functools
from dataclasses import dataclass, field, fields
from typing import Any, Self

from nodeprobe.alerts.delivery import SinkState
from nodeprobe.alerts.incidents import Incident
from nodeprobe.alerts.joined import Joined
from nodeprobe.alerts.pending import Summary
from nodeprobe.model.component_state import RunState
from nodeprobe.model.finding import Confidence, Ending, Finding, Key, Severity
from nodeprobe.model.join import Join, JoinStage, JoinState, ReachedStage
from nodeprobe.model.observations import Reach
from nodeprobe.model.recovery import Recovery
from nodeprobe.model.remembered import RememberedError, RememberedLog, Streak
from nodeprobe.model.timeline import EntryKind, IncidentBrief, Timeline, TimelineEntry
from nodeprobe.state.stamp import WriteStamp


@functools.cache
def field_names(record_type: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(record_type))


def _same_fields(record_type: Any, source: object, *converted: str) -> dict[str, Any]:
    """The record's other fields, from `source`. Raises if a rename has left one behind."""
    names = field_names(record_type if isinstance(record_type, type) else type(record_type))
    return {name: getattr(source, name) for name in names if name not in converted}


@dataclass(frozen=True, slots=True)
class StampRecord:
    machine: str
    boot: str
    mono: float
    wall: float

    @classmethod
    def of(cls, stamp: WriteStamp) -> Self:
        return cls(**_same_fields(cls, stamp))

    def load(self) -> WriteStamp:
        return WriteStamp(**_same_fields(self, self))


@dataclass(frozen=True, slots=True)
class FindingRecord:
    id: str
    component: str
    severity: Severity
    confidence: Confidence
    summary: str
    evidence: tuple[str, ...] = ()
    next: tuple[str, ...] = ()
    cause: tuple[str, ...] | None = None  # its id and component
    server: str = ""
    waiting: bool = False
    ripe: bool = True
    names: tuple[str, ...] = ()
    endpoint: str = ""
    cause_endpoint: str = ""
    quotes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.cause is not None and len(self.cause) != 2:
            raise ValueError("cause is not valid")

    @classmethod
    def of(cls, finding: Finding) -> Self:
        cause = finding.cause
        return cls(
            **_same_fields(cls, finding, "cause", "cause_endpoint", "ripe"),
            cause=(cause.id, cause.component) if cause else None,
            cause_endpoint=cause.endpoint if cause else "",
            ripe=finding.ready_to_alert,
        )

    def load(self) -> Finding:
        return Finding(
            **_same_fields(self, self, "cause", "cause_endpoint", "ripe"),
            cause=Key(self.cause[0], self.cause[1], self.cause_endpoint) if self.cause else None,
            ready_to_alert=self.ripe,
        )


@dataclass(frozen=True, slots=True)
class IncidentRecord:
    id: str
    finding: FindingRecord
    opened: float
    opened_wall: float
    changed_wall: float
    revision: int = 1
    peak: Severity = Severity.INFO
    parent: str = ""
    symptoms: tuple[FindingRecord, ...] = ()
    told: tuple[str, ...] = ()
    gone: float | None = None
    ended: float | None = None
    reason: Ending | None = None
    reopenings: tuple[float, ...] = ()
    flapping: bool = False
    note: str = ""
    after_join: bool = False

    @classmethod
    def of(cls, incident: Incident) -> Self:
        return cls(
            **_same_fields(cls, incident, "finding", "symptoms", "told"),
            finding=FindingRecord.of(incident.finding),
            symptoms=tuple(map(FindingRecord.of, incident.symptoms)),
            told=incident.announced,
        )

    def load(self) -> Incident:
        return Incident(
            **_same_fields(self, self, "finding", "symptoms", "told"),
            finding=self.finding.load(),
            symptoms=tuple(each.load() for each in self.symptoms),
            announced=self.told,
        )


@dataclass(frozen=True, slots=True)
class SummaryRecord:
    first: str
    since: float
    counts: dict[str, int]


@dataclass(frozen=True, slots=True)
class SinkRecord:
    heard: dict[str, int] = field(default_factory=dict)
    offered: dict[str, int] = field(default_factory=dict)
    summary: SummaryRecord | None = None
    messages: tuple[float, ...] = ()
    failures: int = 0
    refused: bool = False
    problem: str = ""

    @classmethod
    def of(cls, sink: SinkState) -> Self:
        summary = sink.summary
        return cls(
            **_same_fields(cls, sink, "heard", "summary"),
            heard=sink.delivered,
            summary=SummaryRecord(**_same_fields(SummaryRecord, summary)) if summary else None,
        )

    def load(self) -> SinkState:
        return SinkState(
            **_same_fields(self, self, "heard", "summary"),
            delivered=self.heard,
            summary=Summary(**_same_fields(SummaryRecord, self.summary)) if self.summary else None,
        )


@dataclass(frozen=True, slots=True)
class JoinedRecord:
    id: str
    wall: float
    is_news: bool

    @classmethod
    def of(cls, joined: Joined) -> Self:
        return cls(**_same_fields(cls, joined))

    def load(self) -> Joined:
        return Joined(**_same_fields(self, self))


@dataclass(frozen=True, slots=True)
class StreakRecord:
    count: int
    first: float
    last: float
    run_started: float | None = None

    @classmethod
    def of(cls, streak: Streak) -> Self:
        return cls(**_same_fields(cls, streak))

    def load(self) -> Streak:
        return Streak(**_same_fields(self, self))


@dataclass(frozen=True, slots=True)
class ErrorRecord:
    finding: str
    rule: str
    quotes: tuple[str, ...]
    streak: StreakRecord
    case: str = ""
    values: dict[str, str] = field(default_factory=dict)
    context: str = ""
    party: str = ""
    sandbox: str = ""
    order: int = 0
    fatal: bool = False
    mixed: bool = False

    @classmethod
    def of(cls, error: RememberedError) -> Self:
        return cls(**_same_fields(cls, error, "streak"), streak=StreakRecord.of(error.streak))

    def load(self) -> RememberedError:
        return RememberedError(**_same_fields(self, self, "streak"), streak=self.streak.load())


@dataclass(frozen=True, slots=True)
class LogRecord:
    component: str
    at: float
    errors: tuple[ErrorRecord, ...] = ()
    exits: StreakRecord | None = None
    exit_status: str = ""
    supervisor: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    signals: tuple[str, ...] = ()

    @classmethod
    def of(cls, log: RememberedLog) -> Self:
        return cls(
            **_same_fields(cls, log, "errors", "exits"),
            errors=tuple(map(ErrorRecord.of, log.errors)),
            exits=StreakRecord.of(log.exits) if log.exits else None,
        )

    def load(self) -> RememberedLog:
        return RememberedLog(
            **_same_fields(self, self, "errors", "exits"),
            errors=tuple(each.load() for each in self.errors),
            exits=self.exits.load() if self.exits else None,
        )


@dataclass(frozen=True, slots=True)
class StateRecord:
    stamp: StampRecord
    incidents: tuple[IncidentRecord, ...] = ()
    sinks: dict[str, SinkRecord] = field(default_factory=dict)
    carried: dict[str, tuple[str, ...]] = field(default_factory=dict)  # components, by source
    joined: JoinedRecord | None = None
    logs: tuple[LogRecord, ...] = ()
    stalled_before: JoinStage | None = None


@dataclass(frozen=True, slots=True)
class IdentityRecord:
    machine_id: str
    uuid: str
    macs: tuple[str, ...]
    changed: str = ""  # the id that differed when the disk came to this VM
    since: float = 0.0  # wall clock
    same_machine_id: bool = False


@dataclass(frozen=True, slots=True)
class MutesRecord:
    stamp: StampRecord
    until: dict[str, float]  # monotonic


@dataclass(frozen=True, slots=True)
class RecoveryRecord:
    passes: str
    awaits: str
    next: tuple[str, ...] = ()
    needs_restart: bool = False

    @classmethod
    def of(cls, recovery: Recovery) -> Self:
        return cls(**_same_fields(cls, recovery))

    def load(self) -> Recovery:
        return Recovery(**_same_fields(self, self))


@dataclass(frozen=True, slots=True)
class OpenFindingRecord:
    finding: FindingRecord
    incident: str
    opened: float  # monotonic
    clearing: bool
    recovery: RecoveryRecord | None = None  # a symptom has its cause's
    outlasts_probe: bool = False


@dataclass(frozen=True, slots=True)
class SourceRecord:
    source: str
    reach: Reach
    detail: str = ""
    components: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class WebhookRecord:
    name: str
    backlog: int
    failures: int
    failing: bool
    problem: str
    next_try: float | None  # monotonic


@dataclass(frozen=True, slots=True)
class StageRecord:
    stage: JoinStage
    at: float | None = None
    detail: str = ""


@dataclass(frozen=True, slots=True)
class JoinRecord:
    state: JoinState = JoinState.UNKNOWN
    stages: tuple[StageRecord, ...] = ()
    next: JoinStage | None = None
    was_joined: bool = False
    is_restart: bool = False

    @classmethod
    def of(cls, join: Join) -> Self:
        stages = tuple(StageRecord(**_same_fields(StageRecord, each)) for each in join.stages)
        return cls(**_same_fields(cls, join, "stages"), stages=stages)

    def load(self) -> Join:
        stages = tuple(ReachedStage(**_same_fields(StageRecord, each)) for each in self.stages)
        return Join(**_same_fields(self, self, "stages"), stages=stages, is_live=True)


@dataclass(frozen=True, slots=True)
class StatusRecord:
    stamp: StampRecord = field(compare=False)
    nodeprobe: str  # the daemon's version
    pid: int
    node: str
    started: float  # monotonic
    warming_up: bool
    findings: tuple[OpenFindingRecord, ...]
    pending: tuple[FindingRecord, ...]
    passed: tuple[str, ...]
    untested: tuple[str, ...]
    components: dict[str, RunState]
    sources: tuple[SourceRecord, ...]
    webhooks: tuple[WebhookRecord, ...]
    problems: tuple[str, ...]  # the daemon's own
    join: JoinRecord = JoinRecord()
    doubts: tuple[str, ...] = ()
    recovering: bool = False  # faults are open, and all will end with nobody's help
    can_retest: bool = False  # a fault is open, and this daemon repeats its checks when asked
    retested: float = 0.0  # monotonic: the last request for that which has been answered


@dataclass(frozen=True, slots=True)
class IncidentBriefRecord:
    incident: str
    id: str
    component: str
    severity: Severity
    confidence: Confidence
    summary: str
    caused_by: str = ""
    reason: Ending | None = None
    lasted: float | None = None


@dataclass(frozen=True, slots=True)
class EntryRecord:
    kind: EntryKind
    wall: float
    exact: bool = True
    stage: JoinStage | None = None
    detail: str = ""
    about: IncidentBriefRecord | None = None

    @classmethod
    def of(cls, entry: TimelineEntry) -> Self:
        brief = IncidentBriefRecord
        about = brief(**_same_fields(brief, entry.about)) if entry.about else None
        return cls(**_same_fields(cls, entry, "about"), about=about)

    def load(self) -> TimelineEntry:
        about = IncidentBrief(**_same_fields(self.about, self.about)) if self.about else None
        return TimelineEntry(**_same_fields(self, self, "about"), about=about)


@dataclass(frozen=True, slots=True)
class HistoryRecord:
    stamp: StampRecord
    entries: tuple[EntryRecord, ...] = ()
    dropped: int = 0
    stages: tuple[JoinStage, ...] = ()
    joined: bool = False
    open: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()
    final: int = 0

    @classmethod
    def of(cls, timeline: Timeline, stamp: WriteStamp) -> Self:
        return cls(
            **_same_fields(cls, timeline, "stamp", "entries"),
            stamp=StampRecord.of(stamp),
            entries=tuple(map(EntryRecord.of, timeline.entries)),
        )

    def load(self) -> Timeline:
        entries = tuple(each.load() for each in self.entries)
        return Timeline(**_same_fields(self, self, "stamp", "entries"), entries=entries)
