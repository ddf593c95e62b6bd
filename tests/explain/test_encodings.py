"""Saved logs and configuration files give the same text in every supported encoding."""

import codecs
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nodeprobe.formats.text_files import read_text
from nodeprobe.saved.inputs import open_path
from nodeprobe.text.encoding import decoder_for

LINE = 'level=error msg="dial tcp 10.0.0.5:443: i/o timeout"'
WESTERN = "level=error msg=\u201créseau injoignable\u201d after 5 µs"
UNICODE = f"{WESTERN} 节点 ошибка 🙂"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "input"


def lines_of(file, data):
    file.write_bytes(data)
    with open_path(str(file), True) as saved:
        return list(saved.lines())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("lines", [[LINE], [LINE, UNICODE], [LINE] * 30 + [UNICODE] * 3000])
@pytest.mark.interpreter
def test_each_encoding_gives_the_same_text(file, encoding, newline, lines):
    assert lines_of(file, newline.join(lines).encode(encoding)) == lines
    assert read_text(file) == "\n".join(lines)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "a", "é", "R$li", "a = 1"])
def test_short_files(file, encoding, text):
    assert lines_of(file, text.encode(encoding)) == [text]
    assert read_text(file) == text


@given(st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"])), st.integers(0, 2000))
@example("?bG#LB", 6)
@example("Content-Type: text/html; charset=utf-16", 100)
def test_utf_8_is_never_misread_wherever_it_is_cut(text, size):
    decoder = decoder_for(text.encode()[:size])
    assert decoder.decode(text.encode()).lstrip("\ufeff") == text.lstrip("\ufeff")


@pytest.mark.parametrize("before", [0, 3000])
@pytest.mark.interpreter
def test_windows_1252_is_read_however_late_it_appears(file, before):
    lines = [LINE] * before + [WESTERN]
    assert lines_of(file, "\n".join(lines).encode("cp1252")) == lines
    assert read_text(file) == "\n".join(lines)


def test_invalid_bytes_leave_the_rest_of_a_utf_8_log_unchanged(file):
    data = b"\n".join([UNICODE.encode(), b"caf\xe9 \x81", UNICODE.encode()])
    assert lines_of(file, data) == [UNICODE, "café \ufffd", UNICODE]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_that_ends_inside_a_character(file, encoding):
    assert lines_of(file, f"{LINE}\n节".encode(encoding)[:-1]) == [LINE, ""]


@pytest.mark.parametrize("zeros", [4, 40, 5000])
def test_zeros_left_by_truncation_are_skipped(file, zeros):
    assert lines_of(file, bytes(zeros) + LINE.encode()) == [LINE]


def test_big_endian_with_a_bom(file):
    assert lines_of(file, codecs.BOM_UTF16_BE + UNICODE.encode("utf-16-be")) == [UNICODE]


def test_the_built_in_rules_load_without_the_library():
    code = (
        "import sys; from nodeprobe.config.rulebook import load_rulebook;"
        "load_rulebook(site=False); sys.exit('charset_normalizer' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_bom_that_starts_with_another_script_keeps_its_ascii(file, encoding):
    file.write_bytes(f"\u25cf kubelet.service\n{LINE}".encode(encoding))
    with open_path(str(file), True) as saved:
        assert (saved.is_text, [*saved.lines()][1]) == (True, LINE)


def test_a_binary_file_that_starts_like_utf_32_is_not_text(file):
    file.write_bytes((b"\2\0\0\0" + b"reboot~~6.1.0-amd64".ljust(380, b"\0")) * 3)  # as wtmp does
    with open_path(str(file), True) as saved:
        assert not saved.is_text
