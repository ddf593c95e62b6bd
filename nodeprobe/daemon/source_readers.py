"""A worker for each source."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from nodeprobe import sources
from nodeprobe.config import Config
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.worker import OnFailure, Worker
from nodeprobe.errors import why_failed
from nodeprobe.model.files import Files
from nodeprobe.model.observations import Lines, Observation, Reach, SourceStatus

_MAX_LINES = 500  # in one call, so that the loop's turn is never far off
_LINE_OVERHEAD = 60


class SourceReaders:
    """`observe` is called on the loop's thread, and not after `stop`."""

    def __init__(
        self,
        config: Config,
        inbox: Inbox,
        observe: Callable[[Observation], None],
        failed: OnFailure,
        *,
        follow: bool = True,
    ) -> None:
        """Without `follow`, each source is read once."""
        self.names = tuple(sources.SOURCES)
        self.reading = list(self.names)  # those that have not ended
        self._inbox, self._observe, self._failed = inbox, observe, failed
        self._stop = threading.Event()
        self._watch = sources.Watch(config, self._emit, self._stop, follow=follow)
        self._readers: dict[str, Worker] = {}

    @property
    def host_files(self) -> Files:
        return self._watch.host

    def start(self) -> None:
        for name in self.names:
            if error := self._reader(name).submit(partial(self._read, name), f"{name} source"):
                self._observe(SourceStatus(name, Reach.UNREADABLE, why_failed(error)))
                self._note_end(name)

    def stop(self) -> None:
        self._stop.set()
        sources.close_children()

    def reread(self, done: Callable[[], None]) -> None:
        """`done` is called after whatever has changed has been observed, or the reading failed."""

        def read() -> None:
            try:
                sources.reread(self._watch)
            finally:
                self._put(done)

        if self._reader("settings").submit(read, "reading of settings"):
            done()

    def _reader(self, name: str) -> Worker:
        if name not in self._readers:  # it waits for room in the inbox, which the loop must not
            self._readers[name] = Worker(name, self._failed, may_run_inline=False)
        return self._readers[name]

    def _read(self, name: str) -> None:
        if self._stop.is_set():
            return
        try:
            sources.SOURCES[name](self._watch)
        except Exception as error:
            self._watch.status(name, Reach.UNREADABLE, why_failed(error))
            raise
        finally:
            self._put(partial(self._note_end, name))

    def _note_end(self, name: str) -> None:
        if name in self.reading:
            self.reading.remove(name)

    def _emit(self, observation: Observation) -> None:
        if not isinstance(observation, Lines):
            self._put(partial(self._observe, observation))
            return
        for part in _parts(observation):
            size = sum(map(len, part.texts)) + _LINE_OVERHEAD * len(part.texts)
            self._put(partial(self._observe, part), size)

    def _put(self, call: Callable[[], None], size: int = 0) -> None:
        def unless_stopped() -> None:
            if not self._stop.is_set():
                call()

        self._inbox.put(unless_stopped, size)


def _parts(lines: Lines) -> Iterator[Lines]:
    if lines.backlog or len(lines.texts) <= _MAX_LINES:  # a backlog is dated as a whole
        yield lines
        return
    for start in range(0, len(lines.texts), _MAX_LINES):
        yield replace(lines, texts=lines.texts[start : start + _MAX_LINES])
