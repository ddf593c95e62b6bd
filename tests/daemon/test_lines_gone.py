"""A restart or a reload whose backlog lacks an open incident's lines does not resolve it."""

import json
import signal

import pytest

from tests.daemon.rig import LOG, OPENED, RESOLVED, RULE, STATE
from tests.lab import wait_until


def assert_still_open(rig, daemon, marker):
    """A fault that comes and goes after the warm-up shows that `settle` has passed."""
    rig.status(until=lambda status: not status["warming_up"])
    rig.fail(marker)
    daemon.wait_for(OPENED, f"site.{marker}")
    rig.fix(marker)
    daemon.wait_for(RESOLVED, f"site.{marker}")
    assert [each["finding"]["id"] for each in daemon.events(RESOLVED)][-1] == f"site.{marker}"
    assert not daemon.events(RESOLVED, "site.a")


def test_an_incident_outlasts_its_lines_until_it_is_fixed(rig, node):
    first = node.daemon()
    rig.fail()
    incident = first.wait_for(OPENED, "site.a")["incident"]
    node.append(LOG, "all is as it was\n" * 5001)
    rig.add_rules("c")
    rig.reload(first)
    assert_still_open(rig, first, "c")

    first.stop(signal.SIGKILL)
    node.path(LOG).unlink()
    node.write(LOG, "")
    second = node.daemon()
    assert_still_open(rig, second, "b")
    rig.fix()
    ended = second.wait_for(RESOLVED, "site.a")
    assert (ended["incident"], ended["reason"]) == (incident, "recovered")
    assert len(second.events(finding="site.a")) == 1


@pytest.mark.slow
def test_a_repeating_error_keeps_its_stored_time_fresh_and_a_mended_rule_ends_it(rig, node):
    def last_seen():
        rig.fail()
        [log] = json.loads(node.read(f"{STATE}/state.json"))["logs"]
        return log["at"] - log["errors"][0]["streak"]["last"]

    rule = RULE.format(name="a")
    node.write("/etc/nodeprobe/rules.d/a.toml", f'{rule}ttl = "4s"\n')
    daemon = node.daemon()
    rig.fail()
    daemon.wait_for(OPENED, "site.a")
    at_first = last_seen()
    wait_until(lambda: last_seen() > at_first + 1, "a later time in the file", every=0.2)
    node.write("/etc/nodeprobe/rules.d/a.toml", rule.replace("a is broken'", "a is on fire'"))
    rig.reload(daemon)
    daemon.wait_for(RESOLVED, "site.a")


@pytest.mark.slow
def test_a_stall_outlasts_its_lines(rig, node):
    agent_log = "/var/log/agent.log"
    table = f'[[log]]\npath = "{agent_log}"\ncomponent = "rancher-system-agent"\n'
    rig.configure(table, grace="300ms")
    node.pretend("rancher-system-agent", "sentinel")
    node.write(agent_log, 'level=info msg="Rancher System Agent version v0.3.9 is starting"\n')
    first = node.daemon()
    first.wait_for(OPENED, "join.stalled")
    first.stop()
    node.write(agent_log, "")
    rig.configure(table, grace="1h")  # as after a reboot, the wait is not yet long enough
    second = node.daemon()
    assert_still_open(rig, second, "b")
    assert not second.events(finding="join.stalled")
