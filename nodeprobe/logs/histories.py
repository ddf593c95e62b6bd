"""Every component's History, filled from lines in their order. Repeats are only counted."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from nodeprobe.logs.history import REPEATS, History
from nodeprobe.logs.match import LineMatch, LineMatcher
from nodeprobe.logs.parse import Line, parse
from nodeprobe.logs.pasted import records_in
from nodeprobe.logs.recording import Recorder
from nodeprobe.logs.repeats import Repeats
from nodeprobe.logs.routine_errors import is_routine
from nodeprobe.logs.tallies import Tally, TimeOf, tally_of
from nodeprobe.logs.times import LogTime, Mark
from nodeprobe.logs.unknown_errors import shape_of
from nodeprobe.logs.workloads import own_words
from nodeprobe.rulebook.rules import Rulebook


class Record(NamedTuple):
    text: str  # the line that holds it, as that was logged
    line: Line
    matched: LineMatch | None  # None: an error that matches nothing
    log: Hashable | None  # in which other lines may repeat it; None if none can


class Histories:
    def __init__(
        self, rulebook: Rulebook, matcher: LineMatcher, supervisors: dict[str, str]
    ) -> None:
        self.marked = 0  # lines and events that have meant something
        self.tenant_pulls_fail = False  # so a failed pull that names no pod may be a tenant's
        self.recorder = Recorder(rulebook)
        self.repeats = Repeats(rulebook)
        self._matcher, self._supervisors = matcher, supervisors
        self._by_component: dict[str, History] = {}
        self._has_unread = False

    def of(self, component: str) -> History:
        if component not in self._by_component:
            self._by_component[component] = History(component)
        return self._by_component[component]

    def complete(self) -> dict[str, History]:
        """By component. Of the lines that were only counted, this reads those that are quoted."""
        if self._has_unread:
            self._has_unread = False
            for history in self._by_component.values():
                self._read_quoted_repeats(history)
        return self._by_component

    def mark(self, stamp: LogTime | None) -> Mark:
        self.marked += 1
        return Mark(self.marked, stamp)

    def records(self, log: Hashable, texts: list[str], time_of: TimeOf) -> Iterator[Record]:
        """Those that match or are errors, to `add` or `ignore`.

        The repeats before each are added first. For those after the last, call `add_repeats`.
        """
        for text in self._matcher.prefilter(self.repeats.uncounted(log, texts)):
            lines = _in_one_envelope([parse(record) for record in records_in(text)])
            for line in lines:
                matched = self._matcher.read(line.text, fatal=line.fatal)
                self.tenant_pulls_fail |= bool(matched and matched.tenant_pull)
                may_repeat = len(lines) == 1 and not line.fatal
                record = Record(text, line, matched, log if may_repeat else None)
                if (matched.text or line.fatal) if matched else line.error:
                    self.add_repeats(time_of)
                    yield record
                else:
                    self.ignore(record)

    def ignore(self, record: Record) -> None:
        self._expect(record, Tally(), None)

    def add(self, component: str, label: str, record: Record, stamp: LogTime | None) -> bool:
        """Whether it is more than a mere repeat. `label` names the run."""
        line, matched = record.line, record.matched
        tally: Tally | None = Tally()
        news = False
        if matched:
            history, mark = self.of(component), self.mark(stamp)
            revision, supervisor = history.revision, self._supervisors.get(component, "")
            news = self.recorder.add(history, supervisor, label, line, matched, mark)
            if history.revision != revision:
                self.repeats.forget()
            tally = tally_of(history, supervisor, label, matched, mark)
        if text := self._unknown_error_in(component, line, matched):
            history = self.of(component)
            mark = Mark(self.marked, stamp)  # not between two lines that belong together
            errors = history.unknown_errors
            error = errors.add(shape_of(text), mark, lambda: self._matcher.quote(text))
            if not error or error.count <= REPEATS:
                return news or (error is not None and error.count == REPEATS)
            tally = tally and replace(tally, history=history, unknown_error=error)
        if tally:
            self._expect(record, tally, stamp)
        return news

    def add_repeats(self, time_of: TimeOf) -> None:
        counted, marks = self.repeats.take()
        for tally, (times, last, its_marks) in counted.items():
            tally.add(times, last, self.marked + its_marks, time_of)
        self.marked += marks
        self._has_unread |= marks > 0

    def _expect(self, record: Record, tally: Tally, stamp: LogTime | None) -> None:
        if record.log is not None:
            self.repeats.expect(record.log, record.text, record.line, tally, stamp)

    def _read_quoted_repeats(self, history: History) -> None:
        writers = history.component, self._supervisors.get(history.component, "")
        for occurrence in (*history.occurrences.values(), *history.of_others.values()):
            for shape, text in occurrence.take_unread():
                message = parse(records_in(text)[0]).text
                if matched := self._matcher.read(message):
                    occurrence.show_as_read(shape, matched.quote, matched.hits(*writers))
                else:  # a site's rule may match only some ids
                    occurrence.show_as_read(shape, self._matcher.quote(own_words(message).text), ())

    def _unknown_error_in(self, component: str, line: Line, matched: LineMatch | None) -> str:
        if not line.error or (matched and self._knows(component, matched)) or is_routine(line):
            return ""
        return self._matcher.own_error(line.text)

    def _knows(self, component: str, matched: LineMatch) -> bool:
        if matched.harmless or matched.hits(component, self._supervisors.get(component, "")):
            return True
        return any(case.probe for case, _ in matched.matches)  # in a context that is ignored


def _in_one_envelope(lines: list[Line]) -> list[Line]:
    """Records that were run together before an envelope was put around them all share it."""
    first, *rest = lines
    if first.enveloped and not any(line.enveloped for line in rest):
        for line in rest:
            line.stamp, line.program = first.stamp, first.program
    return lines
