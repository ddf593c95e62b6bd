"""What a host check is given: the machine's files, and what is known of its components."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeprobe.checks.host.network import Network
from nodeprobe.components.component import Component, Trait
from nodeprobe.components.rke2_k3s import K3S, RKE2
from nodeprobe.components.settings.reader import SettingsReader
from nodeprobe.components.table import has_trait
from nodeprobe.formats import envfile
from nodeprobe.formats.unitfile import ADMIN_FOLDER, FOLDERS
from nodeprobe.model.component_state import NO_COMPONENT, ComponentState, RunState
from nodeprobe.model.config import Config
from nodeprobe.model.files import Files
from nodeprobe.model.host import Host

_PROGRAM_FOLDERS = (
    *("/usr/bin", "/usr/sbin", "/bin", "/sbin"),
    *("/usr/local/bin", "/usr/local/sbin", "/opt/bin", "/opt/rke2/bin"),
)
_SERVICE_CGROUPS = ("/sys/fs/cgroup/system.slice", "/sys/fs/cgroup/systemd/system.slice")


class Mount(NamedTuple):
    point: str
    options: tuple[str, ...]
    is_shared: bool = True


@dataclass(frozen=True)
class Machine:
    """Made anew for each round. A mounted image has nothing in /proc, /sys and /run."""

    files: Files
    host: Host
    states: Mapping[str, ComponentState] = field(default_factory=dict)  # none that was stopped
    faults: frozenset[str] = frozenset()  # the ids in the last diagnosis
    was_joined: bool = False
    is_template: bool = False
    is_well: bool = False  # it has joined, and has no fault

    component = NO_COMPONENT
    endpoint = ""

    @property
    def signature(self) -> tuple[object, ...]:
        return tuple((name, state.run, state.run_state) for name, state in self.states.items())

    @functools.cached_property
    def distribution(self) -> ComponentState | None:
        """RKE2, K3s or k0s. A template's is the one that is installed or configured."""
        if self.is_template:
            return next(filter(None, map(self._installed, (RKE2, K3S))), None)
        found = (s for name, s in self.states.items() if has_trait(name, Trait.DISTRIBUTION))
        return max(found, key=lambda state: state.run_state is RunState.RUNNING, default=None)

    def _installed(self, component: Component) -> ComponentState | None:
        name = component.name
        is_there = self.has_program(name) or self.files.exists(f"/etc/rancher/{name}")
        if not (is_there and component.read_settings):
            return None
        reader = SettingsReader(name, Config(), self.files, (), {})
        component.read_settings(reader)
        return ComponentState(
            *(name, "", RunState.STOPPED),
            data_dir=reader.data_dir,
            config_file=reader.config_file,
            options=reader.options,
        )

    @property
    def kubelet(self) -> ComponentState | None:
        """kubelet, or the distribution that has it built in."""
        return next((each for each in self.states.values() if each.kubelet), None)

    @functools.cached_property
    def fstab(self) -> list[list[str]]:
        """The fields of each entry: device, mount point, type, and any others that it gives."""
        rows = (line.split() for line in self.files.text("/etc/fstab").splitlines())
        return [row for row in rows if len(row) > 2 and not row[0].startswith("#")]

    @functools.cached_property
    def mounts(self) -> list[Mount]:
        """PID 1's, since nodeprobe's own are read-only. A template's are those of its next boot."""
        if self.is_template:
            entries = (row for row in self.fstab if len(row) > 3)
            return [Mount(_unescaped(row[1]), tuple(row[3].split(","))) for row in entries]
        rows = (line.split() for line in self.files.text("/proc/1/mountinfo").splitlines())
        return [_mount(row) for row in rows if len(row) > 7]

    @functools.cached_property
    def network(self) -> Network:
        return Network(self.files)

    @functools.cached_property
    def processes(self) -> dict[str, str]:
        """The folder in /proc of the first process of each name. Reading them all is slow."""
        folders = (path for path in self.files.paths("/proc") if path[6:].isdecimal())
        by_pid = sorted(folders, key=lambda path: -int(path[6:]))
        return {self.value(f"{path}/comm"): path for path in by_pid}

    def value(self, path: str) -> str:
        """The text of a one-line file; empty if it cannot be read."""
        return self.files.text(path).strip()

    def sysctl(self, name: str) -> str:
        return self.value("/proc/sys/" + name.replace(".", "/"))

    def has_program(self, name: str) -> bool:
        return any(self.files.exists(f"{folder}/{name}") for folder in _PROGRAM_FOLDERS)

    def variables(self, path: str) -> dict[str, str]:
        """Of a file of NAME=value lines."""
        return dict(envfile.assignments(self.files.text(path)))

    def has_pod(self, *names: str) -> bool:
        """Whether a pod whose name holds one of these has run here lately."""
        return any(name in path for path in self.files.paths("/var/log/pods") for name in names)

    def is_active(self, unit: str) -> bool:
        return any(self.files.exists(f"{folder}/{unit}") for folder in _SERVICE_CGROUPS)

    def is_enabled(self, unit: str) -> bool:
        """By any target or timer, at the next boot."""
        if self.files.link(f"{ADMIN_FOLDER}/{unit}") == "/dev/null":  # masked
            return False
        folders = self.files.paths(ADMIN_FOLDER, ".wants", ".requires")
        return any(self.files.link(f"{folder}/{unit}") for folder in folders)

    def runs(self, unit: str) -> bool:
        """Now, or for a template, in its clones."""
        return self.is_enabled(unit) if self.is_template else self.is_active(unit)

    def unit_text(self, unit: str) -> str:
        return next(filter(None, (self.files.text(f"{each}/{unit}") for each in FOLDERS)), "")


def _mount(row: list[str]) -> Mount:
    # The file system's own options come last, and say "ro" after a disk error.
    options = (*row[5].split(","), row[-1][:2])
    return Mount(_unescaped(row[4]), options, "shared:" in " ".join(row[6:]))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)
