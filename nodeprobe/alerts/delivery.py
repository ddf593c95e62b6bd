"""When each sink is sent which notice: holding, merging, rate limits, muting and trying again."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from nodeprobe.alerts import chat_limits
from nodeprobe.alerts.incidents import Incident
from nodeprobe.alerts.joined import Joined
from nodeprobe.alerts.pending import Audience, SinkKind, Summary, notice, unsent
from nodeprobe.model.finding import Key
from nodeprobe.model.join import Join
from nodeprobe.model.notice import NO_IDENTITY, Event, NodeIdentity, Notice

ALL = "all"
MAX_UNDELIVERED = 500
_MAX_HOLD = 13.0  # leaves time to save the state and connect within the promised 15 s
_HOLD_AFTER_START = 5.0  # what is pending from the start has been held once already
_RESEND = 60.0  # Alertmanager ends an alert that is not sent again for five minutes
_FAILURES_TO_REPORT = 5
_MAX_PAUSE = 3600.0
_GATHERING = {SinkKind.CHAT: (1.5, 5.0), SinkKind.EVENTS: (0.0, 0.5), SinkKind.ALERTS: (0.0, 0.5)}
_BACK_OFF = (1.0, 60.0)
_BACK_OFF_IF_REFUSED = (300.0, _MAX_PAUSE)


@dataclass(slots=True)
class SinkState:
    """What is remembered of one sink across restarts. Times are monotonic."""

    delivered: dict[str, int] = field(default_factory=dict)  # accepted revision, by incident
    offered: dict[str, int] = field(default_factory=dict)  # revision of an opening's first try
    summary: Summary | None = None
    messages: tuple[float, ...] = ()  # when a chat was last written to
    failures: int = 0  # in a row
    refused: bool = False
    problem: str = ""


@dataclass(frozen=True, slots=True)
class DeliveryContext:
    """What every sink's decision rests on."""

    incidents: Mapping[str, Incident]
    node: str
    now: float  # monotonic
    settle: float
    chat_messages_per_hour: int
    muted: Collection[str] = ()  # finding ids, or ALL
    probing: bool = False  # probes that may yet show the cause are under way
    hold_until: float = -math.inf  # even the journal waits so long, for settings being read
    join: Join = field(default_factory=Join)
    joined: Joined | None = None
    identity: NodeIdentity = NO_IDENTITY


@dataclass(frozen=True, slots=True)
class Batch:
    notices: tuple[Notice, ...]
    summarises: bool = False  # it accounts for SinkState.summary
    withheld: int = 0  # for a chat: notices to count, but not to show
    following: tuple[Notice, ...] = ()  # may each be sent next, alone, with no new `take`


@dataclass(slots=True)
class DeliveryQueue:
    """One sink's side of delivery. Call `take`, send what it gives, then `accepted` or `failed`."""

    audience: Audience
    state: SinkState
    uniform: Callable[[float, float], float]
    backlog: int = 0  # pending notices, as of the last `take`
    wake: float = math.inf  # when `take` may next give something, if nothing else changes
    retry_at: float = -math.inf
    in_flight: bool = False
    _hold: float = _HOLD_AFTER_START
    _hold_ends: float | None = None
    _send_at: float | None = None
    _resend_at: float = -math.inf
    _rate_limited: bool = False

    @property
    def failing(self) -> bool:
        state = self.state
        return state.refused or state.failures >= _FAILURES_TO_REPORT

    def needs(self, incidents: Mapping[str, Incident]) -> list[Incident]:
        """The incidents with undelivered notices: oldest first, but a cause before its symptoms."""
        needed = {
            name: each
            for name, each in incidents.items()
            if self.state.delivered.get(name, 0) < each.revision
            and (self._has_begun(name) or self.audience.wants(each, incidents))
        }
        # A cause must not overtake the end of its own earlier incident, or it would read as over.
        alike: dict[Key, list[str]] = {}
        for name, each in needed.items():
            alike.setdefault(each.key, []).append(name)
        names: list[str] = []
        for name, each in needed.items():
            names += alike[needed[each.parent].key] if each.parent in needed else ()
            names.append(name)
        return [needed[name] for name in dict.fromkeys(names)]

    def take(self, ctx: DeliveryContext) -> Batch | None:
        self.wake = math.inf
        if self.in_flight:
            return None
        self._prune(ctx)
        pending = self._pending(ctx)
        self.backlog = len(pending)
        news = bool(pending) or self._has_pending_summary(ctx)
        firing = self._firing(ctx) if self.audience.kind is SinkKind.ALERTS else []
        if not news:
            self._end_hold()
            if not firing:
                self._clear_failures()
                return None
        ready = self._send_time(ctx) if news else self._resend_at
        ready = max(ready, self.retry_at, self._allowed_at(ctx))
        if ready > ctx.now:
            self.wake = min(self.wake, ready)
            return None
        self.in_flight = True
        batch = self._batch(pending, firing, ctx)
        notices, following = (
            tuple(replace(each, join=ctx.join, identity=ctx.identity) for each in group)
            for group in (batch.notices, batch.following)
        )
        return replace(batch, notices=notices, following=following)

    def follow_with(self, sent: Notice) -> None:
        """Stands in for `take`, for one of a batch's `following` that is being sent."""
        self.in_flight, self.backlog = True, self.backlog - 1
        self._offer(sent)

    def accepted(self, batch: Batch, now: float) -> None:
        state = self.state
        for sent in batch.notices:
            # A receiver that drops repeated ids may have kept the first try, and not this one.
            revision = state.offered.pop(sent.incident, sent.revision)
            state.delivered[sent.incident] = max(revision, state.delivered.get(sent.incident, 0))
        if batch.summarises:
            state.summary = None
        if self.audience.kind is SinkKind.CHAT:
            state.messages = (
                *(time for time in state.messages if now - time < chat_limits.HOUR),
                now,
            )
        if self.backlog <= len(batch.notices):
            self._end_hold()
        self.in_flight = self._rate_limited = False
        self._resend_at = now + _RESEND
        self._clear_failures()

    def failed(
        self, problem: str, now: float, retry_after: float | None = None, refused: bool = False
    ) -> None:
        state = self.state
        state.failures += 1
        state.problem, state.refused = problem, refused
        first, longest = _BACK_OFF_IF_REFUSED if refused else _BACK_OFF
        pause = min(longest, first * 2.0 ** min(state.failures - 1, 16)) * self.uniform(0.5, 1)
        if retry_after is not None:
            pause = max(pause, min(retry_after, _MAX_PAUSE) + self.uniform(0, 1))
        self.retry_at = now + pause
        self.in_flight = False

    def _end_hold(self) -> None:
        self._hold, self._hold_ends, self._send_at = _MAX_HOLD, None, None

    def _clear_failures(self) -> None:
        self.state.failures, self.state.refused, self.state.problem = 0, False, ""

    def _has_begun(self, incident: str) -> bool:
        return incident in self.state.delivered or incident in self.state.offered

    def _has_pending_summary(self, ctx: DeliveryContext) -> bool:
        """A chat gets it as the last line of its next message."""
        alone = self.audience.kind is not SinkKind.CHAT and ALL not in ctx.muted
        return alone and self.state.summary is not None

    def _prune(self, ctx: DeliveryContext) -> None:
        """Drops or summarises what will never be sent."""
        state, incidents = self.state, ctx.incidents
        known = {*incidents, ctx.joined.id if ctx.joined else ""}
        state.delivered = {name: seen for name, seen in state.delivered.items() if name in known}
        if ctx.joined and (not self.audience.wants_join(ctx.joined) or self._is_all_muted(ctx)):
            state.delivered[ctx.joined.id] = 1
        state.offered = {name: seen for name, seen in state.offered.items() if name in incidents}
        if self.audience.kind is SinkKind.CHAT:
            chat_limits.join_relapses(incidents.values(), state.delivered)
        needed = self.needs(incidents)
        never_sent = [each for each in needed if each.resolved and each.id not in state.delivered]
        excess = len(needed) + len(never_sent) - MAX_UNDELIVERED
        for incident in never_sent:
            if self._is_muted(incident, ctx) and not self._has_begun(incident.id):
                state.delivered[incident.id] = incident.revision
            elif excess > 0 or (self._rate_limited and incident is not never_sent[-1]):
                self._summarise(incident)
                excess -= 2

    def _summarise(self, incident: Incident) -> None:
        state, name = self.state, incident.finding.id
        state.delivered[incident.id] = incident.revision
        state.offered.pop(incident.id, None)
        if self.audience.kind is not SinkKind.ALERTS:  # it shows the present, and has no use for it
            old = state.summary or Summary(incident.id, incident.opened_wall, {})
            state.summary = replace(old, counts=old.counts | {name: old.counts.get(name, 0) + 2})

    def _is_all_muted(self, ctx: DeliveryContext) -> bool:
        return self.audience.kind is not SinkKind.LOCAL and ALL in ctx.muted

    def _is_muted(self, incident: Incident, ctx: DeliveryContext) -> bool:
        kind = self.audience.kind
        # Alertmanager would take silence about a firing alert for its end.
        if kind is SinkKind.LOCAL or (
            kind is SinkKind.ALERTS and incident.id in self.state.delivered
        ):
            return False
        return ALL in ctx.muted or incident.finding.id in ctx.muted

    def _pending(self, ctx: DeliveryContext) -> list[Notice]:
        pending = []
        for incident in self.needs(ctx.incidents):
            if not self._is_muted(incident, ctx):
                notices = unsent(incident, self.state.delivered.get(incident.id, 0), ctx.node)
                if self.audience.kind is SinkKind.CHAT and incident.reopenings:
                    notices = self._of_relapse(incident, notices, ctx)
                pending += notices
        if ctx.joined and ctx.joined.id not in self.state.delivered:
            pending.append(ctx.joined.notice(ctx.node))
        return pending

    def _of_relapse(
        self, incident: Incident, notices: list[Notice], ctx: DeliveryContext
    ) -> list[Notice]:
        trusted = chat_limits.resolved_notice_at(incident, ctx.settle)
        if trusted <= ctx.now:
            return [replace(each, note="") for each in notices]
        self.wake = min(self.wake, trusted)
        return chat_limits.without_resolved(incident, notices, ctx.settle)

    def _firing(self, ctx: DeliveryContext) -> list[Notice]:
        return [
            notice(each, Event.OPENED, ctx.node)
            for name, each in ctx.incidents.items()
            if name in self.state.delivered and not each.resolved
        ]

    def _send_time(self, ctx: DeliveryContext) -> float:
        """When to send: after the probes, and a jitter that merges notices and spreads a fleet."""
        if self.audience.kind is SinkKind.LOCAL:
            return ctx.hold_until
        if self._hold_ends is None:
            self._hold_ends = ctx.now + self._hold
        if ctx.probing:
            self._send_at = None
        elif self._send_at is None:
            self._send_at = ctx.now + self.uniform(*_GATHERING[self.audience.kind])
        return min(self._hold_ends, math.inf if self._send_at is None else self._send_at)

    def _allowed_at(self, ctx: DeliveryContext) -> float:
        allowed = chat_limits.next_message_at(self.state.messages, ctx.chat_messages_per_hour)
        self._rate_limited |= allowed > ctx.now
        return allowed

    def _batch(self, pending: list[Notice], firing: list[Notice], ctx: DeliveryContext) -> Batch:
        kind, summary = self.audience.kind, self.state.summary
        if kind is SinkKind.ALERTS:
            return Batch(tuple({each.incident: each for each in firing + pending}.values()))
        if kind is SinkKind.CHAT:
            limit = ctx.chat_messages_per_hour
            pending = chat_limits.with_limit_warning(pending, self.state.messages, limit, ctx.now)
            return Batch(tuple(pending), True, summary.total if summary else 0)
        if summary:
            return Batch((summary.notice(ctx.node),), True)
        self._offer(pending[0])
        return Batch((pending[0],), following=tuple(pending[1:]))

    def _offer(self, sent: Notice) -> None:
        if self.audience.kind is SinkKind.EVENTS and sent.event is Event.OPENED:
            self.state.offered.setdefault(sent.incident, sent.revision)
