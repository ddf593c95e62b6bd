"""User data that failed, from cloud-init's result and from its output."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodeprobe.components.cloud_init import CLOUD_INIT
from nodeprobe.components.kubelet import KUBEADM
from nodeprobe.components.rancher import SYSTEM_AGENT
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.join import proofs
from nodeprobe.diagnosis.join.proofs import JOINERS, NOT_JOINED
from nodeprobe.diagnosis.run_once import AGENTS, agent_has_started, is_overtaken
from nodeprobe.diagnosis.values import component_values, hit_values
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import LOG_LABEL, Severity
from nodeprobe.model.host import UserData
from nodeprobe.model.result import EvidenceStrength, Result
from nodeprobe.rulebook.templates import fill, fill_steps

SCRIPT_FAILED = "cloudinit.script-failed"
_NEVER_RAN = ("cloudinit.no-datasource", "cloudinit.disabled")
_INSTALLERS = (CLOUD_INIT.name, KUBEADM.name, SYSTEM_AGENT.name)
_INSTALL_HOSTS = ("get.k3s.io", "get.rke2.io", "get.k0s.sh")
_MAX_QUOTES = 4
_INSTALL_WITHIN = 60.0  # in case the install script runs in the background after all
# From here on cloud-init quotes the user data, cut at places that may split a secret.
_USER_DATA = re.compile(r"(?:(?<=shellify)|(?<=\) userdata)|(?<=column \d)|(?<=column \d\d))\b.*")
_TRACED = re.compile(r"\+{1,4} \S")
_VALIDATE = (
    "Have cloud-init say what is wrong with it:\n"
    "cloud-init schema --config-file /var/lib/cloud/instance/user-data.txt"
)
_FETCH_BY_HAND = (
    "Fetch the install script by hand with `curl -fSL` and the user data's URL, to see the error: "
    "`curl -s` prints none, and `curl | sh` succeeds even if curl fails."
)


def review(ctx: DiagnosisContext, result: Result, _occurrence: ErrorOccurrence) -> Result | None:
    if result.id == SCRIPT_FAILED:
        return None  # `script_failed` weighs its lines together
    if result.id in _NEVER_RAN:
        return None if _joins_anyway(ctx) else result
    if result.id == NOT_JOINED and (what := _what_failed(ctx)):
        summary = f"kubelet restarts because this node has not been joined: {what} failed."
        return replace(result, summary=summary, next=(f"Find out first why {what} failed.",))
    if result.component == CLOUD_INIT.name and result.values.get("host") not in _INSTALL_HOSTS:
        return replace(result, confirmed=False)  # the join may not have needed that download
    return result


def script_failed(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    user_data, errors, started = _user_data(ctx), _errors(ctx), agent_has_started(ctx)
    of_a_join = ctx.expects_join or not ctx.node.logs.with_lines.isdisjoint(_INSTALLERS)
    stated = (user_data.failed and of_a_join) or any(each.hit.case.confirmed for each in errors)
    stated |= bool(user_data.ignored) and ctx.expects_join
    missing = user_data.not_installed if ctx.expects_join and not started else ""
    if ctx.join.was_joined or not (stated or missing or _is_likely(ctx, errors)):
        return
    quotes = (quote for each in errors for quote in each.quotes.values())
    evidence = list(dict.fromkeys(LOG_LABEL + _USER_DATA.sub("", quote) for quote in quotes))
    evidence = evidence[-_MAX_QUOTES:]
    summary, first_steps = _most_specific(ctx, errors)
    if user_data.ignored:
        summary = f"cloud-init has ignored the user data, which {user_data.ignored}."
        first_steps = (_VALIDATE,)
    if user_data.failed_module:
        evidence.append(f"result: cloud-init reports an error in {user_data.failed_module}")
    elif missing and not stated:
        summary = f"cloud-init reports success, but its user data has not installed {missing}."
    if missing:
        evidence.append(f"missing: the user data runs {missing}'s install script; it has no unit")
    result = ctx.result(
        *(SCRIPT_FAILED, CLOUD_INIT.name, component_values(ctx, CLOUD_INIT.name), summary),
        tuple(evidence),
        EvidenceStrength.DEATH,
        confirmed=stated,
        ready_to_alert=stated or bool(errors) or _is_overdue(ctx, user_data),
    )
    if missing and not errors:
        result = replace(result, next=(_FETCH_BY_HAND, *result.next))
    elif first_steps:
        result = replace(result, next=(*first_steps, result.next[-1]))
    if cause := _cause(ctx, found, started):
        ready = cause.ready_to_alert or not started
        yield replace(result, caused_by=cause.id, ready_to_alert=ready)
    elif started or (user_data.running and not errors):
        summary = "A part of cloud-init's user data failed, but the join goes on."
        yield replace(result, severity=Severity.INFO, summary=summary, next=result.next[:1])
    else:
        yield result


def only_cloud_init(ctx: DiagnosisContext) -> Iterator[str]:
    """Its lines are recognised for their faults. The lack of one shows nothing of a join."""
    if ctx.now or ctx.join.has_started:
        return
    meant = [
        *(each.hit.case.id for h in ctx.histories.values() for each in h.occurrences.values()),
        *(sign.signal.name for h in ctx.histories.values() for sign in h.signals.values()),
    ]
    if meant and all(name.startswith("cloudinit") for name in meant):
        yield "These lines show neither that the user data failed nor that a join began."


def _joins_anyway(ctx: DiagnosisContext) -> bool:
    """A node that Vagrant or Ansible joins needs no user data."""
    if proofs.from_lines(ctx):
        return True
    histories = (ctx.histories[name] for name in JOINERS if name in ctx.histories)
    logged = {each.hit.case.id for history in histories for each in history.occurrences.values()}
    return bool(logged) and NOT_JOINED not in logged


def _is_likely(ctx: DiagnosisContext, errors: Sequence[ErrorOccurrence]) -> bool:
    if ctx.now or not errors or _joins_anyway(ctx):
        return False
    return any(e.hit.case.severity is not Severity.INFO or _ends_script(ctx, e) for e in errors)


def _ends_script(ctx: DiagnosisContext, error: ErrorOccurrence) -> bool:
    """True if a saved log ends in the error, and is cloud-init's or the trace of `set -x`."""
    lines = ctx.node.logs.last_lines(error.component)
    # A paste's lines may have been taken for one that was wrapped.
    last = lines[-1].rpartition(" + ")[2] if lines else ""
    if not any(each.search(last) for each in error.hit.case.patterns):
        return False
    return error.component == CLOUD_INIT.name or any(map(_TRACED.match, lines))


def _most_specific(
    ctx: DiagnosisContext, errors: Sequence[ErrorOccurrence]
) -> tuple[str, tuple[str, ...]]:
    """The summary and the steps of the last line that says more than that it failed."""
    general = ctx.node.rulebook.rules[SCRIPT_FAILED].next
    for error in reversed(errors):
        case, values = error.hit.case, hit_values(ctx, CLOUD_INIT.name, error.hit)
        if case.next != general and (summary := fill(case.summary, values)):
            return summary, fill_steps(case.next, values)
    return "cloud-init's user data failed.", ()


def _user_data(ctx: DiagnosisContext) -> UserData:
    return (ctx.node.host and ctx.node.host.user_data) or UserData()


def _errors(ctx: DiagnosisContext) -> list[ErrorOccurrence]:
    writers = (CLOUD_INIT.name,) if ctx.now else (CLOUD_INIT.name, NO_COMPONENT)
    histories = (ctx.histories[name] for name in writers if name in ctx.histories)
    occurrences = (each for history in histories for each in history.occurrences.values())
    own = (each for each in occurrences if each.hit.case.id == SCRIPT_FAILED)
    return sorted(own, key=lambda each: each.last.order)


def _is_overdue(ctx: DiagnosisContext, user_data: UserData) -> bool:
    if ctx.grace is None or not ctx.now:
        return True
    return ctx.now.wall - (user_data.finished or 0) >= min(ctx.grace, _INSTALL_WITHIN)


def _cause(ctx: DiagnosisContext, found: Sequence[Result], started: bool) -> Result | None:
    """An agent that has started fails the user data only by dying."""
    components = (*_INSTALLERS, *AGENTS, *(() if ctx.now else (NO_COMPONENT,)))
    causes = (
        each
        for each in found
        if each.component in components and each.severity is Severity.ERROR and not each.side_fault
        if each.basis.fatal or not (started or each.basis.strength is EvidenceStrength.ROUTINE)
    )
    return min(causes, key=lambda each: each.basis.strength, default=None)


def _what_failed(ctx: DiagnosisContext) -> str:
    history, user_data = ctx.histories.get(KUBEADM.name), _user_data(ctx)
    errors = history.occurrences.values() if history else ()
    if any(each.fatal and not is_overtaken(ctx, each) for each in errors):
        return KUBEADM.name
    stated = any(each.hit.case.confirmed for each in _errors(ctx))
    return "the user data" if stated or user_data.failed or user_data.ignored else ""
