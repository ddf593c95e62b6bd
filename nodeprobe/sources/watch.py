"""The state that sources share: configuration, output callback, stop event and inventory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from nodeprobe.model.component_state import ComponentState
from nodeprobe.model.config import Config
from nodeprobe.model.host import Host
from nodeprobe.model.observations import Observation, Reach, SourceStatus
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.host_programs import HostPrograms
from nodeprobe.sources.inventory import Inventory

_MIN_PERIOD, _MAX_PERIOD = 0.25, 60.0  # between two readings of the settings


class Watch:
    def __init__(
        self,
        config: Config,
        emit: Callable[[Observation], None],
        stop: threading.Event,
        follow: bool,
    ) -> None:
        self.config = config
        self.emit = emit
        self.stop = stop
        self.follow = follow
        self.period = min(max(config.interval, _MIN_PERIOD), _MAX_PERIOD)
        self.host = Root(str(config.host_root))
        self.inventory = Inventory(config, self._emit_state)
        self.on_data_dir: Callable[[], None] = lambda: None
        self._data_dirs: dict[str, str] = {}  # as last emitted
        self.wake_journal: Callable[[], None] = lambda: None
        self.programs = HostPrograms(self.host, self.inventory, lambda: self.wake_journal())
        self._host_sent: Host | None = None
        self._host_lock = threading.Lock()
        self._statuses: dict[str, SourceStatus] = {}
        self._interrupts: list[Callable[[], object]] = []
        self._has_waiter = False
        self._lock = threading.Lock()

    def _emit_state(self, state: ComponentState) -> None:
        self.emit(state)
        if state.data_dir != self._data_dirs.get(state.component, ""):
            self._data_dirs[state.component] = state.data_dir
            self.on_data_dir()

    def status(
        self, source: str, reach: Reach, detail: str = "", components: Iterable[str] = ()
    ) -> None:
        """Emits a source's status if it has changed."""
        status = SourceStatus(source, reach, detail, tuple(sorted(set(components))))
        if status != self._statuses.get(source):
            self._statuses[source] = status
            self.emit(status)

    def report_host(self, describe: Callable[[Config, Iterable[str]], Host]) -> None:
        with self._host_lock:  # keeps readings in order
            host = describe(self.config, self.programs.data_dirs().values())
            if (essentials := host.essentials) != self._host_sent:
                self._host_sent = essentials
                self.emit(host)

    def keep_running_after(self, after: float = 0) -> bool:
        """Waits `after` seconds. Returns True if the source should keep running."""
        return self.follow and not (self.stop.wait(after) if after > 0 else self.stop.is_set())

    @contextmanager
    def interruptible(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Calls `interrupt` on shutdown, so that a source can block without a timeout."""
        with self._lock:
            if not self._has_waiter and self.follow:
                threading.Thread(target=self._interrupt, name="stop", daemon=True).start()
                self._has_waiter = True
            self._interrupts.append(interrupt)
        try:
            if self.stop.is_set():
                interrupt()
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)

    def _interrupt(self) -> None:
        self.stop.wait()
        with self._lock:
            for interrupt in self._interrupts:
                with suppress(OSError):
                    interrupt()
