"""The source reports a failing engine, and recovers without losing or repeating lines."""

import socket
import subprocess
import sys
import threading

import psutil
import pytest

from nodeprobe.model.component_state import RunState
from nodeprobe.model.observations import Reach
from nodeprobe.sources.docker import engine
from tests.sources.relay import Relay
from tests.sources.watching import following, once

COUNTS_SIGNALS = "n=0; trap 'n=$((n+1)); echo line-$n-of-the-agent' USR1; echo ready; "
COUNTS_SIGNALS += "while :; do sleep 0.1; done"


def line(number):
    return f"line-{number}-of-the-agent"


@pytest.mark.parametrize("tty", [False, True], ids=["framed", "tty"])
def test_a_stream_cut_in_the_middle_of_a_line(docker, relay, tty):
    container = docker.run(COUNTS_SIGNALS, tty=tty)
    with following("docker", docker_socket=relay.open().path) as seen:
        seen.wait(seen.messages)
        relay.cut_at = line(2).encode()
        for number in (1, 2, 3):
            container.kill("USR1")
            seen.wait(lambda number=number: line(number) in seen.messages())
    assert relay.cut_at is None
    assert seen.messages() == ["ready", line(1), line(2), line(3)]
    assert seen.reach("docker") is Reach.WATCHING


def test_an_engine_that_starts_stops_and_restarts(docker, relay):
    staying, leaving = docker.run(COUNTS_SIGNALS), docker.run(COUNTS_SIGNALS, name="share-mnt")
    with following("docker", docker_socket=relay.path) as seen:
        assert seen.reach("docker") is Reach.ABSENT
        relay.open()
        seen.wait(lambda: seen.messages() == ["ready", "ready"])
        relay.close()
        seen.wait(lambda: seen.reach("docker") is Reach.UNREADABLE)
        assert seen.status("docker").components == ("rancher-agent", "share-mnt")
        staying.kill("USR1")
        leaving.remove(force=True)
        relay.open()
        seen.wait(lambda: line(1) in seen.messages() and seen.reach("docker") is Reach.WATCHING)
    assert seen.messages("rancher-agent") == ["ready", line(1)]
    assert seen.run_state("share-mnt") is RunState.STOPPED


def test_an_engine_that_hangs(docker, relay):
    with following("docker", docker_socket=relay.open().path, interval=0.1) as seen:
        docker.run("echo before").wait()
        seen.wait(lambda: seen.run_state("rancher-agent") is RunState.STOPPED)
        relay.flowing.clear()
        seen.wait(lambda: seen.reach("docker") is Reach.UNREADABLE)
        detail = seen.status("docker").detail
        assert "stalled" in detail or f"no answer in {engine.REQUEST_TIMEOUT} s" in detail
        docker.run("echo meanwhile; exit 1").wait()
        relay.flowing.set()
        seen.wait(lambda: seen.reach("docker") is Reach.WATCHING)
    assert seen.messages() == ["before", "meanwhile"]


def test_a_socket_that_nobody_listens_on(tmp_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(path := str(tmp_path / "docker.sock"))
    status = once("docker", docker_socket=path).status("docker")
    assert (status.reach, status.detail) == (Reach.UNREADABLE, f"{path}: connection refused")


def test_a_stopped_engine_is_not_started_by_connecting_to_its_socket(docker, host):
    host.write("/usr/lib/systemd/system/docker.socket", "")
    host.link("/run/systemd/units/invocation:cron.service", "0123")
    host.link("/var/run", "/run")
    with (
        Relay(host.root / "run/docker.sock", docker.socket).open(),
        following("docker", host_root=host.root) as seen,
    ):
        assert seen.reach("docker") is Reach.ABSENT
        host.link("/run/systemd/units/invocation:docker.service", "4567")
        seen.wait(lambda: seen.reach("docker") is Reach.WATCHING)


def test_the_sdk_is_not_imported_without_an_engine(tmp_path):
    code = (
        "import sys; from tests.sources.watching import once;"
        f"once('docker', docker_socket='{tmp_path}/none'); print('docker' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_containers_coming_and_going_leak_nothing(docker, count):
    def in_use():
        docker.client.close()  # the test's own client keeps a socket for each container
        return threading.active_count(), psutil.Process().num_fds()

    def come_and_go(numbers):
        for container in [docker.run(f"echo agent-{n}; exit 1") for n in numbers]:
            container.wait()
        seen.wait(lambda: {f"agent-{n}" for n in numbers} <= set(seen.messages()))
        for container in docker.client.containers.list(
            all=True, filters={"label": "nodeprobe.test"}
        ):
            container.remove()
        seen.wait(lambda: seen.status("docker").components == ())

    with following("docker") as seen:
        come_and_go(range(4))
        threads, descriptors = in_use()
        for first in range(4, count, 4):
            come_and_go(range(first, first + 4))
        seen.wait(lambda: in_use()[0] <= threads and in_use()[1] <= descriptors + 2)
    assert sorted(seen.messages()) == sorted(f"agent-{n}" for n in range(count))
    assert seen.run_state("rancher-agent") is RunState.STOPPED
