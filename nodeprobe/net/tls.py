"""TLS over any stream, trusting what Go would trust."""

import contextlib
import hashlib
import ssl
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from nodeprobe.net import trust
from nodeprobe.net.attempt_data import Certificate, Failure
from nodeprobe.net.sockets import StageError, Stream

T = TypeVar("T")

_NOT_TLS = (
    "WRONG_VERSION_NUMBER",
    "RECORD_LAYER_FAILURE",
    "PACKET_LENGTH_TOO_LONG",
    "HTTP_REQUEST",
)
_SHORT_NAMES = {"commonName": "CN", "organizationName": "O"}


class Secured:
    """In memory, so that the stream's deadline holds and a TLS proxy can carry TLS."""

    def __init__(self, stream: Stream, roots: trust.Roots, host: str) -> None:
        self._stream, self._verified = stream, roots is not None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._greeting = b""
        server = trust.of_server(roots, host)
        try:
            self._tls = server.context.wrap_bio(
                self._incoming, self._outgoing, False, host.strip(".")
            )
        except ValueError:
            raise StageError(Failure.LOCAL, "TLS does not allow that name") from None
        try:
            self._pump(self._tls.do_handshake)
        except StageError as raised:
            if raised.failure is Failure.CERTIFICATE and server.widen() is not self._tls.context:
                raise trust.NarrowTrustError from None
            raise
        server.narrow(each.public_bytes() for each in self._native_chain())

    def send(self, data: bytes) -> None:
        try:
            self._pump(lambda: self._tls.write(data))
        except ConnectionError:
            # TLS 1.3 refuses a client after its handshake is done. The alert is then still unread.
            with contextlib.suppress(OSError):
                self.receive(1)
            raise

    def receive(self, most: int) -> bytes:
        try:
            return self._pump(lambda: self._tls.read(most))
        except StageError as raised:
            if raised.failure is Failure.CLOSED:
                return b""  # many servers end a reply without TLS's goodbye
            raise

    def _pump(self, call: Callable[[], T]) -> T:
        while True:
            try:
                result = call()
            except ssl.SSLWantReadError:
                self._flush()
                if not (data := self._stream.receive(1 << 15)):
                    raise StageError(Failure.CLOSED) from None
                self._greeting = self._greeting or data[:40]
                self._incoming.write(data)
            except ssl.SSLError as error:
                with contextlib.suppress(OSError):
                    self._flush()  # our alert
                raise self._stage_error(error) from None
            else:
                self._flush()
                return result

    def _flush(self) -> None:
        if data := self._outgoing.read():
            self._stream.send(data)

    def _stage_error(self, error: ssl.SSLError) -> StageError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return StageError(Failure.CERTIFICATE, error.verify_message, code=error.verify_code)
        if isinstance(error, ssl.SSLZeroReturnError | ssl.SSLEOFError):
            return StageError(Failure.CLOSED)
        if error.reason in _NOT_TLS or self._greeting[:1] not in (b"\x15", b"\x16"):
            protocol = next(
                (p for p in ("HTTP", "SSH") if self._greeting.startswith(p.encode())), ""
            )
            return StageError(Failure.NOT_TLS, protocol and f"it answers in plain {protocol}")
        return StageError(Failure.ALERT, error.reason or "")

    def _native_chain(self) -> list[Any]:
        # Only this private object decodes a chain, in 3.10 to 3.14 alike.
        native = self._tls._sslobj  # type: ignore[attr-defined]
        chain = native.get_verified_chain() if self._verified else native.get_unverified_chain()
        return chain or []

    def chain(self) -> tuple[Certificate, ...]:
        try:
            leaf, *issuers = (_certificate(each.get_info()) for each in self._native_chain()[:8])
        except (ValueError, KeyError, ssl.SSLError):
            return ()
        der = self._tls.getpeercert(binary_form=True) or b""
        sha1, sha256 = _thumbprint("sha1", der), _thumbprint("sha256", der)
        return (replace(leaf, sha1=sha1, sha256=sha256), *issuers)


def _thumbprint(algorithm: str, der: bytes) -> str:
    return hashlib.new(algorithm, der, usedforsecurity=False).digest().hex(":").upper()


def _certificate(info: dict[str, Any]) -> Certificate:
    names = info.get("subjectAltName", ())
    return Certificate(
        _name(info.get("subject", ())),
        _name(info.get("issuer", ())),
        tuple(value.strip() for kind, value in names if kind in ("DNS", "IP Address")),
        ssl.cert_time_to_seconds(info["notBefore"]),
        ssl.cert_time_to_seconds(info["notAfter"]),
    )


def _name(parts: tuple[tuple[tuple[str, str], ...], ...]) -> str:
    fields = dict(pair for part in parts for pair in part)
    named = [f"{short}={fields[long]}" for long, short in _SHORT_NAMES.items() if long in fields]
    return ", ".join(named) or "an unnamed party"
