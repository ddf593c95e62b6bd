"""status.json: the daemon's present view, for `nodeprobe status`.

A full disk is one of the faults to be shown, and a writer may hang or fail. So until the file has
been written, the daemon keeps it in memory, where `status` finds it among its descriptors.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nodeprobe.state import files
from nodeprobe.state.records import StatusRecord

NAME = "status.json"
HEARTBEAT = 75.0  # it is written at least this often; the usual probe round comes sooner
STALE = 180.0
_MFD_CLOEXEC = 1


class Publisher:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._memory_name = ""
        self._held = b""
        self._descriptor: int | None = None
        self._lock = threading.Lock()
        with suppress(OSError):
            self._memory_name = _memory_name(folder)

    def hold(self, data: bytes) -> None:
        """Shows it from memory until it has been written. Does not touch the disk."""
        with self._lock:
            previous, self._descriptor, self._held = self._descriptor, None, data
            with suppress(OSError):
                self._descriptor = _memory_file(self._memory_name)
                os.write(self._descriptor, data)
            if previous is not None:
                os.close(previous)

    def write(self, data: bytes) -> None:
        """Raises OSError."""
        if (name := _memory_name(self._folder)) != self._memory_name:  # the folder is a new one
            self._memory_name = name
            self.hold(self._held)
        try:
            files.write(self._folder / NAME, data, durable=False)
        except Exception:
            with suppress(OSError):  # from another PID namespace, only the old file would be found
                (self._folder / NAME).unlink()
            raise
        with self._lock:
            if data is self._held and self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None


def read(folder: Path, pid: int | None) -> StatusRecord | None:
    """The newest that can be found. `pid` is the daemon's, if it is known."""
    found = []
    for path in (folder / NAME, *(_in_memory(folder, pid) if pid else ())):
        with suppress(OSError, ValueError):
            found.append(files.read(StatusRecord, path))
    return found[-1] if found else None


def _memory_file(name: str) -> int:
    """A Python built for old systems, as the packages' is, has no os.memfd_create."""
    descriptor: int = _libc().memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "no file can be made in memory")
    return descriptor


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _memory_name(folder: Path) -> str:
    return f"nodeprobe-status-{folder.stat().st_ino}"


def _in_memory(folder: Path, pid: int) -> Iterator[Path]:
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if os.readlink(link).startswith(f"/memfd:{_memory_name(folder)} "):
                    yield link
