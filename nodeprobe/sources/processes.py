"""The source that rescans the host's processes and rereads every component's settings."""

import os
import time

from nodeprobe.model.observations import Reach
from nodeprobe.sources import procfs
from nodeprobe.sources.host_programs import SOURCE
from nodeprobe.sources.inotify import changes
from nodeprobe.sources.settings import units
from nodeprobe.sources.watch import Watch

# Only a process with neither a unit nor a log waits this long to be found.
_SCAN_INTERVAL = 10.0


def follow(watch: Watch) -> None:
    watch.programs.scan()
    refreshed = time.monotonic()
    problem = _visibility_problem(watch)
    watch.status(SOURCE, Reach.UNREADABLE if problem else Reach.WATCHING, problem)
    with changes(watch) as changed:
        runs = _active_runs(watch)
        while True:
            processes = watch.programs.processes()
            pids = [process.pid for process in processes]
            if not changed.wait([units.ACTIVE], min(_SCAN_INTERVAL, watch.period), pids):
                return
            if not changed.saw_nothing:
                runs_before, runs = runs, _active_runs(watch)
                if runs_before - runs or not all(process.alive for process in processes):
                    watch.wake_journal()  # for its last lines
            due = time.monotonic() - refreshed >= watch.period
            watch.programs.scan(thorough=due)
            if due:
                watch.inventory.refresh()
                refreshed = time.monotonic()


def _active_runs(watch: Watch) -> set[str]:
    names = set(watch.host.names(units.ACTIVE))
    active = (unit for unit in watch.programs.units if f"invocation:{unit}" in names)
    return {units.invocation(watch.host, unit) for unit in active}


def _visibility_problem(watch: Watch) -> str:
    """Returns why other processes cannot be inspected, or ""."""
    if watch.host.base != "/" and procfs.read(1, "mountinfo") == procfs.read("self", "mountinfo"):
        return "the host's processes are not visible; run the container with --pid host"
    if os.geteuid():
        return "the environment and root of other users' processes; run nodeprobe as root"
    return ""
