"""The error-level lines of one component that no rule knows, grouped by shape."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nodeprobe.logs.shapes import without_suffixes
from nodeprobe.logs.times import Mark
from nodeprobe.rulebook.patterns import words_of

MAX_PAUSE = 150.0  # seconds; after a longer one, the same error starts anew
_MAX_SHAPES = 16
_MAX_MARKS = 8
_SHAPE_WITHIN = 400


def shape_of(message: str) -> int:
    """The same for messages that differ only in numbers, ids and addresses."""
    words = words_of(without_suffixes(message[:_SHAPE_WITHIN]))
    words = [word for word in words if b"0" not in word and word.strip(b"abcdef")]
    return hash(tuple(words[:24]))


@dataclass(eq=False, slots=True)
class UnknownError:
    shape: int
    quote: str  # of its first line, redacted
    first: Mark
    latest: deque[Mark]  # oldest first
    count: int = 1

    @property
    def last(self) -> Mark:
        return self.latest[-1]


class UnknownErrors:
    def __init__(self) -> None:
        self._by_shape: dict[int, UnknownError] = {}  # the least recently seen first

    def __iter__(self) -> Iterator[UnknownError]:
        return iter(self._by_shape.values())

    def get(self, shape: int) -> UnknownError | None:
        return self._by_shape.get(shape)

    def add(self, shape: int, mark: Mark, quote: Callable[[], str]) -> UnknownError | None:
        """None if it is from an older file. Redacting is slow, so only a new error is quoted."""
        error = self._by_shape.get(shape)
        pause = (mark.since(error.last) or 0) if error else 0
        if error and pause < -MAX_PAUSE:
            return None
        self._by_shape.pop(shape, None)
        if error and pause <= MAX_PAUSE:
            error.latest.append(mark)
            error.count += 1
        else:
            self._make_room(mark)
            error = UnknownError(shape, quote(), mark, deque([mark], _MAX_MARKS))
        self._by_shape[shape] = error
        return error

    def add_repeats(self, error: UnknownError, times: int, last: Mark) -> None:
        error.latest.extend([last] * min(times, _MAX_MARKS))
        error.count += times
        if not self._by_shape.pop(error.shape, None):
            self._make_room(last)
        self._by_shape[error.shape] = error

    def _make_room(self, now: Mark) -> None:
        """A flood of lines that all differ must not push out one that repeats."""
        if len(self._by_shape) < _MAX_SHAPES:
            return
        older = list(self._by_shape.items())[: _MAX_SHAPES // 2]
        spare = (
            shape
            for shape, error in older
            if error.count == 1 or (now.since(error.last) or 0) > MAX_PAUSE
        )
        del self._by_shape[next(spare, older[0][0])]
