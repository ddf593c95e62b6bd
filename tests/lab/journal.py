"""The real systemd-journald in a node, and entries with the fields that systemd would give."""

import json
import os
import socket
import struct
import tempfile
import uuid

from tests import needs
from tests.lab.waiting import wait_until

SOCKET = "/run/systemd/journal/socket"
SETTINGS = "[Journal]\nStorage=auto\nReadKMsg=no\nAudit=no\nRateLimitBurst=0\n"
MAX_DATAGRAM = 100_000  # a larger entry is passed as a deleted file
STARTED = "39f53479d3a045ac8e11786248231fbf"
STOPPED = "9d1aaa27d60140bd96365438aad20286"
PROCESS_EXITED = "98e322203f7a4ed290d09fe03c09fe15"
FAILED = "d9b373ed55a64feb8242e02dbe79a49c"
RESTART_SCHEDULED = "5eb03494b6584870a536b337290809b3"


class Journal:
    def __init__(self, node):
        self._node = node
        self._runs = {}  # unit -> (main process, invocation id)
        needs.program("journalctl")
        node.write("/etc/systemd/journald.conf", SETTINGS)
        # Without these capabilities it leaves the machine's audit and kernel logs alone.
        confined = ["setpriv", "--bounding-set=-audit_read,-audit_control,-syslog"]
        self.process = node.start(*confined, needs.program("systemd-journald"))
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.settimeout(60)
        node.on_close(self._socket.close)
        wait_until(
            lambda: any(node.path("/run/log/journal").glob("*/system.journal")),
            "journald to start",
            every=0.01,
            explain=self.process.output,
        )
        self._address = str(node.path(SOCKET))

    def send(self, pid, user=0, **fields):
        """One entry, from the process that the machine knows as `pid`."""
        data = b""
        for name, value in fields.items():
            value = value if isinstance(value, bytes) else str(value).encode()
            data += name.encode() + b"\n" + struct.pack("<Q", len(value)) + value + b"\n"
        sender = (socket.SOL_SOCKET, socket.SCM_CREDENTIALS, struct.pack("3i", pid, user, user))
        if len(data) <= MAX_DATAGRAM:
            self._socket.sendmsg([data], [sender], 0, self._address)
            return
        with tempfile.TemporaryFile(dir="/tmp", buffering=0) as file:
            file.write(data)
            attached = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", file.fileno()))
            self._socket.sendmsg([], [sender, attached], 0, self._address)

    def log(self, unit, *lines, **fields):
        """Lines as the unit's standard output. A unit that was not `started` gets a stand-in."""
        unit = _service(unit)
        if unit not in self._runs:
            self._begin_run(unit, self._node.pretend("lab-unit"))
        fields = {"PRIORITY": 6, "SYSLOG_IDENTIFIER": unit.removesuffix(".service"), **fields}
        for line in lines:
            self.send(self._runs[unit][0].pid, MESSAGE=line, **fields)

    def systemd(self, unit, message, **fields):
        """Logs a message from PID 1 about a unit."""
        unit = _service(unit)
        fields = {"PRIORITY": 6, "SYSLOG_IDENTIFIER": "systemd", "UNIT": unit, **fields}
        if unit in self._runs:
            fields["INVOCATION_ID"] = self._runs[unit][1]
        self.send(self._node.init_pid, MESSAGE=message, **fields)

    def started(self, unit, process=None):
        """Begins a run of the unit, with `process` as its main process."""
        unit = _service(unit)
        self._begin_run(unit, process or self._node.pretend("lab-unit"))
        job = {"JOB_TYPE": "start", "JOB_RESULT": "done"}
        self.systemd(unit, f"Started {unit}.", MESSAGE_ID=STARTED, **job)

    def exited(self, unit, status=1, restarts=None):
        """Ends the run as a failure; with `restarts`, systemd says that it will try again."""
        unit = _service(unit)
        name = "FAILURE" if status == 1 else "EXCEPTION"
        self.systemd(
            unit,
            f"{unit}: Main process exited, code=exited, status={status}/{name}",
            MESSAGE_ID=PROCESS_EXITED,
            PRIORITY=5,
            COMMAND="ExecStart",
            EXIT_CODE="exited",
            EXIT_STATUS=status,
        )
        failed = f"{unit}: Failed with result 'exit-code'."
        self.systemd(unit, failed, MESSAGE_ID=FAILED, PRIORITY=4, UNIT_RESULT="exit-code")
        if restarts:
            again = f"{unit}: Scheduled restart job, restart counter is at {restarts}."
            self.systemd(unit, again, MESSAGE_ID=RESTART_SCHEDULED, N_RESTARTS=restarts)
        self._end_run(unit)

    def stopped(self, unit):
        """Ends the run as `systemctl stop` does."""
        unit = _service(unit)
        job = {"JOB_TYPE": "stop", "JOB_RESULT": "done"}
        self.systemd(unit, f"Stopped {unit}.", MESSAGE_ID=STOPPED, **job)
        self._end_run(unit)

    def _begin_run(self, unit, process):
        self._end_run(unit)
        invocation = uuid.uuid4().hex
        link = self._node.path("/run/systemd/units") / f"invocation:{unit}"
        link.parent.mkdir(exist_ok=True)
        os.symlink(invocation, link)
        self._node.put_in_unit(process, unit)
        self._runs[unit] = (process, invocation)

    def _end_run(self, unit):
        if unit in self._runs:
            self.sync()  # journald looks the sender up when it reads an entry
            process, _ = self._runs.pop(unit)
            process.kill()
            process.wait()
            (self._node.path("/run/systemd/units") / f"invocation:{unit}").unlink()

    def make_persistent(self):
        """Moves the journal from /run to /var, as a boot does once that is mounted."""
        self._node.path("/var/log/journal").mkdir()
        self.journalctl("--flush")

    def sync(self):
        self.journalctl("--sync")

    def journalctl(self, *args):
        return self._node.run("journalctl", "--no-pager", *args, check=True).stdout

    def entries(self, *args):
        """What `journalctl ARGS` shows, such as entries("-t", "nodeprobe")."""
        self.sync()
        lines = self.journalctl("--output=json", "--all", "--quiet", *args).splitlines()
        return [json.loads(line) for line in lines]

    def wait_for(self, timeout=60, **fields):
        """The first entry with those fields."""
        matches = [f"{name}={value}" for name, value in fields.items()]
        return wait_until(
            lambda: self.entries(*matches), matches, timeout, every=0.25, explain=self.journalctl
        )[0]


def _service(unit):
    return unit if "." in unit else f"{unit}.service"
