"""What one line means: whom it is about, the cases and signals that it matches, and its peer."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from nodeprobe.logs.parse import parse, plain, spaced
from nodeprobe.logs.peers import peer_values
from nodeprobe.logs.workloads import OwnWords, SandboxStep, own_words
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import Severity
from nodeprobe.rulebook.patterns import FATAL_WORDS, Pattern, words_of
from nodeprobe.rulebook.rules import (
    SOME_POD,
    THIS_NODE,
    ErrorContext,
    Party,
    Rulebook,
    RuleCase,
    Signal,
)
from nodeprobe.text.redact import Secrets, printable, shorten

_WINDOW = 4096  # a longer message is matched in overlapping pieces
_OVERLAP = 1024
_MAX_VALUE = 240
_MAX_QUOTE = 320
_MAX_CACHED = 128
# How the agent's script, the installers and kubeadm's preflight start a warning.
_ADVISORY = re.compile(r"(?:\[[a-z]{1,20}\] )?\[?WARN(?:ING)?(?: [\w.-]{1,80})?\]?: ")
_ERROR_LEVEL = re.compile(r'level\W{1,5}error|"err\\?":')
# Whoever refuses it, such as a webhook, the Node is this node's.
_OWN_REGISTRATION = re.compile(r'"?Unable to register node')

Values = Mapping[str, str]
Writers = tuple[str, str]  # a component, and the one that supervises it or ""


@dataclass(frozen=True, slots=True)
class Hit:
    case: RuleCase
    values: Values
    context: ErrorContext | None = None
    party: Party = THIS_NODE
    sandbox: SandboxStep | None = None


@dataclass(frozen=True)
class LineMatch:
    rulebook: Rulebook
    text: str = ""  # redacted
    party: Party = THIS_NODE
    matches: tuple[tuple[RuleCase, Values], ...] = ()
    signals: tuple[tuple[Signal, Values], ...] = ()
    harmless: bool = False
    tenant_pull: bool = False  # it says only that a tenant's image cannot be pulled
    sandbox: SandboxStep | None = None
    _hits: dict[Writers, tuple[Hit, ...]] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def quote(self) -> str:
        return shorten(self.text, _MAX_QUOTE)

    @cached_property
    def writer(self) -> str:
        # Of a line that may be about a tenant's pod, only the start is surely the writer's own.
        text = (
            re.split('[ =]"|: ', self.text, maxsplit=1)[0] if self.party is SOME_POD else self.text
        )
        return next((s.component for s in self.rulebook.attributions if _any(s.patterns, text)), "")

    def hits(self, component: str, supervisor: str = "") -> tuple[Hit, ...]:
        """What the line means if that component wrote it. Its supervisor's rules apply too."""
        writers = (component, supervisor)
        if writers not in self._hits:
            found = self._find_hits(writers)
            if self.sandbox:
                found = tuple(replace(hit, sandbox=self.sandbox) for hit in found)
            self._hits[writers] = found
        return self._hits[writers]

    def _find_hits(self, writers: Writers) -> tuple[Hit, ...]:
        first: dict[str, Hit] = {}
        for case, values in self.matches:
            if _applies(case, writers):
                party = THIS_NODE if case.site else self.party
                first.setdefault(case.id, Hit(case, values, None, party))
        hidden = {name for hit in first.values() for name in hit.case.hides}
        hits = [hit for name, hit in first.items() if name not in hidden]
        if not any(hit.case.probe for hit in hits):
            return tuple(hits)
        context = self._context(writers)
        if context and context.ignore:
            return tuple(hit for hit in hits if not hit.case.probe)
        peer = peer_values(self.text)
        hits = [
            Hit(hit.case, {**peer, **hit.values}, context if hit.case.probe else None, hit.party)
            for hit in hits
        ]
        if context and context.symptom and context.symptom not in (*first, *hidden):
            cases = self.rulebook.rules[context.symptom].cases
            its_cases = [case for case in cases if _applies(case, writers)]
            hits += [Hit(case, peer, context, self.party) for case in its_cases[:1]]
        return tuple(hits)

    def _context(self, writers: Writers) -> ErrorContext | None:
        for context in self.rulebook.contexts:
            its_own = not context.components or not context.components.isdisjoint(writers)
            if its_own and _any(context.patterns, self.text):
                return context
        return None


class LineMatcher:
    def __init__(self, rulebook: Rulebook, secrets: Secrets | None = None) -> None:
        self._rulebook = rulebook
        self._secrets = secrets or Secrets()
        self._matches: dict[tuple[str, bool], LineMatch | None] = {}  # a failing program repeats

    def forget(self) -> None:
        """Call this on learning of a new secret."""
        self._matches.clear()

    def prefilter(self, texts: Iterable[str]) -> Iterator[str]:
        return filter(self.may_matter, texts)

    def may_matter(self, text: str) -> bool:
        """Whether it could match, or is an error. Every line passes here: keep it tight."""
        index = self._rulebook.index
        if index.tries_every_line or " C | " in text:  # etcd's fatal, which is no word to index
            return True
        escaped = "\\" in text and text.count("\\") > text.count('\\"')
        disguised = escaped or "\x1b" in text or "#01" in text or not text.isascii()
        words = words_of(spaced(plain(text)) if disguised else text)
        if index.keywords.isdisjoint(words):
            return False
        present = set(words)
        is_fatal = not FATAL_WORDS.isdisjoint(present)
        return is_fatal or _may_be_error(text, present) or bool(index.candidates(present))

    def read(self, message: str, *, fatal: bool = False) -> LineMatch | None:
        """None: nothing matches. A fatal message is always read, to be quoted."""
        if len(message) > _WINDOW:
            return self._read(self._secrets.redact(message), fatal)
        key = (message, fatal)
        if key not in self._matches:
            if len(self._matches) >= _MAX_CACHED:
                self._matches.clear()
            self._matches[key] = self._read(message, fatal)
        return self._matches[key]

    def own_error(self, message: str) -> str:
        """What an error says of this node, not yet redacted. Empty if it is another's business."""
        own = own_words(message)
        party = self._party(own) if own.text else SOME_POD
        if party is SOME_POD or not party.every_rule:
            return ""
        ignored = (each for each in self._rulebook.contexts if each.ignore)
        return "" if any(_any(each.patterns, own.text[:_WINDOW]) for each in ignored) else own.text

    def quote(self, text: str) -> str:
        return shorten(printable(self._secrets.redact(text)), _MAX_QUOTE)

    def cases_for(self, sample: str, component: str = NO_COMPONENT) -> list[RuleCase]:
        readings = (self.read(parse(text).text) for text in self.prefilter([sample]))
        return [hit.case for matched in readings if matched for hit in matched.hits(component)]

    def score(self, text: str) -> int:
        """How many patterns match a text."""
        if not self.may_matter(text):
            return 0
        return len(self._matching(parse(text).text[:_WINDOW]))

    def _read(self, message: str, fatal: bool) -> LineMatch | None:
        own = own_words(message)
        if fatal:  # whatever it is about, the program dies of it
            own = OwnWords(own.unquoted, own.unquoted)
        party = THIS_NODE if fatal else self._party(own)
        matched = self._read_text(own.text, party, fatal)
        # A site's rule may well be about its own pods, but is never shown what they print.
        if self._rulebook.has_site_rules and own.unquoted != own.text:
            matched = _joined(self._read_text(own.unquoted, party, False, site_only=True), matched)
        if own.tenant_pull:
            return replace(matched or LineMatch(self._rulebook), tenant_pull=True)
        if matched and own.sandbox:
            return replace(matched, sandbox=own.sandbox)
        return matched

    def _party(self, own: OwnWords) -> Party:
        if own.pod_unknown:
            return SOME_POD
        start = own.text[:_WINDOW]
        if _OWN_REGISTRATION.match(start):
            return THIS_NODE
        return next((p for p in self._rulebook.parties if _any(p.patterns, start)), THIS_NODE)

    def _matching(self, message: str) -> list[tuple[Pattern, RuleCase | Signal]]:
        candidates = self._rulebook.index.candidates(set(words_of(message)))
        return [(pattern, owner) for pattern, owner in candidates if pattern.search(message)]

    def _read_text(
        self, text: str, party: Party, fatal: bool, site_only: bool = False
    ) -> LineMatch | None:
        starts = range(0, max(1, len(text) - _OVERLAP), _WINDOW - _OVERLAP)
        readings = []
        for piece in dict.fromkeys(text[start : start + _WINDOW] for start in starts):
            matching = [
                (pattern, owner)
                for pattern, owner in self._matching(piece)
                if _may_match(owner, party, piece) and (owner.site or not site_only)
            ]
            if matching:
                readings.append(self._line_match(piece, party, matching))
        if not readings:
            return self._line_match(text[:_WINDOW], party, []) if fatal else None
        return max(readings, key=lambda matched: len(matched.matches))

    def _line_match(
        self, text: str, party: Party, matching: list[tuple[Pattern, RuleCase | Signal]]
    ) -> LineMatch:
        # Values are taken from the redacted text, where a secret cannot be among them.
        safe = printable(self._secrets.redact(text))
        signals: dict[Signal, dict[str, str]] = {}
        cases: dict[RuleCase, Values] = {}
        for pattern, owner in matching:
            values = _captures(pattern.search(safe)) if pattern.regex.groupindex else {}
            if isinstance(owner, Signal):
                signals[owner] = values | signals.get(owner, {})
            elif owner not in cases and not _any(owner.unless, text):
                cases[owner] = values
        harmless = any(signal.harmless for signal in signals)
        matches = tuple(match for match in cases.items() if match[0].site or not harmless)
        return LineMatch(self._rulebook, safe, party, matches, tuple(signals.items()), harmless)


def _may_be_error(text: str, words: set[bytes]) -> bool:
    if b"E0000" in words or b"ERRO" in words or b"ERROR" in words:
        return True
    if b"FailedCreatePodSandBox" in words:
        return True
    return (b"level" in words or b"msg" in words) and bool(_ERROR_LEVEL.search(text))


def _joined(site: LineMatch | None, rest: LineMatch | None) -> LineMatch | None:
    if not (site and rest):
        return site or rest
    built_in = tuple(match for match in rest.matches if not (match[0].site or site.harmless))
    signals = tuple(dict((*rest.signals, *site.signals)).items())
    return replace(rest, matches=site.matches + built_in, signals=signals)


def _may_match(owner: RuleCase | Signal, party: Party, text: str) -> bool:
    """Whether a line about that party can mean this."""
    if isinstance(owner, Signal):
        return owner.site or (party.every_rule and party is not SOME_POD)
    if owner.party:
        return owner.party == party.name
    if owner.site and not owner.probe:
        return True
    # A script goes on after its own warning, so the fault, if any, is in another line.
    return party.every_rule and (owner.severity is Severity.INFO or not _ADVISORY.match(text))


def _applies(case: RuleCase, writers: Writers) -> bool:
    anyone = not case.components or (case.site and NO_COMPONENT in writers)
    return anyone or not case.components.isdisjoint(writers)


def _any(patterns: Iterable[Pattern], text: str) -> bool:
    return any(pattern.occurs_in(text) for pattern in patterns)


def _captures(match: re.Match[str] | None) -> dict[str, str]:
    groups = match.groupdict() if match else {}
    return {name: shorten(text.strip(), _MAX_VALUE) for name, text in groups.items() if text}
