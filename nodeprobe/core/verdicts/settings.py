"""Proxy settings that do not do what their author meant. No network is needed to see it."""

import re
from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from nodeprobe.core import noproxy
from nodeprobe.core.endpoints import address_of, url_problem
from nodeprobe.core.node import AGENTS, Fault, Host, Service, Subject
from nodeprobe.core.proxy import go_proxy, go_value, parse_proxy
from nodeprobe.core.redact import MASK
from nodeprobe.core.verdicts import cluster, curl, edits, words

_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY")
_PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
_RUNS_CURL = AGENTS | {"rancher-system-agent", "node"}

_Flaw = tuple[str, tuple[str, ...]]  # what is wrong, and the steps that mend it


def judge(subject: Subject, host: Host | None) -> tuple[Fault, ...]:
    env = subject.env or {}
    flaws = [*_stale(subject), *_values(subject, env), *_spellings(subject, env)]
    flaws += _curl_differs(subject, env)
    faults = [*_rancher_server(subject, env, host), *cluster.uncovered_servers(subject)]
    if flaws:
        evidence = tuple(f"also: {text}" for text, _ in flaws[1:])
        steps = tuple(dict.fromkeys(step for _, steps in flaws for step in steps))
        summary = f"{words.sentence(edits.who(subject))}: {flaws[0][0]}."
        faults.append(Fault("proxy.config-invalid", summary, evidence, steps, "info"))
    return tuple(faults)


def url_flaw(value: str) -> str:
    """What is wrong with a proxy's URL, without quoting it."""
    if value != value.strip():
        return "has a space or a line end around it"
    if value[:1] in "\"'" or value[-1:] in "\"'":
        return "has quotes as part of its value"
    if "@" in value:
        return "has a login that is not percent-encoded"
    return "is not a valid URL"


def mended_url(value: str) -> str:
    """The URL that was meant, safe to show."""
    bare = value.strip().strip("\"'")
    scheme = re.match(r"(https?|socks5h?)://", bare)
    _, at, endpoint = bare[scheme.end() if scheme else 0 :].rpartition("@")
    proxy = parse_proxy(endpoint)
    place = proxy.endpoint if proxy and not proxy.malformed else "PROXY:PORT"
    return f"{scheme[1] if scheme else 'http'}://{MASK + at if at else ''}{place}"


def _stale(subject: Subject) -> Iterator[_Flaw]:
    if paths := edits.pending(subject)[1]:
        restart = edits.restart_words(subject, subject.env_files)
        text = f"{words.listed(paths)} changed after it started, so it has the old proxy settings"
        yield text, (f"To take up the change, {restart}.",)


def _values(subject: Subject, env: Mapping[str, str]) -> Iterator[_Flaw]:
    for name in _PROXIES:
        value = go_value(name, env)
        proxy = parse_proxy(value)
        if value and (proxy is None or proxy.malformed):
            text = f"{edits.origin(subject, name)} {url_flaw(value)}"
            yield text, edits.setting(subject, {name: mended_url(value)})
    if not _has_proxy(env):
        if env.get("ALL_PROXY") or env.get("all_proxy"):
            yield "Go ignores ALL_PROXY, so it goes direct", ()
    elif ignored := noproxy.ignored(go_value("NO_PROXY", env)):
        entries = words.listed([words.quoted(entry, 60) for entry in ignored])
        mended = edits.with_entries(subject, ())
        steps: tuple[str, ...] = (
            "Write each entry as a name, a .domain, an address or a range such as 10.0.0.0/8.",
        )
        if mended != go_value("NO_PROXY", env):
            steps = edits.setting(subject, {"NO_PROXY": mended})
        yield f"Go ignores {entries} in {edits.origin(subject, 'NO_PROXY')}", steps


def _spellings(subject: Subject, env: Mapping[str, str]) -> Iterator[_Flaw]:
    for name in (*_PROXIES, "NO_PROXY") if _has_proxy(env) else ():
        upper, lower = env.get(name), env.get(name.lower())
        if not upper or not lower:
            continue
        text = f"{name} and {name.lower()} differ: Go reads the first, curl the second"
        if name != "NO_PROXY":
            if parse_proxy(upper) != parse_proxy(lower):
                yield text, (f"Give {name} and {name.lower()} the same value.",)
            continue
        # RKE2 and K3s append the cluster's ranges to the upper-case one by themselves.
        if set(noproxy.repaired(lower)) - set(noproxy.repaired(upper)):
            both = edits.with_entries(subject, noproxy.repaired(lower))
            yield text, edits.setting(subject, {name: both})


def _curl_differs(subject: Subject, env: Mapping[str, str]) -> Iterator[_Flaw]:
    for target in subject.targets if subject.component in _RUNS_CURL else ():
        if target.service is Service.RANCHER and not url_problem(target.url):
            go, script = go_proxy(target.url, env), curl.route(subject, target.url)
            if go != script and not (go and go.malformed):
                goes = "goes" if curl.is_certain(subject, target.url) else "may go"
                routes = f"{words.route_words(script)}, but Go goes {words.route_words(go)}"
                yield f"its script's curl {goes} to Rancher {routes}", ()


def _has_proxy(env: Mapping[str, str]) -> bool:
    return any(go_value(name, env) for name in _PROXIES)


def _rancher_server(subject: Subject, env: Mapping[str, str], host: Host | None) -> Iterator[Fault]:
    """Rancher dials its own services, and each cluster's API by a private address."""
    if subject.component != "rancher" or not _has_proxy(env):
        return
    no_proxy = go_value("NO_PROXY", env)

    def covered(name: str) -> bool:
        return noproxy.go_exempts(no_proxy, name, 443)

    def lacks(cidr: str) -> bool:
        try:
            network = ip_network(cidr, strict=False)
        except ValueError:
            return False
        return not (covered(str(network[0])) and covered(str(network[-1])))

    own = [cidr for cidr in edits.cluster_ranges(subject) if lacks(cidr)]
    missing = [cidr for cidr in _PRIVATE_RANGES if lacks(cidr)]
    missing += [cidr for cidr in own if not cidr.startswith("10.")]
    missing += [name for name in edits.CLUSTER_NAMES if not covered(f"rancher.cattle-system{name}")]
    if not missing:
        return
    addresses = [address_of(each) for each in (host.addresses if host else ())]
    private = [str(a) for a in addresses if a and a.version == 4 and a.is_private]
    neighbours = [each for each in private if not each.startswith("127.")]
    # A narrower list than the usual one may be deliberate, if it has what is plainly needed.
    needed = bool(own) or (bool(neighbours) and not any(map(covered, neighbours)))
    summary = (
        f"The Rancher server sends {words.listed(missing)} to its proxy; a cluster there would"
        " wait for ever to register."
    )
    steps = edits.setting(subject, {"NO_PROXY": edits.with_entries(subject, missing)})
    yield Fault(
        "proxy.no-proxy-gap",
        summary,
        (f"NO_PROXY: {words.quoted(no_proxy, 200) or 'not set'}",),
        (*steps, "If Helm installed Rancher, put that list in the chart's noProxy value instead."),
        "warning" if needed else "info",
        confirmed=False,
    )
