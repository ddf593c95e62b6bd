"""The node at one moment, as each part of the diagnosis sees it."""

import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from nodeprobe.logs.history import History, SignalMatch
from nodeprobe.logs.times import Clock, LogTime, Mark
from nodeprobe.model.component_state import NO_COMPONENT, RunState
from nodeprobe.model.join import JoinStage, ReachedStage
from nodeprobe.model.observations import Moment, Reach
from nodeprobe.model.result import Basis, EvidenceStrength, Result
from nodeprobe.node.node import Node
from nodeprobe.rulebook.templates import fill_steps


@dataclass(frozen=True, slots=True)
class JoinProgress:
    stages: tuple[ReachedStage, ...] = ()
    next: JoinStage | None = None  # None: it is complete, or no join is known of
    was_joined: bool = False
    is_restart: bool = False
    last_progress: Mark | None = None  # the latest line that was a new milestone
    idle: float | None = None  # seconds without progress
    is_observable: bool = False  # the next stage would show, if it had been reached

    @property
    def has_started(self) -> bool:
        return any(each.stage is not JoinStage.PROVISIONED for each in self.stages)

    @property
    def is_complete(self) -> bool:
        return self.has_started and self.next is None


@dataclass(frozen=True, slots=True)
class DiagnosisContext:
    node: Node
    now: Moment | None  # None: saved logs, whose end is now
    grace: float | None  # None: nothing waits before it is reported
    join: JoinProgress = JoinProgress()  # known only to correlations and doubts
    # By component. Each is worked out once, however many errors ask for it.
    known_values: dict[str, dict[str, str]] = field(default_factory=dict, compare=False)
    _signals: dict[str, dict[str, list[SignalMatch]]] = field(default_factory=dict, compare=False)

    @property
    def expects_join(self) -> bool:
        expect, host = self.node.config.expect_join, self.node.host
        in_user_data = bool(host and host.user_data and host.user_data.joins)
        return bool(self.now) and (in_user_data if expect is None else expect)

    @property
    def sees_all(self) -> bool:
        """Only then does it mean anything that something has not been seen."""
        return not self.unread_sources and not any(run.broke for run in self.node.runs)

    @property
    def unread_sources(self) -> list[str]:
        sources = self.node.sources.items()
        return [self.node.safe(name) for name, each in sources if each.reach is Reach.UNREADABLE]

    @property
    def histories(self) -> Mapping[str, History]:
        return self.node.logs.histories

    def age(self, component: str, mark: Mark) -> float | None:
        if self.now:
            end: LogTime | None = LogTime(self.now.mono, Clock.MONOTONIC)
        else:
            end = mark.stamp and self.histories[component].ends.get(mark.stamp.clock)
        return Mark(sys.maxsize, end).since(mark)

    def age_when_collected(self, mark: Mark) -> float:
        """By a log collector's time, which may be long after a log's end. 0 if it is not known."""
        time = self.node.snapshot.time if self.node.snapshot else None
        end = LogTime(time, Clock.DATED) if time else None
        return max(0, Mark(sys.maxsize, end).since(mark) or 0)

    def run_state(self, component: str) -> RunState | None:
        state = self.node.states.get(component)
        return state.run_state if state else None

    def signals_named(self, component: str, names: Collection[str]) -> Iterator[SignalMatch]:
        if component not in self._signals:
            by_name = self._signals[component] = {}
            for sign in self._signals_for(component):
                by_name.setdefault(sign.signal.name, []).append(sign)
        return (sign for name in names for sign in self._signals[component].get(name, ()))

    def _signals_for(self, component: str) -> Iterator[SignalMatch]:
        """The signals that apply to a component. A saved log may not say whose a line is."""
        for other, history in self.histories.items():
            same = other == component or (not self.now and NO_COMPONENT in (other, component))
            yield from (h for h in history.signals.values() if same or h.signal.node_wide)

    def result(
        self,
        finding_id: str,
        component: str,
        values: Mapping[str, str],
        summary: str,
        evidence: tuple[str, ...],
        strength: EvidenceStrength = EvidenceStrength.PROVED,
        confirmed: bool = True,
        ready_to_alert: bool = True,
    ) -> Result:
        """A fault that no single line shows, with its rule's severity and advice."""
        rule = self.node.rulebook.rules[finding_id]
        steps = fill_steps(rule.next, values)
        return replace(
            Result.failed(finding_id, summary, evidence, steps, rule.severity, confirmed),
            component=component,
            endpoint=values.get("endpoint", ""),
            values=values,
            basis=Basis(strength),
            ready_to_alert=ready_to_alert,
        )
