"""Follows the log at one path through rotation, truncation and deletion."""

import os
import time
from collections.abc import Iterator

from nodeprobe.sources.file_root import Root
from nodeprobe.sources.limits import BACKLOG_LINES, BACKLOG_SECONDS, RUN_END_LINES
from nodeprobe.sources.log_file import OpenLog
from nodeprobe.sources.rotated import RotatedCopies

UNFINISHED_SECONDS = 2.0  # how long a line may lack its newline before it is emitted anyway
_MAX_OLD_FILES = 4
_MAX_SEARCHES = 4


class Tail:
    """A writer keeps using a renamed file until it is told to reopen, so that is followed too."""

    def __init__(self, root: Root, path: str) -> None:
        self.path = path
        self.written = 0.0  # wall clock
        self._root = root
        self._files: list[OpenLog] = []  # oldest first; the last was at the path
        self._copies = RotatedCopies()

    @property
    def unfinished(self) -> bool:
        return any(file.buffer.pending for file in self._files)

    @property
    def descriptors(self) -> list[int]:
        """Of its open files, which may have other names by now, or none."""
        return [file.descriptor for file in self._files]

    def backlog(self, final: bool = False) -> list[str]:
        """Opens the log and returns its last lines. `final`: no read follows. Raises OSError."""
        self.close()
        self._files = [current := OpenLog(self._root.open(self.path))]
        if before := self._copies.begin(current):
            # Just after a rotation, that file has the last lines, and may still have the writer.
            if _is_recent(before) or not current.status.st_size:
                self._files.insert(0, before)
            else:
                before.close()
        last = current if current.status.st_size else self._files[0]
        self.written = last.status.st_mtime
        room = BACKLOG_LINES if _is_recent(last) else RUN_END_LINES
        lines: list[str] = []
        for file in reversed(self._files):
            finished = file is not last or final or time.time() - self.written >= UNFINISHED_SECONDS
            found, whole = file.last_lines(room, finished)
            lines, room = found + lines, room - len(found) if whole else 0
        return lines

    def read(self) -> Iterator[list[str]]:
        """Yields batches of new lines. Raises OSError if the file is missing or unreadable."""
        before, failure = self._files[-1:], None
        try:
            current = self._current()
        except OSError as error:
            current, failure = None, error
        # A script may copy the log over an older file, and then truncate the log.
        for file in [file for file in self._files[:-1] if current and file.became_copy_of(current)]:
            self._files.remove(file)
            file.close()
        older = [file for file in self._files if file is not current]
        for file in older:
            file.refresh()
        finished = [file for file in older if file.is_abandoned()]
        # Newest first: what a writer put in an old file before it moved on is then read first.
        for file in reversed(self._files):
            file.refresh()
        for file in older:
            yield from self._read_file(file, file.was_truncated())
            if file in finished or (current and current.offset < current.status.st_size):
                yield file.buffer.flush()
        truncated = current if current and current.was_truncated() else None
        # A file that was empty shows no sign of a truncation.
        if [current] != before or truncated or not (current and current.mark):
            yield from self._read_copies(current, truncated)
        if current:
            yield from self._read_file(current, bool(truncated))
        self._close_old_files(finished)
        if failure:
            raise failure

    def flush(self) -> list[str]:
        return [line for file in self._files for line in file.buffer.flush()]

    def head(self, size: int) -> str:
        data = next(filter(None, map(OpenLog.first_bytes, self._files)), b"")
        return data[:size].decode(errors="replace")

    def close(self) -> None:
        while self._files:
            self._files.pop().close()

    def _current(self) -> OpenLog:
        """Returns the file that is at the path now, and puts it last. Raises OSError."""
        at_path = self._root.stat(self.path)
        for file in self._files:
            # It may be an older one: kubelet undoes a rotation that fails.
            if at_path and os.path.samestat(at_path, file.status):
                self._files.remove(file)
                break
        else:
            file = OpenLog(self._root.open(self.path))
        self._files.append(file)
        return file

    def _read_file(self, file: OpenLog, truncated: bool) -> Iterator[list[str]]:
        if truncated:
            yield file.buffer.flush()
            file.rewind()
        for lines in file.read():
            self.written = file.status.st_mtime
            yield lines
        if file.buffer.pending and file.idle >= UNFINISHED_SECONDS:
            yield file.buffer.flush()

    def _read_copies(
        self, current: OpenLog | None, truncated: OpenLog | None
    ) -> Iterator[list[str]]:
        """Searches until nothing is found, since the log may be rotated again meanwhile."""
        for _ in range(_MAX_SEARCHES):
            found = None
            for found in self._copies.unread(self._files, current, truncated):
                if isinstance(found, OpenLog):
                    self._files.insert(len(self._files) - bool(current), found)
                    yield from self._read_file(found, truncated=False)
                    yield found.buffer.flush()
                elif found:
                    self.written = time.time()
                    yield found
            if found is None:
                return
            truncated = None

    def _close_old_files(self, finished: list[OpenLog]) -> None:
        """While it is open, a deleted file keeps its space on the disk."""
        # The writer holds one of the last two, or else most likely the one that it wrote last.
        others = [file for file in self._files[:-2] if file not in finished]
        others.sort(key=lambda file: (bool(file.mark), file.status.st_mtime))
        for file in finished + others[:-_MAX_OLD_FILES]:
            self._copies.note_read(file.head)
            self._files.remove(file)
            file.close()


def _is_recent(file: OpenLog) -> bool:
    return time.time() - file.status.st_mtime < BACKLOG_SECONDS
