"""How far a container's log has been read, so that a new request neither skips nor repeats."""

import time
from collections import Counter, deque
from collections.abc import Callable

from nodeprobe.formats.frames import STAMP_LENGTH
from nodeprobe.formats.stamps import seconds

_OVERLAP = 64  # lines that are asked for again
# Without `tail`, the engine scans the whole log. Each is tried if the one before left a gap.
_LONGER_TAILS = (5000, 40_000, 200_000)


class LogPosition:
    """The timestamps of the last lines read.

    The latest alone would not do: standard output and error are stamped separately, and a first
    boot steps the clock.
    """

    def __init__(self) -> None:
        self._stamps: deque[str] = deque(maxlen=2 * _OVERLAP)
        self._last_line = ""

    def advance(self, lines: list[str]) -> None:
        if lines:
            self._stamps.extend([line[:STAMP_LENGTH] for line in lines[-2 * _OVERLAP :]])
            self._last_line = lines[-1]

    def has_read(self, line: str) -> bool:
        return line[:STAMP_LENGTH] in self._stamps

    def queries(self) -> list[dict[str, object]]:
        """Returns ever longer requests. One whose reply starts with a read line leaves no gap."""
        if not self._stamps:
            return [{}]
        queries: list[dict[str, object]] = [{"tail": _OVERLAP}]
        stamp = min(list(self._stamps)[-_OVERLAP:])
        # Before 23.0, `since` also holds back new lines that a stepped clock has dated earlier.
        if (whole := seconds(stamp[:19] + "Z")) and whole <= time.time():
            since = f"{int(whole)}.{stamp[20:29]}"
            queries += ({"since": since, "tail": tail} for tail in _LONGER_TAILS)
        return queries

    def unread_filter(self) -> Callable[[list[str]], list[str]]:
        """Returns a function that takes the lines read so far out of one reply's batches."""
        repeats, last_line = Counter(self._stamps), self._last_line

        def unread(lines: list[str]) -> list[str]:
            if repeats.keys().isdisjoint([line[:STAMP_LENGTH] for line in lines]):
                return lines
            kept = []
            for line in lines:
                if not repeats[stamp := line[:STAMP_LENGTH]]:
                    kept.append(line)
                    continue
                repeats[stamp] -= 1
                # A line that had no newline has grown since: with a TTY, even by the next run.
                _, found, rest = line.rpartition(last_line)
                if found and rest:
                    kept.append(rest if seconds(rest[: STAMP_LENGTH - 1]) else stamp + rest)
            return kept

        return unread
