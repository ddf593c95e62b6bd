"""Regular expressions that are tried, and compiled, only on lines that hold their words."""

import re
import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")

# Words of which every fatal header holds one, as `words_of` gives them.
FATAL_WORDS = frozenset({b"fatal", b"FATAL", b"FATA", b"F0000", b"PANI", b"panic"})
# Likewise of an error's header. Other lines hold these too, so they are only a first test.
ERROR_WORDS = frozenset({b"E0000", b"ERRO", b"ERROR", b"error", b"err", b"FailedCreatePodSandBox"})


_FOLDED = bytes(
    byte if chr(byte) in string.ascii_letters else 48 if chr(byte) in string.digits else 32
    for byte in range(256)
)
_SYNTAX = re.compile(
    r"\((?:\?(?::|P<\w+>|<?[=!]|[^)]))?|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?:\{\d*,?\d*\}|[?*+])[?+]?"
    r"|[\w :=-]+(?![?*+{])|.",
    re.DOTALL,
)
_OPAQUE = re.compile(r"\(\?(?![:=!]|P<|<[=!])|\\[xuUN0-9]|\{\}")  # flags, references and codes
_HOST_NAME = re.compile(
    r"(?:://|\blookup |resolve host: |\bhost=|\bnode=\")([\w-]++(?:\.[\w-]++)*+)"
    r"|(?<![\w.-])([a-z0-9-]++(?:\.[a-z0-9-]++)++)(?!\w)"
)
_UNKNOWN = "\0"
_MAX_WAYS = 40
_TELLING_LENGTH = 4
# Too frequent in healthy logs to find a pattern by.
_COMMON = frozenset(
    b"error ERROR failed Failed level container containerd kubelet Kubernetes kubernetes rancher "
    b"Starting Started started starting running Running volume status request service connection "
    b"server Successfully successfully controller namespace message network sandbox response "
    b"cluster version config https unknown image".split()
)

Words = frozenset[bytes]


def words_of(text: str) -> list[bytes]:
    """Runs of ASCII letters and digits, with every digit as 0."""
    return text.encode("ascii", "replace").translate(_FOLDED).split()


@lru_cache(maxsize=256)
def _rarity(word: bytes) -> tuple[bool, int, bytes]:
    return (
        word not in _COMMON and len(word) >= _TELLING_LENGTH and not word.isdigit(),
        len(word),
        word,
    )


def _spellings(tokens: Iterator[str], most: int) -> list[str]:
    """Up to `most` ways in which a group can read, with _UNKNOWN for what is not literal."""
    finished: list[str] = []
    ways, last = [""], [""]
    for token in tokens:
        if token[0] in "?*+" or (token[0] == "{" and len(token) > 1):
            last = [*last, ""] if token[0] == "?" else [_UNKNOWN]
            continue
        ways, last = _joined(ways, last, most), [""]
        if token == ")":
            break
        if token == "|":
            finished, ways = finished + ways, [""]
        elif token[0] == "(":
            inner = _spellings(tokens, most)
            last = [""] if token[-1] in "=!" else inner  # a look-around matches no text
        else:
            last = _literal(token)
    return finished + _joined(ways, last, most)


def _joined(ways: list[str], endings: list[str], most: int) -> list[str]:
    fitting = endings if len(ways) * len(endings) <= most else [_UNKNOWN]
    return [way + ending for way in ways for ending in fitting]


def _literal(token: str) -> list[str]:
    if token in ("^", "$", r"\b", r"\s"):
        return [" "]
    if token[0] == "\\":
        return [_UNKNOWN if token[1].isalnum() else token[1]]
    if token[0] == "[":
        return list(token[1:-1]) if len(token) == 4 and token[1:-1].isalpha() else [_UNKNOWN]
    return [_UNKNOWN if token == "." else token]


def _literals_of(expression: str) -> tuple[str, ...]:
    """A text that matches holds one of these."""
    if _OPAQUE.search(expression):
        return ("",)
    tokens = _SYNTAX.findall(expression)
    for most in (1, _MAX_WAYS):
        ways = _spellings(iter(tokens), most)
        literals = {max(way.replace(_UNKNOWN, " ").split(" "), key=len) for way in ways}
        if min(map(len, literals)) >= _TELLING_LENGTH:
            break
    return tuple(literals)


@lru_cache(maxsize=8)
def _host_names(text: str) -> list[tuple[int, int]]:
    return [name.span(name.lastindex or 0) for name in _HOST_NAME.finditer(text)]


def _end_of_host_name(found: re.Match[str]) -> int:
    """Where the host name ends in which the match starts by accident; 0 if there is none."""
    for start, end in _host_names(found.string) if found.start() else ():
        if start <= found.start() < end:
            name = found.string[start:end]
            whole = found.start() == start and found.end() >= end
            meant = whole and ("." in name or name == "localhost" or found.end() > end + 1)
            return 0 if meant else end
    return 0


class Pattern:
    """With `whole_ends`, it is meant to start and end between words, and is found more quickly."""

    __slots__ = ("_end", "_literals", "_regex", "expression")

    def __init__(self, expression: str, *, whole_ends: bool = True) -> None:
        self.expression = expression
        self._end = " " if whole_ends else _UNKNOWN
        self._regex: re.Pattern[str] | None = None
        self._literals: tuple[str, ...] = ()

    @property
    def whole_ends(self) -> bool:
        return self._end == " "

    @property
    def regex(self) -> re.Pattern[str]:
        if self._regex is None:
            self._regex = re.compile(self.expression)
        return self._regex

    def search(self, text: str) -> re.Match[str] | None:
        """With `whole_ends`, a word that is only part of a host's name does not count."""
        found = (self._regex or self.regex).search(text)
        while found and self._end == " " and (end := _end_of_host_name(found)):
            found = self.regex.search(text, end)
        return found

    def occurs_in(self, text: str) -> bool:
        """As `search`, where no Index chose it for the text. Most texts lack its literals."""
        if not self._literals:
            self._literals = _literals_of(self.expression)
        for literal in self._literals:
            if literal in text:
                return self.search(text) is not None
        return False

    @property
    def word_sets(self) -> frozenset[Words]:
        """A line that matches holds every word of one of these."""
        if _OPAQUE.search(self.expression):
            return frozenset([frozenset()])
        sets = self._word_sets(most=1)
        telling = all(any(_rarity(word)[0] for word in words) for words in sets)
        return sets if telling else self._word_sets(_MAX_WAYS)

    def _word_sets(self, most: int) -> frozenset[Words]:
        def whole_words(text: str) -> Words:
            runs = re.findall(r"[A-Za-z0-9\0]+", self._end + text + self._end)
            return frozenset(words_of(" ".join(run for run in runs if _UNKNOWN not in run)))

        return frozenset(map(whole_words, _spellings(iter(_SYNTAX.findall(self.expression)), most)))


class Index(Generic[T]):
    """Finds the patterns worth trying on a line, at a cost that does not grow with their number.

    Each set of words is filed under one of them. A line that holds that one but not all moves the
    set to a word that it lacks, so the keywords soon become words that this log never has.
    """

    def __init__(self, entries: Iterable[tuple[Pattern, T]], also: Words = frozenset()) -> None:
        """`also` are keywords of the caller's own."""
        self._also = also
        self._entries = list(entries)
        self._wordless: set[int] = set()
        self._by_word: dict[bytes, list[tuple[tuple[bytes, ...], int]]] = {}
        self.keywords = set(also)
        shared: dict[bytes, bytes] = {}  # as tuples of shared words, the sets take 0.7 MiB less
        for position, (pattern, _) in enumerate(self._entries):
            for word_set in pattern.word_sets:
                if words := tuple(map(shared.setdefault, word_set, word_set)):
                    self._file(max(words, key=_rarity), words, position)
                else:
                    self._wordless.add(position)
        self.tries_every_line = bool(self._wordless)

    def _file(self, keyword: bytes, words: tuple[bytes, ...], position: int) -> None:
        self._by_word.setdefault(keyword, []).append((words, position))
        self.keywords.add(keyword)

    def candidates(self, words: set[bytes]) -> list[tuple[Pattern, T]]:
        """In the order given."""
        found = set(self._wordless)
        for keyword in self.keywords & words:
            if keyword not in self._also:
                self.keywords.remove(keyword)
            for needed, position in self._by_word.pop(keyword, ()):
                if words.issuperset(needed):
                    self._file(keyword, needed, position)
                    found.add(position)
                else:
                    self._file(max(set(needed) - words, key=_rarity), needed, position)
        return [self._entries[position] for position in sorted(found)]
