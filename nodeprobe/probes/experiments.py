"""Tries the component's own way and, if that fails, changes one thing at a time."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nodeprobe.core.endpoints import is_loopback, url_problem
from nodeprobe.core.model import Stage
from nodeprobe.core.node import Service, View
from nodeprobe.core.proxy import Site
from nodeprobe.core.verdicts import dns, replies, strict
from nodeprobe.core.verdicts.facts import HANG_UPS, Answer, Attempt, Failure, Inquiry, Trials
from nodeprobe.core.verdicts.network import SMALL_SEGMENT
from nodeprobe.probes import resolvconf, resolver, tls
from nodeprobe.probes.attempts import attempt
from nodeprobe.probes.standpoint import Standpoint, standing_in
from nodeprobe.probes.threads import Background, side_by_side
from nodeprobe.probes.transport import Session, Way

PROBE_LIMIT = 10.0  # seconds, experiments included
OWN_LIMIT = 7.0  # of those, for the component's own way
_RESOLVER_LIMIT = 2.5
_SILENCE = 1.5
_REPEATS = 3
_MOST_SPARES = 3


def gather(inquiry: Inquiry) -> Trials:
    with standing_in(inquiry.view, inquiry.host_view) as standpoint:
        roots = _roots(inquiry)
        if inquiry.site.scheme == "https":
            tls.context(roots)  # on a starved node this must not eat into the limits
        started = time.monotonic()
        way = Way(inquiry.site, inquiry.proxy, standpoint, roots, started + OWN_LIMIT)
        trials = Trials(started, attempt(inquiry, way), standpoint.lost)
        return _experiment(inquiry, replace(way, deadline=started + PROBE_LIMIT), trials)


def _roots(inquiry: Inquiry) -> tls.Roots:
    target = inquiry.target
    if target.insecure:
        return None
    exclusive = target.strict or (target.only_ca and target.ca_pem)
    return (target.ca_pem,) if exclusive else (inquiry.view.ca_bundle, target.ca_pem)


def _experiment(inquiry: Inquiry, way: Way, trials: Trials) -> Trials:
    own = trials.own
    failed = not replies.works(inquiry, own)
    # A proxy's answer about metadata is suspect even when it is a good one.
    needs_direct = inquiry.also_direct or inquiry.target.service is Service.METADATA
    others = inquiry.other_routes if failed else (None,) if needs_direct and own.proxy else ()

    def start(changed: Way, script: Callable[[Session], None] | None = None) -> Background[Attempt]:
        return Background(partial(attempt, inquiry, changed, script))

    routes = [start(replace(way, proxy=proxy)) for proxy in others]
    spares = [start(replace(way, site=site)) for site in _spare_sites(inquiry) if failed]
    single = {name: start(*how) for name, how in _changes(inquiry, way, own, failed).items()}
    doubts_dns = own.lookup and (own.lookup.failure or any(map(dns.silent, own.lookup.answers)))
    resolvers = Background(partial(_each_resolver, way, own)) if doubts_dns else None
    again = _repeat(inquiry, way, own) if failed else ()
    results = {name: running.result() for name, running in single.items()}
    return replace(
        trials,
        again=again,
        routes=tuple(running.result() for running in routes),
        spares=tuple(running.result() for running in spares),
        resolvers=resolvers.result() if resolvers else (),
        small_segments=results.get("small_segments"),
        silence=results.get("silence"),
        from_host=results.get("from_host"),
        host_roots=results.get("host_roots"),
        published_roots=results.get("published_roots"),
        port_443=results.get("port_443"),
        as_curl=results.get("as_curl"),
    )


def _changes(
    inquiry: Inquiry, way: Way, own: Attempt, failed: bool
) -> dict[str, tuple[Way, Callable[[Session], None] | None]]:
    """The single experiments that this result calls for."""
    changes: dict[str, tuple[Way, Callable[[Session], None] | None]] = {}
    broke, host_view = own.broke, inquiry.host_view
    for proxy in inquiry.curl_routes:
        site = Site.of(inquiry.plain_url) if inquiry.plain_url else way.site
        changes["as_curl"] = replace(way, site=site, proxy=proxy, roots=None), None
    if not failed:
        if strict.is_demanded(own) and (published := replies.published_ca(own) or "").strip():
            changes["published_roots"] = replace(way, roots=(published,)), Session.shake_hands
        return changes
    if _sees_otherwise(way.standpoint, host_view) and not is_loopback((way.proxy or way.site).host):
        changes["from_host"] = replace(way, standpoint=Standpoint(host_view)), None
    if _stalled(own):
        changes["small_segments"] = replace(way, segment=SMALL_SEGMENT), None
    if broke and (broke.stage, broke.failure) == (Stage.TLS, Failure.RESET):
        deadline = min(way.deadline, time.monotonic() + broke.waited + _SILENCE)
        changes["silence"] = replace(way, deadline=deadline), Session.listen
    if own.unverified and host_view.ca_bundle and host_view.ca_bundle not in (way.roots or ()):
        changes["host_roots"] = replace(way, roots=(host_view.ca_bundle, "")), None
    forbidden = broke and broke.reply and broke.reply.status == 403
    if forbidden and way.site.scheme == "https" and way.site.port != 443:
        changes["port_443"] = replace(way, site=way.site._replace(port=443)), _tunnel_only
    return changes


def _spare_sites(inquiry: Inquiry) -> list[Site]:
    sites = (Site.of(url) for url in inquiry.target.spares if not url_problem(url))
    return [site for site in sites if site != inquiry.site][:_MOST_SPARES]


def _sees_otherwise(standpoint: Standpoint, host: View) -> bool:
    view = standpoint.view
    other_files = (view.resolv_conf, view.hosts) != (host.resolv_conf, host.hosts)
    return standpoint.namespace is not None or other_files


def _stalled(own: Attempt) -> bool:
    """It connected, and then nothing came."""
    broke = own.broke
    return broke is not None and broke.failure is Failure.TIMEOUT and broke.stage is not Stage.TCP


def _tunnel_only(session: Session) -> None:
    session.connect()


def _each_resolver(way: Way, own: Attempt) -> tuple[Answer, ...]:
    resolvers = resolvconf.parse(way.standpoint.view.resolv_conf).resolvers
    if own.lookup is None or len(resolvers) == 1:
        return ()
    deadline = min(way.deadline, time.monotonic() + _RESOLVER_LIMIT)
    ask = partial(resolver.ask_each, way.standpoint, own.lookup.name, deadline=deadline)
    return tuple(side_by_side([partial(ask, each) for each in resolvers]))


def _repeat(inquiry: Inquiry, way: Way, own: Attempt) -> tuple[Attempt, ...]:
    """Tells a blip, or one dead backend of several, from a steady fault."""
    broke, problem = own.broke, replies.problem(inquiry, own)
    if broke and broke.stage is Stage.PROXY and broke.failure is Failure.TIMEOUT:
        return ()  # the proxy is still trying, and will be for a minute
    if _stalled(own):
        return (attempt(inquiry, way),)  # the control for the small segments
    if broke:
        reply = broke.reply
        passing = broke.failure in HANG_UPS or (reply is not None and reply.status >= 500)
    else:
        passing = problem is not None and problem.reply.status >= 500
    tries: list[Attempt] = []
    while passing and len(tries) < _REPEATS and way.deadline - time.monotonic() > OWN_LIMIT / 2:
        tries.append(attempt(inquiry, way))
    return tuple(tries)
