"""No prefix changes what a log says, or makes a workload's text the node's."""

import csv
import io
import json
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeprobe.logs.parse import parse
from nodeprobe.logs.shared_prefix import SAMPLE, FollowedPrefix
from nodeprobe.model.config import LogFile
from tests.diagnosis.feeding import BOOK, EPOCH, Live, explained, faults
from tests.explain import fleets
from tests.logs import samples
from tests.logs.prefix_forms import ENVELOPES, MADE_UP, PREFIXES, in_form, prefixed
from tests.logs.samples import klog, logrus
from tests.logs.test_workloads import FIELDS, FORGERIES, JOINED, block
from tests.sources.watching import once

NAMES = [*ENVELOPES, *PREFIXES]
STARTED = logrus("info", "Starting k3s agent v1.30.4+k3s1 (0a1b)")
TRACE = ["", "goroutine 1 [running]:", "main.main()", "\t/go/src/main.go:41 +0x1d"]
DEATHS = {
    "klog": [*JOINED, klog("F", samples.METADATA_503, 2)],
    "logrus": [STARTED, logrus("fatal", "the node is lost", 2)],
    "panic": [STARTED, "panic: assignment to entry in nil map", *TRACE],
    "panic alone": ["panic: assignment to entry in nil map"],
    "fatal error": [STARTED, "fatal error: concurrent map writes", *TRACE],
    "installer": ["[INFO]  Downloading binary", "[ERROR]  Download failed"],
    "kubeadm": [
        "[preflight] Running pre-flight checks",
        "error execution phase preflight: [preflight] Some fatal errors occurred:",
        "\t[ERROR Port-10250]: Port 10250 is in use",
    ],
    "value": block('"command failed" err', "failed to run Kubelet:\nunknown flag: --a", ""),
    "systemd": [samples.KUBELET_STARTED, samples.KUBELET_EXITED] * 4,
}
GOLDEN = sorted((Path(__file__).parents[1] / "golden/logs").glob("*.log"))
LOGS = DEATHS | {path.stem: path.read_text("utf-8").splitlines() for path in GOLDEN}
HITS = sorted({hit for rule in BOOK.rules.values() for hit in rule.hits if "\n" not in hit})


def outcome(lines):
    diagnosis = explained(lines)
    return diagnosis.verdict, faults(diagnosis)[:1]


@cache
def expected(log):
    return outcome(LOGS[log])


def in_any_form(forms):
    """A function from lines to lines, which shows its form when a test fails."""
    return st.sampled_from(forms).map(lambda name: (in_form, name)) | MADE_UP.map(
        lambda form: (prefixed, form.format)
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_death_is_found_after_each_tools_prefix(name):
    for log, lines in DEATHS.items():
        assert expected(log)[1]
        assert outcome(in_form(name, lines)) == expected(log), log


@given(st.sampled_from(sorted(LOGS)), in_any_form(NAMES))
def test_no_prefix_changes_a_logs_verdict(log, form):
    put, shape = form
    assert outcome(put(shape, LOGS[log])) == expected(log)


@given(st.sampled_from(HITS), in_any_form(NAMES))
def test_no_prefix_hides_a_rules_sample(hit, form):
    put, shape = form
    lines = [*JOINED, "", hit]  # with no gap, it could be the wrapped rest of the line above
    assert outcome(put(shape, lines)) == outcome(lines)


@given(
    st.sampled_from(sorted(field for field in FIELDS if "before" not in field)),
    st.lists(st.sampled_from(FORGERIES) | st.sampled_from(HITS), min_size=1, max_size=3),
    in_any_form(NAMES),
    in_any_form(NAMES),
)
def test_no_prefix_makes_a_workloads_text_the_nodes(field, texts, form, forged_form):
    (put, shape), (forge, forged_shape) = form, forged_form
    text = "\n".join([*texts, *forge(forged_shape, texts)] * 3)
    assert faults(explained(put(shape, [*JOINED, *FIELDS[field](text)]))) == []


@pytest.mark.parametrize("name", ENVELOPES)
def test_an_envelopes_time_shows_where_unescaped_output_ends(name):
    output = FIELDS["probe, before 1.21"](f"a\npanic: lost\n{klog('F', 'lost', 20)}")
    assert faults(explained(in_form(name, [*JOINED, *output]))) == []
    death = klog("F", "the node is lost", 25)
    assert faults(explained(in_form(name, [*JOINED, *output, death]))) == ["process.fatal"]


@pytest.mark.parametrize(
    "line",
    [
        "Recovered from panic: runtime error",
        "Message:      panic: lost",
        "      message: 'panic: lost'",
        'probe-1 output="panic: lost"',
        "pod/web-1: Liveness probe failed: 2024-05-02T10:00:00Z node-1 kubelet[1]: panic: lost",
        "/var/log/pods/shop_web-1_46970b89-a5ab-45e8-aaa1-af2b932b0aea/web/0.log:7:panic: lost",
    ],
)
def test_words_that_lead_to_a_quote_are_no_prefix(line):
    assert faults(explained(JOINED, line)) == faults(explained([line] * 3)) == []


@pytest.mark.parametrize(
    "message",
    [
        "[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x1]",
        "/var/lib/dkms/vmxnet/build/main.c:4:10: fatal error: linux/x.h: No such file or directory",
        "cc1: fatal error: main.c: No such file or directory",
    ],
)
def test_a_message_that_only_holds_the_words_of_a_crash_stays_whole(message):
    assert parse(message).text == message
    assert parse(f"Dec 31 10:00:00 node-1 cloud-init[900]: {message}").text == message


def test_the_keys_of_a_manifest_are_no_prefix_and_no_hosts(tmp_path):
    state = ["finishedAt: 2024-05-02T10:00:00Z", "exitCode: 2", "message: panic: lost"]
    found = fleets.report(tmp_path, {"pod.yaml": "\n".join(state * 4)})
    assert (found["findings"], [node["name"] for node in found["nodes"]]) == ([], [None])


def test_a_log_with_no_prefix_keeps_a_crash_apart_from_the_long_line_above():
    assert expected("fatal error")[1] == ["process.panic"]


def test_a_containers_unknown_errors_count_under_its_id():
    lines = [STARTED, *(logrus("error", "The disk said no", second) for second in range(1, 9))]
    in_journal = [samples.journal("0a1b2c3d4e5f", line, n) for n, line in enumerate(lines)]
    assert faults(explained(in_journal)) == faults(explained(lines)) == ["process.errors"]


@pytest.mark.parametrize("text", ["fatal error: out of memory", "open /etc/a: permission denied"])
def test_the_first_words_after_a_runtimes_time_are_no_host_and_program(text):
    assert parse(f"2024-05-02T10:00:00.000001Z {text}").text == text


def test_a_programs_own_name_stays_where_a_rule_needs_it():
    death = "containerd: failed to load TOML: /etc/containerd/config.toml: bad key"
    notes = [f"containerd: note {number}" for number in range(SAMPLE)]
    assert faults(explained(notes, death)) == faults(explained(death)) != []


def test_a_prefix_is_found_from_lines_that_match_no_rule():
    packages = [f"Unpacking package-{number} ..." for number in range(SAMPLE * 2)]
    assert outcome(in_form("vagrant", [*packages, *DEATHS["kubeadm"]])) == expected("kubeadm")


@pytest.mark.parametrize("name", ENVELOPES)
def test_an_envelope_keeps_time_and_program(name):
    lines = [samples.journal("systemd", samples.KUBELET_EXITED, second) for second in (0, 75)]
    first, second = map(parse, in_form(name, lines))
    assert (first.text, first.program) == (samples.KUBELET_EXITED, "systemd")
    assert second.stamp.seconds - first.stamp.seconds == 75


@pytest.mark.parametrize("name", [*ENVELOPES, "cat-n", "grafana", "names"])
def test_hosts_are_told_apart(tmp_path, name):
    logs = ("worker-1", fleets.broken()), ("worker-2", fleets.healthy(start=55))
    lines = fleets.journal(*logs).splitlines()
    if name == "names":
        lines = [f"    {host}: {line}" for host, entries in logs for _, _, line in entries]
    else:
        lines = in_form(name, lines)
    found = fleets.verdicts(tmp_path, {"all.log": "\n".join(lines)})
    assert found == {"worker-1": "fault", "worker-2": "ok"}


def as_csv(lines):
    rows = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    rows.writerow(["labels", "Time", "Line", "id"])
    rows.writerows(['{"job":"a"}', "2024-05-02 10:00:00", line, "1_a"] for line in lines)
    return text.getvalue().splitlines()


def as_saved_by_a_spreadsheet(lines):
    rows = csv.writer(text := io.StringIO(), delimiter=";")
    rows.writerows([["Logs of node-1"], ["time", "line"]])
    rows.writerows(["02.05.2024 10:00", line] for line in lines)
    return text.getvalue().splitlines()


def as_json(lines):
    rows = [{"line": line, "timestamp": f"{EPOCH}000000000", "fields": {}} for line in lines]
    return [json.dumps(rows, separators=(",", ":"))]


def as_logcli_json(lines):
    entry = {"labels": {}, "timestamp": "2024-05-02T10:00:00Z"}
    return [json.dumps(entry | {"line": line}) for line in lines]


@pytest.mark.parametrize("export", [as_csv, as_saved_by_a_spreadsheet, as_json, as_logcli_json])
def test_lokis_exports_are_read(tmp_path, export):
    for log in ("klog", "logrus", "panic", "kubeadm"):
        found = fleets.report(tmp_path, {"export": "\n".join(export(DEATHS[log]))})
        assert [found["findings"][0]["id"]] == expected(log)[1]


def test_a_cell_too_long_for_the_csv_reader_loses_no_line():
    death = klog("F", f"{'x ' * 70_000}{samples.METADATA_503}")
    assert faults(explained(as_csv([*JOINED, death]))) == ["metadata.via-proxy"]


def followed(lines):
    """As the daemon reads a file that grows a line at a time."""
    node, prefix = Live(), FollowedPrefix()
    for line in lines:
        node.say(0, "kubelet", *prefix.remove([line]))
    return faults(node.at(1))[:1]


@given(st.sampled_from(["klog", "logrus", "panic", "fatal error", "value"]), in_any_form(NAMES))
def test_no_prefix_hides_a_death_in_a_followed_file(log, form):
    put, shape = form
    assert followed(put(shape, DEATHS[log])) == followed(DEATHS[log]) != []


def test_the_daemon_takes_the_prefix_off_a_configured_file(tmp_path):
    log = tmp_path / "join.log"
    log.write_text("".join(f"{line}\n" for line in in_form("vagrant", DEATHS["kubeadm"])))
    seen = once("files", logs=(LogFile(str(log), "kubeadm"),))
    assert seen.lines("kubeadm") == DEATHS["kubeadm"]


def test_every_output_mode_of_journalctl_shows_a_panic(node, tmp_path):
    journal = node.journal
    journal.started("k3s")
    journal.log("k3s", *filter(None, DEATHS["panic"]))
    journal.exited("k3s", status=2)
    journal.sync()
    modes = journal.journalctl("--output=help").split()
    assert {"short-monotonic", "short-unix", "short-full", "with-unit"} <= set(modes)
    for mode in modes:
        text = journal.journalctl(f"--output={mode}")
        findings = fleets.report(tmp_path, {"journal": text})["findings"]
        assert [each["id"] for each in findings[:1]] == ["process.panic"], (mode, text)
