"""Waits until a file is written, a folder's entries change, or a process exits."""

import ctypes
import os
import posixpath
import select
import struct
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import PurePosixPath

import psutil

from nodeprobe.sources.watch import Watch

_IN_MODIFY = 0x2
_ENTRY_EVENTS = 0xFC4  # attributes, moves, creations and deletions
_FILE_EVENTS = _ENTRY_EVENTS | _IN_MODIFY
_IN_DONT_FOLLOW = 0x2000000
_SELF_EVENTS = 0xC00  # it is itself moved or deleted
_EVENT = struct.Struct("iIII")  # watch, mask, cookie, and the length of the name after it
_PIDFD_OPEN = 434  # not every build of Python has os.pidfd_open
_POLL_SECONDS = 1.0  # when inotify is unavailable: pods often use up its instances
_MIN_SLEEP = 0.02
MAX_SLEEP = 60.0  # inotify misses new mounts, and writes from other machines

_libc = ctypes.CDLL(None)


class ChangeWaiter:
    def __init__(self, watch: Watch, inotify: int, stopped: int) -> None:
        # After a wait: the files that were written, if nothing else happened. Otherwise empty.
        self.written: set[str] = set()
        self.saw_nothing = False  # it timed out, and would have seen any change or exit
        self._watch = watch
        self._inotify = inotify
        self._stopped = stopped
        self._watches: dict[str, int] = {}
        self._parents: set[int] = set()
        self._files: dict[str, str] = {}  # the path to report, by the open file's name in /proc
        self._wanted: tuple[Sequence[str], Mapping[int, str] | None] = ((), None)
        self._renewed = 0.0
        self._woken = 0.0
        self._wake_up = int(_libc.eventfd(0, os.O_CLOEXEC | os.O_NONBLOCK))
        self._closing = threading.Lock()

    def wake(self) -> None:
        """Ends the present wait, or else the next. Any thread may call it, even after `close`."""
        with self._closing:
            if self._wake_up >= 0:
                os.write(self._wake_up, struct.pack("Q", 1))

    def close(self) -> None:
        with self._closing:
            os.close(self._wake_up)
            self._wake_up = -1

    def wait(
        self,
        paths: Sequence[str],
        timeout: float = MAX_SLEEP,
        pids: Sequence[int] = (),
        files: Mapping[int, str] | None = None,
    ) -> bool:
        """Returns False on shutdown. For a missing path, watches its nearest existing folder.

        `files` are descriptors, each with the path to report when it is written, wherever it is.
        """
        if self._inotify < 0:
            return self._watch.keep_running_after(min(timeout, _POLL_SECONDS))
        if not (self.written or self.saw_nothing) or (paths, files) != self._wanted:
            self._wanted = paths[:], files
            self._files = {f"/proc/self/fd/{n}": path for n, path in (files or {}).items()}
            # What changed before a watch began gave no event, so the caller must read first.
            if self._renew(paths):
                self.written, self.saw_nothing = set(), False
                return self._watch.keep_running_after()
        complete = -1 not in self._watches.values() and -1 not in self._parents
        ready = self._block(timeout if complete else min(timeout, _POLL_SECONDS), pids)
        # The first write is read at once; those that follow it closely are read together.
        keep_running = self._watch.keep_running_after(
            max(0, self._woken + _MIN_SLEEP - time.monotonic())
        )
        self._woken = time.monotonic()
        self.written = self._written_only() if self._inotify in (ready or ()) else set()
        self.saw_nothing = ready == []
        if ready and self._wake_up in ready:
            os.read(self._wake_up, 8)
            self.written = set()
        if not complete or self._woken - self._renewed > MAX_SLEEP:
            self.written, self.saw_nothing = set(), False
        return keep_running

    def _renew(self, paths: Sequence[str]) -> bool:
        """Updates the watches. Returns True if any is new."""
        before, parents = set(self._watches.values()), self._parents
        located = {path: self._locate(path) for path in paths}
        self._watches = {
            path: self._add(place, _ENTRY_EVENTS if os.path.isdir(place) else _FILE_EVENTS)
            for path, place in located.items()
        } | {name: self._add(name, _FILE_EVENTS) for name in self._files}
        self._renewed = time.monotonic()
        if (after := set(self._watches.values())) != before or -1 in parents:
            # A file gets no event when a folder or link further up its path is replaced.
            above = self._locate_parents(paths) - set(located.values())
            self._parents = {self._add(place, _SELF_EVENTS | _IN_DONT_FOLLOW) for place in above}
        for stale in (before | parents) - {-1, *after, *self._parents}:
            _libc.inotify_rm_watch(self._inotify, stale)
        return bool((after - before | self._parents - parents) - {-1})

    def _locate(self, path: str) -> str:
        while not (located := self._watch.host.locate(path)) and path.strip("/"):
            path = posixpath.dirname(path.rstrip("/"))
        return located

    def _locate_parents(self, paths: Sequence[str]) -> set[str]:
        """Returns the places of the folders and links on the way to `paths`."""
        parents = {parent for path in paths for parent in PurePosixPath(path).parents[:-1]}
        places = (
            posixpath.join(folder, parent.name)
            for parent in parents
            if (folder := self._watch.host.locate(str(parent.parent)))
        )
        # A folder that may be entered but not listed cannot be watched.
        return {place for place in places if os.path.islink(place) or os.access(place, os.R_OK)}

    def _add(self, place: str, mask: int) -> int:
        return int(_libc.inotify_add_watch(self._inotify, os.fsencode(place), mask))

    def _block(self, timeout: float, pids: Sequence[int]) -> list[int] | None:
        """Returns the descriptors that are ready. None: none is, but a process may have exited."""
        # Before Linux 5.3 there is no pidfd, and an exit is noticed only at the timeout.
        exits = {_libc.syscall(_PIDFD_OPEN, pid, 0) for pid in pids} - {-1}
        if len(exits) < len(pids) and not all(map(psutil.pid_exists, pids)):
            timeout = 0
        poll = select.poll()
        for descriptor in (self._inotify, self._stopped, self._wake_up, *exits):
            poll.register(descriptor, select.POLLIN)
        try:
            ready = [descriptor for descriptor, _ in poll.poll(1000 * timeout)]
            return ready if ready or len(exits) == len(pids) else None
        finally:
            for descriptor in exits:
                os.close(descriptor)

    def _written_only(self) -> set[str]:
        """Returns the paths that were written, or an empty set if any other event occurred."""
        events, at, written = b"", 0, set()
        with suppress(BlockingIOError):
            events = os.read(self._inotify, 65536)
        while at < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, at)
            if mask != _IN_MODIFY:
                return set()
            written.add(watch)
            at += _EVENT.size + length
        paths = (path for path, watch in self._watches.items() if watch in written)
        return {self._files.get(path, path) for path in paths}


@contextmanager
def changes(watch: Watch) -> Iterator[ChangeWaiter]:
    stopped, stop = os.pipe()
    inotify = _libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK) if watch.follow else -1
    try:
        with (
            watch.interruptible(lambda: os.write(stop, b".")),
            closing(ChangeWaiter(watch, inotify, stopped)) as waiter,
        ):
            yield waiter
    finally:
        for descriptor in {stopped, stop, inotify} - {-1}:
            os.close(descriptor)
