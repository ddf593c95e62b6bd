"""A server's context is narrowed to the CA that signed, and that never changes a result."""

import pytest

from nodeprobe.model.environment import NetworkView
from nodeprobe.net import trust
from tests.checks.probing import ids, probe
from tests.lab import authority
from tests.lab.rancher import Rancher

pytestmark = pytest.mark.interpreter

HOST = "127.0.0.1"


@pytest.fixture
def cas():
    return authority("First"), authority("Second")


def faults(rancher, bundle, certificate=None):
    """Probes, after giving the server any new certificate."""
    rancher.cacerts = ""
    if certificate:
        rancher.context = certificate.server_context()
    run = probe(rancher.url, view=NetworkView(ca_bundle=bundle))
    assert run.route_works == (not ids(run))
    return ids(run)


def cas_held(bundle):
    return len(trust.of_server((bundle, ""), HOST).context.get_ca_certs())


def test_a_server_may_move_to_another_trusted_ca(cas):
    first, second = cas
    bundle = first.pem + second.pem
    with Rancher(certificate=first.intermediate().issue(HOST)) as rancher:
        assert faults(rancher, bundle) == []
        assert cas_held(bundle) == 1
        assert faults(rancher, bundle, second.issue(HOST)) == []
        assert cas_held(bundle) == 2


def test_a_fault_after_a_pass_is_found(cas):
    first, second = cas
    bundle = first.pem + second.pem
    with Rancher(certificate=first.issue(HOST)) as rancher:
        assert faults(rancher, bundle) == []
        assert faults(rancher, bundle, second.issue(HOST, days=(-9, -1))) == ["tls.expired"]


def test_a_ca_that_was_removed_is_no_longer_trusted(cas):
    first, second = cas
    with Rancher(certificate=first.issue(HOST)) as rancher:
        assert faults(rancher, first.pem + second.pem) == []
        assert faults(rancher, second.pem) == ["tls.unknown-authority"]


def test_a_trusted_leaf_does_not_make_its_issuer_trusted(cas):
    first, second = cas
    issuer = first.intermediate()
    leaf = issuer.issue(HOST)
    bundle = leaf.pem + second.pem
    with Rancher(certificate=leaf) as rancher:
        assert faults(rancher, bundle) == []
        assert faults(rancher, bundle, issuer.issue(HOST)) == ["tls.unknown-authority"]
