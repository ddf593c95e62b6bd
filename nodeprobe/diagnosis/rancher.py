"""The correlations and reviews that are particular to Rancher, its agents and RKE2."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodeprobe.components import rancher_versions
from nodeprobe.components.component import Trait
from nodeprobe.components.rancher import SYSTEM_AGENT
from nodeprobe.components.rke2_k3s import RKE2, RKE2_SUPERVISOR_PORT
from nodeprobe.components.table import has_trait, names_with
from nodeprobe.diagnosis import hints
from nodeprobe.diagnosis.blame import as_info
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.values import component_values
from nodeprobe.formats.urls import is_loopback, split_endpoint
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.peers import url_values
from nodeprobe.model.component_state import RunState, ServiceName
from nodeprobe.model.finding import Severity
from nodeprobe.model.result import Basis, EvidenceStrength, Result
from nodeprobe.rulebook.signal_names import SignalName

_ROLE_FLAG = re.compile(r"(?:^| )(?:--etcd|--controlplane|--worker|--all-roles|-[epwa])\b")
_NO_ROLE_NEEDED = re.compile(r"(?:^| )(?:-[ro]\b|--no-register|--only-write-certs|-n m-)")
_MDNS_NAME = re.compile(r"[\w-]+\.local")
_LASTING_CONFLICTS = 5
_SUPERVISOR_PORT = str(RKE2_SUPERVISOR_PORT)
_SILENT_RESTART = (0, 15, 0)  # from then on the system agent says nothing of a finished plan
_TUNNEL_RETRY = 30.0  # an agent without a tunnel logs an error more often than this


def finished_plan(
    ctx: DiagnosisContext, result: Result, _occurrence: ErrorOccurrence
) -> Result | None:
    """A system agent that restarts with its plan done logs the same as one that has no plan."""
    if (result.id, result.component) != ("registration.no-plan", SYSTEM_AGENT.name):
        return result
    history, state = ctx.histories[SYSTEM_AGENT.name], ctx.node.states.get(SYSTEM_AGENT.name)
    if history.latest(SignalName.FIRST_INSTALL) and not history.latest(SignalName.PLANNED):
        return result
    if state and state.has_plan is not None:
        return None if state.has_plan else result
    version = rancher_versions.parse_version(history.facts.get("system_agent", ""))
    if not history.latest(SignalName.PLANNED) and (not version or version < _SILENT_RESTART):
        return result
    summary = f"{SYSTEM_AGENT.name} is connected. Its log does not show whether it has a plan."
    step = (
        "If /var/lib/rancher/agent/applied is empty, it has none: read Rancher's provisioning log."
    )
    return as_info(result, summary, (step,))


def working_tunnel(ctx: DiagnosisContext, result: Result) -> Result | None:
    """A front end that rewrites Origin fools the upgrade test, but not an agent's own tunnel."""
    if result.id != "websocket.upgrade-failed":
        return result
    probed = (key for key in ctx.node.checks if key.endpoint == result.endpoint)
    if any(
        has_trait(key.component, Trait.RANCHER_AGENT) and _has_tunnel(ctx, key.component)
        for key in probed
    ):
        return None
    history = ctx.histories.get(result.component)
    state = ctx.node.states.get(result.component)
    planned = (state and state.has_plan) or (history and history.latest(SignalName.PLANNED))
    if result.component == SYSTEM_AGENT.name and planned:  # it has no tunnel, and needs none
        return as_info(result, result.summary, result.next)
    return result


def _has_tunnel(ctx: DiagnosisContext, component: str) -> bool:
    history = ctx.histories.get(component)
    if not history or ctx.run_state(component) in (RunState.DOWN, RunState.STOPPED):
        return False
    errors = [
        occurrence.last
        for occurrence in history.occurrences.values()
        if occurrence.hit.case.id.startswith("websocket.")
        or (occurrence.hit.context and occurrence.hit.context.service == ServiceName.RANCHER)
    ]
    start, connected = (
        history.running_since or history.current.started,
        history.latest(SignalName.CONNECTED),
    )
    marks = [start, *errors] if start else errors
    if (
        connected
        and all(map(connected.mark.after, marks))
        and not (connected.signal.weak and errors)
    ):
        return True
    # It may have come up before the backlog begins, or again without a word.
    silent = all((ctx.age(component, mark) or 0) > _TUNNEL_RETRY for mark in marks)
    return bool(start) and silent and component in ctx.node.logs.with_lines


def _failing(found: Sequence[Result], service: str, *kinds: str) -> Iterator[Result]:
    return (c for c in found if c.basis.service == service and c.id.startswith(kinds))


def two_servers(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    """The shell phase pings CATTLE_SERVER, but the tunnel goes to the URL in a secret."""
    for component, history in ctx.histories.items():
        pinged, dialled = history.latest(SignalName.PINGED), history.latest(SignalName.DIALLING)
        if not (pinged and dialled and "/v3/connect" in history.facts.get("dialled", "")):
            continue
        one, other = (
            url_values(pinged.values.get("server", "")),
            url_values(history.facts["dialled"]),
        )
        hosts = {one.get("host", "").lower(), other.get("host", "").lower()}
        connected = history.latest(SignalName.CONNECTED)
        works = connected and connected.mark.after(pinged.mark)
        gone = ctx.run_state(component) is RunState.STOPPED
        if (
            len(hosts) == 2
            and all(hosts)
            and dialled.mark.after(pinged.mark)
            and not (works or gone)
        ):
            values = component_values(ctx, component) | other
            summary = f"{component} pings {one['host']} but dials its tunnel to {other['host']}."
            evidence = (
                f"pinged: {pinged.values['server']}",
                f"dialled: {history.facts['dialled']}",
            )
            failing = any(c.ready_to_alert for c in _failing(found, ServiceName.RANCHER, ""))
            ready = failing or (ctx.age(component, pinged.mark) or 0) >= (ctx.grace or 0)
            yield ctx.result(
                "server.url-mismatch", component, values, summary, evidence, ready_to_alert=ready
            )


def impossible_url(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    for failure in _failing(found, ServiceName.RANCHER, "net.", "server.not-rancher"):
        if is_loopback(failure.values.get("host", "")) and not failure.basis.checked:
            problem = "names the agent's own machine or pod, not Rancher"
            step = "Set Rancher's server-url to a name that every node reaches, and register again."
            yield _url_invalid(failure, problem, step)
    for failure in _failing(found, ServiceName.SUPERVISOR, "net.", "server.", "registration.token"):
        port = split_endpoint(failure.values.get("upstream", ""))[1]
        mistyped = port != _SUPERVISOR_PORT and sorted(port) == sorted(_SUPERVISOR_PORT)
        if failure.component == RKE2.name and (mistyped or port == "6443"):
            problem = f"has the wrong port: RKE2 nodes join on {_SUPERVISOR_PORT}"
            url = f"https://{failure.values['upstream'].removesuffix(port)}{_SUPERVISOR_PORT}"
            step = f"In {failure.values['config_file']} set this, then restart RKE2:\nserver: {url}"
            yield _url_invalid(failure, problem, step)
    yield from _behind_an_old_balancer(ctx, found)


def _behind_an_old_balancer(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    """Early K3s agents gave their own balancer a random port, so no error names their server."""
    for failure in _failing(found, ServiceName.SUPERVISOR, "net.reset"):
        host = split_endpoint(failure.values.get("upstream", ""))[0]
        local = is_loopback(failure.values.get("host", ""))
        if local and not ctx.now and _MDNS_NAME.fullmatch(host):
            summary = f"{failure.component}'s server is {host}, which usually only mDNS knows."
            symptom = replace(failure, values={**failure.values, "host": host})
            yield hints.as_result(ctx, hints.Hint("dns.mdns-name", summary), symptom)


def _url_invalid(failure: Result, problem: str, step: str) -> Result:
    return replace(
        failure,
        id="server.url-invalid",
        confirmed=False,
        summary=f"{failure.component}'s server, {failure.endpoint}, {problem}.",
        next=(step,),
        basis=Basis(),
        caused_by="",
        last_resort="",
    )


def no_roles(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    for component, history in ctx.histories.items():
        arguments = history.facts.get("arguments", "")
        roleless = history.latest(SignalName.NO_ROLE_OPTION) and not history.latest(
            SignalName.ROLE_OPTION
        )
        needs_none = _ROLE_FLAG.search(arguments) or _NO_ROLE_NEEDED.search(arguments)
        over = history.latest(SignalName.PLANNED) or ctx.run_state(component) is RunState.STOPPED
        if "--server" in arguments and roleless and not (needs_none or over or ctx.join.was_joined):
            values = component_values(ctx, component)
            summary = (
                f"{component} registered this node with no role, so it is given nothing to run."
            )
            evidence = (f"arguments: {arguments}",)
            yield ctx.result("registration.no-roles", component, values, summary, evidence)


def lasting_conflicts(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    for conflict in found:
        attempts = int(conflict.values.get("attempts", 0))
        if conflict.id == "registration.conflict" and attempts >= _LASTING_CONFLICTS:
            summary = (
                f"Rancher has refused {conflict.component} {attempts} times for a write conflict."
            )
            yield replace(conflict, severity=Severity.WARNING, summary=summary)


def version_skew(ctx: DiagnosisContext, found: Sequence[Result]) -> Iterator[Result]:
    agents = _versions(ctx, sorted(names_with(Trait.RANCHER_AGENT)), "agent")
    clusters = _versions(ctx, names_with(Trait.RUNS_PODS), "kubernetes")
    if not (agents and clusters):
        return
    component, rancher = max(agents.items(), key=lambda item: item[1])
    source, (major, minor, _) = next(iter(clusters.items()))
    span = rancher_versions.offered(rancher)
    if major != 1 or not span or span[0] <= minor <= span[1]:
        return
    name = ".".join(map(str, rancher))
    values = component_values(ctx, component) | rancher_versions.advice_values(name)
    values |= {"agent": name, "kubernetes": f"1.{minor}"}
    if minor > span[1]:
        values["needed"] = rancher_versions.first_to_offer(minor)
    result = ctx.result(
        *("version.kubernetes-unsupported", component, values),
        f"Rancher {name} offers Kubernetes {values['offered']}, but this node runs 1.{minor}.",
        (f"versions: {component} is {name}; {source} is 1.{minor}",),
        strength=EvidenceStrength.ROUTINE,
        confirmed=False,
    )
    yield replace(result, severity=Severity.WARNING)


def _versions(
    ctx: DiagnosisContext, components: Sequence[str], fact: str
) -> dict[str, rancher_versions.Version]:
    found = {}
    for component in components:
        if component not in ctx.histories and component not in ctx.node.states:
            continue
        values = component_values(ctx, component)
        version = rancher_versions.parse_version(values.get("version") or values.get(fact, ""))
        if version and ctx.run_state(component) is not RunState.STOPPED:
            found[component] = version
    return found


def unfinished_fallback(ctx: DiagnosisContext) -> Iterator[str]:
    """Healthy agents fall back on the system's roots too, and only their next line says more."""
    for history in () if ctx.now else ctx.histories.values():
        dropped = history.latest(SignalName.CA_DROPPED)
        if dropped and dropped.mark.order == ctx.node.logs.marked:
            yield (
                "The system agent did not trust Rancher's certificate by its own CA, and the log "
                "ends before it shows whether the system's roots do."
            )
