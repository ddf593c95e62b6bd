"""What is on the node: the watched components, their settings, and the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

AGENTS = frozenset({"rancher-agent", "share-mnt", "cattle-node-agent", "cattle-cluster-agent"})
SYSTEM_AGENT = "rancher-system-agent"
# A template with only a runtime has joined nothing, so these alone justify no probe.
RUNTIMES = frozenset({"containerd", "docker"})
DISTRIBUTIONS = ("rke2", "k3s")  # they start a kubelet and a containerd of their own
# In the order in which they take part in a join.
JOIN_ORDER = (
    *("rancher", "rancher-agent", "share-mnt", SYSTEM_AGENT, "kubeadm", *DISTRIBUTIONS),
    *("docker", "containerd", "kubelet", "cloud-controller"),
    *("cattle-node-agent", "cattle-cluster-agent", "node"),
)
COMPONENTS = frozenset(JOIN_ORDER)
# On a node that Rancher provisions, its own files override those that an administrator edits.
RANCHER_SETTINGS = "the cluster's configuration in Rancher"
RANCHER_VARIABLES = "the cluster's Agent Environment Vars in Rancher"

PROXY_VARIABLES = tuple(
    spelling
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")
    for spelling in (name, name.lower())
)


class Syntax(StrEnum):
    """How a variable is written in the place that sets it."""

    ENV = "env"  # NAME=value
    SHELL = "shell"  # export NAME=value
    UNIT = "unit"  # Environment="NAME=value"
    DOCKER_JSON = "docker-json"  # "https-proxy": "value"
    CONTAINER = "container"  # docker run -e NAME=value
    POD = "pod"  # env of a workload, or Rancher's agent environment variables
    RANCHER = "rancher"  # written by Rancher to every node of the cluster


@dataclass(frozen=True, slots=True)
class EnvFile:
    """A place that sets proxy variables, or that would be read if it did."""

    path: str  # as the host names it; a description for containers and pods
    syntax: Syntax
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    changed_since_start: bool = False


@dataclass(frozen=True, slots=True)
class View:
    """The network as one process sees it."""

    # None: nodeprobe's own namespace. That also stands for PID 1's, which is never entered,
    # so that a nodeprobe which was confined to a namespace stays in it.
    netns: str | None = None
    netns_inode: int = 0  # process ids are reused: check this after opening `netns`
    resolv_conf: str = ""
    hosts: str = field(default="", repr=False)
    ca_bundle: str = field(default="", repr=False)  # PEM: the roots that Go would load
    pod: bool = False
    missing: str = ""  # why the host's view stands in for the component's own, if it does


class Service(StrEnum):
    RANCHER = "rancher"
    SUPERVISOR = "supervisor"
    APISERVER = "apiserver"
    KEYSTONE = "keystone"
    METADATA = "metadata"


CLUSTER_SERVICES = (Service.APISERVER, Service.SUPERVISOR)


@dataclass(frozen=True, slots=True)
class Target:
    """An endpoint that a component's own arguments, environment or files name."""

    service: Service
    url: str  # without credentials
    origin: str = ""  # the flag, variable or file that names it
    ca_pem: str = field(default="", repr=False)
    ca_checksum: str = ""  # --ca-checksum, or the hash in a K10 join token
    only_ca: bool = False  # ca_pem replaces the view's roots instead of adding to them
    strict: bool = False  # Rancher's strict agent-tls-mode
    insecure: bool = False
    spares: tuple[str, ...] = ()  # URLs of other servers, to which its own balancer fails over


class RunState(StrEnum):
    RUNNING = "running"
    DOWN = "down"  # exited, and meant to be up
    STOPPED = "stopped"  # finished, removed or stopped on purpose: history


def liveliness(state: RunState, started: float | None) -> tuple[int, float]:
    """Of several runs of one component, the greatest speaks for it."""
    return (RunState.STOPPED, RunState.DOWN, RunState.RUNNING).index(state), started or 0


class Cloud(StrEnum):
    OPENSTACK = "openstack"
    AWS = "aws"
    AZURE = "azure"
    GCE = "gce"
    VSPHERE = "vsphere"
    VIRTUALBOX = "virtualbox"


@dataclass(frozen=True, slots=True)
class Fault:
    """A fault shown by something other than a log line. Its rule fills in what is left empty."""

    id: str
    summary: str
    evidence: tuple[str, ...] = ()  # each "label: text"
    next: tuple[str, ...] = ()  # lines to copy follow a step's first line, one a line
    severity: str = ""
    confirmed: bool = True


@dataclass(frozen=True, slots=True)
class Subject:
    """The latest run of one component."""

    component: str
    run: str
    state: RunState
    source: str = ""  # the source that reports it
    started: float | None = None  # wall clock
    env: Mapping[str, str] | None = field(default=None, repr=False)  # proxy variables; None: unread
    env_files: tuple[EnvFile, ...] = ()  # in the order read: the last to set a variable wins
    edit: EnvFile | None = None  # where a new variable belongs
    restart: str = ""  # such as "systemctl restart rke2-agent"
    view: View = View()
    targets: tuple[Target, ...] = ()
    cloud: Cloud | None = None  # the provider that it is configured for
    metadata_order: tuple[str, ...] = ()  # cloud.conf's search-order
    cloud_config: str = ""  # path
    version: str = ""
    cluster_ranges: tuple[str, ...] = ()  # pod and service CIDRs, where its files give them
    fails_on_swap: bool = False
    node_name: str | None = None  # None: the host's; empty: it cannot be known
    data_dir: str = ""  # of RKE2 or K3s
    config_file: str = ""  # where a change to its configuration belongs
    variable_prefix: str = ""  # RKE2 and K3s hand CONTAINERD_NAME to their containerd as NAME
    containerd_edit: EnvFile | None = None  # where RKE2 or K3s has such variables, if it has
    has_plan: bool | None = None  # the system agent has applied one; None: not known
    faults: tuple[Fault, ...] = ()  # found in its files, such as a cloud.conf that does not parse
    unread: tuple[str, ...] = ()  # what could not be read, each with the reason
    secrets: tuple[str, ...] = field(default=(), repr=False)  # to remove from all text

    def rank(self) -> tuple[int, float]:
        return liveliness(self.state, self.started)


@dataclass(frozen=True, slots=True)
class Disk:
    path: str
    free_bytes: int
    total_bytes: int
    free_inodes: int | None


@dataclass(frozen=True, slots=True)
class Host:
    """Facts about the machine that belong to no component."""

    name: str
    view: View = View()
    addresses: tuple[str, ...] = ()
    cloud: Cloud | None = None  # by DMI
    instance_uuid: str = ""  # by DMI
    config_drive: bool = False
    proxy_files: tuple[EnvFile, ...] = ()  # every place on the node that sets a proxy
    swap_devices: tuple[str, ...] = ()
    disks: tuple[Disk, ...] = ()
    secrets: tuple[str, ...] = field(default=(), repr=False)
