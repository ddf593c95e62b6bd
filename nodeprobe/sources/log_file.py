"""One open log file, and how far it has been read. It stays the same file when it is renamed."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from nodeprobe.formats.lines import MAX_LINE, LineBuffer
from nodeprobe.sources import procfs
from nodeprobe.sources.limits import BACKLOG_BYTES

READ_SIZE = 1 << 17
MARK_SIZE = 1024  # enough to hold a line's timestamp, where the rest of each line is the same
_MAX_SEARCH = 64 << 20  # for the start of the backlog, past lines that will be cut
_WRITER_SEARCH_INTERVAL = 50.0


class OpenLog:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.status = os.fstat(descriptor)
        self.buffer = LineBuffer()
        self.offset = 0
        # Its first bytes, and those before the offset: if either changes, it was truncated.
        self.head = self.mark = b""
        self._read_at = time.monotonic()
        self._next_writer_search = 0.0

    @property
    def idle(self) -> float:
        """Seconds since it last had new bytes."""
        return time.monotonic() - self._read_at

    @property
    def location(self) -> str:
        """Its present path in this process's view, or its last one if it has been deleted."""
        return os.readlink(f"/proc/self/fd/{self.descriptor}").removesuffix(" (deleted)")

    def first_bytes(self) -> bytes:
        return os.pread(self.descriptor, MARK_SIZE, 0)

    def refresh(self) -> None:
        self.status = os.fstat(self.descriptor)

    def was_truncated(self) -> bool:
        mark = os.pread(self.descriptor, len(self.mark), self.offset - len(self.mark))
        return mark != self.mark or not self.first_bytes().startswith(self.head)

    def became_copy_of(self, log: "OpenLog") -> bool:
        if self.mark and not self.was_truncated():
            return False
        ours, theirs = self.first_bytes(), log.head or log.first_bytes()
        return bool(ours and theirs) and (ours.startswith(theirs) or theirs.startswith(ours))

    def last_lines(self, count: int, finished: bool) -> tuple[list[str], bool]:
        """Reads to the end. Returns up to `count` lines, and whether they are all that it holds."""
        self._seek_to_last(count)
        first = 1 if self.offset else 0  # the first may be only the end of a line
        lines = [line for batch in self.read() for line in batch]
        lines += self.buffer.flush() if finished else ()
        first = max(first, len(lines) - count)
        return lines[first:], not first

    def rewind(self) -> None:
        self.offset, self.head, self.mark = 0, b"", b""

    def is_abandoned(self) -> bool:
        """True if it has been deleted and nothing can write to it any more."""
        if self.status.st_nlink or time.monotonic() < self._next_writer_search:
            return False
        self._next_writer_search = time.monotonic() + _WRITER_SEARCH_INTERVAL
        return not procfs.has_writer(self.status)

    def read(self) -> Iterator[list[str]]:
        """Yields lines up to its size at the last refresh, so that a busy file starves no other."""
        if not self.offset:
            # A writer that does not append leaves a hole of zeros after a truncation.
            with suppress(OSError):
                self.offset = os.lseek(self.descriptor, 0, os.SEEK_DATA)
        while self.offset < self.status.st_size:
            if len(self.head) < MARK_SIZE and (head := self.first_bytes()).startswith(self.head):
                self.head = head
            # It may be truncated between any two reads, so each reads the mark again.
            known, wanted = len(self.mark), min(READ_SIZE, self.status.st_size - self.offset)
            data = os.pread(self.descriptor, known + wanted, self.offset - known)
            if len(data) <= known or not data.startswith(self.mark):
                return
            self.offset += len(data) - known
            self.mark, self._read_at = data[-MARK_SIZE:], time.monotonic()
            yield self.buffer.feed(data[known:].lstrip(b"\0"))

    def close(self) -> None:
        os.close(self.descriptor)

    def _seek_to_last(self, lines: int) -> None:
        """Moves to somewhere before its last `lines` lines, or as many as a backlog may hold."""
        end = self.offset = self.status.st_size
        size = unbroken = 0
        while (
            self.offset and lines >= 0 and size < BACKLOG_BYTES and end - self.offset < _MAX_SEARCH
        ):
            length = min(self.offset, READ_SIZE)
            self.offset -= length
            newlines = os.pread(self.descriptor, length, self.offset).count(b"\n")
            lines -= newlines
            unbroken = 0 if newlines else unbroken + length
            size += length if unbroken <= MAX_LINE else 0
