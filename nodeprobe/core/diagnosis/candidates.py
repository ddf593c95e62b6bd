"""Turns what still holds, of log lines and of probes, into candidate findings."""

from collections.abc import Iterator
from dataclasses import replace

from nodeprobe.core.diagnosis.recovery import (
    ending,
    fails_despite_probe,
    has_given_up,
    is_ripe,
    passing_probe,
)
from nodeprobe.core.diagnosis.scene import Candidate, Scene, Weight
from nodeprobe.core.diagnosis.values import component_values, hit_values
from nodeprobe.core.durations import spoken
from nodeprobe.core.endpoints import is_loopback, split_endpoint
from nodeprobe.core.logs.history import Sighting
from nodeprobe.core.logs.peers import endpoint_values
from nodeprobe.core.model import LOG_LABEL, Confidence, Ending, Finding, Key, Outcome, Severity
from nodeprobe.core.node import CLUSTER_SERVICES, Fault, RunState
from nodeprobe.core.rulebook.rules import FOREVER, THIS_NODE, Hold
from nodeprobe.core.rulebook.templates import fill, fill_steps, gaps

_SILENCE = ("net.", "server.unavailable")  # these say only that the peer did not answer
_OWN_NAMES = ("node", "env_file", "config_file", "cloud_config")  # a change outdates the advice


def from_logs(scene: Scene, ended: dict[Key, Ending]) -> Iterator[Candidate]:
    """What no longer holds is noted in `ended`."""
    for component, history in scene.histories.items():
        for seen in (*history.sightings.values(), *history.of_others.values()):
            if seen.attempts < seen.hit.case.at_least:
                continue
            values = hit_values(scene, component, seen.hit)
            if why := ending(scene, component, seen, values.get("host", "")):
                if seen.hit.party is not THIS_NODE:
                    continue
                key = Key(seen.hit.case.id, component)
                ended[key] = why if ended.get(key) is not Ending.RECOVERED else Ending.RECOVERED
            else:
                yield _from_sighting(scene, component, seen, values)


def _from_sighting(
    scene: Scene, component: str, seen: Sighting, values: dict[str, str]
) -> Candidate:
    case, context = seen.hit.case, seen.hit.context
    rule = scene.evidence.rulebook.rules[case.id]
    lasted = scene.age(component, seen.first) if case.waiting else seen.last.since(seen.first)
    if lasted and lasted >= 60:
        values["lasted"] = f" for {spoken(lasted)}"
    values["attempts"] = str(seen.attempts)
    values["message"] = list(seen.quotes.values())[-1]
    evidence = [LOG_LABEL + quote for quote in seen.quotes.values()]
    if seen.attempts > 1 and seen.ttl != FOREVER:
        span = seen.last.since(seen.first)
        evidence.append(
            f"seen: {seen.attempts} times" + (f" in {spoken(span)}" if span and span >= 2 else "")
        )
    if balancer := values.get("balancer"):
        evidence.append(f"note: {balancer} is this node's own balancer in front of the server")
    templates = case.next
    if context and context.next and (context.ignores_proxy or case.id.startswith(_SILENCE)):
        templates = context.next + case.next[:1]
    steps = fill_steps(templates, values)
    if probe := passing_probe(scene, component, seen, values.get("host", "")):
        remark, first_steps = _after_passing(scene, seen, probe, values)
        evidence.append(f"probe: {remark}")
        steps = (*first_steps, *steps)
    last_resort = [case.last_resort.template] if case.last_resort else []
    finding = Finding(
        id=case.id,
        component=component,
        severity=case.severity,
        confidence=Confidence.CONFIRMED if case.confirmed else Confidence.LIKELY,
        summary=_sentence(fill(case.summary, values) or f"{values['component']}: {rule.title}"),
        evidence=tuple(evidence),
        next=steps or rule.general_next,
        server=values.get("endpoint", "") if case.probe else "",
        waiting=case.waiting,
        ripe=is_ripe(scene, seen),
        names=_names_used(scene, component, [*templates, *last_resort], values),
    )
    return Candidate(
        *(finding, _weight(seen), values, seen.last.order),
        service=context.service if context else "",
        network=bool(case.probe),
        seen=seen,
        last_resort="".join(fill_steps(last_resort, values)),
    )


def _after_passing(
    scene: Scene, seen: Sighting, probe: Outcome, values: dict[str, str]
) -> tuple[str, tuple[str, ...]]:
    """What a probe that passed says of the error, and what to do first."""
    endpoint, component = probe.key.endpoint, values["component"]
    if fails_despite_probe(scene, seen, probe):
        return f"{endpoint} passes, yet {component} goes on failing: it takes another path", ()
    if scene.state(seen.component) is RunState.DOWN and has_given_up(scene, seen):
        restart = f"The path works now, so start it again: {values['restart']}"
        return f"{endpoint} passes now, by the same route", (restart,)
    return f"{endpoint} passes now; if {component} fails again, it takes another path", ()


def _names_used(
    scene: Scene, component: str, templates: list[str], values: dict[str, str]
) -> tuple[str, ...]:
    used = gaps(" ".join(templates))
    # Without the component's settings, all but the node's name are only the usual places.
    read = _OWN_NAMES if component in scene.evidence.subjects else _OWN_NAMES[:1]
    return tuple(f"{name}={values[name]}" for name in read if name in used and values.get(name))


def _sentence(text: str) -> str:
    return text.replace("the program", "The program", 1) if text.startswith("the program") else text


def _weight(seen: Sighting) -> Weight:
    if seen.hit.case.id.startswith("process."):
        return Weight.DEATH if seen.fatal else Weight.EXITS
    if seen.fatal or seen.hold is Hold.NONE:
        return Weight.DECISIVE
    return Weight.ROUTINE if seen.routine else Weight.REPEATED


def from_files(scene: Scene) -> Iterator[Candidate]:
    for subject in scene.evidence.subjects.values():
        if subject.state is not RunState.STOPPED:
            yield from (_from_fault(scene, subject.component, f, {}) for f in subject.faults)


def from_probes(scene: Scene) -> Iterator[Candidate]:
    for key, outcome in scene.evidence.outcomes.items():
        values = endpoint_values(*split_endpoint(key.endpoint))
        for position, fault in enumerate(outcome.faults):
            candidate = _from_fault(scene, key.component, fault, values)
            candidate.finding = replace(candidate.finding, ripe=_fails_on(scene, outcome))
            candidate.service, candidate.probed = key.probe, True
            if position and candidate.finding.is_fault:
                candidate.cause_id = outcome.faults[0].id
            yield candidate


def _fails_on(scene: Scene, outcome: Outcome) -> bool:
    if scene.grace is None or not scene.now:
        return True
    streak, key = scene.evidence.streaks[outcome.key], outcome.key
    host, node = split_endpoint(key.endpoint)[0], scene.evidence.host
    on_this_node = is_loopback(host) or (node is not None and host in node.addresses)
    # A control plane's own servers are down for a while at every boot and upgrade.
    if on_this_node and key.probe in CLUSTER_SERVICES:
        return scene.now.mono - streak.since >= scene.grace
    return streak.count >= 2


def _from_fault(scene: Scene, component: str, fault: Fault, own: dict[str, str]) -> Candidate:
    values = component_values(scene, component) | own
    confidence = Confidence.CONFIRMED if fault.confirmed else Confidence.LIKELY
    candidate = scene.candidate(
        fault.id, component, values, fault.summary, fault.evidence, confidence=confidence
    )
    finding = candidate.finding
    candidate.finding = replace(
        finding,
        next=fault.next or finding.next,
        severity=Severity(fault.severity or finding.severity),
    )
    return candidate
