"""Makes one result of the several reports of one fault."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait
from nodeprobe.formats.urls import address_of, is_loopback, split_endpoint
from nodeprobe.model.component_state import NO_COMPONENT
from nodeprobe.model.finding import Key
from nodeprobe.model.result import Result
from nodeprobe.rulebook.rules import Rule

_MAX_EVIDENCE = 8


def merged(strongest_first: Sequence[Result], rules: Mapping[str, Rule]) -> dict[Key, Result]:
    """One for each key, strongest first."""
    alike: dict[str, list[Result]] = {}
    for result in strongest_first:
        alike.setdefault(result.id, []).append(result)
    owners = [_owner(result, alike[result.id]) for result in strongest_first]
    owned: dict[tuple[str, str], list[Result]] = {}
    for result, owner in zip(strongest_first, owners, strict=True):
        owned.setdefault((result.id, owner), []).append(result)
    groups: dict[Key, list[Result]] = {}
    for result, owner in zip(strongest_first, owners, strict=True):
        key = _own_key(_best_named(result, owned[result.id, owner]), rules)
        groups.setdefault(key._replace(component=owner), []).append(result)
    return {key: _combined(key, group, rules) for key, group in groups.items()}


def _own_key(result: Result, rules: Mapping[str, Rule]) -> Key:
    return rules[result.id].key(result.component, "" if result.basis.bystander else result.endpoint)


def _best_named(result: Result, others: list[Result]) -> Result:
    better = next((each for each in others if _names_server_better(each, result)), result)
    return result if better is result else _best_named(better, others)


def _owner(result: Result, alike: list[Result]) -> str:
    """The component whose fault it is, which need not be the one that logged it."""
    if result.basis.checked:
        return result.component
    if any(_is_of_the_machine(each) for each in alike):
        return NO_COMPONENT
    if result.component == NO_COMPONENT:  # a line that names none goes with one that does
        named = [each for each in alike if each.component != NO_COMPONENT]
        return _owner(named[-1], alike) if named else NO_COMPONENT
    if result.basis.runtime_work and has_trait(result.component, Trait.REPORTS_FOR_RUNTIME):
        for other in alike:
            own_work = other.basis.checked or has_trait(other.component, Trait.RUNTIME)
            if own_work and other.basis.runtime_work and other.is_fault:
                return other.component
    return result.component


def _is_of_the_machine(result: Result) -> bool:
    """A fault that a check found in the machine itself, and that any component may log."""
    return result.is_fault and (result.component, result.basis.service) == (NO_COMPONENT, "host")


def _names_server_better(one: Result, other: Result) -> bool:
    """True if both are about one server, of which `other` knows less than `one`."""
    if not one.endpoint or one.basis.bystander:
        return False
    services = {one.basis.service, other.basis.service}
    if not other.endpoint or other.basis.bystander:
        return other.basis.checked or len(services - {""}) < 2
    if other.basis.checked or len(services) > 1 or "" in services:
        return False
    (host, port), (other_host, other_port) = map(split_endpoint, (one.endpoint, other.endpoint))
    if is_loopback(other_host):  # the node's own balancer
        return not is_loopback(host)
    # Go names the address that it dialled, and curl's errors may lack the port.
    by_address = address_of(other_host) is not None and not address_of(host) and port == other_port
    return (by_address and not is_loopback(host)) or (
        host == other_host and bool(port) and not other_port
    )


def _combined(key: Key, group: list[Result], rules: Mapping[str, Rule]) -> Result:
    own = [each for each in group if each.component in (key.component, NO_COMPONENT)]
    kept = (own or group)[0]
    parts = [kept, *(each for each in group if each is not kept and not each.basis.bystander)]
    evidence = tuple(dict.fromkeys(item for each in parts for item in _evidence(each, key)))
    others = dict.fromkeys(_own_key(each, rules) for each in parts)
    return replace(
        kept,
        component=key.component,
        severity=max((each.severity for each in parts), key=lambda severity: severity.rank),
        endpoint=next((e.endpoint for e in parts if _own_key(e, rules)[2] == key.endpoint), ""),
        evidence=evidence[: max(_MAX_EVIDENCE, len(kept.evidence))],
        ready_to_alert=any(each.ready_to_alert for each in parts),
        basis=kept.basis._replace(
            strength=group[0].basis.strength, merged=tuple(each for each in others if each != key)
        ),
    )


def _evidence(result: Result, key: Key) -> tuple[str, ...]:
    """A component that only passes an error on would quote it a second time."""
    own = result.component in (key.component, NO_COMPONENT)
    return result.evidence if own else (f"also: {result.component} reports the same error",)
