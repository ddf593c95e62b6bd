"""Decides, from the rest of the evidence, whether a logged error is a fault of this node.

Each function returns the result, changed or not, or None to drop it.
"""

from dataclasses import replace

from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait, names_with
from nodeprobe.diagnosis import etcd
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.join.registration import has_joined
from nodeprobe.formats.urls import split_endpoint, url_problem
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.peers import url_values
from nodeprobe.model.component_state import RunState
from nodeprobe.model.finding import Severity
from nodeprobe.model.result import EvidenceStrength, Result
from nodeprobe.net.proxy import Site, curl_proxy
from nodeprobe.rulebook.rules import SOME_POD, THIS_NODE
from nodeprobe.rulebook.signal_names import SignalName
from nodeprobe.rulebook.templates import fill

_UP = (SignalName.READY, SignalName.REGISTERED, SignalName.CONNECTED)
_MEMBER = "member"  # the party


def as_info(result: Result, summary: str, steps: tuple[str, ...]) -> Result:
    basis = result.basis._replace(strength=EvidenceStrength.ROUTINE, bystander=True)
    return replace(result, severity=Severity.INFO, summary=summary, next=steps, basis=basis)


def unknown_pod(
    ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence
) -> Result | None:
    """Wherever tenants run, kubelet repeats the error with the pod's name, which then decides."""
    if occurrence.hit.party is not SOME_POD:
        return result
    running = any(ctx.run_state(name) is RunState.RUNNING for name in names_with(Trait.RUNS_PODS))
    tenants = running or ctx.node.logs.tenant_pulls_fail or has_joined(ctx)
    return None if tenants else result


def other_party(ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result:
    """Another's error is info here. In a paste that shows nothing else, it is the question."""
    party = occurrence.hit.party
    if party in (THIS_NODE, SOME_POD) or party.name == _MEMBER:
        return result
    named = result.values.get("other_node") if party.name == "cloud-node" else None
    if named and named == result.values.get("node"):
        return result  # the cloud controller speaks of the node on which it runs
    summary = f"About {party.label}: {result.summary}" if party.every_rule else result.summary
    if ctx.now or has_joined(ctx) or etcd.refuses_a_caller(ctx, result) or not result.is_fault:
        return as_info(result, summary, result.next)
    return replace(result, summary=summary, last_resort="")


def other_server(ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result:
    """Once a component is up, an error on the way to no server of the node's is not its fault."""
    if not (result.basis.network and has_trait(result.component, Trait.CALLS_OTHERS)):
        return result
    if (
        occurrence.hit.context
        or occurrence.fatal
        or occurrence.hit.case.site
        or occurrence.hit.party is not THIS_NODE
    ):
        return result
    host = result.values.get("host", "")
    if not _is_up(ctx, result.component) or host in _own_servers(ctx, result.component):
        return result
    peer = result.values.get("endpoint") or "a server"
    summary = f"{result.component} is up, but fails to reach {peer}, which no join needs."
    return as_info(result, summary, (f"If a workload or a chart needs {peer}, look there.",))


def other_member(ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result:
    """A server with a majority logs another's outage just as one without logs its own."""
    if occurrence.hit.party.name != _MEMBER:
        return etcd.with_cause(ctx, result)
    if etcd.lacks_majority(ctx):
        return result
    if ctx.now or has_joined(ctx) or etcd.came_up(ctx) or _is_up(ctx, result.component):
        summary = f"About {occurrence.hit.party.label}: {result.summary}"
        step = "Nothing shows that this server lacks a majority. Leave it running."
        return as_info(result, summary, (*result.next, step))
    return replace(result, last_resort="")


def _has_logged(ctx: DiagnosisContext, component: str, signals: tuple[SignalName, ...]) -> bool:
    """In its present run."""
    history = ctx.histories[component]
    started = history.current.started
    signs = (sign for sign in map(history.latest, signals) if sign)
    return any(not (started and started.after(sign.mark)) for sign in signs)


def _is_up(ctx: DiagnosisContext, component: str) -> bool:
    runs = [run for run in ctx.node.runs if run.key.component == component]
    passing = any(run.trace.steps for run in runs) and all(run.route_works for run in runs)
    return passing or _has_logged(ctx, component, _UP)


def _own_servers(ctx: DiagnosisContext, component: str) -> set[str]:
    facts = ctx.histories[component].facts
    hosts = {url_values(facts.get(name, "")).get("host") for name in ("server", "dialled")}
    hosts.add(split_endpoint(facts.get("upstream", ""))[0])
    hosts.update(split_endpoint(key.endpoint)[0] for key in ctx.node.checks)
    return {host for host in hosts if host}


def curl_dialled_its_proxy(
    ctx: DiagnosisContext, result: Result, _occurrence: ErrorOccurrence
) -> Result:
    """curl reports a failure to connect to its proxy as it would one to the server."""
    values, component = result.values, result.component
    if not (result.basis.network and (dialled := values.get("curl_dialled"))):
        return result
    host, state = split_endpoint(dialled)[0].lower(), ctx.node.states.get(component)
    url = values.get("server", "")
    proxy = curl_proxy(url, state.env or {}) if state and not url_problem(url) else None
    if proxy and proxy.endpoint == dialled:
        values = {**values, **url_values(url), "peer": f"Rancher at {Site.of(url).endpoint}"}
    elif values.get("host", "").lower() == host:
        return result
    rule = ctx.node.rulebook.rules["proxy.unreachable"]
    values = {**values, "proxy": dialled}
    found = ctx.result(
        *(rule.id, component, values, fill(rule.fallback.summary if rule.fallback else "", values)),
        result.evidence,
        # With no variables to compare, it may also have followed a redirect.
        confirmed=proxy is not None,
        ready_to_alert=result.ready_to_alert,
    )
    return replace(found, basis=result.basis)
