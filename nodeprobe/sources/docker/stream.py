"""A streamed HTTP body, read in batches.

The engine sends a chunk for each line. requests yields one chunk at a time, and cannot say whether
another has arrived, or go on after a timeout. So a thread collects the chunks in a buffer.
"""

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from requests import Response

_MAX_BATCH = 1 << 17


class ResponseStream:
    def __init__(self) -> None:
        self.complete = False  # the body reached its end, and was not cut off
        self._buffer = bytearray()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._response: Response | None = None
        self._error: Exception | None = None
        self._ended = False

    def open(self, request: AbstractContextManager["Response"]) -> None:
        """Returns once the headers have arrived, or after close(). Raises the request's error."""
        threading.Thread(target=self._collect, args=(request,), name="docker", daemon=True).start()
        with self._changed:
            self._changed.wait_for(lambda: self._response is not None or self._ended)
        if self._error and self._response is None:
            raise self._error

    def wait(self, timeout: float) -> bool:
        """Returns whether, within that time, there is something to read or the body has ended."""
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._buffer or self._ended, timeout))

    def read(self, timeout: float | None) -> bytes | None:
        """Returns all that has arrived, or None at the end. Raises TimeoutError."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._buffer or self._ended, timeout):
                raise TimeoutError
            batch = bytes(self._buffer)
            self._buffer.clear()
            self._changed.notify_all()
        return batch or None

    def close(self) -> None:
        """Ends the stream at once. Any thread may call it."""
        self._end()
        if self._response is not None:
            # Response.close() would wait for the read. These errors mean that it has ended.
            with suppress(OSError, RuntimeError, ValueError):
                self._response.raw.shutdown()

    def _collect(self, request: AbstractContextManager["Response"]) -> None:
        try:
            with request as response:
                # The request's timeout is for the headers: a followed log may be silent for days.
                if (connection := response.raw.connection) and connection.sock:
                    connection.sock.settimeout(None)
                with self._changed:
                    self._response = response
                    self._changed.notify_all()
                    if self._ended:
                        return
                self.complete = self._add_all(response.iter_content(_MAX_BATCH))
        except Exception as error:  # raised by open(); after that, the body is just incomplete
            self._error = error
        finally:
            self._end()

    def _add_all(self, chunks: Iterable[bytes]) -> bool:
        """Waits for room in the buffer. Returns False if the stream has been closed."""
        buffer = self._buffer
        for chunk in chunks:
            with self._lock:  # for each line, and cheaper than through the condition
                while len(buffer) >= _MAX_BATCH and not self._ended:
                    self._changed.wait()
                if self._ended:
                    return False
                if not buffer:
                    self._changed.notify_all()
                buffer += chunk
        return True

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
