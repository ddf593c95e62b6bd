"""Each kind of archive, and input that is larger than the room for it."""

import bz2
import gzip
import lzma
import os
import random
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import psutil
import pytest

from nodeprobe.saved import listing, spool
from tests.explain.fleets import (
    bare,
    broken,
    healthy,
    journal,
    refusal,
    report,
    tar,
    verdicts,
    zipped,
    zstd,
)

BAD, GOOD = bare(broken()), bare(healthy())
BUNDLE = Path(__file__).parents[1] / "released/format-1-evidence/bundle.tar.gz"
FAULT = {None: "fault"}
TWO = {"worker-1": "fault", "worker-2": "ok"}
FLEET = {"all.tgz": tar({"worker-2/a": GOOD, "worker-1/b": BAD, "worker-2/c": GOOD})}


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}
PACKERS = {
    **{
        f"tar.{suffix}": lambda files, compress=compress: compress(tar(files, "w"))
        for suffix, compress in COMPRESSORS.items()
    },
    "tar": lambda files: tar(files, "w"),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_log_is_read_through_all_its_streams(tmp_path, suffix):
    compress = COMPRESSORS[suffix]
    filler = random.Random(1).randbytes(150_000).hex("\n", 4000).encode()
    assert verdicts(tmp_path, {"a": compress(filler) + compress(b"\n" + BAD.encode())}) == FAULT
    rotated = {f"log/x.log.1.{suffix}": compress(BAD.encode()), "log/x.log": GOOD}
    assert verdicts(tmp_path, rotated, "log") == {None: "ok"}


@pytest.mark.interpreter
@pytest.mark.parametrize("suffix", PACKERS)
def test_each_kind_of_archive_is_a_node_wherever_it_is(tmp_path, suffix):
    pack = PACKERS[suffix]
    files = {f"worker-1.{suffix}": pack({"a": BAD}), f"worker-2.{suffix}": pack({"a": GOOD})}
    assert verdicts(tmp_path, files) == verdicts(tmp_path, {}, ".") == TWO
    assert verdicts(tmp_path, {"all": zipped(files)}) == TWO
    assert through_a_pipe(tmp_path, pack(files)) == TWO


@pytest.mark.interpreter
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_each_method_of_zip(tmp_path, method):
    files = {"worker-1/a": BAD, "worker-2/a": GOOD, "worker-2/empty": ""}
    assert verdicts(tmp_path, {"all.zip": zipped(files, method)}) == TWO


def test_bundles_and_collections_in_a_zip_are_as_they_are_alone(tmp_path):
    collected = {"x/systeminfo/hostname": "worker-1", "x/journald/rke2-agent": BAD}
    files = {
        "worker-1-2024-05-02_10_05_00.tar.gz": tar(collected),
        "bundle.tar.gz": BUNDLE.read_bytes(),
    }
    alone, together = report(tmp_path, files), report(tmp_path, {"ticket.zip": zipped(files)})
    assert len(alone["nodes"]) == 2
    assert (together["nodes"], together["findings"]) == (alone["nodes"], alone["findings"])


def test_what_macos_and_windows_add_is_no_damage(tmp_path):
    apple_double = b"\0\5\x16\7\0\2\0\0Mac OS X        \0\2\0\0\0\x09\0\0\0\x32"
    files = {
        "logs\\": "",
        "logs\\worker-1\\журнал.log": GOOD,
        "logs\\worker-1\\Thumbs.db": b"\xd0\xcf\x11\xe0\1\2\3",
        "logs/worker-2.tar.gz": tar({"._a": apple_double, "a": GOOD}),
        "__MACOSX/": "",
        "__MACOSX/logs/._worker-2.tar.gz": apple_double,
        "logs/.DS_Store": b"\0\0\0\1Bud1",
    }
    assert verdicts(tmp_path, {"Archive.zip": zipped(files)}) == dict.fromkeys(TWO, "ok")


def test_tars_one_after_another_are_all_read(tmp_path):
    assert verdicts(tmp_path, {"all": tar({"worker-2/a": GOOD}) + tar({"worker-1/a": BAD})}) == TWO


def test_without_the_zstd_program_it_says_what_to_install(tmp_path, monkeypatch):
    packed = zstd(GOOD.encode())
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert "install the zstd program" in refusal(tmp_path, packed)
    assert report(tmp_path, {"a.log": GOOD}, ".")["verdict"] == "unknown"


def test_zstd_is_not_left_running(tmp_path):
    before = set(psutil.Process().children())
    large = zstd(b"\1\2\3" * 1_000_000)
    assert verdicts(tmp_path, {"logs/a": BAD, "logs/core.zst": large}, "logs") == FAULT
    assert set(psutil.Process().children()) <= before


def test_the_daemon_loads_no_reader_of_archives():
    code = "import sys, nodeprobe.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "nodeprobe.cli.run" in loaded
    assert not [name for name in loaded if name.startswith("nodeprobe.saved")]


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setattr(spool, "_IN_MEMORY", 1)
    monkeypatch.setattr(spool, "_BUFFER_SIZE", 500)


@pytest.fixture
def no_room(monkeypatch, on_disk):
    monkeypatch.setattr(spool, "_MAX_SIZE", 0)


SHARED = journal(("worker-1", broken()), ("worker-2", healthy(start=5)))


def test_what_waits_on_disk_is_read_back_whole(tmp_path, on_disk):
    assert verdicts(tmp_path, FLEET) == verdicts(tmp_path, {"syslog": SHARED}) == TWO
    assert verdicts(tmp_path, {"all.zip.gz": gzip.compress(zipped(FLEET))}) == TWO


def test_with_no_room_an_archive_is_read_again(tmp_path, no_room):
    assert verdicts(tmp_path, FLEET) == TWO


def test_with_no_room_a_zip_is_read_in_place_but_one_within_it_is_not(tmp_path, no_room):
    inner = zipped({"worker-2/a": GOOD, "worker-1/b": BAD})
    assert verdicts(tmp_path, {"all.zip": inner}) == TWO
    found = report(tmp_path, {"all.zip": zipped({"inner.zip": inner, "a": GOOD})})
    assert found["verdict"] == "unknown"
    assert "set TMPDIR" in str(found["untested"])


def test_with_no_room_a_shared_log_is_refused_with_the_reason(tmp_path, no_room):
    assert "set TMPDIR" in refusal(tmp_path, SHARED)


def through_a_pipe(folder, content):
    os.mkfifo(folder / "pipe")
    writer = threading.Thread(target=(folder / "pipe").write_bytes, args=(content,), daemon=True)
    writer.start()
    return verdicts(folder, {}, "pipe")


@pytest.mark.parametrize("content", [SHARED.encode(), FLEET["all.tgz"]], ids=["log", "archive"])
def test_several_nodes_through_a_pipe(tmp_path, content):
    assert through_a_pipe(tmp_path, content) == TWO


def test_a_host_that_comes_late_in_a_long_pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_PIPE_PREVIEW", 1)
    filler = [(60, "cron", "x" * 100)] * 2000
    text = journal(("worker-1", broken() + filler), ("worker-2", healthy()))
    assert through_a_pipe(tmp_path, text.encode()) == TWO
