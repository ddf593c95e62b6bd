"""Turns the logged errors that still hold into Results."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.hints import as_result, hinted_cause
from nodeprobe.diagnosis.recovery import (
    ending,
    fails_despite_probe,
    has_given_up,
    is_ready_to_alert,
    passing_probe,
)
from nodeprobe.diagnosis.sandbox_image import sandbox_image_steps
from nodeprobe.diagnosis.values import hit_values
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.component_state import RunState
from nodeprobe.model.finding import LOG_LABEL, Ending, Key
from nodeprobe.model.result import Basis, EvidenceStrength, Result, Status
from nodeprobe.rulebook.rules import FOREVER, THIS_NODE, Hold, Rule, RuleKind
from nodeprobe.rulebook.templates import fill, fill_steps, gaps
from nodeprobe.text.durations import format_duration

_OWN_NAMES = ("node", "env_file", "config_file", "cloud_config")  # a change outdates the advice


@dataclass(slots=True)
class LogResults:
    holding: list[tuple[Result, ErrorOccurrence]] = field(default_factory=list)
    ended: dict[Key, Ending] = field(default_factory=dict)
    cleared_lines: set[tuple[str, int]] = field(default_factory=set)


def from_logs(ctx: DiagnosisContext) -> LogResults:
    found = LogResults()
    for component, history in ctx.histories.items():
        for occurrence in (*history.occurrences.values(), *history.of_others.values()):
            case = occurrence.hit.case
            if occurrence.attempts < case.at_least:
                continue
            values = hit_values(ctx, component, occurrence.hit)
            why = ending(ctx, component, occurrence, values.get("host", ""))
            hint = hinted_cause(occurrence, values, live=bool(ctx.now))
            if why is None:
                result = _result(ctx, component, occurrence, values)
                found.holding.append((result, occurrence))
                if hint:
                    found.holding.append((as_result(ctx, hint, result), occurrence))
                continue
            if why is Ending.RECOVERED:
                found.cleared_lines.add((case.id, occurrence.last.order))
            for name in (case.id, hint.id) if hint else (case.id,):
                key = ctx.node.rulebook.rules[name].key(component, _endpoint(occurrence, values))
                own = occurrence.hit.party is THIS_NODE
                if own and found.ended.get(key) is not Ending.RECOVERED:
                    found.ended[key] = why
    return found


def _endpoint(occurrence: ErrorOccurrence, values: Mapping[str, str]) -> str:
    return values.get("endpoint", "") if occurrence.hit.case.probe and not occurrence.mixed else ""


def _result(
    ctx: DiagnosisContext, component: str, occurrence: ErrorOccurrence, values: dict[str, str]
) -> Result:
    case, context = occurrence.hit.case, occurrence.hit.context
    rule = ctx.node.rulebook.rules[case.id]
    lasted = (
        ctx.age(component, occurrence.first)
        if case.waiting
        else occurrence.last.since(occurrence.first)
    )
    if lasted and lasted >= 60:
        values["lasted"] = f" for {format_duration(lasted)}"
    values["attempts"] = str(occurrence.attempts)
    values["message"] = list(occurrence.quotes.values())[-1]
    evidence = [LOG_LABEL + quote for quote in occurrence.quotes.values()]
    if occurrence.attempts > 1 and occurrence.ttl != FOREVER:
        span = occurrence.last.since(occurrence.first)
        evidence.append(
            f"seen: {occurrence.attempts} times"
            + (f" in {format_duration(span)}" if span and span >= 2 else "")
        )
    if balancer := values.get("balancer"):
        evidence.append(f"note: {balancer} is this node's own balancer in front of the server")
    templates = case.next
    if context and context.next and (context.ignores_proxy or rule.kind is RuleKind.NO_ANSWER):
        templates = context.next + case.next[:1]
    # If the server behind the balancer is not known, no step may send the reader to loopback.
    unknown = ("endpoint", "host", "port") if values.get("endpoint", "") == balancer else ()
    steps = fill_steps(templates, values | dict.fromkeys(unknown, ""))
    if rule.kind is RuleKind.PULL or (context and context.runtime_work):
        steps += sandbox_image_steps(values)
    if probe := passing_probe(ctx, component, occurrence, values.get("host", "")):
        note, first_steps = _after_passing(ctx, occurrence, probe, values)
        evidence.append(f"probe: {note}")
        steps = (*first_steps, *steps)
    last_resort = [case.last_resort.template] if case.last_resort else []
    basis = Basis(
        _strength(occurrence, rule),
        service=context.service if context else "",
        network=bool(case.probe),
        order=occurrence.last.order,
        fatal=occurrence.fatal,
        lasted=occurrence.last.since(occurrence.first) or 0,
        runtime_work=rule.kind is RuleKind.PULL
        or bool(occurrence.hit.sandbox or (context and context.runtime_work)),
    )
    return Result(
        Status.FAILED,
        _sentence(fill(case.summary, values) or f"{values['component']}: {rule.title}"),
        id=case.id,
        evidence=tuple(evidence),
        next=steps or rule.general_next,
        severity=case.severity,
        confirmed=case.confirmed,
        component=component,
        endpoint=_endpoint(occurrence, values),
        values=values,
        basis=basis,
        waiting=case.waiting,
        ready_to_alert=is_ready_to_alert(ctx, occurrence),
        names=_names_used(ctx, component, [*templates, *last_resort], values),
        last_resort="".join(fill_steps(last_resort, values)),
    )


def _after_passing(
    ctx: DiagnosisContext, occurrence: ErrorOccurrence, probe: CheckRun, values: dict[str, str]
) -> tuple[str, tuple[str, ...]]:
    """What a probe that passed says of the error, and what to do first."""
    endpoint, component = probe.key.endpoint, values["component"]
    if fails_despite_probe(ctx, occurrence, probe):
        return f"{endpoint} passes, yet {component} goes on failing: it takes another path", ()
    if ctx.run_state(occurrence.component) is RunState.DOWN and has_given_up(ctx, occurrence):
        restart = f"The path works now, so start it again: {values['restart']}"
        return f"{endpoint} passes now, by the same route", (restart,)
    return f"{endpoint} passes now; if {component} fails again, it takes another path", ()


def _names_used(
    ctx: DiagnosisContext, component: str, templates: list[str], values: dict[str, str]
) -> tuple[str, ...]:
    used = gaps(" ".join(templates))
    # Without the component's settings, all but the node's name are only the usual places.
    read = _OWN_NAMES if component in ctx.node.states else _OWN_NAMES[:1]
    return tuple(f"{name}={values[name]}" for name in read if name in used and values.get(name))


def _sentence(text: str) -> str:
    return text.replace("the program", "The program", 1) if text.startswith("the program") else text


def _strength(occurrence: ErrorOccurrence, rule: Rule) -> EvidenceStrength:
    if rule.kind is RuleKind.PROCESS:
        return EvidenceStrength.DEATH if occurrence.fatal else EvidenceStrength.EXITS
    if occurrence.fatal or occurrence.hold is Hold.NONE:
        return EvidenceStrength.DECISIVE
    return EvidenceStrength.ROUTINE if occurrence.routine else EvidenceStrength.REPEATED
