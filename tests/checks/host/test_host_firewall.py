"""Real firewalls write their rules, and the kernel says whether nodeprobe read them right."""

import shutil
import socket

import pytest

from tests import needs
from tests.checks.host.staging import SERVICE_TIMEOUT, advice, check, start_rke2
from tests.lab.kubelet import enable

FIREWALL = "host.firewall"
PORTS = (6443, 9345, 2379, 2380, 10250)
PATIENCE = 3  # seconds; the kernel repeats a lost ARP request or SYN only after one
NFTABLES = """table inet filter {{
    chain input {{
        type filter hook input priority filter; policy {policy};
        ct state established,related accept
        iif "lo" accept
        ip protocol icmp accept
        tcp dport 22 accept # not 6443
        {rule}
    }}
    chain other {{ tcp dport 9345 accept; }}
}}
"""
IPTABLES = """*filter
:INPUT ACCEPT [0:0]
-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT
-A INPUT -p icmp -j ACCEPT
-A INPUT -i lo -j ACCEPT
-A INPUT -p tcp -m state --state NEW -m tcp --dport 22 -j ACCEPT
{before}
-A INPUT -j REJECT --reject-with icmp-host-prohibited
{after}
COMMIT
"""


def really_closed(lab, node):
    def connects(port):
        with node.network.call(socket.create_server, ("", port)):
            try:
                lab.servers.call(socket.create_connection, (node.address, port), PATIENCE).close()
            except OSError:
                return False
        return True

    return {port for port in PORTS if not connects(port)}


def said_closed(report):
    summary = report.finding(FIREWALL)["summary"] if FIREWALL in report.ids else ""
    return {port for port in PORTS if f"TCP {port} " in summary}


@pytest.mark.parametrize(
    ("policy", "rule", "closed"),
    [
        ("drop", "tcp dport { 2379-2380,\n 10250 } accept", {6443, 9345}),
        ("accept", "ip saddr 10.42.0.0/16 accept\n reject", set(PORTS)),
        ("drop", "ip saddr 10.77.0.0/16 accept", set()),
        ("accept", "tcp dport 23 drop", set()),
    ],
)
def test_nftables(lab, node, policy, rule, closed):
    path = node.write("/etc/nftables.conf", NFTABLES.format(policy=policy, rule=rule))
    node.run(needs.program("nft"), "-f", path, check=True)
    enable(node, "nftables.service", "")
    start_rke2(node, "server")
    assert said_closed(check(node)) == really_closed(lab, node) == closed


def test_an_iptables_rule_after_the_reject_opens_nothing(lab, node):
    rules = IPTABLES.format(
        before="-A INPUT -p tcp -m multiport --dports 2379:2380,10250 -j ACCEPT",
        after="-A INPUT -p tcp --dport 6443 -j ACCEPT",
    )
    path = node.write("/etc/iptables/rules.v4", rules)
    node.run(needs.program("iptables-restore"), path, check=True)
    enable(node, "netfilter-persistent.service", "")
    start_rke2(node, "server")
    assert said_closed(check(node)) == really_closed(lab, node) == {6443, 9345}


def test_ufw_and_the_commands_that_open_it(lab, node):
    ufw = needs.program("ufw")
    shutil.copytree("/etc/ufw", node.path("/etc/ufw"))
    with open("/etc/default/ufw") as defaults:
        node.write("/etc/default/ufw", f"{defaults.read()}\nIPV6=no\nIPT_SYSCTL=\n")
    start_rke2(node, "server")
    assert FIREWALL not in check(node).ids
    for words in ("logging off", "allow 6443/tcp", "allow from 10.42.0.0/16", "--force enable"):
        node.run(ufw, *words.split(), check=True)
    report = check(node)
    assert said_closed(report) == really_closed(lab, node) == set(PORTS) - {6443}
    assert report.finding(FIREWALL)["severity"] == "info"

    commands = report.finding(FIREWALL)["next"][0].partition("\n")[2]
    node.run("sh", "-ec", commands.replace("10.77.1.0/24", "10.77.2.0/24"), check=True)
    assert said_closed(check(node)) == really_closed(lab, node) == set()


@pytest.fixture
def firewalld(folder):
    """Its own offline tool writes the zones."""
    shutil.copytree("/usr/lib/firewalld", folder.path / "usr/lib/firewalld")
    folder.write("/etc/firewalld/firewalld.conf", "DefaultZone=public\n")
    folder.activate("firewalld.service")
    folder.run_rke2("server")
    return folder


def configure(node, folder, *changes):
    tool = [needs.program("firewall-offline-cmd"), "--system-config", folder.path / "etc/firewalld"]
    for change in changes:
        node.run(*tool, *change, check=True)


def test_firewalld_on_a_server_explains_a_pods_timeout(node, firewalld):
    trust_pods = ("--zone=trusted", "--add-source=10.42.0.0/16")
    configure(node, firewalld, trust_pods, ["--add-service=etcd-server"], ["--add-port=9345/tcp"])
    assert firewalld.faults() == []
    firewalld.say("cattle-cluster-agent", SERVICE_TIMEOUT)
    cause = firewalld.cause()
    assert (cause.id, cause.confidence) == (FIREWALL, "likely")
    assert [port for port in PORTS if f"port={port} " in advice(cause)] == [6443, 2379, 10250]


@pytest.mark.parametrize(
    "change",
    [
        ("--zone=trusted", "--add-source=192.0.2.0/24"),
        ("--zone=trusted", "--add-interface=eth1"),
        ("--add-rich-rule=rule family=ipv4 source address=192.0.2.0/24 accept",),
        ("--add-port=2379-2380/tcp", "--add-port=6443-10250/tcp"),
    ],
)
def test_firewalld_that_lets_the_nodes_in_is_not_mentioned(node, firewalld, change):
    configure(node, firewalld, change)
    assert FIREWALL not in firewalld.findings()


@pytest.mark.interpreter
def test_a_template_is_warned_of_a_firewall_that_its_clones_will_start(firewalld):
    assert firewalld.as_template() == []
    firewalld.enable("firewalld.service")
    assert [fault.id for fault in firewalld.as_template()] == [FIREWALL]
