"""Sends each sink's notices to it, on that sink's own worker."""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from nodeprobe.alerts import pending
from nodeprobe.alerts.delivery import Batch, DeliveryContext, DeliveryQueue, SinkState
from nodeprobe.alerts.incidents import Incident
from nodeprobe.alerts.joined import Joined
from nodeprobe.alerts.pending import Audience, SinkKind
from nodeprobe.config import Config, Webhook
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.log import DaemonLog
from nodeprobe.daemon.supervisor import Supervisor
from nodeprobe.daemon.worker import Worker
from nodeprobe.errors import why_failed
from nodeprobe.model.finding import Finding
from nodeprobe.model.notice import Notice
from nodeprobe.sinks import webhook
from nodeprobe.sinks.webhook import Delivery

# A notice waits for the state to be saved, so that a crash cannot give it a second id.
# A sick disk may hold it up only this long.
_LOCAL_SAVE_WAIT, _WEBHOOK_SAVE_WAIT = 0.1, 1.5
_MAX_RUN = 1.0  # a mute or a reload takes effect within this time


@dataclass(slots=True)
class Sink:
    queue: DeliveryQueue
    worker: Worker
    send: Callable[[Batch], Delivery]
    hook: Webhook | None = None


class Dispatcher:
    def __init__(
        self,
        inbox: Inbox,
        log: DaemonLog,
        supervisor: Supervisor,
        sink_states: Mapping[str, SinkState],
    ) -> None:
        self._inbox, self._log, self._supervisor = inbox, log, supervisor
        self.stopping = False
        # From the workers, without waking the loop: what was accepted, and what is sent next.
        self._progress: deque[tuple[DeliveryQueue, Batch, Notice]] = deque()
        self._loaded = dict(sink_states)
        self.sinks: dict[str, Sink] = {}  # by the name of a local output, or Webhook.key

    @property
    def webhooks(self) -> dict[str, DeliveryQueue]:
        return {sink.hook.name: sink.queue for sink in self.sinks.values() if sink.hook}

    @property
    def sink_states(self) -> dict[str, SinkState]:
        self._note_progress()
        return {key: sink.queue.state for key, sink in self.sinks.items()}

    @property
    def in_flight(self) -> bool:
        return any(sink.queue.in_flight for sink in self.sinks.values())

    def configure(
        self, config: Config, incidents: Mapping[str, Incident], joined: Joined | None
    ) -> None:
        # A new sink gets what is open, and not the history.
        history = {name: each.revision for name, each in incidents.items() if each.resolved}
        history |= {joined.id: 1} if joined else {}
        sinks = {}
        for name, send in self._log.senders.items():
            queue = self._queue(name, Audience(SinkKind.LOCAL), history)
            sinks[name] = Sink(queue, self._log.workers[name], partial(_write, send))
        for hook in config.webhooks:
            audience = Audience(_kind(hook), hook.min_severity, hook.joined, hook.until_joined)
            queue = self._queue(hook.key, audience, history)
            known = self.sinks.get(hook.key)
            worker = known.worker if known else Worker("webhook", self._supervisor.failed)
            sinks[hook.key] = Sink(queue, worker, partial(_post, hook, config), hook)
        self.sinks, self._loaded = sinks, {}

    def failing_finding(self) -> Finding | None:
        failing = {name: each.state.problem for name, each in self.webhooks.items() if each.failing}
        return pending.failing_finding(failing) if failing else None

    def needed(self, incidents: Mapping[str, Incident]) -> set[str]:
        return {each.id for sink in self.sinks.values() for each in sink.queue.needs(incidents)}

    def take(self, ctx: DeliveryContext) -> list[tuple[Sink, Batch]]:
        batches = [(sink, sink.queue.take(ctx)) for sink in self.sinks.values()]
        return [(sink, batch) for sink, batch in batches if batch]

    def send(self, sink: Sink, batch: Batch, saved: Callable[[float], object]) -> None:
        """Goes on with the notices that follow, since a turn of the loop costs more than one."""

        def attempt() -> None:
            saved(_WEBHOOK_SAVE_WAIT if sink.hook else _LOCAL_SAVE_WAIT)
            end, current = time.monotonic() + _MAX_RUN, batch
            delivery = self._try(sink, current)
            for notice in batch.following:
                if not delivery.ok or self.stopping or time.monotonic() >= end:
                    break
                self._progress.append((sink.queue, current, notice))
                current = Batch((notice,))
                delivery = self._try(sink, current)
            self._inbox.post(partial(self._conclude, sink.queue, current, delivery))

        sink.worker.submit(attempt, "delivery")

    def _try(self, sink: Sink, batch: Batch) -> Delivery:
        try:
            return sink.send(batch)
        except Exception as error:  # the queue tries again, with what is pending by then
            self._supervisor.failed("delivery", error)
            return Delivery(False, why_failed(error))

    def wake(self) -> float:
        return min(sink.queue.wake for sink in self.sinks.values())

    def _note_progress(self) -> None:
        while self._progress:
            queue, accepted, following = self._progress.popleft()
            queue.accepted(accepted, time.monotonic())
            queue.follow_with(following)

    def _conclude(self, queue: DeliveryQueue, batch: Batch, delivery: Delivery) -> None:
        self._note_progress()
        now = time.monotonic()
        if delivery.ok:
            queue.accepted(batch, now)
        else:
            problem = self._log.clean(delivery.detail)
            queue.failed(problem, now, delivery.retry_after, delivery.permanent)

    def _queue(self, key: str, audience: Audience, history: Mapping[str, int]) -> DeliveryQueue:
        if key in self.sinks:
            queue = self.sinks[key].queue
            queue.audience, queue.retry_at = audience, -math.inf  # it may have been fixed
            return queue
        state = self._loaded.get(key) or SinkState(dict(history))
        return DeliveryQueue(audience, state, random.uniform)


def _kind(hook: Webhook) -> SinkKind:
    if hook.format in webhook.CHAT_FORMATS:
        return SinkKind.CHAT
    return SinkKind.ALERTS if hook.format == "alertmanager" else SinkKind.EVENTS


def _write(send: Callable[[Notice], None], batch: Batch) -> Delivery:
    try:
        send(*batch.notices)
    except OSError as error:
        return Delivery(False, error.strerror or "timed out")
    return Delivery(True)


def _post(hook: Webhook, config: Config, batch: Batch) -> Delivery:
    return webhook.deliver(hook, batch.notices, withheld=batch.withheld, host_root=config.host_root)
