"""When each kind of sink is told what, on a simulated clock."""

import itertools
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeprobe.alerts.delivery import ALL, MAX_UNDELIVERED
from nodeprobe.alerts.pending import SinkKind, failing_finding
from nodeprobe.model.finding import Confidence, Severity
from nodeprobe.model.notice import Event
from tests.daemon.simulation import CAUSE, HOUR, MINUTE, SETTLE, SYMPTOM, World, finding

FAULT = finding()
OPENED, UPDATED, RESOLVED = (f"{event} {FAULT.id}" for event in ("opened", "updated", "resolved"))
WEBHOOKS = [SinkKind.EVENTS, SinkKind.CHAT, SinkKind.ALERTS]


@pytest.fixture
def world():
    return World()


def gaps(entries):
    return [b - a for (a, _), (b, _) in itertools.pairwise(entries)]


@pytest.mark.parametrize("kind", WEBHOOKS)
def test_a_webhook_waits_for_the_probes_and_gets_the_cause(world, kind):
    hook, journal = world.sink(kind), world.sink(SinkKind.LOCAL)
    world.calm(0)
    world.probing = True
    world.show(replace(SYMPTOM, cause=None), lasting=10)
    assert (journal.sent, hook.sent) == (["opened process.crash-loop"], [])
    world.probing = False
    world.show(CAUSE, SYMPTOM)
    assert hook.sent == ["opened proxy.missing"]
    assert hook.messages[0][0] < 15


@pytest.mark.parametrize("kind", WEBHOOKS)
def test_probes_that_never_end_hold_a_webhook_less_than_15_s(world, kind):
    hook, world.probing = world.sink(kind), True
    world.calm(0)
    world.show(FAULT, lasting=14)
    assert hook.sent == [OPENED]


def test_only_chat_merges_and_a_fleet_does_not_post_in_step(world):
    chats = [world.sink(SinkKind.CHAT, seed=seed) for seed in range(20)]
    hook = world.sink(SinkKind.EVENTS)
    world.show(FAULT, lasting=1)
    world.show(FAULT, CAUSE)
    assert [len(batch.notices) for _, batch in hook.messages] == [1, 1]
    assert all(len(chat.messages) == 1 and len(chat.sent) == 2 for chat in chats)
    times = [chat.messages[0][0] for chat in chats]
    assert max(times) - min(times) > 2


@pytest.mark.parametrize("kind", [SinkKind.EVENTS, SinkKind.CHAT])
def test_what_happened_during_an_outage_arrives_after_it_in_order(world, kind):
    hook = world.sink(kind)
    hook.failure = {}
    world.show(FAULT)
    world.show(replace(FAULT, confidence=Confidence.CONFIRMED))
    world.calm(5 * HOUR)
    hook.failure = None
    world.calm(MINUTE + 1)
    assert hook.sent == [OPENED, RESOLVED]
    assert hook.notices[0].finding.confidence is Confidence.CONFIRMED
    assert len({batch.notices[0].id for _, batch in hook.tries[:-1]}) == 1


def test_an_update_is_not_lost_behind_an_opening_that_may_have_arrived(world):
    hook = world.sink(SinkKind.EVENTS)
    hook.failure = {}
    world.show(FAULT)
    hook.failure = None
    world.show(replace(FAULT, confidence=Confidence.CONFIRMED), lasting=2 * MINUTE)
    assert hook.sent == [OPENED, UPDATED]


def test_tries_back_off_with_jitter_up_to_a_minute(world):
    hook = world.sink(SinkKind.EVENTS)
    hook.failure = {}
    world.show(FAULT, lasting=HOUR)
    pauses = gaps(hook.tries)
    assert pauses[0] <= 1
    assert pauses[:6] == sorted(pauses[:6])
    assert all(30 <= pause <= 60 for pause in pauses[6:])
    assert len(set(pauses)) == len(pauses)


@pytest.mark.parametrize(("asked", "least", "most"), [(200, 200, 201), (1e9, HOUR, HOUR + 1)])
def test_retry_after_is_honoured_within_reason(world, asked, least, most):
    hook = world.sink(SinkKind.CHAT)
    hook.failure = {"retry_after": asked}
    world.show(FAULT, lasting=3 * HOUR)
    assert least <= min(gaps(hook.tries)) <= max(gaps(hook.tries)) <= most


def test_a_refusal_is_reported_at_once_and_tried_again_rarely(world):
    hook = world.sink(SinkKind.EVENTS)
    hook.failure = {"refused": True}
    world.show(FAULT)
    assert hook.queue.failing
    world.show(FAULT, lasting=HOUR)
    assert 2 <= len(hook.tries) <= 6


def test_a_webhook_is_failing_only_while_it_keeps_failing(world):
    hook = world.sink(SinkKind.EVENTS)
    hook.failure = {}
    world.show(FAULT, lasting=3)
    assert not hook.queue.failing
    world.show(FAULT)
    assert hook.queue.failing
    hook.failure = None
    world.show(FAULT, lasting=MINUTE)
    assert not hook.queue.failing


def test_a_failing_webhook_is_the_journals_business(world):
    hook, journal = world.sink(SinkKind.EVENTS), world.sink(SinkKind.LOCAL)
    world.show(failing_finding({"slack webhook": "404"}))
    assert (hook.sent, journal.sent) == ([], ["opened nodeprobe.delivery-failing"])


def test_past_500_undelivered_notices_the_oldest_resolved_become_one_summary():
    world = World(settle=1)
    hook = world.sink(SinkKind.EVENTS)
    hook.failure = {"retry_after": HOUR}
    for number in range(300):
        world.show(FAULT, finding(f"site.fault-{number}"), lasting=1)
        world.show(FAULT, lasting=2)
    assert MAX_UNDELIVERED - 2 < hook.queue.backlog <= MAX_UNDELIVERED
    hook.failure = None
    world.show(FAULT, lasting=HOUR)
    summary, *rest = hook.notices
    assert summary.finding.summary.startswith(f"{601 - len(rest)} notices were dropped")
    assert "site.fault-0: 2 notices" in summary.finding.evidence
    assert hook.sent[1:3] == [OPENED, "opened site.fault-51"]
    assert hook.sent[-1] == "resolved site.fault-299"


@pytest.mark.parametrize("name", [FAULT.id, ALL])
@pytest.mark.parametrize("kind", WEBHOOKS)
def test_a_fault_that_outlasts_its_mute_is_then_sent(world, kind, name):
    hook, journal = world.sink(kind), world.sink(SinkKind.LOCAL)
    world.muted.add(name)
    world.show(FAULT, lasting=HOUR)
    assert (hook.sent, journal.sent) == ([], [OPENED])
    world.muted.clear()
    world.show(FAULT)
    assert hook.sent == [OPENED]


def test_a_mute_swallows_what_ends_within_it_and_nothing_else(world):
    hook = world.sink(SinkKind.CHAT)
    world.muted.add(FAULT.id)
    world.show(FAULT, CAUSE)
    world.calm()
    world.muted.clear()
    world.calm()
    assert hook.sent == ["opened proxy.missing", "resolved proxy.missing"]


def test_the_end_of_what_was_sent_before_a_mute_comes_after_it(world):
    hook = world.sink(SinkKind.CHAT)
    world.show(FAULT)
    world.muted.add(ALL)
    world.calm(5 * HOUR)
    assert hook.sent == [OPENED]
    world.muted.clear()
    world.calm()
    assert hook.sent == [OPENED, RESOLVED]


def test_alertmanager_is_reminded_each_minute_even_under_a_mute_and_then_left_alone(world):
    hook = world.sink(SinkKind.ALERTS)
    world.show(FAULT, CAUSE, lasting=10 * MINUTE)
    world.muted.add(ALL)
    world.show(FAULT, lasting=10 * MINUTE)
    assert max(gaps(hook.messages)) <= MINUTE + 1
    assert all(FAULT in [n.finding for n in batch.notices] for _, batch in hook.messages)
    world.calm(HOUR)
    assert hook.sent.count("resolved proxy.missing") == hook.sent.count(RESOLVED) == 1
    assert hook.sent[-1] == RESOLVED


def test_chat_is_rationed_and_the_excess_is_summarised(world):
    chat = world.sink(SinkKind.CHAT)
    for number in range(15):
        world.show(finding(f"site.fault-{number}"))
        world.calm()
    assert len(chat.messages) == 6
    assert "more will wait" in chat.notices[-1].note
    world.show(FAULT, lasting=HOUR)
    (_, last), times = chat.messages[6], [time for time, _ in chat.messages]
    assert (len(times), times[6] - times[0]) == (7, pytest.approx(HOUR))
    assert last.withheld + len(chat.notices) == 31
    assert chat.sent[-1] == OPENED


def flap(world, spans):
    for down, up in spans:
        if world.now > 24 * HOUR:
            break
        world.show(CAUSE, SYMPTOM, lasting=down)
        world.calm(up)
    world.calm(3 * HOUR)


@pytest.mark.parametrize("up", [10, SETTLE + 1, 5 * MINUTE, 20 * MINUTE, 35 * MINUTE, HOUR])
@pytest.mark.parametrize("down", [10, 5 * MINUTE, 40 * MINUTE])
def test_24_hours_of_flapping_give_at_most_5_chat_messages(world, down, up):
    chat = world.sink(SinkKind.CHAT)
    flap(world, itertools.repeat((down, up)))
    assert len(chat.messages) <= 5
    assert (chat.sent[0], chat.sent[-1]) == ("opened proxy.missing", "resolved proxy.missing")


@pytest.mark.parametrize("seed", range(10))
def test_24_hours_of_irregular_flapping_too(world, seed):
    chat, dice = world.sink(SinkKind.CHAT), random.Random(seed)
    flap(world, ((dice.uniform(1, 900), dice.uniform(1, HOUR)) for _ in itertools.count()))
    assert len(chat.messages) <= 5
    assert chat.sent[-1] == "resolved proxy.missing"


def test_flapping_between_a_fault_and_information_is_flapping_too(world):
    chat = world.sink(SinkKind.CHAT)
    for _ in range(100):
        world.show(FAULT)
        world.show(replace(FAULT, severity=Severity.INFO), lasting=5 * MINUTE)
    world.show(replace(FAULT, severity=Severity.INFO), lasting=3 * HOUR)
    assert len(chat.messages) <= 5
    assert chat.sent[-1] == RESOLVED


def test_a_relapse_that_is_worse_breaks_the_silence(world):
    chat = world.sink(SinkKind.CHAT)
    for severity in (Severity.WARNING, Severity.WARNING, Severity.ERROR):
        world.show(replace(FAULT, severity=severity))
        world.calm()
    assert chat.sent == [OPENED, RESOLVED, OPENED, OPENED]


def test_a_fault_is_announced_once_the_symptom_that_it_was_under_has_faded(world):
    events = world.sink(SinkKind.EVENTS)
    world.show(FAULT, replace(SYMPTOM, cause=FAULT.key), lasting=1)
    world.show(replace(SYMPTOM, cause=None), replace(CAUSE, cause=SYMPTOM.key), lasting=1)
    world.show(FAULT, CAUSE, lasting=SETTLE + 10)
    assert CAUSE.key in {each.finding.key for each in events.notices if not each.finding.cause}


def test_a_cause_that_returns_during_a_mute_is_opened_after_its_end_is_sent(world):
    events, alone = world.sink(SinkKind.EVENTS), replace(SYMPTOM, cause=None)
    world.show(alone, CAUSE, lasting=20)
    world.muted = {ALL}
    world.show(alone, lasting=SETTLE + 10)
    world.show(CAUSE, SYMPTOM, lasting=1)
    world.muted = set()
    world.show(CAUSE, SYMPTOM)
    sent = [each.split()[0] for each in events.sent if each.endswith(CAUSE.id)]
    assert sent == ["opened", "resolved", "opened"]


SCENES = st.sampled_from(
    [
        (),
        (FAULT,),
        (replace(FAULT, severity=Severity.INFO),),
        (replace(FAULT, confidence=Confidence.CONFIRMED), CAUSE),
        (CAUSE, SYMPTOM),
        (replace(SYMPTOM, cause=None),),
        (FAULT, replace(SYMPTOM, cause=FAULT.key)),
        (replace(SYMPTOM, cause=None), replace(CAUSE, cause=SYMPTOM.key)),
    ]
)
SPANS = st.sampled_from([1, 20, SETTLE + 10, HOUR])


@given(st.lists(st.tuples(SCENES, SPANS, st.booleans(), st.booleans()), max_size=14), SCENES)
def test_whatever_happens_every_sink_ends_up_knowing_the_truth(history, last):
    world = World()
    sinks = [world.sink(kind) for kind in SinkKind]
    for findings, lasting, down, muted in history:
        world.muted = {ALL} if muted else set()
        for sink in sinks:
            sink.failure = {} if down else None
        world.show(*findings, lasting=lasting)
    world.muted = set()
    for sink in sinks:
        sink.failure = None
    world.show(*last, lasting=3 * HOUR)

    faults = {each.key for each in last if each.is_fault}
    roots = {each.key for each in last if each.is_fault and not each.cause}
    # A symptom that has faded stays open for as long as its cause does. Its last notice may not
    # name that cause, since a return to what was announced before sends nothing.
    live = world.tracker.unresolved()
    faded = {key for key, each in live.items() if each.finding.cause in faults}
    for sink in sinks:
        latest = {notice.finding.key: notice for notice in sink.notices}
        believed = {
            key for key, n in latest.items() if n.event is not Event.RESOLVED and n.finding.is_fault
        }
        assert roots <= believed <= faults | faded, sink.queue.audience
        if sink.queue.audience.kind is not SinkKind.ALERTS:
            assert len({notice.id for notice in sink.notices}) == len(sink.notices)
