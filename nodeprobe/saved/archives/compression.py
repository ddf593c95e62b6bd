"""Decompresses gzip, bzip2, xz and zstd, which are known by their first bytes."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Iterator
from functools import partial

from nodeprobe.saved.archives import zstd_program
from nodeprobe.saved.archives.members import CUT_SHORT
from nodeprobe.saved.streams import CHUNK_SIZE, chunks_of, stream_of

# A stream says how much memory it wants, up to 4 GiB. `xz -9` needs 65 MiB, and `zstd -22` 128.
MAX_MEMORY = 128 << 20

Decompress = Callable[[Iterator[bytes]], Iterator[bytes]]


def _gzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return chunks_of(gzip.GzipFile(fileobj=stream_of(chunks)))


def _streams(
    start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor], chunks: Iterator[bytes]
) -> Iterator[bytes]:
    """BZ2File and LZMAFile have no limit on memory, and take a damaged later stream for the end."""
    data = b""
    while data or (data := next(chunks, b"")):
        if not (data := data.lstrip(b"\0")):  # padding
            continue
        decompressor = start()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or next(chunks, b"")):
                raise EOFError(CUT_SHORT)
            if unpacked := decompressor.decompress(data, CHUNK_SIZE):
                yield unpacked
            data = b""
        data = decompressor.unused_data


bzip2: Decompress = partial(_streams, bz2.BZ2Decompressor)
xz: Decompress = partial(_streams, partial(lzma.LZMADecompressor, memlimit=MAX_MEMORY))
zstd: Decompress = partial(zstd_program.decompress, max_memory=MAX_MEMORY)

_BY_START: dict[bytes, Decompress] = {
    rb"\x1f\x8b": _gzip,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bzip2,
    rb"\xfd7zXZ\0": xz,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd,  # pzstd starts with a skippable frame
}


def decompressor_for(head: bytes) -> Decompress | None:
    return next((each for start, each in _BY_START.items() if re.match(start, head)), None)
