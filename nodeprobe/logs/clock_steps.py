"""Keeps a saved log in order after its node's clock was set back."""

from nodeprobe.logs.parse import parse
from nodeprobe.logs.times import LogTime, Mark

_MIN_STEP = 60.0  # seconds; writers to one journal are out of order by less


class SteadyClock:
    """The times of one file.

    A paste may hold older logs after newer ones, so time that runs back proves no step by itself.
    It does when the line also says that the clock is behind.
    """

    def __init__(self) -> None:
        self._latest: LogTime | None = None
        self._runs_forward = False  # unlike `journalctl -r`
        self._step = 0.0

    def time_of(self, repeat: str) -> LogTime | None:
        """A line that repeats an earlier one shows no new step."""
        return self.correct(parse(repeat).stamp, says_behind=False)

    def correct(self, stamp: LogTime | None, says_behind: bool) -> LogTime | None:
        if not stamp:
            return None
        elapsed = Mark(1, stamp).since(Mark(0, self._latest))
        if elapsed is None:
            self._latest = self._latest or stamp
            return stamp
        if elapsed >= 0:
            self._step = 0.0  # the clock is right again
        elif says_behind and self._runs_forward and elapsed + self._step < -_MIN_STEP:
            self._step = -elapsed
        stamp = stamp._replace(seconds=stamp.seconds + self._step)
        if elapsed + self._step > 0:
            self._latest, self._runs_forward = stamp, True
        return stamp
