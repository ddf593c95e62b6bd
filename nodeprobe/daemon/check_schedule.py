"""When checks run: every interval, and sooner when something has happened."""

import math
import random
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from nodeprobe.checks.planning import Job
from nodeprobe.daemon.check_runner import CheckRunner
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.model.check_run import CheckKey, CheckRun

OVERDUE = 60.0  # twice what a probe and all its experiments may take
_JITTER = 0.1
_BURST = 4
_REFILL = 30.0
_MIN_RETEST_GAP = 1.0


@dataclass(slots=True)
class _Request:
    """Checks that are wanted early, behind a rate limit that allows a short burst."""

    keys: set[CheckKey]
    _refilled_at: float = -math.inf  # when the allowance will be whole again

    def allowed_at(self) -> float:
        return self._refilled_at - (_BURST - 1) * _REFILL if self.keys else math.inf

    def grant(self, now: float) -> set[CheckKey]:
        if self.allowed_at() > now:
            return set()
        self._refilled_at = max(self._refilled_at, now) + _REFILL
        return set(self.keys)


class CheckSchedule:
    """Each check has at most one call in flight. Callbacks run on the loop's thread."""

    def __init__(
        self,
        inbox: Inbox,
        plan: Callable[[], Iterable[Job]],
        observe: Callable[[CheckRun], None],
        crashed: Callable[[str, Exception], None],
    ) -> None:
        self.planned: dict[CheckKey, Hashable] = {}  # with each one's signature
        self._plan, self._observe = plan, observe
        self._runner = CheckRunner(inbox, self._finish, crashed)
        self._stale = True
        self._round_at = -math.inf
        self._due: set[CheckKey] = set()  # as soon as they are not running
        self._awaited: set[CheckKey] = set()
        # Apart, so that a crash loop cannot use up what a new finding needs.
        self._for_findings, self._for_changes = _Request(set()), _Request(set())
        self._retested = -math.inf

    @property
    def busy(self) -> bool:
        """An answer that was asked for early has yet to come."""
        return bool(self._awaited or self._due or self._for_findings.keys)

    @property
    def running(self) -> bool:
        """A check is under way that has not been given up."""
        return not self._runner.broken.issuperset(self._runner.running)

    def is_awaited(self, key: CheckKey) -> bool:
        return key in self._awaited or key in self._due

    def note_change(self, *, new_run: bool = False) -> None:
        self._stale = True
        if new_run:
            self._for_changes.keys.update(self.planned)

    def note_finding(self) -> None:
        self._for_findings.keys.update(self.planned)

    def retest(self, keys: Iterable[CheckKey], now: float) -> None:
        """For a person who is waiting. However often they ask, it is at most once a second."""
        if now >= self._retested + _MIN_RETEST_GAP:
            self._retested, self._stale = now, True
            self._due.update(keys)

    def restart_rounds(self) -> None:
        self._round_at = -math.inf

    def step(self, now: float, interval: float) -> float:
        """Starts what is due, and returns when to be called again."""
        self._give_up_on_overdue(now)
        if self._stale or now >= self._next_start():
            self._start_due(now, interval)
        deadlines = [
            t + OVERDUE for key, t in self._runner.running.items() if key not in self._runner.broken
        ]
        return min([self._next_start(), *deadlines])

    def _next_start(self) -> float:
        if self._due - self._runner.running.keys():
            return -math.inf
        return min(self._round_at, self._for_findings.allowed_at(), self._for_changes.allowed_at())

    def _start_due(self, now: float, interval: float) -> None:
        jobs = self._replan()  # anew each time: the jobs of one plan share their replies
        self._due |= self._for_findings.grant(now) | self._for_changes.grant(now)
        self._due &= jobs.keys() - (self._runner.broken & self._runner.running.keys())
        starting = set(self._due)
        if now >= self._round_at:
            self._round_at = now + interval * random.uniform(1 - _JITTER, 1 + _JITTER)
            starting.update(jobs)
        starting -= self._runner.running.keys()
        for request in (self._for_findings, self._for_changes):
            self._awaited |= starting & (self._due | request.keys)
            request.keys &= jobs.keys() - starting - self._due - self._runner.broken
        self._due -= starting
        for key in starting:
            self._runner.start(jobs[key], now)

    def _replan(self) -> dict[CheckKey, Job]:
        jobs = {job.key: job for job in self._plan()}
        for key, job in jobs.items():
            if key not in self.planned:
                self._due.add(key)
            elif self.planned[key] != job.signature:
                self._for_changes.keys.add(key)
        self.planned = {key: job.signature for key, job in jobs.items()}
        self._runner.broken &= jobs.keys() | self._runner.running.keys()
        self._stale = False
        return jobs

    def _give_up_on_overdue(self, now: float) -> None:
        for key, started in self._runner.running.items():
            if now >= started + OVERDUE and key not in self._runner.broken:
                self._due.discard(key)
                self._runner.give_up(key, now)

    def _finish(self, run: CheckRun) -> None:
        self._awaited.discard(run.key)
        if run.key in self.planned:
            self._observe(run)
