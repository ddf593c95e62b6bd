"""Finds the host's journal files."""

import os
import posixpath

from nodeprobe.errors import why_unreadable
from nodeprobe.model.observations import Reach
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.host import missing_mount

_TOP_FOLDERS = ("/run/log/journal", "/var/log/journal")
_MACHINE_ID_LENGTH = 32  # other folders hold a namespace's entries, or another machine's


def folders(host: Root) -> list[str]:
    """Returns the folders in which a journal file, or a folder of them, may appear."""
    return [*_TOP_FOLDERS, *_machine_folders(host)]


def paths(host: Root) -> list[str]:
    found = (host.paths(folder, ".journal", ".journal~") for folder in _machine_folders(host))
    return [path for each in found for path in each]


def archives(host: Root) -> set[str]:
    return set(filter(is_archive, paths(host)))


def is_archive(path: str) -> bool:
    """True for a file that journald has rotated, and no longer writes."""
    return "@" in posixpath.basename(path)


def problem(host: Root) -> tuple[Reach, str] | None:
    """Returns why no system journal can be opened, or None if one can."""
    denied = None
    for folder in _machine_folders(host):
        try:
            os.close(host.open(f"{folder}/system.journal"))
            return None
        except PermissionError as error:
            denied = error
        except OSError:
            continue
    if denied:
        return Reach.UNREADABLE, f"{why_unreadable(denied)}, or in the group systemd-journal"
    if missing := missing_mount(host, "/run", "/var/log"):
        return Reach.UNREADABLE, missing
    return Reach.ABSENT, ""


def boot_match() -> list[str]:
    """Returns the match for this boot's entries, or [] if the boot's id is unknown."""
    boot = Root().text("/proc/sys/kernel/random/boot_id").strip().replace("-", "")
    return [f"_BOOT_ID={boot}"] if boot else []


def _machine_folders(host: Root) -> list[str]:
    found = (folder for top in _TOP_FOLDERS for folder in host.paths(top))
    return [each for each in found if len(posixpath.basename(each)) == _MACHINE_ID_LENGTH]
