"""One attempt on one route: the name, each of its addresses, and a closer look at a bad chain."""

import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from ipaddress import ip_address

from nodeprobe.core.endpoints import address_of
from nodeprobe.core.model import Stage, Status, Step
from nodeprobe.core.verdicts import replies, words
from nodeprobe.core.verdicts.facts import Attempt, Break, Failure, Inquiry
from nodeprobe.probes import resolver
from nodeprobe.probes.scripts import SCRIPTS
from nodeprobe.probes.standpoint import Standpoint
from nodeprobe.probes.threads import side_by_side
from nodeprobe.probes.transport import Session, Way, visit

_MOST_ADDRESSES = 8
_MOST_ADOPTED = 8
# CAs that a component would have downloaded and kept, by URL and checksum.
_adopted: dict[tuple[str, str], str] = {}


def attempt(inquiry: Inquiry, way: Way, script: Callable[[Session], None] | None = None) -> Attempt:
    """The best of the tries at each address, with the others as its siblings."""
    if way.proxy and way.proxy.malformed:
        return Attempt(way.proxy, time.time(), broke=Break(Stage.PROXY, Failure.MALFORMED))
    name, started = (way.proxy or way.site).host, time.monotonic()
    lookup = resolver.resolve(way.standpoint, name, way.deadline)
    waited = time.monotonic() - started
    if lookup.failure:
        step = Step(Stage.DNS, Status.FAILED, waited, str(lookup.failure))
        broke = Break(Stage.DNS, lookup.failure, waited=waited)
        return Attempt(way.proxy, time.time(), lookup=lookup, steps=(step,), broke=broke)
    script = script or partial(SCRIPTS[inquiry.target.service], inquiry)
    addresses = _usable(way.standpoint, lookup.addresses)
    tries = side_by_side([partial(_examine, inquiry, way, each, script) for each in addresses])
    best = max(tries, key=lambda each: (replies.works(inquiry, each), len(each.steps)))
    found = Step(Stage.DNS, Status.OK, waited, f"{name} is {words.listed(lookup.addresses)}")
    return replace(
        best,
        lookup=lookup,
        steps=best.steps if address_of(name) else (found, *best.steps),
        siblings=tuple(each for each in tries if _should_work(each, best)),
    )


def _should_work(other: Attempt, best: Attempt) -> bool:
    """Hosts files give a machine's names loopback addresses too, where few servers listen."""
    one, two = ip_address(other.address), ip_address(best.address)
    if other is best or (other.broke and other.broke.failure is Failure.LOCAL):
        return False
    return not one.is_loopback or (two.is_loopback and one.version == two.version)


def _usable(standpoint: Standpoint, addresses: tuple[str, ...]) -> list[str]:
    """A node that lacks one IP version is not at fault, so long as the name has the other."""
    ordered = sorted(addresses, key=lambda address: (":" in address, address))
    if len({":" in address for address in addresses}) > 1:
        ordered = [address for address in ordered if _has_route(standpoint, address)] or ordered
    return ordered[:_MOST_ADDRESSES]


def _has_route(standpoint: Standpoint, address: str) -> bool:
    try:
        with standpoint.socket(address, socket.SOCK_DGRAM) as sock:
            sock.connect((address, 9))  # sends nothing
            source = ip_address(sock.getsockname()[0])
    except OSError:
        return False
    goal = ip_address(address)
    if source.version == 4 or goal.is_loopback:
        return True
    local = source.is_link_local or source.is_loopback or source.is_site_local
    return not local and (source.is_global or not goal.is_global)


def _examine(
    inquiry: Inquiry, way: Way, address: str, script: Callable[[Session], None]
) -> Attempt:
    target = inquiry.target
    key = (target.url, target.ca_checksum)
    first = visit(_trusting(way, _adopted.get(key, "")), address, script)
    if not _rejected(first):
        return first
    unverified = visit(replace(way, roots=None), address, script)
    published = replies.published_ca(unverified) or ""
    if unverified.broke and not published and replies.downloads_ca(target):
        return unverified  # the component would get no further than its download
    if not replies.PEM_CERTIFICATE.search(published) or published == _adopted.get(key):
        return replace(first, unverified=unverified)
    if not replies.adopts(target, published):
        alone = visit(replace(way, roots=(published,)), address, Session.shake_hands)
        return replace(first, unverified=unverified, published_ca_signs=alone.broke is None)
    if len(_adopted) >= _MOST_ADOPTED:
        _adopted.clear()
    _adopted[key] = published
    second = visit(_trusting(way, published), address, script)
    return replace(second, unverified=unverified) if _rejected(second) else second


def _trusting(way: Way, ca: str) -> Way:
    return replace(way, roots=(*way.roots, ca)) if ca and way.roots is not None else way


def _rejected(tried: Attempt) -> bool:
    broke = tried.broke
    return broke is not None and (broke.stage, broke.failure) == (Stage.TLS, Failure.CERTIFICATE)
