"""The staged transport under every probe: TCP, proxy, TLS and requests, to one address."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from nodeprobe.model.result import Stage, Status, Step
from nodeprobe.net import http, replies, tls, trust, tunnel, wording
from nodeprobe.net.attempt_data import (
    HANG_UPS,
    Attempt,
    Certificate,
    Failure,
    Reply,
    RequestKind,
    StageFailure,
)
from nodeprobe.net.namespaces import Namespace
from nodeprobe.net.proxy import Proxy, Site, join_endpoint
from nodeprobe.net.sockets import DeadlineSocket, StageError, Stream, failure_of

_STAGES = {
    RequestKind.FIRST: Stage.HTTP,
    RequestKind.CA: Stage.CA,
    RequestKind.UPGRADE: Stage.UPGRADE,
    RequestKind.INSTALLER: Stage.HTTP,
}


@dataclass(frozen=True, slots=True)
class ConnectOptions:
    """Everything that an experiment may change."""

    site: Site
    proxy: Proxy | None
    netns: Namespace
    roots: trust.Roots
    deadline: float  # monotonic
    segment: int = 0  # the largest TCP segment, if it is to be limited


class _Ended(Exception):
    def __init__(self, error: StageFailure) -> None:
        self.error = error


def visit(options: ConnectOptions, address: str, requests: "Callable[[Session], None]") -> Attempt:
    """Sends the requests to one address of the site, or of the proxy."""
    started, error = time.time(), None
    session = Session(options, address)
    try:
        requests(session)
    except _Ended as ended:
        error = ended.error
    except trust.NarrowTrustError:
        session.close()
        return visit(options, address, requests)
    finally:
        session.close()
    steps = tuple(session.steps.values())
    return Attempt(
        options.proxy, started, address, None, steps, error, session.replies, session.chain
    )


class Session:
    """Keeps one connection for as long as the server does. A failure ends the attempt."""

    def __init__(self, options: ConnectOptions, address: str) -> None:
        self.site = options.site
        self.steps: dict[Stage, Step] = {}
        self.replies: dict[RequestKind, Reply] = {}
        self.chain: tuple[Certificate, ...] = ()
        self._options, self._address = options, address
        self._stream: Stream | None = None
        self._cleanup = ExitStack()
        proxy = options.proxy
        self._socks = proxy is not None and proxy.scheme.startswith("socks5")
        self.forwarder = proxy if options.site.scheme == "http" and not self._socks else None

    def get(self, kind: RequestKind, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        target, sent = path, {"Host": self.site.authority, **(headers or {})}
        if self.forwarder:
            target = f"http://{self.site.authority}{path}"
            sent |= tunnel.login_header(self.forwarder)
        return self.exchange(
            kind, path, lambda stream: http.send_request(stream, "GET", target, sent)
        )

    def exchange(
        self, kind: RequestKind, path: str, send: Callable[[Stream], Stream | None]
    ) -> Reply:
        """`send` returns the stream to read the reply from, if it has read some of it itself."""
        reused = self._stream is not None
        stream = self.open()
        try:
            with self._stage(_STAGES[kind]):
                reply, reusable = http.read_reply(send(stream) or stream, path.partition("?")[0])
        except _Ended as ended:
            if not reused or ended.error.failure not in HANG_UPS:
                raise
            self.close()  # a server may close an idle connection without saying so
            return self.exchange(kind, path, send)
        if not reusable:
            self.close()
        if self.forwarder and replies.from_proxy(reply):
            del self.steps[_STAGES[kind]]
            with self._stage(Stage.PROXY):
                raise StageError(Failure.DECLINED, reply=reply)
        self.replies[kind] = reply
        return reply

    def get_aside(self, kind: RequestKind, path: str) -> None:
        """For a request that is no stage of the probe: it leaves a reply or nothing."""
        steps = dict(self.steps)
        with suppress(_Ended):
            self.get(kind, path)
        self.steps = steps

    @contextmanager
    def optional(self, kind: RequestKind) -> Iterator[None]:
        """For a request whose failure proves nothing."""
        steps = dict(self.steps)
        started = time.monotonic()
        try:
            yield
        except _Ended:
            step = Step(_STAGES[kind], Status.OK, time.monotonic() - started)
            self.steps = steps | {step.stage: step}
            self.replies.pop(kind, None)

    def open(self) -> Stream:
        if self._stream is None:
            stream = self.connect()
            if self.site.scheme == "https":
                # Loading the CAs is no part of the stage's time.
                trust.of_server(self._options.roots, self.site.host)
                with self._stage(Stage.TLS):
                    stream = secured = tls.Secured(stream, self._options.roots, self.site.host)
                self.chain = self.chain or secured.chain()
            self._stream = stream
        return self._stream

    def connect(self) -> Stream:
        """As far as the site's port."""
        options, proxy = self._options, self._options.proxy
        port = proxy.port if proxy else self.site.port
        with self._stage(Stage.TCP, join_endpoint(self._address, port)):
            sock = options.netns.socket(self._address, socket.SOCK_STREAM)
            connection = self._cleanup.enter_context(DeadlineSocket(sock, options.deadline))
            connection.connect(self._address, port, options.segment)
        stream: Stream = connection
        if proxy is None or (self.forwarder and proxy.scheme != "https"):
            return stream
        with self._stage(Stage.PROXY, proxy.endpoint):
            if proxy.scheme == "https":
                roots = options.roots and (*options.roots, options.netns.view.ca_bundle)
                stream = tls.Secured(connection, roots, proxy.host)
            if self._socks:
                tunnel.socks(connection, proxy, self.site)
            elif not self.forwarder:
                tunnel.connect(stream, proxy, self.site)
        return stream

    def shake_hands(self) -> None:
        self.open()

    def listen(self) -> None:
        """Connects, and waits to see whether the other end leaves unprovoked."""
        stream = self.connect()
        with self._stage(Stage.TLS):
            if not stream.receive(1):
                raise StageError(Failure.CLOSED)

    def close(self) -> None:
        self._stream = None
        self._cleanup.close()

    @contextmanager
    def _stage(self, stage: Stage, detail: str = "") -> Iterator[None]:
        started = time.monotonic()
        try:
            try:
                yield
            except OSError as os_error:
                failure = failure_of(os_error)
                plain = failure in (Failure.TIMEOUT, Failure.REFUSED) or stage is not Stage.TCP
                said = "" if plain else (os_error.strerror or "").lower()
                raise StageError(failure, "" if said == failure else said) from None
        except StageError as raised:
            waited = time.monotonic() - started
            error = StageFailure(
                stage, raised.failure, raised.detail, waited, raised.reply, raised.code
            )
            self.steps[stage] = Step(stage, Status.FAILED, waited, wording.failure_words(error))
            raise _Ended(error) from None
        self.steps[stage] = Step(stage, Status.OK, time.monotonic() - started, detail)
