"""What the evidence about one node comes to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from nodeprobe.model.finding import Ending, Finding, Key
from nodeprobe.model.join import Join, JoinWait
from nodeprobe.model.recovery import Recovery, finding_json, is_recovering
from nodeprobe.model.result import Result


class Verdict(StrEnum):
    OK = "ok"
    FAULT = "fault"
    UNKNOWN = "unknown"

    @property
    def exit_status(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    findings: tuple[Finding, ...] = ()  # most probable root cause first
    passed: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # alarming lines that are harmless
    has_evidence: bool = True  # False: there was nothing to go by
    doubts: tuple[str, ...] = ()  # why the lack of a fault is no all-clear, each a sentence
    recovered: frozenset[Key] = frozenset()
    expired: frozenset[Key] = frozenset()
    healthy: frozenset[str] = frozenset()  # components with positive signs of health
    unobserved: frozenset[str] = frozenset()  # components whose source is lost
    unchecked: frozenset[str] = frozenset()  # components with a check that has yet to run whole
    undecided: frozenset[Key] = frozenset()  # earlier faults that the last check could not test
    joining: bool = False  # the node has begun to join, and has not finished
    join: Join = field(default_factory=Join)
    join_wait: JoinWait = field(default_factory=JoinWait)
    logged: tuple[Result, ...] = ()  # the logged faults that still hold, before they are merged
    cleared_lines: frozenset[tuple[str, int]] = frozenset()  # recovered: each id and Mark.order
    # The lines that still hold, named as above, and the id under which each is reported.
    holding_lines: Mapping[tuple[str, int], str] = field(default_factory=dict)
    recoveries: Mapping[Key, Recovery] = field(default_factory=dict)  # of causes and their symptoms
    outlast_probe: frozenset[Key] = frozenset()  # logged again after a probe had passed
    next_try: float = 0.0  # monotonic: by then a recovering fault would be logged again

    @property
    def is_recovering(self) -> bool:
        return is_recovering(self.findings, self.recoveries)

    @property
    def verdict(self) -> Verdict:
        if any(finding.is_fault for finding in self.findings):
            return Verdict.FAULT
        return Verdict.OK if self.has_evidence and not self.doubts else Verdict.UNKNOWN

    def ending(self, key: Key) -> Ending | None:
        """Why a finding is no longer among `findings`. None: unknown, which resolves nothing."""
        return self.endings([key])[key]

    def endings(self, keys: Iterable[Key]) -> dict[Key, Ending | None]:
        replaced = {key for each in self.findings if each.is_fault for key in each.merged}
        undecided, recovered, expired = map(
            _matcher, (self.undecided, self.recovered, self.expired)
        )

        def ending(key: Key) -> Ending | None:
            if key in replaced or key.component in self.unobserved or undecided(key):
                return None
            if recovered(key) or expired(key):
                return Ending.RECOVERED if recovered(key) else Ending.EXPIRED
            if key.component in self.unchecked:
                return None
            return Ending.RECOVERED if key.component in self.healthy else Ending.EXPIRED

        return {key: ending(key) for key in keys}

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "verdict": self.verdict.value,
            **({"recovering": self.is_recovering} if self.join.is_live else {}),
            "findings": [
                finding_json(each, self.recoveries.get(each.key)) for each in self.findings
            ],
            "passed": list(self.passed),
            "untested": list(self.untested),
            "ignore": list(self.ignore),
            "doubts": list(self.doubts),
            "join": self.join.to_json(),
        }


def _matcher(keys: Iterable[Key]) -> Callable[[Key], bool]:
    """Tells whether a key may be one of these."""
    alike: dict[tuple[str, str], list[Key]] = {}
    for key in keys:
        alike.setdefault(key[:2], []).append(key)
    return lambda key: any(map(key.may_be, alike.get(key[:2], ())))
