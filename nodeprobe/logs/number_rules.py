"""Where the rules look into the parts of a line that vary: for 127.0.0.1, 401, or one id."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from nodeprobe.logs.peers import FIRST_EPHEMERAL_PORT
from nodeprobe.logs.shapes import HEX_RUN, SUFFIX, Parts, parts_of, template_of
from nodeprobe.logs.workloads import own_words
from nodeprobe.rulebook.patterns import Pattern, Words, words_of
from nodeprobe.rulebook.rules import Rulebook

_BACK_REFERENCE = r"\(\?P=|\\[1-9]"  # it compares two values
# A number beside a literal dot, perhaps at the end or the start of a group or a class.
_NAMES_AN_ADDRESS = re.compile(rf"\d[)\]]*\\\.|\\\.[(?:!\[]*\d|\d\.\d|{_BACK_REFERENCE}")
# A digit that is no part of a repeat's bounds, or of the class of all digits.
_NAMES_A_NUMBER = re.compile(r"\A(?:\{[\d,]*\}|0-9(?=[^\[]*\])|\D)*+\d|" + _BACK_REFERENCE)
# Some digits but not others, and then a long run of any: [5-9]\d{8}.
_NAMES_A_RANGE = re.compile(r"\d(?<!0-9)[)\]]*(?:\\d|\[[^]]*0-9[^]]*\])(?:[+*]|\{[3-9]|\{\d\d)")
_WITHIN_A_NAME = re.compile(r"(?<=[a-z])\d+(?=[a-z])")

_Candidates = list[tuple[Pattern, list[Words]]]  # each with the sets of words of which it needs one


class NumberRules:
    def __init__(self, rulebook: Rulebook) -> None:
        self._patterns = patterns = list(rulebook.patterns)
        spelt = re.findall(f"{SUFFIX}|{HEX_RUN}{{5,}}", " ".join(p.expression for p in patterns))
        # Those that a pattern spells out. Clients' ports are among them.
        self.ids = tuple({n for n in spelt if not _is_below_client_ports(n)})
        self._of_addresses = _candidates(patterns, _NAMES_AN_ADDRESS)
        self._of_ranges = _candidates([p for p in patterns if not p.whole_ends], _NAMES_A_RANGE)

    def of_addresses_in(self, text: str) -> list[Pattern]:
        return _that_may_match(self._of_addresses, text)

    def of_numbers_in(self, text: str) -> list[Pattern]:
        """Those of addresses too."""
        return _that_may_match(self._of_numbers, text)

    def may_compare_ids_in(self, text: str) -> bool:
        """Whether a site's pattern may ask for a range of ids, or of long numbers."""
        return bool(_that_may_match(self._of_ranges, text))

    @cached_property
    def _of_numbers(self) -> _Candidates:
        return _candidates(self._patterns, _NAMES_A_NUMBER)


class ValueCheck:
    """Whether a line would mean the same with other addresses, or numbers, than its own."""

    def __init__(
        self, patterns_for: Callable[[str], list[Pattern]], message: str, values: Parts
    ) -> None:
        """`values` are those of the whole line, with its envelope and header."""
        self._patterns_for, self._message, self._values = patterns_for, message, values

    def allows(self, values: Parts) -> bool:
        if values == self._values:
            return True
        changes = dict(zip(self._values, values, strict=True))
        if tuple(map(changes.get, self._values)) != values:  # one value has become two
            return False
        if not all(self._may_become(old, new) for old, new in changes.items() if old != new):
            return False
        return all(
            _outcomes(patterns, template.format(*values)) == own
            for template, patterns, own in self._tests
        )

    def _may_become(self, old: str, new: str) -> bool:
        if not old.isdecimal():
            return True
        is_same_kind = _is_below_client_ports(old) == _is_below_client_ports(new)
        return is_same_kind and old not in self._fixed

    @cached_property
    def _fixed(self) -> set[str]:
        """Numbers on which more than the patterns may depend: a date, an escape, the 3 of k3s."""
        outside_message = Counter(self._values) - Counter(parts_of(self._message))
        return {*outside_message, *_WITHIN_A_NAME.findall(self._message)}

    @cached_property
    def _tests(self) -> list[tuple[str, list[Pattern], list[bool]]]:
        own = own_words(self._message)
        patterns = {text: self._patterns_for(text) for text in (own.text, own.unquoted)}
        return [
            (template_of(text, self._values), its, _outcomes(its, text))
            for text, its in patterns.items()
            if its
        ]


def _is_below_client_ports(part: str) -> bool:
    return len(part) <= 5 and part.isdecimal() and int(part) < FIRST_EPHEMERAL_PORT


def _outcomes(patterns: list[Pattern], text: str) -> list[bool]:
    return [pattern.occurs_in(text) for pattern in patterns]


def _candidates(patterns: list[Pattern], syntax: re.Pattern[str]) -> _Candidates:
    return [
        (pattern, [frozenset(w for w in words if not w.isdigit()) for words in pattern.word_sets])
        for pattern in patterns
        if syntax.search(pattern.expression)
    ]


def _that_may_match(candidates: _Candidates, text: str) -> list[Pattern]:
    present = set(words_of(text))
    return [pattern for pattern, needs in candidates if any(words <= present for words in needs)]
