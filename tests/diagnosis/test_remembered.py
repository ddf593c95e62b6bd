"""An error whose lines are gone after a restart ends just as it would have without the restart."""

from dataclasses import replace

import pytest

from nodeprobe.alerts.incidents import Tracker
from nodeprobe.diagnosis import remembered
from nodeprobe.diagnosis.cloud_init import SCRIPT_FAILED
from nodeprobe.diagnosis.join.faults import STALLED
from nodeprobe.model.check_run import CheckKey
from nodeprobe.model.component_state import ComponentState, RunState
from nodeprobe.model.finding import Ending, Key
from nodeprobe.model.observations import Change, Moment, RunEvent
from nodeprobe.state import files, state_file
from nodeprobe.state.stamp import WriteStamp
from tests.diagnosis.feeding import BOOK, EPOCH, Live, faults, passed, untested
from tests.logs.test_storms import refusals

NO_CNI = (
    "E0502 10:00:00.000000 1 kubelet.go:2855] Container runtime network not ready: NetworkReady="
    "false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not "
    "initialized"
)
SWAP = "F0502 10:00:00.000000 1 server.go:1] failed to run Kubelet: running with swap on is not supported"  # noqa: E501
NO_SPACE = "alarm NOSPACE raised by peer 15309eb48fb80c71"
UNKNOWN = "E0502 10:00:00.000000 1 widgets.go:7] could not fold the widget"
DAY = 86400


def stamp(second, boot="1", wall=None):
    return WriteStamp("m", boot, second, EPOCH + second if wall is None else wall)


def saved(live, second, grace=0):
    tracker = Tracker(iter(f"i{n}" for n in range(99)).__next__)
    tracker.update(live.at(second, grace), Moment(second, EPOCH + second), settle=120)
    incidents = tuple(tracker.incidents.values())
    logs = remembered.behind([e.finding for e in incidents], remembered.remember(live.node, second))
    return state_file.SavedState(stamp(second), incidents, logs=tuple(logs)).record()


@pytest.fixture
def restart(tmp_path):
    def restarted(record, now, after=None):
        after = after or Live()
        (tmp_path / state_file.NAME).write_bytes(files.dump(record))
        loaded, problem = state_file.load(tmp_path, now)
        assert not problem
        remembered.restore(after.node, loaded.logs, now.mono)
        return after

    return restarted


def kubelet(run_state, started=None):
    return ComponentState("kubelet", "processes", run_state, started=started and EPOCH + started)


def shown(diagnosis):
    return [
        (f.key, f.severity, f.confidence, f.cause, [e for e in f.evidence if e[:5] != "last:"])
        for f in diagnosis.findings
        if f.id not in (STALLED, SCRIPT_FAILED)  # a real node's state and files show these
    ]


def test_every_rule_holds_and_ends_at_the_same_times(restart):
    tried = 0
    for case in (case for rule in BOOK.rules.values() for case in rule.cases if case.hits):
        before, component = Live(), min(case.components, default="kubelet")
        for second in range(100, 200, 20):
            before.say(second, component, case.hits[0])
        record = saved(before, 190)
        if case.id == SCRIPT_FAILED:  # its lines may quote user data, and are read at every start
            assert not any(log.errors for log in record.logs if log.component == "cloud-init")
        if not record.incidents:
            continue
        after, tried = restart(record, stamp(195)), tried + 1
        for second in (200, 370, 1070, 1090):
            assert shown(after.at(second, 0)) == shown(before.at(second, 0)), (case.id, second)
    assert tried > 200


@pytest.mark.parametrize(
    ("now", "left"),
    [
        (stamp(400), 600),
        (stamp(400, wall=EPOCH + 50 * DAY), 600),
        (stamp(400, wall=0), 600),
        (stamp(30, "2", wall=EPOCH + 400), 600),
        (stamp(30, "2", wall=0), 800),
    ],
    ids=["restart", "clock ahead", "clock behind", "reboot", "reboot with no date"],
)
def test_the_ttl_counts_from_the_last_line(restart, now, left):
    before = Live()
    before.say(100, "kubelet", SWAP)
    after = restart(saved(before, 200), now)
    assert faults(after.at(now.mono + left - 1)) == ["kubelet.swap-on"]
    ended = after.at(now.mono + left + 1)
    assert ended.ending(before.node.diagnosis.findings[0].key) is Ending.EXPIRED


def test_a_fatal_line_holds_while_down_and_ends_with_a_run_that_lasts(restart):
    before = Live()
    before.say(100, "kubelet", SWAP)
    after = restart(saved(before, 200), stamp(300))
    after.add(300, kubelet(RunState.DOWN))
    assert "kubelet.swap-on" in faults(after.at(2 * DAY))
    after.add(2 * DAY, kubelet(RunState.RUNNING, started=2 * DAY))
    key = before.node.diagnosis.findings[0].key
    assert after.at(2 * DAY + 130).ending(key) is Ending.RECOVERED


@pytest.mark.parametrize("lines_left", [1, 30])
def test_lines_that_are_still_in_the_backlog_count_once(restart, lines_left):
    before, after = Live(), Live()
    for number in range(30):
        for live in (before, after) if number >= 30 - lines_left else (before,):
            live.say(100 + 5 * number, "kubelet", NO_CNI)
    restart(saved(before, 250), stamp(255), after)
    assert shown(after.at(260, 0)) == shown(before.at(260, 0)) != []


def test_a_crash_loop_is_remembered(restart):
    before = Live()
    for run in range(4):
        second = 100 + 10 * run
        before.add(second, RunEvent("kubelet", str(run), Change.FAILED, EPOCH + second, code=1))
    after = restart(saved(before, 140), stamp(150))
    assert faults(after.at(1000)) == ["process.crash-loop"]
    assert faults(after.at(1040)) == []


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_slow_unknown_error_has_time_to_repeat_after_the_restart(restart, goes_on):
    before, key = Live(), Key("process.errors", "kubelet")
    for second in range(0, 1000, 140):
        before.say(second, "kubelet", UNKNOWN)
    after = restart(saved(before, 990), stamp(1000))
    for second in (1120, 1260, 1400):
        assert after.at(second - 1, 0).ending(key) is None
        if goes_on:
            after.say(second, "kubelet", UNKNOWN)
    late = after.at(1460, 0)
    assert (key.id in faults(late)) == goes_on
    assert late.ending(key)


def test_a_restored_endpoint_is_kept_apart_in_a_storm_that_has_begun(restart):
    before, after = Live(), Live()
    before.say(100, "kubelet", *refusals(5, host="10.0.0.99"))
    after.say(110, "kubelet", *(line for n in range(40) for line in refusals(1, 1, f"10.0.1.{n}")))
    restart(saved(before, 105), stamp(115), after)
    after.say(120, "kubelet", *refusals(7, 2, "10.0.0.99"))
    occurrences = after.node.logs.histories["kubelet"].occurrences
    assert {e.attempts for key, e in occurrences.items() if key[3] == "10.0.0.99:6443"} == {12}


def test_a_node_with_no_role_is_remembered(restart):
    before = Live()
    arguments = "INFO: Arguments: --server https://rancher.example.com --token REDACTED"
    before.say(100, "rancher-agent", arguments, 'level=info msg="Option worker=false"')
    after = restart(saved(before, 110), stamp(120))
    assert "registration.no-roles" in faults(after.at(130))


def test_an_error_that_never_ages_does_so_once_its_ending_may_have_been_missed(restart):
    before = Live()
    before.say(100, "etcd", NO_SPACE)
    after = restart(saved(before, 3 * DAY), stamp(3 * DAY))
    assert faults(after.at(4 * DAY - 1)) == faults(before.at(4 * DAY)) != []
    assert faults(after.at(4 * DAY + 1)) == []


def test_a_check_that_cannot_run_after_the_restart_resolves_nothing(restart):
    after = restart(saved(Live(), 200), stamp(300))
    check = CheckKey(probe="rancher", component="node", endpoint="rancher.test:443")
    incident = Key("net.refused", "node", check.endpoint)
    after.add(301, replace(untested(check, 301), broke=True))
    assert after.at(302).ending(incident) is None
    after.add(360, passed(check, 360))
    assert after.at(361).ending(incident) is Ending.RECOVERED


def test_a_state_file_with_no_logs_is_read_from_its_quotes(restart):
    before = Live()
    before.say(100, "kubelet", SWAP)
    after = restart(replace(saved(before, 200), logs=()), stamp(300))
    assert faults(after.at(1099)) == ["kubelet.swap-on"]
    assert faults(after.at(1101)) == []
