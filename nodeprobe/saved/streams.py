"""Bytes as streams and as chunks, none of which is empty."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

CHUNK_SIZE = 1 << 16
_ZEROS = bytes(CHUNK_SIZE)
_WIDEST_CHARACTER = 4  # zeros are dropped in multiples of this, so that UTF-16 and -32 stay in step

Region = tuple[int, int]  # the offset and size of data in a sparse file


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._left or next(self._chunks, b"")
        data, self._left = data[: len(buffer)], data[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def stream_of(chunks: Iterator[bytes]) -> "io.BufferedReader[_Chunks]":
    return io.BufferedReader(_Chunks(chunks), CHUNK_SIZE)


def chunks_of(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Of a damaged stream, all that can be read comes before the error."""
    yield from iter(partial(stream.read1, CHUNK_SIZE), b"")


def is_zeros(chunk: bytes) -> bool:
    return _ZEROS.startswith(chunk)


def without_zeros(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Text without the runs of zeros that a crash or copytruncate leaves in a log."""
    leading = 0
    for chunk in chunks:
        text = b"" if is_zeros(chunk) else chunk.lstrip(b"\0")
        leading += len(chunk) - len(text)
        if text:
            yield bytes(leading) + text if leading < _WIDEST_CHARACTER else text
            break
    for chunk in chunks:
        if kept := chunk[: len(chunk) % _WIDEST_CHARACTER] if is_zeros(chunk) else chunk:
            yield kept


def without_holes(stream: io.BufferedIOBase, regions: Iterable[Region]) -> Iterator[bytes]:
    """The rest of a sparse file. It only seeks forwards."""
    for offset, size in regions:
        if (hole := offset - stream.tell()) > 0:
            stream.seek(offset)
            yield bytes(_WIDEST_CHARACTER + hole % _WIDEST_CHARACTER)
        while (left := offset + size - stream.tell()) > 0:
            if not (chunk := stream.read1(min(left, CHUNK_SIZE))):
                break
            yield chunk


def regions_of(descriptor: int) -> Iterator[Region]:
    """Where a file's data is. Each step leaves its position as it was."""
    end = 0
    while True:
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            raise
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        os.lseek(descriptor, position, os.SEEK_SET)
        yield start, end - start
