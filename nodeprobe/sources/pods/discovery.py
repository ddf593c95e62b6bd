"""Determines whether a pod's container is running, and with what settings."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from nodeprobe.formats.documents import list_at, text_at, texts_at, variables
from nodeprobe.model.component_state import RunState
from nodeprobe.sources import containers
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.launch import Container, Launch, Process, of_process
from nodeprobe.sources.limits import BACKLOG_SECONDS
from nodeprobe.sources.pods import runtime
from nodeprobe.sources.pods.runtime import Pod

SOURCE = "pods"
# A log is created before its process starts, so the search is repeated after these pauses.
_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_MAX_RETRY_AGE = 10


@dataclass(slots=True)
class _Run:
    name: str
    log: str
    started: float
    pauses: list[float]
    searched: float = 0.0
    had_process: bool = False
    had_sandbox: bool = False


class Discovery:
    def __init__(
        self,
        host: Root,
        pod: Pod,
        container: str,
        component: str,
        data_dirs: Callable[[], Mapping[str, str]],
    ) -> None:
        self._host = host
        self._data_dirs = data_dirs
        self._pod = pod
        self._container = container
        self._run = _Run("", "", 0, [])
        self._spec: Any = None  # the same for every run
        self._asked_runtime = False
        unread = f"{component}'s environment: its process was not found, and crictl did not answer"
        self.launch = Launch(component, "", RunState.STOPPED, SOURCE, unread=(unread,))

    @property
    def retry_delay(self) -> float | None:
        """Seconds until the next search for the process, or None if none is planned."""
        return self._run.pauses[0] if self._run.pauses else None

    @property
    def watched_process(self) -> Process | None:
        """The process whose exit would change the container's state."""
        container = self.launch.container
        return self.launch.process or (container.sandbox if container else None)

    def begin(self, run: str, log: str, started: float, written: float, retry: bool) -> None:
        pauses = [0, *_PAUSES] if retry and time.time() - started < _MAX_RETRY_AGE else []
        self._run = _Run(run, log, started, pauses)
        self._search(written)

    def update(self, written: float) -> None:
        """Searches again if the last result may be out of date."""
        run, watched_process = self._run, self.watched_process
        due = run.pauses and time.monotonic() - run.searched >= run.pauses[0]
        state_expired = not watched_process and self.launch.run_state is not self._run_state(
            None, written
        )
        if due or state_expired or (watched_process and not watched_process.alive):
            self._search(written)

    def _search(self, written: float) -> None:
        run = self._run
        container = runtime.container_id(self._host, self._pod, self._container, run.log)
        process, sandbox = runtime.processes(self._pod, container)
        live = of_process(self.launch.component, process, SOURCE) if process else None
        run.searched, run.pauses = time.monotonic(), [] if live else run.pauses[1:]
        run.had_process |= bool(live)
        run.had_sandbox |= bool(sandbox)
        self._spec = self._spec or runtime.spec(self._host, container)
        self.launch = replace(
            live or self._without_process(container),
            run=run.name,
            run_state=RunState.RUNNING if live else self._run_state(sandbox, written),
            started=run.started,
            container=self._describe(sandbox),
        )

    def _run_state(self, sandbox: Process | None, written: float) -> RunState:
        """Returns the state of a container whose process was not found."""
        run = self._run
        if run.pauses:
            return RunState.RUNNING
        if sandbox:
            return RunState.DOWN
        if run.had_sandbox or time.time() - written > BACKLOG_SECONDS:
            return RunState.STOPPED
        return RunState.DOWN if run.had_process else RunState.RUNNING

    def _without_process(self, container: str) -> Launch:
        launch = replace(self.launch, process=None)
        if container and not (self._spec or self._asked_runtime or launch.environ):
            self._spec = runtime.spec_from_runtime(self._host, container, self._data_dirs())
            self._asked_runtime = True
        if not self._spec:
            return launch
        environ = variables(texts_at(self._spec, "process", "env"))
        arguments = tuple(texts_at(self._spec, "process", "args"))
        return replace(launch, arguments=arguments, environ=environ, unread=())

    def _describe(self, sandbox: Process | None) -> Container:
        namespaces = [
            text_at(entry, "type") for entry in list_at(self._spec, "linux", "namespaces")
        ]
        return Container(
            *containers.pod_env_file_and_restart(self.launch.component, self._pod.namespace),
            image=text_at(self._spec, "annotations", "io.kubernetes.cri.image-name"),
            pod=True,
            host_network=bool(namespaces) and "network" not in namespaces,
            sandbox=sandbox,
            mounts=runtime.mounts(self._host, self._pod, self._spec),
        )
