"""Puts records back together: logs are split by runtimes, wrapped by mail and joined by chat."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from nodeprobe.formats.lines import MAX_LINE
from nodeprobe.logs.parse import GO_STRING, journal_message, plain, undecorated
from nodeprobe.logs.prefixes import (
    ISO_TIME,
    TAG,
    TIME,
    VIEWER_TIME,
    message_start,
    prefix_at,
)
from nodeprobe.logs.times import MONTH
from nodeprobe.logs.workloads import is_about_a_pod, quote_start

_HEADER = (
    r'time="[^"]{1,40}" level=|(?:INFO|WARN|ERRO|FATA|PANI|DEBU)\[\d{4}|[IWEF]\d{4} \d\d:\d\d:'
    r"|(?:INFO|WARN|ERROR): |\[(?:INFO ?|WARN|ERROR|FATAL)\] "
    r"|\[(?:WARNING|ERROR) [\w-]{2,80}\]: |curl: \(\d|error execution phase "
    rf"|{ISO_TIME} [CEWNI] \| "
    r"|raft\d{4}/\d\d/\d\d \d\d:\d\d:\d\d [A-Z]{4,5}: "
)
_STAMP = rf"(?:{ISO_TIME}(?: std(?:out|err) F)?|{VIEWER_TIME}) "
_NEXT_RECORD = re.compile(
    rf"(?:^|(?<=[^:=\s]) {{1,8}}|(?<=\")(?=time=))"
    rf"(?:(?:<\d{{1,3}}>1 )?(?:{TIME}){TAG}(?:{_HEADER})?|(?:{_STAMP})?(?:{_HEADER}))"
)
# It has the commonest prefixes too, since every line passes here and this is quicker.
_OWN_START = re.compile(
    rf'time="\d|\{{"|{ISO_TIME} (?!is |\+0000)|{_HEADER}|level=\w+ msg=|\d{{4}}/\d\d/\d\d '
    rf"|{MONTH} [ \d]\d \d\d:\d\d:\d\d |\[ *\d+\.\d{{6}}\] |Trace\[\d"
    r"|\+ [\w/]"  # a shell's trace
    r'|"?\d{1,2}:\d\d:\d\d(?: ?[AaPp][Mm])?[\s|,;"]{1,8}\[[A-Z]{4}'  # Rancher's provisioning log
)
_LIKELY_START = re.compile(
    r"(?:Warning|Normal) {1,12}[A-Z]|\[[a-z-]{3,24}\] |[$#] |\S{1,80}[$#] |Error(?::| response)"
    r"|panic: |goroutine \d|-- |MESSAGE=|[A-Z][A-Za-z -]{1,24}: {2}|\u2591|\u25cf"
    r"|[\w-]{7,12} [a-z ]{4,13} (?:node|machine)\(s\) |[Pp]rovisioning done"
    r"|[Ww]aiting for (?:probes|plan|viable|at least|agent to|cluster agent|[Nn]ode [Rr]ef)"
    # systemctl status
    r"|(?:Loaded|Drop-In|Active|Docs|Process|Main PID|Tasks|Memory|CPU|CGroup): "
)
# After a time, these go on with a sentence about it.
_NO_RECORD = re.compile(r"is |\+0000")
_HEADER_WORDS = ("INFO", "WARN", "ERRO", "FATA", "PANI", "DEBU", 'time="', "curl: (", "phase ")
_CLOCK = re.compile(r":\d\d:\d\d")
_CRI = re.compile(rf"({ISO_TIME} (std(?:out|err))) ([FP]) ?")
_KLOG_HEADER = 70
_MIN_WIDTH = 38
_MAX_WIDTH = 260
_MAX_PIECES = 400


def starts_a_record(text: str) -> bool:
    """True if it starts with a time or a header that only a log has."""
    return has_own_start(text) or _has_a_prefix(text)


def has_own_start(text: str) -> bool:
    return bool(_OWN_START.match(text))


def _has_a_prefix(text: str) -> bool:
    found = prefix_at(text)
    return bool(found and not _NO_RECORD.match(text, found.end()) and "MESSAGE" not in found[0])


def starts_output(text: str) -> bool:
    """True if it starts as a command's output or a shell's prompt often does."""
    return bool(_LIKELY_START.match(text))


def records_in(text: str) -> list[str]:
    """The records of a line in which several may have been run together."""
    if text.startswith("{") or not _may_hold_several(text):
        return [text]
    if (start := message_start(text)) and not _may_hold_several(text[start:]):
        return [text]
    text = undecorated(plain(text))
    start = message_start(text)
    # What a record quotes is part of it, however much that looks like another.
    outside = GO_STRING.sub(lambda string: '"'.ljust(len(string[0]), "_"), text)
    unescaped = quote_start(outside)
    end = unescaped.start() if unescaped else len(text)
    starts = [
        at
        for found in _NEXT_RECORD.finditer(text, 0, end)
        if (at := found.start()) > start
        if outside[at] != "_"
    ]
    return [text[a:b] for a, b in zip([0, *starts], [*starts, len(text)], strict=True)]


def _may_hold_several(text: str) -> bool:
    """A quick look, since nearly every line is one record."""
    if len(_CLOCK.findall(text)) > 1 or text.find(".go:", _KLOG_HEADER) > 0:
        return True
    return any(text.find(word, 1) > 0 for word in _HEADER_WORDS)


def whole_lines(lines: Iterable[str]) -> Iterator[str]:
    """Joins the pieces into which CRI and Docker cut long lines."""
    pending: dict[str, str] = {}  # by stream
    for line in lines:
        if line.startswith("{"):
            if pending or '\\n","stream"' not in line:
                line = _whole_json(line, pending)
        elif (pending or " P " in line) and (cri := _CRI.match(line)):
            line = pending.pop(cri[2], f"{cri[1]} F ") + line[cri.end() :]
            if cri[3] == "P":
                pending[cri[2]], line = line[:MAX_LINE], ""
                continue
        yield line
    yield from pending.values()


def _whole_json(line: str, pending: dict[str, str]) -> str:
    if not re.search(r'^\{ ?"log"|"MESSAGE" ?: ?\[', line):
        return line
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return line
    if not isinstance(text := entry.get("log"), str):
        return json.dumps(entry | {"MESSAGE": journal_message(entry.get("MESSAGE"))})
    stream = "stderr" if entry.get("stream") == "stderr" else "stdout"
    whole = pending.pop(stream, f"{entry['time']} " if "time" in entry else "") + text
    if len(text) < 1024 or text.endswith("\n"):  # the engine cuts at 16 KiB
        return whole
    pending[stream] = whole[:MAX_LINE]
    return ""


def unwrapped(lines: Iterable[str], score: Callable[[str], int]) -> Iterator[str]:
    """Joins wrapped lines. `score` scores a text, to tell a cut word from a gap between two."""
    pieces: list[str] = []
    cuts: Counter[int] = Counter()  # the lengths of the rows that were continued
    is_start = _OWN_START.match
    for line in lines:
        if not (is_start(line) or _has_a_prefix(line)):
            line = _unquoted(plain(line))
            if pieces and len(pieces) < _MAX_PIECES and _continues(pieces, line, score):
                cuts[min(len(pieces[-1]), _MAX_WIDTH)] += 1
                pieces.append(line)
                continue
        if pieces:
            yield pieces[0] if len(pieces) == 1 else _joined(pieces, cuts, score)
        pieces = [line]
    if pieces:
        yield pieces[0] if len(pieces) == 1 else _joined(pieces, cuts, score)


def _unquoted(line: str) -> str:
    return re.sub(r"^(?:> ?){1,8}", "", line) if line.startswith(">") else line


def _continues(pieces: list[str], line: str, score: Callable[[str], int]) -> bool:
    before, text = pieces[-1], undecorated(line)
    if not text or not before.strip() or before.startswith(("```", '{"')):
        return False
    if starts_a_record(text):
        # A wrap may also fall between an envelope and the header that it holds.
        return len(pieces) == 1 and before.rstrip().endswith("]:")
    if before.rstrip().endswith("]") and re.search(r"\.go:\d+\] ?$", before[-30:]):
        return True
    room_needed = len(before) + 1 + len(text.partition(" ")[0])
    # A row of one long word overhangs the others, so it says nothing of the width.
    widths = [len(row) for row in (pieces[0], line) if " " in row.strip()]
    if len(before) > _MAX_WIDTH or room_needed < max([_MIN_WIDTH, *widths]):
        return False
    if sum(piece.count('"') - piece.count('\\"') for piece in pieces) % 2:
        return True
    if _LIKELY_START.match(text) or line[:12] == pieces[0][:12]:
        return False
    # Some rules match only at the start of a record, as that for "fatal error: " does.
    matches = score(text)
    return not matches or matches <= score(f"and {text}") or is_about_a_pod(" ".join(pieces))


def _joined(pieces: list[str], cuts: Counter[int], score: Callable[[str], int]) -> str:
    """Of the ways in which the rows may have been cut, the likeliest that makes most sense."""
    at_spaces = " ".join(piece.strip() for piece in pieces)
    ways = [_word_wrapped(pieces, max(cuts)), at_spaces]
    widths = [len(piece) for piece in pieces[:-1]]
    # A terminal cuts every row at the same column; a trailing space may since have been lost.
    if max(widths) - min(widths) <= 1 and len(pieces[-1]) <= max(widths):
        at_column = "".join(piece.ljust(max(widths)) for piece in pieces).rstrip()
        # Better two words glued than a secret in halves, which no pattern would find.
        mid_word = re.search(r"[\w./]{12}$", pieces[0]) and re.match(r"\w", pieces[1])
        usual = cuts[max(widths)] / cuts.total()
        likely = usual > 0.7 and (cuts.total() > 1 or widths[0] in (80, 120, 132) or mid_word)
        ways.insert(0 if likely else 2, at_column)
    return max(dict.fromkeys(ways), key=score) if len(set(ways)) > 1 else at_spaces


def _word_wrapped(pieces: list[str], width: int) -> str:
    """Word wrap also breaks after a hyphen, and inside a word longer than the row."""
    text = pieces[0].strip()
    for before, piece in pairwise(pieces):
        long_word = len(before) == width and len(before.split()[-1] + piece.split()[0]) > width
        text += ("" if long_word or re.search(r"\w-$", before) else " ") + piece.strip()
    return text
