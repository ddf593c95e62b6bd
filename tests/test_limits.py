"""The manual's limits, just under and just over. `make test-limits` runs all.

Those on the input of `explain` are in explain/test_input_limits.py.
"""

import threading

import pytest

from nodeprobe import sources
from nodeprobe.alerts.pending import SinkKind
from nodeprobe.checks import planning
from nodeprobe.config import Config
from nodeprobe.config.rulebook import load_rulebook
from nodeprobe.daemon.one_shot import diagnose_once
from nodeprobe.errors import UserError
from nodeprobe.model.check_run import CheckKey
from nodeprobe.model.result import Result, Status
from nodeprobe.net import http
from tests.checks.probing import component_state, ids, probe, rulebook
from tests.checks.test_hostile_servers import Replay
from tests.daemon.simulation import HOUR, World, finding
from tests.lab.rancher import Rancher

MIB = 1 << 20


def test_a_rule_file_may_have_1_mib(tmp_path):
    rule = '\n[[rule]]\nid = "site.a"\nmatch = ["tunnel is down"]\nsummary = "A."\nnext = "B."\n'
    file = tmp_path / "rules.d/site.toml"
    file.parent.mkdir()
    file.write_text(rule.rjust(MIB, "#"))
    assert "site.a" in load_rulebook(tmp_path / "config.toml").rules
    file.write_text(rule.rjust(MIB + 1, "#"))
    with pytest.raises(UserError, match=r"site\.toml: larger than the limit of 1 MiB"):
        load_rulebook(tmp_path / "config.toml")


@pytest.mark.parametrize("over", [0, 1])
def test_a_reply_may_have_1_mib_with_its_headers(over):
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %7d\r\n\r\n"
    room = MIB - len(head % 0)
    reply, _ = http.read_reply(Replay(head % (room + over) + bytes(room + over), 60_000), "/")
    assert (len(reply.body), reply.cut) == (room, bool(over))


@pytest.mark.slow
@pytest.mark.parametrize(("still_open", "first"), [(0, "site.fault-0"), (1, "nodeprobe.")])
def test_500_notices_may_wait_for_a_webhook(still_open, first):
    world = World(settle=1)
    hook = world.sink(SinkKind.EVENTS)
    hook.failure = {"retry_after": HOUR}
    for number in range(250):
        world.show(finding(f"site.fault-{number}"), lasting=1)
        world.calm(2)
    left = [finding()] * still_open
    world.show(*left, lasting=5)
    hook.failure = None
    world.show(*left, lasting=HOUR)
    assert hook.notices[0].finding.id.startswith(first)
    assert len(hook.notices) == 500  # one incident's two become one summary


@pytest.mark.slow
@pytest.mark.timeout(30)
def test_a_probe_waits_for_a_slow_server_but_not_for_10_s():
    """Its own route has 7 s of the 10, and the rest is for finding the cause."""

    def probed(seconds):
        def slowly(handler):
            if not handler.server.stand_in.closed.wait(seconds):
                handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\npong")

        with Rancher(routes={"/ping": slowly}) as rancher:
            return probe(rancher.url)

    assert probed(5).status is Status.OK
    assert ids(probed(10.1)) == ["net.timeout"]


@pytest.mark.slow
@pytest.mark.timeout(60)
def test_check_waits_for_a_slow_result_but_not_for_30_s(monkeypatch):
    over = threading.Event()

    def job(name, seconds):
        def run():
            over.wait(seconds)
            return [Result.passed(name)]

        return planning.Job(CheckKey(name, "node"), run, None)

    monkeypatch.setattr(sources, "SOURCES", {})
    monkeypatch.setattr(
        planning, "plan", lambda *_, **__: [job("rancher", 26), job("keystone", 30)]
    )
    try:
        diagnosis = diagnose_once(Config(), rulebook(), component_state(component="node")).diagnosis
    finally:
        over.set()
    assert ["rancher" in text for text in diagnosis.passed] == [True]
    assert any(text.startswith("keystone: no answer") for text in diagnosis.untested)
