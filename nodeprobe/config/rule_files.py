"""Checks rule files and turns them into a Rulebook."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import filter as glob_filter
from graphlib import CycleError, TopologicalSorter
from typing import Any

from nodeprobe.checks.table import CHECKS
from nodeprobe.components.component import Trait
from nodeprobe.components.table import COMPONENTS, names_with
from nodeprobe.config.schema import Table
from nodeprobe.errors import UserError
from nodeprobe.logs.match import LineMatcher
from nodeprobe.logs.parse import parse
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import Severity
from nodeprobe.model.join import JoinStage
from nodeprobe.model.result import Stage
from nodeprobe.rulebook.patterns import Pattern
from nodeprobe.rulebook.rules import (
    FOREVER,
    AttributionRule,
    ErrorContext,
    Hold,
    LastResort,
    Party,
    Rule,
    Rulebook,
    RuleCase,
    RuleKind,
    Scope,
    Signal,
)
from nodeprobe.rulebook.signal_names import SignalName
from nodeprobe.rulebook.templates import in_general

FORMAT_VERSION = 1
# A case takes these from its rule unless it sets them itself.
_INHERITED = (
    *("component", "severity", "summary", "next", "confirmed", "waiting", "hold", "ttl"),
    *("probe", "cleared_by", "hides", "unless", "at_least"),
)
_CASE_KEYS = (*_INHERITED, "match", "hits", "misses", "party", "last_resort")
_KEYS = {
    "rule": (
        "id",
        "title",
        "about",
        "explains",
        "explains_in_logs",
        "kind",
        "per",
        "case",
        *_CASE_KEYS,
    ),
    "signal": (
        *("name", "match", "weak", "node_wide", "passed", "harmless", "hits", "component"),
        *("lag", "stage"),
    ),
    "party": ("name", "match", "label", "every_rule", "hits", "misses"),
    "context": (
        *("name", "match", "ignore", "peer", "service", "symptom", "hold", "cleared_by"),
        *("next", "hits", "misses", "component", "ignores_proxy", "runtime_work"),
    ),
    "speaker": ("component", "match"),
}
_ID = re.compile(r"[a-z][a-z0-9_-]{0,40}(?:\.[a-z0-9][a-z0-9_-]{0,60}){0,3}")
# `process.*` in a rule means the deaths that its fault can cause, and this one has its own cause.
_NAMED_ONLY = frozenset({"process.oom-killed"})

RuleFiles = Mapping[str, Mapping[str, Any]]


def build_rulebook(built_in: RuleFiles, site: RuleFiles) -> Rulebook:
    """Each maps a file's name to its TOML. Raises UserError, naming the file and the rule."""
    entries: dict[str, list[tuple[Table, bool]]] = {kind: [] for kind in _KEYS}
    for files, is_site in ((built_in, False), (site, True)):
        for path, data in files.items():
            for kind, table in _entries(path, data):
                entries[kind].append((table, is_site))
    builder = _Builder(
        ids={_id(table) for table, _ in entries["rule"]},
        signals={table.required("name") for table, _ in entries["signal"]},
        parties={table.required("name") for table, _ in entries["party"]},
    )
    defined = {table.required("name") for table, is_site in entries["signal"] if not is_site}
    if missing := sorted(set(SignalName) - defined):
        raise UserError(f"the built-in rules define no signal '{missing[0]}': reinstall nodeprobe")
    rules: dict[str, Rule] = {}
    # The built-in entry that defines an id has its title, and may be in any file.
    for table, is_site in sorted(entries["rule"], key=lambda e: e[1] or "title" not in e[0].data):
        rule = builder.rule(table, is_site, rules)
        rules[rule.id] = rule
        if is_site:
            _refuse_cycle(rules, table)
    # The first context that matches counts, so the site's come first.
    contexts = sorted(entries["context"], key=lambda entry: not entry[1])
    rulebook = Rulebook(
        rules,
        tuple(builder.signal(*entry) for entry in entries["signal"]),
        tuple(builder.context(*entry) for entry in contexts),
        tuple(builder.speaker(*entry) for entry in entries["speaker"]),
        tuple(builder.party(*entry) for entry in entries["party"]),
    )
    for table, case in builder.site_cases:
        _try_samples(rulebook, table, case)
    return rulebook


def _entries(path: str, data: Mapping[str, Any]) -> Iterable[tuple[str, Table]]:
    top = Table(data, path, ("version", *_KEYS))
    top.check_version(FORMAT_VERSION)
    for kind, keys in _KEYS.items():
        for number, entry in enumerate(top.entries(kind), 1):
            name = (entry.get("id") or entry.get("name")) if isinstance(entry, dict) else None
            yield kind, Table(entry, f"{path}: {kind} {name or number}", keys)


def _id(table: Table) -> str:
    if not _ID.fullmatch(name := table.required("id")):
        raise table.error("id", "must be lower-case words with dots, such as site.vpn-down")
    return name


def _list(table: Table, key: str) -> tuple[str, ...]:
    """One string stands for a list of one."""
    value = table.data.get(key)
    return (value,) if isinstance(value, str) else table.texts(key)


def _patterns(table: Table, key: str, site: bool) -> tuple[Pattern, ...]:
    patterns = tuple(Pattern(text, whole_ends=not site) for text in _list(table, key))
    for pattern in patterns if site else ():
        try:
            matches_anything = pattern.regex.search("")
        except (re.error, RecursionError, OverflowError) as error:
            raise table.error(key, f"not a regular expression: {error}") from None
        if matches_anything:
            raise table.error(key, f"{pattern.expression!r} matches an empty line")
    return patterns


def _hold(table: Table) -> Hold | float | None:
    if "hold" not in table.data:
        return None
    if table.data["hold"] in tuple(Hold):
        return Hold(table.data["hold"])
    try:
        return table.duration("hold", 0) or Hold.NONE
    except UserError:
        raise table.error("hold", 'must be "none", "repeat", "grace" or a duration') from None


def _ttl(table: Table) -> float | None:
    return FOREVER if table.data.get("ttl") == "forever" else table.duration("ttl", 0) or None


def _severity(table: Table) -> Severity:
    return Severity(table.choice("severity", [s.value for s in Severity], "error"))


def _components(table: Table) -> frozenset[str]:
    named = {table.one_of("component", name, COMPONENTS) for name in _list(table, "component")}
    agents = set(names_with(Trait.RANCHER_AGENT))
    return frozenset(named | agents if named & agents else named)


def _last_resort(table: Table, gentler_steps: tuple[str, ...]) -> LastResort | None:
    if "last_resort" not in table.data:
        return None
    if not gentler_steps:
        raise table.error("last_resort", "needs gentler steps before it, in next")
    keys = ("step", "loses", "save_first")
    return LastResort(*map(table.table("last_resort", keys).required, keys))


def _kind_of_group(name: str, rules: Mapping[str, Rule]) -> RuleKind:
    """A site's new id, such as host.fan-stopped, has the kind that its built-in group shares."""
    group = name.partition(".")[0] + "."
    members = (rule for rule in rules.values() if rule.id.startswith(group) and not rule.site)
    kinds = {rule.kind for rule in members if rule.id not in _NAMED_ONLY}
    return kinds.pop() if "." in name and len(kinds) == 1 else RuleKind.OTHER


def _with_advice(rule: Rule, names: frozenset[str], steps: tuple[str, ...]) -> tuple[RuleCase, ...]:
    """Copies of the rule's general cases, for these components and with these steps alone."""
    general = (case for case in rule.cases if not (case.components or case.party))
    return tuple(replace(case, components=names, next=steps, last_resort=None) for case in general)


class _Builder:
    def __init__(self, ids: set[str], signals: set[str], parties: set[str]) -> None:
        self._ids = ids
        self._parties = parties
        self._signals = signals
        self._sets: dict[frozenset[str], frozenset[str]] = {}
        self.site_cases: list[tuple[Table, RuleCase]] = []

    def rule(self, table: Table, site: bool, rules: Mapping[str, Rule]) -> Rule:
        """A second entry for an id adds cases to it."""
        name = _id(table)
        known = rules.get(name)
        shared = {key: table.data[key] for key in _INHERITED if key in table.data}
        tables = [table] if "match" in table.data else []
        for entry in table.entries("case"):
            own = Table(entry, table.where, _CASE_KEYS, "case.")
            tables.append(Table({**shared, **own.data}, table.where, _CASE_KEYS, "case."))
        if site and not tables:
            raise table.error("match", "is required")
        title = table.text("title") or in_general(table.text("summary"))
        if not (title or known):
            raise table.error("summary", "is required")
        about, steps = table.text("about"), _list(table, "next")
        rule = known or Rule(name, title, about, _severity(table), steps, frozenset(), (), site)
        cases = tuple(self._case(rule, entry, site) for entry in tables)
        if not known:
            kind = table.choice(
                "kind", list(RuleKind), _kind_of_group(name, rules) if site else rule.kind
            )
            per = table.choice("per", list(Scope), rule.per)
            fallback = cases[-1] if cases else None
            rule = replace(rule, kind=RuleKind(kind), per=Scope(per), fallback=fallback)
        elif not site and steps:
            cases += _with_advice(known, _components(table), steps)
        anywhere, in_logs = self._ids_in(table, "explains"), self._ids_in(table, "explains_in_logs")
        return replace(
            rule,
            explains=self._shared((rule.explains | anywhere | in_logs) - {name}),
            only_in_logs=self._shared((rule.only_in_logs | (in_logs - rule.explains)) - anywhere),
            cases=rule.cases + cases if site else cases + rule.cases,
        )

    def _case(self, rule: Rule, table: Table, site: bool) -> RuleCase:
        steps = _list(table, "next") or rule.next
        probe = table.choice("probe", [stage.value for stage in Stage], "")
        case = RuleCase(
            id=rule.id,
            patterns=_patterns(table, "match", site),
            unless=_patterns(table, "unless", site),
            components=self._shared(_components(table)),
            severity=_severity(table) if "severity" in table.data else rule.severity,
            summary=table.text("summary"),
            next=steps,
            confirmed=table.get("confirmed", bool, True),
            waiting=table.get("waiting", bool, False),
            hold=_hold(table),
            at_least=table.get("at_least", int, 1),
            ttl=_ttl(table),
            probe=Stage(probe) if probe else None,
            cleared_by=self._cleared_by(table),
            hides=self._shared(self._ids_in(table, "hides") - {rule.id}),
            hits=_list(table, "hits"),
            misses=_list(table, "misses"),
            site=site,
            party=table.choice("party", self._parties, ""),
            last_resort=_last_resort(table, steps),
        )
        if not case.patterns:
            raise table.error("match", "is required")
        if site:
            self.site_cases.append((table, case))
        return case

    def signal(self, table: Table, site: bool) -> Signal:
        stage = table.choice("stage", [each.value for each in JoinStage], "")
        return Signal(
            name=table.required("name"),
            patterns=_patterns(table, "match", site),
            weak=table.get("weak", bool, False),
            node_wide=table.get("node_wide", bool, False),
            passed=table.text("passed"),
            harmless=table.text("harmless"),
            hits=_list(table, "hits"),
            components=_components(table),
            lag=table.duration("lag", 0),
            site=site,
            stage=JoinStage(stage) if stage else None,
        )

    def context(self, table: Table, site: bool) -> ErrorContext:
        return ErrorContext(
            name=table.required("name"),
            patterns=_patterns(table, "match", site),
            ignore=table.get("ignore", bool, False),
            peer=table.text("peer"),
            service=table.choice("service", [check.name for check in CHECKS], ""),
            symptom=table.choice("symptom", self._ids, ""),
            hold=_hold(table),
            cleared_by=self._cleared_by(table),
            next=_list(table, "next"),
            hits=_list(table, "hits"),
            misses=_list(table, "misses"),
            components=_components(table),
            ignores_proxy=table.get("ignores_proxy", bool, False),
            runtime_work=table.get("runtime_work", bool, False),
        )

    def party(self, table: Table, site: bool) -> Party:
        return Party(
            name=table.required("name"),
            label=table.required("label"),
            every_rule=table.get("every_rule", bool, False),
            patterns=_patterns(table, "match", site),
            hits=_list(table, "hits"),
            misses=_list(table, "misses"),
        )

    def speaker(self, table: Table, site: bool) -> AttributionRule:
        component = table.one_of("component", table.required("component"), COMPONENTS)
        return AttributionRule(component, _patterns(table, "match", site))

    def _shared(self, names: frozenset[str]) -> frozenset[str]:
        """Returns an equal set that was seen before, if any. Even an empty one takes 216 bytes."""
        return self._sets.setdefault(names, names)

    def _cleared_by(self, table: Table) -> tuple[str, ...]:
        names = _list(table, "cleared_by")
        return tuple(table.one_of("cleared_by", name, self._signals) for name in names)

    def _ids_in(self, table: Table, key: str) -> frozenset[str]:
        """Ids, each of which may end in `*`."""
        found: set[str] = set()
        for name in _list(table, key):
            matching = glob_filter(self._ids - _NAMED_ONLY, name) if name.endswith("*") else []
            found.update(matching or [table.one_of(key, name, self._ids)])
        return frozenset(found)


def _refuse_cycle(rules: Mapping[str, Rule], table: Table) -> None:
    try:
        TopologicalSorter({rule.id: rule.explains for rule in rules.values()}).prepare()
    except CycleError as error:
        raise table.error("explains", f"a cycle: {' > '.join(reversed(error.args[1]))}") from None


def _try_samples(rulebook: Rulebook, table: Table, case: RuleCase) -> None:
    matcher, component = LineMatcher(rulebook), min(case.components, default=NO_COMPONENT)
    for number, sample in enumerate(case.hits, 1):
        # A sample may be a line about another party, which is no reason to refuse the file.
        text = parse(sample).text
        ruled_out = any(pattern.search(text) for pattern in case.unless)
        if ruled_out or not any(pattern.search(text) for pattern in case.patterns):
            raise table.error("hits", f"sample {number} is not matched")
    for number, sample in enumerate(case.misses, 1):
        if case in matcher.cases_for(sample, component):
            raise table.error("misses", f"sample {number} is matched")
