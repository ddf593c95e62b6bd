"""Finds the components that run on the host itself, from processes, units and the journal."""

import posixpath
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from nodeprobe.components.component import ProcessMatch, Trait
from nodeprobe.components.table import COMPONENTS, UNITS, has_trait, names_with
from nodeprobe.model.component_state import RunState, run_precedence
from nodeprobe.sources import executables, installer, procfs
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.inventory import Inventory
from nodeprobe.sources.launch import Launch, Process, of_process
from nodeprobe.sources.limits import MAX_FAILURE_AGE
from nodeprobe.sources.settings import units
from nodeprobe.sources.unit_owners import UnitOwners

SOURCE = "processes"
_PROCESSES = {
    **{each.name: each.process for each in COMPONENTS.values() if each.process},
    installer.RUN: installer.PROCESS,
}
_BY_PROCESS_NAME = {name: kind for kind, match in _PROCESSES.items() for name in match.names}
_OTHER_COMMANDS = {
    "--version",
    "--help",
    "-h",
    "config",
    "kubectl",
    "crictl",
    "ctr",
    "etcd-snapshot",
}
_NEW_SECONDS = 2  # a new process may not yet have its final name
_RESPAWN_SECONDS = 600  # how long a process without a unit may be gone and still count as down


@dataclass(frozen=True, slots=True)
class UnitActivity:
    """A unit's latest state according to the journal."""

    unit: str
    run: str
    run_state: RunState
    started: float | None
    failed: float | None = None


class HostPrograms:
    """Tracks the components that run on the host, and reports them to the inventory."""

    def __init__(self, host: Root, inventory: Inventory, on_new_unit: Callable[[], None]) -> None:
        self._host = host
        self._owners = UnitOwners(host)
        self._on_new_unit = on_new_unit
        self._inventory = inventory
        self._lock = threading.RLock()
        self._first_seen: dict[int, float] = {}
        self._scanned = 0.0
        self._processes: dict[int, Launch] = {}
        self._last_alive: dict[str, tuple[Launch, float]] = {}
        self._activity: dict[str, UnitActivity] = {}
        self._logging: set[str] = set()
        self._journal_read = False
        self._installer_logged: float | None = None

    @property
    def units(self) -> Mapping[str, str]:
        """The component of each unit: those with the usual names, and any found since."""
        return self._owners.known

    def scan(self, thorough: bool = True) -> None:
        """Reports the processes. Unless `thorough`, checks only new ones and reports changes."""
        with self._lock:
            if self._find_processes(thorough) or thorough:
                self._report()

    def note_activity(self, *activities: UnitActivity) -> None:
        """Records unit states. The first call, even with none, marks the journal as read."""
        with self._lock:
            self._activity |= {activity.unit: activity for activity in activities}
            self._journal_read = True
            self._find_processes(thorough=False)
            self._report()

    def note_logging(self, component: str) -> None:
        """Records that a component writes its log, so it counts even if no process is found."""
        with self._lock:
            changed = component not in self._logging
            self._logging.add(component)
            self.scan(thorough=changed)

    def note_installer(self, logged: float | None) -> None:
        """Records when the installer last logged; None once it has finished."""
        with self._lock:
            changed = (self._installer_logged is None) != (logged is None)
            self._installer_logged = logged
            self.scan(thorough=changed)

    def data_dirs(self) -> dict[str, str]:
        """Returns each distribution's data folder, also before the journal has shown its unit."""
        found = {}
        with self._lock:
            self.scan(thorough=False)
            for name in names_with(Trait.DISTRIBUTION):
                state = self._inventory.current(name)
                if not state and (unit := self._installed_unit(name)):
                    launch = Launch(name, unit, RunState.STOPPED, SOURCE, unit=unit)
                    state = self._inventory.describe(launch)
                folder = state.data_dir if state else COMPONENTS[name].usual.data_dir
                found[name] = posixpath.normpath(posixpath.join("/", folder))
        return found

    def processes(self) -> list[Process]:
        return [launch.process for launch in self._processes.values() if launch.process]

    def has_process(self, component: str) -> bool:
        """A quick test, for each log line. A scan finds a zombie, or a reused id."""
        launch = self._last_alive.get(component, (None, 0))[0]
        return bool(launch and launch.process and procfs.exists(launch.process.pid))

    def _find_processes(self, thorough: bool) -> bool:
        before, units_before = self._processes, self.units
        self._owners.search(thorough)
        known = {pid: one for pid, one in before.items() if one.process and one.process.alive}
        now = time.monotonic()
        self._first_seen = {pid: self._first_seen.get(pid, now) for pid in procfs.pids()}
        for pid, first_seen in self._first_seen.items():
            new = self._scanned - first_seen < _NEW_SECONDS
            if (new or thorough) and pid not in known and (launch := _recognise(pid)):
                known[pid] = launch
        known = {pid: self._with_unit(pid, launch) for pid, launch in known.items()}
        self._scanned, self._processes = now, known
        if self.units != units_before:
            self._on_new_unit()
        return known != before or self.units != units_before

    def _with_unit(self, pid: int, launch: Launch) -> Launch:
        """Returns the launch with its unit, and with the run id that the journal uses."""
        if launch.unit or launch.run == installer.RUN or not launch.process:
            return launch
        if not self._owners.runs(unit := procfs.unit(pid), launch.component, launch.process):
            return launch
        return replace(launch, unit=unit, run=units.invocation(self._host, unit) or launch.run)

    def _report(self) -> None:
        for component in dict.fromkeys(UNITS.values()):
            if launch := self._running(component) or self._not_running(component):
                self._inventory.report(launch)
            else:
                self._inventory.forget(component, SOURCE)
        process = next((p for p in self._processes.values() if p.run == installer.RUN), None)
        if launch := installer.launch(self._host, process, self._installer_logged, SOURCE):
            self._inventory.report(launch, installer.RUN)
        else:
            self._inventory.forget(installer.COMPONENT, SOURCE, installer.RUN)

    def _running(self, component: str) -> Launch | None:
        found = [
            (self._parent(launch), launch)
            for launch in self._processes.values()
            if launch.component == component and launch.run != installer.RUN
        ]
        if not found:
            return None
        # Prefer the cluster's containerd to Docker's, and the oldest process to its forks.
        parent, launch = min(found, key=lambda pair: (not pair[0], pair[1].started or 0))
        if parent:
            unit = parent.unit or self._installed_unit(parent.component)
            launch = replace(launch, unit=unit, supervisor=parent.component)
        elif not launch.unit:
            launch = replace(launch, unit=self._installed_unit(component))
        self._last_alive[component] = (launch, time.monotonic())
        activity = self._activity.get(launch.unit)
        if activity and activity.run == launch.run and not parent:
            return replace(launch, run_state=activity.run_state)
        return launch

    def _parent(self, launch: Launch) -> Launch | None:
        parent = self._processes.get(procfs.parent(launch.process.pid)) if launch.process else None
        if not parent or parent.component == launch.component:
            return None
        return parent if has_trait(parent.component, Trait.DISTRIBUTION) else None

    def _not_running(self, component: str) -> Launch | None:
        last, seen = self._last_alive.get(component, (None, 0.0))
        if last and last.process:
            last, seen = replace(last, process=None), time.monotonic()
            self._last_alive[component] = (last, seen)
        activities = [one for unit, one in self._activity.items() if self.units[unit] == component]
        unit = self._installed_unit(component)
        enabled = units.enabled_since(self._host, unit) if unit and self._journal_read else None
        if activities:
            launch = self._of_activity(component, activities, last)
            # Of RKE2's two units, the one that was stopped may have given way to the other.
            if not enabled or launch.run_state is not RunState.STOPPED:
                return launch
            if units.is_enabled(self._host, launch.unit):
                return launch
            if activity := self._activity.get(unit):
                return self._of_activity(component, [activity], last)
        has_run = component in self._logging or component in self._last_alive
        if unit and (has_run or enabled):
            run = units.invocation(self._host, unit) or (last.run if last else unit)
            down = has_run or time.time() - (enabled or 0) < MAX_FAILURE_AGE
            run_state = RunState.DOWN if down else RunState.STOPPED
            return Launch(component, run, run_state, SOURCE, unit=unit)
        if not last:
            return None
        expected = time.monotonic() - seen < _RESPAWN_SECONDS and not self._was_stopped(last.unit)
        return replace(last, run_state=RunState.DOWN if expected else RunState.STOPPED)

    def _of_activity(
        self, component: str, known: list[UnitActivity], last: Launch | None
    ) -> Launch:
        latest = max(known, key=lambda one: run_precedence(one.run_state, one.started))
        failed_long_ago = (
            latest.failed is not None and time.time() - latest.failed > MAX_FAILURE_AGE
        )
        run_state = RunState.STOPPED if failed_long_ago else latest.run_state
        launch = Launch(component, latest.run, run_state, SOURCE, latest.started)
        if units.unit_file(self._host, latest.unit):
            return replace(launch, unit=latest.unit)
        if last:
            return replace(last, run=latest.run, run_state=run_state)
        return replace(launch, unread=(f"{component}'s settings: no process, and no unit file",))

    def _was_stopped(self, unit: str) -> bool:
        return unit in self._activity and self._activity[unit].run_state is RunState.STOPPED

    def _installed_unit(self, component: str) -> str:
        """Returns the component's unit. RKE2 installs two, so prefer the active or enabled one."""
        host = self._host
        names = [u for u, c in self.units.items() if c == component and units.unit_file(host, u)]
        return max(
            names,
            key=lambda unit: (bool(units.invocation(host, unit)), units.is_enabled(host, unit)),
            default="",
        )


def _recognise(pid: int) -> Launch | None:
    """Returns the launch of the component that the process runs, if any."""
    kind = _BY_PROCESS_NAME.get(procfs.name(pid))
    if not kind:
        return None
    if kind == installer.RUN and not installer.is_command(procfs.read(pid, "cmdline")):
        return None
    process = Process.of(pid)
    verified = procfs.belongs_to_host(pid) and executables.runs(pid, _PROCESSES[kind].executable)
    launch = of_process(kind, process, SOURCE) if process and verified else None
    if not launch or not _is_daemon(launch, _PROCESSES[kind]):
        return None
    if kind == installer.RUN:
        return replace(launch, component=installer.COMPONENT, run=installer.RUN)
    return launch


def _is_daemon(launch: Launch, match: ProcessMatch) -> bool:
    """False for short-lived commands of the same program, such as `k3s kubectl`."""
    if not match.commands:
        return _OTHER_COMMANDS.isdisjoint(launch.arguments[1:2])
    words = (argument for argument in launch.arguments[1:] if not argument.startswith("-"))
    return next(words, "") in match.commands
