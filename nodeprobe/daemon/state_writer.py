"""Writes the daemon's files on workers: a full, read-only or hung disk never stops the loop."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from nodeprobe.daemon import login_screen
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.log import DaemonLog, Priority
from nodeprobe.daemon.worker import OnFailure, Worker
from nodeprobe.errors import UserError, reason_of
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.config import Config
from nodeprobe.model.notice import NodeIdentity
from nodeprobe.sinks import textfile
from nodeprobe.state import files, state_file
from nodeprobe.state.folder import Claim
from nodeprobe.state.records import StatusRecord
from nodeprobe.state.status_file import HEARTBEAT, Publisher

_RETRY = 5.0
_MIN_GAP = 1.0
_EARLY_HEARTBEAT = 30.0  # by this much, if the loop is awake anyway
_CLOCK_STEP = 2.0
_MAX_LAG = 60.0  # of the stored time of a repeating error, for a daemon that is killed


class StateWriter:
    def __init__(self, claim: Claim, inbox: Inbox, log: DaemonLog, failed: OnFailure) -> None:
        self.problems: dict[str, str] = {}  # by "state", "metrics" or "console"
        self.state_worker, self._metrics_worker = Worker("state", failed), Worker("metrics", failed)
        self._claim, self._inbox, self._log = claim, inbox, log
        self._publisher = Publisher(claim.folder)
        self._screen_worker = Worker("console", failed)
        has_screen = login_screen.is_the_machines_daemon(claim.folder, os.environ)
        self._screen = login_screen.LoginScreen() if has_screen else None
        self._saved: object = None
        self._saved_at = self._shown_at = -math.inf
        self._saved_offset = 0.0
        self._shown: object = None

    def save(self, state: state_file.SavedState, *, force: bool = False) -> float:
        """Writes only if a notice may depend on the change. Returns when to be called again."""
        now = state.stamp.mono
        fingerprint = (
            [(e.id, e.revision, e.parent, e.peak, e.reason) for e in state.incidents],
            _last_seen(state),
            state.stalled_before,
            repr(state.sinks),
            dict(state.source_components),
            state.joined,
        )
        # After a reboot, only the wall clock tells how old the file is.
        offset = state.stamp.wall - now
        force |= bool(state.logs) and abs(offset - self._saved_offset) > _CLOCK_STEP
        retry_at = self._saved_at + _RETRY if "state" in self.problems else math.inf
        if fingerprint == self._saved and now < retry_at and not force:
            return retry_at
        if fingerprint != self._saved:
            self._shown_at = -math.inf  # `status` must not lag behind a notice
        self._saved, self._saved_at, self._saved_offset = fingerprint, now, offset
        self.state_worker.submit(
            partial(self._write_state, files.dump(state.record())), "state writer"
        )
        return now + _RETRY if "state" in self.problems else math.inf

    def show(
        self, view: StatusRecord, runs: list[CheckRun], config: Config, identity: NodeIdentity
    ) -> float:
        """Writes status.json, the metrics and the login screen. Returns when to be called again."""
        metrics = config.textfile
        now, content = view.stamp.mono, (view, runs if metrics else [], config, identity)
        gap, slack = (HEARTBEAT, _EARLY_HEARTBEAT) if content == self._shown else (_MIN_GAP, 0)
        if now < self._shown_at + gap - slack:
            return self._shown_at + gap
        self._shown, self._shown_at = content, now
        data = files.dump(view)
        self._publisher.hold(data)
        self.state_worker.submit(partial(self._write_status, data), "status writer")
        if metrics:
            write = partial(
                textfile.write,
                metrics,
                findings=[each.finding.load() for each in view.findings],
                runs=runs,
                backlog={each.name: each.backlog for each in view.webhooks},
                failing=[each.name for each in view.webhooks if each.failing],
                now=view.stamp.wall,
                join=view.join.load(),
                identity=identity,
                node=view.node,
            )
            attempt = partial(self._attempt, "metrics", metrics, write)
            self._metrics_worker.submit(attempt, "metrics writer")
        else:
            self.problems.pop("metrics", None)
        screen = self._screen
        if screen and (screen.update(view, config, identity.address) or "console" in self.problems):
            self._submit_to_screen(screen.task)
        return now + HEARTBEAT

    def finish(self) -> list[Worker]:
        """Clears the login screen. Returns the workers whose last writes are worth a short wait."""
        if self._screen:
            self._submit_to_screen(login_screen.clear)
        return [self._screen_worker, self.state_worker]

    def _submit_to_screen(self, task: Callable[[], None]) -> None:
        attempt = partial(self._attempt, "console", login_screen.FOLDERS, task)
        self._screen_worker.submit(attempt, "login screen")

    def _write_state(self, data: bytes) -> None:
        path = self._claim.folder / state_file.NAME

        def write() -> None:
            self._claim.secure()
            files.write(path, data)

        self._attempt("state", str(path), write)

    def _write_status(self, data: bytes) -> None:
        with suppress(OSError, UserError):  # writing the state reports these
            if self._claim.secure():  # the folder had been deleted
                self._inbox.post(self._forget_saved)
            self._publisher.write(data)

    def _forget_saved(self) -> None:
        self._saved = None

    def _attempt(self, what: str, path: str, write: Callable[[], None]) -> None:
        problem = ""
        try:
            write()
        except (OSError, ValueError, UserError) as error:
            problem = f"Cannot write {path}: {reason_of(error)}."
        if problem or what in self.problems:
            self._inbox.post(partial(self._note, what, path, problem))

    def _note(self, what: str, path: str, problem: str) -> None:
        if not problem:
            if self.problems.pop(what, None):
                self._log.write(f"{what}_written", f"Writing {path} again.")
            return
        if what == "state":
            problem += " Carrying on in memory: a restart may repeat or lose notices."
        if what not in self.problems:
            self._log.write(f"{what}_unwritten", problem, Priority.WARNING)
        self.problems[what] = problem


def _last_seen(state: state_file.SavedState) -> list[tuple[str, str, float]]:
    """When each fault was last logged, roughly: the file is not worth writing for every line."""
    faults = {each.finding.id for each in state.incidents if each.finding.is_fault}
    seen = []
    for log in state.logs:
        streaks = [(e.rule, e.streak, e.ttl) for e in log.errors if e.finding in faults]
        for name, streak, ttl in streaks + ([("", log.exits, math.inf)] if log.exits else []):
            lag = max(_MIN_GAP, min(_MAX_LAG, ttl / 4))
            seen.append((log.component, name, (log.at - streak.last) // lag))
    return seen
