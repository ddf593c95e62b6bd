"""What the rule files say, as values. docs/writing-rules.md describes each field."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from nodeprobe.formats.urls import split_endpoint
from nodeprobe.model.finding import Key, Severity
from nodeprobe.model.join import JoinStage
from nodeprobe.model.result import Stage
from nodeprobe.rulebook.patterns import ERROR_WORDS, FATAL_WORDS, Index, Pattern
from nodeprobe.rulebook.templates import in_general

FOREVER = math.inf


class Hold(StrEnum):
    """What the daemon waits for before it announces a line that is not fatal."""

    NONE = "none"
    REPEAT = "repeat"
    GRACE = "grace"


class RuleKind(StrEnum):
    """What the diagnosis needs to know of a rule, in place of its id."""

    OTHER = "other"
    PROCESS = "process"  # a death or an exit: the symptom of any cause in its component
    HOST = "host"  # may kill any component
    NO_ANSWER = "no-answer"  # says only that the peer did not answer
    JOIN_STEP = "join-step"  # every join waits here for a while, for its server
    PULL = "pull"  # kubelet and the runtime both report it


class Scope(StrEnum):
    """What tells two findings with one id and one component apart."""

    ENDPOINT = "endpoint"
    HOST = "host"
    COMPONENT = "component"


@dataclass(frozen=True, eq=False, slots=True)
class Party:
    """Whom a line is about. Another party's error is never this node's fault."""

    name: str
    label: str = ""  # how a sentence names it
    every_rule: bool = False  # otherwise only the cases written for this party are tried
    patterns: tuple[Pattern, ...] = ()
    hits: tuple[str, ...] = ()
    misses: tuple[str, ...] = ()


THIS_NODE = Party("node", every_rule=True)
SOME_POD = Party("pod", every_rule=True)  # the line does not say whose pod


@dataclass(frozen=True, slots=True)
class LastResort:
    """A step that deletes data or a Node."""

    step: str
    loses: str
    save_first: str

    @property
    def template(self) -> str:
        sentence, *commands = self.step.split("\n")
        warning = f"Last resort, which loses {self.loses}. First {self.save_first}."
        return "\n".join([f"{warning} {sentence}", *commands])


@dataclass(frozen=True, eq=False, slots=True)
class RuleCase:
    """One way in which a finding shows itself in a log."""

    id: str
    patterns: tuple[Pattern, ...]
    unless: tuple[Pattern, ...]
    components: frozenset[str]  # empty: any
    severity: Severity
    summary: str
    next: tuple[str, ...]
    confirmed: bool
    waiting: bool
    hold: Hold | float | None  # seconds it must last; None: as its context says
    at_least: int  # times that it must be seen to mean anything, in a saved log too
    ttl: float | None
    probe: Stage | None  # the stage at which a probe meets the same fault
    cleared_by: tuple[str, ...]
    hides: frozenset[str]  # ids that the same line is then not taken for
    hits: tuple[str, ...]
    misses: tuple[str, ...]
    site: bool
    party: str  # empty: this node
    last_resort: LastResort | None


@dataclass(frozen=True, eq=False, slots=True)
class Rule:
    id: str
    title: str
    about: str
    severity: Severity
    next: tuple[str, ...]
    explains: frozenset[str]
    cases: tuple[RuleCase, ...]
    site: bool
    kind: RuleKind = RuleKind.OTHER
    per: Scope = Scope.ENDPOINT
    only_in_logs: frozenset[str] = frozenset()  # of `explains`, ids that a check finds by itself
    fallback: RuleCase | None = None  # the last case of the entry that defines it

    def key(self, component: str, endpoint: str) -> Key:
        host = split_endpoint(endpoint)[0]
        part = {Scope.ENDPOINT: endpoint, Scope.HOST: host, Scope.COMPONENT: ""}[self.per]
        return Key(self.id, component, part.lower())

    @property
    def general_next(self) -> tuple[str, ...]:
        return tuple(map(in_general, self.next))

    @property
    def hits(self) -> tuple[str, ...]:
        general_first = sorted(self.cases, key=lambda case: bool(case.components))
        return tuple(dict.fromkeys(hit for case in general_first for hit in case.hits))


@dataclass(frozen=True, eq=False, slots=True)
class Signal:
    """A line that is no fault: a start, a recovery, a harmless error. Its captures are facts."""

    name: str
    patterns: tuple[Pattern, ...]
    weak: bool  # also printed while the fault lasts, so it counts only once the errors stop
    node_wide: bool  # clears the findings of every component
    passed: str
    harmless: str  # why to ignore the line; no rule is then tried on it
    hits: tuple[str, ...]
    components: frozenset[str]  # empty: any
    lag: float  # seconds for which errors may still follow it
    site: bool
    stage: JoinStage | None = None  # of the join, which it proves


@dataclass(frozen=True, eq=False, slots=True)
class ErrorContext:
    """What a program was doing when it met a network error."""

    name: str
    patterns: tuple[Pattern, ...]
    ignore: bool  # no business of the node's, such as a workload's own health check
    peer: str
    service: str  # the check that tests the same endpoint
    symptom: str  # an id that such an error also means
    hold: Hold | float | None
    cleared_by: tuple[str, ...]
    next: tuple[str, ...]  # for an error that only says that the peer did not answer
    hits: tuple[str, ...]
    misses: tuple[str, ...]
    components: frozenset[str]  # empty: any
    ignores_proxy: bool  # the request goes direct, whatever the variables say
    runtime_work: bool  # kubelet only reports the error; the container runtime met it


@dataclass(frozen=True, eq=False, slots=True)
class AttributionRule:
    """Words by which to tell the component, in a log that does not name it."""

    component: str
    patterns: tuple[Pattern, ...]


@dataclass(frozen=True, eq=False)
class Rulebook:
    rules: Mapping[str, Rule]
    signals: tuple[Signal, ...]
    contexts: tuple[ErrorContext, ...]
    attributions: tuple[AttributionRule, ...]
    parties: tuple[Party, ...]

    @cached_property
    def has_site_rules(self) -> bool:
        cases = (case for rule in self.rules.values() for case in rule.cases)
        return any(owner.site for owner in self.signals) or any(case.site for case in cases)

    @property
    def patterns(self) -> Iterator[Pattern]:
        for case in (case for rule in self.rules.values() for case in rule.cases):
            yield from (*case.patterns, *case.unless)
        for owners in (self.signals, self.contexts, self.attributions, self.parties):
            yield from (pattern for owner in owners for pattern in owner.patterns)

    @cached_property
    def index(self) -> Index[RuleCase | Signal]:
        cases = [case for rule in self.rules.values() for case in rule.cases]
        # Only an id's first matching case counts, and the site's come first.
        owners: list[RuleCase | Signal] = [*self.signals, *sorted(cases, key=lambda c: not c.site)]
        return Index(
            ((p, owner) for owner in owners for p in owner.patterns), also=FATAL_WORDS | ERROR_WORDS
        )
