"""Delivers notices to one webhook. The caller schedules deliveries and retries."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from nodeprobe.config import Webhook
from nodeprobe.errors import PROCESS_LIMIT, is_process_limit
from nodeprobe.model.notice import Notice
from nodeprobe.sinks import alertmanager, chat, json_webhook

CHAT_FORMATS = frozenset(chat.CHATS)
DEADLINE = 10.0
_sent_alerts: dict[str, alertmanager.SentAlerts] = {}  # by Webhook.key


@dataclass(frozen=True, slots=True)
class Delivery:
    ok: bool
    detail: str = ""  # one line, safe to show
    retry_after: float | None = None  # seconds, if the target asked for a pause
    permanent: bool = False  # the target refuses this webhook: trying again soon will not help
    clock: float | None = None  # the target's wall clock, from its Date header


def deliver(
    hook: Webhook,
    notices: Sequence[Notice],
    *,
    withheld: int = 0,
    deadline: float = DEADLINE,
    host_root: Path | None = None,
) -> Delivery:
    """Sends the notices within `deadline` seconds. Never raises. Not reentrant for one webhook.

    `json` takes exactly one notice. A chat merges all into one message, and counts `withheld`
    further ones. `alertmanager` takes all current alerts.
    """
    root = host_root or Path(os.environ.get("NODEPROBE_HOST_ROOT") or "/")
    attempt = _Attempt(hook, deadline, time.monotonic() + deadline, root)
    try:
        if hook.format in CHAT_FORMATS:
            return attempt.send(chat.body(hook.format, notices, withheld), {})
        if hook.format == "alertmanager":
            return _send_alerts(attempt, notices)
        (notice,) = notices
        data = json_webhook.body(notice)
        return attempt.send(data, json_webhook.headers(notice.id, data, hook.secret, time.time()))
    except Exception as error:  # its text or traceback could hold the URL
        why = PROCESS_LIMIT if is_process_limit(error) else type(error).__name__
        return Delivery(False, f"nodeprobe could not make the request ({why})")


@dataclass(frozen=True, slots=True)
class _Attempt:
    hook: Webhook
    seconds: float
    end: float
    host_root: Path

    def send(self, data: bytes, headers: Mapping[str, str]) -> Delivery:
        from nodeprobe.sinks import post, post_results  # imported late, to save memory

        hook = self.hook
        reply = post.post(hook, _url(hook), data, headers, self.end, self.host_root)
        if isinstance(reply, post.Failure):
            return Delivery(False, post_results.describe_failure(hook, reply, self.seconds))
        accepted = 200 <= reply.status < 300
        return Delivery(
            accepted,
            post_results.describe_reply(hook, reply),
            None if accepted else post_results.retry_after(reply),
            post_results.is_permanent(hook, reply),
            post_results.clock(reply),
        )


def _send_alerts(attempt: _Attempt, notices: Sequence[Notice]) -> Delivery:
    sent_alerts = _sent_alerts.setdefault(attempt.hook.key, alertmanager.SentAlerts())
    delivery = attempt.send(sent_alerts.body(notices, time.time()), {})
    if delivery.retry_after is None and sent_alerts.set_clock(delivery.clock, time.time()):
        delivery = attempt.send(sent_alerts.body(notices, time.time()), {})
    if delivery.ok:
        sent_alerts.accepted(notices)
    return delivery


def _url(hook: Webhook) -> str:
    parts = urlsplit(hook.url)
    if hook.format == "discord" and "wait=" not in parts.query:
        # Without it, Discord accepts a message that it then fails to save.
        return parts._replace(query=f"{parts.query}&wait=true".lstrip("&")).geturl()
    if hook.format == "alertmanager" and parts.path in ("", "/"):
        return parts._replace(path="/api/v2/alerts").geturl()
    return hook.url
