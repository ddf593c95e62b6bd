"""Finds the logs of this node's own pods and containers that are components."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from nodeprobe.components import rancher
from nodeprobe.components.table import COMPONENTS
from nodeprobe.formats.documents import dig, from_json, list_at, table_at, text_at
from nodeprobe.formats.pod_logs import pod_log
from nodeprobe.model.component_state import RunState
from nodeprobe.saved.collector.clock import time_of
from nodeprobe.saved.collector.layout import DISTRIBUTION_FOLDERS
from nodeprobe.saved.collector.listings import Listings
from nodeprobe.saved.collector.spool import MAX_SETTINGS, FileSpool
from nodeprobe.saved.collector.system_logs import Log
from nodeprobe.sources import containers

_IN_PODLOGS = re.compile(rf"(?:{DISTRIBUTION_FOLDERS})/podlogs/(.+)")
_OF_KUBECTL = re.compile(r"(kube-system|cattle-system)-([^/_]+?)(-previous)?")
_OF_DOCKER = re.compile(r"k8s_([^/_]+)_([^/_]+)_([^/_]+)_[^/_]+_(\d{1,9})")
_CONTAINER = re.compile(r"(?:rke|k8s)/containerlogs/(kubelet|etcd)|rancher/containerlogs/(\w+)-\w+")
# The collector saves these in place of a log, or within it. They are about its own requests.
_COLLECTORS_ERROR = re.compile(
    r"Error from server\b|error: |Unable to connect to the server|The connection to the server "
    r"|Defaulted container |unable to retrieve container logs|failed to try resolving symlinks"
    r"|Error response from daemon: |Error: No such |error from daemon in stream"
    r"|Cannot connect to the Docker daemon|[EW]\d{4} [\d:.]+ +\d+ memcache\.go:"
)
_MAX_BACK_OFF = 330.0  # kubelet's, between two starts of a container
_SIGNALLED = (130, 137, 143)


@dataclass
class Container:
    """All the runs of one."""

    component: str
    namespace: str = ""  # empty: Kubernetes did not start it
    name: str = ""
    runs: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))  # their files
    is_fetched: bool = False  # by kubectl, from whichever node has the pod
    details: Any = None  # from `docker inspect`, of its last run
    run_state: RunState | None = None
    is_steady: bool = False


def container_of(path: str) -> Container | None:
    """With that one file. None if it is not the log of a component."""
    if found := _CONTAINER.fullmatch(path):
        kinds = {"agent": rancher.AGENT.name, "server": rancher.SERVER.name}
        container, run = Container(found[1] or kinds.get(found[2], ""), name=path), 0
    elif not (log := _IN_PODLOGS.fullmatch(path)):
        return None
    elif own := pod_log(log[1]):
        component = containers.of_pod(own.namespace, own.pod, own.container)
        container, run = Container(component, own.namespace, own.pod), own.run
    elif found := _OF_DOCKER.fullmatch(log[1]):
        component = containers.of_pod(found[3], found[2], found[1]) * (found[1] != "POD")
        container, run = Container(component, found[3], found[2]), int(found[4])
    elif found := _OF_KUBECTL.fullmatch(log[1]):
        component = _of_pod_name(found[1], found[2])
        container, run = Container(component, found[1], found[2], is_fetched=True), -bool(found[3])
    else:
        return None
    container.runs[run].append(path)
    return container if container.component else None


def _of_pod_name(namespace: str, pod: str) -> str:
    """kubectl's files do not name the container, which tells the server from its webhook."""
    if namespace == "cattle-system" and re.fullmatch(r"rancher-[b-df-z2-9]{5,10}-\w{5}", pod):
        return "" if pod.startswith("rancher-webhook") else rancher.SERVER.name
    if pod.startswith("helm-"):
        return ""
    names = ("cluster-register", "agent", "etcd", "cloud-controller", pod)
    found = (containers.of_pod(namespace, pod, name) for name in names)
    return next((each for each in found if each not in ("", rancher.SERVER.name)), "")


def is_pod_log(path: str) -> bool:
    return bool(_IN_PODLOGS.fullmatch(path))


def details_path(log: str) -> str:
    return re.sub("/(container|pod)logs/", r"/\1inspect/", log, count=1)


def find(
    spool: FileSpool, listings: Listings, names: Collection[str]
) -> tuple[list[Container], list[Container]]:
    """This node's, and those of other nodes. `names` are those that this node may have."""
    found: dict[tuple[str, str, str, bool], Container] = {}
    pods_logs = [path for path in spool.paths if is_pod_log(path)]
    starts = {_first_stamp(spool, path) for path in pods_logs} - {""}
    for path in spool.paths:
        # Rancher's pods on RKE1 are saved twice.
        if not (one := container_of(path)) or (
            not one.namespace and _first_stamp(spool, path) in starts
        ):
            continue
        key = (one.component, one.namespace, one.name, one.is_fetched)
        if (container := found.setdefault(key, one)) is not one:
            for run, paths in one.runs.items():
                container.runs[run] += paths
    own, foreign = [], []
    for key, container in found.items():
        _describe(container, spool, listings)
        if container.is_fetched and (*key[:3], False) in found:
            continue
        if _is_here(container, listings, names):
            own.append(container)
        elif container.is_fetched:
            foreign.append(container)
    return [each for each in own if each.component], foreign


def _first_stamp(spool: FileSpool, path: str) -> str:
    stamp = re.match(r"\S+\.\d{9}Z ", next(spool.lines(path), ""))
    return stamp[0] if stamp else ""


def _is_here(container: Container, listings: Listings, names: Collection[str]) -> bool:
    """The files of a pod that was deleted may stay for a while."""
    key = (container.namespace, container.name)
    if not container.namespace or key in listings.local_pods:
        return True
    if container.is_fetched and names and (pod := listings.pods.get(key)) and pod.node:
        return pod.node.lower() in names
    if listings.local_pods:
        return False
    match = COMPONENTS[container.component].pod
    if container.is_fetched and names and match and match.static:
        return container.name.partition("-")[2] in names
    return container.is_fetched or not listings.pods or key in listings.pods


def _describe(container: Container, spool: FileSpool, listings: Listings) -> None:
    if pod := listings.pods.get((container.namespace, container.name)):
        container.run_state, container.is_steady = pod.run_state, pod.is_steady
    path = details_path(container.runs[max(container.runs)][0])
    listed = list_at(from_json(spool.text(path, MAX_SETTINGS))) if "inspect/" in path else []
    if not (listed and (state := table_at(listed[0], "State"))):
        return
    container.details = details = listed[0]
    if path.startswith("rancher/"):
        labels = {k: v for k, v in table_at(details, "Config", "Labels").items() if type(v) is str}
        name, image = text_at(details, "Name").lstrip("/"), text_at(details, "Config", "Image")
        is_pod = bool(containers.pod_names(name, labels))
        named = containers.of_container(name, image, labels)
        container.component = named if named or is_pod else container.component
    if state.get("Running") and not state.get("Restarting"):
        container.run_state = RunState.RUNNING
    elif state.get("Restarting"):
        container.run_state = RunState.DOWN
    elif not container.run_state:
        policy = dig(details, "HostConfig", "RestartPolicy", "Name")
        on_purpose = policy in ("always", "unless-stopped") or state.get("ExitCode") in (
            0,
            *_SIGNALLED,
        )
        container.run_state = RunState.STOPPED if on_purpose else None


def logs(found: list[Container], spool: FileSpool, now: float | None) -> Iterator[Log]:
    """Oldest first. A container's earlier runs count only while it keeps restarting."""
    dated = []
    for container in found:
        *earlier, last = (container.runs[run] for run in sorted(container.runs))
        times = [time for path in last if (time := _start(spool, path))]
        has_lasted = bool(times and now and now - min(times) > _MAX_BACK_OFF)
        is_up = container.is_steady or (has_lasted and container.run_state is not RunState.DOWN)
        # While it waits to restart, kubectl gives the same run as the present and the previous.
        earlier = [
            run for run in earlier if not (is_up or spool.text(run[0]) == spool.text(last[0]))
        ]
        end = max((t for path in last for t in map(time_of, spool.lines(path)) if t), default=0)
        dated.append((container.run_state is RunState.RUNNING, end, container, [*earlier, last]))
    for *_, container, runs in sorted(dated, key=lambda each: each[:2]):
        for paths in runs:
            ordered = sorted(paths, key=lambda path: (_start(spool, path), path))
            lines = (line for path in ordered for line in spool.lines(path))
            yield Log(
                f"{ordered[0].replace('_', '-')}/{container.component}",
                (line for line in lines if not _COLLECTORS_ERROR.match(line)),
            )


def _start(spool: FileSpool, path: str) -> float:
    return next(filter(None, map(time_of, spool.lines(path))), 0)
