"""Tries the component's own route and, if that fails, changes one thing at a time."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nodeprobe.formats.urls import is_loopback, url_problem
from nodeprobe.model.environment import NetworkView
from nodeprobe.model.result import Stage
from nodeprobe.net import replies, resolvconf, resolver, trust
from nodeprobe.net.attempt_data import HANG_UPS, Answer, Attempt, Failure, ProbeData, ProbePlan
from nodeprobe.net.attempts import attempt, load_cas
from nodeprobe.net.classify import dns
from nodeprobe.net.classify.connection import SMALL_SEGMENT
from nodeprobe.net.namespaces import Namespace, entered
from nodeprobe.net.proxy import Site
from nodeprobe.net.threads import Background, in_parallel
from nodeprobe.net.transport import ConnectOptions, Session

PROBE_LIMIT = 10.0  # seconds, experiments included
OWN_LIMIT = 7.0  # of those, for the component's own route
_RESOLVER_LIMIT = 2.5
_SILENCE = 1.5
_REPEATS = 3
_MAX_SPARES = 3


def run_probe(plan: ProbePlan) -> ProbeData:
    with entered(plan.view, plan.host_view) as netns:
        roots = _roots(plan)
        if plan.site.scheme == "https":
            load_cas(plan, roots)  # on a starved node this must not eat into the limits
        started = time.monotonic()
        options = ConnectOptions(plan.site, plan.proxy, netns, roots, started + OWN_LIMIT)
        data = ProbeData(started, attempt(plan, options), netns.lost)
        return _experiment(plan, replace(options, deadline=started + PROBE_LIMIT), data)


def _roots(plan: ProbePlan) -> trust.Roots:
    target = plan.target
    if target.insecure:
        return None
    exclusive = target.strict or (target.only_ca and target.ca_pem)
    return (target.ca_pem,) if exclusive else (plan.view.ca_bundle, target.ca_pem)


def _experiment(plan: ProbePlan, options: ConnectOptions, data: ProbeData) -> ProbeData:
    own = data.own
    failed = not replies.works(plan, own)
    # A proxy's answer for a link-local address is suspect even when it is a good one.
    needs_direct = plan.also_direct or plan.service.is_link_local
    others = plan.other_routes if failed else (None,) if needs_direct and own.proxy else ()

    def start(
        changed: ConnectOptions, requests: Callable[[Session], None] | None = None
    ) -> Background[Attempt]:
        return Background(partial(attempt, plan, changed, requests))

    routes = [start(replace(options, proxy=proxy)) for proxy in others]
    spares = [start(replace(options, site=site)) for site in _spare_sites(plan) if failed]
    single = {name: start(*how) for name, how in _changes(plan, options, own, failed).items()}
    doubts_dns = own.lookup and (own.lookup.failure or any(map(dns.silent, own.lookup.answers)))
    resolvers = Background(partial(_each_resolver, options, own)) if doubts_dns else None
    again = _repeat(plan, options, own) if failed else ()
    results = {name: running.result() for name, running in single.items()}
    return replace(
        data,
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
    plan: ProbePlan, options: ConnectOptions, own: Attempt, failed: bool
) -> dict[str, tuple[ConnectOptions, Callable[[Session], None] | None]]:
    """The single experiments that this result calls for."""
    changes: dict[str, tuple[ConnectOptions, Callable[[Session], None] | None]] = {}
    error, host_view = own.error, plan.host_view
    for proxy in plan.curl_routes:
        site = Site.of(plan.plain_url) if plan.plain_url else options.site
        changes["as_curl"] = replace(options, site=site, proxy=proxy, roots=None), None
    if not failed:
        if (
            plan.service.ca.must_sign(own)
            and (published := plan.service.ca.published(own) or "").strip()
        ):
            changes["published_roots"] = replace(options, roots=(published,)), Session.shake_hands
        return changes
    if _sees_otherwise(options.netns, host_view) and not is_loopback(
        (options.proxy or options.site).host
    ):
        changes["from_host"] = replace(options, netns=Namespace(host_view)), None
    if _stalled(own):
        changes["small_segments"] = replace(options, segment=SMALL_SEGMENT), None
    if error and (error.stage, error.failure) == (Stage.TLS, Failure.RESET):
        deadline = min(options.deadline, time.monotonic() + error.waited + _SILENCE)
        changes["silence"] = replace(options, deadline=deadline), Session.listen
    if own.unverified and host_view.ca_bundle and host_view.ca_bundle not in (options.roots or ()):
        changes["host_roots"] = replace(options, roots=(host_view.ca_bundle, "")), None
    forbidden = error and error.reply and error.reply.status == 403
    if forbidden and options.site.scheme == "https" and options.site.port != 443:
        changes["port_443"] = replace(options, site=options.site._replace(port=443)), _tunnel_only
    return changes


def _spare_sites(plan: ProbePlan) -> list[Site]:
    sites = (Site.of(url) for url in plan.target.spares if not url_problem(url))
    return [site for site in sites if site != plan.site][:_MAX_SPARES]


def _sees_otherwise(netns: Namespace, host: NetworkView) -> bool:
    view = netns.view
    other_files = (view.resolv_conf, view.hosts) != (host.resolv_conf, host.hosts)
    return netns.namespace is not None or other_files


def _stalled(own: Attempt) -> bool:
    """It connected, and then nothing came."""
    error = own.error
    return error is not None and error.failure is Failure.TIMEOUT and error.stage is not Stage.TCP


def _tunnel_only(session: Session) -> None:
    session.connect()


def _each_resolver(options: ConnectOptions, own: Attempt) -> tuple[Answer, ...]:
    resolvers = resolvconf.parse(options.netns.view.resolv_conf).resolvers
    if own.lookup is None or len(resolvers) == 1:
        return ()
    deadline = min(options.deadline, time.monotonic() + _RESOLVER_LIMIT)
    ask = partial(resolver.ask_each, options.netns, own.lookup.name, deadline=deadline)
    return tuple(in_parallel([partial(ask, each) for each in resolvers]))


def _repeat(plan: ProbePlan, options: ConnectOptions, own: Attempt) -> tuple[Attempt, ...]:
    """Tells a blip, or one dead backend of several, from a steady fault."""
    error, wrong = own.error, replies.wrong_reply(plan, own)
    if error and error.stage is Stage.PROXY and error.failure is Failure.TIMEOUT:
        return ()  # the proxy is still trying, and will be for a minute
    if _stalled(own):
        return (attempt(plan, options),)  # the control for the small segments
    if error:
        reply = error.reply
        transient = error.failure in HANG_UPS or (reply is not None and reply.status >= 500)
    else:
        transient = wrong is not None and wrong.reply.status >= 500
    tries: list[Attempt] = []
    while (
        transient and len(tries) < _REPEATS and options.deadline - time.monotonic() > OWN_LIMIT / 2
    ):
        tries.append(attempt(plan, options))
    return tuple(tries)
