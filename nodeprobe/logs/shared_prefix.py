"""Finds a prefix that no single line gives away, by what the first lines of a log have in common.

Nothing in "node1: Download failed" says where its message starts. So each place at which most
lines have had the same run of fields is tried, and the one that makes most sense of them is taken.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse, islice, takewhile
from typing import NamedTuple

from nodeprobe.formats.pod_logs import is_a_tenants_log
from nodeprobe.logs.pasted import has_own_start
from nodeprobe.logs.prefixes import ISO_TIME, MESSAGE, is_a_workloads, prefix_at, program_in
from nodeprobe.logs.workloads import quote_start
from nodeprobe.text.redact import ANSI

Score = Callable[[str], int]  # how many rules match a line

SAMPLE = 64  # lines
_EXAMPLES = 6  # of those, from which shapes are taken
_MAX_ROUNDS = 3  # unknown fields may stand before, between and after known ones
_FEW = 2  # lines, which may start alike by chance
_MAX_PARTS = 40
_ENOUGH = 1000  # of a line
_MAX_SAMPLED = 4096  # a longer line may quote a workload further on

_MESSAGE = re.compile(rf"[ \t]{{0,40}}(?:{MESSAGE})")
_NO_FIELD = re.compile(rf" {{0,40}}(?:{MESSAGE}|{ISO_TIME}\s)")
_LEFT_EDGE = r"(?:==> |[ >]{0,40}+)"
_PATH = r'[^\s:"(<\[{]{1,300}'
_NAME = r"[^\s:|,;=<>()\[\]{}\"]{1,300}+"
# What a part of a prefix may be in one line, and so in the others. The first that fits counts.
_PARTS = [
    re.compile(pattern)
    for pattern in (
        r"\d{1,9}:|\d{1,9}-(?!\d\d-\d\d)",  # grep marks the lines around a match with "-"
        rf"{_PATH}?(?:\.[a-z]{{3}}|log|messages)-\d{{1,9}}-|{_PATH}+:\d{{1,9}}:",
        r"\[[^\]]{0,300}+\]",
        r"\([^)]{0,300}+\)",
        r"\{[^}]{0,900}+\}",
        r"<[^>]{0,300}+>",
        r'"[^"]{0,300}+"',
        _NAME,
        r" {1,80}+",
    )
]
_PLAIN_WORD = re.compile(r"(?<![^\s:|])[A-Za-z]+(?![^\s:])")
_PROSE = re.compile(r"(?<![^\s:])[A-Za-z]+ [A-Za-z]+(?![^\s:])|^[A-Za-z ]*$")
# What follows one of these is a value, however much it looks like a record.
_BEFORE_A_VALUE = ("output:", "message:", "msg:", "reason:", " err:", "body:", "=", '":')


class SharedPrefix(NamedTuple):
    fields: re.Pattern[str]
    after: int  # this many known fields, which stay
    is_sure: bool  # a record's known start has been seen to follow it

    def split(self, line: str) -> tuple[str, str]:
        """Its text in that line, and the line without it."""
        if "\x1b" in line:
            line = ANSI.sub("", line)
        start = 0
        for _ in range(self.after):
            if not (known := _known_field(line, start)):
                return "", line
            start = known.end()
        found = self.fields.match(line, start)
        if not found or _NO_FIELD.match(line, start) or _leads_to_a_value(found[0]):
            return "", line
        if "_" in found[0] and is_a_tenants_log(found[0]):  # as grep -r names it
            return found[0], ""
        return found[0], line[:start] + line[found.end() :]

    def remove(self, line: str) -> str:
        return self.split(line)[1]


class FollowedPrefix:
    """That of a file which is still being written."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self._prefixes: list[SharedPrefix] = []

    def remove(self, lines: list[str]) -> list[str]:
        if room := SAMPLE - len(self._first):
            self._first += (new := [line[:_MAX_SAMPLED] for line in lines[:room]])
            # Lines that are understood as they are cannot bring a prefix about.
            if self._prefixes or any(_unread(new, after) for after in range(_MAX_ROUNDS)):
                self._prefixes = list(takewhile(lambda each: each.is_sure, _prefixes(self._first)))
        for prefix in self._prefixes:
            lines = list(map(prefix.remove, lines))
        return lines


def without_shared_prefix(lines: Iterable[str], score: Score) -> Iterator[str]:
    rest = iter(lines)
    first = list(islice(rest, SAMPLE))
    rest = chain(first, rest)
    for prefix in _prefixes(first, score):
        rest = map(prefix.remove if prefix.is_sure else partial(_if_no_loss, prefix, score), rest)
    return rest


def _if_no_loss(prefix: SharedPrefix, score: Score, line: str) -> str:
    """It may be the program's own name, which a rule looks for, or all that marks a record."""
    if (cut := prefix.remove(line)) == line:
        return line
    if (matches := score(line)) and matches > score(cut):
        return line
    return line if has_own_start(line) else cut


def _prefixes(lines: list[str], score: Score = lambda _: 0) -> Iterator[SharedPrefix]:
    for _ in range(_MAX_ROUNDS):
        if not (prefix := shared_prefix(lines, score)):
            return
        yield prefix
        lines = list(map(prefix.remove, lines))


def shared_prefix(lines: Sequence[str], score: Score = lambda _: 0) -> SharedPrefix | None:
    sample = _sample(lines)
    for after in range(_MAX_ROUNDS):
        unread = _unread(sample, after)
        if 2 * len(unread) >= len(sample) > 0 and (best := _best(sample, unread, after, score)):
            return best
    return None


def _sample(lines: Sequence[str]) -> list[str]:
    """It ends where a workload's text may begin, so that a tenant has no say in the prefix."""
    sample = []
    for line in filter(str.strip, lines[:SAMPLE]):
        sample.append(ANSI.sub("", line[:_ENOUGH]))
        if len(line) >= _MAX_SAMPLED or "=<" in line or quote_start(line):
            break
    return sample


def _unread(lines: list[str], after: int) -> list[str]:
    """What follows that many known fields, in the lines where it starts no record."""
    rests = (line[start:] for line in lines if (start := _after_known(line, after)) is not None)
    return list(filterfalse(_is_understood, rests))


def _after_known(line: str, count: int) -> int | None:
    """None if it has fewer known fields, or one is a program's tag: the rest is that program's."""
    start = 0
    for _ in range(count):
        if not (known := _known_field(line, start)) or program_in(known):
            return None
        start = known.end()
    return start


def _known_field(line: str, start: int = 0) -> re.Match[str] | None:
    found = prefix_at(line, start)
    return found if found and not found["others"] else None


def _is_understood(text: str) -> bool:
    """True if it starts as a record does. A time with nothing after it is a value."""
    known = _known_field(text.lstrip(" >"))
    return bool(_MESSAGE.match(text) or (known and known.end() < len(known.string)))


def _best(sample: list[str], unread: list[str], after: int, score: Score) -> SharedPrefix | None:
    examples = unread[:: -(-len(unread) // _EXAMPLES)]
    best, highest = None, None
    for shape in sorted({shape for text in examples for shape in _shapes(text)}):
        fields = re.compile(shape)
        found = [each for each in map(fields.match, unread) if each and _may_be_prefix(each)]
        understood = {rest for each in found if _is_understood(rest := each.string[each.end() :])}
        if 2 * len(found) < len(sample) or not _are_labels(found, len(understood)):
            continue
        # Signs alone are a list's bullets or a shell's trace, unless they follow a field.
        if not (any(map(str.isalnum, found[0][0])) or (after and understood)):
            continue
        prefix = SharedPrefix(fields, after, bool(understood))
        highest = highest or (sum(map(score, sample)), 0, 0, 0, 0)
        matches = sum(score(prefix.remove(line)) for line in sample)
        is_set_off = len(found) > 1 and not found[0][0].rstrip()[-1].isalpha()
        is_likely = is_set_off or len(found) == len(sample) > _FEW
        # The shortest that ends at a record; with none to go by, the longest.
        reach = -len(shape) if understood else len(shape)
        rank = (matches, len(understood), len(found), is_set_off, reach)
        if rank > highest and (understood or is_likely or matches > highest[0]):
            best, highest = prefix, rank
    return best


def _shapes(text: str) -> Iterator[str]:
    """A pattern for each place at which the prefix may end."""
    edge = re.match(_LEFT_EDGE, text)
    start, shape = edge.end() if edge else 0, _LEFT_EDGE
    for _ in range(_MAX_PARTS):
        is_indent = text[start : start + 1] == "\t" and text[start - 1 : start] in " \t:"
        if start == len(text) or is_indent:
            return
        part = next(filter(None, (each.match(text, start) for each in _PARTS)), None)
        shape += f"(?:{part.re.pattern})" if part else re.escape(text[start])
        start = part.end() if part else start + 1
        if text[start - 1] == " ":
            continue
        if text[start - 1] == "\t":
            yield shape
        elif not (part and part.re.pattern == _NAME):
            yield f"{shape} ?"
        elif text[start : start + 1] == " ":
            yield f"{shape}(?: |$)"
        if not text.startswith(("\t", ">"), start) and _is_understood(text[start:]):
            return


def _may_be_prefix(found: re.Match[str]) -> bool:
    return not (_leads_to_a_value(found[0]) or is_a_workloads(f"{found[0].strip()} "))


def _leads_to_a_value(text: str) -> bool:
    return text.rstrip().lower().endswith(_BEFORE_A_VALUE) or text.count('"') % 2 == 1


def _are_labels(found: list[re.Match[str]], understood: int) -> bool:
    """Words in a prefix repeat, unlike the keys of a description or the words of a sentence."""
    words = {tuple(_PLAIN_WORD.findall(each[0])) for each in found}
    is_prose = any(_PROSE.search(each[0]) and not each[0].endswith(("\t", "| ")) for each in found)
    return 2 * len(words) <= len(found) + 1 and (understood > 1 or not is_prose)
