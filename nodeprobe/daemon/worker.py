"""Runs what may block, in order, off the loop's thread."""

import threading
from collections.abc import Callable, Hashable

Task = Callable[[], None]
OnFailure = Callable[[str, Exception, Task], None]  # what failed, why, and how to try it again


def unsupervised(_part: str, error: Exception, _retry: Task) -> None:
    raise error


class Worker:
    """Has a thread only while it has work. A task that raises holds up no other."""

    def __init__(self, name: str, failed: OnFailure, *, may_run_inline: bool = True) -> None:
        """If no thread can be started, tasks run on the caller's, or else they fail."""
        self._name, self._failed, self._may_run_inline = name, failed, may_run_inline
        self._tasks: dict[Hashable, Task] = {}
        self._to_retry: dict[str, Task] = {}
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()

    @property
    def queued(self) -> int:
        return len(self._tasks)

    def submit(self, task: Task, part: str = "") -> Exception | None:
        """Returns the error, if the task has failed for lack of a thread.

        A task that names its `part` is kept until it succeeds, or a later one takes its place.
        Any other is tried once.
        """
        with self._lock:
            self._to_retry.pop(part, None)
            self._tasks[part or object()] = task
            if not self._idle.is_set():
                return None
            self._idle.clear()
        try:
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        except RuntimeError as error:
            refusal = None if self._may_run_inline else error
            self._work(refusal)
            return refusal
        return None

    def wait(self, seconds: float) -> bool:
        """True once everything submitted has been tried."""
        return self._idle.wait(seconds)

    def _work(self, refusal: Exception | None = None) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    self._idle.set()
                    return
                key = next(iter(self._tasks))
                task = self._tasks.pop(key)
            try:
                if refusal:
                    raise refusal
                task()
            except Exception as error:
                with self._lock:
                    if isinstance(key, str) and key not in self._tasks:
                        self._to_retry[key] = task
                self._failed(key if isinstance(key, str) else self._name, error, self._retry)

    def _retry(self) -> None:
        with self._lock:
            tasks, self._to_retry = self._to_retry, {}
        for part, task in tasks.items():
            self.submit(task, part)
