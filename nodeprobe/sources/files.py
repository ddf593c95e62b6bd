"""The source for log files: those in [[log]], and those that components are known to write."""

import posixpath
import time
from collections.abc import Iterable

from nodeprobe.components.cloud_init import CLOUD_INIT, OUTPUT_LOG
from nodeprobe.components.table import COMPONENTS
from nodeprobe.errors import why_unreadable
from nodeprobe.logs.shared_prefix import FollowedPrefix
from nodeprobe.model.observations import Lines, Reach
from nodeprobe.sources import host, installer
from nodeprobe.sources.cloud_init import output, status
from nodeprobe.sources.inotify import MAX_SLEEP, changes
from nodeprobe.sources.limits import BACKLOG_SECONDS
from nodeprobe.sources.tail import UNFINISHED_SECONDS, Tail
from nodeprobe.sources.watch import Watch

SOURCE = "files"
_ROTATION_SECONDS = 2.0  # how long a file may be missing during rotation
_MIN_SEARCH_INTERVAL = 0.2  # between searches for the process that writes a file


class _Log:
    def __init__(self, watch: Watch, path: str, component: str, configured: bool) -> None:
        self.tail = Tail(watch.host, path)
        self.component = component
        self.found = False
        self._missing_since: float | None = None
        self._rotating = False
        self._watch = watch
        self._configured = configured
        self._searched = 0.0
        self._prefix = FollowedPrefix()

    @property
    def needs_polling(self) -> bool:
        """True if a timeout is running, for a rotation or for an unfinished line."""
        return self._rotating or self.tail.unfinished

    def read(self) -> None:
        name = f"{SOURCE}:{self.tail.path}"
        self._rotating = False
        try:
            if self.found:
                for lines in self.tail.read():
                    self._send(lines, backlog=False)
            else:
                self._send(self.tail.backlog(final=not self._watch.follow), backlog=True)
        except OSError as error:
            self._report_unreadable(name, error)
        else:
            self.found, self._missing_since = True, None
            self._watch.status(name, Reach.WATCHING, components=self._components())

    def _components(self) -> list[str]:
        return [self.component]

    def _report_unreadable(self, name: str, error: OSError) -> None:
        absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        if absent and self.found:
            self._missing_since = self._missing_since or time.monotonic()
            self._rotating = time.monotonic() - self._missing_since < _ROTATION_SECONDS
            if self._rotating:
                return
        if self._configured or not absent:
            self._watch.status(name, Reach.UNREADABLE, why_unreadable(error), self._components())
        elif self.found:  # its component has been uninstalled
            self._watch.status(name, Reach.ABSENT)

    def _send(self, lines: list[str], backlog: bool) -> None:
        if lines:
            if self._configured:  # the components' own files have no prefix
                lines = self._prefix.remove(lines)
            self._watch.emit(
                Lines(self.component, self._current_run(), lines, backlog, self.tail.written)
            )

    def _current_run(self) -> str:
        programs = self._watch.programs
        due = time.monotonic() - self._searched >= _MIN_SEARCH_INTERVAL
        recent = time.time() - self.tail.written < BACKLOG_SECONDS
        if recent and due and not programs.has_process(self.component):
            programs.note_logging(self.component)
            self._searched = time.monotonic()
        state = self._watch.inventory.current(self.component)
        return state.run if state else self.tail.path


class _CloudInitLog(_Log):
    def __init__(self, watch: Watch) -> None:
        super().__init__(watch, OUTPUT_LOG, CLOUD_INIT.name, configured=False)
        self._sorter = output.OutputSorter(watch.host)

    def _components(self) -> list[str]:
        return []  # once it is installed, an agent's log is the journal

    def _send(self, lines: list[str], backlog: bool) -> None:
        found = self._sorter.feed(output.this_boot(lines))
        if found:
            self._watch.report_host(host.describe)  # first, for the secrets in the user data
        if of_rancher := found.pop(installer.COMPONENT, None):
            self._send_ranchers(of_rancher, backlog)
        if found and status.has_run(self._watch.host, OUTPUT_LOG):
            for component, texts in found.items():
                self._watch.emit(Lines(component, installer.RUN, texts, backlog, self.tail.written))

    def _send_ranchers(self, lines: list[str], backlog: bool) -> None:
        written, component = self.tail.written, installer.COMPONENT
        self._watch.programs.note_installer(None if self._sorter.rancher.finished else written)
        state = self._watch.inventory.current(component)
        # Skip the backlog of an installer that has finished, even if it holds errors.
        if not backlog or (state and state.run == installer.RUN):
            self._watch.emit(Lines(component, installer.RUN, lines, backlog, written))


def follow(watch: Watch) -> None:
    logs = {log.path: _Log(watch, log.path, log.component, True) for log in watch.config.logs}
    logs.setdefault(OUTPUT_LOG, _CloudInitLog(watch))
    status_folder = _modified(watch, status.DATA)
    polled: set[str] = set()
    try:
        with changes(watch) as changed:
            watch.on_data_dir = changed.wake
            while True:
                if not changed.written:
                    _add_known_logs(watch, logs)
                    paths = [*logs, *map(posixpath.dirname, logs), status.DATA]
                due = changed.written and changed.written | polled
                read = [path for path in logs if not due or path in due]
                for path in read:
                    logs[path].read()
                if not changed.written:
                    _report(watch, logs.values())
                    if (modified := _modified(watch, status.DATA)) != status_folder:
                        status_folder = modified
                        watch.report_host(host.describe)
                polled = {path for path in read if logs[path].needs_polling}
                files = {n: path for path, log in logs.items() for n in log.tail.descriptors}
                timeout = UNFINISHED_SECONDS if polled else MAX_SLEEP
                if not changed.wait(paths, timeout, files=files):
                    return
    finally:
        for log in logs.values():
            log.tail.close()


def _modified(watch: Watch, path: str) -> int:
    return getattr(watch.host.stat(path), "st_mtime_ns", 0)


def _add_known_logs(watch: Watch, logs: dict[str, _Log]) -> None:
    """Logs in a former data folder stay: they are written until the distribution restarts."""
    data_dirs = watch.programs.data_dirs()
    for component in COMPONENTS.values():
        for name, writer in component.log_files.items():
            path = posixpath.join(data_dirs.get(component.name, "/"), name)
            if path not in logs:
                logs[path] = _Log(watch, path, writer, configured=False)


def _report(watch: Watch, logs: Iterable[_Log]) -> None:
    if missing := host.missing_mount(watch.host, "/var/log"):
        watch.status(SOURCE, Reach.UNREADABLE, missing)
    else:
        watch.status(SOURCE, Reach.WATCHING if any(log.found for log in logs) else Reach.ABSENT)
