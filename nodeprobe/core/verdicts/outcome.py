"""Turns a probe's trials into its Outcome: the faults, what passed, and what is untested."""

from dataclasses import replace

from nodeprobe.core.model import Outcome, ProbeKey, Stage, Status, Step
from nodeprobe.core.node import CLUSTER_SERVICES, Fault, Service
from nodeprobe.core.verdicts import (
    cluster,
    curl,
    dns,
    metadata,
    network,
    replies,
    route,
    server,
    strict,
    trust,
    words,
)
from nodeprobe.core.verdicts.case import Case, is_cluster_internal
from nodeprobe.core.verdicts.facts import Ask, Break, Failure

FAIR_WAIT = 2.5  # seconds: a stage that had less was cut short by the earlier ones
_CLIENT_CERTIFICATE = ("CERTIFICATE_REQUIRED", "BAD_CERTIFICATE")


def judge(key: ProbeKey, case: Case) -> Outcome:
    case = _forgive_a_blip(case)
    own, trials = case.own, case.trials
    untested = []
    if trials.lost_view:
        place = "pod" if case.inquiry.view.pod else "own network"
        untested.append(f"{case.service} from {case.who}'s {place} ({trials.lost_view})")
    if excuse := _excuse(case):
        untested.append(f"{case.what}: {excuse}")
    faults = () if excuse else _faults(case)
    if trials.lost_view:
        faults = tuple(replace(fault, confirmed=False) for fault in faults)
    steps = _judged_steps(case)
    untested += [
        f"{_stage_name(case, step.stage)} at {case.site.authority}: {step.detail}"
        for step in steps
        if step.status is Status.UNKNOWN
    ]
    return Outcome(
        key,
        trials.started,
        Status.UNKNOWN if excuse else status_of(faults),
        own.proxy.endpoint if own.proxy else "direct",
        not trials.lost_view,
        () if excuse else steps,
        tuple(replace(fault, summary=words.sentence(fault.summary)) for fault in faults),
        () if faults and case.target.service is Service.METADATA else _passed(case, steps),
        tuple(untested),
    )


def status_of(faults: tuple[Fault, ...]) -> Status:
    return Status.FAILED if any(fault.severity != "info" for fault in faults) else Status.OK


def _forgive_a_blip(case: Case) -> Case:
    """One failure, after which every repeat works, is no fault."""
    again = case.trials.again
    if again and all(map(case.works, again)):
        return replace(case, trials=replace(case.trials, own=again[-1], again=()))
    return case


def _excuse(case: Case) -> str:
    """Why a failed attempt shows nothing about the component."""
    broke, target = case.own.broke, case.target
    if broke is None:
        throttled = not case.works(case.own) and case.own.replies[Ask.FIRST].status == 429
        return "it answers 429, too many requests" if throttled else ""
    if broke.failure is Failure.LOCAL:
        return words.break_words(broke)
    if broke.failure is Failure.TIMEOUT and broke.waited < FAIR_WAIT:
        return "it is slow, and the probe ran out of time"
    if broke.failure is Failure.ALERT and any(word in broke.detail for word in _CLIENT_CERTIFICATE):
        return "it wants a client certificate, which nodeprobe never sends"
    if case.trials.lost_view and is_cluster_internal(case.subject, case.site):
        return "it can be reached only from inside the cluster"
    if target.service is Service.APISERVER and case.own.unverified and not target.ca_pem:
        return "its CA could not be read"
    serves_it = cluster.dials_directly(case.subject, target)
    if serves_it and case.on_this_node and broke.failure is Failure.REFUSED:
        return f"{case.who} is not serving it yet"
    return ""


def _faults(case: Case) -> tuple[Fault, ...]:
    if case.target.service is Service.METADATA:
        return metadata.judge(case)
    if case.works(case.own):
        found = (
            strict.installer_fails(case),
            strict.direct_test_fails(case),
            curl.judge(case),
            network.address_down(case),
            dns.slow_resolver(case),
            trust.clock_skew(case),
            trust.expiring(case),
        )
        return tuple(filter(None, found))[:1]  # the rest would be taken for its symptoms
    faults = _causes(case)
    cause = faults[0]
    if cause.id == "proxy.missing" and case.inquiry.also_direct:
        return (replace(cause, next=(*strict.direct_test_steps(case), *cause.next)),)
    if case.target.service in CLUSTER_SERVICES:
        return cluster.reconsider(case, faults)
    if case.target.service is Service.KEYSTONE and not cause.id.startswith("openstack."):
        summary = f"{case.who} cannot use {case.what}."
        faults += (Fault("openstack.auth-unreachable", summary, severity=cause.severity),)
    return faults


def _causes(case: Case) -> tuple[Fault, ...]:
    broke, problem = case.own.broke, replies.problem(case.inquiry, case.own)
    if fault := network.intermittent(case) or network.black_hole(case) or route.judge(case):
        return (fault,)
    # An agent checks the CA with curl, unverified, before Go sees the certificate.
    if problem and (not broke or problem.stage is Stage.CA):
        return (server.judge(case, problem),)
    assert broke is not None
    faults = _broken(case, broke)
    no_ca = problem and problem.stage is Stage.HTTP and replies.downloads_ca(case.target)
    if problem and no_ca and faults[0].id in ("tls.unknown-authority", "ca.strict-mode"):
        return (server.judge(case, problem),)  # that is why the CA could not be had
    return faults


def _broken(case: Case, broke: Break) -> tuple[Fault, ...]:
    if case.own.lookup and case.own.lookup.failure:
        return (dns.judge(case, case.own.lookup),)
    if broke.failure is Failure.CERTIFICATE:
        return trust.judge(case, broke)
    return (network.judge(case, broke),)


def _judged_steps(case: Case) -> tuple[Step, ...]:
    """The transport passes any reply; this says which of them were the right ones."""
    problem = replies.problem(case.inquiry, case.own)
    steps: list[Step] = []
    upgrade = case.own.replies.get(Ask.UPGRADE)
    for step in case.own.steps:
        if problem and problem.stage is step.stage:
            return (*steps, replace(step, status=Status.FAILED, detail=problem.id))
        if step.status is Status.OK:
            if step.stage is Stage.CA and replies.published_ca(case.own) is None:
                detail = f"it answers {words.status_words(case.own.replies[Ask.CA])}"
                step = replace(step, status=Status.UNKNOWN, detail=detail)
            elif step.stage is Stage.UPGRADE and not (upgrade and replies.upgrade_arrives(upgrade)):
                answer = words.status_words(upgrade) if upgrade else "no answer"
                step = replace(step, status=Status.UNKNOWN, detail=f"{answer} proves nothing")
            elif step.stage is Stage.TLS and case.target.insecure:
                step = replace(step, detail="not verified, as configured")
        steps.append(step)
    return tuple(steps)


def _stage_name(case: Case, stage: Stage) -> str:
    if stage is Stage.HTTP:
        pings = case.target.service in (Service.RANCHER, Service.SUPERVISOR)
        return "/ping" if pings else "HTTP"
    if stage is Stage.CA:
        return "CA checksum" if case.target.ca_checksum else "cacerts"
    return {Stage.PROXY: "proxy", Stage.UPGRADE: "upgrade header"}.get(stage, stage.upper())


def _passed(case: Case, steps: tuple[Step, ...]) -> tuple[str, ...]:
    good = [step for step in steps if step.status is Status.OK]
    if not good:
        return ()
    proxy = case.own.proxy
    if proxy and all(step.stage in (Stage.DNS, Stage.TCP) for step in good):
        connected = good[-1].stage is Stage.TCP
        return (f"{case.who} reaches its proxy {proxy.endpoint}",) if connected else ()
    route_ = words.route_words(case.own.proxy)
    if case.subject.component == "node" and case.target.service is Service.RANCHER:  # a preflight
        return tuple(
            f"{_stage_name(case, step.stage)} in {step.seconds * 1000:.0f} ms"
            + (f": {words.quoted(step.detail)}" if step.detail else "")
            for step in good
        )
    names = ", ".join(_stage_name(case, step.stage) for step in good)
    if case.works(case.own):
        return (f"{case.who} reaches {case.what} {route_} ({names})",)
    return (f"{case.who} passes {names} on the way to {case.service} ({route_})",)
