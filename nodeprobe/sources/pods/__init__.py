"""The source for components that are pods under containerd or CRI-O, from kubelet's log folders."""

from contextlib import suppress

from nodeprobe.errors import why_unreadable
from nodeprobe.model.observations import Reach
from nodeprobe.sources import containers
from nodeprobe.sources.host import missing_mount
from nodeprobe.sources.inotify import MAX_SLEEP, changes
from nodeprobe.sources.pods.container import PodContainer
from nodeprobe.sources.pods.discovery import SOURCE
from nodeprobe.sources.pods.runtime import Pod
from nodeprobe.sources.watch import Watch

LOGS = "/var/log/pods"


def follow(watch: Watch) -> None:
    pods = _Pods(watch)
    try:
        with changes(watch) as changed:
            while True:
                pods.read(changed.written)
                containers = pods.containers.values()
                paths = [LOGS, *pods.folders, *(path for c in containers for path in c.paths)]
                discoveries = [container.discovery for container in containers]
                timeout = min(
                    (d.retry_delay for d in discoveries if d.retry_delay), default=MAX_SLEEP
                )
                pids = [
                    discovery.watched_process.pid
                    for discovery in discoveries
                    if discovery.watched_process
                ]
                files = {n: c.folder for c in containers for n in c.descriptors}
                if not changed.wait(paths, timeout, pids, files):
                    return
    finally:
        for container in pods.containers.values():
            container.close()


class _Pods:
    def __init__(self, watch: Watch) -> None:
        self.containers: dict[str, PodContainer] = {}  # by folder, least recently written first
        self.folders: list[str] = []  # of the pods that may hold a component
        self._watch = watch

    def read(self, written: set[str]) -> None:
        """Reads new lines. `written` holds the changed files, or is empty to rescan everything."""
        if written:
            with suppress(OSError):  # the rescan below reports it
                for container in self.containers.values():
                    if container.discovery.retry_delay or not written.isdisjoint(container.paths):
                        container.read_new_lines()
                return
        watch = self._watch
        reach, detail = Reach.WATCHING, ""
        try:
            self._find(watch.host.list_folder(LOGS))
        except FileNotFoundError:
            self._find([])
            detail = missing_mount(watch.host, "/var/log")
            reach = Reach.UNREADABLE if detail else Reach.ABSENT
        except OSError as error:
            reach, detail = Reach.UNREADABLE, f"{LOGS}: {why_unreadable(error)}"
        for folder, container in list(self.containers.items()):
            try:
                container.read()
            except FileNotFoundError:
                if not watch.host.exists(folder):
                    self.containers.pop(folder).close()
                    watch.inventory.forget(container.component, SOURCE, folder)
            except OSError as error:
                reach, detail = Reach.UNREADABLE, f"{folder}: {why_unreadable(error)}"
        components = [container.component for container in self.containers.values()]
        watch.status(SOURCE, reach, detail, components)

    def _find(self, names: list[str]) -> None:
        host, found = self._watch.host, []
        self.folders.clear()
        for name in names:
            parts = name.split("_")
            if len(parts) == 3 and containers.may_hold_component(*parts[:2]):
                self.folders.append(f"{LOGS}/{name}")
                for container in host.names(self.folders[-1]):
                    folder = f"{self.folders[-1]}/{container}"
                    component = containers.of_pod(parts[0], parts[1], container)
                    if component and folder not in self.containers:
                        pod = Pod(*parts)
                        found.append(PodContainer(self._watch, folder, pod, container, component))
        # The run that is reported last counts as the current one.
        found.sort(key=lambda one: getattr(host.stat(one.folder), "st_mtime", 0))
        self.containers |= {container.folder: container for container in found}
