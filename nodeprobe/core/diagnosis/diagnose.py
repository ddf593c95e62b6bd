"""The one diagnosis behind `run`, `check` and `explain`."""

from collections.abc import Iterator, Sequence, Set

from nodeprobe.core.diagnosis import candidates
from nodeprobe.core.diagnosis.blame import reviewed
from nodeprobe.core.diagnosis.correlate import CORRELATIONS
from nodeprobe.core.diagnosis.evidence import Evidence
from nodeprobe.core.diagnosis.ranking import ranked
from nodeprobe.core.diagnosis.scene import Scene
from nodeprobe.core.model import Diagnosis, Ending, Finding, Key, Moment, Reach, Status
from nodeprobe.core.node import RUNTIMES, RunState
from nodeprobe.core.rulebook.templates import fill

_NOT_PROBED = "the network and the settings: this is from logs alone (see `nodeprobe check`)"
_PROBED_TOO = ("pinged", "ca-fetched", "verified")  # signals that a probe says better
_SERVER_SIDE = "Rancher's own connections back to this cluster"


def diagnose(
    evidence: Evidence,
    now: Moment,
    *,
    grace: float | None = None,
    disabled: Set[str] = frozenset(),
) -> Diagnosis:
    """With a `grace`, findings that the daemon should still wait on are not `ripe`."""
    return _diagnose(Scene(evidence, now, grace), disabled)


def diagnose_saved(evidence: Evidence, *, disabled: Set[str] = frozenset()) -> Diagnosis:
    """The state in which saved logs end."""
    return _diagnose(Scene(evidence, None, None), disabled)


def _diagnose(scene: Scene, disabled: Set[str]) -> Diagnosis:
    ended: dict[Key, Ending] = {}
    shown = [
        *candidates.from_probes(scene),
        *candidates.from_files(scene),
        *candidates.from_logs(scene, ended),
    ]
    found = list(reviewed(scene, shown))
    for correlation in CORRELATIONS:
        found += list(correlation(scene, [each for each in found if not each.bystander]))
    wanted = (candidate for candidate in found if candidate.finding.id not in disabled)
    findings = ranked(wanted, scene.evidence.rulebook.rules, live=scene.now is not None)
    informed = bool(findings or ((ended or shown) and not scene.now)) or _informed(scene.evidence)
    return Diagnosis(
        findings=findings,
        passed=tuple(dict.fromkeys(_passed(scene))),
        untested=tuple(dict.fromkeys(_untested(scene, findings, informed))),
        ignore=tuple(dict.fromkeys(_harmless(scene, findings, ended))),
        informed=informed,
        recovered=frozenset(key for key, why in ended.items() if why is Ending.RECOVERED),
        expired=frozenset(key for key, why in ended.items() if why is Ending.EXPIRED),
        healthy=frozenset(_healthy(scene)),
        blind=frozenset(_blind(scene.evidence)),
    )


def _informed(evidence: Evidence) -> bool:
    """A container runtime alone says nothing of a cluster."""
    present = {name for name, s in evidence.subjects.items() if s.state is not RunState.STOPPED}
    probed = any(o.steps and o.status is not Status.UNKNOWN for o in evidence.outcomes.values())
    return (
        bool((present | evidence.logs.heard_from) - RUNTIMES) or evidence.logs.recognised or probed
    )


def _passed(scene: Scene) -> Iterator[str]:
    for outcome in scene.evidence.outcomes.values():
        yield from outcome.passed
    proved = {key.component for key, o in scene.evidence.outcomes.items() if o.steps and o.passed}
    for component, history in scene.histories.items():
        started = history.current.started
        for heard in history.heard.values():
            contradicted = any(
                heard.signal.name in seen.cleared_by and seen.last.after(heard.mark)
                for seen in history.sightings.values()
            )
            earlier_run = started and started.after(heard.mark)
            reprobed = component in proved and heard.signal.name in _PROBED_TOO
            if heard.signal.passed and not (contradicted or earlier_run or reprobed):
                values = {**heard.values, "component": component}
                yield from filter(None, [fill(heard.signal.passed, values)])


def _untested(scene: Scene, findings: Sequence[Finding], informed: bool) -> Iterator[str]:
    evidence = scene.evidence
    if informed and not scene.now:
        yield _NOT_PROBED
    if any(finding.waiting and finding.id.startswith("registration.") for finding in findings):
        yield _SERVER_SIDE
    for outcome in evidence.outcomes.values():
        yield from outcome.untested
    for subject in evidence.subjects.values():
        if subject.state is not RunState.STOPPED:
            yield from (f"{subject.component}: {text}" for text in subject.unread)
    for status in evidence.sources.values():
        if status.reach is Reach.UNREADABLE:
            yield f"{status.source}: {status.detail}"


def _harmless(scene: Scene, findings: Sequence[Finding], ended: dict[Key, Ending]) -> Iterator[str]:
    for history in scene.histories.values():
        for heard in history.heard.values():
            yield from filter(None, [fill(heard.signal.harmless, heard.values)])
    over = {key.id for key, why in ended.items() if why is Ending.RECOVERED}
    symptoms = {name for cause in over for name in scene.evidence.rulebook.rules[cause].explains}
    symptoms |= {"registration.waiting", "registration.no-plan"}  # steps of every join
    if over := over - symptoms - {finding.id for finding in findings}:
        yield f"earlier errors, which have stopped: {', '.join(sorted(over))}"


def _healthy(scene: Scene) -> Iterator[str]:
    yield "node"
    evidence = scene.evidence
    yield from (name for name in evidence.subjects if scene.state(name) is RunState.RUNNING)
    yield from (key.component for key, o in evidence.outcomes.items() if o.steps and not o.faults)


def _blind(evidence: Evidence) -> Iterator[str]:
    for name in evidence.lost:
        yield from evidence.carried[name]
    for key in evidence.streaks:
        if evidence.outcomes[key].status is Status.UNKNOWN and not evidence.outcomes[key].faults:
            yield key.component
