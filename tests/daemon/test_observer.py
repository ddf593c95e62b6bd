"""When the observer diagnoses: seldom on a node that is well, and at once on any news."""

import math
from dataclasses import replace
from unittest.mock import Mock

import pytest

from nodeprobe.config import Config
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.observer import Observer
from nodeprobe.model.check_run import CheckKey
from nodeprobe.model.finding import Confidence, Finding, Severity
from nodeprobe.model.observations import Moment
from nodeprobe.model.result import Result
from tests.diagnosis.feeding import BOOK, EPOCH, failed, faults, passed, untested

KEY = CheckKey("keystone", "kubelet", "keystone.corp.test:5000")
TIMEOUT = Result.failed("net.timeout", "It times out.", next=("Check the firewall.",))


@pytest.fixture
def observer():
    """Its sources are not started, so it has only what the test gives it."""
    made = Observer(Config(), BOOK, Inbox(), Mock(), Mock(), {})
    made._observe(passed(KEY, 0))
    step(made, 0)
    return made


def step(observer, second):
    observer.step(Moment(second, EPOCH + second), "node")


def test_a_check_that_passes_again_waits_for_the_end_of_the_round(observer):
    running = observer.schedule._runner.running
    running[CheckKey("host", "node")] = 60
    observer._observe(passed(KEY, 60))
    step(observer, 60)
    assert observer.diagnosis_due == 75
    running.clear()
    step(observer, 61)
    assert observer.diagnosis_due == 61 + 75


@pytest.mark.parametrize("run", [failed(KEY, 60, TIMEOUT), untested(KEY, 60)])
def test_any_other_result_and_the_pass_after_it_are_diagnosed_at_once(observer, run):
    observer._observe(run)
    assert observer.diagnosis_due == -math.inf
    step(observer, 60)
    assert bool(faults(observer.node.diagnosis)) == bool(run.failures)
    observer._observe(passed(KEY, 61))
    assert observer.diagnosis_due == -math.inf


@pytest.mark.parametrize(("severity", "due"), [(Severity.INFO, 60), (Severity.WARNING, 5)])
def test_a_fault_that_waits_is_looked_at_more_often_than_a_note(observer, severity, due):
    waiting = Finding("net.timeout", "node", severity, Confidence.LIKELY, "", ready_to_alert=False)
    observer.node.diagnosis = replace(observer.node.diagnosis, findings=(waiting,))
    assert observer.diagnosis_due == due
