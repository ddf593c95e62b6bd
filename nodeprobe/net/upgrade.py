"""Offers a WebSocket upgrade over a probe's own connection."""

from contextlib import suppress
from functools import partial
from urllib.parse import quote

from nodeprobe.net.attempt_data import Reply, RequestKind
from nodeprobe.net.http import MAX_REPLY, USER_AGENT
from nodeprobe.net.sockets import StageError, Stream
from nodeprobe.net.transport import Session

_READ_SIZE = 1 << 14


def offer(session: Session, path: str, origin: str) -> Reply:
    return session.exchange(RequestKind.UPGRADE, path, partial(_shake_hands, session, path, origin))


def _shake_hands(session: Session, path: str, origin: str, stream: Stream) -> Stream:
    """Returns the stream, rewound to the start of the reply.

    The answer is in the body of a refusal, which websocket-client skips if it is chunked.
    """
    from http.cookies import CookieError

    import websocket

    connection = _RecordingSocket(stream)
    # A refusal, or a reply that the library cannot parse, is for the probe's own reader.
    with suppress(websocket.WebSocketException, CookieError, ValueError, LookupError):
        websocket.WebSocket().connect(  # type: ignore[no-untyped-call]
            f"ws://{session.site.endpoint}{quote(path, safe='/%')}",
            socket=connection,
            host=session.site.authority,
            origin=origin,
            header=[f"User-Agent: Mozilla/5.0 (compatible; {USER_AGENT})"],
            redirect_limit=0,
        )
    if connection.error:
        raise connection.error
    return _Rewound(bytes(connection.received), stream)


class _RecordingSocket:
    """A probe's stream, with the socket methods that websocket-client calls.

    It keeps the stream's own error, whose kind the library's exceptions would lose.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.received = bytearray()
        self._position = 0  # of the next byte to hand out
        self.error: OSError | StageError | None = None

    def send(self, data: bytes) -> int:
        try:
            self._stream.send(data)
        except (OSError, StageError) as error:
            self.error = error
        return len(data)

    def recv(self, most: int) -> bytes:
        """Reads ahead, since the library asks for one byte at a time."""
        if self._position == len(self.received) < MAX_REPLY and not self.error:
            try:
                self.received += self._stream.receive(min(_READ_SIZE, MAX_REPLY - self._position))
            except (OSError, StageError) as error:
                self.error = error
        data = bytes(self.received[self._position : self._position + most])
        self._position += len(data)
        return data

    def gettimeout(self) -> None:
        """The stream has a deadline of its own."""

    def close(self) -> None:
        """The session closes the stream."""


class _Rewound:
    def __init__(self, received: bytes, stream: Stream) -> None:
        self._received, self._stream = received, stream
        self.send = stream.send

    def receive(self, most: int) -> bytes:
        data, self._received = self._received[:most], self._received[most:]
        return data or self._stream.receive(most)
