"""Likely causes that no pattern can show, since they depend on more than a line's words."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.recording import FATAL
from nodeprobe.model.host import NAT_ADDRESS
from nodeprobe.model.result import EvidenceStrength, Result
from nodeprobe.rulebook.value_kinds import valid

# Healthy nodes log these of workloads and optional features. As a program's last words they count.
_REFUSAL = re.compile(
    r"(?:(?P<run>fork/exec )?(?<![\w.:/-])(?P<path>/[^\s:\"']+)[\"']?(?:: \w+)?)?"
    r": (?P<errno>permission denied|operation not permitted|read-only file system)",
    re.IGNORECASE,
)
# The refusal is another machine's.
_REMOTE = re.compile(r"https?://|code = PermissionDenied|etcdserver: |publickey")
_MDNS_NAME = re.compile(r"[\w-]+\.local")


class Hint(NamedTuple):
    id: str
    summary: str
    path: str = ""


def hinted_cause(
    occurrence: ErrorOccurrence, values: Mapping[str, str], *, live: bool
) -> Hint | None:
    if occurrence.hit.case.id == FATAL:
        return _refusal(list(occurrence.quotes.values())[-1], values["component"])
    # On a live node, a probe of the same server says what is wrong with it.
    if "balancer" in values and occurrence.hit.case.id == "net.reset" and not live:
        return _unusable_server(values.get("host", ""), values["component"])
    return None


def _unusable_server(host: str, component: str) -> Hint | None:
    """The balancer of RKE2 and K3s closes the connection, and logs no reason, if it cannot dial."""
    start = f"{component} gets no answer from {host}"
    if _MDNS_NAME.fullmatch(host):
        return Hint("dns.mdns-name", f"{start}, a name that usually only mDNS knows.")
    if host == NAT_ADDRESS:
        return Hint("host.nat-address", f"{start}, the NAT address that leads each VM to itself.")
    return None


def _refusal(last_words: str, component: str) -> Hint | None:
    found = _REFUSAL.search(last_words)
    if not found or _REMOTE.search(last_words):
        return None
    path = valid({"path": found["path"] or ""}).get("path", "")
    if found["errno"].lower() == "read-only file system":
        summary = f"{component} died because {path or 'a file'} is on a read-only file system."
        return Hint("host.read-only-path", summary, path)
    if found["run"]:
        summary = f"{component} died because it may not run {path or 'a program'}."
        return Hint("host.exec-denied", summary, path)
    refused = f"access to {path}" if path else "something that it needs"
    return Hint("host.permission-denied", f"{component} died when it was refused {refused}.", path)


def as_result(ctx: DiagnosisContext, hint: Hint, symptom: Result) -> Result:
    result = ctx.result(
        hint.id,
        symptom.component,
        {**symptom.values, "path": hint.path},
        hint.summary.replace("the program", "The program", 1),
        symptom.evidence,
        confirmed=False,
        ready_to_alert=symptom.ready_to_alert,
    )
    strength = EvidenceStrength.DECISIVE if symptom.basis.fatal else symptom.basis.strength
    return replace(result, basis=symptom.basis._replace(strength=strength))
