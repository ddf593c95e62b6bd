"""This node's own hosts, files and commands, to fill the gaps in a rule's sentences."""

import shlex

from nodeprobe.components.component import Trait, Usual
from nodeprobe.components.kubelet import KUBELET
from nodeprobe.components.rancher import SYSTEM_AGENT
from nodeprobe.components.rancher_versions import advice_values
from nodeprobe.components.rke2_k3s import RKE2
from nodeprobe.components.runtimes import CONTAINERD, DOCKER
from nodeprobe.components.table import COMPONENTS, has_trait, names_with
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.formats.urls import is_loopback, split_endpoint
from nodeprobe.logs.match import Hit
from nodeprobe.logs.peers import endpoint_values, url_values
from nodeprobe.model.component_state import (
    CLUSTER_SERVICES,
    NO_COMPONENT,
    RANCHER_SETTINGS,
    RANCHER_VARIABLES,
    ComponentState,
    ServiceName,
)
from nodeprobe.rulebook.value_kinds import valid

_LOG_COMMANDS = {"systemctl": "journalctl -u", "docker": "docker logs"}
_LOCAL_BALANCER = ("6443", "6444", "9345")


def component_values(ctx: DiagnosisContext, component: str) -> dict[str, str]:
    if component not in ctx.known_values:
        ctx.known_values[component] = _component_values(ctx, component)
    return dict(ctx.known_values[component])


def _component_values(ctx: DiagnosisContext, component: str) -> dict[str, str]:
    history, state = ctx.histories.get(component), ctx.node.states.get(component)
    values = dict(history.facts) if history else {}
    values["component"] = "the program" if component == NO_COMPONENT else component
    values["read_log"] = _read_log(_usual(ctx, component), state)
    values["rancher"] = "Rancher" if _may_have(component, Trait.PART_OF_RANCHER) else ""
    values["https_proxy"] = "HTTPS_PROXY"
    if name := _node_name(ctx):
        values["node"] = name
    if state:
        urls = {target.service: target.url for target in state.targets}
        if url := urls.get(ServiceName.RANCHER) or urls.get(ServiceName.SUPERVISOR):
            values["server"] = ctx.node.safe(url)
        if state.cloud_config:
            values["cloud_config"] = ctx.node.safe(state.cloud_config)
        if state.version:
            values.setdefault("version", ctx.node.safe(state.version))
    values |= _settings(ctx, component, state) | _distribution_values(ctx, component)
    return valid(values | advice_values(values.get("agent", "")))


def hit_values(ctx: DiagnosisContext, component: str, hit: Hit) -> dict[str, str]:
    values = component_values(ctx, component)
    own = dict(hit.values) if hit.case.site else valid(hit.values)
    if "host" in own and not own.get("endpoint", "").startswith((own["host"], "[")):
        own |= endpoint_values(own["host"], own.get("port", ""))
    context = hit.context
    if context and context.service == ServiceName.RANCHER:
        named = url_values(values.get("dialled") or values.get("server", ""))
        own |= {} if "host" in own and own.get("endpoint") != own.get("address") else named
    if context and context.service in CLUSTER_SERVICES:
        own |= _behind_the_balancer(own, values)
    if context and context.runtime_work and _may_have(component, Trait.REPORTS_FOR_RUNTIME):
        values |= _runtime_settings(ctx, component)
    if context and context.ignores_proxy:
        values["env_file"] = ""  # which leaves out every step that would set a proxy
    peer = " at ".join(filter(None, (context.peer if context else "", own.get("endpoint"))))
    return values | own | {"peer": peer}


def _usual(ctx: DiagnosisContext, component: str) -> Usual:
    """A child process is configured, restarted and read through its supervisor."""
    return COMPONENTS[ctx.node.logs.supervisors.get(component, component)].usual


def _may_have(component: str, trait: Trait) -> bool:
    """A log that names no component may be of any."""
    return component == NO_COMPONENT or has_trait(component, trait)


def _node_name(ctx: DiagnosisContext) -> str:
    """The name of this machine's Node; empty if that is not known."""
    states, host = ctx.node.states, ctx.node.host
    kubelet_first = (KUBELET.name, *names_with(Trait.DISTRIBUTION))
    given = (states[name].node_name for name in kubelet_first if name in states)
    return next((name for name in given if name is not None), host.name if host else "").lower()


def _behind_the_balancer(own: dict[str, str], values: dict[str, str]) -> dict[str, str]:
    """RKE2 and K3s talk to their server through a balancer of their own on loopback."""
    if not (is_loopback(own.get("host", "")) and own.get("port") in _LOCAL_BALANCER):
        return {}
    if own["port"] == "6444" or "upstream" in values:
        upstream = endpoint_values(*split_endpoint(values.get("upstream", "")))
        return {"balancer": own["endpoint"], **(upstream or url_values(values.get("server", "")))}
    return {}


def _settings(
    ctx: DiagnosisContext, component: str, state: ComponentState | None
) -> dict[str, str]:
    usual = _usual(ctx, component)
    env_file, restart = usual.env_file, usual.restart
    if state and state.edit:
        env_file = ctx.node.safe(state.edit.path)
    else:
        env_file = _here_or_in_rancher(ctx, component, env_file, RANCHER_VARIABLES)
    if state and state.restart:
        restart = ctx.node.safe(state.restart)
    return {"env_file": env_file, "restart": restart}


def _here_or_in_rancher(ctx: DiagnosisContext, component: str, file: str, in_rancher: str) -> str:
    """Rancher writes files of its own on the nodes that it provisions, which override the rest."""
    if not has_trait(component, Trait.PROVISIONED_BY_RANCHER):
        return file
    if SYSTEM_AGENT.name in ctx.histories:
        return in_rancher
    return f"{file} (if Rancher provisioned this node: {in_rancher})"


def _distribution_in_logs(ctx: DiagnosisContext) -> str:
    return next((name for name in names_with(Trait.DISTRIBUTION) if name in ctx.histories), "")


def _distribution_values(ctx: DiagnosisContext, component: str) -> dict[str, str]:
    """Where the node's distribution keeps its files, if it has one."""
    name = component if has_trait(component, Trait.DISTRIBUTION) else _distribution_in_logs(ctx)
    if not name and component != SYSTEM_AGENT.name:
        return {"crictl": "crictl"}
    name = name or RKE2.name  # what the system agent most often installs
    usual, state = COMPONENTS[name].usual, ctx.node.states.get(name)
    data_dir = shlex.quote(ctx.node.safe(state.data_dir if state else "") or usual.data_dir)
    config_file = ctx.node.safe(state.config_file if state else "")
    return {
        "distribution": name,
        "data_dir": data_dir,
        "config_file": config_file
        or _here_or_in_rancher(ctx, name, usual.config_file, RANCHER_SETTINGS),
        "crictl": usual.crictl.format(data_dir=data_dir),
    }


def _read_log(usual: Usual, state: ComponentState | None) -> str:
    tool, _, rest = state.restart.partition(" restart ") if state else ("", "", "")
    if tool in _LOG_COMMANDS and " " not in rest:
        return f"{_LOG_COMMANDS[tool]} {rest}"
    return usual.read_log


def _runtime_settings(ctx: DiagnosisContext, component: str) -> dict[str, str]:
    states = ctx.node.states
    for runtime in (*names_with(Trait.DISTRIBUTION), CONTAINERD.name, DOCKER.name):
        if state := states.get(runtime):
            values = _settings(ctx, runtime, state)
            if own := state.containerd_edit:  # these beat the plain variables
                values["env_file"] = ctx.node.safe(own.path)
                values["https_proxy"] = "CONTAINERD_HTTPS_PROXY"
            return values
    if runtime := _distribution_in_logs(ctx):
        return _settings(ctx, runtime, None)
    if component == CONTAINERD.name:
        return {}
    return {
        "env_file": "the container runtime's unit (containerd, Docker, RKE2 or K3s)",
        "restart": "restart the runtime",
    }
