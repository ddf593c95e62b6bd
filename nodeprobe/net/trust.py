"""The TLS contexts of probes, which trust what Go would trust.

A system's CAs take over 1 MiB in each context. So once a server has been verified, its context is
narrowed to the CA that signed. If that refuses the server later, all the CAs decide again.
"""

import ssl
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from nodeprobe.net.replies import PEM_CERTIFICATE

Roots = tuple[str, ...] | None  # PEM texts; None verifies nothing

_LEGACY_SERVER_CONNECT = 0x4
_MAX_SERVERS = 24


class NarrowTrustError(Exception):
    """A narrowed context refused a server. That proves nothing: connect again."""


@dataclass(slots=True)
class ServerTrust:
    roots: Roots
    context: ssl.SSLContext
    may_narrow: bool  # only once, so that a server with several CAs is not asked again and again

    def narrow(self, chain: Iterable[str]) -> None:
        """`chain` is the verified one, as PEM."""
        with _lock:
            if not self.may_narrow:
                return
            self.may_narrow = False
            # Where a leaf itself is trusted, the chain may go on to issuers that are not.
            trusted = self.context.get_ca_certs(binary_form=True)
            if signers := [pem for pem in chain if ssl.PEM_cert_to_DER_cert(pem) in trusted]:
                self.context = _context(tuple(signers))

    def widen(self) -> ssl.SSLContext:
        """Returns the context with all the CAs, which is used from now on."""
        with _lock:
            self.context = _context(self.roots)
            return self.context


_lock = threading.Lock()  # a system's CAs take up to 60 ms to load, so never twice at once
_servers: dict[tuple[Roots, str], ServerTrust] = {}  # the least recently used first
_contexts: WeakValueDictionary[Roots, ssl.SSLContext] = WeakValueDictionary()


def of_server(roots: Roots, host: str) -> ServerTrust:
    """Loads the CAs, unless that has been done."""
    with _lock:
        known = _servers.pop((roots, host), None)
        trust = _servers[roots, host] = known or ServerTrust(roots, _context(roots), bool(roots))
        if len(_servers) > _MAX_SERVERS:
            del _servers[next(iter(_servers))]
        return trust


def forget(roots: Roots, host: str) -> None:
    with _lock:
        _servers.pop((roots, host), None)


def _context(roots: Roots) -> ssl.SSLContext:
    if known := _contexts.get(roots):
        return known
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go takes 1024-bit keys, servers without secure renegotiation, and an intermediate as a root.
    made.set_ciphers("DEFAULT:@SECLEVEL=1")
    made.options |= _LEGACY_SERVER_CONNECT
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    made.hostname_checks_common_name = False
    if roots is None:
        made.check_hostname = False
        made.verify_mode = ssl.CERT_NONE
    for text in roots or ():
        for block in PEM_CERTIFICATE.finditer(text):
            with suppress(ssl.SSLError):  # Go, too, skips what it cannot parse
                made.load_verify_locations(cadata=block[0])
    _contexts[roots] = made
    return made
