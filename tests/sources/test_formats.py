"""Docker's frames, CRI records and plain lines, however the bytes arrive."""

import json
import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeprobe.formats.cri import CriLines
from nodeprobe.formats.frames import FramedLog, TtyLog
from nodeprobe.formats.lines import CUT, MAX_LINE, LineBuffer
from nodeprobe.sources.journal import command, entries

TIMESTAMP = "2026-03-01T10:00:00.000000001Z "
texts = st.text(st.characters(exclude_characters="\r\n", exclude_categories=["Cs"]), max_size=40)
cuts = st.lists(st.integers(0, 2000), max_size=12)


def pieces(data, positions):
    edges = [0, *sorted(position % (len(data) + 1) for position in positions), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def frame(stream, payload):
    return struct.pack(">BxxxI", stream, len(payload)) + payload


def fed(parser, parts):
    return [line for part in parts for line in parser.feed(part)] + parser.flush()


@given(st.lists(texts), st.sampled_from(["\n", "\r\n"]), cuts)
def test_lines_do_not_depend_on_read_boundaries(lines, ending, positions):
    data = "".join(line + ending for line in lines).encode()
    assert fed(LineBuffer(), pieces(data, positions)) == lines
    assert fed(TtyLog(), pieces(data, positions)) == lines


@pytest.mark.parametrize("word", ["word ", "\U0001f600\U0001f600\U0001f600 "])
def test_an_endless_line_is_cut_between_words_and_says_so(word):
    block = word.encode() * 20000
    long, after = fed(LineBuffer(), [*[block] * 80, b"\nafter\n"])
    assert MAX_LINE - 100 < len(long) <= MAX_LINE
    assert long.endswith(word.strip() + CUT)
    assert after == "after"


@given(st.lists(st.tuples(st.sampled_from([1, 2]), texts, cuts)), cuts)
def test_frames_give_back_the_lines_that_the_engine_split(lines, positions):
    data = b"".join(
        frame(stream, TIMESTAMP.encode() + part)
        for stream, text, splits in lines
        for part in filter(None, pieces(text.encode() + b"\n", splits))
    )
    assert fed(FramedLog(), pieces(data, positions)) == [TIMESTAMP + text for _, text, _ in lines]


def test_the_other_stream_may_write_between_two_pieces():
    parts = [(1, "first "), (2, "aside\n"), (1, "half\n")]
    data = b"".join(frame(stream, (TIMESTAMP + text).encode()) for stream, text in parts)
    assert FramedLog().feed(data) == [f"{TIMESTAMP}aside", f"{TIMESTAMP}first half"]


def test_the_engines_own_error_is_not_the_containers_output():
    log = FramedLog()
    assert log.feed(frame(1, b"said\n") + frame(3, b"Error grabbing logs: EOF\n")) == ["said"]
    assert log.error == "Error grabbing logs: EOF"


def test_a_frame_of_impossible_size_is_not_waited_for():
    log = FramedLog()
    assert log.feed(b"\x01\0\0\0\xff\xff\xff\xff") == []
    assert log.error


@given(st.lists(st.binary() | st.builds(frame, st.integers(0, 4), st.binary())))
def test_noise_gives_lines_or_a_named_error(parts):
    for parser in (FramedLog(), TtyLog()):
        assert not any("\n" in line for line in fed(parser, parts))


@given(st.lists(st.tuples(st.sampled_from(["stdout", "stderr"]), texts, cuts)))
def test_cri_parts_are_joined(lines):
    records = []
    for stream, text, splits in lines:
        *parts, last = pieces(text, splits)
        records += [f"{TIMESTAMP}{stream} P {part}" for part in parts] + [
            f"{TIMESTAMP}{stream} F {last}"
        ]
    assert fed(CriLines(), [[record] for record in records]) == [TIMESTAMP + t for _, t, _ in lines]


def test_cri_parts_that_never_end_are_bounded():
    (line,) = fed(CriLines(), [[f"{TIMESTAMP}stdout P " + "x" * 16384] * 200])
    assert len(line) == MAX_LINE


scalars = st.none() | st.integers(-1, 300) | st.text("a1\n\u00b2", max_size=30)
values = scalars | st.lists(scalars, max_size=3)


@given(st.dictionaries(st.sampled_from([*entries.FIELDS, "__REALTIME_TIMESTAMP"]), values))
def test_a_journal_entry_of_any_shape_gives_whole_lines(fields):
    line = json.dumps({**fields, "__CURSOR": "s=1", "_SYSTEMD_UNIT": "kubelet.service"})
    _, entry = command.parse(line, {"kubelet.service"})
    assert entry is None or not any("\n" in line for line in entry.lines())
