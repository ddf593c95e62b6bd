"""Adds log lines and run events to each component's History."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from nodeprobe.components.table import COMPONENTS
from nodeprobe.logs import ansible
from nodeprobe.logs.attribution import Attribution, is_of_a_cluster, named_in
from nodeprobe.logs.clock_steps import SteadyClock
from nodeprobe.logs.history import REPEATS, History
from nodeprobe.logs.last_lines import SavedTails, Tail
from nodeprobe.logs.match import Hit, LineMatch, LineMatcher
from nodeprobe.logs.multiline import MultilineValues
from nodeprobe.logs.parse import Line, parse
from nodeprobe.logs.pasted import records_in, unwrapped, whole_lines
from nodeprobe.logs.routine_errors import is_routine
from nodeprobe.logs.runs import Run
from nodeprobe.logs.supervised import ChildOutput, is_wrapped
from nodeprobe.logs.times import Clock, LogTime, Mark
from nodeprobe.logs.unknown_errors import UnknownError, shape_of
from nodeprobe.model.component_state import NO_COMPONENT, ComponentState, RunState
from nodeprobe.model.finding import Severity
from nodeprobe.model.observations import Change, Lines, Moment, RunEvent
from nodeprobe.rulebook.rules import THIS_NODE, Rulebook
from nodeprobe.rulebook.signal_names import SignalName
from nodeprobe.text.redact import Secrets

FATAL = "process.fatal"
_OOM_KILLED = "process.oom-killed"
_CLOCK_BEHIND = "tls.not-yet-valid"
_DEATHS = (FATAL, _OOM_KILLED, "process.panic")
_SIGKILL = ("9", "137")  # as systemd and a container runtime give it
_OOM_TO_EXIT = 10.0  # seconds; freeing a large process's memory takes a while
_BATCH = 64
_TAIL = 20  # lines in which to look for the time at which a batch ends
_START_PRECISION = 2.0  # seconds by which the kernel may misdate a process
_ENOUGH = 4096  # of a line, to read its time and writer
_CUT_SHORT = re.compile(r"\.\.\.|>$")  # by systemctl status or a pager


class Logs:
    def __init__(self, rulebook: Rulebook, secrets: Secrets) -> None:
        self.histories: dict[str, History] = {}
        self.matcher = LineMatcher(rulebook, secrets)
        self.with_lines: set[str] = set()  # components with live or backlog lines
        self.recognised = False  # a saved log is of a cluster's program
        self.tenant_pulls_fail = False  # so a failed pull that names no pod may be a tenant's
        self.supervisors: dict[str, str] = {}  # of the components that write to another's log
        self._secrets = secrets
        self._tails: dict[str, Tail] = defaultdict(Tail)
        self._children = ChildOutput(self.supervisors)
        self._multiline: dict[str, MultilineValues] = defaultdict(MultilineValues)
        fallback = rulebook.rules[FATAL].fallback
        self._unknown_death = [Hit(fallback, {})] if fallback else []
        self._oom_case = rulebook.rules[_OOM_KILLED].fallback
        self.marked = 0  # lines and events that have meant something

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
        news = False
        last = _last_stamped(lines.texts) if lines.backlog else None
        newest = last.stamp if last else None
        for component, texts in self._by_writer(lines):
            self._tails[component].extend(texts)
            for line, matched in self._matches(texts):
                age = _age(line, lines, newest, now) if lines.backlog else 0
                stamp = LogTime(now.mono - age, Clock.MONOTONIC)
                if matched:
                    news |= self._ingest(component, lines.run, line, matched, self._mark(stamp))
                news |= self._add_unknown_error(component, line, matched, stamp)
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
        history = self._history(event.component)
        run = history.run(event.run)
        mark = self._mark_wall(event.time, now)
        if event.change is Change.STARTED:
            run.started = mark
        elif event.change is Change.FAILED:
            if event.oom_killed and str(event.code) in _SIGKILL:
                self._add_oom_kill(history, run, "OOMKilled, exit code 137", mark)
            history.end(run, mark, "" if event.code is None else str(event.code), event.restarts)
        else:
            run.ended, run.expected_exit = run.ended or mark, True

    def add_state(self, state: ComponentState, now: Moment) -> None:
        since = state.started if state.run_state is RunState.RUNNING else None
        mark = None if since is None else self._mark_wall(since - _START_PRECISION, now)
        self._history(state.component).running_since = mark

    def add_saved(self, name: str, texts: Iterable[str]) -> None:
        """Reads one file or paste to its end."""
        attribution = Attribution(name)
        texts = ansible.with_output(whole_lines(texts))
        lines = unwrapped(MultilineValues(is_wrapped).whole(texts), self.matcher.score)
        records = (text for _, text in ChildOutput(self.supervisors).feed(lines))
        tails, clock = SavedTails(attribution), SteadyClock()
        while batch := list(islice(records, _BATCH)):
            self._add_saved_batch(name, batch, attribution, tails, clock)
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
        for text in self.matcher.prefilter(texts):
            for line, matched in self._read(text):
                line.stamp = clock.correct(line.stamp, _says_clock_is_behind(matched))
                writer = line.writer or (matched.writer if matched else "")
                if writer not in ("", attribution.current):
                    start, kept = kept, texts.index(text, kept)
                    tails.add(texts[start:kept], enveloped)
                if line.structured and not writer:
                    attribution.leave_etcd()
                component = attribution.component(line.program, writer)
                if matched:
                    self._ingest_saved(component, name, line, matched)
                # Another program's error, such as a CNI's, is not that of the last one named.
                if component and (not line.program or named_in(line.program)):
                    self._add_unknown_error(component, line, matched, line.stamp)
        tails.add(texts[kept:], enveloped)
        if not self.recognised:
            self.recognised = any(is_of_a_cluster(parse(text[:_ENOUGH])) for text in texts)
        if last and (component := attribution.component(last.program, last.writer)):
            for writer in self._sharing_a_log(component):
                self._history(writer).reach(last.stamp)

    def _sharing_a_log(self, component: str) -> list[str]:
        owner = self.supervisors.get(component, component)
        return [owner, *(child for child, its in self.supervisors.items() if its == owner)]

    def _matches(self, texts: Iterable[str]) -> Iterator[tuple[Line, LineMatch | None]]:
        for text in self.matcher.prefilter(texts):
            yield from self._read(text)

    def _read(self, text: str) -> Iterator[tuple[Line, LineMatch | None]]:
        """The records that mean something, and with None the other errors."""
        for line in _in_one_envelope([parse(record) for record in records_in(text)]):
            if matched := self.matcher.read(line.text, fatal=line.fatal):
                self.tenant_pulls_fail |= matched.tenant_pull
                if matched.text or line.fatal:
                    yield line, matched
            elif line.error:
                yield line, None

    def _add_unknown_error(
        self, component: str, line: Line, matched: LineMatch | None, stamp: LogTime | None
    ) -> bool:
        """Whether it has just become a repeating one."""
        if not line.error or (matched and self._knows(component, matched)) or is_routine(line):
            return False
        if not (text := self.matcher.own_error(line.text)):
            return False
        mark = Mark(self.marked, stamp)  # it must not come between two lines that belong together
        errors = self._history(component).unknown_errors
        return errors.add(shape_of(text), mark, lambda: self.matcher.quote(text)) == REPEATS

    def _knows(self, component: str, matched: LineMatch) -> bool:
        if matched.harmless or matched.hits(component, self.supervisors.get(component, "")):
            return True
        return any(case.probe for case, _ in matched.matches)  # in a context that is ignored

    def _ingest_saved(self, component: str, name: str, line: Line, matched: LineMatch) -> None:
        if not component and any(case.site for case, _ in matched.matches):
            component = NO_COMPONENT
        if component:
            self._history(component).reach(line.stamp)
            self.recognised |= bool(matched.signals or matched.writer)
            self._ingest(component, name, line, matched, self._mark(line.stamp))

    def _history(self, component: str) -> History:
        if component not in self.histories:
            self.histories[component] = History(component)
        return self.histories[component]

    def _mark(self, stamp: LogTime | None) -> Mark:
        self.marked += 1
        return Mark(self.marked, stamp)

    def _mark_wall(self, wall: float, now: Moment) -> Mark:
        return self._mark(LogTime(now.mono - max(0, now.wall - wall), Clock.MONOTONIC))

    def _ingest(
        self, component: str, label: str, line: Line, matched: LineMatch, mark: Mark
    ) -> bool:
        history = self._history(component)
        news = False
        for signal, values in matched.signals:
            if signal.components and component not in signal.components:
                continue
            if signal.name == SignalName.EXITED:
                history.confirm_death(history.run(label), mark)
                if values.get("status") in _SIGKILL and _follows_oom(history, label, mark):
                    quote = f"{matched.quote}, just after the OOM killer struck in this unit"
                    self._add_oom_kill(history, history.run(label), quote, mark)
            news |= history.add_signal(signal, values, mark)
            if signal.name == SignalName.STARTED:
                history.start(label, mark)
            elif signal.name == SignalName.STOPPING:
                history.run(label).stop(mark)
            elif signal.name == SignalName.EXITED or (
                signal.name == SignalName.RESTARTED and _failed(history, label)
            ):
                restarts = int(values["restarts"]) if values.get("restarts", "").isdecimal() else 0
                history.end(history.run(label), mark, values.get("status", ""), restarts)
                news = True
        hits = list(matched.hits(component, self.supervisors.get(component, "")))
        if hits and all(hit.party is not THIS_NODE for hit in hits):
            for hit in hits:  # they say nothing of this run
                news |= history.add_error(hit, matched.quote, history.run(label), mark, False)
            return news
        fatal = not matched.harmless and (line.fatal or any(map(_is_a_death, hits)))
        if not (hits or fatal):
            return news
        known_death = line.fatal and bool(hits)
        run = history.resume(label, mark, known_death) if line.structured else history.run(label)
        if fatal and run.expected_exit and not run.ended and not hits:
            return news
        if fatal and history.has_stated_a_fault(run):
            # kubelet says that it is not joined also when its certificate has expired.
            hits = [hit for hit in hits if hit.case.severity is not Severity.INFO]
        causes = [hit for hit in hits if hit.case.id != FATAL]
        for hit in causes or hits or (self._unknown_death if line.text else []):
            # What follows a fatal line without a header of its own is the rest of that line.
            rest = not line.structured and bool(history.death and history.death[0] is run)
            news |= history.add_error(hit, matched.quote, run, mark, fatal or rest)
        if fatal:
            self._died(history, run, mark, causes, whole=not _CUT_SHORT.search(line.text))
        return news

    def _add_oom_kill(self, history: History, run: Run, quote: str, mark: Mark) -> None:
        if self._oom_case and not run.expected_exit:
            history.add_error(Hit(self._oom_case, {}), quote, run, mark, fatal=True)
            history.death = (run, mark)

    @staticmethod
    def _died(history: History, run: Run, mark: Mark, causes: list[Hit], whole: bool) -> None:
        run.expected_exit |= any(hit.case.severity is Severity.INFO for hit in causes)
        if (causes or whole) and not (history.death and history.death[1].after(mark)):
            history.death = (run, mark)
        history.end(run, mark)


def _in_one_envelope(lines: list[Line]) -> list[Line]:
    """Records that were run together before an envelope was put around them all share it."""
    first, *rest = lines
    if first.enveloped and not any(line.enveloped for line in rest):
        for line in rest:
            line.stamp, line.program = first.stamp, first.program
    return lines


def _says_clock_is_behind(matched: LineMatch | None) -> bool:
    return matched is not None and any(case.id == _CLOCK_BEHIND for case, _ in matched.matches)


def _failed(history: History, label: str) -> bool:
    """systemd also restarts a unit that exited cleanly, which is no failure."""
    run = history.run(label)
    return bool(run.ended or not run.started)


def _follows_oom(history: History, label: str, mark: Mark) -> bool:
    notice, started = history.latest(SignalName.OOM_IN_UNIT), history.run(label).started
    if not notice or (started and started.after(notice.mark)):
        return False
    return abs(mark.since(notice.mark) or 0) <= _OOM_TO_EXIT


def _is_a_death(hit: Hit) -> bool:
    return hit.case.id in _DEATHS and hit.case.hold is None


def _last_stamped(texts: list[str]) -> Line | None:
    lines = (parse(text[:_ENOUGH]) for text in reversed(texts[-_TAIL:]))
    return next((line for line in lines if line.stamp), None)


def _age(line: Line, lines: Lines, newest: LogTime | None, now: Moment) -> float:
    """A program's own times may lack year and zone, so they count back from the file's."""
    if line.stamp and line.stamp.clock is Clock.DATED and (line.enveloped or not lines.written):
        return max(0, now.wall - line.stamp.seconds)
    before_end = Mark(1, newest).since(Mark(0, line.stamp)) or 0
    return max(0, now.wall - (lines.written or now.wall)) + max(0, before_end)
