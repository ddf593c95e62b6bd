"""Keeps history.json, on a worker of its own: a sick disk never stops the loop or a notice."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from nodeprobe.alerts.incidents import Incident
from nodeprobe.alerts.joined import Joined
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.log import DaemonLog, Priority
from nodeprobe.daemon.worker import OnFailure, Worker
from nodeprobe.errors import reason_of
from nodeprobe.model.join import Join
from nodeprobe.model.observations import Moment
from nodeprobe.model.timeline import Timeline
from nodeprobe.state import files, history_file
from nodeprobe.state.records import HistoryRecord
from nodeprobe.state.stamp import WriteStamp
from nodeprobe.state.timeline import with_incidents, with_join

_RETRY = 5.0


class HistoryWriter:
    def __init__(
        self, folder: Path, here: WriteStamp, inbox: Inbox, log: DaemonLog, failed: OnFailure
    ) -> None:
        self.worker, self.problem = Worker("history", failed), ""
        self._path, self._inbox, self._log = folder / history_file.NAME, inbox, log
        self._stamp, self._retry_at = here, math.inf
        self._saw_incidents = self._saw_join = False
        try:
            self._timeline = history_file.read(folder, here)
        except (OSError, ValueError) as error:
            self._timeline = Timeline()
            message = f"Cannot use {self._path}: {reason_of(error)}. {files.set_aside(self._path)}"
            log.write("history_discarded", message, Priority.WARNING)

    def update(
        self,
        here: WriteStamp,
        incidents: Mapping[str, Incident],
        join: Join | None,
        joined: Joined | None,
    ) -> float:
        """`join` is None while the evidence is incomplete. Returns when to be called again."""
        now = Moment(here.mono, here.wall)
        timeline = history_file.on_clock(self._timeline, self._stamp, here)
        timeline = with_incidents(timeline, incidents, now, watched=self._saw_incidents)
        if join:
            timeline = with_join(timeline, join, joined, now, watched=self._saw_join)
        self._stamp, self._saw_incidents, self._saw_join = here, True, join is not None
        if timeline is not self._timeline or now.mono >= self._retry_at:
            self._timeline = timeline
            self.flush(force=True)
        return self._retry_at

    def flush(self, *, force: bool = False) -> None:
        """Tries again, if the last write failed."""
        if force or self.problem:
            self._retry_at = math.inf
            record = HistoryRecord.of(self._timeline, self._stamp)
            self.worker.submit(partial(self._write, record), "history writer")

    def _write(self, record: HistoryRecord) -> None:
        problem = ""
        try:
            files.write(self._path, files.dump(record))
        except (OSError, ValueError) as error:
            problem = f"Cannot write {self._path}: {reason_of(error)}."
        self._inbox.post(partial(self._note, problem, record.stamp.mono))

    def _note(self, problem: str, tried: float) -> None:
        if problem and not self.problem:
            self._log.write("history_unwritten", problem, Priority.WARNING)
        elif self.problem and not problem:
            self._log.write("history_written", f"Writing {self._path} again.")
        self.problem, self._retry_at = problem, tried + _RETRY if problem else math.inf
