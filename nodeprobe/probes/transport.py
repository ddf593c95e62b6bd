"""The staged transport under every probe: TCP, proxy, TLS and requests, to one address."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from nodeprobe.core.model import Stage, Status, Step
from nodeprobe.core.proxy import Proxy, Site, join_endpoint
from nodeprobe.core.verdicts import replies, words
from nodeprobe.core.verdicts.facts import HANG_UPS, Ask, Attempt, Break, Certificate, Failure, Reply
from nodeprobe.probes import http, tls, tunnel
from nodeprobe.probes.standpoint import Standpoint
from nodeprobe.probes.wire import Broken, Stream, Wire, failure_of

_STAGES = {
    Ask.FIRST: Stage.HTTP,
    Ask.CA: Stage.CA,
    Ask.UPGRADE: Stage.UPGRADE,
    Ask.INSTALLER: Stage.HTTP,
}


@dataclass(frozen=True, slots=True)
class Way:
    """Everything that an experiment may change."""

    site: Site
    proxy: Proxy | None
    standpoint: Standpoint
    roots: tls.Roots
    deadline: float  # monotonic
    segment: int = 0  # the largest TCP segment, if it is to be limited


class _Ended(Exception):
    def __init__(self, broke: Break) -> None:
        self.broke = broke


def visit(way: Way, address: str, script: "Callable[[Session], None]") -> Attempt:
    """Runs the script's requests at one address of the site, or of the proxy."""
    started, broke = time.time(), None
    session = Session(way, address)
    try:
        script(session)
    except _Ended as ended:
        broke = ended.broke
    finally:
        session.close()
    steps = tuple(session.steps.values())
    return Attempt(way.proxy, started, address, None, steps, broke, session.replies, session.chain)


class Session:
    """Keeps one connection for as long as the server does. A failure ends the script."""

    def __init__(self, way: Way, address: str) -> None:
        self.site = way.site
        self.steps: dict[Stage, Step] = {}
        self.replies: dict[Ask, Reply] = {}
        self.chain: tuple[Certificate, ...] = ()
        self._way, self._address = way, address
        self._stream: Stream | None = None
        self._cleanup = ExitStack()
        proxy = way.proxy
        self._socks = proxy is not None and proxy.scheme.startswith("socks5")
        self.forwarder = proxy if way.site.scheme == "http" and not self._socks else None

    def get(self, ask: Ask, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        target, sent = path, {"Host": self.site.authority, **(headers or {})}
        if self.forwarder:
            target = f"http://{self.site.authority}{path}"
            sent |= tunnel.login_header(self.forwarder)
        return self.exchange(
            ask, path, lambda stream: http.send_request(stream, "GET", target, sent)
        )

    def exchange(self, ask: Ask, path: str, send: Callable[[Stream], None]) -> Reply:
        reused = self._stream is not None
        stream = self.open()
        try:
            with self._stage(_STAGES[ask]):
                send(stream)
                reply, reusable = http.read_reply(stream, path.partition("?")[0])
        except _Ended as ended:
            if not reused or ended.broke.failure not in HANG_UPS:
                raise
            self.close()  # a server may close an idle connection without saying so
            return self.exchange(ask, path, send)
        if not reusable:
            self.close()
        if self.forwarder and replies.from_proxy(reply):
            del self.steps[_STAGES[ask]]
            with self._stage(Stage.PROXY):
                raise Broken(Failure.DECLINED, reply=reply)
        self.replies[ask] = reply
        return reply

    def get_aside(self, ask: Ask, path: str) -> None:
        """For a request that is no stage of the probe: it leaves a reply or nothing."""
        steps = dict(self.steps)
        with suppress(_Ended):
            self.get(ask, path)
        self.steps = steps

    @contextmanager
    def optional(self, ask: Ask) -> Iterator[None]:
        """For a request whose failure proves nothing."""
        steps = dict(self.steps)
        started = time.monotonic()
        try:
            yield
        except _Ended:
            step = Step(_STAGES[ask], Status.OK, time.monotonic() - started)
            self.steps = steps | {step.stage: step}
            self.replies.pop(ask, None)

    def open(self) -> Stream:
        if self._stream is None:
            stream = self.connect()
            if self.site.scheme == "https":
                tls.context(self._way.roots)  # loading is no part of the stage's time
                with self._stage(Stage.TLS):
                    stream = secured = tls.Secured(stream, self._way.roots, self.site.host)
                self.chain = self.chain or secured.chain()
            self._stream = stream
        return self._stream

    def connect(self) -> Stream:
        """As far as the site's port."""
        way, proxy = self._way, self._way.proxy
        port = proxy.port if proxy else self.site.port
        with self._stage(Stage.TCP, join_endpoint(self._address, port)):
            sock = way.standpoint.socket(self._address, socket.SOCK_STREAM)
            wire = self._cleanup.enter_context(Wire(sock, way.deadline))
            wire.connect(self._address, port, way.segment)
        stream: Stream = wire
        if proxy is None or (self.forwarder and proxy.scheme != "https"):
            return stream
        with self._stage(Stage.PROXY, proxy.endpoint):
            if proxy.scheme == "https":
                roots = way.roots and (*way.roots, way.standpoint.view.ca_bundle)
                stream = tls.Secured(wire, roots, proxy.host)
            if self._socks:
                tunnel.socks(wire, proxy, self.site)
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
                raise Broken(Failure.CLOSED)

    def close(self) -> None:
        self._stream = None
        self._cleanup.close()

    @contextmanager
    def _stage(self, stage: Stage, detail: str = "") -> Iterator[None]:
        started = time.monotonic()
        try:
            try:
                yield
            except OSError as error:
                failure = failure_of(error)
                plain = failure in (Failure.TIMEOUT, Failure.REFUSED) or stage is not Stage.TCP
                said = "" if plain else (error.strerror or "").lower()
                raise Broken(failure, "" if said == failure else said) from None
        except Broken as broken:
            waited = time.monotonic() - started
            broke = Break(stage, broken.failure, broken.detail, waited, broken.reply, broken.code)
            self.steps[stage] = Step(stage, Status.FAILED, waited, words.break_words(broke))
            raise _Ended(broke) from None
        self.steps[stage] = Step(stage, Status.OK, time.monotonic() - started, detail)
