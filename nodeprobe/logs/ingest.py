"""Takes in live lines, saved logs and run events, and tells whose they are and of when."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from nodeprobe.components.table import COMPONENTS
from nodeprobe.logs import ansible, grafana
from nodeprobe.logs.attribution import Attribution, is_of_a_cluster, may_be_a_component
from nodeprobe.logs.clock_steps import SteadyClock
from nodeprobe.logs.histories import Histories, Record
from nodeprobe.logs.history import History
from nodeprobe.logs.last_lines import SavedTails, Tail
from nodeprobe.logs.match import LineMatch, LineMatcher
from nodeprobe.logs.multiline import MultilineValues
from nodeprobe.logs.parse import Line, parse
from nodeprobe.logs.pasted import unwrapped, whole_lines
from nodeprobe.logs.recording import SIGKILL
from nodeprobe.logs.shared_prefix import without_shared_prefix
from nodeprobe.logs.supervised import ChildOutput, is_wrapped
from nodeprobe.logs.times import Clock, LogTime, Mark
from nodeprobe.logs.unknown_errors import UnknownError, shape_of
from nodeprobe.model.component_state import NO_COMPONENT, ComponentState, RunState
from nodeprobe.model.observations import Change, Lines, Moment, RunEvent
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.text.redact import Secrets

_CLOCK_BEHIND = "tls.not-yet-valid"
_BATCH = 64
_TAIL = 20  # lines in which to look for the time at which a batch ends
_START_PRECISION = 2.0  # seconds by which the kernel may misdate a process
_ENOUGH = 4096  # of a line, to read its time and writer


class Logs:
    def __init__(self, rulebook: Rulebook, secrets: Secrets) -> None:
        self.matcher = LineMatcher(rulebook, secrets)
        self.with_lines: set[str] = set()  # components with live or backlog lines
        self.recognised = False  # a saved log is of a cluster's program
        self.supervisors: dict[str, str] = {}  # of the components that write to another's log
        self._histories = Histories(rulebook, self.matcher, self.supervisors)
        self._secrets = secrets
        self._tails: dict[str, Tail] = defaultdict(Tail)
        self._children = ChildOutput(self.supervisors)
        self._multiline: dict[str, MultilineValues] = defaultdict(MultilineValues)

    @property
    def histories(self) -> dict[str, History]:
        return self._histories.complete()

    @property
    def marked(self) -> int:
        return self._histories.marked

    @property
    def tenant_pulls_fail(self) -> bool:
        return self._histories.tenant_pulls_fail

    def history_to_restore(self, component: str) -> History:
        """What is put into it may change what a line that was a mere repeat means."""
        self._histories.complete()
        self._histories.repeats.forget()
        return self._histories.of(component)

    def last_lines(self, component: str, *, before_exit: bool = False) -> tuple[str, ...]:
        """Its last few distinct messages, oldest first and fit to be shown."""
        tail = self._tails.get(component)
        if tail and before_exit:
            tail = tail.before_exit
        return tail.messages(self._secrets) if tail else ()

    def last_unknown_errors(self, component: str) -> list[UnknownError]:
        """Those in which its log ends."""
        errors, tail = self.histories[component].unknown_errors, self._tails.get(component)
        found = (errors.get(shape_of(text)) for text in (tail.ending() if tail else ()))
        return [error for error in found if error]

    def add_live(self, lines: Lines, now: Moment) -> bool:
        histories = self._histories
        histories.repeats.expire(now.mono)
        last = _last_stamped(lines.texts) if lines.backlog else None
        newest = last.stamp if last else None

        def time_of(text: str, line: Line | None = None) -> LogTime:
            age = _age(line or parse(text), lines, newest, now) if lines.backlog else 0
            return LogTime(now.mono - age, Clock.MONOTONIC)

        news = False
        for component, texts in self._by_writer(lines):
            self._tails[component].extend(texts)
            for record in histories.records((component, lines.run), texts, time_of):
                stamp = time_of(record.text, record.line)
                news |= histories.add(component, lines.run, record, stamp)
        histories.add_repeats(time_of)
        if lines.texts:
            self.with_lines.add(lines.component)
        return news

    def _by_writer(self, lines: Lines) -> Iterator[tuple[str, list[str]]]:
        """Whole records, in order."""
        own = self._multiline[lines.component]
        if not COMPONENTS[lines.component].child_line:
            self.supervisors.pop(lines.component, None)  # it has a log of its own
            yield lines.component, list(own.feed(lines.texts))
            return
        for child, records in groupby(self._children.feed(lines.texts), key=lambda pair: pair[0]):
            texts = [text for _, text in records]
            yield (child, texts) if child else (lines.component, list(own.feed(texts)))

    def add_event(self, event: RunEvent, now: Moment) -> None:
        self._histories.repeats.forget()
        history = self._histories.of(event.component)
        run = history.run(event.run)
        mark = self._mark_wall(event.time, now)
        if event.change is Change.STARTED:
            run.started = mark
        elif event.change is Change.FAILED:
            if event.oom_killed and str(event.code) in SIGKILL:
                quote = "OOMKilled, exit code 137"
                self._histories.recorder.add_oom_kill(history, run, quote, mark)
            history.end(run, mark, "" if event.code is None else str(event.code), event.restarts)
        else:
            run.ended, run.expected_exit = run.ended or mark, True

    def add_state(self, state: ComponentState, now: Moment) -> None:
        since = state.started if state.run_state is RunState.RUNNING else None
        mark = None if since is None else self._mark_wall(since - _START_PRECISION, now)
        self._histories.of(state.component).running_since = mark

    def add_saved(self, name: str, texts: Iterable[str]) -> None:
        """Reads one file or paste to its end."""
        attribution = Attribution(name)
        texts = without_shared_prefix(grafana.exported_lines(texts), self.matcher.score)
        texts = ansible.with_output(whole_lines(texts))
        lines = unwrapped(MultilineValues(is_wrapped).whole(texts), self.matcher.score)
        records = (text for _, text in ChildOutput(self.supervisors).feed(lines))
        tails, clock = SavedTails(attribution), SteadyClock()
        while batch := list(islice(records, _BATCH)):
            self._add_saved_batch(name, batch, attribution, tails, clock)
        self._histories.add_repeats(clock.time_of)
        self._histories.repeats.forget()
        for component, tail in tails.tails.items():
            if not tail.is_older_than(self._tails[component]):
                self._tails[component] = tail

    def _add_saved_batch(
        self,
        name: str,
        texts: list[str],
        attribution: Attribution,
        tails: SavedTails,
        clock: SteadyClock,
    ) -> None:
        last = _last_stamped(texts)
        enveloped = bool(self.supervisors or (last or parse(texts[-1][:_ENOUGH])).program)
        kept = 0  # lines that `tails` has been given
        histories = self._histories
        for record in histories.records(name, texts, clock.time_of):
            line, matched, current = record.line, record.matched, attribution.current
            stamp = clock.correct(line.stamp, _says_clock_is_behind(matched))
            writer = line.writer or (matched.writer if matched else "")
            if writer not in ("", current):
                start, kept = kept, texts.index(record.text, kept)
                tails.add(texts[start:kept], enveloped)
            if line.structured and not writer:
                attribution.leave_etcd()
            component = attribution.component(line.program, writer)
            if attribution.current != current:
                histories.repeats.forget()
            self._add_saved_record(name, component, record, stamp)
        tails.add(texts[kept:], enveloped)
        if not self.recognised:
            self.recognised = any(is_of_a_cluster(parse(text[:_ENOUGH])) for text in texts)
        if last and (component := attribution.component(last.program, last.writer)):
            for writer in self._sharing_a_log(component):
                self._histories.of(writer).reach(last.stamp)

    def _sharing_a_log(self, component: str) -> list[str]:
        owner = self.supervisors.get(component, component)
        return [owner, *(child for child, its in self.supervisors.items() if its == owner)]

    def _add_saved_record(
        self, name: str, component: str, record: Record, stamp: LogTime | None
    ) -> None:
        line, matched = record.line, record.matched
        # Another program's error, such as a CNI's, is not that of the last one named.
        line.error &= bool(component) and may_be_a_component(line.program)
        if matched and not component and any(case.site for case, _ in matched.matches):
            component = NO_COMPONENT
        if not component:
            self._histories.ignore(record)
            return
        if matched:
            self._histories.of(component).reach(stamp)
            self.recognised |= bool(matched.signals or matched.writer)
        self._histories.add(component, name, record, stamp)

    def _mark_wall(self, wall: float, now: Moment) -> Mark:
        return self._histories.mark(LogTime(now.mono - max(0, now.wall - wall), Clock.MONOTONIC))


def _says_clock_is_behind(matched: LineMatch | None) -> bool:
    return matched is not None and any(case.id == _CLOCK_BEHIND for case, _ in matched.matches)


def _last_stamped(texts: list[str]) -> Line | None:
    lines = (parse(text[:_ENOUGH]) for text in reversed(texts[-_TAIL:]))
    return next((line for line in lines if line.stamp), None)


def _age(line: Line, lines: Lines, newest: LogTime | None, now: Moment) -> float:
    """A program's own times may lack year and zone, so they count back from the file's."""
    if line.stamp and line.stamp.clock is Clock.DATED and (line.enveloped or not lines.written):
        return max(0, now.wall - line.stamp.seconds)
    before_end = Mark(1, newest).since(Mark(0, line.stamp)) or 0
    return max(0, now.wall - (lines.written or now.wall)) + max(0, before_end)
