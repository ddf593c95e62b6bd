"""Components found by their processes, and which processes are trusted."""

import os
import subprocess
import threading
import time

import pytest

from nodeprobe import sources
from nodeprobe.errors import UserError
from nodeprobe.model.component_state import ComponentState, RunState
from nodeprobe.model.config import Config
from nodeprobe.sources.host_programs import UnitActivity
from tests.lab.waiting import wait_until
from tests.sources.watching import Recorded, following_on, once_on

UNIT = "[Service]\nEnvironmentFile=-/etc/default/%N\n"
PROXY = {"HTTPS_PROXY": "http://p.test:1"}


@pytest.mark.interpreter
def test_a_kubelet_without_systemd_is_tracked_through_an_exit_and_a_restart(node):
    seen = following_on(node, "processes", interval=0.05)
    node.write("/etc/default/kubelet", "export HTTPS_PROXY=http://p.test:1\n")
    first = node.pretend("/opt/bin/kubelet", "--cloud-provider=gce", env=PROXY)
    running = seen.wait(lambda: seen.subject("kubelet"))
    assert (running.env, running.cloud, running.view.netns) == (PROXY, "gce", None)
    assert (running.edit.path, running.edit.syntax) == ("/etc/default/kubelet", "shell")
    first.kill()
    seen.wait(lambda: seen.run_state("kubelet") is RunState.DOWN)
    assert seen.subject("kubelet").env == PROXY
    node.pretend("kubelet")
    seen.wait(lambda: seen.run_state("kubelet") is RunState.RUNNING)
    assert (seen.subject("kubelet").env, len(seen.of(ComponentState))) == ({}, 3)


def test_a_file_is_changed_only_if_a_restart_would_change_the_proxy(node):
    def edit(text):
        node.write("/etc/default/kubelet", text)
        os.utime(node.path("/etc/default/kubelet"), (0, time.time() + 5))
        return once_on(node).subject("kubelet")

    node.write("/etc/systemd/system/kubelet.service", UNIT)
    node.pretend("kubelet", env=PROXY, unit="kubelet.service")
    assert not edit("# a comment\nHTTPS_PROXY=http://p.test:1\n").edit.changed_since_start
    kubelet = edit("HTTPS_PROXY=http://p.test:1\nNO_PROXY=new\n")
    assert (kubelet.env, kubelet.edit.changed_since_start) == (PROXY, True)


def test_of_rke2s_two_units_the_enabled_one_is_expected_to_run(node):
    for unit in ("rke2-server", "rke2-agent"):
        node.write(f"/usr/local/lib/systemd/system/{unit}.service", UNIT)
    assert once_on(node).components == set()
    wanted = node.path("/etc/systemd/system/multi-user.target.wants")
    wanted.mkdir(parents=True)
    (wanted / "rke2-agent.service").symlink_to("/usr/local/lib/systemd/system/rke2-agent.service")
    rke2 = once_on(node).subject("rke2")
    assert (rke2.run_state, rke2.restart) == (RunState.DOWN, "systemctl restart rke2-agent")


@pytest.mark.parametrize(("days", "state"), [(1, RunState.DOWN), (90, RunState.STOPPED)])
def test_a_unit_that_failed_long_ago_counts_as_stopped(host, days, state):
    seen = Recorded()
    watch = sources.Watch(host.config, seen.all.append, threading.Event(), follow=False)
    failed = time.time() - days * 86400
    watch.programs.note_activity(UnitActivity("k3s.service", "run", RunState.DOWN, failed, failed))
    assert seen.run_state("k3s") is state


def test_the_kubelet_that_rke2_starts_gets_its_proxy_from_rke2s_file(node):
    node.write("/usr/local/lib/systemd/system/rke2-agent.service", UNIT)
    for name in ("rke2", "kubelet"):
        node.run("cp", "/bin/sh", f"/opt/{name}", check=True)
    node.start("/opt/rke2", "-c", "/opt/kubelet -c 'sleep 600; :'; :")
    seen = following_on(node, "processes", interval=0.05)
    seen.wait(lambda: seen.subject("kubelet"))
    assert seen.subject("kubelet").edit.path == "/etc/default/rke2-agent"


def test_neither_another_users_process_nor_a_containers_counts(node):
    node.pretend("kubelet", user=65534)
    node.run("cp", "/bin/sh", "/opt/k3s", check=True)
    contained = node.start("unshare", "--pid", "--fork", "/opt/k3s", "-c", "echo up; sleep 600; :")
    wait_until(contained.output)
    node.pretend("rke2", "etcd-snapshot", "save")
    assert once_on(node).components == set()


@pytest.mark.parametrize(
    "make", ["ln -s /bin/sh /opt/kubelet", "install -m 4755 /bin/sh /opt/kubelet"]
)
def test_a_root_process_with_only_a_components_name_is_ignored(node, make):
    node.run("sh", "-c", make, check=True)
    impostor = node.start("/opt/kubelet", "-c", "echo up; sleep 600; :")
    wait_until(impostor.output)
    assert once_on(node).components == set()


def test_a_component_whose_file_an_upgrade_replaced_is_still_recognised(node):
    node.pretend("kubelet")
    node.path("/run/.programs/kubelet").unlink()
    assert once_on(node).components == {"kubelet"}


def test_a_component_in_another_network_namespace_is_probed_there(lab, node):
    kubelet = node.pretend("kubelet", network=lab.proxy)
    view = once_on(node).subject("kubelet").view
    assert view.netns == f"/proc/{node.pid_of(kubelet)}/ns/net"
    assert view.netns_inode == os.stat(f"/proc/{kubelet.pid}/ns/net").st_ino


def test_pid_1s_network_is_never_named_even_from_another(lab, node):
    code = "import sys; from nodeprobe import config, sources;"
    code += "print(sources.borrow(int(sys.argv[1]), config.Config()).view.netns)"
    pid = node.pid_of(node.pretend("kubelet"))
    assert node.python(code, pid, network=lab.proxy) == "None\n"


def test_the_pid_option_takes_only_the_proxy_variables():
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["cat"], env=PROXY | {"API_TOKEN": "tok1"}, **pipes) as child:
        child.stdin.write(b"\n")
        child.stdin.flush()
        child.stdout.readline()
        borrowed = sources.borrow(child.pid, Config())
    assert (borrowed.component, borrowed.env, borrowed.secrets) == ("node", PROXY, ("tok1",))
    with pytest.raises(UserError, match="no such process"):
        sources.borrow(child.pid, Config())


def test_the_caller_carries_a_configured_cloud_conf(tmp_path):
    (tmp_path / "cloud.conf").write_text("[Global]\nauth-url=https://k.test/v3\n")
    caller = sources.caller(Config(cloud_config=str(tmp_path / "cloud.conf")), PROXY)
    assert (caller.env, caller.targets[0].url) == (PROXY, "https://k.test/v3")
