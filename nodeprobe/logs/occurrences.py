"""One known error: how often it was logged, for how long, and its latest lines."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nodeprobe.logs.match import Hit
from nodeprobe.logs.peers import FIRST_EPHEMERAL_PORT
from nodeprobe.logs.runs import Run
from nodeprobe.logs.shapes import without_ids
from nodeprobe.logs.times import Mark
from nodeprobe.logs.workloads import SandboxStep
from nodeprobe.rulebook.rules import SOME_POD, THIS_NODE, Hold
from nodeprobe.rulebook.signal_names import SignalName

_TTL = 900.0
_ROUTINE_TTL = 180.0  # errors of a normal boot come every few seconds while they hold
_MAX_QUOTES = 3
_MAX_SHAPES = 8


@dataclass(slots=True)
class ErrorOccurrence:
    """One case, context and endpoint, from when it began to when it was last seen."""

    component: str
    hit: Hit
    run: Run
    first: Mark
    last: Mark
    mixed: bool = False  # it counts the errors at several endpoints
    fatal: bool = False
    quotes: dict[str, str] = field(default_factory=dict)  # by shape
    counts: dict[str, int] = field(default_factory=dict)  # by shape
    unread: dict[str, str] = field(default_factory=dict)  # by shape, the latest line; not redacted

    @property
    def attempts(self) -> int:
        """One failure may print several lines, so only the same line again is a new attempt."""
        return max(self.counts.values())

    @property
    def gap(self) -> float:
        """The mean seconds between attempts; 0 if unknown."""
        return abs(self.last.since(self.first) or 0) / max(1, self.attempts - 1)

    @property
    def hold(self) -> Hold | float:
        case, context = self.hit.case, self.hit.context
        if case.hold is not None:
            return case.hold
        if context:
            return context.hold or Hold.REPEAT
        # A network error in no known context may concern anything.
        return Hold.GRACE if case.probe and not case.site else Hold.REPEAT

    @property
    def routine(self) -> bool:
        """Normal boots print it too."""
        return self.hold is Hold.GRACE and not self.fatal

    @property
    def ttl(self) -> float:
        return self.hit.case.ttl or (_ROUTINE_TTL if self.routine else _TTL)

    @property
    def cleared_by(self) -> tuple[str, ...]:
        hit = self.hit
        names = hit.case.cleared_by + (hit.context.cleared_by if hit.context else ())
        # A pod on the host's network starts without the CNI, and so proves nothing of it.
        return (*names, SignalName.SANDBOX_STARTED) if hit.sandbox is SandboxStep.START else names

    def count(self, quote: str) -> None:
        self.unread.pop(self._count(quote_shape(quote), quote), None)

    def count_older(self, quote: str) -> None:
        """Counts a line from an older file, which leaves the latest quote as it is."""
        shape, latest = next(reversed(self.quotes.items()))
        if (counted := self._count(quote_shape(quote), quote)) != shape:
            self.unread.pop(counted, None)
        self._show(shape, latest)

    def count_unread(self, times: int, last: str, shape: str, mark: Mark) -> None:
        """Counts lines that were not read. The last one's quote is missing until `show_as_read`."""
        self.last = mark
        self.unread[self._count(shape, "", times)] = last

    def take_unread(self) -> list[tuple[str, str]]:
        """The shape and line of each quote that is missing."""
        unread, self.unread = self.unread, {}
        return [(shape, text) for shape, text in unread.items() if shape in self.quotes]

    def show_as_read(self, shape: str, quote: str, hits: Iterable[Hit]) -> None:
        self.quotes[shape] = quote
        if shape == next(reversed(self.quotes)):
            self.hit = next((hit for hit in hits if hit.case is self.hit.case), self.hit)

    def _count(self, shape: str, quote: str, times: int = 1) -> str:
        """Returns the shape under which it was counted."""
        if shape not in self.counts and len(self.counts) >= _MAX_SHAPES:
            shape = next(iter(self.counts))
        self.counts[shape] = self.counts.get(shape, 0) + times
        self._show(shape, quote)
        return shape

    def _show(self, shape: str, quote: str) -> None:
        """Makes it the last of the quotes."""
        self.quotes.pop(shape, None)
        self.quotes[shape] = quote
        if len(self.quotes) > _MAX_QUOTES:
            del self.quotes[next(iter(self.quotes))]


def quote_shape(quote: str) -> str:
    return without_ids(quote)[:120]


def endpoint_of(hit: Hit) -> str:
    """Empty unless it is this node's network error, at a server rather than at a client."""
    port = hit.values.get("port", "")
    client = port.isdecimal() and int(port) >= FIRST_EPHEMERAL_PORT and not hit.context
    if client or not hit.case.probe or hit.party not in (THIS_NODE, SOME_POD):
        return ""
    return hit.values.get("endpoint") or hit.values.get("host", "")
