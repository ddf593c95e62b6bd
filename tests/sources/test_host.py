"""Facts about the machine, also from inside nodeprobe's container."""

import json
import threading
from pathlib import Path

import pytest

from nodeprobe import sources
from nodeprobe.model.config import Config
from nodeprobe.model.host import Disk, Host
from nodeprobe.model.observations import Reach
from nodeprobe.sources import host_commands
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.host import describe
from nodeprobe.sources.journal.command import command_for
from tests import needs
from tests.lab.node import DMI
from tests.sources.watching import following_on, once, once_on


def test_the_cloud_swap_and_addresses_are_followed(node):
    node.set_swap("/dev/vdb1")
    seen = following_on(node, "host", interval=0.02)
    assert (seen.host.cloud, seen.host.instance_uuid) == (None, node.uuid)
    assert (seen.host.swap_devices, seen.host.addresses[0]) == (("/dev/vdb1",), node.address)
    assert [disk.path for disk in seen.host.disks] == ["/"]
    for cloud in filter(None, DMI):
        node.set_cloud(cloud)
        seen.wait(lambda cloud=cloud: seen.host.cloud == cloud)


def test_a_disk_is_news_only_when_it_is_nearly_full():
    sent = []
    watch = sources.Watch(Config(), sent.append, threading.Event(), follow=False)
    free = [(90, 9000), (50, 5000), (16, 5000), (14, 5000), (50, 5000), (50, 400), (50, 90)]
    for gib, inodes in free:
        host = Host("node", disks=(Disk("/", gib << 30, 100 << 30, inodes, 10_000),))
        watch.report_host(lambda *_, host=host: host)
    disks = [each.disks[0] for each in sent if isinstance(each, Host)]
    assert [(disk.free_bytes >> 30, disk.free_inodes) for disk in disks] == [free[0], *free[2:]]


def test_clones_that_share_a_machine_id_differ(node):
    code = "from nodeprobe import config, sources; print(sources.machine_identity(config.Config()))"
    original, again = node.python(code), node.python(code)
    node.write("/sys/class/dmi/id/product_uuid", "the-clones-own\n")
    assert original == again != node.python(code)


def test_every_place_that_names_a_proxy_is_found(host):
    client = {"proxies": {"default": {"httpsProxy": "http://p.test"}}}
    files = {
        "/etc/environment": 'PATH="/bin"\nhttps_proxy="http://u:sesame@p.test"\n',
        "/etc/profile.d/proxy.sh": "export http_proxy=http://p.test\n",
        "/etc/systemd/system/snapd.service.d/p.conf": "[Service]\nEnvironment=HTTP_PROXY=p.test\n",
        "/etc/default/rke2-server": "HTTP_PROXY=http://p.test\n",
        "/etc/docker/daemon.json": json.dumps({"proxies": {"http-proxy": "http://p.test"}}),
        "/root/.docker/config.json": json.dumps(client),
        "/etc/apt/apt.conf.d/90proxy": 'Acquire::http::Proxy "http://p.test";\n',
        "/etc/dnf/dnf.conf": "[main]\nproxy=http://p.test\n",
    }
    for path, text in files.items():
        host.write(path, text)
    host.write("/etc/sysconfig/proxy", 'PROXY_ENABLED="no"\nHTTP_PROXY="http://off.test"\n')
    found = describe(host.config)
    assert [file.path for file in found.proxy_files] == list(files)
    assert "sesame" in found.secrets


def test_in_a_container_the_name_and_config_drive_are_the_hosts(host):
    host.write("/etc/hostname", "# set by cloud-init\nworker-7\n")
    host.link("/dev/disk/by-label/config-2", "../../sr0")
    assert (sources.host_name(host.config), describe(host.config).config_drive) == (
        "worker-7",
        True,
    )


@pytest.mark.parametrize("source", ["journal", "docker", "pods", "files", "host"])
def test_a_missing_mount_is_named(host, source):
    status = once(source, host_root=host.root, docker_socket="/run/none.sock").status(source)
    assert status.reach is Reach.UNREADABLE
    assert f"mount the host's / at {host.root}" in status.detail


def test_the_hosts_own_journalctl_is_preferred_to_the_images(host):
    own = needs.program("journalctl")
    assert command_for(Root(str(host.root))) == [own, f"--root={host.root}"]
    assert command_for(Root("/usr/.."))[1] == "--library-path"


@pytest.mark.parametrize(("version", "is_used"), [("219", False), ("235", False), ("236", True)])
def test_a_hosts_journalctl_that_is_too_old_gives_way_to_the_images(
    host, monkeypatch, version, is_used
):
    hosts = ["sh", "-c", f"echo 'systemd {version}'; echo +PAM +AUDIT"]
    monkeypatch.setattr(host_commands, "of_host", lambda _host, _name: hosts)
    expected = hosts if is_used else [needs.program("journalctl")]
    assert command_for(Root(str(host.root))) == [*expected, f"--root={host.root}"]


def test_through_a_mount_of_the_host_the_same_is_seen(node):
    node.write("/etc/systemd/system/kubelet.service", "[Service]\nEnvironment=HTTP_PROXY=p.test\n")
    node.journal.log("kubelet", "a line")
    node.journal.sync()
    node.path("/opt/host").mkdir()
    node.run("mount", "--no-mtab", "--rbind", "/", "/opt/host", check=True)
    direct, mounted = once_on(node), once_on(node, host_root=Path("/opt/host"))
    assert mounted.messages("kubelet") == ["a line"]
    assert mounted.subject("kubelet") == direct.subject("kubelet")


def test_a_container_with_processes_of_its_own_says_so(node):
    status = once_on(node, "processes", host_root=Path("/opt")).status("processes")
    assert (status.reach, "--pid host" in status.detail) == (Reach.UNREADABLE, True)
