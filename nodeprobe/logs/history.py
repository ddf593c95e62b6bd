"""What one component's log has shown, in bounded space: its runs, errors and signals."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from nodeprobe.logs.match import Hit, Values
from nodeprobe.logs.occurrences import ErrorOccurrence, endpoint_of
from nodeprobe.logs.runs import MAX_PROOF, MIN_HEALTHY_RUN, Run
from nodeprobe.logs.times import Clock, LogTime, Mark
from nodeprobe.logs.unknown_errors import UnknownErrors
from nodeprobe.model.finding import Severity
from nodeprobe.rulebook.rules import (
    THIS_NODE,
    ErrorContext,
    Hold,
    Party,
    RuleCase,
    Signal,
)
from nodeprobe.rulebook.signal_names import SUCCESSES, SignalName

REPEATS = 3  # attempts that must fail before an error counts as lasting
_LOOP_GAP = 900.0  # exits further apart than this are separate events
_DYING = 30.0  # seconds from a fatal line to the exit
_MAX_RUNS = 16
_MAX_ENDPOINTS = 4  # of one case in one context; any more are counted together


@dataclass(frozen=True, slots=True)
class SignalMatch:
    signal: Signal
    mark: Mark
    values: Values
    first: Mark  # of all its lines


@dataclass(slots=True)
class Exits:
    """Failures that follow each other closely."""

    first: Mark
    last: Mark
    run: Run
    count: int = 1
    status: str = ""
    began_earlier: bool = False  # a restart counter added exits from before `first`


class Repeated(NamedTuple):
    occurrence: ErrorOccurrence
    window: float  # seconds for which one more line only raises its count
    endpoints: list[str]  # its own or, if it is mixed, those that are kept apart from it


_OccurrenceKey = tuple[RuleCase, ErrorContext | None, Party, str | None]  # None: several endpoints
_Occurrences = dict[_OccurrenceKey, ErrorOccurrence]


class History:
    def __init__(self, component: str) -> None:
        self.component = component
        self.occurrences: _Occurrences = {}
        self.of_others: _Occurrences = {}  # errors that are about another party
        self.unknown_errors = UnknownErrors()
        self.signals: dict[Signal, SignalMatch] = {}
        self.facts: dict[str, str] = {}
        self.exits: Exits | None = None
        self.death: tuple[Run, Mark] | None = None  # the latest fatal line that could be read whole
        self.ends: dict[Clock, LogTime] = {}  # how far a saved log reaches, on each clock
        self.running_since: Mark | None = None  # by its process, which may log no start
        self.current = Run()
        self.runs = deque([self.current], maxlen=_MAX_RUNS)  # the latest, oldest first
        self.revision = 0  # rises when a line that was a mere repeat may no longer be one
        self._runs_by_label: dict[str, Run] = {}
        self._trusts_restart_counter = True

    def reach(self, stamp: LogTime | None) -> None:
        if stamp and Mark(1, stamp).after(Mark(0, self.ends.get(stamp.clock))):
            self.ends[stamp.clock] = stamp

    def run(self, label: str) -> Run:
        if label not in self._runs_by_label:
            self._begin(label)
        return self._runs_by_label[label]

    def _begin(self, label: str) -> Run:
        self.revision += 1
        self._runs_by_label.pop(label, None)
        self._runs_by_label[label] = self.current = Run()
        self.runs.append(self.current)
        if len(self._runs_by_label) > _MAX_RUNS:
            del self._runs_by_label[next(iter(self._runs_by_label))]
        return self.current

    def start(self, label: str, mark: Mark) -> Run:
        """A program announces itself several times, so only a run with errors is replaced."""
        run = self.run(label)
        if run.ended or run.has_errors or run.expected_exit:
            run = self._begin(label)
        run.started = run.started or mark
        return run

    def resume(self, label: str, mark: Mark, known_death: bool) -> Run:
        """The run to which a new line belongs: lines after a death show an unannounced start."""
        run = self.run(label)
        if not run.ended:
            return run
        dies_again = known_death and self.death is not None and self.death[0] is run
        later = mark.since(run.ended)
        return self._begin(label) if dies_again or later is None or later >= 1 else run

    def end(self, run: Run, mark: Mark, status: str = "", restarts: int = 0) -> None:
        self.revision += 1
        run.ended = run.ended or mark
        if run.expected_exit:
            return
        if not run.counted and self._had_healthy_run(run):
            self.exits, self._trusts_restart_counter = None, False
        exits = self.exits
        if exits and run.counted:
            exits.last = mark if mark.after(exits.last) else exits.last
        elif exits and abs(mark.since(exits.last) or 0) <= _LOOP_GAP:
            exits.count += 1
            if mark.after(exits.last):
                exits.last, exits.run = mark, run
        elif not exits or mark.after(exits.last):
            exits = self.exits = Exits(mark, mark, run)
        run.counted = True
        exits.status = status or exits.status
        # A runtime's count covers all time, so it is believed only of a run that was short.
        lived = mark.since(run.started) if run.started else None
        live = mark.stamp is not None and mark.stamp.clock is Clock.MONOTONIC
        believed = (not live) if lived is None else lived < _LOOP_GAP
        if believed and self._trusts_restart_counter and restarts > exits.count:
            exits.count, exits.began_earlier = restarts, True

    def _had_healthy_run(self, ending: Run) -> bool:
        """True if a run since the last exit lived long enough to end a crash loop."""
        exits = self.exits
        proof = exits.run.proof_time(exits.last) if exits else MAX_PROOF
        runs = (
            [run for run in self.runs if run.started and run.started.after(exits.last)]
            if exits
            else [ending]
        )
        return any(
            run.lifetime >= MIN_HEALTHY_RUN and (run.succeeded or run.lifetime > proof)
            for run in runs
        )

    def add_error(self, hit: Hit, quote: str, run: Run, mark: Mark, fatal: bool) -> bool:
        """Whether this is more than a mere repeat."""
        kept = self.occurrences if hit.party is THIS_NODE else self.of_others
        key: _OccurrenceKey = (hit.case, hit.context, hit.party, endpoint_of(hit))
        if key not in kept and not self._make_room(kept, key[:3], mark):
            key = (*key[:3], None)
        occurrence = kept.get(key)
        if occurrence and (mark.since(occurrence.last) or 0) < -1:  # from an older file
            occurrence.first = mark if occurrence.first.after(mark) else occurrence.first
            occurrence.count_older(quote)
            return False
        if not occurrence or self._is_over(occurrence, mark):
            self.revision += 1
            occurrence = kept[key] = ErrorOccurrence(
                self.component, hit, run, mark, mark, key[3] is None
            )
        news = fatal and not occurrence.fatal
        occurrence.fatal = fatal or (occurrence.fatal and occurrence.run is run)
        occurrence.hit, occurrence.run, occurrence.last = hit, run, mark
        occurrence.count(quote)
        run.has_errors |= hit.case.severity is not Severity.INFO and hit.party is THIS_NODE
        return news or _is_new(occurrence)

    def repeated(self, hit: Hit, label: str, mark: Mark) -> Repeated | None:
        """For an error just added at that mark. None if one more would do more than count."""
        kept = self.occurrences if hit.party is THIS_NODE else self.of_others
        error = (hit.case, hit.context, hit.party)
        occurrence = kept.get((*error, endpoint_of(hit))) or kept.get((*error, None))
        if not occurrence or occurrence.last is not mark or _is_new(occurrence):
            return None
        if occurrence.run is not self._runs_by_label.get(label) or occurrence.run.ended:
            return None
        if not occurrence.mixed:
            return Repeated(occurrence, occurrence.ttl, [endpoint_of(hit)])
        # When one of those ends, the next endpoint takes its place.
        apart = _kept_apart(kept, error)
        left = (kept[key].ttl - (mark.since(kept[key].last) or 0) for key in apart)
        return Repeated(occurrence, min(occurrence.ttl, *left), [key[3] or "" for key in apart])

    def _make_room(self, kept: _Occurrences, error: tuple[object, ...], mark: Mark) -> bool:
        """False if that error already holds at as many endpoints as are kept apart."""
        alike = _kept_apart(kept, error)
        if len(alike) < _MAX_ENDPOINTS:
            return True
        if over := next((key for key in alike if self._is_over(kept[key], mark)), None):
            del kept[over]
        return over is not None

    def _is_over(self, occurrence: ErrorOccurrence, mark: Mark) -> bool:
        if (mark.since(occurrence.last) or 0) > occurrence.ttl:
            return True
        cleared_by = occurrence.cleared_by
        return any(
            signal.name in cleared_by and not signal.weak and sign.mark.after(occurrence.last)
            for signal, sign in self.signals.items()
        )

    def add_signal(self, signal: Signal, values: Mapping[str, str], mark: Mark) -> bool:
        """Whether this is new in its run, or could clear something."""
        self.revision += not signal.harmless
        before = self.signals.get(signal)
        first = before.first if before and mark.after(before.first) else mark
        if before and before.mark.after(mark):
            self.signals[signal] = replace(before, first=first)
            return False
        self.signals[signal] = SignalMatch(signal, mark, values, first)
        self.facts.update(values)
        self.current.succeeded |= signal.name in SUCCESSES
        if not before or (self.current.started and self.current.started.after(before.mark)):
            return True
        return any(each.last.after(before.mark) for each in self.occurrences.values())

    def confirm_death(self, run: Run, exited: Mark) -> None:
        """Puts a success that was logged between a fatal line and the exit before both.

        A dying program's other threads log on, and systemd may say "Started" after its last line.
        """
        if not self.death or self.death[0] is not run:
            return
        died, earlier_exit = self.death[1], self.latest(SignalName.EXITED)
        if (earlier_exit and earlier_exit.mark.after(died)) or (exited.since(died) or 0) > _DYING:
            return
        for signal, sign in self.signals.items():
            if signal.name in SUCCESSES and sign.mark.after(died):
                self.signals[signal] = replace(sign, mark=died._replace(order=died.order - 1))

    def has_stated_a_fault(self, run: Run) -> bool:
        """Whether that run has logged an error that is decisive by itself."""
        return any(
            occurrence.run is run and occurrence.hold is Hold.NONE
            for occurrence in self.occurrences.values()
            if occurrence.hit.case.severity is not Severity.INFO
        )

    def latest(self, name: SignalName) -> SignalMatch | None:
        found = [sign for sign in self.signals.values() if sign.signal.name == name]
        return max(found, key=lambda sign: sign.mark.order, default=None)


def _is_new(occurrence: ErrorOccurrence) -> bool:
    return occurrence.attempts <= max(REPEATS, occurrence.hit.case.at_least)


def _kept_apart(kept: _Occurrences, error: tuple[object, ...]) -> list[_OccurrenceKey]:
    return [key for key in kept if key[0] is error[0] and key[:3] == error and key[3] is not None]
