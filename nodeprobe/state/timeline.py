"""Keeps the timeline: adds what is new, once, and stays within its bounds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nodeprobe.alerts.incidents import Incident
from nodeprobe.alerts.joined import Joined
from nodeprobe.model.join import Join, JoinStage, JoinState
from nodeprobe.model.observations import Moment
from nodeprobe.model.timeline import EntryKind, IncidentBrief, Timeline, TimelineEntry

MAX_INCIDENTS = 100
MAX_JOIN_ENTRIES = 55  # five joins and their resets
_MAX_SUMMARY = 400
_MIN_STEP = 2.0
_QUIET = 3600.0
_SAME_TIME = 2.0  # a line's time is worked out anew at every start


def after_clock_step(timeline: Timeline, step: float, wall: float) -> Timeline:
    """`wall` is the time after the step. Returns the same object if nothing changes.

    A step is taken to put a wrong clock right, as at a first boot. A VM that was paused sees one
    too, so after a quiet hour with nothing open the times so far are final.
    """
    kept, recent = timeline.entries[: timeline.final], timeline.entries[timeline.final :]
    if recent and not timeline.open and wall - step - recent[-1].wall > _QUIET:
        return timeline.finalised()
    if not recent or abs(step) < _MIN_STEP:
        return timeline
    return replace(timeline, entries=(*kept, *(replace(e, wall=e.wall + step) for e in recent)))


def with_incidents(
    timeline: Timeline, incidents: Mapping[str, Incident], now: Moment, *, watched: bool
) -> Timeline:
    """`watched`: the timeline had all that happened before this moment."""
    faults = {name: each for name, each in incidents.items() if each.finding.is_fault}
    still_open = tuple(name for name, each in faults.items() if not each.resolved)
    closed = tuple(name for name, each in faults.items() if each.resolved)
    if still_open == timeline.open and set(closed).issubset(timeline.closed):
        return timeline
    offset, was_open, was_closed = now.wall - now.mono, set(timeline.open), set(timeline.closed)
    new = [
        TimelineEntry(EntryKind.LOST, now.wall, about=entry.about)
        for entry in timeline.entries
        if entry.about and entry.about.incident in was_open
        if entry.about.incident not in faults
    ]
    for name, incident in faults.items():
        if name in was_closed:
            continue
        brief = _brief(incident)
        if name not in was_open:
            # It may have been open for long as mere information.
            opened = now.wall if watched else incident.opened + offset
            new.append(TimelineEntry(EntryKind.OPENED, opened, about=brief))
        if incident.ended is not None:
            brief = replace(brief, reason=incident.reason, lasted=incident.lasted)
            new.append(TimelineEntry(EntryKind.RESOLVED, incident.ended + offset, about=brief))
    return _added(replace(timeline, open=still_open, closed=closed), new, now)


def _brief(incident: Incident) -> IncidentBrief:
    found = incident.finding
    return IncidentBrief(
        *(incident.id, found.id, found.component, found.severity, found.confidence),
        summary=found.summary[:_MAX_SUMMARY],
        caused_by=found.cause.id if found.cause else "",
    )


def with_join(
    timeline: Timeline, join: Join, joined: Joined | None, now: Moment, *, watched: bool
) -> Timeline:
    """Each stage is entered once for each join: a restart or a reboot is no new one."""
    if timeline.joined and not joined and join.state is JoinState.NOT_STARTED:
        kept = tuple(stage for stage in timeline.stages if stage is JoinStage.PROVISIONED)
        reset = TimelineEntry(EntryKind.RESET, now.wall, exact=watched)
        return _added(replace(timeline, stages=kept, joined=False), [reset], now)
    # A stage that shows only after later ones is no news: it was passed on the way to them.
    furthest = max((stage.rank for stage in timeline.stages), default=-1)
    reached = [each for each in join.stages if each.stage.rank > furthest]
    has_joined = joined is not None and not timeline.joined
    if not (reached or has_joined):
        return timeline
    known_since = now.wall
    if joined and has_joined and not watched:
        known_since = min(joined.wall, now.wall)
    new = list(_stage_entries(replace(join, stages=tuple(reached)), known_since, watched))[::-1]
    if joined and has_joined:
        new.append(_joined_entry(join, joined, known_since, watched))
    stages = (*timeline.stages, *(each.stage for each in reached))
    timeline = replace(timeline, stages=stages, joined=timeline.joined or has_joined)
    return _added(timeline, [entry for entry in new if not _is_entered(timeline, entry)], now)


def _joined_entry(join: Join, joined: Joined, latest: float, watched: bool) -> TimelineEntry:
    """At the time of the last stage, as `check` gives it; or when a daemon saw it."""
    last = next(_stage_entries(join, latest, watched), None)
    if last and last.exact and join.state is JoinState.JOINED:
        return TimelineEntry(EntryKind.JOINED, last.wall)
    return TimelineEntry(EntryKind.JOINED, latest, watched or joined.is_news)


def _stage_entries(join: Join, latest: float, watched: bool) -> Iterator[TimelineEntry]:
    """The last first. One with no time of its own came no later than the next, or `latest`."""
    bound = latest
    for each in reversed(join.stages):
        if each.at is None or each.at > latest + _SAME_TIME:
            wall, exact = bound, watched
        else:
            wall, exact = min(each.at, latest), watched or not join.is_restart
        bound = min(bound, wall)
        yield TimelineEntry(EntryKind.STAGE, wall, exact, each.stage, each.detail)


def _is_entered(timeline: Timeline, new: TimelineEntry) -> bool:
    """The lines of the join before a reset may still be in the log."""
    return any(
        (old.kind, old.stage) == (new.kind, new.stage) and abs(new.wall - old.wall) < _SAME_TIME
        for old in timeline.entries
    )


def _added(timeline: Timeline, new: Iterable[TimelineEntry], now: Moment) -> Timeline:
    """In order of time, unless the final entries were timed by another clock."""
    kept, recent = timeline.entries[: timeline.final], timeline.entries[timeline.final :]
    times = [*(entry.wall for entry in timeline.entries), now.wall]
    final_until = now.wall - now.mono  # a step of this boot's clock moves nothing before it
    if kept and times == sorted(times):
        final_until = max(final_until, kept[-1].wall)
        kept, recent = (), timeline.entries
    ordered = sorted((*recent, *new), key=lambda entry: entry.wall)
    final = len(kept) + sum(entry.wall <= final_until for entry in ordered)
    return _bounded(replace(timeline, entries=(*kept, *ordered), final=final))


def _bounded(timeline: Timeline) -> Timeline:
    """Stages and incidents have room of their own. The most repeated finding gives way first."""
    entries = timeline.entries
    ids = {entry.about.incident: entry.about.id for entry in entries if entry.about}
    over = {name: id_ for name, id_ in ids.items() if name not in timeline.open}
    dropped = set()
    for _ in range(min(len(ids) - MAX_INCIDENTS, len(over))):
        commonest = Counter(over.values()).most_common(1)[0][0]
        oldest = next(name for name, id_ in over.items() if id_ == commonest)
        dropped.add(oldest)
        del over[oldest]
    gone = {place for place, e in enumerate(entries) if e.about and e.about.incident in dropped}
    gone.update([place for place, e in enumerate(entries) if not e.about][:-MAX_JOIN_ENTRIES])
    return replace(
        timeline,
        entries=tuple(entry for place, entry in enumerate(entries) if place not in gone),
        dropped=timeline.dropped + len(dropped),
        final=timeline.final - sum(place < timeline.final for place in gone),
    )
