"""Runs checks side by side, for the daemon and for `check` alike."""

import threading
from collections.abc import Callable
from functools import partial

from nodeprobe.checks.planning import Job
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.errors import why_failed
from nodeprobe.model.check_run import CheckKey, CheckRun
from nodeprobe.model.result import Result


class CheckRunner:
    """Each job has a daemon thread, so a hung one cannot hold up the exit.

    The callbacks run on the thread that serves the inbox.
    """

    def __init__(
        self,
        inbox: Inbox,
        finished: Callable[[CheckRun], None],
        crashed: Callable[[str, Exception], None],
    ) -> None:
        self.running: dict[CheckKey, float] = {}  # since when
        self.broken: set[CheckKey] = set()  # its last run crashed, or was given up
        self._inbox, self._finished, self._crashed = inbox, finished, crashed

    def start(self, job: Job, now: float) -> None:
        self.running[job.key] = now
        name = f"check {job.key.probe}"
        try:
            threading.Thread(target=self._run, args=(job, now), name=name, daemon=True).start()
        except RuntimeError as error:
            self._fail(job.key, now, error)

    def give_up(self, key: CheckKey, now: float) -> None:
        """Reports it untested. It counts as running until it ends, so threads cannot pile up."""
        started = self.running[key]
        self.broken.add(key)
        self._finished(_untested(key, started, f"no answer within {now - started:.0f} s"))

    def _run(self, job: Job, started: float) -> None:
        try:
            run = CheckRun(job.key, started, tuple(job.run()))
        except Exception as error:  # one broken check must not cost the others
            self._fail(job.key, started, error)
        else:
            self._inbox.post(partial(self._finish, run, None))

    def _fail(self, key: CheckKey, started: float, error: Exception) -> None:
        self._inbox.post(partial(self._finish, _untested(key, started, why_failed(error)), error))

    def _finish(self, run: CheckRun, error: Exception | None) -> None:
        del self.running[run.key]
        self.broken.discard(run.key)
        if error:
            self.broken.add(run.key)
            self._crashed(f"{run.key.probe} check", error)
        self._finished(run)


def _untested(key: CheckKey, started: float, why: str) -> CheckRun:
    return CheckRun(key, started, (Result.untested(f"{key}: {why}"),), broke=True)
