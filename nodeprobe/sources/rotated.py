"""Finds what rotation took from a log before it was read, in the copies beside it.

Copies are told apart by their first bytes, since names shift and compression makes a new file.
"""

import gzip
import os
import posixpath
import re
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import BufferedIOBase

from nodeprobe.formats.lines import LineBuffer
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.log_file import MARK_SIZE, READ_SIZE, OpenLog

_MAX_COPIES = 64
_CLOCK_SLACK = 2.0  # a file's times come from a coarser clock
_DAMAGED = (OSError, EOFError, zlib.error)
_DATE = r"\d{4}-?\d\d-?\d\d[\dTZ.:_+-]*"
_SUFFIX = rf"(?:[._-](?P<date>{_DATE})|[._-](?P<number>\d+)|\.old|\.bak)"


@dataclass(frozen=True, slots=True)
class _Copy:
    content: BufferedIOBase
    status: os.stat_result
    head: bytes
    age_order: tuple[str, int, int, int]


class RotatedCopies:
    """Of one log: logrotate's NAME.1 and NAME-DATE, kubelet's NAME.DATE, lumberjack's STEM-DATE."""

    def __init__(self) -> None:
        self._folder = ""
        self._names: list[re.Pattern[str]] = []
        self._read: deque[bytes] = deque(maxlen=2 * _MAX_COPIES)  # the first bytes of each
        # The last two: a copy that is renamed during one search is found by the next.
        self._searches = deque([time.time()], maxlen=2)

    def begin(self, log: OpenLog) -> OpenLog | None:
        """Returns the file that came just before `log`, unless that has been compressed.

        No present copy counts as unread later, even when compression makes it look new.
        """
        self._folder, name = posixpath.split(log.location)
        stem, extension = map(re.escape, posixpath.splitext(name))
        self._names = [
            re.compile(rf"{stem}{extension}{_SUFFIX}"),
            # Not STEM-1.log, which is more often the log of another instance.
            re.compile(rf"{stem}(?![_-]\d{{1,7}}\.){_SUFFIX}{extension}"),
        ]
        self._searches.extend([time.time()] * 2)
        with ExitStack() as opened:
            copies = self._open_all([self._folder], 0, opened)
            self._read.extend(copy.head for copy in copies)
            head = log.first_bytes()
            earlier = [copy for copy in copies if copy.head and not head.startswith(copy.head)]
            if earlier and not isinstance(earlier[-1].content, gzip.GzipFile):
                return OpenLog(os.dup(earlier[-1].content.fileno()))
            return None

    def note_read(self, head: bytes) -> None:
        if head not in self._read:
            self._read.append(head)

    def unread(
        self, held: list[OpenLog], current: OpenLog | None, truncated: OpenLog | None
    ) -> Iterator[list[str] | OpenLog]:
        """Yields what was missed, oldest first: a file that may still grow, or else its lines.

        `held` are already open. The copy of `truncated` is read from where the reading stopped.
        """
        folders = {self._folder, *(posixpath.dirname(log.location) for log in held)}
        since = min(*self._searches, now := time.time()) - _CLOCK_SLACK
        self._searches.append(now)
        if truncated:
            self.note_read(truncated.head)
        with ExitStack() as opened:
            copies = self._open_all(folders, since, opened)
            known = [*self._read, *(log.first_bytes() for log in held)]
            for copy in copies:
                if current and _is_rotated(current, copy):
                    return  # what follows is newer, and is for the next search
                if any(os.path.samestat(copy.status, log.status) for log in held):
                    continue
                if truncated and _seek_to_unread(copy, truncated):
                    yield from self._rest(copy, truncated.buffer)
                    truncated = None
                elif copy.head and any(head.startswith(copy.head) for head in known):
                    continue
                elif isinstance(copy.content, gzip.GzipFile):
                    copy.content.rewind()
                    yield from self._rest(copy, LineBuffer())
                else:
                    yield OpenLog(os.dup(copy.content.fileno()))

    def _rest(self, copy: _Copy, buffer: LineBuffer) -> Iterator[list[str]]:
        self.note_read(copy.head)
        with suppress(*_DAMAGED):
            while data := copy.content.read1(READ_SIZE):
                yield buffer.feed(data.lstrip(b"\0"))
        yield buffer.flush()

    def _open_all(self, folders: Iterable[str], since: float, opened: ExitStack) -> list[_Copy]:
        """Opens them before any is read, since reading may take longer than the next rotation."""
        copies = []
        for root in map(Root, folders):
            names = {name.removesuffix(".gz") for name in root.names("/")}
            found = {name: parts for name in names if (parts := self._match(name))}
            dated = sorted((_modified(root, name), name) for name in found)[-_MAX_COPIES:]
            for name in (name for modified, name in dated if modified >= since):
                # While both exist, the compressed one is still being written.
                for each in (name, f"{name}.gz"):
                    with suppress(*_DAMAGED):
                        copies.append(_open(root, each, found[name], opened))
                        break
        return sorted(copies, key=lambda copy: copy.age_order)

    def _match(self, name: str) -> re.Match[str] | None:
        return next(filter(None, (pattern.fullmatch(name) for pattern in self._names)), None)


def _modified(root: Root, name: str) -> float:
    status = root.stat(name) or root.stat(f"{name}.gz")
    return status.st_mtime if status else -1


def _open(root: Root, name: str, parts: re.Match[str], opened: ExitStack) -> _Copy:
    content: BufferedIOBase = opened.enter_context(os.fdopen(root.open(name), "rb"))
    status = os.fstat(content.fileno())
    if name.endswith(".gz"):
        content = opened.enter_context(gzip.GzipFile(fileobj=content))
    # A date comes first: kubelet and lumberjack give a file a new time when they compress it.
    date, number = parts["date"] or "", int(parts["number"] or 0)
    order = (date, status.st_mtime_ns, status.st_ctime_ns, -number)
    return _Copy(content, status, content.read(MARK_SIZE), order)


def _is_rotated(log: OpenLog, copy: _Copy) -> bool:
    """True if `log` has become that copy since it was opened."""
    if os.fstat(log.descriptor).st_nlink:
        return os.path.samestat(copy.status, log.status)
    return bool(copy.head) and copy.head == log.first_bytes()


def _seek_to_unread(copy: _Copy, log: OpenLog) -> bool:
    """If it is a copy of `log`, moves to where the reading of that stopped and returns True."""
    if log.mark and copy.head.startswith(log.head):
        with suppress(*_DAMAGED):
            copy.content.seek(log.offset - len(log.mark))
            return copy.content.read(len(log.mark)) == log.mark
    return False
