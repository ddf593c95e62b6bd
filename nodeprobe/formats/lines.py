"""Splits a stream of bytes into lines of bounded length."""

MAX_LINE = 1 << 20


CUT = " [line cut at 1 MiB]"


def bounded(line: str, limit: int = MAX_LINE) -> str:
    """Returns the line, cut to `limit` and marked if it is longer."""
    if len(line) <= limit:
        return line
    kept = line[: limit - len(CUT)]
    # The last word may be the first part of a secret, which redaction would not recognise.
    return (kept[:space] if (space := kept.rfind(" ", -512)) > 0 else kept) + CUT


def bounded_after_time(line: str) -> str:
    """For "<time> <text>", where the time is the runtime's and does not count."""
    return line if len(line) - line.find(" ", 0, 64) - 1 <= MAX_LINE else bounded(line)


def has_cut_line(lines: list[str]) -> bool:
    # Lengths are cheaper to test than endings, and nearly always settle it.
    is_long = max(map(len, lines), default=0) > MAX_LINE // 2
    return is_long and any(line.endswith(CUT) for line in lines)


class LineBuffer:
    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._rest = bytearray()

    @property
    def pending(self) -> bool:
        return bool(self._rest)

    def feed(self, data: bytes) -> list[str]:
        end = data.rfind(b"\n") + 1
        lines, rest = [], data[end:]
        if end:
            text = (self._rest + data[:end]).decode(errors="replace")
            self._rest.clear()
            # The search for one character is many times faster than that for two.
            lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
            lines.pop()
            if len(text) > self._limit:
                lines = [bounded(line, self._limit) for line in lines]
        # A character takes up to four bytes.
        self._rest += rest[: 4 * (self._limit + 1) - len(self._rest)]
        return lines

    def flush(self) -> list[str]:
        """Returns the last line if it has no newline."""
        return self.feed(b"\n") if self._rest else []
