"""Reads a tar archive from a stream, and goes on after a damaged header."""

import io
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from nodeprobe.saved.archives.members import (
    CUT_SHORT,
    LONG_NAME,
    Damage,
    Member,
    Refused,
    check_count,
    check_name,
)
from nodeprobe.saved.streams import CHUNK_SIZE, is_zeros

_MAX_HEADER = 64 << 10  # a long name, or pax attributes
_MAX_HEADERS = 1 << 20  # all of one member's, which include the map of a sparse file
_DAMAGED_HEADER = Damage("a tar header is damaged, so its member was passed over")


class _Source:
    """A stream as tarfile wants it. tarfile reads a header of any size into memory."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._position, self._returned = stream, 0, b""
        self.allowance: int | None = None  # while headers are read, the bytes they may still take
        self.last = b""  # what tarfile read last
        self.has_ended = False

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a member's size is wrong")
        while position > self._position and self._take(min(position - self._position, CHUNK_SIZE)):
            pass

    def read(self, size: int) -> bytes:
        if size < 0:
            raise tarfile.ReadError("a member's size is wrong")
        if self.allowance is not None:
            self.allowance -= size
            if size > _MAX_HEADER:
                raise Refused(f"{LONG_NAME}, or its attributes than 64 KiB")
            if self.allowance < 0:
                raise Refused("a member's headers and sparse map are larger than 1 MiB")
        self.last = self._take(size)
        return self.last

    def _take(self, size: int) -> bytes:
        data, self._returned = self._returned[:size], self._returned[size:]
        data += self._stream.read(size - len(data))
        self._position += len(data)
        self.has_ended = len(data) < size
        return data

    def skip_to_header(self) -> tuple[bool, bool]:
        """Whether there is one, and whether anything but zeros came before it."""
        self.seek(self._position + -self._position % tarfile.BLOCKSIZE)
        has_lost = False
        while chunk := self._take(CHUNK_SIZE):
            for at in range(0, 0 if is_zeros(chunk) else len(chunk), tarfile.BLOCKSIZE):
                block = chunk[at : at + tarfile.BLOCKSIZE]
                with suppress(tarfile.HeaderError):
                    tarfile.TarInfo.frombuf(block, "utf-8", "replace")
                    self._returned = chunk[at:] + self._returned
                    self._position -= len(chunk) - at
                    return True, has_lost
                has_lost |= not is_zeros(block)
        return False, has_lost


def members(stream: io.BufferedIOBase) -> Iterator[Member | Damage]:
    """Reads to the stream's end: a compressor's checksum is there, or another archive."""
    source, numbers = _Source(stream), count(1)
    while True:
        try:
            yield from _run_of_members(source, numbers)
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
            is_damaged = True
        else:  # tarfile takes a bad header for the end, which is a block of zeros
            is_damaged = not is_zeros(source.last)
        if source.has_ended:
            raise EOFError(CUT_SHORT)
        has_more, has_lost = source.skip_to_header()
        if is_damaged or has_lost:
            yield _DAMAGED_HEADER
        if not has_more:
            return


def _run_of_members(source: _Source, numbers: Iterator[int]) -> Iterator[Member]:
    file: Any = source
    source.allowance = _MAX_HEADERS
    with tarfile.TarFile(fileobj=file) as archive:
        for member in iter(archive.next, None):
            source.allowance = None
            check_count(next(numbers))
            check_name(member.name)
            check_name(member.linkname)
            if member.size < 0:
                raise tarfile.ReadError("a member's size is wrong")
            if member.isfile():
                content: Any = archive.extractfile(member)
                yield Member(member.name, content, member.sparse)  # type: ignore[arg-type]
            # tarfile keeps these for as long as the archive is open.
            archive.members.clear()  # type: ignore[attr-defined]
            archive.pax_headers = {}
            source.allowance = _MAX_HEADERS
