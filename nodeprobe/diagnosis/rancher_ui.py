"""Turns the last message of Rancher's UI or provisioning log into one result, for saved logs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from nodeprobe.components import rancher
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.history import SignalMatch
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.rancher_messages import PROBES, WAITING, Message, message_in, values_in
from nodeprobe.logs.times import Mark
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import LOG_LABEL, Severity
from nodeprobe.model.join import WAITS_FOR, Join, JoinStage, JoinState, ReachedStage
from nodeprobe.model.result import Basis, EvidenceStrength, Result
from nodeprobe.rulebook.rules import SOME_POD
from nodeprobe.rulebook.signal_names import SignalName
from nodeprobe.rulebook.templates import fill

_REPEATED_WITHIN = 300.0  # seconds; Rancher's own log repeats a state for as long as it holds
_OF_RANCHER = (NO_COMPONENT, rancher.SERVER.name)


class _Shown(NamedTuple):
    message: Message
    quote: str
    component: str
    mark: Mark

    @property
    def says_little(self) -> bool:
        is_logged = self.mark.stamp is not None or "[INFO" in self.quote
        return self.message.is_badge and not is_logged


def review(ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result | None:
    """Leaves Rancher's messages to `last_message`, and drops the errors that it has got past."""
    if ctx.now:
        return result
    is_past = occurrence.component in _OF_RANCHER and _is_done(ctx, occurrence.last)
    return None if is_past or _shown(occurrence) else result


def last_message(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    if not (shown := _last(ctx)):
        return
    message, values = shown.message, values_in(shown.quote)
    evidence = (LOG_LABEL + shown.quote, f"{WAITS_FOR}: {message.awaits}")
    result = ctx.result(
        message.id, shown.component, {}, fill(message.summary, values), evidence, confirmed=False
    )
    look = f"Look at {fill(message.node, values)}. The log: {message.log}"
    result = replace(result, severity=Severity.WARNING, next=(look, *message.steps), waiting=True)
    # A node's own log says more, except that every new server logs failing probes.
    causes = [each for each in found if each.is_fault and (each.id != PROBES or message.is_badge)]
    if not causes:
        yield replace(result, basis=Basis(EvidenceStrength.REPEATED))
        return
    cause = min(causes, key=lambda each: each.basis.strength)
    caused_by = "" if cause.id == message.id else cause.id
    yield replace(result, caused_by=caused_by, basis=Basis(EvidenceStrength.EXITS, order=-1))


def join_shown(ctx: DiagnosisContext) -> Join | None:
    """How far Rancher says that the join has got."""
    if not (shown := _last(ctx)):
        return None
    reached = shown.message.reached
    stages = list(JoinStage)[1 : reached.rank + 1] if reached else []
    return Join(JoinState.STALLED, tuple(map(ReachedStage, stages)), shown.message.awaits)


def _shown(occurrence: ErrorOccurrence) -> _Shown | None:
    if occurrence.hit.case.id != WAITING or occurrence.hit.party is SOME_POD:
        return None
    quote = list(occurrence.quotes.values())[-1]
    message = message_in(quote)
    return message and _Shown(message, quote, occurrence.component, occurrence.last)


def _last(ctx: DiagnosisContext) -> _Shown | None:
    histories = () if ctx.now else ctx.histories.values()
    errors = (e for h in histories for e in (*h.occurrences.values(), *h.of_others.values()))
    standing = [each for each in map(_shown, errors) if each and not _is_done(ctx, each.mark)]
    if not (telling := [each for each in standing if not each.says_little] or standing):
        return None
    last = reduce(lambda a, b: b if b.mark.after(a.mark) else a, telling)
    age = ctx.age(last.component, last.mark) if last.component == rancher.SERVER.name else None
    return None if (age or 0) > _REPEATED_WITHIN or _is_overtaken(ctx, last) else last


def _signals(ctx: DiagnosisContext) -> Iterator[tuple[str, SignalMatch]]:
    return ((name, sign) for name, h in ctx.histories.items() for sign in h.signals.values())


def _is_done(ctx: DiagnosisContext, mark: Mark) -> bool:
    return any(
        sign.signal.name == SignalName.PROVISIONED and sign.mark.after(mark)
        for _, sign in _signals(ctx)
    )


def _is_overtaken(ctx: DiagnosisContext, shown: _Shown) -> bool:
    """Only by the clock: a node that looks healthy may well be why its log was pasted."""
    later = [(name, s.signal) for name, s in _signals(ctx) if (s.mark.since(shown.mark) or 0) > 0]
    if rancher.CLUSTER_AGENT.name in shown.message.summary:
        return any(
            (name, signal.name) == (rancher.CLUSTER_AGENT.name, SignalName.CONNECTED)
            for name, signal in later
        )
    needed = max(shown.message.awaits.rank, JoinStage.REGISTERED.rank)
    return any(signal.stage and signal.stage.rank >= needed for _, signal in later)
