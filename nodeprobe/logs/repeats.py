"""Counts a storm's lines without reading them.

A line repeats one that was read if only its times, ids, addresses and numbers differ, and no rule
or endpoint depends on those, as one may on 401 for 503. A line with a new word is read.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from nodeprobe.logs.number_rules import NumberRules, ValueCheck
from nodeprobe.logs.parse import Line
from nodeprobe.logs.shapes import Parts, Shape, Shapes, parts_of
from nodeprobe.logs.tallies import Tally
from nodeprobe.logs.times import Clock, LogTime
from nodeprobe.rulebook.rules import Rulebook

# In the order of their last lines: how many, the last, and the marks taken up to it.
Counted = dict[Tally, tuple[int, str, int]]

_MAX_SAMPLES = 1024
_MAX_ALLOWED = 2048
_SLACK = 2  # seconds by which a line's first clock may differ from its time


@dataclass(eq=False, slots=True)
class _Sample:
    tally: Tally
    check: ValueCheck
    clock: str  # of the latest line like it, as HH:MM:SS
    until: str


class Repeats:
    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._shapes = Shapes()
        self._samples: dict[Hashable, _Sample] = {}
        self._in_endpoints: dict[str, str] = {}  # the parts that tell errors apart
        self._allowed: set[tuple[ValueCheck, int]] = set()  # with the values' hash, to be small
        self._expires = math.inf  # for live lines, whose own clocks do not count
        self._counted: Counted = {}
        self._marks = 0

    def uncounted(self, log: Hashable, texts: Iterable[str]) -> Iterator[str]:
        """Counts the repeats, and yields the rest. Every line passes here: keep it tight."""
        samples, find, counted = self._samples, self._shapes.find, self._counted
        for text in texts:
            if samples and (found := find(text)):
                shape, parts = found
                key, numbers = self._key(log, text, shape, parts), shape.numbers(parts)
                values, clock = shape.addresses(parts), parts[shape.clock]
                if not (sample := samples.get((key, numbers))):
                    sample, values = samples.get((key, self._loosely(numbers))), values + numbers
                if sample and sample.clock <= clock < sample.until:
                    check = sample.check
                    if (check, hash(values)) in self._allowed or self._allows(check, values):
                        sample.clock, tally = clock, sample.tally
                        self._marks += tally.takes_mark
                        counted[tally] = counted.pop(tally, (0,))[0] + 1, text, self._marks
                        continue
            yield text

    def take(self) -> tuple[Counted, int]:
        """What has been counted since the last call, and how many marks those lines take."""
        taken = self._counted.copy(), self._marks
        self._counted.clear()
        self._marks = 0
        return taken

    def expect(
        self, log: Hashable, text: str, line: Line, tally: Tally, at: LogTime | None
    ) -> None:
        """Makes a line that was just read, at that time, the sample for those like it."""
        if not (found := self._shapes.learn(text)):
            return
        shape, parts = found
        clock = parts[shape.clock]
        if line.stamp and not (clock and _agree(clock, line.stamp)):
            return
        if self._rules.may_compare_ids_in(line.text):
            return
        if at and at.clock is Clock.MONOTONIC:
            self._expires = min(self._expires, at.seconds + tally.window)
        self._in_endpoints.update((p, p) for each in tally.endpoints for p in parts_of(each))
        if len(self._samples) >= _MAX_SAMPLES:
            self._samples.clear()
        until = _later(clock, tally.window - _SLACK) if clock else "~"
        key, rules = self._key(log, text, shape, parts), self._rules
        numbers, addresses = shape.numbers(parts), shape.addresses(parts)
        # Most repeats have the same numbers, and then far fewer patterns need to be tried.
        same = ValueCheck(rules.of_addresses_in, line.text, addresses)
        other = ValueCheck(rules.of_numbers_in, line.text, addresses + numbers)
        self._samples[key, numbers] = _Sample(tally, same, clock, until)
        self._samples[key, self._loosely(numbers)] = _Sample(tally, other, clock, until)

    def expire(self, now: float) -> None:
        if now > self._expires:
            self.forget()

    def forget(self) -> None:
        """Call this when a line may have come to mean more, as after a start or a recovery."""
        self._samples.clear()
        self._in_endpoints.clear()
        self._allowed.clear()
        self._expires = math.inf

    def _allows(self, check: ValueCheck, values: Parts) -> bool:
        if not check.allows(values):
            return False
        if len(self._allowed) >= _MAX_ALLOWED:
            self._allowed.clear()
        self._allowed.add((check, hash(values)))
        return True

    def _key(self, log: Hashable, text: str, shape: Shape, parts: Parts) -> Hashable:
        in_endpoints = map(self._in_endpoints.get, shape.names(parts))
        named_ids = filter(text.__contains__, self._rules.ids)
        return log, shape, *in_endpoints, *named_ids

    def _loosely(self, numbers: Parts) -> Hashable:
        """A pattern may ask for a number's length without naming a digit."""
        return *map(len, numbers), *map(self._in_endpoints.get, numbers)

    @cached_property
    def _rules(self) -> NumberRules:
        return NumberRules(self._rulebook)


def _agree(clock: str, stamp: LogTime) -> bool:
    """Whether the line's first clock runs with its time, in whichever zone."""
    behind = (stamp.seconds - int(clock[6:]) + 1) % 60 - 1
    return stamp.clock is not Clock.UPTIME and behind < _SLACK


def _later(clock: str, seconds: float) -> str:
    """Past midnight it reads 24:00:00 and on, which still sorts."""
    total = int(clock[:2]) * 3600 + int(clock[3:5]) * 60 + int(clock[6:]) + max(0, int(seconds))
    return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"
