"""Faults of certificates and clocks, judged in the order that Go checks them."""

from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz

from nodeprobe.core.endpoints import address_of
from nodeprobe.core.node import AGENTS, CLUSTER_SERVICES, DISTRIBUTIONS, Fault, Service
from nodeprobe.core.verdicts import network, replies, route, words
from nodeprobe.core.verdicts.case import Case
from nodeprobe.core.verdicts.facts import Ask, Attempt, Break, Certificate

_DAY = 86400
_EXPIRING = 14 * _DAY
_SKEW = 300
_YEAR_9000 = 221_845_392_000
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's verification codes
_WRONG_NAME = (62, 64)
_PLACEHOLDERS = ("Kubernetes Ingress Controller Fake Certificate", "TRAEFIK DEFAULT CERT")
PUBLISHING = (
    "(Helm: privateCA=true and the secret tls-ca). That changes the checksum of every node,"
    " and each agent must then be given the new one."
)
STRICT_STEPS = (
    "With a certificate from a public CA, set agent-tls-mode to system-store in Rancher's global"
    " settings. Every cluster's agents are then deployed anew.",
    f"Or publish the CA of Rancher's own certificate as cacerts {PUBLISHING}",
)


def judge(case: Case, broke: Break) -> tuple[Fault, ...]:
    chain = case.own.unverified.chain if case.own.unverified else ()
    now = case.own.time
    out_of_date = [each for each in chain if not each.not_before <= now <= each.not_after]
    if broke.code in (_NOT_YET_VALID, _EXPIRED) or (chain and chain[0] in out_of_date):
        return _dates(case, broke, out_of_date[0] if out_of_date else None)
    if broke.code in _WRONG_NAME or (chain and not covers(chain[0], case.site.host)):
        return (_name_mismatch(case, chain),)
    return (_unknown_authority(case, broke, chain),)


def covers(certificate: Certificate, host: str) -> bool:
    if address := address_of(host):
        return address in map(address_of, certificate.names)
    host = host.lower().removesuffix(".")
    wanted = (host, "*." + host.partition(".")[2])
    return any(name.lower() in wanted for name in certificate.names)


def _evidence(case: Case, certificate: Certificate | None) -> tuple[str, ...]:
    if certificate is None:
        return case.evidence()
    names = [words.quoted(name) for name in certificate.names]
    return (
        *case.evidence(),
        f"subject: {words.quoted(certificate.subject)}",
        f"issuer: {words.quoted(certificate.issuer)}",
        f"names: {words.listed(names) or 'none; Go does not read the common name'}",
        f"valid: {words.date(certificate.not_before)} to {words.date(certificate.not_after)}",
    )


def _dates(case: Case, broke: Break, certificate: Certificate | None) -> tuple[Fault, ...]:
    """`certificate` is None when it is a trusted CA, which the server does not send."""
    early = case.own.time < certificate.not_before if certificate else broke.code == _NOT_YET_VALID
    id_, state = ("tls.not-yet-valid", "is not valid yet") if early else ("tls.expired", "expired")
    if certificate and not early:
        state += f" on {words.date(certificate.not_after)}"
    leaf = case.own.unverified and certificate in case.own.unverified.chain[:1]
    which = f"certificate of {case.what}" if leaf else f"CA that vouches for {case.what}"
    fault = Fault(id_, f"The {which} {state}.", _evidence(case, certificate))
    offset = _clock_offset(case.own)
    if offset is None:
        steps = (f"Check this node's clock: it says {words.date(case.own.time)}.",)
        return (replace(fault, next=(*steps, f"If that is right, renew the {which}.")),)
    there = case.own.time - offset
    right_there = not certificate or certificate.not_before <= there <= certificate.not_after
    if abs(offset) > 30 and right_there and (certificate or abs(offset) > _SKEW):
        effect = ", so a valid certificate is rejected."
        return (_skew(case, offset, effect, "error"), fault)
    clock = f"clock: the server's says {words.date(there)}, so this node's is not to blame"
    step = f"Renew the {which}."
    if early:
        step = "Check the clock of whatever issued the certificate, and issue it again."
    return (replace(fault, evidence=(*fault.evidence, clock), next=(step,)),)


def _name_mismatch(case: Case, chain: tuple[Certificate, ...]) -> Fault:
    host, leaf = case.site.host, chain[0] if chain else None
    evidence = _evidence(case, leaf) + network.address_evidence(case)
    summary = f"{case.who} rejects the certificate of {case.what}: it is not for {host}."
    steps = (
        f"Issue a certificate that names {host}, or use one of its names in {case.url_origin}.",
    )
    if leaf and any(name in leaf.subject for name in _PLACEHOLDERS):
        summary = (
            f"The ingress at {case.site.endpoint} shows its placeholder certificate for {host}."
        )
        steps = (
            f"Check that an Ingress has the host {host}, and that its TLS secret exists and names"
            " it too:\nkubectl -n cattle-system get ingress,secret/tls-rancher-ingress",
        )
    elif case.own.heard and not replies.arrives(case.inquiry, case.own):
        evidence += (f"site: not {case.service}: {words.page_words(case.own.heard[Ask.FIRST])}",)
        steps = (f"Another site answers: check {case.url_origin} and where {host} points.",)
    elif case.target.service in CLUSTER_SERVICES:
        steps = (f"On the servers, add {host} to tls-san (kubeadm: certSANs) and restart them.",)
        # An agent dials through its own balancer, and so verifies the name 127.0.0.1.
        agent = case.subject.component in DISTRIBUTIONS and "agent" in case.subject.restart
        if agent and leaf and covers(leaf, "127.0.0.1"):
            summary = f"The certificate of {case.what} is not for {host}; only agents can join so."
            return Fault("tls.name-mismatch", summary, evidence, steps, "info")
    return Fault("tls.name-mismatch", summary, evidence, steps)


def _unknown_authority(case: Case, broke: Break, chain: tuple[Certificate, ...]) -> Fault:
    evidence = (*_evidence(case, chain[0] if chain else None), f"reason: {broke.detail}")
    issuer = words.quoted(chain[-1].issuer) if chain else "its issuer"
    summary = f"{case.who} does not trust {issuer}, which signed the certificate of {case.what}."
    if chain and chain[0].subject == chain[0].issuer:
        summary = f"{case.who} does not trust the self-signed certificate of {case.what}."
    host_trusts = case.works(case.trials.host_roots)
    if host_trusts:
        evidence += (f"host's CAs: they trust it, but {case.who} does not use them",)
    if case.own.proxy and case.works(case.direct):
        summary = (
            f"The proxy {case.own.proxy.endpoint} replaces the certificate of {case.what} with"
            f" one from {issuer}, which {case.who} does not trust; direct works."
        )
        return Fault("tls.unknown-authority", summary, evidence, route.go_direct(case))
    if case.target.strict and host_trusts and not case.own.published_ca_signs:
        summary = f"{case.who} trusts only Rancher's cacerts, which did not sign {case.what}."
        steps = (exempt_from_inspection(case, issuer), *STRICT_STEPS)
        return Fault("ca.strict-mode", summary, evidence, steps)
    if case.own.published_ca_signs:
        evidence += ("published CA: the certificate verifies against the CA that the server gives",)
    return Fault("tls.unknown-authority", summary, evidence, _trust_steps(case, chain, issuer))


def exempt_from_inspection(case: Case, issuer: str) -> str:
    """Comes before any step that would trust the issuer, who may be a proxy."""
    who = f"the proxy {case.own.proxy.endpoint}" if case.own.proxy else "a firewall on the way"
    return f"If {issuer} belongs to {who}, have that exempt {case.site.host} from TLS inspection."


def _trust_steps(case: Case, chain: tuple[Certificate, ...], issuer: str) -> tuple[str, ...]:
    service, published = case.target.service, replies.published_ca(case.own)
    if service is Service.RANCHER and published and case.own.published_ca_signs:
        lead = "Rancher uses a private CA. Compare this with its registration command, and use it"
        if case.subject.component in AGENTS or case.subject.component == "node":
            return (f"{lead}:\n--ca-checksum {replies.checksum(published)}",)
        return ("Rancher's CA has changed: run the cluster's registration command here again.",)
    steps = [exempt_from_inspection(case, issuer)]
    if len(chain) == 1 and chain[0].subject != chain[0].issuer:
        steps.append(
            f"The server sent one certificate: if {issuer} is an intermediate, send it too."
        )
    if service is Service.RANCHER:
        steps.append(
            f"Only if {issuer} signed Rancher's own certificate, which every node is shown,"
            f" publish its root as cacerts {PUBLISHING}"
        )
    elif service is Service.KEYSTONE:
        conf = case.subject.cloud_config or "cloud.conf"
        steps.append(f"Set ca-file under [Global] in {conf} to a file with the root of {issuer}.")
    else:
        steps.append(f"Check that {case.url_origin} leads to the cluster that this node joined.")
    return tuple(steps)


def expiring(case: Case) -> Fault | None:
    if not case.own.chain or case.target.insecure:
        return None
    first = min(case.own.chain, key=lambda certificate: certificate.not_after)
    left, lifetime = first.not_after - case.own.time, first.not_after - first.not_before
    renews_itself = lifetime <= 2 * _DAY + 3600 or "Let's Encrypt" in first.issuer
    if left > _EXPIRING or (renews_itself and left > lifetime / 5):
        return None
    which = "certificate of" if first is case.own.chain[0] else "CA that vouches for"
    summary = f"The {which} {case.what} expires on {words.date(first.not_after)}."
    step = f"Renew it within {words.span(left)}."
    return Fault("tls.expiring", summary, _evidence(case, first)[1:], (step,), "warning")


def clock_skew(case: Case) -> Fault | None:
    offset = _clock_offset(case.own)
    if offset is None or abs(offset) <= _SKEW:
        return None
    return _skew(case, offset, "; new certificates and tokens may be refused.", "warning")


def _skew(case: Case, offset: float, effect: str, severity: str) -> Fault:
    direction = "ahead of" if offset > 0 else "behind"
    summary = f"This node's clock is {words.span(abs(offset))} {direction} that of {case.what}"
    evidence = (
        f"this node: {words.date(case.own.time)}",
        f"server: {words.date(case.own.time - offset)}, by its Date header",
    )
    steps = (
        "If this node's time is the wrong one, turn on time synchronisation:\n"
        "timedatectl set-ntp true",
        f"Otherwise set the clock of {case.site.host}.",
    )
    proved = severity == "error"
    return Fault("host.clock-skew", summary + effect, evidence, steps, severity, proved)


def _clock_offset(attempt: Attempt) -> float | None:
    """How far this node's clock is ahead of the server's."""
    for reply in attempt.heard.values():
        cached = "age" in reply.headers
        try:
            parsed = None if cached else parsedate_tz(reply.headers.get("date", ""))
            if parsed and 0 <= (there := mktime_tz(parsed)) < _YEAR_9000:
                return reply.received - there
        except (ValueError, OverflowError, IndexError):
            continue
    return None
