"""What follows from a log collector's archive, whose logs go back days and end at a known time."""

from collections.abc import Iterator, Sequence

from nodeprobe.components.rancher import SERVER
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.join.proofs import joiners
from nodeprobe.diagnosis.join.registration import has_joined, is_up_by_log_alone
from nodeprobe.diagnosis.log_results import LogResults
from nodeprobe.diagnosis.values import component_values
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.times import Mark
from nodeprobe.model.component_state import RunState
from nodeprobe.model.join import JoinStage
from nodeprobe.model.result import EvidenceStrength, Result
from nodeprobe.rulebook.rules import FOREVER, Hold

_LONG = 900.0  # seconds; kubelet and systemd retry sooner than this
_ONE_OFF = 120.0


def expire(ctx: DiagnosisContext, logs: LogResults) -> tuple[str, ...]:
    """Takes the errors that stopped long before the collection out of `logs`, and names them."""
    if not ctx.node.snapshot:
        return ()
    over = [(result, error) for result, error in logs.holding if _has_stopped(ctx, error)]
    gone = {id(error) for _, error in over}
    logs.holding = [(result, error) for result, error in logs.holding if id(error) not in gone]
    names = {result.id for result, _ in over if result.is_fault}
    names -= {result.id for result, _ in logs.holding}
    listed = ", ".join(sorted(names))
    return (f"errors that stopped well before the collection: {listed}",) * bool(names)


def _has_stopped(ctx: DiagnosisContext, error: ErrorOccurrence) -> bool:
    """Silence alone ends nothing: a node that never joined may have given up at that error."""
    name, snapshot = error.component, ctx.node.snapshot
    if error.last.stamp is None:  # as in cloud-init's output
        return bool(snapshot and snapshot.is_ready) and ctx.run_state(name) is not RunState.DOWN
    if error.fatal:
        return is_long_past(ctx, name, error.last)
    if error.ttl == FOREVER:
        return ctx.run_state(name) is not RunState.RUNNING and is_long_past(ctx, name, error.last)
    quiet = max(_LONG, error.ttl, 2.5 * error.gap)
    if error.attempts == 1 and error.hold is Hold.REPEAT:
        quiet = _ONE_OFF
    if ctx.age_when_collected(error.last) <= quiet:
        return False
    return (_is_well(ctx) and ctx.run_state(name) is not RunState.DOWN) or _went_on(ctx, error)


def _went_on(ctx: DiagnosisContext, error: ErrorOccurrence) -> bool:
    history = ctx.histories[error.component]
    marks = [each.last for each in history.occurrences.values()]
    marks += [each.last for each in history.unknown_errors if each.count > 1]
    marks += [each.mark for each in history.signals.values() if each.signal.stage]
    return any((mark.since(error.last) or 0) > max(_LONG, error.ttl) for mark in marks)


def _is_well(ctx: DiagnosisContext) -> bool:
    snapshot = ctx.node.snapshot
    is_unwell = not snapshot or snapshot.is_ready is False or snapshot.api_is_offline
    return not is_unwell and has_joined(ctx)


def is_long_past(ctx: DiagnosisContext, component: str, death: Mark) -> bool:
    """True if the component has run ever since, or the node does well without it."""
    state = ctx.node.states.get(component)
    if not ctx.node.snapshot or ctx.age_when_collected(death) <= _LONG:
        return False
    if state and state.run_state is not RunState.STOPPED:
        return state.run_state is RunState.RUNNING
    return bool(ctx.node.snapshot.is_ready) or (_is_well(ctx) and state not in joiners(ctx))


def enabled_and_down(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    """Just after a boot, a unit may be waiting for its turn."""
    snapshot = ctx.node.snapshot
    if not snapshot or (snapshot.uptime is not None and snapshot.uptime < ctx.node.config.grace):
        return
    explained = {
        each.component
        for each in found
        if each.is_fault and (each.basis.fatal or each.basis.strength is EvidenceStrength.EXITS)
    }
    for state in joiners(ctx):
        name = state.component
        if state.run_state is RunState.RUNNING or state.enabled_since is None or name in explained:
            continue
        values = component_values(ctx, name)
        values["start"] = values["restart"].replace("systemctl restart", "systemctl start")
        how = "inactive" if state.run_state is RunState.STOPPED else "failing"
        yield ctx.result(
            *("process.down", name, values, f"{name} is enabled, but is not running."),
            (f"down: systemd lists its unit as {how}",),
            EvidenceStrength.EXITS,
        )


def unproved(ctx: DiagnosisContext) -> Iterator[str]:
    """A collection is all that the node had to show, so it cannot just stop short of a join."""
    snapshot, join = ctx.node.snapshot, ctx.join
    if snapshot and snapshot.api_is_offline and join.was_joined:
        yield "The collector could not reach the API server, and the logs do not show why."
    if not snapshot or join.is_complete:
        return
    is_recent = join.idle is not None and join.idle < ctx.node.config.grace
    if snapshot.is_ready is False:
        yield "The cluster lists this node as not Ready, and the collection does not show why."
    elif not join.has_started and SERVER.name not in ctx.node.states:
        yield "The collection shows no join."
    elif is_up_by_log_alone(ctx):
        return
    elif join.next and join.next.rank <= JoinStage.REGISTERED.rank and not is_recent:
        yield f"The collection does not show the stage {join.next}."
