"""Sparse files, links, FIFOs and devices, as a copy of /var/log may hold them."""

import json
import os
import subprocess

import pytest

from tests import needs
from tests.explain import capped
from tests.explain.fleets import bare, broken, healthy, report, verdicts, write

BAD, GOOD = bare(broken()), bare(healthy())
HOLE = 1 << 40  # reading it would outlast the cap
LOGIN = b"\x10\x02\x03\x66pts/0".ljust(292, b"\0")


def sparse(path, *parts):
    """A number is a hole of that size."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        for part in parts:
            file.seek(part, os.SEEK_CUR) if isinstance(part, int) else file.write(part)
        file.truncate()


@pytest.mark.interpreter
def test_holes_are_passed_over_in_a_folder_and_in_each_kind_of_tar(tmp_path):
    first, _, rest = BAD.encode().partition(b"\n")
    logs = tmp_path / "logs"
    logs.mkdir()
    sparse(logs / "worker-1/a.log", HOLE + 1, first + b"\n", HOLE, rest, HOLE)
    sparse(logs / "worker-2/a.log", HOLE, GOOD.encode("utf-16"))
    sparse(logs / "worker-2/lastlog", LOGIN, *[HOLE // 100, LOGIN] * 100)
    sparse(logs / "worker-2/faillog", HOLE)
    forms = [["--format=gnu"], *(["-Hpax", f"--sparse-version={v}"] for v in (0.0, 0.1, 1.0))]
    tars = [tmp_path / f"{number}.tgz" for number in range(len(forms))]
    for file, form in zip(tars, forms, strict=True):
        subprocess.run([needs.program("tar"), "-Sczf", file, *form, "-C", logs, "."], check=True)
    found = json.loads(capped.explain(logs, *tars).stdout)
    by_folder = sorted(
        (node["name"].rpartition("worker-")[2][0], node["verdict"]) for node in found["nodes"]
    )
    assert by_folder == [("1", "fault")] * 5 + [("2", "ok")] * 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_zeros_that_are_no_hole_are_passed_over_too(tmp_path, encoding):
    lines = [line.encode(encoding) for line in BAD.splitlines(keepends=True)]
    assert verdicts(tmp_path, {"a": bytes(200_000).join([b"", *lines])}) == {None: "fault"}


def test_a_binary_file_is_known_after_its_hole(tmp_path):
    sparse(tmp_path / "core", 1 << 20, bytes(range(256)))
    assert report(tmp_path, {"a.log": GOOD}, ".")["untested"][-1] == "./core: a binary file"


def test_what_is_no_regular_file_is_passed_over(tmp_path):
    write(tmp_path, {"a.log": GOOD})
    os.mkfifo(tmp_path / "fifo")
    links = {"zero": "/dev/zero", "loop": "loop", "here": ".", "up": "..", "gone": "absent"}
    for name, target in (links | {"proc": "/proc/self/pagemap"}).items():
        (tmp_path / name).symlink_to(target)
    assert capped.explain(tmp_path).returncode == 0


def test_a_link_to_a_folder_elsewhere_is_no_all_clear(tmp_path):
    write(tmp_path, {"logs/worker-2/a": GOOD, "elsewhere/a": BAD})
    (tmp_path / "logs/worker-1").symlink_to("../elsewhere")
    found = report(tmp_path, {}, "logs")
    assert found["verdict"] == "unknown"
    assert "worker-1: a link to a folder" in str(found["untested"])
    assert "a link" not in str(report(tmp_path, {}, "logs", "logs/worker-1")["untested"])
