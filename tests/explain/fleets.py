"""Made-up nodes, and the forms in which their logs reach a support engineer."""

import contextlib
import io
import json
import subprocess
import tarfile
import zipfile
from unittest import mock

from nodeprobe.cli import main, setup
from nodeprobe.config import Config
from tests import needs
from tests.diagnosis.feeding import BOOK
from tests.logs.samples import clock, logrus

REFUSED = (
    'failed to get CA certs: Get "https://10.0.0.5:9345/cacerts": '
    "dial tcp 10.0.0.5:9345: connect: connection refused"
)


def started(second, version):
    return (second, "rke2", logrus("info", f"Starting rke2 agent {version}+rke2r1 (0a1b)", second))


def broken(version="v1.30.4", start=0):
    """Each entry is the second, the program and its line."""
    errors = [(s, "rke2", logrus("error", REFUSED, s)) for s in range(start + 2, start + 60, 10)]
    return [started(start, version), *errors]


def healthy(version="v1.30.4", start=100):
    """Later than `broken`, so that it would clear that if they were taken for one node."""
    messages = (
        "containerd is now running",
        'Remotedialer connected to proxy" url="wss://10.0.0.5:9345/v1-rke2/connect',
        "Annotations and labels have been set successfully on node: n",
        "rke2 agent is up and running",
    )
    lines = [(s, "rke2", logrus("info", text, s)) for s, text in enumerate(messages, start + 1)]
    return [started(start, version), *lines]


def _as_json(host, second, program, line):
    micros = str((1714644000 + second) * 10**6)
    fields = {"__REALTIME_TIMESTAMP": micros, "SYSLOG_IDENTIFIER": program, "_HOSTNAME": host}
    return json.dumps(fields | {"MESSAGE": line}, separators=(",", ":"))


FORMS = {
    "short": lambda h, s, p, line: f"May 02 {clock(s)} {h} {p}[812]: {line}",
    "precise": lambda h, s, p, line: f"May 02 {clock(s)}.000001 {h} {p}[812]: {line}",
    "iso": lambda h, s, p, line: f"2024-05-02T{clock(s)}+0000 {h} {p}[812]: {line}",
    "iso-z": lambda h, s, p, line: f"2024-05-02T{clock(s)}Z {h} {p}[812]: {line}",
    "monotonic": lambda h, s, p, line: f"[{s:5}.000001] {h} {p}[812]: {line}",
    "syslog": lambda h, s, p, line: f"May  2 {clock(s)} {h} {p}: {line}",
    "rsyslog": lambda h, s, p, line: f"2024-05-02T{clock(s)}.000001+00:00 {h} {p}: {line}",
    "quoted": lambda h, s, p, line: f"> May 02 {clock(s)} {h} {p}[812]: {line}",
    "coloured": lambda h, s, p, line: f"\x1b[0mMay 02 {clock(s)} {h} {p}[812]: {line}",
    "json": _as_json,
    "json-pretty": lambda *entry: json.dumps(
        json.loads(_as_json(*entry)), indent="\t", separators=(",", " : "), sort_keys=True
    ),
    "export": lambda h, s, p, line: f"__CURSOR=s=1\n_HOSTNAME={h}\nMESSAGE={line}\n",
}


def journal(*logs, form="short"):
    """Of pairs of a host and its entries, interleaved by time."""
    entries = sorted(((h, *entry) for h, each in logs for entry in each), key=lambda e: e[1])
    return "".join(f"{FORMS[form](*entry)}\n" for entry in entries)


def bare(entries):
    return "".join(f"{line}\n" for _, _, line in entries)


def _bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def tar(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(_bytes(content))
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return packed.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def zstd(data, *options):
    return subprocess.check_output([needs.program("zstd"), "-q", *options], input=data)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_bytes(content))


def run(folder, *arguments):
    """The exit status, standard output and standard error."""
    with (
        mock.patch.object(setup, "load", return_value=(Config(), BOOK)),
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        return main(["explain", *arguments]), out.getvalue(), err.getvalue()


def refusal(folder, content):
    """The one line with which that input is turned down."""
    write(folder, {"input": content})
    status, out, error = run(folder, "input")
    assert (status, out, error.count("\n")) == (2, "", 1)
    return error


def report(folder, files, *names):
    write(folder, files)
    status, out, _ = run(folder, "--json", *(names or files))
    found = json.loads(out)
    assert found["verdict"] == ("ok", "fault", "unknown")[status]
    return found


def verdicts(folder, files, *names):
    nodes = report(folder, files, *names)["nodes"]
    assert len({node["name"] for node in nodes}) == len(nodes)
    return {node["name"]: node["verdict"] for node in nodes}
