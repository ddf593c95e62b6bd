"""Adds what one line means to its component's History: signals, errors, and the end of a run."""

import re

from nodeprobe.logs.history import History
from nodeprobe.logs.match import Hit, LineMatch, Values
from nodeprobe.logs.parse import Line
from nodeprobe.logs.runs import Run
from nodeprobe.logs.times import Mark
from nodeprobe.model.finding import Severity
from nodeprobe.rulebook.rules import THIS_NODE, Rulebook, RuleCase, Signal
from nodeprobe.rulebook.signal_names import SignalName

FATAL = "process.fatal"
SIGKILL = ("9", "137")  # as systemd and a container runtime give it
_OOM_KILLED = "process.oom-killed"
_DEATHS = (FATAL, _OOM_KILLED, "process.panic")
_OOM_TO_EXIT = 10.0  # seconds; freeing a large process's memory takes a while
_CUT_SHORT = re.compile(r"\.\.\.|>$")  # by systemctl status or a pager


class Recorder:
    def __init__(self, rulebook: Rulebook) -> None:
        fallback = rulebook.rules[FATAL].fallback
        self._unknown_death = [Hit(fallback, {})] if fallback else []
        self._oom_case = rulebook.rules[_OOM_KILLED].fallback

    def add(
        self,
        history: History,
        supervisor: str,
        label: str,
        line: Line,
        matched: LineMatch,
        mark: Mark,
    ) -> bool:
        """Whether it is more than a mere repeat. `label` names the run."""
        news = False
        for signal, values in matched.signals:
            if not signal.components or history.component in signal.components:
                news |= self._add_signal(history, label, signal, values, matched.quote, mark)
        hits = list(matched.hits(history.component, supervisor))
        if hits and all(hit.party is not THIS_NODE for hit in hits):
            for hit in hits:  # they say nothing of this run
                news |= history.add_error(hit, matched.quote, history.run(label), mark, False)
            return news
        fatal = not matched.harmless and (line.fatal or any(is_a_death(hit.case) for hit in hits))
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
            _died(history, run, mark, causes, whole=not _CUT_SHORT.search(line.text))
        return news

    def add_oom_kill(self, history: History, run: Run, quote: str, mark: Mark) -> None:
        if self._oom_case and not run.expected_exit:
            history.add_error(Hit(self._oom_case, {}), quote, run, mark, fatal=True)
            history.death = (run, mark)

    def _add_signal(
        self, history: History, label: str, signal: Signal, values: Values, quote: str, mark: Mark
    ) -> bool:
        if signal.name == SignalName.EXITED:
            history.confirm_death(history.run(label), mark)
            if values.get("status") in SIGKILL and _follows_oom(history, label, mark):
                quote = f"{quote}, just after the OOM killer struck in this unit"
                self.add_oom_kill(history, history.run(label), quote, mark)
        news = history.add_signal(signal, values, mark)
        if signal.name == SignalName.STARTED:
            history.start(label, mark)
        elif signal.name == SignalName.STOPPING:
            history.run(label).stop(mark)
        elif signal.name == SignalName.EXITED or (
            signal.name == SignalName.RESTARTED and _failed(history, label)
        ):
            restarts = int(values["restarts"]) if values.get("restarts", "").isdecimal() else 0
            history.end(history.run(label), mark, values.get("status", ""), restarts)
            return True
        return news


def is_a_death(case: RuleCase) -> bool:
    return case.id in _DEATHS and case.hold is None


def _died(history: History, run: Run, mark: Mark, causes: list[Hit], whole: bool) -> None:
    run.expected_exit |= any(hit.case.severity is Severity.INFO for hit in causes)
    if (causes or whole) and not (history.death and history.death[1].after(mark)):
        history.death = (run, mark)
    history.end(run, mark)


def _failed(history: History, label: str) -> bool:
    """systemd also restarts a unit that exited cleanly, which is no failure."""
    run = history.run(label)
    return bool(run.ended or not run.started)


def _follows_oom(history: History, label: str, mark: Mark) -> bool:
    notice, started = history.latest(SignalName.OOM_IN_UNIT), history.run(label).started
    if not notice or (started and started.after(notice.mark)):
        return False
    return abs(mark.since(notice.mark) or 0) <= _OOM_TO_EXIT
