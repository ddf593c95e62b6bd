"""Recognises the lines that differ from a sample only in their times, ids and numbers."""

import re
import string
from collections import Counter
from collections.abc import Callable
from operator import itemgetter

Parts = tuple[str, ...]  # what varies in one line, in order

_ADDRESS = r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}"
_CLOCK = r"[0-2]\d:[0-5]\d:[0-5]\d"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# From peers.FIRST_EPHEMERAL_PORT up.
_CLIENT_PORT = r"(?:3276[89]|327[7-9]\d|32[89]\d\d|3[3-9]\d{3}|[4-6]\d{4})"
HEX_RUN = r"(?<![a-f])(?=[a-f]*+\d)[0-9a-f]"
# What Kubernetes adds to a pod's name. It leaves out the vowels, so this spells no word.
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz"
_AFTER_DASH = rf"(?:[{_SUFFIX_LETTERS}24-9]{{8,10}}|[{_SUFFIX_LETTERS}24-9]{{5}})(?![0-9A-Za-z])"
SUFFIX = f"(?<=-){_AFTER_DASH}"
_DASH_AND_SUFFIX = re.compile(f"-{_AFTER_DASH}")  # a literal start is far quicker to search for
_HEX_DIGITS = str.maketrans("", "", string.hexdigits)
_PART = re.compile(
    rf"(?P<clock>{_CLOCK})|(?P<uuid>{_UUID})|(?P<address>{_ADDRESS})|(?P<suffix>{SUFFIX})"
    r"|(?P<fraction>(?:(?<=:\d\d[.,])\d{1,9}|(?<=\d\.)\d{4,9})(?![\da-f]))"
    rf"|(?P<id>{HEX_RUN}{{6,}})|(?P<port>(?<=:){_CLIENT_PORT})|(?P<number>\d{{1,5}})",
    re.ASCII,
)
_EXPRESSIONS = {
    "clock": _CLOCK,
    "uuid": _UUID,
    "address": _ADDRESS,
    "suffix": SUFFIX,
    "fraction": r"\d{1,9}",
    "port": _CLIENT_PORT,
    "number": r"\d{1,5}",
}
_SHORT_ID = 16
_VARYING = b"0123456789abcdef" + _SUFFIX_LETTERS.encode()
_READ_FIRST = 3  # lines of a shape; making one costs as much as reading a few
_MAX_LINE = 2048
_MAX_SEEN = 512
_MAX_SHAPES = 256
_MAX_ALIKE = 8
_MAX_REFUSED = 16 * _MAX_SHAPES  # lines for which there was no room, before all shapes give way


def without_suffixes(text: str) -> str:
    return _DASH_AND_SUFFIX.sub("-", text)


def without_ids(text: str) -> str:
    """Roughly: it also drops every number, and the letters a to f."""
    return without_suffixes(text).translate(_HEX_DIGITS)


def parts_of(text: str) -> list[str]:
    return [part[0] for part in _PART.finditer(text)]


def template_of(text: str, parts: Parts) -> str:
    """A format string, in which each of those parts stands for the argument at its place."""
    escaped = text.replace("{", "{{").replace("}", "}}")
    return _PART.sub(lambda p: f"{{{parts.index(p[0])}}}" if p[0] in parts else p[0], escaped)


class Shape:
    def __init__(self, sample: str) -> None:
        kinds, expression, end = [], "", 0
        for part in _PART.finditer(sample):
            kinds.append(kind := part.lastgroup or "")
            varying = _EXPRESSIONS.get(kind) or _id_like(part[0])
            expression += f"{re.escape(sample[end : part.start()])}({varying})"
            end = part.end()
        # The last part is empty, and is the clock of a line that has none.
        self.match = re.compile(f"{expression}{re.escape(sample[end:])}()", re.ASCII).fullmatch
        self.clock = kinds.index("clock") if "clock" in kinds else -1
        self.numbers, self.addresses = _getter(kinds, "number"), _getter(kinds, "address")
        self.names = _getter(kinds, "uuid", "id", "suffix", "address", "port")


class Shapes:
    """Those of the lines that have come several times."""

    def __init__(self) -> None:
        self._by_skeleton: dict[bytes, list[Shape]] = {}
        self._seen: Counter[int] = Counter()
        self._count = self._refused = 0

    def find(self, text: str) -> tuple[Shape, Parts] | None:
        """In a storm every line passes here: keep it tight."""
        for shape in self._by_skeleton.get(_skeleton(text), ()):
            if found := shape.match(text):
                return shape, found.groups()
        return None

    def learn(self, text: str) -> tuple[Shape, Parts] | None:
        if len(text) > _MAX_LINE:
            return None
        if found := self.find(text):
            return found
        if self._count >= _MAX_SHAPES:
            self._refuse()
            return None
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        # Lines of one skeleton may still differ in words, and then a shape would match no other.
        self._seen[fixed := hash(without_ids(text))] += 1
        key = _skeleton(text)
        if self._seen[fixed] < _READ_FIRST or len(self._by_skeleton.get(key, ())) >= _MAX_ALIKE:
            return None
        del self._seen[fixed]
        self._count += 1
        self._by_skeleton.setdefault(key, []).append(Shape(text))
        return self.find(text)

    def _refuse(self) -> None:
        self._refused += 1
        if self._refused >= _MAX_REFUSED:
            self._by_skeleton.clear()
            self._count = self._refused = 0


def _id_like(sample: str) -> str:
    """A short one may have lost its leading zeros. A rule may ask for the length of any other."""
    is_short = len(sample) <= _SHORT_ID and not sample.isdecimal()
    return f"[0-9a-f]{{5,{_SHORT_ID}}}" if is_short else f"[0-9a-f]{{{len(sample)}}}"


def _skeleton(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _VARYING)


def _getter(kinds: list[str], *wanted: str) -> Callable[[Parts], Parts]:
    """Adds the empty part twice, since itemgetter gives no tuple for one place."""
    return itemgetter(*(at for at, kind in enumerate(kinds) if kind in wanted), -1, -1)
