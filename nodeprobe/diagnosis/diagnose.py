"""The one diagnosis behind `run`, `check` and `explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodeprobe.components.cloud_init import CLOUD_INIT
from nodeprobe.components.component import Trait
from nodeprobe.components.table import names_with
from nodeprobe.diagnosis import collected, run_once, unknown_errors
from nodeprobe.diagnosis.check_results import (
    expired,
    from_checks,
    from_settings,
    unchecked,
    undecided,
)
from nodeprobe.diagnosis.connections import with_connections
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.doubts import (
    unproved_join,
    unproved_restart,
    unread_input,
    untested_checks,
)
from nodeprobe.diagnosis.down import enabled_and_down
from nodeprobe.diagnosis.join import state as join_state
from nodeprobe.diagnosis.join.faults import unexplained
from nodeprobe.diagnosis.join.progress import progress
from nodeprobe.diagnosis.join.registration import is_joining
from nodeprobe.diagnosis.last_lines import with_last_lines
from nodeprobe.diagnosis.log_results import from_logs
from nodeprobe.diagnosis.outage import held_for_outage
from nodeprobe.diagnosis.ranking import ranked
from nodeprobe.diagnosis.table import CHECK_REVIEWS, CORRELATIONS, DOUBTS, LOG_REVIEWS
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.component_state import NO_COMPONENT, RunState
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.finding import Ending, Finding, Key
from nodeprobe.model.join import JoinStage
from nodeprobe.model.observations import Moment, Reach
from nodeprobe.model.result import Result
from nodeprobe.node.node import Node
from nodeprobe.rulebook.rules import RuleKind
from nodeprobe.rulebook.signal_names import SignalName
from nodeprobe.rulebook.templates import fill

_NOT_PROBED = "the network and the settings: this is from logs alone (see `nodeprobe check`)"
_NOT_IN_COLLECTION = "the paths to its servers: only `nodeprobe check` on the node probes them"
# Signals that a passed probe reports in more detail.
_PROBED_TOO = (SignalName.PINGED, SignalName.CA_FETCHED, SignalName.VERIFIED)
_DOUBTS = (unread_input, untested_checks, unproved_restart, unproved_join, collected.unproved)
# What these say holds only as long as their stage does.
_OF_STAGE = {SignalName.REGISTERED: JoinStage.REGISTERED, SignalName.NODE_READY: JoinStage.READY}
_SERVER_SIDE = "Rancher's own connections back to this cluster"
_TAINT = (
    "whether a cloud controller has removed the uninitialized taint: see `kubectl describe node`"
)


def diagnose(node: Node, now: Moment, *, grace: float | None = None) -> Diagnosis:
    """With a `grace`, findings that the daemon should still wait on are not `ready_to_alert`."""
    return _diagnose(DiagnosisContext(node, now, grace))


def diagnose_saved(node: Node) -> Diagnosis:
    """The state in which saved logs end."""
    return _diagnose(DiagnosisContext(node, None, None))


def _diagnose(ctx: DiagnosisContext) -> Diagnosis:
    node, logs = ctx.node, from_logs(ctx)
    stopped = collected.expire(ctx, logs)
    reviewed = [(kept, each[1]) for each in logs.holding if (kept := _reviewed_line(ctx, *each))]
    logged = [result for result, _ in reviewed]
    checked = [kept for each in from_checks(ctx) if (kept := _reviewed_check(ctx, each))]
    found = [*checked, *from_settings(ctx), *logged]
    ctx = replace(ctx, join=progress(ctx, found))
    found = [held_for_outage(ctx, each) for each in found]
    for correlation in (*CORRELATIONS, enabled_and_down, collected.enabled_and_down):
        found += list(correlation(ctx, [each for each in found if not each.basis.bystander]))
    found += list(unexplained(ctx, found))
    join_wait = join_state.wait(ctx, found)
    wanted = (result for result in found if result.id not in node.config.disable)
    findings = ranked(wanted, node.rulebook.rules, live=ctx.now is not None)
    findings = tuple(with_last_lines(ctx, with_connections(ctx, each)) for each in findings)
    saved_errors = (logs.ended or logs.holding) and not ctx.now
    has_evidence = bool(findings or saved_errors) or ctx.expects_join or _has_evidence(node)
    return Diagnosis(
        findings=findings,
        passed=tuple(dict.fromkeys(_passed(ctx))),
        untested=tuple(dict.fromkeys(_untested(ctx, findings, has_evidence))),
        ignore=tuple(dict.fromkeys((*_harmless(ctx, findings, logs.ended), *stopped))),
        has_evidence=has_evidence,
        doubts=tuple(dict.fromkeys(text for doubt in (*_DOUBTS, *DOUBTS) for text in doubt(ctx))),
        recovered=frozenset(
            key for key, why in logs.ended.items() if why is Ending.RECOVERED
        ).union(unknown_errors.recovered(ctx)),
        expired=frozenset(key for key, why in logs.ended.items() if why is Ending.EXPIRED).union(
            expired(ctx)
        ),
        healthy=frozenset(_healthy(ctx)),
        unobserved=frozenset(_unobserved(node)),
        unchecked=frozenset(unchecked(ctx)),
        undecided=frozenset(
            (*undecided(ctx), *join_state.undecided(join_wait), *unknown_errors.undecided(ctx))
        ),
        joining=is_joining(ctx),
        join=join_state.summary(ctx, found),
        join_wait=join_wait,
        logged=tuple(result for result in logged if result.is_fault),
        cleared_lines=frozenset(logs.cleared_lines),
        holding_lines={(e.hit.case.id, e.last.order): result.id for result, e in reviewed},
    )


def _reviewed_line(
    ctx: DiagnosisContext, result: Result | None, occurrence: ErrorOccurrence
) -> Result | None:
    for review in LOG_REVIEWS:
        result = result and review(ctx, result, occurrence)
    return result


def _reviewed_check(ctx: DiagnosisContext, result: Result | None) -> Result | None:
    for review in CHECK_REVIEWS:
        result = result and review(ctx, result)
    return result


def _has_evidence(node: Node) -> bool:
    """A container runtime or cloud-init alone says nothing of a cluster."""
    present = {state.component for state in node.live_states}
    probed = any(run.trace.steps for run in node.runs)
    seen = (present | node.logs.with_lines).difference(names_with(Trait.RUNTIME), [CLOUD_INIT.name])
    return bool(seen) or node.logs.recognised or probed


def _passed(ctx: DiagnosisContext) -> Iterator[str]:
    runs = [history.standing for history in ctx.node.checks.values()]
    yield from (text for run in runs for text in run.passed)
    proved = {run.key.component for run in runs if run.trace.steps and run.passed}
    reached = {each.stage for each in ctx.join.stages}
    lost = {name for name, stage in _OF_STAGE.items() if stage not in reached}
    for component, history in ctx.histories.items():
        started = history.current.started
        for sign in (each for each in history.signals.values() if each.signal.passed):
            contradicted = sign.signal.name in lost or any(
                sign.signal.name in occurrence.cleared_by and occurrence.last.after(sign.mark)
                for occurrence in history.occurrences.values()
            )
            earlier_run = started and started.after(sign.mark)
            reprobed = component in proved and sign.signal.name in _PROBED_TOO
            if not (contradicted or earlier_run or reprobed):
                values = {**sign.values, "component": component}
                yield from filter(None, [fill(sign.signal.passed, values)])


def _untested(
    ctx: DiagnosisContext, findings: Sequence[Finding], has_evidence: bool
) -> Iterator[str]:
    node = ctx.node
    if node.snapshot:
        yield _NOT_IN_COLLECTION
    elif has_evidence and not ctx.now:
        yield _NOT_PROBED
    if any(f.waiting and node.rulebook.rules[f.id].kind is RuleKind.JOIN_STEP for f in findings):
        yield _SERVER_SIDE
    if _has_external_provider(node):
        yield _TAINT
    yield from (text for run in node.runs for text in run.untested)
    for state in node.live_states:
        yield from (f"{state.component}: {text}" for text in state.unread)
    for component in sorted(node.cut_lines):
        yield f"{component}: a line was cut at the limit of 1 MiB"
    for status in node.sources.values():
        if status.reach is Reach.UNREADABLE:
            yield f"{status.source}: {status.detail}"


def _has_external_provider(node: Node) -> bool:
    """RKE2's kubelet always says so, though its own controller needs no cloud."""
    owners = node.components_with(Trait.DISTRIBUTION) or node.components_with(Trait.RUNS_PODS)
    return any(each.external_provider for each in owners)


def _harmless(
    ctx: DiagnosisContext, findings: Sequence[Finding], ended: dict[Key, Ending]
) -> Iterator[str]:
    for history in ctx.histories.values():
        for sign in history.signals.values():
            yield from filter(None, [fill(sign.signal.harmless, sign.values)])
    over = {key.id for key, why in ended.items() if why is Ending.RECOVERED}
    rules = ctx.node.rulebook.rules
    symptoms = {name for cause in over for name in rules[cause].explains}
    symptoms |= {name for name in over if rules[name].kind is RuleKind.JOIN_STEP}
    if over := over - symptoms - {finding.id for finding in findings}:
        yield f"earlier errors, which have stopped: {', '.join(sorted(over))}"


def _healthy(ctx: DiagnosisContext) -> Iterator[str]:
    yield NO_COMPONENT
    yield from run_once.recovered(ctx)
    node = ctx.node
    yield from (name for name in node.states if ctx.run_state(name) is RunState.RUNNING)
    yield from (run.key.component for run in node.runs if run.trace.steps and run.route_works)


def _unobserved(node: Node) -> Iterator[str]:
    for name in node.lost:
        yield from node.source_components[name]
    yield from (key.component for key, each in node.checks.items() if each.cannot_retest_fault)
