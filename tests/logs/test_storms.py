"""A storm's lines are counted, not read. That must change nothing in the diagnosis."""

import random
import re
import time
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeprobe.logs.match import LineMatcher
from nodeprobe.logs.parse import parse
from nodeprobe.logs.peers import FIRST_EPHEMERAL_PORT
from nodeprobe.logs.repeats import Repeats
from nodeprobe.model.observations import Change, Lines, RunEvent
from tests.benchmarks import logs as benchmark_logs
from tests.bundle.making import with_site_rules
from tests.diagnosis.feeding import BOOK, EPOCH, Live, explained, faults

CASES = [case for rule in BOOK.rules.values() for case in rule.cases]
ERRORS = sorted({text for case in CASES for text in (*case.hits, *case.misses)})
NETWORK_ERRORS = [text for text in ERRORS if "dial tcp" in text]
SIGNALS = sorted({text for signal in BOOK.signals for text in signal.hits})
UNKNOWN = ("could not fold widget 5f2c9e01ab at 10.0.0.7", "lost sprocket 81726354")
NAMED_ADDRESSES = ("127.0.0.1", "169.254.169.254", "10.43.0.1", "10.0.2.15", "8.8.8.8")
DIAL_FAILED = "Failed to connect to proxy. Response status:"
NOT_A_MEMBER = (
    "this server is a not a member of the etcd cluster. Found [cp-1-0a1b2c3d=https://10.0.0.5:2380]"
    ", expect: cp-1-0a1b2c3d=https://10.0.0.{}:2380"
)
NO_PROGRAM = 'exec: "{}-server": executable file not found in $PATH'
REFUSED = (
    '"Unable to register node with API server" err="Post https://{0}:6443/api/v1/nodes: '
    'dial tcp {0}:6443: connect: connection refused" request={1:012x}'
)


def klog(second, message, level="E"):
    clock = time.strftime("%m%d %H:%M:%S", time.gmtime(EPOCH + second))
    return f"{level}{clock}.{int(second % 1 * 1e6):06}    4711 server.go:274] {message}"


def dated(second):
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(EPOCH + second))
    return f"{whole}.{int(second % 1 * 1e6):06}Z"


FORMS = {
    "klog": klog,
    "journal": lambda second, text: f"{dated(second)} node-1 kubelet[812]: {klog(second, text)}",
    "logrus": lambda second, text: f'time="{dated(second)}" level=error msg={text}',
    "bare": lambda _, text: text,
}


def refusals(count, start=0, host="10.0.0.5", step=0.01):
    return [klog(start + n * step, REFUSED.format(host, 0xA1 << 40 | n)) for n in range(count)]


def pod_name(chance):
    return "coredns-" + "".join(chance.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def varied(message, chance, hosts):
    """With a new id, and now and then another address, host or status."""

    def address(found):
        if chance.random() < 0.02:
            return chance.choice(NAMED_ADDRESSES)
        return f"10.9.{chance.randrange(hosts)}.7" if hosts > 1 else found[0]

    message = re.sub(r"\d+\.\d+\.\d+\.\d+", address, message)
    message = message.replace(".corp.", f".a1{chance.randrange(hosts):06x}.")
    if chance.random() < 0.02:
        message = re.sub(r"\b[45]0\d\b", chance.choice(("401", "403", "500", "503")), message)
    return f"{message} request=b2{chance.getrandbits(40):010x} by={pod_name(chance)}"


def renumbered(message, chance, place):
    """With a counter, and mostly another value for the number at that place."""
    numbers = list(re.finditer(r"\d+", message))
    if numbers and chance.random() < 0.9:
        old = numbers[place % len(numbers)]
        new = "".join(chance.choices("01345", k=len(old[0])))
        message = message[: old.start()] + new + message[old.end() :]
    return f"{message} attempt={chance.randrange(100, 1000)}"


def storm(seed, count=300):
    """Yields each line's time and text: a few errors, with rare others, signals and pauses."""
    chance = random.Random(seed)
    form, hosts = chance.choice(list(FORMS.values())), chance.choice((1, 3, 6, 200))
    usual = [chance.choice(chance.choice((ERRORS, NETWORK_ERRORS, UNKNOWN))) for _ in range(3)]
    second, step = chance.choice((0, 14 * 3600 - 60)), chance.choice((0.01, 0.5, 7))  # or midnight
    place = chance.choice((None, chance.randrange(100)))
    for _ in range(count):
        luck = chance.random()
        second += chance.choice((130, 200, 1000)) if luck > 0.995 else chance.random() * step
        sample = chance.choice(usual if luck > 0.02 else SIGNALS if luck > 0.01 else ERRORS)
        text = parse(sample).text
        text = text if place is None else renumbered(text, chance, place)
        yield second, form(second, varied(text, chance, hosts))


def reading_every_line(run):
    with mock.patch.object(Repeats, "expect"):
        return run()


def lines_read(run):
    with mock.patch.object(
        LineMatcher, "read", autospec=True, side_effect=LineMatcher.read
    ) as read:
        run()
    return read.call_count


def shown(diagnosis):
    """Where a long line is cut depends on its ids' lengths, and so does which are quoted."""
    findings = [
        replace(each, evidence=(), quotes=()) if " ... " in " ".join(each.evidence) else each
        for each in diagnosis.findings
    ]
    return findings, diagnosis.join, diagnosis.recovered, diagnosis.expired


def followed(lines, batch):
    """What the daemon knows after each batch, and whether that was news."""
    live, seen = Live(), []
    for start in range(0, len(lines), batch):
        seconds, texts = zip(*lines[start : start + batch], strict=True)
        live.say(seconds[-1], "kubelet", *texts)
        seen.append(shown(live.at(seconds[-1])))
    return seen


@settings(max_examples=min(settings().max_examples // 6, 300))
@given(st.integers())
def test_a_saved_storm_gives_the_same_diagnosis_as_reading_every_line(seed):
    lines = [text for _, text in storm(seed)]
    assert shown(explained(lines)) == shown(reading_every_line(lambda: explained(lines)))


@settings(max_examples=min(settings().max_examples // 12, 150))
@given(st.integers(), st.sampled_from((20, 70)))
def test_a_live_storm_gives_the_same_diagnoses_as_reading_every_line(seed, batch):
    lines = list(storm(seed))
    assert followed(lines, batch) == reading_every_line(lambda: followed(lines, batch))


def test_the_benchmarks_storm_is_counted_and_gives_the_same_diagnosis():
    lines = [*benchmark_logs.generate(1500, "all match and differ"), benchmark_logs.decisive()]
    assert lines_read(lambda: explained(lines)) < len(lines) / 10
    assert shown(explained(lines)) == shown(reading_every_line(lambda: explained(lines)))


def test_lines_that_each_have_a_new_word_are_not_worth_a_shape():
    lines = list(benchmark_logs.generate(300, "new words"))
    with mock.patch("nodeprobe.logs.shapes.Shape") as shape:
        assert faults(explained(lines))
    shape.assert_not_called()


@pytest.mark.parametrize("form", FORMS)
def test_a_storm_of_numbered_hosts_and_attempts_is_counted(form):
    messages = (f"{REFUSED.format(f'node-{n}', 0)} attempt={3 * n}" for n in range(900))
    lines = [FORMS[form](n / 10, text) for n, text in enumerate(messages)]
    assert lines_read(lambda: explained(lines)) < len(lines) / 10
    assert shown(explained(lines)) == shown(reading_every_line(lambda: explained(lines)))


def test_the_same_time_on_a_later_day_is_no_repeat():
    lines = [*refusals(50), *refusals(5, start=86400 + 1)]
    assert "seen: 5 times" in explained(lines).findings[0].evidence


def test_a_storm_from_the_lowest_client_ports_is_counted():
    reset = "read tcp 10.0.0.9:{}->10.0.0.5:6443: read: connection reset by peer"
    lines = [klog(n / 10, reset.format(FIRST_EPHEMERAL_PORT + n)) for n in range(230)]
    assert lines_read(lambda: explained(lines)) < len(lines) / 10


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "message",
    [
        REFUSED.format("10.0.0.5", 0),
        UNKNOWN[0],
        '"Error syncing pod, skipping" err="back-off" pod="shop/web" podUID="5f2c9e01ab"',
    ],
    ids=["known", "unknown", "of a pod"],
)
def test_a_storm_that_lasts_is_counted_in_each_form(form, message):
    chance = random.Random(0)
    messages = (f"{message} attempt=b2{n:010x} by={pod_name(chance)}" for n in range(600))
    lines = [FORMS[form](n / 2, text) for n, text in enumerate(messages)]
    assert lines_read(lambda: explained(lines)) < len(lines) / 10


@pytest.mark.parametrize(
    ("usual", "rare", "found"),
    [
        (f"{DIAL_FAILED} 500", f"{DIAL_FAILED} 401", "registration.token-rejected"),
        ('Get "http://10.0.0.9/x": EOF', 'Get "http://169.254.169.254/x": EOF', "metadata."),
        (NOT_A_MEMBER.format(6), NOT_A_MEMBER.format(5), "registration.stale-state"),
        (NO_PROGRAM.format("k8s"), NO_PROGRAM.format("k3s"), "host.exec"),
    ],
    ids=["status", "address", "two addresses", "name"],
)
def test_one_line_that_differs_only_in_a_number_is_not_lost(usual, rare, found):
    def lines(middle):
        return [klog(n / 100, middle if n == 60 else usual) for n in range(100)]

    assert not any(each.id.startswith(found) for each in explained(lines(usual)).findings)
    assert any(each.id.startswith(found) for each in explained(lines(rare)).findings)


@pytest.mark.parametrize(
    ("pattern", "rare"),
    [
        ("request=a1000000003c", "10.0.0.5"),
        (r"tcp 10\.0\.[7-9]\.\d+:", "10.0.8.5"),
        (r"request=a[1-3]\d{8}3c", "10.0.0.5"),
    ],
    ids=["id", "range of addresses", "range of ids"],
)
def test_a_site_rule_finds_its_one_line(pattern, rare):
    lines = [refusals(100, host=rare if n == 60 else f"10.0.0.{n}")[n] for n in range(100)]
    book = with_site_rules(
        f"[[rule]]\nid = 'site.rare'\ntitle = 'Rare'\nsummary = 'Rare.'\nnext = ['Look.']\n"
        f"match = ['{pattern}']\nhits = ['{lines[60]}']\n"
    )
    assert "site.rare" in faults(explained(lines, book=book))


@pytest.mark.parametrize("pattern", ["took 7[5-7]3ms", r"(\d\d\d)ms of \1ms"])
def test_a_site_rule_finds_its_one_number(pattern):
    lines = [klog(n / 100, f"sync took {703 + n}ms of 763ms") for n in range(65)]
    book = with_site_rules(
        f"[[rule]]\nid = 'site.slow'\ntitle = 'Slow'\nsummary = 'Slow.'\nnext = ['Look.']\n"
        f"match = ['{pattern}']\nhits = ['{lines[60]}']\n"
    )
    assert "site.slow" in faults(explained(lines, book=book))


def test_a_fatal_line_in_a_storm_is_news_at_once():
    live, lines = Live(), refusals(100)
    live.say(0, "kubelet", *lines)
    assert not live.say(1, "kubelet", *lines)
    assert live.say(2, "kubelet", *lines[:50], f"F{lines[50][1:]}", *lines[51:])


def test_a_recovery_ends_a_storm_and_its_return_is_news():
    live = Live()
    live.say(0, "kubelet", *refusals(100), klog(1, '"Successfully registered node"', "I"))
    assert not faults(live.at(30))
    assert live.say(31, "kubelet", *refusals(100, start=31))
    assert faults(live.at(32))


def test_a_saved_storm_that_returns_after_its_ttl_is_counted_anew():
    def evidence(lines):
        return [finding.evidence for finding in explained(lines).findings]

    second = refusals(40, start=2000)
    assert evidence(refusals(100) + second) == evidence(second)


def test_a_live_storm_that_returns_after_its_ttl_is_news_whatever_its_own_clock_says():
    live, lines = Live(), refusals(200)
    live.say(0, "kubelet", *lines[:100])
    assert live.say(2000, "kubelet", *lines[100:])


def test_a_storm_counts_for_the_run_that_logs_it():
    def restarted():
        live = Live()
        live.say(0, "kubelet", *refusals(50))
        live.add(1, RunEvent("kubelet", "1", Change.FAILED, EPOCH + 1, 1))
        live.say(3, "kubelet", *refusals(50, start=3))
        live.say(5, "kubelet", *refusals(50, start=5), run="2")
        return shown(live.at(6))

    assert restarted() == reading_every_line(restarted)


def test_a_backlog_keeps_the_age_of_its_last_repeat():
    def started():
        live = Live()
        texts = [f"{dated(n)} {text}" for n, text in enumerate(refusals(300, step=1))]
        live.add(400, Lines("kubelet", "1", texts, backlog=True))
        return [shown(live.at(second)) for second in (400, 470, 490, 1190, 1210)]

    assert started() == reading_every_line(started)


def test_a_secret_in_the_quoted_repeat_is_masked():
    lines = [f"{text} token=a1{n:030x}" for n, text in enumerate(refusals(100))]
    evidence = [text for finding in explained(lines).findings for text in finding.evidence]
    assert any("token=[redacted]" in text for text in evidence)
    assert not any("token=a1" in text for text in evidence)
