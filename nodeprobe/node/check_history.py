"""What the runs of one check have shown, for one component and endpoint."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Self

from nodeprobe.model.check_run import CheckKey, CheckRun
from nodeprobe.model.finding import Severity
from nodeprobe.model.result import Result, Status
from nodeprobe.rulebook.rules import Rule

_MAX_PASSES = 32
MAX_UNCONFIRMED = 900.0  # seconds for which a fault outlasts runs that could not test it


class Streak(NamedTuple):
    """How often one fault has been found, since the route last worked without it."""

    since: float  # monotonic
    times: int


class _FaultKind(NamedTuple):
    id: str
    severity: Severity
    side_fault: bool

    @classmethod
    def of(cls, fault: Result) -> Self:
        return cls(fault.id, fault.severity, fault.side_fault)


class CheckHistory:
    def __init__(self, key: CheckKey, rules: Mapping[str, Rule]) -> None:
        self.last = CheckRun(key, 0)
        self.standing = self.last  # the run whose results count
        self.passes: deque[float] = deque(maxlen=_MAX_PASSES)  # their starts, since a failure
        self.has_failed = False
        self._streaks: dict[_FaultKind, Streak] = {}
        self._rules = rules

    def add(self, run: CheckRun) -> None:
        if not self._shows_less(run):
            self.standing = run
        self.last = run
        if run.status is Status.UNKNOWN:
            return
        if run.route_works:
            self.passes.append(run.started)
        else:
            self.passes.clear()
            self.has_failed = True
        streaks = {} if run.route_works and self.standing is run else dict(self._streaks)
        for kind in map(_FaultKind.of, run.failures):
            before = self._streaks.get(kind, Streak(run.started, 0))
            streaks[kind] = Streak(before.since, before.times + 1)
        self._streaks = streaks

    def streak(self, fault: Result) -> Streak:
        return self._streaks[_FaultKind.of(fault)]

    @property
    def cannot_retest_fault(self) -> bool:
        """True if it has found a fault, and can no longer test."""
        return bool(self._streaks) and self.last.status is Status.UNKNOWN

    @property
    def hidden_side_faults(self) -> set[str]:
        """The ids of those that cannot be tested while the route fails."""
        return set() if self.standing.route_works else {k.id for k in self._streaks if k.side_fault}

    def _shows_less(self, run: CheckRun) -> bool:
        """True if this run is no reason to give up the standing faults."""
        standing = self.standing
        if standing.status is not Status.FAILED or run.started - standing.started > MAX_UNCONFIRMED:
            return False
        if run.status is Status.UNKNOWN or (standing.trace.own_view and not run.trace.own_view):
            return True
        cause, new = _cause(standing), _cause(run)
        if not (cause and cause.confirmed and new):
            return False
        # An experiment that fails once leaves only the symptom, or a guess. Twice is a change.
        weaker = not new.confirmed or new.id in self._rules[cause.id].explains
        return weaker and (self.last is standing or not _cause(self.last))


def _cause(run: CheckRun) -> Result | None:
    return next((each for each in run.results if each.is_fault and not each.side_fault), None)
