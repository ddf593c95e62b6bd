"""What the open incidents rest on, for a next start whose backlog may no longer hold it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Streak:
    """Times are in seconds before `RememberedLog.at`."""

    count: int
    first: float
    last: float
    run_started: float | None = None  # of the run to which the last belongs


@dataclass(frozen=True, slots=True)
class RememberedError:
    finding: str  # the id under which it is reported, which need not be its rule's
    rule: str
    quotes: tuple[str, ...]
    streak: Streak
    case: str = ""  # a checksum of the patterns that matched; empty: not known
    values: dict[str, str] = field(default_factory=dict)
    context: str = ""
    party: str = ""
    sandbox: str = ""
    order: int = 0
    fatal: bool = False
    mixed: bool = False
    ttl: float = field(default=0.0, compare=False)  # not stored: the rules of the day decide


@dataclass(frozen=True, slots=True)
class RememberedLog:
    component: str
    at: float  # monotonic
    errors: tuple[RememberedError, ...] = ()
    exits: Streak | None = None
    exit_status: str = ""
    supervisor: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    signals: tuple[str, ...] = ()  # the names of those that are a fault's premise
