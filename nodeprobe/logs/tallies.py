"""What a repeated line adds to a History, so that many can be added at once."""

from collections.abc import Callable
from dataclasses import dataclass, field

from nodeprobe.logs.history import History
from nodeprobe.logs.match import LineMatch
from nodeprobe.logs.occurrences import ErrorOccurrence, quote_shape
from nodeprobe.logs.times import Clock, LogTime, Mark
from nodeprobe.logs.unknown_errors import UnknownError
from nodeprobe.rulebook.rules import Signal

TimeOf = Callable[[str], LogTime | None]  # a line that was not read
_MAX_WINDOW = 120.0  # seconds; less than the pause after which an unknown error starts anew


@dataclass(eq=False, slots=True)
class Tally:
    """With no history, the line means nothing."""

    history: History | None = None
    takes_mark: bool = False
    signals: list[Signal] = field(default_factory=list)
    occurrences: list[ErrorOccurrence] = field(default_factory=list)
    shape: str = ""  # of its quote
    unknown_error: UnknownError | None = None
    window: float = _MAX_WINDOW  # seconds for which a line like it is no more than a repeat
    endpoints: list[str] = field(default_factory=list)  # at which its errors are kept apart

    def add(self, times: int, last: str, order: int, time_of: TimeOf) -> None:
        if not self.history:
            return
        mark = Mark(order, time_of(last))
        if self.takes_mark and mark.stamp and mark.stamp.clock is not Clock.MONOTONIC:
            self.history.reach(mark.stamp)
        for signal in self.signals:
            self.history.add_signal(signal, {}, mark)
        for occurrence in self.occurrences:
            occurrence.count_unread(times, last, self.shape, mark)
        if self.unknown_error:
            self.history.unknown_errors.add_repeats(self.unknown_error, times, mark)


def tally_of(
    history: History, supervisor: str, label: str, matched: LineMatch, mark: Mark
) -> Tally | None:
    """For a line that has just been added. None if one more would do more than raise a count."""
    tally = Tally(history, takes_mark=True, shape=quote_shape(matched.quote))
    for signal, values in matched.signals:
        if values or not signal.harmless:
            return None
        if not signal.components or history.component in signal.components:
            tally.signals.append(signal)
    for hit in matched.hits(history.component, supervisor):
        if not (repeated := history.repeated(hit, label, mark)):
            return None
        tally.occurrences.append(repeated.occurrence)
        tally.window = min(tally.window, repeated.window)
        tally.endpoints += repeated.endpoints
    return tally
