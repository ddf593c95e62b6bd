"""Carries the evidence of open incidents over a restart or a reload.

What the backlog lacks is put back into the histories at its true age, so that it ends by the same
rules as any other line. Such a line has a negative `Mark.order`.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from nodeprobe.components.table import COMPONENTS
from nodeprobe.logs.history import Exits, History
from nodeprobe.logs.match import Hit
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.recording import FATAL
from nodeprobe.logs.runs import MAX_PROOF, Run
from nodeprobe.logs.times import Clock, LogTime, Mark
from nodeprobe.logs.workloads import SandboxStep
from nodeprobe.model.finding import Finding
from nodeprobe.model.remembered import RememberedError, RememberedLog, Streak
from nodeprobe.node.node import Node
from nodeprobe.rulebook.rules import SOME_POD, THIS_NODE, Hold, RuleCase
from nodeprobe.rulebook.signal_names import SignalName

_OF_EXITS = ("process.crash-loop", FATAL)
_PREMISES = (SignalName.NO_ROLE_OPTION, SignalName.ROLE_OPTION)


def remember(node: Node, now: float) -> tuple[RememberedLog, ...]:
    """All that the node's diagnosis rests on."""
    reported = {finding.component for finding in node.diagnosis.findings}
    lowest = min((order for _, order in node.diagnosis.holding_lines), default=0)
    logs = (_log(node, each, now, lowest) for each in node.logs.histories.values() if reported)
    return tuple(log for log in logs if log.errors or log.component in reported)


def behind(findings: Collection[Finding], logs: Iterable[RememberedLog]) -> Iterator[RememberedLog]:
    """Only their part: an error that was never announced must earn that anew."""
    ids = {finding.id for finding in findings}
    faulty = {finding.component for finding in findings if finding.is_fault}
    exiting = {finding.component for finding in findings if finding.id in _OF_EXITS}
    for log in logs:
        errors = tuple(error for error in log.errors if error.finding in ids)
        if errors or log.component in faulty:
            yield replace(log, errors=errors, exits=log.exits if log.component in exiting else None)


def restore(node: Node, logs: Collection[RememberedLog], now: float) -> None:
    """Call this once the backlog is in."""
    node.restored_at, node.restored = now, frozenset(log.component for log in logs)
    first_order = -1 - max((error.order for log in logs for error in log.errors), default=0)
    for log in (each for each in logs if each.component in COMPONENTS):
        history = node.logs.history_to_restore(log.component)
        if log.supervisor in COMPONENTS and log.component not in node.states:
            node.logs.supervisors.setdefault(log.component, log.supervisor)
        for error in log.errors:
            if hit := _hit(node, log, error):
                _restore_error(history, hit, error, log.at, first_order + error.order)
        if log.exits:
            _restore_exits(history, log.exits, log)
        then = _mark(log.at, -1)
        if not (history.running_since and history.running_since.after(then)):
            history.facts = log.facts | history.facts
            for signal in node.rulebook.signals:
                if signal.name in set(_PREMISES).intersection(log.signals) and not history.latest(
                    SignalName(signal.name)
                ):
                    history.add_signal(signal, {}, then)


def _log(node: Node, history: History, now: float, lowest: int) -> RememberedLog:
    exits, holding = history.exits, node.diagnosis.holding_lines
    return RememberedLog(
        history.component,
        now,
        errors=tuple(
            _error(finding, each, now, lowest)
            for each in (*history.occurrences.values(), *history.of_others.values())
            if (finding := holding.get((each.hit.case.id, each.last.order)))
        ),
        exits=_streak(exits, exits.count, now) if exits else None,
        exit_status=exits.status if exits else "",
        supervisor=node.logs.supervisors.get(history.component, ""),
        facts={name: node.safe(value) for name, value in history.facts.items()},
        signals=tuple(name.value for name in _PREMISES if history.latest(name)),
    )


def _error(finding: str, occurrence: ErrorOccurrence, now: float, lowest: int) -> RememberedError:
    hit = occurrence.hit
    return RememberedError(
        finding,
        hit.case.id,
        tuple(occurrence.quotes.values()),
        _streak(occurrence, occurrence.attempts, now),
        _checksum(hit.case),
        dict(hit.values),
        hit.context.name if hit.context else "",
        hit.party.name,
        hit.sandbox.name if hit.sandbox else "",
        occurrence.last.order - lowest,
        occurrence.fatal,
        occurrence.mixed,
        occurrence.ttl,
    )


def _streak(of: ErrorOccurrence | Exits, count: int, now: float) -> Streak:
    def age(mark: Mark) -> float:
        return _mark(now, 0).since(mark) or 0.0

    started = of.run.started
    return Streak(count, age(of.first), age(of.last), age(started) if started else None)


def _mark(time: float, order: int) -> Mark:
    return Mark(order, LogTime(time, Clock.MONOTONIC))


def _run(streak: Streak, at: float, order: int) -> Run:
    return Run(None if streak.run_started is None else _mark(at - streak.run_started, order))


def _checksum(case: RuleCase) -> str:
    patterns = [[each.expression for each in group] for group in (case.patterns, case.unless)]
    return f"{zlib.crc32(repr((patterns, sorted(case.components), case.party)).encode()):x}"


def _hit(node: Node, log: RememberedLog, error: RememberedError) -> Hit | None:
    """What the line means under today's rules. None: nothing any more."""
    book = node.rulebook
    if not (rule := book.rules.get(error.rule)):
        return None
    if case := next((each for each in rule.cases if _checksum(each) == error.case), None):
        parties = (THIS_NODE, SOME_POD, *book.parties)
        return Hit(
            case,
            error.values,
            next((each for each in book.contexts if each.name == error.context), None),
            next((each for each in parties if each.name == error.party), THIS_NODE),
            SandboxStep.__members__.get(error.sandbox),
        )
    readings = filter(None, map(node.logs.matcher.read, reversed(error.quotes)))
    hits = (hit for each in readings for hit in each.hits(log.component, log.supervisor))
    unknown_death = Hit(rule.fallback, {}) if rule.id == FATAL and rule.fallback else None
    return next((hit for hit in hits if hit.case.id == rule.id), unknown_death)


def _restore_error(
    history: History, hit: Hit, error: RememberedError, at: float, order: int
) -> None:
    streak, apart = error.streak, History(history.component)
    run, last = _run(streak, at, order), _mark(at - streak.last, order)
    # Where the state does not say: a single line was announced only if it was fatal, or decisive.
    fatal = error.fatal or not (error.case or streak.count > 1 or hit.case.hold is Hold.NONE)
    for quote in error.quotes:
        apart.add_error(hit, quote, run, last, fatal)
    kept = history.occurrences if hit.party is THIS_NODE else history.of_others
    if not error.case and any(each.hit.case.id == error.rule for each in kept.values()):
        return
    for key, restored in (apart.occurrences | apart.of_others).items():
        restored.mixed = error.mixed
        occurrence = kept.setdefault((*key[:3], None) if error.mixed else key, restored)
        # The backlog may hold only the last few of its lines.
        if occurrence is restored or occurrence.attempts < streak.count:
            occurrence.first = _mark(at - streak.first, order)
            occurrence.counts[next(reversed(occurrence.quotes))] = max(1, streak.count)


def _restore_exits(history: History, streak: Streak, log: RememberedLog) -> None:
    first, last = _mark(log.at - streak.first, -1), _mark(log.at - streak.last, -1)
    if not (exits := history.exits):
        history.exits = Exits(first, last, _run(streak, log.at, -1), streak.count, log.exit_status)
    elif exits.count < streak.count and not exits.first.after(_mark(log.at, -1)):
        exits.first, exits.count = first, streak.count
    elif 1 <= (exits.first.since(last) or 0) < MAX_PROOF:  # the loop has gone on
        exits.first, exits.count = first, max(exits.count, streak.count + 1)
