"""Reads a component's settings from its own arguments, environment and files."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from nodeprobe.config.values import Config
from nodeprobe.core.node import AGENTS, RunState, Subject
from nodeprobe.sources.launch import Launch
from nodeprobe.sources.roots import Root
from nodeprobe.sources.settings import (
    credentials,
    distribution,
    environment,
    kubelet,
    openstack,
    rancher,
    view,
)
from nodeprobe.sources.settings.facts import (
    Facts,
    proxy_variables,
    secrets_in,
    secrets_in_arguments,
)

_IMAGE_VERSION = re.compile(r":(v?\d+\.\d+[\w.+-]*)(?:@|$)")


def _configured(facts: Facts) -> None:
    if facts.config.cloud_config:
        openstack.read(facts, facts.config.cloud_config)


def _containerd(facts: Facts) -> None:
    credentials.of_registries(facts, facts.flag("--config", "-c") or "/etc/containerd/config.toml")


READERS: Mapping[str, Callable[[Facts], None]] = {
    **dict.fromkeys(AGENTS, rancher.agent),
    "rancher-system-agent": rancher.system_agent,
    "rancher": rancher.server,
    "rke2": distribution.read,
    "k3s": distribution.read,
    "kubelet": kubelet.read,
    "containerd": _containerd,
    "docker": credentials.of_docker_logins,
    "cloud-controller": openstack.controller,
    "node": _configured,
}


def describe(launch: Launch, config: Config) -> Subject:
    subject = _describe(launch, config)
    if launch.process and not launch.process.alive:  # its files went with it, perhaps halfway
        return _describe(replace(launch, process=None), config)
    return subject


def _describe(launch: Launch, config: Config) -> Subject:
    host = Root(str(config.host_root))
    root = view.root_of(launch, host)
    found = environment.of(launch, host)
    environ = found.variables or {}
    facts = Facts(launch.component, config, root, found.arguments, environ, found.folder)
    facts.down = launch.state is RunState.DOWN
    if launch.container and (tag := _IMAGE_VERSION.search(launch.container.image)):
        facts.version = tag[1]
    if reader := READERS.get(launch.component):
        reader(facts)
    secrets = found.secrets + facts.secrets
    secrets += secrets_in(environ.items()) + secrets_in_arguments(found.arguments)
    return Subject(
        launch.component,
        launch.run,
        launch.state,
        launch.source,
        launch.started,
        env=None if found.variables is None else proxy_variables(environ),
        env_files=tuple(found.files),
        edit=found.edit,
        restart=found.restart,
        view=view.of(launch, root, host, environ),
        targets=tuple(facts.targets),
        cloud=facts.cloud,
        metadata_order=facts.metadata_order,
        cloud_config=facts.cloud_config,
        version=facts.version,
        cluster_ranges=facts.cluster_ranges,
        fails_on_swap=facts.fails_on_swap,
        node_name=facts.node_name,
        data_dir=facts.data_dir,
        config_file=facts.config_file,
        variable_prefix=found.variable_prefix,
        containerd_edit=found.containerd_edit,
        has_plan=facts.has_plan,
        faults=tuple(found.faults + facts.faults),
        unread=tuple(dict.fromkeys(found.unread + facts.unread)),
        secrets=tuple(dict.fromkeys(filter(None, secrets))),
    )
