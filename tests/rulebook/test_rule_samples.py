"""Every built-in pattern proves itself, and none is slow."""

import re
from graphlib import TopologicalSorter

import pytest

from nodeprobe.config.rulebook import load_rulebook
from nodeprobe.logs.match import LineMatcher
from nodeprobe.logs.parse import parse
from nodeprobe.rulebook.derived import derived_values
from nodeprobe.rulebook.patterns import words_of
from nodeprobe.rulebook.templates import gaps
from tests.benchmarks import logs as benchmark_logs

BOOK = load_rulebook(site=False)
RULES = list(BOOK.rules.values())
READER = LineMatcher(BOOK)


def reading_of(sample):
    assert list(READER.prefilter([sample])), f"the prefilter drops {sample}"
    return READER.read(parse(sample).text)


def unproved(owner):
    texts = [parse(hit).text for hit in owner.hits]
    return [p.expression for p in owner.patterns if not any(map(p.regex.search, texts))]


def writer(owner):
    return min(owner.components, default="node")


def contexts_of(sample, component):
    return {hit.context for hit in reading_of(sample).hits(component) if hit.case.probe}


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule.cases], ids=lambda rule: rule.id)
def test_a_rule_matches_its_hits_and_not_its_misses(rule):
    assert any(case.misses for case in rule.cases)
    for case in rule.cases:
        found = {
            sample: READER.cases_for(sample, writer(case)) for sample in case.hits + case.misses
        }
        assert not unproved(case)
        assert not [hit for hit in case.hits if case not in found[hit]]
        assert not [miss for miss in case.misses if set(found[miss]) & set(rule.cases)]


@pytest.mark.parametrize("signal", BOOK.signals, ids=lambda signal: signal.name)
def test_a_signal_is_heard_in_its_hits(signal):
    assert not unproved(signal)
    for hit in signal.hits:
        assert signal in dict(reading_of(hit).signals), hit


@pytest.mark.parametrize("context", BOOK.contexts, ids=lambda context: context.name)
def test_a_context_claims_its_hits_and_not_its_misses(context):
    assert not unproved(context)
    for hit in context.hits:
        assert contexts_of(hit, writer(context)) == (set() if context.ignore else {context}), hit
    assert context.misses
    for miss in context.misses:
        found = contexts_of(miss, writer(context))
        assert found, miss
        assert context not in found, miss


@pytest.mark.parametrize("party", BOOK.parties, ids=lambda party: party.name)
def test_a_party_claims_its_hits_and_not_its_misses(party):
    def claims(sample):
        return any(pattern.search(parse(sample).text) for pattern in party.patterns)

    assert not unproved(party)
    assert all(map(claims, party.hits))
    assert party.misses
    assert not any(map(claims, party.misses))
    for hit in party.hits:
        reading = READER.read(parse(hit).text)
        assert not reading or reading.party is party, hit


def test_every_pattern_has_a_word_to_be_found_by():
    cases = [case for rule in RULES for case in rule.cases]
    patterns = [pattern for owner in (*cases, *BOOK.signals) for pattern in owner.patterns]
    assert not [pattern.expression for pattern in patterns if not all(pattern.word_sets)]


def test_no_pattern_is_tried_on_a_kubelets_ordinary_lines():
    """One pattern that is found by a common word makes every line ten times as slow."""
    lines = [line for line in benchmark_logs.generate(300, "all differ") if line.startswith("I")]
    tried = [BOOK.index.candidates(set(words_of(line))) for line in lines]
    assert not {pattern.expression for found in tried for pattern, _ in found}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_a_rule_says_what_it_is_and_what_to_do(rule):
    assert rule.title
    assert rule.about
    assert rule.general_next
    assert all(case.summary for case in rule.cases)


def test_every_gap_can_be_filled():
    owners = [*BOOK.signals, *(case for rule in RULES for case in rule.cases)]
    captured = {name for owner in owners for p in owner.patterns for name in p.regex.groupindex}
    supplied = {"component", "node", "peer", "endpoint", "resolver", "env_file", "restart"}
    supplied |= {"read_log", "lasted", "message", "cloud_config", "offered", "needed", "plan_fix"}
    supplied |= {"start", *derived_values({})}
    supplied |= {"rancher", "crictl", "data_dir", "config_file", "https_proxy", "distribution"}
    for rule in RULES:
        texts = [*rule.next, *(t for case in rule.cases for t in (case.summary, *case.next))]
        assert not gaps(" ".join(texts)) - captured - supplied, rule.id


def test_causes_form_no_cycle():
    order = TopologicalSorter({rule.id: rule.explains for rule in RULES}).static_order()
    assert set(order) == set(BOOK.rules)


def every_pattern():
    for rule in RULES:
        for case in rule.cases:
            yield from (*case.patterns, *case.unless)
    for owner in (*BOOK.signals, *BOOK.contexts, *BOOK.attributions, *BOOK.parties):
        yield from owner.patterns


def test_no_shortcut_drops_a_sample_that_a_pattern_matches():
    owners = (*BOOK.contexts, *BOOK.parties, *(case for rule in RULES for case in rule.cases))
    texts = [parse(sample).text for owner in owners for sample in (*owner.hits, *owner.misses)]
    for pattern in every_pattern():
        assert all(map(pattern.occurs_in, filter(pattern.search, texts))), pattern.expression


def repeats(node, depth=0):
    """The upper bound of each repeat in a parsed expression, and how deep in repeats it lies."""
    if (
        isinstance(node, tuple)
        and node
        and node[0] in (re._parser.MAX_REPEAT, re._parser.MIN_REPEAT)
    ):
        _, most, inner = node[1]
        yield most, depth
        yield from repeats(inner, depth + (most > 4))
    elif isinstance(node, tuple | list | re._parser.SubPattern):
        for part in node:
            yield from repeats(part, depth)


def test_no_pattern_can_take_more_than_linear_time():
    """With every repeat bounded and none nested, the work at each position has a fixed limit."""
    for pattern in every_pattern():
        for most, depth in repeats(re._parser.parse(pattern.expression)):
            assert most <= 1000, pattern.expression
            assert depth == 0 or most == 1, pattern.expression
