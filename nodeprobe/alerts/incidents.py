"""The lifecycle of a finding: pending -> open -> clearing -> resolved.

A pending finding is one that is not yet ready to alert; it has no incident.
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from nodeprobe.formats.urls import split_endpoint
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.finding import Confidence, Ending, Finding, Key, Severity, symptoms_by_cause
from nodeprobe.model.join import JoinState
from nodeprobe.model.observations import Moment
from nodeprobe.text.durations import format_duration

FLAP_WINDOW = 3600.0
FLAP_REOPENINGS = 3
FLAP_SETTLE = 1800.0
_FLAPPING = (
    f"It is flapping, so it stays open until it has been gone for {format_duration(FLAP_SETTLE)}."
)


@dataclass(slots=True)
class Incident:
    """A finding from its opening to its end. Times are monotonic, unless they say `wall`."""

    id: str
    finding: Finding  # as last seen
    opened: float
    opened_wall: float
    changed_wall: float  # of the latest revision
    revision: int = 1
    peak: Severity = Severity.INFO  # the worst that it, or an alerted symptom of it, has been
    parent: str = ""  # the incident that it is a symptom of
    symptoms: tuple[Finding, ...] = ()
    announced: tuple[str, ...] = ()  # each cause, severity and confidence so far; the names in use
    gone: float | None = None  # since when it has been clearing
    ended: float | None = None
    reason: Ending | None = None
    reopenings: tuple[float, ...] = ()  # of its key in the hour before it opened, and its own
    flapping: bool = False
    note: str = ""
    after_join: bool = False  # the node had joined when it became a fault

    @property
    def key(self) -> Key:
        return self.finding.key

    @property
    def resolved(self) -> bool:
        return self.ended is not None

    @property
    def lasted(self) -> float:
        return 0.0 if self.gone is None else max(0.0, self.gone - self.opened)

    def revise(self, now: Moment) -> None:
        self.revision += 1
        self.changed_wall = now.wall


@dataclass(frozen=True, slots=True)
class IncompleteEvidence:
    """The evidence is incomplete, as it is after a start."""

    since: float  # no earlier incident changes: what it rested on may simply not be back yet
    keys: Collection[Key] = ()  # findings that must not open yet


@dataclass(slots=True)
class Tracker:
    new_id: Callable[[], str]
    incidents: dict[str, Incident] = field(default_factory=dict)  # by id, oldest first

    def unresolved(self) -> dict[Key, Incident]:
        return {each.key: each for each in self.incidents.values() if not each.resolved}

    def update(
        self,
        diagnosis: Diagnosis,
        now: Moment,
        *,
        settle: float,
        disabled: Collection[str] = (),
        incomplete: IncompleteEvidence | None = None,
        has_joined: bool = False,
    ) -> None:
        """Opens, revises and resolves incidents to match the diagnosis."""
        # Not `was_joined`, which is true of a node that registered and never became ready.
        has_joined |= diagnosis.join.state is JoinState.JOINED
        self._follow_new_keys(diagnosis.findings)
        live = self.unresolved()
        due = _due(diagnosis.findings)
        present = _present(diagnosis.findings, live, due)
        held_back = set(incomplete.keys if incomplete else ()) - live.keys()
        earlier = {e.key: e for e in self.incidents.values() if e.finding.is_fault}  # the latest
        for key, finding in present.items():
            if key in due and key not in live and held_back.isdisjoint((key, finding.cause)):
                live[key] = self._open(finding, earlier.get(key), now)
                live[key].after_join = has_joined
            elif key in live and finding.is_fault and not live[key].finding.is_fault:
                live[key].after_join = has_joined
        moving = [
            each for each in live.values() if not incomplete or each.opened >= incomplete.since
        ]
        symptoms = symptoms_by_cause(present.values())
        endings = diagnosis.endings(live.keys() - present.keys())
        for incident in moving:
            if (key := incident.key) in present:
                _refresh(incident, present[key], live, earlier.get(key), now)
                _nest(incident, symptoms.get(key, []))
            else:
                _clear(incident, endings[key], now)
        self._resolve(moving, now, settle, disabled)
        for incident in moving:
            if incident.key in due and self._has_outlived_cause(incident, now, settle):
                _detach(incident, now)

    def next_change(self, now: Moment, settle: float) -> float:
        """When time alone will next resolve something."""
        times = (_settles_at(each, settle) for each in self.incidents.values())
        return min((time for time in times if time > now.mono), default=math.inf)

    def forget(self, now: Moment, needed: Collection[str]) -> None:
        """Drops resolved incidents that no sink needs, once too old to count as flapping."""
        latest = {each.key: each for each in self.incidents.values() if each.finding.is_fault}
        self.incidents = {
            name: each
            for name, each in self.incidents.items()
            if each.ended is None
            or name in needed
            or (latest.get(each.key) is each and now.mono - each.ended < FLAP_WINDOW)
        }

    def _follow_new_keys(self, findings: Collection[Finding]) -> None:
        """Keeps an incident open when new evidence changes its finding's key."""
        live, found = self.unresolved(), {finding.key for finding in findings}
        missing_by_id: dict[str, list[Incident]] = {}  # only reports with one id are merged
        for key, each in live.items():
            if key not in found:
                missing_by_id.setdefault(key.id, []).append(each)
        for finding in findings:
            if finding.key in live:
                continue
            missing = missing_by_id.get(finding.id, [])
            if incident := next((e for e in missing if _is_same_fault(e.finding, finding)), None):
                missing.remove(incident)
                self._change_key(incident.key, finding.key)

    def _change_key(self, old: Key, new: Key) -> None:
        def changed(finding: Finding) -> Finding:
            if finding.key == old:
                return replace(finding, component=new.component, endpoint=new.endpoint)
            return replace(finding, cause=new) if finding.cause == old else finding

        for incident in self.unresolved().values():
            before = incident.finding
            incident.finding = changed(before)
            incident.symptoms = tuple(map(changed, incident.symptoms))
            if _fingerprint(before) in incident.announced:  # so that the change is no news
                fingerprints = (*incident.announced, _fingerprint(incident.finding))
                incident.announced = tuple(dict.fromkeys(fingerprints))

    def _open(self, finding: Finding, earlier: Incident | None, now: Moment) -> Incident:
        incident = Incident(self.new_id(), finding, now.mono, now.wall, now.wall)
        if finding.is_fault:
            _count_reopening(incident, earlier, now)
        self.incidents[incident.id] = incident
        return incident

    def _resolve(
        self, moving: list[Incident], now: Moment, settle: float, disabled: Collection[str]
    ) -> None:
        for incident in moving:
            if incident.finding.id in disabled:
                incident.gone, incident.reason = now.mono, Ending.EXPIRED
                incident.note = "This finding has been disabled."
                _end(incident, now)
        settled = [each for each in moving if _settles_at(each, settle) <= now.mono]
        # A symptom that fades while its cause stands has not been fixed, so it ends with it.
        waiting = {each.id for each in moving if not each.resolved} - {each.id for each in settled}
        for incident in settled:
            if incident.parent not in waiting:
                _end(incident, now)

    def _has_outlived_cause(self, incident: Incident, now: Moment, settle: float) -> bool:
        """A cause that has faded counts as over, even while its own cause keeps it open."""
        parent = self.incidents.get(incident.parent)
        is_over = not parent or parent.resolved or _settles_at(parent, settle) <= now.mono
        return bool(incident.parent) and not incident.resolved and is_over


def _count_reopening(incident: Incident, earlier: Incident | None, now: Moment) -> None:
    if not earlier or earlier.ended is None or now.mono - earlier.ended >= FLAP_WINDOW:
        return
    recent = [time for time in earlier.reopenings if now.mono - time < FLAP_WINDOW]
    incident.reopenings = (*recent, now.mono)
    if earlier.flapping or len(incident.reopenings) >= FLAP_REOPENINGS:
        incident.flapping, incident.note = True, _FLAPPING


def _refresh(
    incident: Incident,
    finding: Finding,
    live: dict[Key, Incident],
    earlier: Incident | None,
    now: Moment,
) -> None:
    incident.gone = incident.reason = None
    if finding.is_fault and not incident.finding.is_fault:
        _count_reopening(incident, earlier, now)
    if finding.cause and (cause := live.get(finding.cause)):
        incident.parent = cause.id
        if cause.parent == incident.id:  # they have traded places
            _detach(cause, now)
    # It stays under its last cause while that clears: most symptoms are about to go too.
    kept = incident.finding.cause if incident.parent else None
    incident.finding = replace(finding, cause=finding.cause if finding.cause in live else kept)
    _revise_if_new(incident, now)


def _is_same_fault(old: Finding, new: Finding) -> bool:
    if old.key in new.merged or new.key in old.merged:
        return True
    # A state file may name the server of a finding without making it part of the key.
    hosts = {split_endpoint(each.server)[0] for each in (old, new) if each.server}
    return old.key.may_be(new.key) and len(hosts) < 2


def _detach(incident: Incident, now: Moment) -> None:
    incident.parent = ""
    incident.finding = replace(incident.finding, cause=None)
    incident.announced = tuple(dict.fromkeys((*incident.announced, _fingerprint(incident.finding))))
    incident.revise(now)


def _nest(incident: Incident, symptoms: list[Finding]) -> None:
    # Those that have faded stay listed: a sink may not yet have been sent them.
    incident.symptoms = tuple({f.key: f for f in (*incident.symptoms, *symptoms)}.values())
    severities = [incident.finding.severity, *(f.severity for f in symptoms if f.ready_to_alert)]
    incident.peak = max(incident.peak, *severities, key=lambda severity: severity.rank)


def _due(findings: Iterable[Finding]) -> set[Key]:
    """The findings to open. A symptom brings its cause, under which it is announced."""
    ready = [finding for finding in findings if finding.ready_to_alert]
    return {f.key for f in ready} | {f.cause for f in ready if f.cause and f.is_fault}


def _present(
    findings: Iterable[Finding], live: dict[Key, Incident], due: set[Key]
) -> dict[Key, Finding]:
    present = {}
    for finding in findings:
        known = live[finding.key].finding if finding.key in live else finding
        if known.is_fault and not finding.is_fault:
            continue  # a fault that has become mere information is over
        too_early = finding.is_fault and not known.is_fault and finding.key not in due
        present[finding.key] = known if too_early else finding
    return present


def _fingerprint(finding: Finding) -> str:
    cause = f"{finding.cause.id}/{finding.cause.component}" if finding.cause else ""
    return f"{cause} {finding.severity} {finding.confidence}"


def _revise_if_new(incident: Incident, now: Moment) -> None:
    """Revises it only for what was never announced, so a wavering diagnosis sends nothing."""
    announced, fingerprint = incident.announced, _fingerprint(incident.finding)
    surer = _fingerprint(replace(incident.finding, confidence=Confidence.CONFIRMED))
    news = () if fingerprint in announced or surer in announced else (fingerprint,)
    # Advice that named the node, or one of its files, by a name that no longer holds.
    names = tuple(name for name in incident.finding.names if name not in announced)
    kinds = tuple(name[: name.find("=") + 1] for name in names)
    still_true = tuple(old for old in announced if not old.startswith(kinds))
    if (news and announced) or still_true != announced:
        incident.revise(now)
    incident.announced = still_true + news + names


def _clear(incident: Incident, ending: Ending | None, now: Moment) -> None:
    if ending is None:
        incident.gone = incident.reason = None
        return
    if incident.gone is None:
        incident.gone = now.mono
    # The sign of recovery may itself age out before a long clearing is over.
    if incident.reason is not Ending.RECOVERED:
        incident.reason = ending


def _settles_at(incident: Incident, settle: float) -> float:
    if incident.resolved or incident.gone is None:
        return math.inf
    return incident.gone + (max(settle, FLAP_SETTLE) if incident.flapping else settle)


def _end(incident: Incident, now: Moment) -> None:
    incident.ended = now.mono
    incident.revise(now)
