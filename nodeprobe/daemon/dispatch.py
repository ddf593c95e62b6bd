"""Carries each sink's notices to it, on that sink's own worker."""

import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from nodeprobe.config import Config, Webhook
from nodeprobe.core.errors import place_of
from nodeprobe.core.model import Finding, Notice
from nodeprobe.core.notices.delivery import Batch, Outlet, Record, Situation
from nodeprobe.core.notices.owed import Audience, Kind, failing_finding
from nodeprobe.core.notices.track import Incident
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.voice import Voice
from nodeprobe.daemon.worker import Worker
from nodeprobe.sinks import webhook
from nodeprobe.sinks.webhook import Delivery

# A notice waits for the state to be saved, so that a crash cannot give it a second id.
# A sick disk may hold it up only this long.
_LOCAL_PATIENCE, _WEBHOOK_PATIENCE = 0.1, 1.5


@dataclass(slots=True)
class Sink:
    outlet: Outlet
    worker: Worker
    send: Callable[[Batch], Delivery]
    hook: Webhook | None = None


class Dispatcher:
    def __init__(self, inbox: Inbox, voice: Voice, records: Mapping[str, Record]) -> None:
        self._inbox, self._voice = inbox, voice
        self._recalled = dict(records)
        self.sinks: dict[str, Sink] = {}  # by the name of a local output, or Webhook.key

    @property
    def webhooks(self) -> dict[str, Outlet]:
        return {sink.hook.name: sink.outlet for sink in self.sinks.values() if sink.hook}

    @property
    def records(self) -> dict[str, Record]:
        return {key: sink.outlet.record for key, sink in self.sinks.items()}

    @property
    def in_flight(self) -> bool:
        return any(sink.outlet.in_flight for sink in self.sinks.values())

    def configure(self, config: Config, incidents: Mapping[str, Incident]) -> None:
        sinks = {}
        for name, send in self._voice.senders.items():
            outlet = self._outlet(name, Audience(Kind.LOCAL), incidents)
            sinks[name] = Sink(outlet, self._voice.workers[name], partial(_write, send))
        for hook in config.webhooks:
            outlet = self._outlet(hook.key, Audience(_kind(hook), hook.min_severity), incidents)
            worker = self.sinks[hook.key].worker if hook.key in self.sinks else Worker("webhook")
            sinks[hook.key] = Sink(outlet, worker, partial(_post, hook, config), hook)
        self.sinks, self._recalled = sinks, {}

    def trouble(self) -> Finding | None:
        failing = {
            name: each.record.problem for name, each in self.webhooks.items() if each.failing
        }
        return failing_finding(failing) if failing else None

    def needed(self, incidents: Mapping[str, Incident]) -> set[str]:
        return {each.id for sink in self.sinks.values() for each in sink.outlet.needs(incidents)}

    def take(self, situation: Situation) -> list[tuple[Sink, Batch]]:
        batches = [(sink, sink.outlet.take(situation)) for sink in self.sinks.values()]
        return [(sink, batch) for sink, batch in batches if batch]

    def send(self, sink: Sink, batch: Batch, saved: Callable[[float], object]) -> None:
        def attempt() -> None:
            saved(_WEBHOOK_PATIENCE if sink.hook else _LOCAL_PATIENCE)
            try:
                delivery = sink.send(batch)
            except Exception as error:
                self._inbox.post(partial(self._voice.report_bug, "delivery", error))
                delivery = Delivery(False, f"nodeprobe itself failed ({place_of(error)})")
            self._inbox.post(partial(self._conclude, sink.outlet, batch, delivery))

        sink.worker.submit(attempt)

    def wake(self) -> float:
        return min(sink.outlet.wake for sink in self.sinks.values())

    def _conclude(self, outlet: Outlet, batch: Batch, delivery: Delivery) -> None:
        now = time.monotonic()
        if delivery.ok:
            outlet.accepted(batch, now)
        else:
            problem = self._voice.clean(delivery.detail)
            outlet.failed(problem, now, delivery.retry_after, delivery.permanent)

    def _outlet(self, key: str, audience: Audience, incidents: Mapping[str, Incident]) -> Outlet:
        if key in self.sinks:
            outlet = self.sinks[key].outlet
            outlet.audience, outlet.retry_at = audience, -math.inf  # it may have been mended
            return outlet
        # A new sink is told what is open, and spared the history.
        history = {name: each.revision for name, each in incidents.items() if each.resolved}
        record = self._recalled.get(key) or Record(history)
        return Outlet(audience, record, random.uniform)


def _kind(hook: Webhook) -> Kind:
    if hook.format in webhook.CHAT_FORMATS:
        return Kind.CHAT
    return Kind.ALERTS if hook.format == "alertmanager" else Kind.EVENTS


def _write(send: Callable[[Notice], None], batch: Batch) -> Delivery:
    try:
        send(*batch.notices)
    except OSError as error:
        return Delivery(False, error.strerror or "timed out")
    return Delivery(True)


def _post(hook: Webhook, config: Config, batch: Batch) -> Delivery:
    return webhook.deliver(hook, batch.notices, withheld=batch.withheld, host_root=config.host_root)
