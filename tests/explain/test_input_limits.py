"""Each limit on the input of `explain`, just under and just over. `make test-limits` runs all."""

import bz2
import gzip
import json
import lzma
import struct
import tarfile
import zipfile
import zlib

import pytest

from nodeprobe.saved import listing
from nodeprobe.saved.archives import members
from tests.explain import capped
from tests.explain.fleets import (
    bare,
    broken,
    healthy,
    refusal,
    report,
    tar,
    verdicts,
    write,
    zipped,
    zstd,
)

BAD, GOOD = bare(broken()), bare(healthy())
FAULT = {None: "fault"}
MIB = 1 << 20
either_kind = pytest.mark.parametrize("pack", [tar, zipped])


@either_kind
def test_archives_may_be_nested_three_deep(tmp_path, pack):
    three = pack({"a": zipped({"b": tar({"c.xz": lzma.compress(BAD.encode())})})})
    assert verdicts(tmp_path, {"input": three}) == FAULT
    assert "nested more than 3 deep" in refusal(tmp_path, pack({"d": three}))


def test_compression_may_be_three_deep(tmp_path):
    three = gzip.compress(bz2.compress(lzma.compress(BAD.encode())))
    assert verdicts(tmp_path, {"input": three}) == FAULT
    assert "a binary file" in refusal(tmp_path, gzip.compress(three))


def gnu_tar(files):
    [(name, text)] = files.items()
    member = tarfile.TarInfo(name)
    member.size = len(text)
    return member.tobuf(tarfile.GNU_FORMAT) + text.encode() + bytes(2048)


@pytest.mark.parametrize("pack", [tar, gnu_tar, zipped])
@pytest.mark.parametrize("name", ["x" * 4096, "é" * 2048, "a/" * 2047 + "aa"], ids=[1, 2, 3])
def test_a_name_may_have_4_kib(tmp_path, pack, name):
    assert verdicts(tmp_path, {"input": pack({name: BAD})}) == FAULT
    assert "longer than 4 KiB" in refusal(tmp_path, pack({f"{name}x": BAD}))


def header(kind, size, name="a"):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


def refusals(folder, files):
    """What a capped `explain` says of each archive in a folder."""
    write(folder, files)
    result = capped.explain(folder)
    assert result.returncode == 2, result.stderr
    return [text.rpartition("/")[2] for text in json.loads(result.stdout)["untested"]]


@pytest.mark.interpreter
def test_a_tar_header_of_700_mib_is_refused_in_small_memory(tmp_path):
    def bomb(start, piece):
        return gzip.compress(start) + gzip.compress(piece * (MIB // len(piece))) * 700

    old_map = bytearray(header(tarfile.GNUTYPE_SPARSE, 0))
    old_map[482] = 1  # the map goes on in the next block
    old_map[148:155] = b"%06o\0" % tarfile.calc_chksums(old_map)[0]
    new_map = tarfile.TarInfo("a")
    new_map.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
    names = {kind: bomb(header(kind.encode(), 700 * MIB), b"x") for kind in "LKxg"}
    maps = {
        "old": bomb(old_map, b"00000000001\0" * 42 + b"\1".ljust(8, b"\0")),
        "new": bomb(new_map.tobuf() + b"999999999\n", b"1\n"),
    }
    said = dict(text.split(": refused: ") for text in refusals(tmp_path, names | maps))
    assert all("longer than 4 KiB" in said[name] for name in names)
    assert all("sparse map" in said[name] for name in maps)


def huge_directory(entry, count):
    directory = entry * count
    end = struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, len(directory), 4, 0)
    return b"PK\3\4" + directory + end


@pytest.mark.interpreter
def test_a_huge_list_of_a_zips_members_is_refused_in_small_memory(tmp_path):
    entry = b"PK\1\2".ljust(46, b"\0")
    files = {"a": huge_directory(entry, 729_000), "b": huge_directory(entry, 730_000)}
    assert refusals(tmp_path, files) == [
        "a: refused: it has more than 100,000 members",
        "b: refused: its list of members is larger than 32 MiB",
    ]


def xz_with_dictionary(code):
    """xz's header names the size that a reader must allocate: 29 is 96 MiB, and 31 is 192."""
    packed = bytearray(lzma.compress(BAD.encode()))
    packed[16] = code
    packed[20:24] = struct.pack("<L", zlib.crc32(packed[12:20]))
    return bytes(packed)


def test_a_decompressor_may_take_128_mib(tmp_path):
    assert verdicts(tmp_path, {"input": xz_with_dictionary(29)}) == FAULT
    assert "Memory usage limit" in refusal(tmp_path, xz_with_dictionary(31))
    assert verdicts(tmp_path, {"input": zstd(BAD.encode(), "--long=27")}) == FAULT
    assert "too much memory" in refusal(tmp_path, zstd(BAD.encode(), "--long=28"))


@either_kind
def test_members_are_counted_in_each_archive_and_in_all_together(tmp_path, monkeypatch, pack):
    for module in (members, listing):
        monkeypatch.setattr(module, "MAX_MEMBERS", 4)
    assert verdicts(tmp_path, {"input": pack(dict.fromkeys("abcd", BAD))}) == FAULT
    assert "more than 4 members" in refusal(tmp_path, pack(dict.fromkeys("abcde", "")))
    inner = pack(dict.fromkeys("abc", ""))
    assert "over 4 members" in refusal(tmp_path, pack({"a": inner, "b": inner}))


@pytest.mark.slow
@either_kind
@pytest.mark.timeout(600)
def test_an_archive_may_have_100_000_members(tmp_path, pack):
    files = {f"log/{number}.log": "text\n" for number in range(99_999)} | {"log/a.log": BAD}
    write(tmp_path, {"under": pack(files), "over": pack(files | {"one more": ""})})
    under, over = (capped.explain(tmp_path / name, memory=600 * MIB) for name in ("under", "over"))
    assert under.returncode == 1, under.stderr
    assert (over.returncode, over.stdout) == (2, "")
    assert "more than 100,000 members" in over.stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_small_zip_that_holds_more_than_the_memory_is_streamed(tmp_path, method):
    write(tmp_path, {"a.zip": zipped({"a": bytes(300 * MIB) + BAD.encode()}, method)})
    assert capped.explain(tmp_path / "a.zip").returncode == 1


@pytest.mark.parametrize("end", ["\n", "\r\n", ""])
@pytest.mark.parametrize("at", [65535, 65536])
def test_a_line_may_have_1_mib(tmp_path, end, at):
    """Its end falls on either side of that of a chunk."""
    start = GOOD.ljust(at - 1) + "\n"
    assert report(tmp_path, {"a": start + "x" * MIB + end})["verdict"] == "ok"
    found = report(tmp_path, {"a": start + "x" * (MIB + 1) + end})
    assert found["verdict"] == "unknown"
    assert found["untested"][-1] == "a: a line was cut at the limit of 1 MiB"
