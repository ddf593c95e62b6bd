"""What cannot be read is never OK, and hides nothing that can."""

import bz2
import gzip
import lzma
import random
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import needs
from tests.explain.fleets import (
    bare,
    broken,
    healthy,
    refusal,
    report,
    run,
    tar,
    verdicts,
    write,
    zipped,
    zstd,
)

BAD, GOOD = bare(broken()), bare(healthy())
FILLER = random.Random(1).randbytes(150_000).hex("\n", 40) + "\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


def test_an_archive_that_is_cut_short_casts_doubt_on_its_own_node_alone(tmp_path):
    whole = tar({"a": GOOD, "b": FILLER[:9000]}, "w")
    files = {"worker-1.tar": whole[:8000], "worker-2.tar": whole}
    for found in (report(tmp_path, files), report(tmp_path, {"all.zip": zipped(files)})):
        assert [node["verdict"] for node in found["nodes"]] == ["unknown", "ok"]
        assert any("the rest cannot be read" in text for text in found["untested"])


@pytest.mark.parametrize("into_the_next_header", [0, 100])
def test_a_tar_that_is_cut_between_members_is_no_all_clear(tmp_path, into_the_next_header):
    whole = tar({"a": GOOD, "second": BAD}, "w")
    found = report(tmp_path, {"x": whole[: whole.index(b"second") + into_the_next_header]})
    assert found["verdict"] == "unknown"
    assert found["untested"][-1] == "x: the rest cannot be read: it is cut short"


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_log_that_is_cut_or_damaged_gives_what_it_holds(tmp_path, compress):
    second = compress(GOOD.encode())
    for damaged in (second[:-5], flipped(second, 1), flipped(second, 30)):
        found = report(tmp_path, {"x": compress(GOOD.encode()) + damaged})
        assert (found["verdict"], found["join"]["state"]) == ("unknown", "joined")
        assert "x: the rest cannot be read" in found["untested"][-1]


def test_the_checksum_after_a_tars_end_counts(tmp_path):
    packed = gzip.compress(tar({"a": GOOD}, "w") + bytes(200_000))
    assert verdicts(tmp_path, {"x": flipped(packed, len(packed) - 6)}) == {None: "unknown"}


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_damaged_member_does_not_hide_those_after_it(tmp_path, pack, compress):
    damaged = compress(BAD.encode())[:12] + FILLER.encode()
    found = report(tmp_path, {"logs": pack({"a": damaged, "b": BAD})})
    assert found["verdict"] == "fault"
    assert found["untested"][-1].startswith("logs/a: ")


@pytest.mark.interpreter
@pytest.mark.parametrize("name", [b"first", b"second"])
@pytest.mark.parametrize("garbage", [b"\xff", b"\0"])
@pytest.mark.parametrize(("last", "verdict"), [(BAD, "fault"), (GOOD, "unknown")], ids=[1, 2])
def test_nor_does_a_damaged_tar_header(tmp_path, name, garbage, last, verdict):
    whole = tar({"first": "text", "second": FILLER[:2000], "third": last}, "w")
    at = whole.index(name)
    found = report(tmp_path, {"x.tar": whole[:at] + garbage * 512 + whole[at + 512 :]})
    assert found["verdict"] == verdict
    assert found["untested"][-1].startswith("x.tar: a tar header is damaged")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("at", [0, 30, 200])
def test_nor_does_a_damaged_member_of_a_zip(tmp_path, method, at):
    found = report(tmp_path, {"x.zip": flipped(zipped({"a": GOOD, "b": BAD}, method), at)})
    assert found["verdict"] == "fault"
    assert found["untested"][-1].startswith("x.zip/a: ")


def test_a_zip_that_is_cut_short_is_not_taken_for_the_one_stored_in_it(tmp_path):
    whole = zipped({"a": BAD, "b.zip": zipped({"a": GOOD}), "rest": FILLER}, zipfile.ZIP_STORED)
    for end in (200, whole.index(b"rest")):
        found = report(tmp_path, {"x.zip": whole[:end]})
        assert found["verdict"] == "unknown"
        assert "list of members" in found["untested"][-1]


@pytest.mark.parametrize("name", ["third.zip", "third.tar.gz"])
@pytest.mark.parametrize("content", ["", "P", "<!DOCTYPE html><title>Sign in</title>"])
def test_a_failed_download_is_no_all_clear(tmp_path, name, content):
    found = report(tmp_path, {"worker-1/a": GOOD, "worker-2/a": GOOD, name: content}, ".")
    assert found["verdict"] == "unknown"
    assert f"{name}: the rest cannot be read" in str(found["untested"])


@pytest.mark.parametrize(("mark", "offset"), [(b"PK\1\2", 16), (b"PK\5\6", 8)])
def test_sizes_that_are_lost_from_a_zips_directory_are_noticed(tmp_path, mark, offset):
    whole = zipped({"a": BAD})
    at = whole.index(mark) + offset
    found = report(tmp_path, {"x.zip": whole[:at] + bytes(8) + whole[at + 8 :]})
    assert found["doubts"] == ["Part of the input could not be read."]


def test_an_encrypted_member_is_listed(tmp_path):
    write(tmp_path, {"a": BAD, "b": GOOD})
    for arguments in (["-P", "secret", "x.zip", "a"], ["x.zip", "b"]):
        subprocess.run([needs.program("zip"), "-q", *arguments], cwd=tmp_path, check=True)
    found = report(tmp_path, {}, "x.zip")
    assert (found["verdict"], found["join"]["state"]) == ("unknown", "joined")
    assert found["untested"][-1] == "x.zip/a: it is encrypted; unpack it first"


@pytest.mark.parametrize(
    ("start", "said"),
    [
        (b"7z\xbc\xaf\x27\x1c\0\4", "7z: unpack it first"),
        (b"Rar!\x1a\7\1\0", "rar: unpack it first"),
        (b"LPKSHHRH" + bytes(200), "journalctl --file"),
    ],
    ids=["7z", "rar", "journal"],
)
def test_a_format_that_is_not_read_is_named_though_it_holds_plain_text(tmp_path, start, said):
    content = start + GOOD.encode()
    assert said in refusal(tmp_path, content)
    files = {"worker-1/a": GOOD, "worker-2/a": GOOD, "other": content}
    for found in (report(tmp_path, files, "."), report(tmp_path, {"x": zipped(files)})):
        assert found["verdict"] == "unknown"
        assert said in found["untested"][-1]


FLEET = {"worker-1/a": GOOD, "worker-2/a.xz": lzma.compress(BAD.encode())}
SAMPLES = {
    "a.tar": tar(FLEET, "w")[:4096],
    "a.tar.bz2": tar(FLEET, "w:bz2"),
    "a.zip": zipped(FLEET),
    "b.zip": zipped({"in.zip": zipped(FLEET, zipfile.ZIP_LZMA)}, zipfile.ZIP_STORED),
}


@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_no_damage_makes_a_broken_node_ok_or_nodeprobe_fail(tmp_path, name, data):
    whole = SAMPLES[name]
    at = data.draw(st.integers(0, len(whole) - 1))
    patch = data.draw(st.binary(min_size=1, max_size=8))
    rest = whole[at + len(patch) :] * data.draw(st.booleans())
    write(tmp_path, {name: whole[:at] + patch + rest})
    status, _, error = run(tmp_path, name)
    assert status in (1, 2)
    assert "itself failed" not in error
