"""The network guard, the lab's fixtures and the Hypothesis profiles. See docs/lab.md."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import Lab, guard

sys.addaudithook(guard.audit)

_REPEATABLE = {
    "derandomize": True,
    "deadline": None,
    "database": None,
    "suppress_health_check": [HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
}
settings.register_profile("quick", max_examples=60, **_REPEATABLE)
settings.register_profile("long", max_examples=int(os.getenv("EXAMPLES", "2000")), **_REPEATABLE)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        if "docker" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("docker"))


@pytest.fixture(scope="session", autouse=True)
def _sealed():
    with guard.sealed():
        yield


@pytest.fixture(autouse=True)
def _no_escape():
    yield
    attempts = guard.violations.copy()
    guard.violations.clear()
    assert not attempts, "the test tried to leave the lab"


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def node(lab):
    return lab.node


@pytest.fixture
def docker():
    from tests.lab import containers  # the SDK is slow to import

    with containers.engine() as engine:
        yield engine
