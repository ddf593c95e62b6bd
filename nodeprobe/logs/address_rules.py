"""Whether a line would mean the same with other addresses: some rules look for 127.0.0.1."""

import re
from functools import cached_property

from nodeprobe.logs.shapes import ADDRESS, Parts
from nodeprobe.logs.workloads import own_words
from nodeprobe.rulebook.patterns import Pattern, Words, words_of
from nodeprobe.rulebook.rules import Rulebook

_ADDRESS = re.compile(ADDRESS, re.ASCII)
# A number beside a literal dot, perhaps at the end or the start of a group or a class.
_NAMES_AN_ADDRESS = re.compile(r"\d[)\]]*\\\.|\\\.[(?:!\[]*\d|\d\.\d")
_MAX_KNOWN = 1024


class AddressRules:
    def __init__(self, rulebook: Rulebook) -> None:
        self._patterns = [
            (pattern, _required_words(pattern))
            for pattern in rulebook.patterns
            if _NAMES_AN_ADDRESS.search(pattern.expression)
        ]

    def that_may_match(self, text: str) -> list[Pattern]:
        present = set(words_of(text))
        return [p for p, required in self._patterns if any(each <= present for each in required)]


class AddressCheck:
    """Of one message, whose own addresses are `addresses`."""

    def __init__(self, rules: AddressRules, message: str, addresses: Parts) -> None:
        self.known = {addresses}  # those with which it means the same
        self._rules, self._message, self._addresses = rules, message, addresses

    def allows(self, addresses: Parts) -> bool:
        changes = dict(zip(self._addresses, addresses, strict=True))
        if tuple(map(changes.get, self._addresses)) != addresses:  # one address has become two
            return False
        for text, patterns, outcomes in self._tests:
            changed = _ADDRESS.sub(lambda found: changes.get(found[0], found[0]), text)
            if _outcomes(patterns, changed) != outcomes:
                return False
        if len(self.known) < _MAX_KNOWN:
            self.known.add(addresses)
        return True

    @cached_property
    def _tests(self) -> list[tuple[str, list[Pattern], list[bool]]]:
        own = own_words(self._message)
        patterns = {text: self._rules.that_may_match(text) for text in (own.text, own.unquoted)}
        return [(text, its, _outcomes(its, text)) for text, its in patterns.items() if its]


def _outcomes(patterns: list[Pattern], text: str) -> list[bool]:
    return [pattern.search(text) is not None for pattern in patterns]


def _required_words(pattern: Pattern) -> list[Words]:
    """A line that matches holds all of one of these, whatever its numbers."""
    return [frozenset(w for w in words if not w.isdigit()) for words in pattern.word_sets]
