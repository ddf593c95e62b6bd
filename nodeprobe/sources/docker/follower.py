"""Follows one container: its settings, its log, and how each of its runs ends."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

from nodeprobe.components.rancher import SHARE_MNT
from nodeprobe.errors import why_unreadable
from nodeprobe.formats.documents import dig, text_at
from nodeprobe.formats.stamps import seconds
from nodeprobe.model.component_state import RunState
from nodeprobe.model.observations import Change, Lines, Reach, RunEvent
from nodeprobe.sources.docker import inspection
from nodeprobe.sources.docker.container_log import ContainerLog, UnreadableLog, time_of
from nodeprobe.sources.docker.engine import Engine, EngineError
from nodeprobe.sources.docker.inspection import SOURCE
from nodeprobe.sources.launch import Launch
from nodeprobe.sources.limits import MAX_FAILURE_AGE
from nodeprobe.sources.watch import Watch

_NEW_SECONDS = 60
_REMOVED_STATUSES = (404, 409)
_POD_RESTARTS = "annotation.io.kubernetes.container.restartCount"


class Follower:
    """Follows one container. Kept across reconnections, so that it resumes at the last line."""

    def __init__(self, watch: Watch, container: str, component: str) -> None:
        self.container = container
        self.component = component
        self.launch: Launch | None = None
        self.sandbox = ""  # the container whose network it uses
        self._watch = watch
        self._details: Any = None
        self._previous_run = f"{container[:12]}@earlier"
        self._ended_run = ""
        self._log = ContainerLog(watch, container)
        self._unreadable = False

    @property
    def is_running(self) -> bool:
        return inspection.is_running(self._details)

    @property
    def has_unread_backlog(self) -> bool:
        """True for an old container whose existing lines have not been read yet."""
        created = seconds(text_at(self._details, "Created")) or 0
        return self._log.at_start and time.time() - created > _NEW_SECONDS

    def is_replaced_by(self, other: "Follower") -> bool:
        """True if this container has exited and `other` is a later start of its component."""
        exited = text_at(self._details, "State", "Status") == "exited"
        started, later = ((one.launch and one.launch.started) or 0 for one in (self, other))
        return exited and self.component == other.component and started < later

    def refresh(self, engine: Engine) -> bool:
        """Inspects the container and reports its state. Returns False if it was removed."""
        if not (details := engine.inspect(self.container)):
            return False
        if self.launch is None and "--only-write-certs" in details.get("Args", ()):
            self.component = SHARE_MNT.name
        self.sandbox = shared = inspection.shared_network(details)
        launch = inspection.launch_of(self.component, details, shared and engine.inspect(shared))
        if self.launch and self.launch.run != launch.run:
            self._previous_run = self.launch.run
        self._details, self.launch = details, launch
        self._log.details = details
        self._watch.inventory.report(launch, self.container)
        return True

    def catch_up(self, engine: Engine) -> None:
        """Emits the lines written while the container was not being followed."""
        assert self.launch
        ended = inspection.finished(self._details) or 0
        if self.launch.run_state is RunState.STOPPED and time.time() - ended > MAX_FAILURE_AGE:
            return
        read = self._log.backlog if self._log.at_start else self._log.rest
        self._relay(read(engine), backlog=True)
        self._report_exit()

    def follow(self, engine: Engine, outdated: Callable[[], bool]) -> None:
        """Emits lines until the run ends, or is silent and `outdated()`. Raises Stalled."""
        self._relay(self._log.follow(engine, outdated), backlog=False)

    def check_stall_is_over(self, engine: Engine) -> None:
        self._log.check_stall_is_over(engine)

    def finish(self, engine: Engine) -> None:
        """Emits the last lines of a run, which a followed stream may end without."""
        if not self.has_unread_backlog:
            self._relay(self._log.rest(engine), backlog=False)
            self._report_exit()

    def _report_exit(self) -> None:
        launch, details = self.launch, self._details
        if not launch or launch.run_state is RunState.RUNNING or launch.run == self._ended_run:
            return
        self._ended_run = launch.run
        code, restarts = dig(details, "State", "ExitCode"), dig(details, "RestartCount") or 0
        failed = launch.run_state is RunState.DOWN and (code or self.component != SHARE_MNT.name)
        ended = inspection.finished(details) or time.time()
        if attempt := text_at(details, "Config", "Labels", _POD_RESTARTS):
            restarts = int(attempt) if attempt.isdecimal() else 0
        self._watch.emit(
            RunEvent(self.component, launch.run, Change.STARTED, launch.started or ended)
        )
        change = Change.FAILED if failed else Change.STOPPED
        oom = bool(dig(details, "State", "OOMKilled"))
        self._watch.emit(RunEvent(self.component, launch.run, change, ended, code, restarts, oom))

    def forget(self) -> None:
        self._watch.inventory.forget(self.component, SOURCE, self.container)
        if self._unreadable:
            self._watch.status(f"{SOURCE}:{self.component}", Reach.ABSENT)

    def _relay(self, batches: Iterator[list[str]], backlog: bool) -> None:
        try:
            for lines in batches:
                self._set_unreadable("")
                self._send(lines, backlog)
        except UnreadableLog as error:
            self._set_unreadable(str(error))
        except EngineError as error:
            if error.status not in _REMOVED_STATUSES:
                self._set_unreadable(why_unreadable(error))

    def _set_unreadable(self, reason: str) -> None:
        if reason or self._unreadable:
            driver = text_at(self._details, "HostConfig", "LogConfig", "Type")
            detail = reason and f"its log (driver {driver}) cannot be read: {reason}"
            reach = Reach.UNREADABLE if reason else Reach.WATCHING
            self._watch.status(f"{SOURCE}:{self.component}", reach, detail, [self.component])
        self._unreadable = bool(reason)

    def _send(self, lines: list[str], backlog: bool) -> None:
        assert self.launch
        # While it runs, FinishedAt is the end of the run before.
        running = self.launch.run_state is RunState.RUNNING
        boundary = inspection.finished(self._details) if running else None
        earlier = bisect_right(lines, boundary, key=time_of) if boundary else 0
        if earlier:
            self._watch.emit(Lines(self.component, self._previous_run, lines[:earlier], backlog))
        if lines := lines[earlier:]:
            self._watch.emit(Lines(self.component, self.launch.run, lines, backlog))
