"""Decides which result is the cause of which."""

from collections.abc import Mapping

from nodeprobe.formats.urls import address_of, is_loopback
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import Key
from nodeprobe.model.result import EvidenceStrength, Result
from nodeprobe.rulebook.rules import Rule, RuleKind


def causes_of(results: Mapping[Key, Result], rules: Mapping[str, Rule]) -> dict[Key, Key]:
    """Each symptom's cause: the strongest of the closest. `results` come strongest first."""
    faults = {key: result for key, result in results.items() if result.is_fault}
    causes = {
        key: cause_key
        for cause_key, cause in results.items()
        if not cause.is_fault
        for key, symptom in faults.items()
        if _excuses(cause, symptom, rules[cause.id])
    }
    faults = {key: result for key, result in faults.items() if key not in causes}
    candidates = _Candidates(faults, rules)
    for key, symptom in reversed(faults.items()):
        possible = {
            cause_key: _distance(cause, symptom)
            for cause_key, cause in candidates.of(symptom)
            if _explains(cause, symptom, rules) and root_of(cause_key, causes) != key
        }
        if possible:
            causes[key] = min(possible, key=possible.__getitem__)
    return causes


class _Candidates:
    """The faults that `_explains` could take for a symptom's cause, to spare it all the pairs."""

    def __init__(self, faults: Mapping[Key, Result], rules: Mapping[str, Rule]) -> None:
        self._faults = list(faults.items())
        self._checked: list[int] = []
        self._stated: list[int] = []
        self._with_id: dict[str, list[int]] = {}
        self._listing: dict[str, list[int]] = {}
        present = {each.id for each in faults.values()}
        for place, fault in enumerate(faults.values()):
            self._with_id.setdefault(fault.id, []).append(place)
            for name in present.intersection(rules[fault.id].explains):
                self._listing.setdefault(name, []).append(place)
            if fault.basis.checked:
                self._checked.append(place)
            elif fault.basis.strength in (EvidenceStrength.DECISIVE, EvidenceStrength.DEATH):
                self._stated.append(place)

    def of(self, symptom: Result) -> list[tuple[Key, Result]]:
        """Strongest first."""
        places = {
            *self._checked,
            *self._with_id.get(symptom.caused_by, ()),
            *self._listing.get(symptom.id, ()),
            *(self._stated if symptom.basis.strength is EvidenceStrength.ROUTINE else ()),
        }
        return [self._faults[place] for place in sorted(places)]


def root_of(key: Key, causes: Mapping[Key, Key]) -> Key:
    while key in causes:
        key = causes[key]
    return key


def _distance(cause: Result, symptom: Result) -> tuple[bool, bool, bool]:
    hosts = _hosts(cause, symptom)
    other_host = all(hosts) and hosts[0] != hosts[1]
    return cause.component != symptom.component, cause.id != symptom.caused_by, other_host


def _excuses(cause: Result, symptom: Result, rule: Rule) -> bool:
    """A harmless line, such as a write conflict, accounts for the alarming one that follows it."""
    harmless = not cause.is_fault and cause.basis.strength is EvidenceStrength.DECISIVE
    follows = symptom.basis.order <= cause.basis.order + 1
    return harmless and follows and cause.component == symptom.component and _lists(rule, symptom)


def _lists(rule: Rule, symptom: Result) -> bool:
    only_in_logs = symptom.basis.checked and symptom.id in rule.only_in_logs
    return symptom.id in rule.explains and not only_in_logs


def _explains(cause: Result, symptom: Result, rules: Mapping[str, Rule]) -> bool:
    one, other, rule = cause.basis, symptom.basis, rules[cause.id]
    same_component = cause.component == symptom.component
    if one.checked and same_component and _check_explains(cause, symptom):
        return True
    if symptom.caused_by == cause.id and not other.checked:  # a correlation has named its cause
        return True
    # A probe changed one thing at a time, so no network error in a log knows its fault better.
    same_check = one.checked and one.service == other.service
    if other.checked and (same_check or (one.network and not rule.site)):
        return False
    if not _lists(rule, symptom):
        return same_component and _is_start_up_noise(cause, symptom)
    if rules[symptom.id].kind is RuleKind.PROCESS:
        related = same_component or NO_COMPONENT in (cause.component, symptom.component)
        related |= symptom.values.get("child", "").lower() == cause.component  # by its supervisor
        return (related or rule.kind is RuleKind.HOST) and not _overreaches(cause, symptom)
    if (one.network or one.checked) and (other.network or other.checked):
        return _same_peer(cause, symptom)
    return not _overreaches(cause, symptom)


def _check_explains(cause: Result, symptom: Result) -> bool:
    """The check says so, or has found why the route fails on which the error was logged."""
    if symptom.caused_by == cause.id:
        return True
    stops_route = not (cause.caused_by or cause.side_fault)
    same_service = symptom.basis.network and cause.basis.service == symptom.basis.service
    return stops_route and same_service and not _are_two_servers(cause, symptom)


def _are_two_servers(one: Result, other: Result) -> bool:
    """A name and an address may be one server, and so may two addresses behind a balancer."""
    hosts = _hosts(one, other)
    if not all(hosts) or hosts[0] == hosts[1] or any(map(is_loopback, hosts)):
        return False
    return one.id == other.id or not any(map(address_of, hosts))


def _is_start_up_noise(cause: Result, symptom: Result) -> bool:
    """A start that fails for a stated reason also prints the errors of any unfinished start."""
    other_line = symptom.basis.order not in (0, cause.basis.order)
    stated = cause.basis.strength is EvidenceStrength.DECISIVE or _overreaches(symptom, cause)
    routine = symptom.basis.strength is EvidenceStrength.ROUTINE
    return routine and other_line and stated and not cause.basis.checked


def _overreaches(cause: Result, symptom: Result) -> bool:
    """Start-up noise is no cause of what a check found, or a program gave as its reason to stop."""
    stated = symptom.basis.strength in (EvidenceStrength.DECISIVE, EvidenceStrength.DEATH)
    routine = cause.basis.strength is EvidenceStrength.ROUTINE
    return routine and (symptom.basis.checked or (stated and symptom.confirmed))


def _same_peer(one: Result, other: Result) -> bool:
    hosts = _hosts(one, other)
    if all(hosts) and hosts[0] == hosts[1]:
        return True
    if one.basis.service and other.basis.service:
        return one.basis.service == other.basis.service or (one.basis.checked and not hosts[0])
    return not all(hosts)


def _hosts(one: Result, other: Result) -> tuple[str, str]:
    return one.values.get("host", ""), other.values.get("host", "")
