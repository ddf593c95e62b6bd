"""Where the rules look into the parts of a line that vary: for 127.0.0.1, or for one id."""

import re
from functools import cached_property

from nodeprobe.logs.peers import FIRST_EPHEMERAL_PORT
from nodeprobe.logs.shapes import ADDRESS, HEX_RUN, SUFFIX, Parts
from nodeprobe.logs.workloads import own_words
from nodeprobe.rulebook.patterns import Pattern, Words, words_of
from nodeprobe.rulebook.rules import Rulebook

_ADDRESS = re.compile(ADDRESS, re.ASCII)
# A number beside a literal dot, perhaps at the end or the start of a group or a class.
_NAMES_AN_ADDRESS = re.compile(r"\d[)\]]*\\\.|\\\.[(?:!\[]*\d|\d\.\d")
# Some digits but not others, and then a long run of any: [5-9]\d{8}.
_NAMES_A_RANGE = re.compile(r"\d(?<!0-9)[)\]]*(?:\\d|\[[^]]*0-9[^]]*\])(?:[+*]|\{[3-9]|\{\d\d)")

_Candidates = list[tuple[Pattern, list[Words]]]  # each with the sets of words of which it needs one


class NumberRules:
    def __init__(self, rulebook: Rulebook) -> None:
        patterns = list(rulebook.patterns)
        spelt = re.findall(f"{SUFFIX}|{HEX_RUN}{{5,}}", " ".join(p.expression for p in patterns))
        # Those that a pattern spells out. Clients' ports are among them.
        self.ids = tuple({n for n in spelt if not n.isdecimal() or int(n) >= FIRST_EPHEMERAL_PORT})
        self._of_addresses = _candidates(patterns, _NAMES_AN_ADDRESS)
        self._of_ranges = _candidates([p for p in patterns if not p.whole_ends], _NAMES_A_RANGE)

    def of_addresses_in(self, text: str) -> list[Pattern]:
        return _that_may_match(self._of_addresses, text)

    def may_compare_ids_in(self, text: str) -> bool:
        """Whether a site's pattern may ask for a range of ids, or of long numbers."""
        return bool(_that_may_match(self._of_ranges, text))


class AddressCheck:
    """Whether a message would mean the same with other addresses than its own."""

    def __init__(self, rules: NumberRules, message: str, addresses: Parts) -> None:
        self._rules, self._message, self._addresses = rules, message, addresses

    def allows(self, addresses: Parts) -> bool:
        if addresses == self._addresses:
            return True
        changes = dict(zip(self._addresses, addresses, strict=True))
        if tuple(map(changes.get, self._addresses)) != addresses:  # one address has become two
            return False
        return all(
            _outcomes(patterns, _ADDRESS.sub(lambda old: changes.get(old[0], old[0]), text)) == own
            for text, patterns, own in self._tests
        )

    @cached_property
    def _tests(self) -> list[tuple[str, list[Pattern], list[bool]]]:
        own = own_words(self._message)
        patterns = {text: self._rules.of_addresses_in(text) for text in (own.text, own.unquoted)}
        return [(text, its, _outcomes(its, text)) for text, its in patterns.items() if its]


def _outcomes(patterns: list[Pattern], text: str) -> list[bool]:
    return [pattern.search(text) is not None for pattern in patterns]


def _candidates(patterns: list[Pattern], syntax: re.Pattern[str]) -> _Candidates:
    return [
        (pattern, [frozenset(w for w in words if not w.isdigit()) for words in pattern.word_sets])
        for pattern in patterns
        if syntax.search(pattern.expression)
    ]


def _that_may_match(candidates: _Candidates, text: str) -> list[Pattern]:
    present = set(words_of(text))
    return [pattern for pattern, needs in candidates if any(words <= present for words in needs)]
