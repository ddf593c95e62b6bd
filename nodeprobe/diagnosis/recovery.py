"""Whether a logged error still holds, and whether its alert delay has passed."""

from nodeprobe.diagnosis import run_once
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.health import kubelet_is_healthy, shows_recovery
from nodeprobe.formats.urls import split_endpoint
from nodeprobe.logs.history import REPEATS, History, SignalMatch
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.runs import Run
from nodeprobe.logs.times import Mark
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.component_state import RunState
from nodeprobe.model.finding import Ending
from nodeprobe.model.result import Stage, Status
from nodeprobe.rulebook.rules import FOREVER, Hold, RuleCase
from nodeprobe.rulebook.signal_names import SignalName

_MIN_QUIET = 12.0  # just over the agents' ten seconds between attempts
_ROUTINE_QUIET = 60.0
_ONE_OFF = 120.0  # how long an error that does not repeat is worth reporting
_BLIP = 120.0  # a server's restart takes less
_MAX_BACK_OFF = 330.0  # kubelet's, between two starts of a container
_MAX_UNSEEN = 86400.0
_IN_FLIGHT = 10.0  # an error this soon after a probe passed may be of an earlier request


def ending(
    ctx: DiagnosisContext, component: str, occurrence: ErrorOccurrence, host: str
) -> Ending | None:
    """Why the error has ended; None if it still holds."""
    history, run_state = ctx.histories[component], ctx.run_state(component)
    if run_once.is_overtaken(ctx, occurrence):
        return Ending.RECOVERED
    if why := _missed_ending(ctx, occurrence):
        return why
    if run_once.never_ages(ctx, occurrence):
        return Ending.RECOVERED if _superseded(history, occurrence) else None
    down = occurrence.fatal and run_state is RunState.DOWN
    signs = ctx.signals_named(component, occurrence.cleared_by)
    if (
        _was_cleared(ctx, history, occurrence)
        or _superseded(history, occurrence)
        or any(_clears(ctx, sign, occurrence) for sign in signs)
        or (
            _errors_stopped(ctx, occurrence)
            and outlived(ctx, component, occurrence.run, occurrence.last)
        )
        or (not down and _errors_stopped(ctx, occurrence) and _overruled(ctx, occurrence, host))
        or (not occurrence.fatal and is_quiet(ctx, occurrence) and shows_recovery(ctx, occurrence))
    ):
        return Ending.RECOVERED
    return Ending.EXPIRED if not down and _aged(ctx, occurrence, run_state) else None


def _missed_ending(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> Ending | None:
    """An error that never ages, and whose lines are gone: the line that ended it may be too."""
    never_ages = occurrence.ttl == FOREVER or run_once.never_ages(ctx, occurrence)
    if not (ctx.now and occurrence.last.order < 0 and never_ages):
        return None
    if occurrence.hit.case.waiting and kubelet_is_healthy(ctx):
        return Ending.RECOVERED
    return Ending.EXPIRED if ctx.now.mono - ctx.node.restored_at > _MAX_UNSEEN else None


def _was_cleared(ctx: DiagnosisContext, history: History, occurrence: ErrorOccurrence) -> bool:
    """Only a new line brings a recovered error back, unless its run turns out to be the last."""
    line = (occurrence.hit.case.id, occurrence.last.order)
    ended_last_run = occurrence.fatal and occurrence.run is history.current
    return line in ctx.node.diagnosis.cleared_lines and not ended_last_run


def _overruled(ctx: DiagnosisContext, occurrence: ErrorOccurrence, host: str) -> bool:
    probe = passing_probe(ctx, occurrence.component, occurrence, host)
    if not probe or not occurrence.fatal:
        return probe is not None
    # A fatal line does not come again until the next run has got as far.
    return not fails_despite_probe(ctx, occurrence, probe)


def fails_despite_probe(
    ctx: DiagnosisContext, occurrence: ErrorOccurrence, probe: CheckRun
) -> bool:
    """The error came both before and after a probe that passed, which so tests something else."""
    first, last = occurrence.first.stamp, occurrence.last.stamp
    if not (first and last):
        return False
    started = occurrence.run.started.stamp if occurrence.fatal and occurrence.run.started else None
    until = max(last.seconds - _IN_FLIGHT, started.seconds if started else first.seconds)
    return any(first.seconds < time < until for time in ctx.node.checks[probe.key].passes)


def has_given_up(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    """True if a retry is overdue."""
    age = ctx.age(occurrence.component, occurrence.last) or 0
    return age > (_MAX_BACK_OFF if occurrence.attempts > 1 else _ROUTINE_QUIET)


def _superseded(history: History, occurrence: ErrorOccurrence) -> bool:
    """A later run got past it, to die of something else."""
    if not history.death:
        return False
    run, mark = history.death
    return run is not occurrence.run and occurrence.fatal and mark.after(occurrence.last)


def _clears(ctx: DiagnosisContext, sign: SignalMatch, occurrence: ErrorOccurrence) -> bool:
    if not sign.mark.after(occurrence.last):
        late = occurrence.last.since(sign.mark)
        return late is not None and max(late, 0) < sign.signal.lag and not occurrence.fatal
    if not sign.signal.weak:
        return True
    if occurrence.fatal:
        return False
    # With several servers, an attempt in the same second may be one to another of them.
    next_attempt = sign.mark.since(occurrence.last) != 0 or not occurrence.hit.case.probe
    one_slip = occurrence.attempts == 1 and occurrence.hold is not Hold.NONE
    return (
        (one_slip and next_attempt)
        or is_quiet(ctx, occurrence)
        or _was_a_blip(ctx, sign, occurrence)
    )


def _was_a_blip(ctx: DiagnosisContext, sign: SignalMatch, occurrence: ErrorOccurrence) -> bool:
    """A saved log that ends in an attempt with no error, shortly after a connection was lost."""
    connected = ctx.histories[occurrence.component].latest(SignalName.CONNECTED)
    if ctx.now or occurrence.hold is Hold.NONE or not connected or connected.signal.weak:
        return False
    lasted, since_error = sign.mark.since(occurrence.first), sign.mark.since(occurrence.last)
    short = lasted is not None and lasted < _BLIP and bool(since_error)
    dialling = (
        sign.signal.name == SignalName.DIALLING and occurrence.hit.case.id != "websocket.dropped"
    )
    return short and dialling and occurrence.first.after(connected.mark)


def is_quiet(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    return (ctx.age(occurrence.component, occurrence.last) or 0) > max(
        _MIN_QUIET, 2.5 * occurrence.gap
    )


def _errors_stopped(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    return occurrence.fatal or is_quiet(ctx, occurrence)


def outlived(ctx: DiagnosisContext, component: str, failed: Run, at: Mark) -> bool:
    """The component has started again, and ran well past the point at which it failed."""
    history = ctx.histories[component]
    run, needed = history.current, failed.proof_time(at)
    later = (each for each in history.runs if each.started and each.started.after(at))
    if any(each is not failed and each.lifetime > needed for each in later):
        return True
    logged = run.started if run is not failed and not run.ended else None
    starts = [mark for mark in (logged, history.running_since) if mark and mark.after(at)]
    if not starts or ctx.run_state(component) is RunState.DOWN:
        return False
    return (ctx.age(component, starts[0]) or 0) > needed


def passing_probe(
    ctx: DiagnosisContext, component: str, occurrence: ErrorOccurrence, host: str
) -> CheckRun | None:
    """A probe since the line, by the same route to the same endpoint, that passed that stage."""
    stage, context = occurrence.hit.case.probe, occurrence.hit.context
    if not (stage and occurrence.last.stamp):
        return None
    for run in ctx.node.runs:
        key = run.key
        same_host = split_endpoint(key.endpoint)[0] == host
        same_service = context is not None and context.service == key.probe
        same = same_host and (same_service or not context) if host else same_service
        later = run.started > occurrence.last.stamp.seconds
        its_own = key.component == component and run.trace.own_view
        if its_own and same and later and _passed(ctx, run, occurrence.hit.case):
            return run
    return None


def _passed(ctx: DiagnosisContext, run: CheckRun, case: RuleCase) -> bool:
    """A log does not tell a failure to connect from one to answer, so both must pass."""
    rules = ctx.node.rulebook.rules
    explained = any(case.id in rules[each.id].explains for each in run.results if each.is_fault)
    if run.route_works and not explained:
        return True
    passed = {step.stage for step in run.trace.steps if step.status is Status.OK}
    return case.probe in passed and case.probe in (Stage.DNS, Stage.TLS)


def _aged(ctx: DiagnosisContext, occurrence: ErrorOccurrence, run_state: RunState | None) -> bool:
    age = ctx.age(occurrence.component, occurrence.last) or 0
    # An error of the start-up repeats while it holds, so a log that runs on without it is past it.
    if occurrence.routine and occurrence.ttl != FOREVER:
        return age > (max(_ROUTINE_QUIET, 5 * occurrence.gap) if occurrence.gap else _ONE_OFF) or (
            run_state is RunState.STOPPED
        )
    if not ctx.now:
        return False
    if run_state is RunState.STOPPED and occurrence.ttl == FOREVER:
        return True
    one_off = not occurrence.fatal and occurrence.attempts == 1 and occurrence.hold is Hold.REPEAT
    return age > (min(occurrence.ttl, _ONE_OFF) if one_off else occurrence.ttl)


def is_ready_to_alert(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    hold = occurrence.hold
    if ctx.grace is None or occurrence.fatal or hold is Hold.NONE:
        return True
    if hold is Hold.REPEAT:
        return occurrence.attempts >= REPEATS
    lasting = occurrence.ttl == FOREVER or (
        ctx.age(occurrence.component, occurrence.last) or 0
    ) <= max(60, 2.5 * occurrence.gap)
    return lasting and (ctx.age(occurrence.component, occurrence.first) or 0) >= (
        ctx.grace if hold is Hold.GRACE else hold
    )
