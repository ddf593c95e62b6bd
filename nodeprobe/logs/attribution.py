"""Which component wrote a line, in a saved log that may hold several or name none."""

import re
from functools import lru_cache

from nodeprobe.components.component import Trait
from nodeprobe.components.etcd import ETCD
from nodeprobe.components.kubelet import KUBELET
from nodeprobe.components.rancher import AGENT, SERVER
from nodeprobe.components.rke2_k3s import K3S
from nodeprobe.components.runtimes import CONTAINERD, DOCKER
from nodeprobe.components.table import COMPONENTS, has_trait
from nodeprobe.logs.parse import Line
from nodeprobe.model.component_state import NO_COMPONENT

# The first that is part of a name counts. A pod's or a child's may hold its distribution's too.
_NAMED = sorted(
    (each for each in COMPONENTS.values() if each.log_name),
    key=lambda each: (not each.pod, Trait.DISTRIBUTION in each.traits),
)
# A distribution runs these within itself, or shares their code, and so prints their words.
_WITHIN_DISTRIBUTION = (KUBELET.name, CONTAINERD.name, AGENT.name, K3S.name, ETCD.name)
# A container's or a shell's tag, which says nothing of the program within.
_RELAY = re.compile(r"^(?:journal|sh|bash|env|sudo|start\.sh|[0-9a-f]{12})$")
# Programs that relay the output of a component, or are part of the cluster.
_RELATED = re.compile(
    r"kube|rancher|cattle|openshift|origin|docker|cri-?o|cloud|calico|flannel|cilium|cni|k0s|k8s"
    rf"|script|user-data|{_RELAY.pattern}"
)
# What only a cluster's programs print, in lines that have no header.
_OUTPUT = re.compile(
    r"^\[(?:preflight|discovery|kubelet-start|init|certs|kubeconfig)\] "
    r"|^(?:Normal|Warning) [A-Z]\w+ "
    r"|(?:Live|Readi)ness probe failed|Startup probe failed|rpc error: code = |ErrImagePull"
    r"|ImagePullBackOff|CrashLoopBackOff|Back-off (?:pulling|restarting)|Error syncing pod"
    r"|Failed to pull image|Error response from daemon|MountVolume\.|^INFO: Using resolv"
    r"|\bRole requested: |Using default agent "
)


def is_of_a_cluster(line: Line) -> bool:
    """Whether a line that matches no rule is still from a cluster's program."""
    if line.program and not _RELATED.search(line.program):
        return bool(named_in(line.text if line.program == "systemd" else line.program))
    headed = line.structured and line.stamp is not None
    return headed or bool(named_in(line.program) or _OUTPUT.search(line.text))


def may_be_a_component(program: str) -> bool:
    """False if the envelope names some other program."""
    return not program or bool(named_in(program) or _RELAY.match(program))


@lru_cache(maxsize=64)
def named_in(name: str) -> str:
    return next((each.name for each in _NAMED if re.search(each.log_name, name)), "")


class Attribution:
    """Follows one input. A line that names no component is taken for the last one named."""

    def __init__(self, input_name: str) -> None:
        self.current = named_in(input_name.rpartition("/")[2]) or named_in(
            "/".join(input_name.split("/")[-3:-1]) if "_" in input_name else ""
        )
        self._before_etcd = self.current

    def leave_etcd(self) -> None:
        """Call this on a line with a header that etcd never writes: it is embedded, or quoted."""
        if self.current == ETCD.name:
            self.current = self._before_etcd

    def component(self, program: str, writer: str) -> str:
        """Empty for a program that has nothing to do with the cluster."""
        if program in ("systemd", "kernel"):  # their lines are about the one that they name
            return writer
        if named := named_in(program):
            # Docker's journald driver logs a container's lines under the engine's own name.
            return writer if named == DOCKER.name and writer else named
        if program and not writer and not _RELATED.search(program):
            return ""
        return self._follow(writer)

    def _follow(self, writer: str) -> str:
        an_agent = writer == AGENT.name and has_trait(self.current, Trait.RANCHER_AGENT)
        within = writer in _WITHIN_DISTRIBUTION and has_trait(self.current, Trait.DISTRIBUTION)
        within |= writer == ETCD.name and self.current == SERVER.name  # the single container
        if writer and not (an_agent or within):
            if writer == ETCD.name != self.current:
                self._before_etcd = self.current
            self.current = writer
        return self.current or NO_COMPONENT
