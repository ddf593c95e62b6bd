"""Parsing of single lines, and the word index that decides which are parsed."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from nodeprobe.logs.parse import parse
from nodeprobe.logs.pasted import records_in, unwrapped, whole_lines
from nodeprobe.logs.times import Mark, yearless
from nodeprobe.rulebook.patterns import Index, Pattern, words_of
from tests.diagnosis.feeding import BOOK, EPOCH, Live, explained


@pytest.mark.parametrize(
    ("raw", "text", "program", "fatal"),
    [
        ('time="2024-05-02T10:00:00Z" level=fatal msg="a \\"b\\"" c=d', 'a "b" c=d', "", True),
        ("\x1b[31mFATA\x1b[0m[0012] no way      ", "no way", "", True),
        ("May  2 10:00:00 n kubelet[1]: F0502 10:00:00.1 1 a.go:2] gone", "gone", "kubelet", True),
        ("mai 02 10:00:00 n k3s[1]: hello", "hello", "k3s", False),
        ("2024-05-02T10:00:00Z stderr F [FATAL]  gone", "gone", "", True),
        ('{"level":"fatal","msg":"gone","error":"why"}', 'gone err="why"', "", True),
        (
            'x: output: time="1" level=fatal msg="y"',
            'x: output: time="1" level=fatal msg="y"',
            "",
            False,
        ),
    ],
)
def test_a_line_loses_its_envelope_and_header(raw, text, program, fatal):
    line = parse(raw)
    assert (line.text, line.program, line.fatal) == (text, program, fatal)


def test_the_envelopes_time_wins_over_the_programs():
    line = parse('2024-05-02T12:00:00.5+02:00 time="2020-01-01T00:00:00Z" level=info msg="a"')
    assert line.stamp.seconds == EPOCH + 0.5


def test_syslog_times_run_on_over_new_year():
    before, after = yearless("Dec", "31", "23:59:50"), yearless("Jan", "1", "00:00:10")
    assert Mark(2, after).since(Mark(1, before)) == 20


SAMPLES = [hit for owner in (*BOOK.rules.values(), *BOOK.signals) for hit in owner.hits]
PIECES = st.sampled_from(
    [
        *(
            'time="',
            '" level=fatal msg="',
            "F0230 25:61:00.1 1 a.go:1] ",
            "FATA[\u0663\u0663\u0663\u0663] ",
        ),
        *("9999-99-99T99:99:99Z ", "0001-01-01T00:00:00+23:59 ", "2024-05-02T10:00:00Z stdout P "),
        *("Feb 30 10:00:00 n systemd[1]: ", '{"log":"', '{"MESSAGE":[', '{"MESSAGE":[300]}', '"}'),
        *("\n", "\n> ", "\\", "\x1b[", "<http://a|", "[", "]", " " * 40, "x" * 60, "\ud800"),
    ]
)


@given(st.lists(PIECES | st.sampled_from(SAMPLES) | st.text(max_size=8), max_size=14))
def test_any_text_is_diagnosed_without_error_and_printed_safely(pieces):
    lines = "".join(pieces).split("\n")
    live = Live()
    live.say(0, "kubelet", *lines)
    records = list(unwrapped(whole_lines(lines), live.node.logs.matcher.score))
    for finding in (*explained(records).findings, *live.at(1).findings):
        assert not re.search("[\0-\x1f\x7f]", " ".join((finding.summary, *finding.evidence)))


@given(st.text('ab E0502:"=', max_size=60))
def test_splitting_records_loses_nothing(text):
    assert "".join(records_in(f"x{text}x")) == f"x{text}x"


ATOMS = st.sampled_from(
    [
        *"ab1 -.|?*+()^$",
        "word",
        "other ",
        "(?:",
        "(?=",
        "(?!",
        "[ab]",
        "[^a]",
        r"\b",
        r"\s",
        r"\.",
        r"\d",
        "{2}",
        "{0,1}",
        "??",
    ]
)


@given(st.lists(ATOMS, min_size=1, max_size=8).map("".join), st.data())
def test_no_shortcut_drops_a_line_that_a_site_pattern_matches(expression, data):
    try:
        regex = re.compile(expression)
    except re.error:
        assume(False)
    parts = st.sampled_from([*"ab1 -.", "word", "other "])
    literal = re.sub(r"\(\?[:=!]|\\[bsd]|[|?*+()^$\\]", "", expression)
    texts = [literal, *data.draw(st.lists(st.lists(parts, max_size=8).map("".join), max_size=20))]
    index = Index([(Pattern(expression, whole_ends=False), None)])
    for text in filter(regex.search, texts):
        assert index.candidates(set(words_of(text))), text
        assert Pattern(expression, whole_ends=False).occurs_in(text), text
