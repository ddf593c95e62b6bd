"""`nodeprobe test-webhook`: one test notice to each webhook, and each answer."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor

from nodeprobe import sources
from nodeprobe.cli import setup
from nodeprobe.config import Config, Webhook
from nodeprobe.errors import UserError
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import Confidence, Finding, Severity
from nodeprobe.model.notice import Event, Notice
from nodeprobe.sinks import notice_text
from nodeprobe.sinks.webhook import Delivery, deliver
from nodeprobe.text.redact import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 all accepted it, 1 one or more did not, 2 none is configured."


def main(args: argparse.Namespace) -> int:
    config, _ = setup.load(args.config)
    if not config.webhooks:
        # Not the main file, which everyone can read: the URL is a secret.
        raise UserError(
            "no webhook is configured: add a [[webhook]] with a url to "
            f"{config.file.parent}/conf.d/webhook.toml (mode 0600), or set NODEPROBE_WEBHOOK_URL"
        )
    notice = _test_notice(config)

    def send(hook: Webhook) -> Delivery:
        return deliver(hook, [notice], host_root=config.host_root)

    failed = False
    with ThreadPoolExecutor(len(config.webhooks)) as pool:
        for hook, delivery in zip(config.webhooks, pool.map(send, config.webhooks), strict=True):
            print(_report(hook, delivery), flush=True)
            failed |= not delivery.ok
    return int(failed)


def _test_notice(config: Config) -> Notice:
    finding = Finding(
        notice_text.TEST_ID,
        NO_COMPONENT,
        Severity.INFO,
        Confidence.CONFIRMED,
        "This is a test from nodeprobe. Notices from this node will arrive here.",
    )
    name, now = f"test-{os.urandom(8).hex()}", time.time()
    node = sources.host_name(config)
    identity = sources.node_identity(config, None, sources.machine_identity(config))
    return Notice(name, Event.OPENED, name, node, now, now, finding, identity=identity)


def _report(hook: Webhook, delivery: Delivery) -> str:
    line = f"{'OK  ' if delivery.ok else 'FAIL'}  {printable(hook.name)}: {delivery.detail}"
    if delivery.retry_after is not None:
        return f"{line} (asks to wait {delivery.retry_after:g} s)"
    if delivery.ok and hook.format == "teams":
        return f"{line} (the flow can still fail: look for the card in the channel)"
    return line
