"""Sharpens a certificate error with the certificates that the agent printed, and with its dates."""

from collections.abc import Mapping
from dataclasses import replace

from nodeprobe.components.component import Trait
from nodeprobe.components.rancher import AGENT
from nodeprobe.components.table import has_trait
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.times import dated
from nodeprobe.model.result import Result
from nodeprobe.rulebook.templates import fill, fill_steps
from nodeprobe.text.durations import format_duration

Values = Mapping[str, str]

_SIGNAL = "certificates-shown"
_PLACES = {"leaf": "Rancher's certificate", "chain": "A CA in Rancher's chain"}
_CACERTS = "The CA in Rancher's cacerts"
_RANCHERS_OWN_CA = ("CN=dynamiclistener-ca", "CN=cattle-ca")
_PLACEHOLDERS = ("Kubernetes Ingress Controller Fake Certificate", "TRAEFIK DEFAULT CERT")

_SET_CLOCK = (
    "If this node's time is wrong, set it and turn on time synchronisation, on the hypervisor too:"
    "\ntimedatectl set-ntp true",
    "If it is right, the machine that issued the certificate is ahead. Set that clock, then wait "
    "until {cert_starts} or issue the certificate again.",
)
_RENEW = {
    "leaf": "Renew the certificate for {cert_names|Rancher's name} where {endpoint|Rancher} ends "
    "TLS: in the tls-rancher-ingress secret, or on the balancer. Its issuer is "
    "{cert_issuer|named above}.",
    "chain": "Replace {cert_ending|that CA} in the chain that {endpoint|Rancher} sends with its "
    "issuer's current one. The certificate itself has not expired.",
    "cacerts": "Renew {cert_ending|that CA}, and put it in Rancher's tls-ca secret. That changes "
    "the checksum of every node, and each agent must then be given the new one.",
}
_CLOCK_AHEAD = "If {cert_ends} has not yet passed, this node's clock is ahead: set that instead."
_OTHER_CERTIFICATE = (
    "The agent fetched those directly. If it has a proxy that inspects TLS, or the balancer has "
    "several backends, look at the certificate that each presents."
)
_NEEDS_CHECKSUM = (
    "{cert_issuer|The issuer} is Rancher's own CA, and the agent was given no checksum for it. "
    "Register with the --ca-checksum of the current command (for a pod, CATTLE_CA_CHECKSUM)."
)
_NEEDS_CHAIN = (
    "{endpoint|The server} sends no intermediate certificate. Unless {cert_issuer|the issuer} is a "
    "root, add its certificate after the server's, in tls.crt of tls-rancher-ingress or on the "
    "balancer."
)
_NEEDS_SECRET = (
    "That is the ingress controller's placeholder. Check that Rancher's ingress has the host name "
    "{host|in the URL}, and that its secret tls-rancher-ingress exists and is valid for it."
)
_USE_A_NAME = (
    "Set Rancher's server-url to a name that the certificate has ({cert_names}) and register "
    "again, or issue it again with {host|this name} among its SANs."
)


def review(ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result:
    if not result.id.startswith("tls."):
        return result
    shown = _shown(ctx, occurrence) if has_trait(result.component, Trait.RANCHER_AGENT) else {}
    if not shown:
        return _with_distance(result)
    # The component's facts may still hold the fields of an earlier run's dump.
    values = {k: v for k, v in result.values.items() if not k.startswith("cert_")} | dict(shown)
    if result.id in ("tls.expired", "tls.not-yet-valid"):
        return _by_dates(result, values)
    if result.id == "tls.unknown-authority" and "cert_issuer" in values:
        return _by_issuer(result, values)
    if result.id == "tls.name-mismatch" and "cert_names" in values and not _is_placeholder(values):
        summary = "{component} asks for {host|Rancher}, but the certificate is for {cert_names}."
        steps = fill_steps([_USE_A_NAME], values)
        return replace(result, summary=fill(summary, values), next=steps or result.next)
    return result


def _shown(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> Values:
    """What the failing run printed. In a saved log, the summary may not say which agent's it is."""
    started = occurrence.run.started
    for name in (occurrence.component, AGENT.name):
        history = ctx.histories.get(name)
        for sign in history.signals.values() if history else ():
            if sign.signal.name == _SIGNAL and not (started and started.order > sign.mark.order):
                return sign.values
    return {}


def _seconds(earlier: str | None, later: str | None) -> float | None:
    start, end = dated(earlier or ""), dated(later or "")
    return end.seconds - start.seconds if start and end else None


def _with_distance(result: Result) -> Result:
    """Go's two times may be in different zones, which hides how far apart they are."""
    clock, values = result.values.get("clock"), result.values
    early, late = _seconds(clock, values.get("starts")), _seconds(values.get("ended"), clock)
    if not (distance := early or late) or distance < 0:
        return result
    side = "before the certificate starts" if early else "past the certificate's end"
    note = f"clock: {clock} is {format_duration(distance)} {side}"
    return replace(result, evidence=(*result.evidence, note))


def _by_dates(result: Result, shown: Values) -> Result:
    values = {**shown, "clock": shown.get("clock") or shown.get("cert_clock", "")}
    early = _seconds(values["clock"], values.get("cert_starts"))
    late = _seconds(values.get("cert_ends"), values["clock"])
    if early is None or late is None:
        if "cert_ends" not in values:
            return result
        dates = "shown: valid from {cert_starts|an unknown date} to {cert_ends}"
        return replace(result, evidence=(*result.evidence, fill(dates, values)))
    if early > 0:
        summary = (
            f"This node's clock says {values['clock']}, which is {format_duration(early)} before "
            f"{_named(values, 'cert_starting')} becomes valid."
        )
        steps = fill_steps(_SET_CLOCK, values)
        return replace(result, id="host.clock-skew", summary=summary, next=steps, confirmed=False)
    if late > 0:
        summary = (
            f"{_named(values, 'cert_ending', capital=True)} expired on {values['cert_ends']}, "
            f"{format_duration(late)} ago by this node's clock."
        )
        steps = fill_steps((_RENEW[values["cert_ending_place"]], _CLOCK_AHEAD), values)
        return replace(result, id="tls.expired", summary=summary, next=steps, confirmed=True)
    if "leaf" not in values["cert_places"]:  # the paste lacks the one that matters most
        return _with_distance(result)
    note = "shown: the certificates that the agent printed are valid by its clock"
    steps = (_OTHER_CERTIFICATE, *result.next)
    return replace(result, evidence=(*result.evidence, note), next=steps, confirmed=False)


def _named(values: Values, key: str, capital: bool = False) -> str:
    place = _PLACES.get(values.get(f"{key}_place", ""), _CACERTS)
    place = place if capital or place.startswith("Rancher") else place[0].lower() + place[1:]
    return f"{place} ({values[key]})" if key in values else place


def _is_placeholder(values: Values) -> bool:
    return any(name in values.get("cert_issuer", "") for name in _PLACEHOLDERS)


def _by_issuer(result: Result, values: Values) -> Result:
    places, steps = values["cert_places"].split(), result.next
    if _is_placeholder(values):
        steps = fill_steps([_NEEDS_SECRET], values)
    elif not any(name in values["cert_issuer"] for name in _RANCHERS_OWN_CA):
        steps = fill_steps([] if "chain" in places else [_NEEDS_CHAIN], values) + steps
    elif "cacerts" not in places:
        steps = fill_steps([_NEEDS_CHECKSUM], values)
    if "issuer" in values:  # the agent's own comparison says more
        return replace(result, next=steps)
    summary = (
        "{component} does not trust the certificate of {peer|Rancher}, which is for "
        "{cert_names|no name} and issued by {cert_issuer}."
    )
    return replace(result, summary=fill(summary, values), next=steps)
