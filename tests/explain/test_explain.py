"""`nodeprobe explain` on saved and pasted logs."""

import gzip
import json
import random

import pytest

from nodeprobe.cli import main, setup
from nodeprobe.config import Config
from tests.diagnosis.feeding import BOOK
from tests.explain import capped
from tests.explain.log_forms import LOG_FORMS, text
from tests.logs import samples as logs
from tests.logs.samples import agent_start, dial, klog, logrus

PULL = (
    'Failed to pull image "shop/web:1": rpc error: code = Unknown desc = failed to do request: '
    'Head "https://registry.corp.test/v2/shop/web/manifests/1": proxyconnect tcp: '
    "dial tcp 10.0.3.1:3128: connect: connection refused"
)
LOGS = {
    None: [*agent_start(), *dial(), logrus("info", "Plan monitor checking 120 seconds", 9)],
    "registration.waiting": [*agent_start(), *dial(), logrus("info", logs.WAITING)],
    "registration.cluster-not-found": logs.refused_handshake(400, "cluster not found"),
    "net.reset": logs.failed_dial(
        "read tcp 10.0.0.9:4->10.0.0.5:443: read: connection reset by peer"
    ),
    "dns.unresolved": [
        *agent_start()[:2],
        f"ERROR: {logs.SERVER}/ping is not accessible (Could not resolve host: rancher.corp.test)",
    ],
    "metadata.via-proxy": [klog("F", logs.KEYSTONE_TIMEOUT), klog("F", logs.METADATA_503, 60)],
    "proxy.unreachable": [f"  Warning  Failed   41s (x3 over 2m)  kubelet  {PULL}"],
}
FATAL = klog("F", logs.METADATA_503)


@pytest.fixture
def explain(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(setup, "load", lambda _: (Config(), BOOK))

    def run(files, *names):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        status = main(["explain", "--json", *(str(tmp_path / name) for name in names or files)])
        output = capsys.readouterr()
        assert logs.TOKEN[-20:] not in output.out + output.err
        report = json.loads(output.out or '{"findings": []}')
        ids = [
            f["id"] for f in report["findings"] if f["severity"] != "info" and not f["caused_by"]
        ]
        return report | {"status": status, "ids": ids, "error": output.err}

    return run


@pytest.mark.parametrize("form", LOG_FORMS)
def test_each_form_of_a_log_gives_the_same_diagnosis(explain, form):
    for cause, lines in LOGS.items():
        report = explain({"input": LOG_FORMS[form](lines)})
        assert (report["ids"], report["status"]) == (([cause], 1) if cause else ([], 0))


def test_a_line_that_docker_cut_into_pieces_is_joined(explain):
    line = klog("F", "x " * 8150 + logs.METADATA_503) + "\n"
    pieces = [line[:16384], line[16384:]]
    entries = [json.dumps({"log": piece, "stream": "stderr"}) for piece in pieces]
    assert explain({"c-json.log": text(entries)})["ids"] == ["metadata.via-proxy"]


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_files_may_come_in_any_order(explain, order):
    files = {"old": text(LOGS["registration.waiting"]), "new": LOGS[None][-1]}
    assert explain(files, *order)["status"] == 0


def test_a_folder_is_read_without_its_workloads_and_binaries(explain):
    uid = "0a1b2c3d-0000-0000-0000-000000000000"
    files = {
        f"pods/shop_web-1_{uid}/web/0.log": logrus("fatal", "the shop is closed"),
        f"pods/cattle-system_cattle-cluster-agent-1_{uid}/cluster-register/0.log.gz": gzip.compress(
            text(LOGS["dns.unresolved"]).encode()
        ),
        "pods/core": random.Random(1).randbytes(4096),
    }
    report = explain(files, "pods")
    assert [(f["id"], f["component"]) for f in report["findings"]] == [
        ("dns.unresolved", "cattle-cluster-agent")
    ]
    assert report["untested"][-1].endswith("core: a binary file")


@pytest.mark.parametrize(
    "content",
    [
        "",
        "My kubelet will not join; the connection is refused, I think.\n",
        '10.0.0.1 - - [02/May/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 612\n',
        "May  2 10:00:00 n sshd[1]: error: connect to 10.0.0.2 port 22: No route to host\n",
        "ERROR: the shop is closed\n",
    ],
)
def test_what_is_not_recognised_is_never_called_healthy(explain, content):
    report = explain({"input": content})
    assert (report["status"], report["verdict"]) == (2, "unknown")


@pytest.mark.parametrize(
    ("files", "said"),
    [({}, "No such file"), ({"input": random.Random(1).randbytes(4096)}, "a binary file")],
)
def test_input_that_cannot_be_read_gets_one_line(explain, files, said):
    report = explain(files, "input")
    assert (report["status"], report["error"].count("\n")) == (2, 1)
    assert said in report["error"]


def test_a_damaged_gzip_file_gives_what_it_holds_and_says_so(explain):
    filler = (klog("I", f"line {n}") for n in range(20_000))
    report = explain({"input": gzip.compress(text([FATAL, *filler]).encode())[:-9000]})
    assert report["ids"] == ["metadata.via-proxy"]
    assert "the rest cannot be read" in report["untested"][-1]


def explain_with_limits(stream):
    return json.loads(capped.explain("-", stdin=stream).stdout)


def test_input_larger_than_memory_is_streamed_and_an_endless_line_is_cut():
    report = explain_with_limits([*[b"x" * (1 << 20)] * 250, b"\n", FATAL.encode()])
    assert report["findings"][0]["id"] == "metadata.via-proxy"
    assert "cut at the limit of 1 MiB" in report["untested"][-1]


def test_a_megabyte_of_each_samples_start_repeated_stays_within_the_cap():
    """A pattern that took quadratic time on one of these would need hours."""
    starts = [hit[: len(hit) * 2 // 3] for rule in BOOK.rules.values() for hit in rule.hits[:1]]
    starts += ['time="', "Get https://a:", "> ", "<http://", "\\", "May  2 10:00:00 "]
    line = "".join(start * (14_000 // len(start)) for start in starts)
    assert explain_with_limits([line.encode(), b"\n", FATAL.encode()])["verdict"] == "fault"
