"""Holds bytes to be read again, or later: a little in memory, the rest in a nameless file."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, KeysView
from contextlib import contextmanager
from typing import IO

from nodeprobe.saved.streams import CHUNK_SIZE, stream_of

_IN_MEMORY = 1 << 20
_MAX_SIZE = 4 << 30
_BUFFER_SIZE = 4 << 20
_LINE_OVERHEAD = 64  # bytes that Python needs for a string

Piece = bytes | range  # the bytes, or their place in the file


class SpoolFull(Exception):
    def __str__(self) -> str:
        return "there is no room for a temporary file; set TMPDIR to a folder that has some"


def _room() -> int:
    """This may be a node, which must not be left with a full disk."""
    return min(_MAX_SIZE, shutil.disk_usage(tempfile.gettempdir()).free // 4)


@contextmanager
def temporary_copy(chunks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """A file that can seek. Raises SpoolFull."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY, buffering=0) as file:
        room = 0
        try:
            for chunk in chunks:
                size = file.tell() + len(chunk)
                is_too_large = size > _IN_MEMORY and size > (room := room or _room())
                if is_too_large or file.write(chunk) < len(chunk):
                    raise SpoolFull
        except OSError:
            raise SpoolFull from None
        yield file


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._held = 0
        self._limit = 0
        self.size = 0  # of the file; lower it to give up what was added since

    def add(self, pieces: list[Piece], data: bytes, share: float = 1) -> None:
        """Appends to `pieces`. Raises SpoolFull beyond that share of the room."""
        if self._held + len(data) <= _IN_MEMORY:
            self._held += len(data)
            pieces.append(data)
            return
        start = self.size
        self._write(data, share)
        if pieces and isinstance(last := pieces[-1], range) and last.stop == start:
            pieces[-1] = range(last.start, self.size)
        else:
            pieces.append(range(start, self.size))

    def _write(self, data: bytes, share: float) -> None:
        try:
            if not self._file:
                self._limit = _room()
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            fits = self.size + len(data) <= self._limit * share
            if not fits or os.pwrite(self._file.fileno(), data, self.size) < len(data):
                raise SpoolFull
        except OSError:
            raise SpoolFull from None
        self.size += len(data)

    def read(self, pieces: Iterable[Piece]) -> Iterator[bytes]:
        for piece in pieces:
            if isinstance(piece, bytes):
                yield piece
            elif self._file:
                for at in piece[::CHUNK_SIZE]:
                    yield os.pread(self._file.fileno(), min(CHUNK_SIZE, piece.stop - at), at)

    def close(self) -> None:
        if self._file:
            self._file.close()


class LineQueues:
    """Lines that wait in a spool, each under a key."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._pieces: dict[str, list[Piece]] = defaultdict(list)
        self._unwritten: dict[str, list[str]] = defaultdict(list)
        self._size = 0

    def keys(self) -> KeysView[str]:
        return self._pieces.keys()

    def add(self, key: str, line: str) -> None:
        """Raises SpoolFull."""
        self._unwritten[key].append(line)
        self._size += len(line) + _LINE_OVERHEAD
        if self._size > _BUFFER_SIZE:
            self.flush()

    def flush(self) -> None:
        """Call this after the last line. Raises SpoolFull."""
        for key, lines in self._unwritten.items():
            text = "\n".join(lines) + "\n"
            self._spool.add(self._pieces[key], text.encode(errors="replace"))
        self._unwritten.clear()
        self._size = 0

    def lines(self, key: str) -> Iterator[str]:
        stream = stream_of(self._spool.read(self._pieces.get(key, ())))
        return (line[:-1].decode() for line in stream)
