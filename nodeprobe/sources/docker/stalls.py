"""How soon a silent stream is tested, and how long it then has to prove that it works."""

from typing import NamedTuple, Self

from nodeprobe.formats.frames import BrokenStream
from nodeprobe.sources.docker.engine import REQUEST_TIMEOUT

_MIN_SILENCE = 1.0
_MIN_GRACE = 2.0  # a busy engine is not a stalled one


class Stalled(BrokenStream):
    """The engine answers, but one of its streams has stopped."""


class StallTimes(NamedTuple):
    silence: float
    grace: float

    @classmethod
    def within(cls, period: float) -> Self:
        """Leaves time for the request that tests the stream."""
        grace = min(max(period / 4, _MIN_GRACE), REQUEST_TIMEOUT)
        return cls(max(period - 2 * grace, _MIN_SILENCE), grace)
