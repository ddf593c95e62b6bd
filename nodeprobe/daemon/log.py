"""The daemon's log: notices and its own messages, to a structlog logger for each output."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING

from nodeprobe.daemon.worker import OnFailure, Worker, unsupervised
from nodeprobe.errors import failure_of_part, is_process_limit
from nodeprobe.model.notice import Notice
from nodeprobe.text.redact import Secrets, printable, shorten

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_MAX_QUEUED = 200  # for a standard output that nobody reads
_MAX_REMEMBERED = 500
_MAX_MESSAGE = 2000


class Priority(IntEnum):
    ERROR = logging.ERROR
    WARNING = logging.WARNING
    INFO = logging.INFO


class DaemonLog:
    """Each output has a worker, which keeps its entries in order and never blocks the loop."""

    def __init__(
        self, outputs: Mapping[str, "FilteringBoundLogger"], failed: OnFailure = unsupervised
    ) -> None:
        self.secrets = Secrets()
        self.senders: dict[str, Callable[[Notice], None]] = {
            name: partial(_log_notice, logger) for name, logger in outputs.items()
        }
        self.workers = {name: Worker(f"{name} output", failed) for name in outputs}
        self._outputs = outputs
        self._written: dict[tuple[str, str], None] = {}

    def write(
        self, event: str, message: str, priority: Priority = Priority.INFO, **fields: object
    ) -> None:
        text = self.clean(message)
        for name, logger in self._outputs.items():
            self._queue(name, partial(logger.log, priority, event, message=text, **fields))

    def write_once(
        self, event: str, message: str, priority: Priority = Priority.INFO, **fields: object
    ) -> None:
        if (event, message) not in self._written:
            self._written[event, message] = None
            self.write(event, message, priority, **fields)
        if len(self._written) > _MAX_REMEMBERED:
            del self._written[next(iter(self._written))]

    def report_failure(self, part: str, error: Exception) -> None:
        """Logs only where the error was raised, because its text may hold a secret."""
        event = "process_limit" if is_process_limit(error) else "internal_error"
        self.write_once(event, f"{failure_of_part(part, error)} It carries on.", Priority.ERROR)

    def clean(self, text: str) -> str:
        return shorten(printable(self.secrets.redact(text)), _MAX_MESSAGE)

    def _queue(self, output: str, write: Callable[[], None]) -> None:
        def attempt() -> None:
            with suppress(OSError, ValueError):
                write()

        if self.workers[output].queued < _MAX_QUEUED:
            self.workers[output].submit(attempt)


def _log_notice(logger: "FilteringBoundLogger", notice: Notice) -> None:
    logger.info(notice.event.value, notice=notice)


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
