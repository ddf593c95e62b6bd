"""Reads one container's log from the engine, each line once, and notices if its stream stalls."""

import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, suppress
from typing import Any

from nodeprobe.formats.documents import dig, text_at
from nodeprobe.formats.frames import STAMP_LENGTH, BrokenStream, FramedLog, TtyLog
from nodeprobe.formats.stamps import seconds
from nodeprobe.sources.docker.engine import REQUEST_TIMEOUT, Engine, EngineError
from nodeprobe.sources.docker.position import LogPosition
from nodeprobe.sources.docker.stalls import Stalled, StallTimes
from nodeprobe.sources.docker.stream import ResponseStream
from nodeprobe.sources.limits import BACKLOG_BYTES, BACKLOG_LINES, BACKLOG_SECONDS, RUN_END_LINES
from nodeprobe.sources.pacing import ReadPacer
from nodeprobe.sources.watch import Watch

_LAST_ENTRIES = 4  # of which the very last may be an unfinished line


class UnreadableLog(Exception):
    """The engine sent an error in place of the log."""


class ContainerLog:
    """Reads yield batches of lines, some of them empty, and raise UnreadableLog or OSError."""

    def __init__(self, watch: Watch, container: str) -> None:
        self.details: Any = None  # the container's, as last inspected
        self.at_start = True  # it has not been read yet
        self._host = watch.host
        self._path = f"/containers/{container}/logs"
        self._times = StallTimes.within(watch.period)
        self._position = LogPosition()
        self._file_when_read: tuple[int, ...] | None = None
        self._stalled = False

    def backlog(self, engine: Engine) -> Iterator[list[str]]:
        kept: deque[str] = deque()
        size = 0
        for batch in self._batches(engine, {"tail": BACKLOG_LINES}):
            kept.extend(batch)
            size += sum(map(len, batch))
            while size > BACKLOG_BYTES:
                size -= len(kept.popleft())
        lines = list(kept)
        self._position.advance(lines)
        self.at_start = False
        first = bisect_right(lines, time.time() - BACKLOG_SECONDS, key=time_of)
        yield lines[min(first, max(0, len(lines) - RUN_END_LINES)) :]

    def rest(self, engine: Engine) -> Iterator[list[str]]:
        """Yields what has been written since the last read."""
        return self._unread(engine, None)

    def follow(self, engine: Engine, outdated: Callable[[], bool]) -> Iterator[list[str]]:
        """Yields that, and then each new line until the run ends or `outdated()` is true."""
        return self._unread(engine, outdated)

    def check_stall_is_over(self, engine: Engine) -> None:
        """After a stall, raises Stalled again unless a new stream delivers."""
        if self._stalled:
            with suppress(EngineError), self._open(engine, {"follow": 1, "tail": 1}) as stream:
                self._await_data(stream)
            self._stalled = False

    def _unread(self, engine: Engine, outdated: Callable[[], bool] | None) -> Iterator[list[str]]:
        position = self._position
        queries, unread = position.queries(), position.unread_filter()
        for query in queries:
            gap_possible = query is not queries[-1]
            with closing(self._batches(engine, query, outdated)) as batches:
                for batch in batches:
                    if gap_possible and batch:
                        if not position.has_read(batch[0]):
                            break
                        gap_possible = False
                    position.advance(lines := unread(batch))
                    self.at_start = False
                    yield lines
                else:
                    return

    def _batches(
        self,
        engine: Engine,
        query: Mapping[str, object],
        outdated: Callable[[], bool] | None = None,
    ) -> Generator[list[str], None, None]:
        """With `outdated`, it follows the log."""
        log, pacer = self._parser(), ReadPacer()
        with self._open(engine, {**query, "follow": int(bool(outdated))}) as stream:
            if outdated and outdated():
                return
            yield []  # the engine has accepted the request
            while not log.error:
                while outdated and not stream.wait(self._times.silence):
                    if outdated():  # the container has exited, but its stream has not ended
                        return
                    if self._has_unread_lines(engine):
                        self._await_data(stream)
                if (data := stream.read(REQUEST_TIMEOUT)) is None:
                    break
                if lines := log.feed(data):
                    yield lines
                pacer.after_read(len(data))
        if not (log.error or stream.complete):
            raise BrokenStream("it closed the connection in the middle of a log")
        if lines := log.flush():
            yield lines
        if log.error:
            raise UnreadableLog(log.error)

    def _has_unread_lines(self, engine: Engine) -> bool:
        """Asks the engine, unless the log's own file is as it was at the last answer."""
        status = self._host.stat(text_at(self.details, "LogPath"))
        file = (status.st_ino, status.st_size, status.st_mtime_ns) if status else None
        if file and file == self._file_when_read:
            return False
        log = self._parser()
        with self._open(engine, {"tail": _LAST_ENTRIES}) as stream:
            while (data := stream.read(REQUEST_TIMEOUT)) is not None:
                if not all(map(self._position.has_read, log.feed(data))):
                    return True
        self._file_when_read = file if stream.complete else None
        return False

    def _await_data(self, stream: ResponseStream) -> None:
        if not stream.wait(self._times.grace):
            self._stalled = True
            name = text_at(self.details, "Name").lstrip("/")
            raise Stalled(f"its stream of the log of {name} has stalled")

    def _open(
        self, engine: Engine, query: Mapping[str, object]
    ) -> AbstractContextManager[ResponseStream]:
        return engine.stream(self._path, {"stdout": 1, "stderr": 1, "timestamps": 1, **query})

    def _parser(self) -> FramedLog | TtyLog:
        return TtyLog() if dig(self.details, "Config", "Tty") else FramedLog()


def time_of(line: str) -> float:
    return seconds(line[: STAMP_LENGTH - 1]) or 0
