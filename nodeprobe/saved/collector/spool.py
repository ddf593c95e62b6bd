"""Keeps a collection's files until all have come, so that their order cannot matter."""

import gzip
import zlib
from collections.abc import Iterable, Iterator

from nodeprobe.saved.spool import Piece, Spool
from nodeprobe.saved.streams import stream_of

_MAX_TEXT = 8 << 20  # bytes of a command's output
MAX_SETTINGS = 128 << 10  # bytes of a file that may come many times


class FileSpool:
    """Compressed, since a week's logs may be gigabytes. One that is not here reads as empty."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._pieces: dict[str, list[Piece]] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._pieces

    @property
    def paths(self) -> list[str]:
        return sorted(self._pieces)

    def put(self, path: str, lines: Iterable[str]) -> None:
        """Raises SpoolFull."""
        pieces: list[Piece] = []
        packer = zlib.compressobj(1, wbits=zlib.MAX_WBITS | 16)
        for line in lines:
            if packed := packer.compress(line.encode(errors="replace") + b"\n"):
                self._spool.add(pieces, packed)
        self._spool.add(pieces, packer.flush())
        self._pieces[path] = pieces

    def lines(self, path: str) -> Iterator[str]:
        return (line[:-1].decode() for line in self._open(path))

    def text(self, path: str, limit: int = _MAX_TEXT) -> str:
        """Of a long one, the start."""
        return self._open(path).read(limit).decode(errors="replace")

    def close(self) -> None:
        self._spool.close()

    def _open(self, path: str) -> gzip.GzipFile:
        return gzip.GzipFile(fileobj=stream_of(self._spool.read(self._pieces.get(path, ()))))
