"""Follows one container of a pod through its restarts. Each restart has its own log file."""

import re
import time
from dataclasses import dataclass, field

from nodeprobe.formats.cri import CriLines
from nodeprobe.formats.stamps import seconds
from nodeprobe.model.component_state import RunState
from nodeprobe.model.observations import Change, Lines, RunEvent
from nodeprobe.sources import procfs
from nodeprobe.sources.limits import BACKLOG_SECONDS
from nodeprobe.sources.pods.discovery import Discovery
from nodeprobe.sources.pods.runtime import Pod
from nodeprobe.sources.tail import Tail
from nodeprobe.sources.watch import Watch

_LOG_NAME = re.compile(r"([0-9]{1,9})\.log")


@dataclass(slots=True)
class _Attempt:
    tail: Tail
    number: int
    run: str
    lines: CriLines = field(default_factory=CriLines)
    ended: bool = False

    @property
    def started(self) -> float:
        return seconds(self.tail.head(64).partition(" ")[0]) or self.tail.written


class PodContainer:
    def __init__(self, watch: Watch, folder: str, pod: Pod, name: str, component: str) -> None:
        self.folder = folder
        self.component = component
        self.discovery = Discovery(watch.host, pod, name, component, watch.programs.data_dirs)
        self._watch = watch
        self._uid = pod.uid
        self._attempt: _Attempt | None = None

    @property
    def paths(self) -> list[str]:
        return [self.folder, self._attempt.tail.path] if self._attempt else [self.folder]

    @property
    def descriptors(self) -> list[int]:
        return self._attempt.tail.descriptors if self._attempt else []

    def read(self) -> None:
        """Emits new lines and restarts. Raises OSError."""
        host, attempt = self._watch.host, self._attempt
        numbers = sorted(
            int(found[1])
            for found in map(_LOG_NAME.fullmatch, host.list_folder(self.folder))
            # Under Docker they are links to logs that the engine's API serves.
            if found and not host.link(f"{self.folder}/{found[0]}")
        )
        self.read_new_lines()
        # The run before the latest shows why it restarted.
        if newer := [n for n in numbers if not attempt or n > attempt.number][-2:]:
            self._begin(newer)

    def close(self) -> None:
        if self._attempt:
            self._attempt.tail.close()

    def read_new_lines(self) -> None:
        """Emits those of the present run. Raises OSError."""
        if not (attempt := self._attempt):
            return
        self.discovery.update(attempt.tail.written)
        self._watch.inventory.report(self.discovery.launch, self.folder)
        try:
            for records in attempt.tail.read():
                self._send(attempt, attempt.lines.feed(records), backlog=False)
        except FileNotFoundError:
            pass  # kubelet is rotating it, or has collected it
        if self.discovery.launch.run_state is RunState.DOWN:
            self._end(attempt)

    def _begin(self, numbers: list[int]) -> None:
        watch, before = self._watch, self._attempt
        attempts = [
            _Attempt(Tail(watch.host, f"{self.folder}/{n}.log"), n, f"{self._uid}/{n}")
            for n in numbers
        ]
        try:
            records = [attempt.tail.backlog() for attempt in attempts]
            latest = self._attempt = attempts[-1]
            path, written = latest.tail.path, latest.tail.written
            self.discovery.begin(latest.run, path, latest.started, written, retry=watch.follow)
            watch.inventory.report(self.discovery.launch, self.folder)
            if before:
                self._end(before)
            for attempt, backlog in zip(attempts, records, strict=True):
                if attempt is latest or time.time() - attempt.tail.written < BACKLOG_SECONDS:
                    self._replay(attempt, backlog)
        finally:
            for attempt in filter(None, (before, *attempts)):
                if attempt is not self._attempt:
                    attempt.tail.close()

    def _replay(self, attempt: _Attempt, records: list[str]) -> None:
        self._watch.emit(RunEvent(self.component, attempt.run, Change.STARTED, attempt.started))
        self._send(attempt, attempt.lines.feed(records), backlog=True)
        if attempt is not self._attempt or self.discovery.launch.run_state is RunState.DOWN:
            self._end(attempt)
        elif not self._watch.follow:
            self._flush(attempt)

    def _end(self, attempt: _Attempt) -> None:
        if attempt.ended:
            return
        attempt.ended = True
        self._flush(attempt)
        ended = attempt.tail.written
        change = Change.FAILED if ended > procfs.wall_time(0) else Change.STOPPED  # by a reboot
        self._watch.emit(RunEvent(self.component, attempt.run, change, ended, None, attempt.number))

    def _flush(self, attempt: _Attempt) -> None:
        rest = attempt.lines.feed(attempt.tail.flush()) + attempt.lines.flush()
        self._send(attempt, rest, backlog=True)

    def _send(self, attempt: _Attempt, lines: list[str], backlog: bool) -> None:
        if lines:
            self._watch.emit(Lines(self.component, attempt.run, lines, backlog))
