"""Facts about the machine that belong to no component."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from ipaddress import ip_network
from typing import NamedTuple, Self

from nodeprobe.formats.urls import address_of
from nodeprobe.model.environment import EnvFile, NetworkView

NAT_ADDRESS = "10.0.2.15"  # of every guest, under VirtualBox's NAT and QEMU's user networking


class Cloud(StrEnum):
    OPENSTACK = "openstack"
    AWS = "aws"
    AZURE = "azure"
    GCE = "gce"
    VSPHERE = "vsphere"
    VIRTUALBOX = "virtualbox"


@dataclass(frozen=True, slots=True)
class Disk:
    path: str
    free_bytes: int
    total_bytes: int
    free_inodes: int | None
    total_inodes: int = 0

    @property
    def is_far_from_full(self) -> bool:
        """True if no check or recovery depends on just how much is free."""
        has_inodes = self.free_inodes is None or self.free_inodes >= 1000 + self.total_inodes / 5
        return has_inodes and self.free_bytes >= self.total_bytes / 5


@dataclass(frozen=True, slots=True)
class UserData:
    """What cloud-init has made of this instance's user data."""

    joins: bool = False  # it holds a join command
    running: bool = False
    failed: bool = False
    finished: float | None = None  # wall clock
    failed_module: str = ""  # cloud-init's name for the first part that failed
    not_installed: str = ""  # a component that is absent, though its install script was to run
    ignored: str = ""  # why cloud-init cannot have run it, as a clause that follows "it"


@dataclass(frozen=True, slots=True)
class Identity:
    """What tells one VM from another. Each id is hashed, and empty if it cannot be read."""

    machine_id: str
    uuid: str
    macs: tuple[str, ...]
    booted: float  # wall clock


@dataclass(frozen=True, slots=True)
class Clone:
    """This disk has run in another VM: it was cloned, moved or restored."""

    changed: str  # the id that differs
    since: float  # wall clock: the first boot in this VM
    same_machine_id: bool


class Source(NamedTuple):
    """The address that this machine sends from, to one range."""

    network: str
    address: str


@dataclass(frozen=True, slots=True)
class Host:
    """Facts about the machine that belong to no component."""

    name: str
    view: NetworkView = NetworkView()
    addresses: tuple[str, ...] = ()
    cloud: Cloud | None = None  # by DMI
    instance_uuid: str = ""  # by DMI
    config_drive: bool = False
    proxy_files: tuple[EnvFile, ...] = ()  # every place on the node that sets a proxy
    swap_devices: tuple[str, ...] = ()
    disks: tuple[Disk, ...] = ()
    user_data: UserData | None = None  # None: no cloud-init, or it has not started
    clone: Clone | None = None  # by the saved state
    secrets: tuple[str, ...] = field(default=(), repr=False)
    address: str = ""  # the one that a person would use for it
    sources: tuple[Source, ...] = ()  # the narrowest range first

    @property
    def essentials(self) -> Self:
        """To compare: without the free space of disks that have plenty, which always drifts."""
        disks = (
            replace(disk, free_bytes=disk.total_bytes, free_inodes=None)
            if disk.is_far_from_full
            else disk
            for disk in self.disks
        )
        return replace(self, disks=tuple(disks))

    def source_for(self, destination: str) -> str:
        """Empty if there is no route to that address, or the routes are not known."""
        goal = address_of(destination)
        return next((s.address for s in self.sources if goal and goal in ip_network(s.network)), "")
