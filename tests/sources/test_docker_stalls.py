"""One of the engine's streams stops while the engine still answers."""

import time

import pytest

from nodeprobe.model.observations import Change, Reach, SourceStatus
from nodeprobe.sources.docker import position, stalls
from nodeprobe.sources.docker.stalls import StallTimes
from tests.lab import wait_until
from tests.lab.lines import logrus
from tests.sources.relay import Relay
from tests.sources.watching import following

FOLLOWED_LOGS, EVENTS = b"follow=1", b"/events"
IDLE = "echo ready; while :; do sleep 0.1; done"


@pytest.fixture
def seen(relay, monkeypatch):
    monkeypatch.setattr(stalls, "_MIN_SILENCE", 0.3)
    monkeypatch.setattr(stalls, "_MIN_GRACE", 1.0)
    with following("docker", docker_socket=relay.open().path, interval=0.1) as seen:
        yield seen


def losses(seen):
    return [status.detail for status in seen.of(SourceStatus) if status.reach is Reach.UNREADABLE]


def requests(relay, part):
    return sum(part in request for _, request in relay.requests)


@pytest.mark.parametrize("period", [5, 10, 30, 60])
def test_a_stall_is_noticed_within_the_interval(period):
    assert sum(StallTimes.within(period)) < period


@pytest.mark.parametrize(
    ("tty", "driver", "count"),
    [(False, "json-file", 6000), pytest.param(True, "local", 3, marks=pytest.mark.slow)],
)
def test_a_stalled_log_is_resumed_at_the_same_line(docker, relay, seen, tty, driver, count):
    script = f"trap 'seq {count}; echo fatal' USR1; {IDLE}"
    container = docker.run(script, tty=tty, log_config={"Type": driver})
    seen.wait(seen.lines)
    relay.stall(FOLLOWED_LOGS)
    container.kill("USR1")
    seen.wait(lambda: "fatal" in seen.messages() and seen.reach("docker") is Reach.WATCHING)
    assert any(f"the log of {container.name} has stalled" in detail for detail in losses(seen))
    container.kill("USR1")
    seen.wait(lambda: seen.messages().count("fatal") == 2)
    assert seen.messages() == ["ready", *[*map(str, range(1, count + 1)), "fatal"] * 2]


@pytest.mark.slow
def test_logs_that_stall_again_stay_unreadable_and_are_still_polled(docker, relay, seen):
    container = docker.run(f"trap 'echo fatal' USR1; {IDLE}")
    seen.wait(seen.lines)
    relay.stall(FOLLOWED_LOGS, for_good=True)
    container.kill("USR1")
    seen.wait(lambda: seen.messages() == ["ready", "fatal"])
    statuses = len(seen.of(SourceStatus))
    container.kill("USR1")
    seen.wait(lambda: seen.messages() == ["ready", "fatal", "fatal"])
    assert seen.status("docker").components == ("rancher-agent",)
    assert {each.reach for each in seen.of(SourceStatus)[statuses - 1 :]} == {Reach.UNREADABLE}
    relay.stalled_requests = ()
    seen.wait(lambda: seen.reach("docker") is Reach.WATCHING)


def test_a_container_that_exits_behind_a_stalled_log(docker, relay, seen):
    container = docker.run(f"trap 'exit 3' USR1; {IDLE}")
    seen.wait(seen.lines)
    relay.stall(FOLLOWED_LOGS)
    container.kill("USR1")
    seen.wait(lambda: (Change.FAILED, 3) in seen.events())
    assert seen.messages() == ["ready"]


def test_stalled_events_hide_no_container(docker, relay, seen):
    relay.stall(EVENTS, for_good=True)
    seen.wait(lambda: losses(seen))
    assert "its stream of events has stalled" in losses(seen)[-1]
    statuses, asked = len(seen.of(SourceStatus)), requests(relay, EVENTS)
    docker.run("echo fatal; exit 1").wait()
    seen.wait(lambda: requests(relay, EVENTS) >= asked + 2)
    assert len(seen.of(SourceStatus)) == statuses
    relay.stalled_requests = ()
    seen.wait(lambda: (Change.FAILED, 1) in seen.events())
    assert seen.messages() == ["fatal"]


def test_quiet_containers_are_not_stalled_and_cost_no_requests(docker, relay):
    scripts = ("true", "echo one line", "yes x | head -n 20000 | busybox tr -d '\\n'")
    for script in scripts:
        docker.run(f"{script}; while :; do sleep 1; done")
    with following("docker", docker_socket=relay.open().path, interval=0.1) as seen:
        seen.wait(lambda: requests(relay, b"tail=4 ") >= len(scripts))
        asked, rounds = requests(relay, b"/logs"), requests(relay, EVENTS)
        seen.wait(lambda: requests(relay, EVENTS) >= rounds + 2)
        assert requests(relay, b"/logs") <= asked + 1  # the long line may have come late
    assert losses(seen) == []


@pytest.mark.slow
@pytest.mark.parametrize("tty", [False, True], ids=["framed", "tty"])
def test_a_run_that_ends_without_a_newline_hides_nothing_of_the_next(docker, tty):
    with following("docker") as seen:
        container = docker.create("printf fatal; exit 1", tty=tty)
        for runs in (1, 2, 3):
            container.start()
            seen.wait(lambda runs=runs: seen.events().count((Change.FAILED, 1)) == runs)
    assert seen.messages() == ["fatal"] * 3


@pytest.mark.slow
def test_status_shows_a_stall_and_nothing_resolves_during_it(lab, docker):
    node = lab.new_node()
    node.configure('interval = "1s"\nsettle = "1s"\n[docker]\nsocket = "/run/relay.sock"\n')
    error = logrus("fatal", 'Get "https://rancher.test": x509: certificate has expired')
    container = docker.run(f"trap 'echo \"$ERROR\"' USR1; {IDLE}", env={"ERROR": error})
    with Relay(node.path("/run/relay.sock"), docker.socket).open() as relay:
        daemon = node.daemon()
        wait_until(lambda: requests(relay, FOLLOWED_LOGS))
        relay.stall(FOLLOWED_LOGS, for_good=True)
        container.kill("USR1")
        daemon.wait_for("source_unreadable", source="docker")
        daemon.wait_for("finding.opened", component="rancher-agent")
        wait_until(lambda: "stalled" in node.nodeprobe("status").stdout)
        rows = node.nodeprobe("status").stdout.splitlines()
        assert not any("reading" in row and "Docker" in row for row in rows)
        asked = requests(relay, FOLLOWED_LOGS)
        wait_until(lambda: requests(relay, FOLLOWED_LOGS) >= asked + 2)
        assert not daemon.events("source_readable") + daemon.events("finding.resolved")
        relay.stalled_requests = ()
        daemon.wait_for("source_readable")


def stamped(*moments):
    return [f"2020-03-01T10:00:{second:02}.000000001Z line" for second in moments]


def test_a_line_that_is_dated_before_the_last_one_is_still_new():
    read = position.LogPosition()
    read.advance(stamped(1, 5, 5))
    assert read.unread_filter()(stamped(1, 5, 5, 5, 4)) == stamped(5, 4)


def test_after_the_clock_steps_back_no_line_is_asked_for_by_its_time():
    read = position.LogPosition()
    read.advance([time.strftime("%FT%T.000000001Z line", time.gmtime(time.time() + 3600))])
    assert [query for query in read.queries() if "since" in query] == []
