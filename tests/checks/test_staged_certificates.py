"""Faults of certificates, CAs and clocks, behind real nginx."""

import pytest

from tests import needs
from tests.checks.staging import PREFLIGHT, diagnosed, healthy, said, system_agent
from tests.lab import authority, lab_authority, self_signed, servers
from tests.lab.rancher import Rancher

NAME = "rancher.lab.test"
PLACEHOLDER = "/O=Acme Co/CN=Kubernetes Ingress Controller Fake Certificate"


@pytest.fixture
def rancher(lab):
    return Rancher(lab.servers, 80, certificate=None)


def without_its_intermediate():
    certificate = lab_authority().intermediate().issue(NAME)
    return {"certificate": certificate, "chain": certificate.pem}


def issued(*names, by=lab_authority, **options):
    return lambda: {"certificate": by().issue(*names, **options)}


FAULTS = {
    "foreign-ca": (
        "tls.unknown-authority",
        "CN=Snoop",
        issued(NAME, by=lambda: authority("Snoop")),
    ),
    "no-intermediate": ("tls.unknown-authority", "sent one certificate", without_its_intermediate),
    "expired": ("tls.expired", "not to blame", issued(NAME, days=(-40, -10))),
    "expired-and-untrusted": (
        "tls.expired",
        "expired on",
        issued(NAME, by=authority, days=(-9, -1)),
    ),
    "not-yet-valid": ("tls.not-yet-valid", "not to blame", issued(NAME, days=(3, 30))),
    "expiring": ("tls.expiring", "within 9 days", issued(NAME, days=(-80, 9))),
    "other-name": ("tls.name-mismatch", "names: old.lab.test", issued("old.lab.test")),
    "placeholder": (
        "tls.name-mismatch",
        "placeholder",
        lambda: {"certificate": self_signed("ingress.local", subject=PLACEHOLDER)},
    ),
}


@pytest.mark.parametrize(("finding_id", "words", "tls"), FAULTS.values(), ids=FAULTS)
@pytest.mark.interpreter
def test_a_bad_certificate(lab, node, rancher, finding_id, words, tls):
    node.trust(lab_authority())
    nginx = servers.nginx(lab.servers, rancher, **tls())
    assert words in said(diagnosed(node, finding_id, *PREFLIGHT))
    nginx.stop()
    servers.nginx(lab.servers, rancher)
    healthy(node, *PREFLIGHT)


def test_a_private_ca_needs_the_checksum_that_is_printed(lab, node, rancher):
    servers.nginx(lab.servers, rancher)
    flag = diagnosed(node, "tls.unknown-authority", *PREFLIGHT)["next"][0].splitlines()[-1]
    healthy(node, *PREFLIGHT, *flag.split())


@pytest.mark.parametrize(
    ("finding_id", "published"),
    [
        ("ca.checksum-mismatch", lambda: authority("Newer").pem),
        ("ca.cacerts-empty", lambda: ""),
        ("ca.cacerts-invalid", lambda: "/etc/rancher/ssl/cacerts.pem"),
    ],
)
def test_what_rancher_publishes(lab, node, rancher, finding_id, published):
    servers.nginx(lab.servers, rancher)
    args = (*PREFLIGHT, "--ca-checksum", lab_authority().checksum)
    rancher.cacerts = published()
    diagnosed(node, finding_id, *args)
    rancher.cacerts = lab_authority().pem
    healthy(node, *args)


def test_strict_mode_with_a_public_certificate(lab, node, rancher):
    servers.nginx(lab.servers, rancher)
    node.trust(lab_authority())
    rancher.cacerts = ""
    agent = system_agent(node, ca="", CATTLE_AGENT_STRICT_VERIFY="true")
    assert "agent-tls-mode" in said(diagnosed(node, "ca.strict-mode"))
    node.write(agent.file, "CATTLE_AGENT_STRICT_VERIFY=false\n")
    agent.restart()
    healthy(node)


@pytest.mark.parametrize(("shift", "direction"), [("-30d", "behind"), ("+400d", "ahead of")])
def test_a_wrong_clock_is_not_blamed_on_the_certificate(lab, node, rancher, shift, direction):
    servers.nginx(lab.servers, rancher)
    node.trust(lab_authority())
    command = node.command
    node.command = [needs.program("faketime"), "--exclude-monotonic", "-f", shift, *command]
    assert f"days {direction}" in diagnosed(node, "host.clock-skew", *PREFLIGHT)["summary"]
    node.command = command
    healthy(node, *PREFLIGHT)
