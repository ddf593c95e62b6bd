"""state.json: the incidents, what they rest on, and how much of each every sink has accepted."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from nodeprobe.alerts.delivery import SinkState
from nodeprobe.alerts.incidents import Incident
from nodeprobe.alerts.joined import Joined
from nodeprobe.errors import reason_of
from nodeprobe.logs.history import REPEATS
from nodeprobe.model.finding import LOG_LABEL
from nodeprobe.model.join import JoinStage
from nodeprobe.model.remembered import RememberedError, RememberedLog, Streak
from nodeprobe.state import files
from nodeprobe.state.records import (
    IncidentRecord,
    JoinedRecord,
    LogRecord,
    SinkRecord,
    StampRecord,
    StateRecord,
)
from nodeprobe.state.stamp import WriteStamp

NAME = "state.json"
_INCIDENT_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")  # it goes into an HTTP header


@dataclass(frozen=True, slots=True)
class SavedState:
    stamp: WriteStamp
    incidents: tuple[Incident, ...] = ()
    sinks: dict[str, SinkState] = field(default_factory=dict)
    source_components: dict[str, tuple[str, ...]] = field(default_factory=dict)
    joined: Joined | None = None
    logs: tuple[RememberedLog, ...] = ()
    stalled_before: JoinStage | None = None

    def __post_init__(self) -> None:
        names = [incident.id for incident in self.incidents]
        open_keys = [incident.key for incident in self.incidents if not incident.resolved]
        if len(set(names)) < len(names) or len(set(open_keys)) < len(open_keys):
            raise ValueError("an incident appears twice")
        if any(incident.revision < 1 + incident.resolved for incident in self.incidents):
            raise ValueError("an incident's revision is not valid")
        names += [sink.summary.first for sink in self.sinks.values() if sink.summary]
        names += [self.joined.id] if self.joined else []
        if not all(map(_INCIDENT_ID.fullmatch, names)):
            raise ValueError("an incident's id is not valid")

    @classmethod
    def of(cls, record: StateRecord) -> Self:
        incidents = tuple(each.load() for each in record.incidents)
        sinks = {name: each.load() for name, each in record.sinks.items()}
        joined = record.joined.load() if record.joined else None
        logs = tuple(each.load() for each in record.logs)
        stamp = record.stamp.load()
        return cls(stamp, incidents, sinks, record.carried, joined, logs, record.stalled_before)

    def record(self) -> StateRecord:
        incidents = tuple(map(IncidentRecord.of, self.incidents))
        sinks = {name: SinkRecord.of(each) for name, each in self.sinks.items()}
        joined = JoinedRecord.of(self.joined) if self.joined else None
        stamp = StampRecord.of(self.stamp)
        logs = tuple(map(LogRecord.of, self.logs))
        return StateRecord(
            stamp, incidents, sinks, self.source_components, joined, logs, self.stalled_before
        )


def _quoted_in(incidents: Iterable[Incident], at: float) -> Iterator[RememberedLog]:
    """For a file with no logs of its own: each open incident's lines, as if just seen."""
    for finding in (each.finding for each in incidents if not each.resolved and not each.reason):
        quotes = [e.removeprefix(LOG_LABEL) for e in finding.evidence if e.startswith(LOG_LABEL)]
        count = REPEATS if any(each.startswith("seen: ") for each in finding.evidence) else 1
        error = RememberedError(finding.id, finding.id, tuple(quotes), Streak(count, 0, 0))
        if quotes:
            yield RememberedLog(finding.component, at, (error,))


def load(folder: Path, now: WriteStamp) -> tuple[SavedState, str]:
    """Never fails: returns what could be kept, and a message if that is not everything."""
    path = folder / NAME
    try:
        saved = SavedState.of(files.read(StateRecord, path))
    except (FileNotFoundError, NotADirectoryError):
        return SavedState(now), ""
    except (OSError, ValueError) as error:
        return SavedState(now), f"Cannot use {path}: {reason_of(error)}. {files.set_aside(path)}"
    if saved.stamp.machine != now.machine:
        return SavedState(
            now
        ), f"{path} is from another machine, such as a template. Starting afresh."
    logs = saved.logs or tuple(_quoted_in(saved.incidents, saved.stamp.mono))
    return _rebased(replace(saved, logs=logs), now), ""


def _rebased(saved: SavedState, now: WriteStamp) -> SavedState:
    shift = saved.stamp.shift_to(now)

    def moved(time: float) -> float:
        return min(time + shift, now.mono)

    for incident in saved.incidents:
        incident.opened = moved(incident.opened)
        incident.reopenings = tuple(map(moved, incident.reopenings))
        if incident.ended is None:
            incident.gone = None  # time that nobody watched does not count towards settling
        else:
            incident.ended = moved(incident.ended)
            incident.gone = incident.ended if incident.gone is None else moved(incident.gone)
    for sink in saved.sinks.values():
        sink.messages = tuple(map(moved, sink.messages))
    return replace(saved, logs=tuple(replace(log, at=moved(log.at)) for log in saved.logs))
