"""Completes the faults that checks, and the reading of settings, have found."""

from collections.abc import Iterator
from dataclasses import replace

from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.values import component_values
from nodeprobe.formats.urls import split_endpoint
from nodeprobe.logs.peers import endpoint_values
from nodeprobe.model.finding import Key, Severity
from nodeprobe.model.result import Result
from nodeprobe.node.check_history import MAX_UNCONFIRMED, Streak
from nodeprobe.rulebook.templates import fill_steps

_FAILURES_TO_ALERT = 2


def from_settings(ctx: DiagnosisContext) -> Iterator[Result]:
    for state in ctx.node.live_states:
        yield from (_completed(ctx, fault, state.component, "") for fault in state.faults)


def from_checks(ctx: DiagnosisContext) -> Iterator[Result]:
    for key, history in ctx.node.checks.items():
        for fault in history.standing.failures:
            streak = history.streak(fault)
            lasted = history.standing.started - streak.since
            yield replace(
                _completed(ctx, fault, key.component, key.endpoint),
                basis=fault.basis._replace(service=key.probe, checked=True, lasted=lasted),
                ready_to_alert=_has_lasted(ctx, fault, streak, lasted),
            )


def unchecked(ctx: DiagnosisContext) -> Iterator[str]:
    """A check that has broken ever since the start says nothing of a fault from before it."""
    if ctx.now and ctx.now.mono - ctx.node.restored_at < MAX_UNCONFIRMED:
        for key, history in ctx.node.checks.items():
            if history.last.broke and not (history.passes or history.has_failed):
                yield key.component


def undecided(ctx: DiagnosisContext) -> Iterator[Key]:
    for key, history in ctx.node.checks.items():
        for finding_id in history.hidden_side_faults:
            yield ctx.node.rulebook.rules[finding_id].key(key.component, key.endpoint)


def expired(ctx: DiagnosisContext) -> Iterator[Key]:
    """Warnings that are no longer tested. An error ends with the failure that made it one."""
    for run in ctx.node.discontinued:
        for fault in run.failures:
            if fault.severity is not Severity.ERROR:
                yield ctx.node.rulebook.rules[fault.id].key(run.key.component, run.key.endpoint)


def _completed(ctx: DiagnosisContext, fault: Result, component: str, endpoint: str) -> Result:
    component, endpoint = fault.component or component, fault.endpoint or endpoint
    values = component_values(ctx, component) | endpoint_values(*split_endpoint(endpoint))
    values |= fault.values
    steps = fault.next or fill_steps(ctx.node.rulebook.rules[fault.id].next, values)
    return replace(fault, component=component, endpoint=endpoint, values=values, next=steps)


def _has_lasted(ctx: DiagnosisContext, fault: Result, streak: Streak, lasted: float) -> bool:
    if ctx.grace is None or not ctx.now:
        return True
    if fault.waits_for_grace:
        return ctx.now.mono - streak.since >= ctx.grace
    return streak.times >= _FAILURES_TO_ALERT and lasted >= fault.must_last
