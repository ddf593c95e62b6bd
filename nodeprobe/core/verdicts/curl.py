"""The agent's script must reach /ping with curl, which may take another route than Go."""

from nodeprobe.core import versions
from nodeprobe.core.node import AGENTS, Fault, RunState, Subject
from nodeprobe.core.proxy import Proxy, curl_proxy
from nodeprobe.core.verdicts import edits, words
from nodeprobe.core.verdicts.case import Case
from nodeprobe.core.verdicts.facts import Failure

# curl knows ranges in NO_PROXY from 7.86. Agent images up to 2.6.8 are built on Ubuntu 18.04 or
# SLE 15.3, which have an older one. From 2.7.9 they are on SLE 15.5; those between may have either.
_LAST_WITHOUT_RANGES, _FIRST_WITH_RANGES = (2, 6, 8), (2, 7, 9)


def _knows_ranges(subject: Subject) -> bool | None:
    """None: its version does not tell."""
    if subject.component not in AGENTS:
        return True
    version = versions.parse_version(subject.version)
    if version is None or _LAST_WITHOUT_RANGES < version < _FIRST_WITH_RANGES:
        return None
    return version >= _FIRST_WITH_RANGES


def route(subject: Subject, url: str) -> Proxy | None:
    """In doubt, that of the older curl, since Go's route is tested anyway."""
    return curl_proxy(url, subject.env or {}, ranges=bool(_knows_ranges(subject)))


def is_certain(subject: Subject, url: str) -> bool:
    return _knows_ranges(subject) is not None or not _rests_on_a_range(subject, url)


def _rests_on_a_range(subject: Subject, url: str) -> bool:
    return route(subject, url) != curl_proxy(url, subject.env or {})


def judge(case: Case) -> Fault | None:
    """For when Go's own route works."""
    curl = case.trials.as_curl
    if curl is None or not curl.broke or curl.broke.failure is Failure.CERTIFICATE:
        return None
    subject, given = case.subject, case.inquiry.plain_url
    evidence: tuple[str, ...] = (
        f"curl: {words.route_words(curl.proxy)}: {case.result(curl)}",
        f"Go: {words.route_words(case.own.proxy)}: {case.result(case.own)}",
    )
    down = subject.state is RunState.DOWN
    if given:
        summary = f"{case.who} first tests {case.what} over plain HTTP, which fails; HTTPS works."
        step = f"Change {case.url_origin} to:\n{case.target.url}"
        severity = "error" if down or edits.is_caller(subject) else "warning"
        return Fault("server.url-invalid", summary, evidence, (step,), severity)
    sure = is_certain(subject, case.target.url)
    if _rests_on_a_range(subject, case.target.url):
        evidence += ("NO_PROXY: only a range covers it, and curl before 7.86 ignores ranges",)
    summary = (
        f"{case.who} tests {case.what} with curl, which reads the proxy variables differently"
        f" and fails {words.route_words(curl.proxy)}; Go's route works."
    )
    values = {"NO_PROXY": edits.with_entries(subject, [case.site.host])}
    if case.own.proxy:
        exempt = edits.proxying(subject, case.site._replace(host=f"x.{case.site.host}"))
        values = {case.variable: case.own.proxy.url, "NO_PROXY": exempt}
    severity = "error" if down else "warning" if sure else "info"
    steps = edits.setting(subject, values)
    return Fault("proxy.config-invalid", summary, evidence, steps, severity, sure)
