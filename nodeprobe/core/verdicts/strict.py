"""Faults that only Rancher's strict agent-tls-mode brings, on a path that otherwise works."""

import re

from nodeprobe.core import versions
from nodeprobe.core.node import AGENTS, Fault, RunState, Service, Subject, Target
from nodeprobe.core.verdicts import replies, trust, words
from nodeprobe.core.verdicts.case import Case
from nodeprobe.core.verdicts.facts import Ask, Attempt

_TEST_USES_PROXY = (2, 15, 0)  # rancher/rancher#52886
_SETTING = re.compile(rb"""^(?:export )?STRICT_VERIFY=["']?(\w+)""", re.MULTILINE)
_HEADER = 4096  # Rancher puts its settings before the script, which has defaults of its own


def tests_directly(subject: Subject, target: Target) -> bool:
    """Before it dials its tunnel, a strict agent tests Rancher's CA with no proxy."""
    if not (subject.component in AGENTS and target.service is Service.RANCHER and target.strict):
        return False
    version = versions.parse_version(subject.version)
    return version is None or version < _TEST_USES_PROXY


def direct_test_steps(case: Case) -> tuple[str, ...]:
    return (
        f"Open a direct route from {case.who} to {case.site.endpoint}: before Rancher 2.15,"
        " no proxy variable applies to this test.",
        "Or upgrade to Rancher 2.15, or set STRICT_VERIFY=false among the cluster's agent"
        " environment variables, so that the agent also trusts its image's CAs.",
    )


def direct_test_fails(case: Case) -> Fault | None:
    direct = case.direct
    if not (case.inquiry.also_direct and direct and direct.broke):
        return None
    known = versions.parse_version(case.subject.version) is not None
    # One that runs has passed the test, or is in the five seconds that it may take.
    down = case.subject.state is RunState.DOWN
    summary = (
        f"{case.who} is in strict mode and tests {case.what} without its proxy, which"
        f" {'fails' if down else 'stops it at its next start'}; only the proxy gets there."
    )
    severity = "" if down else "warning" if known else "info"
    steps = direct_test_steps(case)
    return Fault("proxy.missing", summary, case.evidence(), steps, severity, known)


def is_demanded(attempt: Attempt) -> bool:
    """Whether Rancher's installer would set up a strict agent."""
    script = attempt.replies.get(Ask.INSTALLER)
    setting = _SETTING.search(script.body[:_HEADER]) if script and script.status == 200 else None
    return setting is not None and setting[1].lower() == b"true"


def installer_fails(case: Case) -> Fault | None:
    published = replies.published_ca(case.own)
    if published is None or not is_demanded(case.own):
        return None
    setting = "installer: /system-agent-install.sh sets STRICT_VERIFY=true"
    if not published.strip():
        summary = f"{case.what} is in strict mode and publishes no CA, so its installer aborts."
        return Fault("ca.strict-mode", summary, (setting, "cacerts: empty"), trust.STRICT_STEPS)
    alone = case.trials.published_roots
    if not (alone and alone.unverified and alone.unverified.chain):
        return None
    issuer = words.quoted(alone.unverified.chain[-1].issuer)
    summary = f"{case.what} is in strict mode, but its cacerts did not sign its certificate."
    steps = (trust.exempt_from_inspection(case, issuer), *trust.STRICT_STEPS)
    return Fault("ca.strict-mode", summary, (setting, f"issuer: {issuer}"), steps)
