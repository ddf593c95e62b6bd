"""Splits the Docker engine's log streams into lines."""

import re
import struct

from nodeprobe.formats.lines import MAX_LINE, LineBuffer, bounded_after_time

STAMP_LENGTH = len("2006-01-02T15:04:05.000000000Z ")
_HEADER = struct.Struct(">II")  # the stream's number is the first word's top byte
_HEADER_SIZE = _HEADER.size
_KINDS = frozenset(stream << 24 for stream in range(4))
_ENGINE_ERROR = 3 << 24
_NEWLINE = ord("\n")
_MAX_FRAME = 8 * MAX_LINE
_PIECE_SIZE = 16384  # the engine stores a longer line in pieces, and gives each the time again
_MAX_STORED = 2 * MAX_LINE  # room for those times
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z ")


class BrokenStream(OSError):
    """The engine broke its protocol, or sent an error in place of a log."""


class FramedLog:
    """The log of a container without a TTY: standard output and error, interleaved in frames."""

    def __init__(self) -> None:
        self.error = ""  # why the log cannot be read any further
        self._rest = b""
        self._unfinished: dict[int, tuple[bytes, LineBuffer]] = {}  # with its time, by stream
        self._lines = LineBuffer()

    def feed(self, data: bytes) -> list[str]:
        data = b"" if self.error else self._rest + data
        lines: list[str] = []
        whole: list[bytes] = []
        at, end, unfinished, unpack = 0, len(data), self._unfinished, _HEADER.unpack_from
        while (start := at + _HEADER_SIZE) <= end:
            kind, size = unpack(data, at)
            if kind not in _KINDS or size > _MAX_FRAME:
                self.error = "its log stream is not framed as the API says"
                break
            if (stop := start + size) > end:
                break
            payload, at = data[start:stop], stop
            if kind == _ENGINE_ERROR:
                self.error = payload.decode(errors="replace").strip() or "it gave no reason"
                break
            if size and payload[-1] == _NEWLINE and kind not in unfinished:
                whole.append(payload)
            elif size:
                lines += self._lines.feed(b"".join(whole)) + self._feed_piece(kind, payload)
                whole.clear()
        self._rest = b"" if self.error else data[at:]
        return lines + self._lines.feed(b"".join(whole))

    def _feed_piece(self, stream: int, payload: bytes) -> list[str]:
        stamp, lines = payload[:STAMP_LENGTH], []
        begun, buffer = self._unfinished.pop(stream, (b"", LineBuffer(_MAX_STORED)))
        if stamp == begun:
            payload = payload[STAMP_LENGTH:]
        else:
            lines = buffer.flush()  # a run ended without a newline, and this is the next run
        lines += buffer.feed(payload)
        if buffer.pending:
            self._unfinished[stream] = stamp, buffer
        return list(map(bounded_after_time, lines))

    def flush(self) -> list[str]:
        buffers = (buffer for _, buffer in self._unfinished.values())
        return [bounded_after_time(line) for buffer in buffers for line in buffer.flush()]


class TtyLog:
    """The log of a container with a TTY, which has no frames."""

    error = ""

    def __init__(self) -> None:
        self._lines = LineBuffer(_MAX_STORED)

    def feed(self, data: bytes) -> list[str]:
        return _rejoined(self._lines.feed(data))

    def flush(self) -> list[str]:
        return _rejoined(self._lines.flush())


def _rejoined(lines: list[str]) -> list[str]:
    """Removes the timestamps that the engine repeats inside a long line."""
    # In characters, a piece may be a quarter as long as in bytes.
    if max(map(len, lines), default=0) < _PIECE_SIZE // 4:
        return lines
    return [
        bounded_after_time(
            line[:STAMP_LENGTH] + line[STAMP_LENGTH:].replace(line[:STAMP_LENGTH], "")
            if _TIME.match(line)
            else line
        )
        for line in lines
    ]
