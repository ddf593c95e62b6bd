"""Reads journal files in this process, through libsystemd's sd_journal."""

import ctypes
import errno
import functools
import os
from collections.abc import Callable, Collection, Container, Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

from nodeprobe.formats.lines import CUT
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.journal import entries, files
from nodeprobe.sources.journal.entries import MAX_MESSAGE, Entry

_UNKNOWN_FORMAT = (errno.EPROTONOSUPPORT, errno.EOPNOTSUPP)  # or unknown compression
_TOO_OLD = "libsystemd is too old for the journal's files"
_BATCH_ENTRIES = 500
_BATCH_BYTES = 1 << 18
_SENDER_FIELDS = ("_SYSTEMD_UNIT", "_SYSTEMD_INVOCATION_ID")
_SENDER_SECONDS = 0.1  # journald itself looks a process's unit up only once a second

_libc = ctypes.PyDLL(None)


class UnsupportedError(OSError):
    """libsystemd is missing, or older than the files."""


@functools.cache
def _library() -> ctypes.PyDLL:
    try:
        # PyDLL keeps the GIL: to hand it over would cost more than each of these calls does.
        return ctypes.PyDLL("libsystemd.so.0")
    except OSError:
        raise UnsupportedError("libsystemd is not installed") from None


def _checked(result: int) -> int:
    if -result in _UNKNOWN_FORMAT:
        raise UnsupportedError(_TOO_OLD)
    if result < 0:
        raise OSError(-result, f"cannot read the journal: {os.strerror(-result)}")
    return result


def _open(descriptors: Iterable[int]) -> ctypes.c_void_p:
    names = [f"/proc/self/fd/{each}".encode() for each in descriptors]
    handle, array = ctypes.c_void_p(), (ctypes.c_char_p * (len(names) + 1))(*names)
    _checked(_library().sd_journal_open_files(ctypes.byref(handle), array, 0))
    return handle


def _field_reader(handle: ctypes.c_void_p, known: Mapping[str, str]) -> Callable[[str], str]:
    """Returns a function for a field of the present entry. Most of a line's cost is in it."""
    get_data, names = _library().sd_journal_get_data, {n: n.encode() for n in entries.FIELDS}
    data: Any = ctypes.POINTER(ctypes.c_char)()
    size = ctypes.c_size_t()
    data_out, size_out = ctypes.byref(data), ctypes.byref(size)

    def field(name: str) -> str:
        if name in known:
            return known[name]
        if result := get_data(handle, names[name], data_out, size_out):
            if -result in _UNKNOWN_FORMAT:
                raise UnsupportedError(_TOO_OLD)
            return ""
        end = size.value
        text: str = data[len(name) + 1 : end if end < MAX_MESSAGE else MAX_MESSAGE].decode(
            "utf-8", "replace"
        )
        return text + CUT if end > MAX_MESSAGE else text

    return field


def _time_reader(handle: ctypes.c_void_p) -> Callable[[], float]:
    get_time, microseconds = _library().sd_journal_get_realtime_usec, ctypes.c_uint64()
    out = ctypes.byref(microseconds)

    def seconds() -> float:
        get_time(handle, out)
        return microseconds.value / 1e6

    return seconds


class OpenJournal:
    """This boot's entries in the given files. Those that are damaged or gone are left out."""

    def __init__(self, host: Root, paths: Iterable[str]) -> None:
        self._sd = _library()
        self._handle = ctypes.c_void_p()
        self._sizes: dict[int, int] = {}  # by descriptor
        self.paths: set[str] = set()  # of the files that are open
        self.entries_read = 0
        self.entries_skipped = 0
        self.has_unit_match = False
        try:
            for path in paths:
                self._add(host, path)
            self._handle = _open(self._sizes)
            self._sd.sd_journal_set_data_threshold(self._handle, ctypes.c_size_t(2 * MAX_MESSAGE))
            self._match(files.boot_match())
        except OSError:
            self.close()
            raise
        self._known: dict[str, str] = {}  # fields that need not be read, during a batch
        self._field = _field_reader(self._handle, self._known)
        self._seconds = _time_reader(self._handle)

    def _add(self, host: Root, path: str) -> None:
        descriptor = -1
        try:
            descriptor = host.open(path)
            self._sd.sd_journal_close(_open([descriptor]))  # one bad file would fail them all
        except OSError as error:
            if descriptor >= 0:
                os.close(descriptor)
            if isinstance(error, UnsupportedError) or error.errno in (errno.EMFILE, errno.ENOMEM):
                raise
        else:
            self._sizes[descriptor] = os.fstat(descriptor).st_size
            self.paths.add(path)

    def close(self) -> None:
        self._sd.sd_journal_close(self._handle)
        self._handle = ctypes.c_void_p()
        while self._sizes:
            os.close(self._sizes.popitem()[0])

    def is_unsafe(self) -> bool:
        """The files are mapped, so to read one that was truncated would end in SIGBUS.

        A vacuum deletes a file and then frees its blocks, which can do the same.
        """
        stats = {each: os.fstat(each) for each in self._sizes}
        before, self._sizes = self._sizes, {each: stat.st_size for each, stat in stats.items()}
        return any(stat.st_size < before[each] or not stat.st_nlink for each, stat in stats.items())

    def match_units(self, units: Collection[str]) -> None:
        """Each match maps a part of each file's index, which counts as this process's memory."""
        self._sd.sd_journal_add_conjunction(self._handle)
        for field in entries.UNIT_FIELDS:
            self._match(f"{field}={unit}" for unit in units)
            self._sd.sd_journal_add_disjunction(self._handle)
        self.has_unit_match = True

    def _match(self, matches: Iterable[str]) -> None:
        for match in matches:
            _checked(self._sd.sd_journal_add_match(self._handle, match.encode(), None))

    def seek(self, cursor: str) -> None:
        """Makes the cursor's entry, or the nearest, the next in either direction. "" is the end."""
        if cursor:
            _checked(self._sd.sd_journal_seek_cursor(self._handle, cursor.encode()))
        else:
            _checked(self._sd.sd_journal_seek_tail(self._handle))

    def seek_past(self, cursor: str) -> None:
        """Makes the entry after the cursor's the next. "" is the start."""
        if not cursor:
            _checked(self._sd.sd_journal_seek_head(self._handle))
            return
        self.seek(cursor)
        # Once /run is flushed to /var, only the time is left to seek by, and entries share times.
        first = None
        while self.step():
            if entries.is_same(self.cursor(), cursor):
                return
            if (first := first or self._seconds()) != self._seconds():
                break
        self.seek(cursor)

    def newest(self) -> str:
        """Returns the last entry's cursor, or "" if there is none."""
        self.seek("")
        return self.cursor() if self.step_back() else ""

    def step(self) -> bool:
        return bool(_checked(self._sd.sd_journal_next(self._handle)))

    def step_back(self) -> bool:
        return bool(_checked(self._sd.sd_journal_previous(self._handle)))

    def read_batch(self, units: Container[str], after: str) -> tuple[list[Entry], str]:
        """Returns the units' entries past `after`, where it stands, and the last cursor passed.

        That is "" at the end, and at a damaged entry, where libsystemd silently drops the file.
        """
        may_have_containers = self._has_field("CONTAINER_ID")
        if not may_have_containers:
            self._known["CONTAINER_ID"] = ""
        try:
            found, count = self._read_entries(units)
        finally:
            self._known.clear()
        cursor = self.cursor() if count else ""
        if not may_have_containers and self._has_field("CONTAINER_ID"):  # written meanwhile
            self.seek_past(after)
            return self.read_batch(units, after)
        self.entries_read += count
        self.entries_skipped += count - len(found)
        return found, cursor

    def _read_entries(self, units: Container[str]) -> tuple[list[Entry], int]:
        """Returns the units' entries, and how many were passed in all."""
        found, size, count, sender, since = [], 0, 0, "", 0.0
        step, handle = self._sd.sd_journal_next, self._handle
        parse, field, seconds = entries.parse, self._field, self._seconds
        while (result := step(handle)) > 0:
            count += 1
            now, pid = seconds(), field("_PID")
            if pid != sender or not 0 <= now - since < _SENDER_SECONDS:
                sender, since = pid, now
                self._note_sender(units)
            if entry := parse(field, units, now):
                found.append(entry)
                size += len(entry.message)
            if count == _BATCH_ENTRIES or size > _BATCH_BYTES:
                break
        if -result in _UNKNOWN_FORMAT:
            raise UnsupportedError(_TOO_OLD)
        return found, count

    def _note_sender(self, units: Container[str]) -> None:
        """Keeps a watched process's unit and run for the entries that it writes next."""
        for name in _SENDER_FIELDS:
            self._known.pop(name, None)
        unit, run = map(self._field, _SENDER_FIELDS)
        if unit in units and run:
            self._known.update(zip(_SENDER_FIELDS, (unit, run), strict=True))

    def _has_field(self, name: str) -> bool:
        """False if no entry in the files has it."""
        data, size = ctypes.c_void_p(), ctypes.c_size_t()
        _checked(self._sd.sd_journal_query_unique(self._handle, name.encode()))
        out = ctypes.byref(data), ctypes.byref(size)
        return bool(self._sd.sd_journal_enumerate_unique(self._handle, *out))

    def entry(self, units: Container[str]) -> Entry | None:
        return entries.parse(self._field, units, self._seconds())

    def cursor(self) -> str:
        """Returns the present entry's cursor, or "" if there is none."""
        text = ctypes.c_char_p()
        self._sd.sd_journal_get_cursor(self._handle, ctypes.byref(text))
        cursor = (text.value or b"").decode()
        _libc.free(text)
        return cursor


class Libsystemd:
    """Reads the backlog where there is no journalctl."""

    def __init__(self, host: Root) -> None:
        self._host = host

    def newest(self) -> str:
        with closing(OpenJournal(self._host, files.paths(self._host))) as journal:
            return journal.newest()

    def backwards(
        self, units: Collection[str], cursor: str
    ) -> Generator[tuple[str, Entry | None], None, None]:
        with closing(OpenJournal(self._host, files.paths(self._host))) as journal:
            journal.match_units(units)
            journal.seek(cursor)
            while journal.step_back():
                yield journal.cursor(), journal.entry(units)
