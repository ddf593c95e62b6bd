"""What becomes of a part of the daemon that fails: it is reported, and tried again after a pause.

An error that gets past this, on any thread, ends the daemon: see `cli/run.py`.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.worker import Task
from nodeprobe.errors import failure_of_part

_FIRST_PAUSE, _MAX_PAUSE = 1.0, 60.0
_PROBATION = 90.0  # after its next try, a failure stays listed this long; checks run sooner


@dataclass(slots=True)
class _Failure:
    problem: str
    pause: float
    retry_at: float
    retries: set[Task] = field(default_factory=set)

    @property
    def due(self) -> float:
        return self.retry_at if self.retries else self.retry_at + _PROBATION


class Supervisor:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._failures: dict[str, _Failure] = {}  # by part
        self._unreported: dict[str, Exception] = {}

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(each.problem for each in self._failures.values()))

    def failed(self, part: str, error: Exception, retry: Task | None = None) -> None:
        """Any thread may call this. `retry` is called on the loop's."""
        self._inbox.post(partial(self._note, part, error, retry))

    def step(self, now: float, report: Callable[[str, Exception], None]) -> float:
        """Reports and retries what is due, and returns when to be called again."""
        while self._unreported:
            report(*self._unreported.popitem())
        for part, failure in list(self._failures.items()):
            if now >= failure.due and not failure.retries:
                del self._failures[part]
            while failure.retries and now >= failure.retry_at:
                failure.retries.pop()()
        return min((each.due for each in self._failures.values()), default=math.inf)

    def _note(self, part: str, error: Exception, retry: Task | None) -> None:
        now, problem = time.monotonic(), failure_of_part(part, error)
        failure = self._failures.setdefault(part, _Failure("", _FIRST_PAUSE / 2, -math.inf))
        if now >= failure.retry_at:
            failure.pause = min(2 * failure.pause, _MAX_PAUSE)
            failure.retry_at = now + failure.pause
        if problem != failure.problem:
            failure.problem, self._unreported[part] = problem, error
        if retry:
            failure.retries.add(retry)
