"""One attempt on one route: the name, each of its addresses, and a closer look at a bad chain."""

import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from ipaddress import ip_address

from nodeprobe.formats.urls import address_of
from nodeprobe.model.result import Stage, Status, Step
from nodeprobe.net import replies, resolver, thumbprints, trust, wording
from nodeprobe.net.attempt_data import Attempt, Failure, ProbePlan, StageFailure
from nodeprobe.net.namespaces import Namespace
from nodeprobe.net.threads import in_parallel
from nodeprobe.net.transport import ConnectOptions, Session, visit

_MAX_ADDRESSES = 8
_MAX_ADOPTED = 8
# CAs that a component would have downloaded and kept, by URL and checksum.
_adopted: dict[tuple[str, str], str] = {}


def load_cas(plan: ProbePlan, roots: trust.Roots) -> None:
    """Loads those that an attempt will begin with."""
    trust.of_server(_with_ca(roots, _adopted.get(_adoption_key(plan), "")), plan.site.host)


def attempt(
    plan: ProbePlan, options: ConnectOptions, requests: Callable[[Session], None] | None = None
) -> Attempt:
    """The best of the tries at each address, with the others as its siblings."""
    if options.proxy and options.proxy.malformed:
        return Attempt(
            options.proxy, time.time(), error=StageFailure(Stage.PROXY, Failure.MALFORMED)
        )
    name, started = (options.proxy or options.site).host, time.monotonic()
    lookup = resolver.resolve(options.netns, name, options.deadline)
    waited = time.monotonic() - started
    if lookup.failure:
        step = Step(Stage.DNS, Status.FAILED, waited, str(lookup.failure))
        error = StageFailure(Stage.DNS, lookup.failure, waited=waited)
        return Attempt(options.proxy, time.time(), lookup=lookup, steps=(step,), error=error)
    requests = requests or partial(plan.service.send, plan)
    addresses = _usable(options.netns, lookup.addresses)
    tries = in_parallel(
        [partial(_try_address, plan, options, each, requests) for each in addresses]
    )
    tries = [
        each
        if replies.works(plan, each)
        else replace(each, source=_source(options.netns, each.address))
        for each in tries
    ]
    best = max(tries, key=lambda each: (replies.works(plan, each), len(each.steps)))
    found = Step(Stage.DNS, Status.OK, waited, f"{name} is {wording.listed(lookup.addresses)}")
    return replace(
        best,
        lookup=lookup,
        steps=best.steps if address_of(name) else (found, *best.steps),
        siblings=tuple(each for each in tries if _should_work(each, best)),
    )


def _should_work(other: Attempt, best: Attempt) -> bool:
    """Hosts files give a machine's names loopback addresses too, where few servers listen."""
    one, two = ip_address(other.address), ip_address(best.address)
    if other is best or (other.error and other.error.failure is Failure.LOCAL):
        return False
    return not one.is_loopback or (two.is_loopback and one.version == two.version)


def _usable(netns: Namespace, addresses: tuple[str, ...]) -> list[str]:
    """A node that lacks one IP version is not at fault, so long as the name has the other."""
    ordered = sorted(addresses, key=lambda address: (":" in address, address))
    if len({":" in address for address in addresses}) > 1:
        ordered = [address for address in ordered if _has_route(netns, address)] or ordered
    return ordered[:_MAX_ADDRESSES]


def _source(netns: Namespace, address: str) -> str:
    """The address that the kernel sends from; empty if there is no route."""
    try:
        with netns.socket(address, socket.SOCK_DGRAM) as sock:
            sock.connect((address, 9))  # sends nothing
            return str(sock.getsockname()[0])
    except OSError:
        return ""


def _has_route(netns: Namespace, address: str) -> bool:
    if not (source := address_of(_source(netns, address))):
        return False
    goal = ip_address(address)
    if source.version == 4 or goal.is_loopback:
        return True
    local = source.is_link_local or source.is_loopback or source.is_site_local
    return not local and (source.is_global or not goal.is_global)


def _try_address(
    plan: ProbePlan, options: ConnectOptions, address: str, requests: Callable[[Session], None]
) -> Attempt:
    target, ca, key = plan.target, plan.service.ca, _adoption_key(plan)
    first = visit(_trusting(options, _adopted.get(key, "")), address, requests)
    if not _rejected(first):
        return first
    unverified = visit(replace(options, roots=None), address, requests)
    if thumbprints.vouches_for(target, unverified):
        return unverified
    published = ca.published(unverified) or ""
    if unverified.error and not published and ca.comes_first(target):
        return unverified  # the component would get no further than its download
    if not replies.PEM_CERTIFICATE.search(published) or published == _adopted.get(key):
        return replace(first, unverified=unverified)
    if not ca.is_adopted(target, published):
        alone = visit(replace(options, roots=(published,)), address, Session.shake_hands)
        return replace(first, unverified=unverified, published_ca_signs=alone.error is None)
    if len(_adopted) >= _MAX_ADOPTED:
        _adopted.clear()
    _adopted[key] = published
    trust.forget(options.roots, options.site.host)
    second = visit(_trusting(options, published), address, requests)
    return replace(second, unverified=unverified) if _rejected(second) else second


def _trusting(options: ConnectOptions, ca: str) -> ConnectOptions:
    return replace(options, roots=_with_ca(options.roots, ca))


def _with_ca(roots: trust.Roots, ca: str) -> trust.Roots:
    return (*roots, ca) if ca and roots is not None else roots


def _adoption_key(plan: ProbePlan) -> tuple[str, str]:
    return plan.target.url, plan.target.ca_checksum


def _rejected(tried: Attempt) -> bool:
    error = tried.error
    return error is not None and (error.stage, error.failure) == (Stage.TLS, Failure.CERTIFICATE)
