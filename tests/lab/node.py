"""A node: a sandbox in which nodeprobe sees only what the test put there."""

import fcntl
import functools
import json
import os
import shlex
import sys
import uuid

from tests import needs
from tests.lab.daemon import Daemon
from tests.lab.journal import Journal
from tests.lab.sandbox import Sandbox
from tests.lab.waiting import wait_until

DOCKER_SOCKET = "/run/docker.sock"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
DMI = {
    "openstack": {"sys_vendor": "OpenStack Foundation", "product_name": "OpenStack Nova"},
    "aws": {"sys_vendor": "Amazon EC2", "product_name": "t3.medium"},
    "azure": {
        "sys_vendor": "Microsoft Corporation",
        "product_name": "Virtual Machine",
        "chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77",
    },
    "gce": {"sys_vendor": "Google", "product_name": "Google Compute Engine"},
    "vsphere": {"sys_vendor": "VMware, Inc.", "product_name": "VMware Virtual Platform"},
    "virtualbox": {"sys_vendor": "innotek GmbH", "product_name": "VirtualBox"},
    None: {"sys_vendor": "QEMU", "product_name": "Standard PC (Q35 + ICH9, 2009)"},
}


def product_command():
    """NODEPROBE_TEST_COMMAND, or else NODEPROBE_TEST_PYTHON (or this Python) with -m."""
    python = os.environ.get("NODEPROBE_TEST_PYTHON", sys.executable)
    return shlex.split(os.environ.get("NODEPROBE_TEST_COMMAND", "")) or [python, "-m", "nodeprobe"]


def product_python():
    """The interpreter that runs the product, if its command names one."""
    program = product_command()[0]
    return program if os.path.basename(program).startswith("python") else sys.executable


class Node(Sandbox):
    def __init__(self, name, network, docker=False, machine_pids=False):
        """`docker` shares the engine's socket; `machine_pids` makes its process ids valid here."""
        super().__init__(name, network, [DOCKER_SOCKET] if docker else [], machine_pids)
        self.address = network.address
        self.command = product_command()
        self.uuid = str(uuid.uuid4())
        self.set_cloud(None)

    def set_cloud(self, cloud):
        for name, value in {
            "chassis_asset_tag": "",
            "product_uuid": self.uuid,
            **DMI[cloud],
        }.items():
            self.write(f"/sys/class/dmi/id/{name}", value + "\n")

    def set_swap(self, *devices):
        rows = "".join(f"{device}\tpartition\t2097148\t0\t-2\n" for device in devices)
        self.write("/run/.fake/proc/swaps", "Filename\tType\tSize\tUsed\tPriority\n" + rows)

    def set_resolvers(self, *addresses, extra=""):
        """Names are then found by DNS alone."""
        self.set_hosts({})
        self.write("/etc/resolv.conf", "".join(f"nameserver {a}\n" for a in addresses) + extra)

    def trust(self, authority):
        self.append(CA_BUNDLE, authority.pem)

    def configure(self, toml):
        self.write("/etc/nodeprobe/config.toml", toml, mode=0o600)

    @functools.cached_property
    def journal(self):
        """The real systemd-journald, started on first use."""
        return Journal(self)

    def pretend(self, program, *args, unit=None, **options):
        """Starts an idle process with that name, those arguments and `env`."""
        name = os.path.basename(program)
        file = self.path("/run/.programs") / name
        if not os.path.lexists(file):
            self.run("install", "-D", needs.program("echo"), f"/run/.programs/{name}", check=True)
        # `echo` takes any arguments, and blocks for good on a full pipe that nobody reads.
        reader, writer = os.pipe()
        self.on_close(lambda: os.close(reader))
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
        launch = f'exec -a "$0" /run/.programs/{name} "$@"'
        process = self.start("bash", "-c", launch, program, *args, stdout=writer, **options)
        os.close(writer)
        wait_until(lambda: _has_started(process, name), f"{name} to start", every=0.005)
        if unit:
            self.put_in_unit(process, unit)
        return process

    def put_in_unit(self, process, unit):
        """Makes /proc show the process in a unit's cgroup, which is where journald looks."""
        pid, cgroup = self.pid_of(process), f"/system.slice/{unit}"
        fake = self.write(f"/run/.fake/cgroup-{unit}", f"1:name=systemd:{cgroup}\n0::{cgroup}\n")
        self.run("mount", "--no-mtab", "--bind", fake, f"/proc/{pid}/cgroup", check=True)

    def nodeprobe(self, *args, **options):
        done = self.run(*self.command, *args, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def report(self, *args, **options):
        """Runs `nodeprobe ARGS --json`."""
        return Report(self.nodeprobe(*args, "--json", **options))

    def daemon(self, *args, wait=True, **options):
        """Starts `nodeprobe run`, and waits for its `started` event."""
        daemon = Daemon(self, [*self.command, "run", *args], **options)
        if wait:
            daemon.wait_for("started")
        return daemon


class Report(dict):
    """A command's JSON, with its exit `status`."""

    def __init__(self, done):
        assert done.stdout.strip(), f"exit {done.returncode} and no report: {done.stderr}"
        super().__init__(json.loads(done.stdout))
        self.status, self.text = done.returncode, done.stdout + done.stderr

    @property
    def ids(self):
        return [finding["id"] for finding in self["findings"]]

    @property
    def faults(self):
        return [finding["id"] for finding in self["findings"] if finding["severity"] != "info"]

    def finding(self, finding_id):
        assert finding_id in self.ids, self.text
        return self["findings"][self.ids.index(finding_id)]


def _has_started(process, name):
    """exec sets the name before the arguments and environment, so wait until it blocks too."""
    with open(f"/proc/{process.pid}/stat") as stat:
        return f"({name[:15]}) S " in stat.read()
