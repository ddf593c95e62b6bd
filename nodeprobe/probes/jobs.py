"""Plans one round of probes. Planning connects to nothing, and loads no network code."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from nodeprobe.config.values import Config
from nodeprobe.core.endpoints import url_problem
from nodeprobe.core.model import Outcome, ProbeKey, Status
from nodeprobe.core.node import AGENTS, RUNTIMES, Fault, Host, RunState, Service, Subject, View
from nodeprobe.core.proxy import Proxy, Site, go_proxy
from nodeprobe.core.verdicts import curl, edits, outcome, settings, strict, words
from nodeprobe.core.verdicts import host as machine
from nodeprobe.core.verdicts.case import Case, is_cluster_internal, offers
from nodeprobe.core.verdicts.facts import Inquiry, Trials
from nodeprobe.probes.targets import Aim, aims

_MOST_PROXIES = 4


@dataclass(frozen=True, slots=True)
class Job:
    key: ProbeKey
    run: Callable[[], Outcome]  # ends within 10 s
    signature: Hashable  # a new one means that the last Outcome is out of date


def plan(
    subjects: Iterable[Subject],
    host: Host | None,
    config: Config,
    *,
    caller: Subject | None = None,
    preflight: bool = False,
) -> list[Job]:
    """With `preflight` the caller tests the server too, and config.server_url overrides nothing."""
    live = [subject for subject in subjects if subject.state is not RunState.STOPPED]
    present = [subject for subject in live if subject.component not in RUNTIMES]
    node = caller or Subject("node", "", RunState.RUNNING, env={})
    jobs: dict[ProbeKey, Job] = {}
    shared: dict[Inquiry, _Shared] = {}
    probers: dict[str, Subject] = {each.component: each for each in live} if present else {}
    for aim in aims(present, node, host, config, preflight):
        job = _network_job(aim, host, shared, preflight and aim.subject is node)
        jobs.setdefault(job.key, job)
        if aim.subject is node and not aim.direct:
            probers.setdefault(node.component, replace(node, targets=(aim.target,)))
    return [*jobs.values(), *_local_jobs(list(probers.values()), present, host)]


def _network_job(
    aim: Aim, host: Host | None, shared: "dict[Inquiry, _Shared]", preflight: bool
) -> Job:
    subject, target = aim.subject, aim.target
    who, service = edits.who(subject), words.SERVICE_NAMES[target.service]
    if problem := url_problem(target.url):
        where = f" in {target.origin}" if target.origin else ""
        summary = words.sentence(f"{who} has an unusable URL for {service}: it {problem}.")
        fault = Fault("server.url-invalid", summary, next=(f"Correct the URL{where}.",))
        return _settled(ProbeKey(target.service, subject.component), (fault,))
    plain_url = target.url if _goes_over_to_https(aim) else ""
    if plain_url:
        site = Site.of(plain_url)
        target = replace(target, url=f"https://{site.authority}{site.path}")
    key = ProbeKey(target.service, subject.component, Site.of(target.url).endpoint)
    if subject.env is None and not aim.direct:
        untested = (f"{service} as {who} reaches it: its proxy variables could not be read",)
        return Job(
            key, lambda: Outcome(key, time.monotonic(), Status.UNKNOWN, untested=untested), 0
        )
    inquiry = _inquiry(aim._replace(target=target), host, plain_url)
    inquiry = replace(inquiry, preflight=preflight and target.service is Service.RANCHER)
    source = shared.setdefault(inquiry, _Shared(inquiry))
    source.users += 1

    def run() -> Outcome:
        return outcome.judge(key, Case(subject, target, host, inquiry, source.trials(key)))

    # A new process id in the namespace's path is no reason to probe again.
    view = replace(inquiry.view, netns=None)
    return Job(key, run, (replace(inquiry, view=view), edits.pending(subject)[0] == subject.env))


def _runs_curl(aim: Aim) -> bool:
    """An agent's script does, as does the registration command that a preflight stands for."""
    script = aim.subject.component in AGENTS or edits.is_caller(aim.subject)
    return script and aim.target.service is Service.RANCHER


def _goes_over_to_https(aim: Aim) -> bool:
    """Given http://NAME, the agent's curl follows the redirect, and its tunnel is always wss."""
    site = Site.of(aim.target.url)
    return _runs_curl(aim) and (site.scheme, site.port) == ("http", 80)


def _inquiry(aim: Aim, host: Host | None, plain_url: str) -> Inquiry:
    subject, target, env = aim.subject, aim.target, aim.subject.env or {}
    host_view = host.view if host else View() if subject.view.netns else subject.view
    view = subject.view
    if replace(view, missing="", pod=False) == View():
        view = replace(host_view, missing=view.missing, pod=view.pod)
    proxy = None if aim.direct else go_proxy(target.url, env)
    others: list[Proxy | None] = [None] if proxy else []
    if target.service is not Service.METADATA and not is_cluster_internal(
        subject, Site.of(target.url)
    ):
        others += [each for each in offers(subject, host) if each != proxy][:_MOST_PROXIES]
    script = curl.route(subject, plain_url or target.url) if _runs_curl(aim) else proxy
    curl_routes = (script,) if script != proxy or plain_url else ()
    target = replace(target, origin="", url=target.url if aim.cloud else target.url.rstrip("/"))
    return Inquiry(
        *(target, proxy, view, host_view, tuple(others), curl_routes, aim.cloud),
        plain_url=plain_url,
        also_direct=strict.tests_directly(subject, target),
    )


class _Shared:
    """One inquiry's trials, which each of its components may take once."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.users = 0
        self._inquiry = inquiry
        self._lock = threading.Lock()
        self._trials: Trials | None = None
        self._takers: set[ProbeKey] = set()

    def trials(self, taker: ProbeKey) -> Trials:
        from nodeprobe.probes.experiments import gather  # loads TLS, which an idle node never needs

        with self._lock:
            trials = self._trials
            if not trials or taker in self._takers:
                trials, self._takers = gather(self._inquiry), set()
            self._takers.add(taker)
            self._trials = trials if len(self._takers) < self.users else None
            return trials


def _local_jobs(probers: list[Subject], present: list[Subject], host: Host | None) -> Iterator[Job]:
    for subject in probers:
        if subject.env or any(file.variables for file in subject.env_files):
            yield _settled(ProbeKey("settings", subject.component), settings.judge(subject, host))
    if host and present:
        yield _settled(ProbeKey("host", "node"), machine.disk_full(host, present))
        for subject in present:
            if subject.fails_on_swap:
                yield _settled(ProbeKey("host", subject.component), machine.swap_on(host, subject))


def _settled(key: ProbeKey, faults: tuple[Fault, ...]) -> Job:
    """A job whose answer is in what the sources have already read."""
    report = partial(Outcome, key, status=outcome.status_of(faults), faults=faults)
    signature = tuple((fault.summary, fault.severity) for fault in faults)
    return Job(key, lambda: report(started=time.monotonic()), signature)
