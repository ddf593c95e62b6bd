"""Whether something seen in a log still holds, and whether the daemon has waited enough."""

from nodeprobe.core.diagnosis.scene import Scene
from nodeprobe.core.endpoints import split_endpoint
from nodeprobe.core.logs.history import REPEATS, Heard, History, Run, Sighting
from nodeprobe.core.logs.times import Mark
from nodeprobe.core.model import Ending, Outcome, Stage, Status
from nodeprobe.core.node import RunState
from nodeprobe.core.rulebook.rules import FOREVER, Hold

_LEAST_QUIET = 12.0  # just over the agents' ten seconds between attempts
_ROUTINE_QUIET = 60.0
_ONE_OFF = 120.0  # how long an error that does not repeat is worth reporting
_PROOF_UNKNOWN, _PROOF_MOST = 120.0, 300.0  # how long a new run must live to count as mended
_BLIP = 120.0  # a server's restart takes less
_LONGEST_BACK_OFF = 330.0  # kubelet's, between two starts of a container
_IN_FLIGHT = 10.0  # an error this soon after a probe passed may be of an earlier request


def ending(scene: Scene, component: str, seen: Sighting, host: str) -> Ending | None:
    """None: it still holds."""
    history, state = scene.histories[component], scene.state(component)
    down = seen.fatal and state is RunState.DOWN
    if (
        _superseded(history, seen)
        or any(_clears(scene, heard, seen) for heard in scene.heard_by(component))
        or (_errors_stopped(scene, seen) and outlived(scene, component, seen.run, seen.last))
        or (not down and _errors_stopped(scene, seen) and _overruled(scene, seen, host))
    ):
        return Ending.RECOVERED
    return Ending.EXPIRED if not down and _aged(scene, seen, state) else None


def _overruled(scene: Scene, seen: Sighting, host: str) -> bool:
    probe = passing_probe(scene, seen.component, seen, host)
    if not probe or not seen.fatal:
        return probe is not None
    # A fatal line does not come again until the next run has got as far.
    return not fails_despite_probe(scene, seen, probe)


def fails_despite_probe(scene: Scene, seen: Sighting, probe: Outcome) -> bool:
    """The error came both before and after a probe that passed, which so tests something else."""
    first, last = seen.first.stamp, seen.last.stamp
    if not (first and last):
        return False
    started = seen.run.started.stamp if seen.fatal and seen.run.started else None
    until = max(last.seconds - _IN_FLIGHT, started.seconds if started else first.seconds)
    return any(first.seconds < time < until for time in scene.evidence.passes.get(probe.key, ()))


def has_given_up(scene: Scene, seen: Sighting) -> bool:
    """It would have tried again by now, if it were going to."""
    age = scene.age(seen.component, seen.last) or 0
    return age > (_LONGEST_BACK_OFF if seen.attempts > 1 else _ROUTINE_QUIET)


def _superseded(history: History, seen: Sighting) -> bool:
    """A later run got past it, to die of something else."""
    if not history.death:
        return False
    run, mark = history.death
    return run is not seen.run and seen.fatal and mark.after(seen.last)


def _clears(scene: Scene, heard: Heard, seen: Sighting) -> bool:
    if heard.signal.name not in seen.cleared_by:
        return False
    if not heard.mark.after(seen.last):
        late = seen.last.since(heard.mark)
        return late is not None and max(late, 0) < heard.signal.lag and not seen.fatal
    if not heard.signal.weak:
        return True
    if seen.fatal:
        return False
    # With several servers, an attempt in the same second may be one to another of them.
    next_attempt = heard.mark.since(seen.last) != 0 or not seen.hit.case.probe
    one_slip = seen.attempts == 1 and seen.hold is not Hold.NONE
    return (one_slip and next_attempt) or _quiet(scene, seen) or _was_a_blip(scene, heard, seen)


def _was_a_blip(scene: Scene, heard: Heard, seen: Sighting) -> bool:
    """A saved log that ends in an attempt with no error, shortly after a connection was lost."""
    connected = scene.histories[seen.component].latest("connected")
    if scene.now or seen.hold is Hold.NONE or not connected or connected.signal.weak:
        return False
    lasted, since_error = heard.mark.since(seen.first), heard.mark.since(seen.last)
    short = lasted is not None and lasted < _BLIP and bool(since_error)
    dialling = heard.signal.name == "dialling" and seen.hit.case.id != "websocket.dropped"
    return short and dialling and seen.first.after(connected.mark)


def _quiet(scene: Scene, seen: Sighting) -> bool:
    return (scene.age(seen.component, seen.last) or 0) > max(_LEAST_QUIET, 2.5 * seen.gap)


def _errors_stopped(scene: Scene, seen: Sighting) -> bool:
    return seen.fatal or _quiet(scene, seen)


def outlived(scene: Scene, component: str, failed: Run, at: Mark) -> bool:
    """The component has started again, and has run well past the point at which it failed."""
    history = scene.histories[component]
    run = history.current
    logged = run.started if run is not failed and not run.ended else None
    starts = [mark for mark in (logged, history.running_since) if mark and mark.after(at)]
    if not starts or scene.state(component) is RunState.DOWN:
        return False
    took = at.since(failed.started) if failed.started else None
    needed = _PROOF_UNKNOWN if took is None else min(_PROOF_MOST, 2 * took + 10)
    return (scene.age(component, starts[0]) or 0) > needed


def passing_probe(scene: Scene, component: str, seen: Sighting, host: str) -> Outcome | None:
    """A probe since the line, by the same route to the same endpoint, that passed that stage."""
    stage, context = seen.hit.case.probe, seen.hit.context
    if not (stage and seen.last.stamp):
        return None
    for key, outcome in scene.evidence.outcomes.items():
        same_host = split_endpoint(key.endpoint)[0] == host
        same_service = context is not None and context.service == key.probe
        same = same_host and (same_service or not context) if host else same_service
        later = outcome.started > seen.last.stamp.seconds
        its_own = key.component == component and outcome.own_view
        if its_own and same and later and _passed(outcome, stage):
            return outcome
    return None


def _passed(outcome: Outcome, stage: Stage) -> bool:
    """A log does not tell a failure to connect from one to answer, so both must pass."""
    if outcome.status is Status.OK:
        return True
    passed = {step.stage for step in outcome.steps if step.status is Status.OK}
    return stage in passed and stage in (Stage.DNS, Stage.TLS)


def _aged(scene: Scene, seen: Sighting, state: RunState | None) -> bool:
    age = scene.age(seen.component, seen.last) or 0
    # An error of the start-up repeats while it holds, so a log that runs on without it is past it.
    if seen.routine and seen.ttl != FOREVER:
        return age > (max(_ROUTINE_QUIET, 5 * seen.gap) if seen.gap else _ONE_OFF) or (
            state is RunState.STOPPED
        )
    if not scene.now:
        return False
    if state is RunState.STOPPED and seen.ttl == FOREVER:
        return True
    one_off = not seen.fatal and seen.attempts == 1 and seen.hold is Hold.REPEAT
    return age > (min(seen.ttl, _ONE_OFF) if one_off else seen.ttl)


def is_ripe(scene: Scene, seen: Sighting) -> bool:
    hold = seen.hold
    if scene.grace is None or seen.fatal or hold is Hold.NONE:
        return True
    if hold is Hold.REPEAT:
        return seen.attempts >= REPEATS
    lasting = seen.ttl == FOREVER or (scene.age(seen.component, seen.last) or 0) <= max(
        60, 2.5 * seen.gap
    )
    return lasting and (scene.age(seen.component, seen.first) or 0) >= (
        scene.grace if hold is Hold.GRACE else hold
    )
