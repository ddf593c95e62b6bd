"""Errors that no rule explains: a finding if one keeps repeating, a doubt if one ends the log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nodeprobe.components import rancher
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.join.proofs import JOINERS
from nodeprobe.diagnosis.log_results import from_logs
from nodeprobe.diagnosis.values import component_values
from nodeprobe.logs.history import REPEATS, History
from nodeprobe.logs.times import Mark
from nodeprobe.logs.unknown_errors import MAX_PAUSE, UnknownError
from nodeprobe.model.component_state import NO_COMPONENT, RunState
from nodeprobe.model.finding import LOG_LABEL, Key, Severity
from nodeprobe.model.result import EvidenceStrength, Result
from nodeprobe.rulebook.rules import SOME_POD, RuleKind
from nodeprobe.rulebook.signal_names import SUCCESSES, SignalName
from nodeprobe.text.durations import format_duration

ERRORS = "process.errors"
# A join waits for these. The others log errors all day about pods and clusters, and what a
# runtime's error means for the node, kubelet says too.
_JOINING = frozenset({*JOINERS, rancher.CLUSTER_AGENT.name, NO_COMPONENT})
_MIN_QUIET = 60.0  # seconds without it before an error has stopped
_BURST = 10.0  # repeats within this time are one event, if the log goes on after them
_MAX_QUOTES = 3


class _Streak(NamedTuple):
    """An error since the last progress."""

    quote: str
    times: int
    span: float | None  # seconds from the first time to the last
    is_current: bool  # it has not stopped
    ends_log: bool

    @property
    def repeats(self) -> bool:
        lasts = self.ends_log or self.span is None or self.span >= _BURST
        return self.times >= REPEATS and self.is_current and lasts


def repeated(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    has_cause = any(_is_a_cause(ctx, each) for each in found)
    for component, streaks in _streaks(ctx).items():
        if component not in _JOINING or not (ctx.now or ctx.node.logs.recognised):
            continue
        # One that has been announced stays beside a new cause, or it would read as recovered.
        announced = _is_announced(ctx, component)
        repeating = sorted((s for s in streaks if s.repeats), key=lambda s: -s.times)
        if repeating and (announced or not has_cause):
            yield _result(ctx, component, repeating, announced)


def ending_the_log(ctx: DiagnosisContext) -> Iterator[str]:
    """The daemon has no doubt: it waits to see whether the error repeats."""
    if ctx.grace is not None or ctx.join.is_complete:
        return
    is_of_a_node = ctx.now or not _JOINING.isdisjoint(ctx.histories.keys() - {NO_COMPONENT})
    for component, streaks in _streaks(ctx).items():
        last = next((each for each in reversed(streaks) if each.ends_log), None)
        if last and (component in _JOINING or not is_of_a_node) and not _is_up(ctx, component):
            whose = "The log" if component == NO_COMPONENT else f"{component}'s log"
            yield f"{whose} ends in an error that no rule explains: {last.quote.rstrip('.')}."


def recovered(ctx: DiagnosisContext) -> Iterator[Key]:
    """Where the node has made progress since the last such error."""
    for component, history in ctx.histories.items():
        errors, progress = list(history.unknown_errors), _progress(ctx, history)
        lasting = (each for each in errors if each.count >= REPEATS)
        if errors and (ctx.join.is_complete or any(_is_past(e.last, progress) for e in lasting)):
            yield Key(ERRORS, component)


def undecided(ctx: DiagnosisContext) -> set[Key]:
    """These errors are not saved, so after a restart the slowest needs time to repeat again."""
    if not ctx.now or ctx.now.mono - ctx.node.restored_at > REPEATS * MAX_PAUSE:
        return set()
    return {Key(ERRORS, component) for component in ctx.node.restored}.difference(recovered(ctx))


def _is_a_cause(ctx: DiagnosisContext, result: Result) -> bool:
    """A standing warning is none, nor is a state that only says what the node waits for."""
    stops = result.is_fault and result.severity is Severity.ERROR and not result.waiting
    return stops and result.id not in ctx.node.config.disable


def _is_announced(ctx: DiagnosisContext, component: str) -> bool:
    return ctx.grace is not None and any(
        each.key == Key(ERRORS, component) and each.is_fault and each.ready_to_alert
        for each in ctx.node.diagnosis.findings
    )


def _is_up(ctx: DiagnosisContext, component: str) -> bool:
    """The cluster agent has no stages. Once it is connected, its errors are its controllers'."""
    if component != rancher.CLUSTER_AGENT.name:
        return False
    history = ctx.histories[component]
    unseen_start = ctx.now and not history.latest(SignalName.STARTED)
    return history.current.succeeded or bool(unseen_start)


def _result(
    ctx: DiagnosisContext, component: str, streaks: list[_Streak], announced: bool
) -> Result:
    values, most = component_values(ctx, component), streaks[0]
    name = "The program" if component == NO_COMPONENT else component
    within = f" in {format_duration(most.span)}" if most.span and most.span >= 2 else ""
    evidence = [LOG_LABEL + each.quote for each in streaks[:_MAX_QUOTES]]
    evidence.insert(1, f"seen: {most.times} times{within}")
    # Until a node has joined, errors that last for minutes may be those of a normal start.
    config = ctx.node.config
    wait = config.outage if ctx.join.was_joined else max(config.outage, config.grace / 2)
    lasted = max(each.span or 0 for each in streaks)
    result = ctx.result(
        *(ERRORS, component, values | {"message": most.quote}),
        f"{name} keeps logging an error that no rule explains: {most.quote}",
        tuple(evidence),
        strength=EvidenceStrength.EXITS,
        confirmed=False,
        ready_to_alert=ctx.grace is None or announced or lasted >= wait,
    )
    if ctx.join.is_complete or _is_up(ctx, component):
        step = "Nothing shows that it harms this node. If something fails, search for the message."
        return replace(result, severity=Severity.INFO, next=(step,))
    return result


def _streaks(ctx: DiagnosisContext) -> dict[str, list[_Streak]]:
    found = {name: list(_unknown(ctx, history)) for name, history in ctx.histories.items()}
    for component, streak in _of_disabled_rules(ctx):
        found[component].append(streak)
    return found


def _unknown(ctx: DiagnosisContext, history: History) -> Iterator[_Streak]:
    component, run = history.component, history.current
    errors = list(history.unknown_errors)
    if not errors or run.expected_exit or ctx.run_state(component) is RunState.STOPPED:
        return
    progress = _progress(ctx, history)
    last_errors = ctx.node.logs.last_unknown_errors(component)
    start = history.latest(SignalName.STARTED)
    for error in errors:
        if not (marks := [mark for mark in error.latest if not _is_past(mark, progress)]):
            continue
        streak = _streak(ctx, component, error, marks, progress, error in last_errors)
        if ctx.grace is not None or not (start and start.mark.after(error.last)):
            yield streak
        elif streak.times > 1 and streak.is_current:  # the new run may be about to log it too
            yield streak._replace(ends_log=True)


def _streak(
    ctx: DiagnosisContext,
    component: str,
    error: UnknownError,
    marks: list[Mark],
    progress: Sequence[Mark],
    ends_log: bool,
) -> _Streak:
    """`marks` are the latest of its lines that came after all progress."""
    times, span = error.count, error.last.since(error.first)
    if _is_past(error.first, progress):
        spans = [since for mark in progress if (since := error.last.since(mark)) is not None]
        times = len(marks)
        span = min(spans) if spans and times == len(error.latest) else error.last.since(marks[0])
    gap = (error.last.since(error.first) or 0) / max(1, error.count - 1)
    is_current = (ctx.age(component, error.last) or 0) <= min(MAX_PAUSE, max(_MIN_QUIET, 3 * gap))
    return _Streak(error.quote, times, span, is_current, ends_log)


def _progress(ctx: DiagnosisContext, history: History) -> list[Mark]:
    """The join's last milestone, and the component's own successes, such as a reconnection."""
    marks = [
        sign.mark
        for signal, sign in history.signals.items()
        if signal.name in (*SUCCESSES, SignalName.PROVISIONED) and not signal.weak
    ]
    return [*marks, ctx.join.last_progress] if ctx.join.last_progress else marks


def _is_past(mark: Mark, progress: Sequence[Mark]) -> bool:
    return any(each.after(mark) for each in progress)


def _of_disabled_rules(ctx: DiagnosisContext) -> Iterator[tuple[str, _Streak]]:
    """Disabling a rule does not make a broken node OK. On one that has joined, it does silence."""
    join, disabled = ctx.join, ctx.node.config.disable
    is_joining = join.has_started and not join.was_joined if ctx.now else not join.is_complete
    for result, error in from_logs(ctx).holding if disabled and is_joining else ():
        party, kind = error.hit.party, ctx.node.rulebook.rules[result.id].kind
        counts = party.every_rule and party is not SOME_POD and kind is not RuleKind.PROCESS
        if counts and result.id in disabled and result.is_fault and result.ready_to_alert:
            quote, span = result.values["message"], error.last.since(error.first)
            yield error.component, _Streak(quote, error.attempts, span, True, True)
