"""A fault that only a pod has, with real containers and real dnsmasq."""

import subprocess

import pytest

from tests import needs
from tests.checks.staging import PREFLIGHT, RANCHER, diagnosed, healthy, said
from tests.lab import lab_authority, servers
from tests.lab.rancher import TOKEN, Rancher

POD = "cattle-cluster-agent-6c7d8b5f99-v8hrn"


def labelled(container):
    return {
        "name": f"k8s_{container}_{POD}_cattle-system_0b1c_0",
        "labels": {
            "io.kubernetes.pod.namespace": "cattle-system",
            "io.kubernetes.pod.name": POD,
            "io.kubernetes.container.name": container,
        },
    }


def plug_in(lab, pid):
    """Does a CNI's work: links a container that has no network to the lab's router."""
    lab.router.ip(
        f"link add pod0 type veth peer name eth0 netns /proc/{pid}/ns/net",
        "addr add 10.42.0.1/24 dev pod0",
        "link set pod0 up",
    )
    commands = "addr add 10.42.0.7/24 dev eth0\nlink set eth0 up\nroute add default via 10.42.0.1\n"
    ip = ["nsenter", f"--net=/proc/{pid}/ns/net", needs.program("ip"), "-batch", "-"]
    subprocess.run(ip, input=commands, text=True, check=True)


def test_the_host_resolves_rancher_but_the_pod_does_not(docker, lab):
    Rancher(lab.servers)
    node = lab.new_node(docker=True, machine_pids=True)
    node.set_resolvers(servers.dnsmasq(lab.servers).address)
    coredns = servers.dnsmasq(lab.proxy, {})
    lab.drop(node, lab.proxy)  # only a probe from inside the pod can hear this resolver
    search = ["cattle-system.svc.cluster.local", "svc.cluster.local", "cluster.local"]
    resolver = {"dns": [coredns.address], "dns_search": search, "dns_opt": ["ndots:5"]}
    sandbox = docker.run("sleep 300", image="nodeprobe-test/pause:1", **resolver, **labelled("POD"))
    sandbox.reload()
    plug_in(lab, sandbox.attrs["State"]["Pid"])
    settings = {"SERVER": RANCHER, "CA_CHECKSUM": lab_authority().checksum, "TOKEN": TOKEN}
    env = {f"CATTLE_{name}": value for name, value in {**settings, "CLUSTER": "true"}.items()}
    network = f"container:{sandbox.id}"
    agent = docker.run("exit 1", env=env, network=network, **labelled("cluster-register"))
    agent.wait()

    finding = diagnosed(node, "dns.unresolved")
    words = "The host resolves Rancher but the cluster agent's pod does not"
    assert (finding["summary"].startswith(words), finding["confidence"]) == (True, "confirmed")
    assert f"resolver: {coredns.address}: no such name" in finding["evidence"]
    assert '"hostnames":["rancher.lab.test"]' in said(finding)

    agent.remove()
    agent = docker.run("sleep 300", env=env, network=network, **labelled("cluster-register"))
    command = node.command
    node.command = ["setpriv", "--bounding-set=-sys_admin", *command]
    assert "pod (entering it needs CAP_SYS_ADMIN)" in "".join(healthy(node)["untested"])
    node.command = command

    coredns.stop()
    servers.dnsmasq(lab.proxy)
    assert healthy(node)["untested"] == []


@pytest.mark.interpreter
def test_a_borrowed_process_is_cut_off_where_the_host_is_not(lab, node):
    Rancher(lab.servers)
    node.trust(lab_authority())
    pod = lab.host("pod")
    pid = node.pid_of(node.pretend("workload", network=pod))
    lab.router.ip(f"rule add from {pod.address} to {lab.servers.address} prohibit")
    finding = diagnosed(node, "net.no-route", *PREFLIGHT, "--pid", pid)
    assert finding["summary"].startswith("That process cannot reach Rancher")
    assert "from the host: 200, pong" in finding["evidence"]
    lab.router.ip(f"rule del from {pod.address} to {lab.servers.address} prohibit")
    healthy(node, *PREFLIGHT, "--pid", pid)
