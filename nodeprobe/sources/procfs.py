"""Reads facts about a process. Each is empty if the process has exited or is unreadable."""

import os
import re
import stat
import time
from contextlib import suppress

import psutil

_CONTAINER_CGROUP = re.compile(r"kubepods|[/-](?:docker|libpod|crio|containerd)[/-][0-9a-f]{12}")
_UNIT_CGROUP = re.compile(r"/([^/\n]+\.service)$", re.MULTILINE)
_START_TICKS_FIELD = 19  # its index in /proc/PID/stat, counted from after the name


def pids() -> list[int]:
    return psutil.pids()


def read(pid: int | str, name: str) -> str:
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 16384).decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def name(pid: int) -> str:
    """Returns the process's name. Called for every process; psutil's is ten times slower."""
    return read(pid, "comm").rstrip("\n")


def exists(pid: int) -> bool:
    """psutil's, and `start_ticks`, make the kernel write out a whole file."""
    return os.access(f"/proc/{pid}", os.F_OK)


def start_ticks(pid: int) -> int | None:
    """Returns the start time in clock ticks since boot, or None if the process has exited."""
    fields = _stat_fields(pid)
    alive = len(fields) > _START_TICKS_FIELD and fields[0] not in "ZX"
    return int(fields[_START_TICKS_FIELD]) if alive else None


def parent(pid: int) -> int:
    fields = _stat_fields(pid)
    return int(fields[1]) if fields else 0


def _stat_fields(pid: int) -> list[str]:
    """Those after the name, which may hold anything."""
    return read(pid, "stat").rpartition(")")[2].split()


def session(pid: int) -> int:
    try:
        return os.getsid(pid)
    except OSError:
        return 0


def wall_time(ticks: int) -> float:
    """Converts ticks since boot to Unix time. psutil's boot time has only whole seconds."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def boot_time() -> float:
    """Returns the Unix time of boot in whole seconds. Only a step of the clock changes it."""
    return psutil.boot_time()


def namespace(pid: int | str, kind: str) -> int | None:
    try:
        return os.stat(f"/proc/{pid}/ns/{kind}").st_ino
    except OSError:
        return None


def has_writer(deleted: os.stat_result) -> bool:
    """True if a process has that deleted file open for writing. psutil lists no deleted file."""
    for pid in pids():
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
            for link in links:
                with suppress(OSError):
                    if (
                        os.readlink(link).endswith(" (deleted)")
                        and link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR
                        and os.path.samestat(link.stat(), deleted)
                    ):
                        return True
    return False


def shares_host_network(pid: int) -> bool:
    """True if it is in PID 1's network namespace or in ours. This needs no privilege."""
    return network_of(pid) in (network_of(1), network_of("thread-self"))


def network_of(pid: int | str) -> int | None:
    # Each network namespace has its own entries under /proc/net, with their own inode numbers.
    try:
        return os.stat(f"/proc/{pid}/net/dev").st_ino
    except OSError:
        return None


def shares_host_mounts(pid: int) -> bool:
    mounts = namespace(pid, "mnt")
    return mounts is not None and mounts == (namespace(1, "mnt") or namespace("self", "mnt"))


def unit(pid: int) -> str:
    found = _UNIT_CGROUP.search(read(pid, "cgroup"))
    return found[1] if found else ""


def belongs_to_host(pid: int) -> bool:
    """True if it runs as root, in PID 1's PID namespace and in no container."""
    status = dict(line.partition(":")[::2] for line in read(pid, "status").split("\n"))
    if set(status.get("Uid", "").split()) != {"0"} or len(status.get("NSpid", "").split()) > 1:
        return False
    cgroup = read(pid, "cgroup")
    if "kubepods" in cgroup and cgroup != read("self", "cgroup"):
        return False
    # Where the node is itself a container, every process has a container's cgroup.
    contained = _CONTAINER_CGROUP.search(cgroup) and cgroup != read("self", "cgroup")
    return not contained or shares_host_mounts(pid)
