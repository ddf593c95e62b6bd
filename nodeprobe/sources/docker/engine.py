"""The Docker engine's API, through the SDK's client."""

import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from nodeprobe.formats.documents import from_json, text_at
from nodeprobe.formats.frames import BrokenStream
from nodeprobe.sources.docker.stream import ResponseStream

if TYPE_CHECKING:
    from docker import APIClient
    from requests import Response

REQUEST_TIMEOUT = 5
_TIMEOUT_MESSAGE = f"it gave no answer in {REQUEST_TIMEOUT} s"
_MAX_ERROR = 1 << 16


class EngineError(OSError):
    """The engine answered with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message or f"HTTP {status}")
        self.status = status


class Engine:
    """A client for the engine. Every failure is an OSError."""

    def __init__(self, path: str) -> None:
        self.closed = threading.Event()
        self._path = path
        self._streams: set[ResponseStream] = set()
        # The SDK hides why a connection failed, and is not worth importing for a dead socket.
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(REQUEST_TIMEOUT)
            connection.connect(path)
        self._version = "auto"
        with self._client() as client:
            self._version = client.api_version

    def containers(self) -> list[dict[str, Any]]:
        with self._client() as client:
            return list(client.containers(all=True))

    def inspect(self, container: str) -> dict[str, Any] | None:
        """Returns the container's details, or None if it has been removed."""
        try:
            with self._client() as client:
                return dict(client.inspect_container(container))
        except EngineError as error:
            if error.status == 404:
                return None
            raise

    @contextmanager
    def stream(self, path: str, query: Mapping[str, object]) -> Iterator[ResponseStream]:
        """Yields the body of a GET, once the engine has answered 200.

        The SDK's logs() and events() do not check the status, end silently when they are cut,
        and yield a TTY's output byte by byte.
        """
        stream = ResponseStream()
        self._streams.add(stream)
        try:
            if self.closed.is_set():
                raise BrokenStream("the session has ended")
            stream.open(self._get(path, query))
            yield stream
        except TimeoutError:
            raise TimeoutError(_TIMEOUT_MESSAGE) from None
        finally:
            self._streams.discard(stream)
            stream.close()

    def close(self) -> None:
        """Ends every stream. Any thread may call it."""
        self.closed.set()
        for stream in list(self._streams):
            stream.close()

    @contextmanager
    def _get(self, path: str, query: Mapping[str, object]) -> Iterator["Response"]:
        with (
            self._client() as client,
            client.get(
                f"{client.base_url}/v{client.api_version}{path}",
                params={name: str(value) for name, value in query.items()},
                stream=True,
                timeout=REQUEST_TIMEOUT,
                allow_redirects=False,
            ) as response,
        ):
            if response.status_code != 200:
                body = next(response.iter_content(_MAX_ERROR), b"")
                raise EngineError(response.status_code, text_at(from_json(body), "message"))
            yield response

    @contextmanager
    def _client(self) -> Iterator["APIClient"]:
        """Yields a client for one request: a shared one keeps a socket open for each URL."""
        from docker import APIClient
        from docker.errors import APIError, DockerException

        try:
            with closing(
                APIClient(f"unix://{self._path}", self._version, REQUEST_TIMEOUT)
            ) as client:
                client.trust_env = False
                yield client
        except EngineError:
            raise
        except APIError as error:
            raise EngineError(error.status_code or 0, str(error.explanation or "")) from None
        except (DockerException, OSError, ValueError, TypeError) as error:
            if "timed out" in str(error):
                raise TimeoutError(_TIMEOUT_MESSAGE) from None
            raise BrokenStream("it closed the connection, or is no Docker engine") from None
