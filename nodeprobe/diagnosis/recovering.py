"""Finds the faults whose cause is shown to be gone, though the log has yet to show it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait
from nodeprobe.diagnosis import health
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.join.faults import STALLED
from nodeprobe.diagnosis.recovery import has_given_up, is_quiet, passing_probe
from nodeprobe.diagnosis.values import component_values, hit_values
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.times import Mark
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.component_state import RunState
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.finding import Finding, Key, symptoms_by_cause
from nodeprobe.model.observations import Moment
from nodeprobe.model.recovery import Recovery
from nodeprobe.model.result import Status
from nodeprobe.node.node import Node
from nodeprobe.rulebook.rules import THIS_NODE

_CRASH_LOOP, _SWAP, _UNTRUSTED = "process.crash-loop", "kubelet.swap-on", "tls.unknown-authority"
_PROBE = "probe: "
_DYING = 30.0  # seconds from an error to the exit that it caused
_MIN_WATCH = 3.0
_LATE = 1.25  # a retry may take this many times the usual gap
_SAME_FAILURE = 1.0  # lines this close together are of one failure


_Logged = dict[Key, list[ErrorOccurrence]]  # those that hold, by their own finding


class _Retest(NamedTuple):
    """A logged error, and a check of the same thing that has passed since the error began."""

    error: ErrorOccurrence
    run: CheckRun
    since: float  # monotonic: the first such pass

    @property
    def failed_since(self) -> bool:
        return _seconds(self.error.last) >= self.since


def assess(
    node: Node, now: Moment, *, in_daemon: bool = False, doubted: Collection[Key] = ()
) -> Diagnosis:
    """The node's diagnosis, with its recoveries. `doubted` are known to outlast a passing probe."""
    ctx, diagnosis = DiagnosisContext(node, now, None), node.diagnosis
    recoveries: dict[Key, Recovery] = {}
    outlasting: dict[Key, _Retest] = {}
    next_try, logged, symptoms = 0.0, _logged_errors(ctx), symptoms_by_cause(diagnosis.findings)
    for root in (each for each in diagnosis.findings if each.is_fault and not each.cause):
        family = [root, *(f for f in symptoms.get(root.key, ()) if f.is_fault)]
        retests = list(_retests(ctx, logged, root))
        if failed := next((each for each in retests if each.failed_since), None):
            outlasting[root.key] = failed
            continue
        is_doubted = any(key.component == f.component for key in doubted for f in family)
        if not retests or diagnosis.doubts or is_doubted:
            continue
        if in_daemon and not all(_has_changed(ctx, each) for each in retests):
            continue
        if all(_is_past(ctx, logged, each, retests) for each in family):
            recovery = _recovery(ctx, root, retests[0])
            recoveries |= {each.key: recovery for each in family}
            next_try = max(next_try, *(_next_try(each.error) for each in retests))
    return replace(
        diagnosis,
        findings=tuple(_noted(ctx, logged, f, outlasting.get(f.key)) for f in diagnosis.findings),
        recoveries=recoveries,
        outlast_probe=frozenset(outlasting),
        next_try=next_try,
    )


def what_passes(run: CheckRun) -> str:
    """Without the stages, which a probe lists in brackets."""
    return run.passed[0].rsplit(" (", 1)[0].removesuffix(".") if run.passed else ""


def _retests(ctx: DiagnosisContext, logged: _Logged, root: Finding) -> Iterator[_Retest]:
    for error in _errors_behind(ctx, logged, root):
        if run := _passing_run(ctx, error):
            passes = (t for t in ctx.node.checks[run.key].passes if t > _seconds(error.first))
            yield _Retest(error, run, min(passes, default=run.started))


def _errors_behind(ctx: DiagnosisContext, logged: _Logged, root: Finding) -> list[ErrorOccurrence]:
    """Its own lines. A crash loop or a stall is left over from errors that have ended."""
    if root.id == _CRASH_LOOP and (exits := ctx.histories[root.component].exits):
        errors = _own_errors(ctx, [root.component])
        return [e for e in errors if e.run is exits.run and 0 <= _gap(e.last, exits.last) < _DYING]
    if root.id == STALLED and ctx.now:
        config = ctx.node.config
        return [
            error
            for error in _own_errors(ctx, ctx.histories)
            if _gap(error.first, error.last) >= config.grace / 2
            if ctx.now.mono - _seconds(error.last) < config.settle
        ]
    return _logged(logged, root)


def _own_errors(ctx: DiagnosisContext, components: Collection[str]) -> Iterator[ErrorOccurrence]:
    for name in components:
        errors = ctx.histories[name].occurrences.values() if name in ctx.histories else ()
        yield from (each for each in errors if each.hit.party is THIS_NODE and each.last.stamp)


def _logged_errors(ctx: DiagnosisContext) -> _Logged:
    rules = ctx.node.rulebook.rules
    found: _Logged = {}
    by_line: dict[tuple[str, str, int], list[ErrorOccurrence]] = {}
    for error in _own_errors(ctx, ctx.histories):
        by_line.setdefault((error.component, error.hit.case.id, error.last.order), []).append(error)
    for result in ctx.node.diagnosis.logged:
        errors = found.setdefault(rules[result.id].key(result.component, result.endpoint), [])
        errors += by_line.get((result.component, result.id, result.basis.order), ())
    return found


def _logged(logged: _Logged, finding: Finding) -> list[ErrorOccurrence]:
    return [error for key in (finding.key, *finding.merged) for error in logged.get(key, ())]


def _passing_run(ctx: DiagnosisContext, error: ErrorOccurrence) -> CheckRun | None:
    """A check that got all the way: one that only gets further has found the next fault."""
    from_start = replace(error, last=error.first)
    host = hit_values(ctx, error.component, error.hit).get("host", "")
    if run := passing_probe(ctx, error.component, from_start, host):
        return run if run.route_works and run.passed else None
    name = error.hit.case.id
    services = ("host",) if name == _SWAP else health.RETESTED_BY.get(name, ())
    runs = [
        run
        for run in ctx.node.runs
        if run.key.probe in services and (name != _SWAP or run.key.component == error.component)
    ]
    passing = (r.status is Status.OK and r.started > _seconds(error.first) for r in runs)
    return runs[0] if runs and all(passing) and all(r.trace.own_view for r in runs) else None


def _has_changed(ctx: DiagnosisContext, retest: _Retest) -> bool:
    """The daemon probes as an error begins. A check that passes from the start shows no fix."""
    history = ctx.node.checks[retest.run.key]
    turned = history.has_failed and history.passes and history.passes[0] >= retest.since
    return bool(turned) or is_quiet(ctx, replace(retest.error, fatal=False))


def _is_past(
    ctx: DiagnosisContext, logged: _Logged, finding: Finding, retests: Sequence[_Retest]
) -> bool:
    """True if nothing shows this cause or symptom since the checks have passed."""
    since = min(each.since for each in retests)
    checks = ctx.node.checks.items()
    if any(
        fault.is_fault and fault.id == finding.id
        for key, history in checks
        for fault in history.standing.failures
        if finding.component in (fault.component, key.component)
    ):
        return False
    history = ctx.histories.get(finding.component)
    # An error that no rule knows may be the next fault.
    last = max(_seconds(each.error.last) for each in retests) + _SAME_FAILURE
    if history and any(_seconds(each.last) > last for each in history.unknown_errors):
        return False
    if finding.id == _CRASH_LOOP and history and history.exits:
        return _seconds(history.exits.last) < max(since, last)
    if finding.id == STALLED:
        return True
    errors = _logged(logged, finding)
    retested = [each.error for each in retests]
    if not finding.cause and any(
        e not in retested for e in errors if e.component == finding.component
    ):
        return False  # it is logged of something else too, which no check has tested
    # A node that is only waiting says so until it has caught up.
    return bool(errors) and all(e.hit.case.waiting or _seconds(e.last) < since for e in errors)


def _recovery(ctx: DiagnosisContext, root: Finding, retest: _Retest) -> Recovery:
    error = retest.error
    values = component_values(ctx, error.component)
    name, restart = values["component"], values["restart"]
    passes = "swap is off" if error.hit.case.id == _SWAP else what_passes(retest.run)
    passes = passes or f"the check of {retest.run.key} passes"
    state = ctx.run_state(error.component)
    is_down = state is not RunState.RUNNING
    if has_trait(error.component, Trait.RUNS_ONCE) or (is_down and has_given_up(ctx, error)):
        step = f"The path works now, so start it again: {restart}"
        return Recovery(passes, f"a restart of {name}", (step,), needs_restart=True)
    if is_down:
        step = f"If it does not start by itself: {restart}"
        return Recovery(passes, f"{name} to start again", (step,))
    if root.id == STALLED:
        return Recovery(passes, f"the join to reach {ctx.node.diagnosis.join.next}")
    if root.id == _CRASH_LOOP:
        return Recovery(passes, f"{name}'s new run to last")
    return Recovery(passes, f"{name}'s next try", _new_ca_steps(ctx, error))


def _new_ca_steps(ctx: DiagnosisContext, error: ErrorOccurrence) -> tuple[str, ...]:
    """A Go program loads the system's CAs once, and a probe loads them every time."""
    if error.hit.case.id != _UNTRUSTED or error.fatal:
        return ()
    values = component_values(ctx, error.component)
    why = f"If a CA was added after {values['component']} started, it needs a restart to read it"
    return (f"{why}: {values['restart']}",)


def _noted(
    ctx: DiagnosisContext, logged: _Logged, finding: Finding, failed: _Retest | None
) -> Finding:
    """Says that the error has come again since a probe passed."""
    if not (failed and failed.run.key.endpoint and _logged(logged, finding)):
        return finding
    name = component_values(ctx, failed.error.component)["component"]
    note = (
        f"{failed.run.key.endpoint} passes, yet {name} has failed since: it may take another path"
    )
    evidence = (*(item for item in finding.evidence if not item.startswith(_PROBE)), _PROBE + note)
    steps = (*_new_ca_steps(ctx, failed.error), *finding.next)
    return replace(finding, evidence=evidence, next=steps)


def _next_try(error: ErrorOccurrence) -> float:
    """Monotonic: by when the error will have come again, if nothing has changed."""
    return _seconds(error.last) + max(_MIN_WATCH, _LATE * error.gap + 1)


def _gap(earlier: Mark, later: Mark) -> float:
    return later.since(earlier) or 0


def _seconds(mark: Mark) -> float:
    return mark.stamp.seconds if mark.stamp else 0
