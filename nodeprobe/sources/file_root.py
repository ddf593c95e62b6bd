"""Reads files under a root folder. Symbolic links cannot lead out of it."""

import errno
import os
import posixpath
import stat
from collections.abc import Mapping
from dataclasses import dataclass

from nodeprobe.model.files import MAX_FILE

_READ_SIZE = 1 << 14
_MAX_LINKS = 40


class _Handle(int):
    """A descriptor that `with` closes. @contextmanager would double the cost of each look-up."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


@dataclass(frozen=True, slots=True)
class Root:
    base: str = "/"
    # For a container that has exited: only what it mounted from `base` is left to read.
    mounts: Mapping[str, str] | None = None

    @property
    def is_whole(self) -> bool:
        return self.mounts is None

    def open(self, path: str) -> int:
        """Returns a descriptor for a regular file. Devices and pipes are never opened."""
        with self._handle(path) as handle:
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise OSError(errno.EINVAL, "not a regular file")
            return os.open(_fd_path(handle), os.O_RDONLY | os.O_NONBLOCK)

    def read(self, path: str, limit: int = MAX_FILE) -> str:
        return self.read_bytes(path, limit).decode(errors="replace")

    def read_bytes(self, path: str, limit: int = MAX_FILE) -> bytes:
        descriptor, data = self.open(path), b""
        try:
            while len(data) <= limit and (block := os.read(descriptor, _READ_SIZE + len(data))):
                data += block
        finally:
            os.close(descriptor)
        if len(data) > limit:
            raise OSError(errno.EFBIG, f"larger than {limit >> 20} MiB")
        return data

    def text(self, path: str) -> str:
        """Returns the file's text, or "" if it cannot be read."""
        try:
            return self.read(path)
        except OSError:
            return ""

    def stat(self, path: str) -> os.stat_result | None:
        try:
            with self._handle(path) as handle:
                return os.fstat(handle)
        except OSError:
            return None

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def list_folder(self, folder: str) -> list[str]:
        with self._handle(folder) as handle:
            return sorted(os.listdir(_fd_path(handle)))

    def names(self, folder: str) -> list[str]:
        """Returns the folder's sorted entries, or [] if it cannot be listed."""
        try:
            return self.list_folder(folder)
        except OSError:
            return []

    def paths(self, folder: str, *suffixes: str) -> list[str]:
        return [f"{folder}/{name}" for name in self.names(folder) if name.endswith(suffixes or "")]

    def link(self, path: str) -> str:
        """Returns the target of a symbolic link, or "" for anything else."""
        folder, name = posixpath.split(path)
        try:
            with self._handle(folder) as handle:
                return os.readlink(name, dir_fd=handle)
        except (OSError, ValueError):
            return ""

    def link_time(self, path: str) -> float:
        """Returns when a symbolic link itself was made, or 0 if it is missing."""
        folder, name = posixpath.split(path)
        try:
            with self._handle(folder) as handle:
                return os.lstat(name, dir_fd=handle).st_mtime
        except (OSError, ValueError):
            return 0.0

    def locate(self, path: str) -> str:
        """Returns the path at which this process can open `path`, or "" if it is missing."""
        try:
            with self._handle(path) as handle:
                return os.readlink(_fd_path(handle))
        except OSError:
            return ""

    def _handle(self, path: str) -> _Handle:
        try:
            return _Handle(self._find(path))
        except ValueError:
            raise OSError(errno.EINVAL, "not a valid path") from None

    def _find(self, path: str) -> int:
        if path and self.mounts is None:
            return os.open(f"/{path}", os.O_PATH) if self.base == "/" else self._walk(path)
        host, path = Root(self.base), posixpath.normpath(path)
        for inside, outside in sorted((self.mounts or {}).items(), reverse=True):  # deepest first
            if path == inside.rstrip("/"):
                return host._find(outside)
            if path.startswith(inside.rstrip("/") + "/"):
                return Root(host.locate(outside))._walk(path.removeprefix(inside))
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))

    def _walk(self, path: str) -> int:
        """Opens one path part at a time, by descriptor, so that a swapped link cannot escape."""
        opened = [os.open(self.base, os.O_PATH | os.O_DIRECTORY)]
        remaining, links = path.split("/")[::-1], 0
        try:
            while remaining:
                name = remaining.pop()
                if name == ".." and len(opened) > 1:
                    os.close(opened.pop())
                if name in ("", ".", ".."):
                    continue
                opened.append(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=opened[-1]))
                if stat.S_ISLNK(os.fstat(opened[-1]).st_mode):
                    if (links := links + 1) > _MAX_LINKS:
                        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                    target = os.readlink("", dir_fd=opened[-1])
                    os.close(opened.pop())
                    while target.startswith("/") and len(opened) > 1:
                        os.close(opened.pop())
                    remaining += target.split("/")[::-1]
            return opened.pop()
        finally:
            for handle in opened:
                os.close(handle)


def _fd_path(handle: int) -> str:
    return f"/proc/self/fd/{handle}"
