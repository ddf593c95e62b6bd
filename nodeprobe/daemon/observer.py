"""Collects evidence from the sources and checks, and keeps its diagnosis up to date."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace

from nodeprobe import sources
from nodeprobe.checks import planning
from nodeprobe.config import Config
from nodeprobe.daemon import log_messages
from nodeprobe.daemon.check_schedule import CheckSchedule
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.log import DaemonLog
from nodeprobe.daemon.source_readers import SourceReaders
from nodeprobe.daemon.supervisor import Supervisor
from nodeprobe.daemon.warmup import SILENT_SOURCE, WarmUp
from nodeprobe.diagnosis import remembered
from nodeprobe.diagnosis.diagnose import diagnose
from nodeprobe.diagnosis.recovering import assess
from nodeprobe.errors import UserError
from nodeprobe.model.check_run import CheckKey, CheckRun
from nodeprobe.model.component_state import ComponentState
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.host import Host
from nodeprobe.model.join import JoinStage, JoinWait
from nodeprobe.model.observations import Lines, Moment, Observation, Reach, SourceStatus
from nodeprobe.model.remembered import RememberedLog
from nodeprobe.model.result import Status
from nodeprobe.node.node import Node
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.state.stamp import clock

_TICK_WHILE_UNSETTLED = 5.0
_MIN_TICK = 0.1
_MAX_TICK = 75.0
_DROPPED_MATTERS = 900.0  # as long as an error in the lost lines would usually have held


class Observer:
    """Recreated when rules or sources change."""

    def __init__(
        self,
        config: Config,
        rulebook: Rulebook,
        inbox: Inbox,
        log: DaemonLog,
        supervisor: Supervisor,
        source_components: Mapping[str, tuple[str, ...]],
    ) -> None:
        """`source_components` names the sources that were readable before."""
        self._log, self._supervisor = log, supervisor
        self._readers = SourceReaders(config, inbox, self._observe, supervisor.failed)
        caller = sources.caller(config, os.environ)
        self.node = Node(rulebook, config, caller, files=self._readers.host_files)
        self.node.source_components.update(source_components)
        self.schedule = CheckSchedule(inbox, self._plan, self._observe, supervisor.failed)
        self.warm_up = WarmUp(self._readers.names, clock().mono)
        self._diagnosed = -math.inf
        self._changed = False
        self._awaits_round = False  # results that are no news are diagnosed once, at its end
        self._marked = 0  # at the last diagnosis; a later line may be a relapse without being news
        self._stopped = False
        self._is_stale = False  # the last try at a diagnosis failed
        self._dropped_at = -math.inf
        self.remembered: tuple[RememberedLog, ...] = ()  # as of the last diagnosis
        self._stalled_before: JoinStage | None = None
        self.rereading_since: float | None = None
        self.retested = 0.0  # when the last retest that has been answered was asked for
        self._retest: tuple[float, set[CheckKey]] | None = None

    @property
    def source_components(self) -> dict[str, tuple[str, ...]]:
        """To save. Sources from before the start count only until the warm-up is over."""
        return {
            name: components
            for name, components in self.node.source_components.items()
            if name in self.node.sources or not self.warm_up.done
        }

    @property
    def diagnosis_due(self) -> float:
        """When to diagnose again: often while a finding may change with time, else seldom."""
        if self._changed:
            return -math.inf
        config, diagnosis = self.node.config, self.node.diagnosis
        new_lines = self.node.logs.marked != self._marked
        may_relapse = new_lines and (diagnosis.recovered or diagnosis.expired)
        if may_relapse or not _is_quiet(diagnosis):
            tick = _TICK_WHILE_UNSETTLED
        elif all(finding.ready_to_alert for finding in diagnosis.findings):
            return self._diagnosed + _MAX_TICK
        else:
            tick = _MAX_TICK  # only an `info` finding waits to be announced
        return self._diagnosed + max(_MIN_TICK, min(tick, config.grace / 4, config.settle / 2))

    @property
    def stalled_before(self) -> JoinStage | None:
        own = self.node.diagnosis.join_wait.stalled_before
        return own if self.warm_up.done else own or self._stalled_before

    def carry_over(self, logs: tuple[RememberedLog, ...], stalled_before: JoinStage | None) -> None:
        """Takes what an earlier observer knew, to use once the backlog is in."""
        self.remembered, self._stalled_before = logs, stalled_before

    def doubts(self, now: float) -> tuple[str, ...]:
        """Why its own failures keep the diagnosis from being an all-clear."""
        if self._is_stale:
            return ("nodeprobe failed to diagnose the latest evidence.",)
        if now < self._dropped_at + _DROPPED_MATTERS:
            return ("nodeprobe failed to read some of the evidence.",)
        return ()

    def start(self) -> None:
        self._log.secrets = self.node.secrets
        self._readers.start()

    def stop(self) -> None:
        self._stopped = True
        self._readers.stop()

    def reconfigure(self, config: Config) -> None:
        """Applies settings that the sources do not depend on."""
        self.node.config, self._changed = config, True
        self.node.secrets.add(config.secrets)
        self.schedule.restart_rounds()

    def _failing_checks(self) -> set[CheckKey]:
        """Those that have found a fault, or test the server of one that is logged."""
        logged = {(each.component, each.basis.service) for each in self.node.diagnosis.logged}
        return {
            key
            for key, history in self.node.checks.items()
            if history.standing.status is Status.FAILED or (key.component, key.probe) in logged
        }

    def retest(self, now: float) -> None:
        """Reads the settings and repeats the failing checks, since someone may have fixed them."""
        self._retest = now, self._failing_checks()
        self.reread(now)

    def reread(self, now: float) -> None:
        """Reads the settings again, since a notice or a retest is about to rest on them."""

        def done() -> None:
            if self.rereading_since == now:
                self.rereading_since, self._changed = None, True
                if self._retest:
                    self.schedule.retest(self._retest[1], clock().mono)

        self.rereading_since = now
        self._readers.reread(done)

    def step(self, now: Moment, host_name: str) -> float:
        """Returns when to be called again, if the diagnosis is not due sooner."""
        if (host := self.node.host) and host.name != host_name:
            self.node.host, self._changed = replace(host, name=host_name), True
        warm_up = self.warm_up
        if now.mono >= warm_up.since + SILENT_SOURCE:
            for name in sorted(warm_up.silent):
                why = f"no answer within {SILENT_SOURCE:.0f} s"
                self._observe(SourceStatus(name, Reach.UNREADABLE, why))
        if warm_up.catch_up(now.mono):
            self._restore(now.mono)
        self._changed |= self._awaits_round and not self.schedule.running
        if now.mono >= self.diagnosis_due:
            self._diagnose(now)
        wake = warm_up.wake(now.mono)
        if warm_up.caught_up is not None:
            wake = min(wake, self.schedule.step(now.mono, self.node.config.interval))
            probed = self.schedule.planned.keys() <= self.node.checks.keys()
            settled = not (warm_up.silent or self._changed or self._is_stale)
            warm_up.done |= probed and settled
        self._conclude_retest()
        return wake

    def _restore(self, now: float) -> None:
        self._changed = True
        try:
            remembered.restore(self.node, self.remembered, now)
        except Exception as error:  # a restart would only meet the same file again
            self._dropped_at = now
            self._supervisor.failed("reading of the saved evidence", error)

    def _conclude_retest(self) -> None:
        if self._retest and not self._changed and self.rereading_since is None:
            asked, keys = self._retest
            if not any(map(self.schedule.is_awaited, keys)):
                self.retested, self._retest = asked, None

    def _diagnose(self, now: Moment) -> None:
        node, before = self.node, self.node.diagnosis
        self._changed, self._awaits_round, self._diagnosed = False, False, now.mono
        self._marked = node.logs.marked
        if not self.warm_up.done and (stage := self.stalled_before):
            node.diagnosis = replace(before, join_wait=JoinWait(before.join_wait.since, stage))
        try:
            node.diagnosis = diagnose(node, now, grace=node.config.grace)
            node.diagnosis = after = assess(node, now, in_daemon=True)
            if self.warm_up.caught_up is not None:
                self.remembered = remembered.remember(node, now.mono)
        except Exception as error:  # the last diagnosis stands, so nothing resolves by mistake
            self._is_stale = True
            self._supervisor.failed("diagnosis", error, self._note_change)
            return
        self._is_stale = False
        if _what_checks_depend_on(before) != _what_checks_depend_on(after):
            self.schedule.note_change()
        known = {finding.key for finding in before.findings if finding.is_fault}
        # A probe that answered its own finding at once would leave no time between its two tries.
        known.update(
            node.rulebook.rules[fault.id].key(key.component, fault.endpoint or key.endpoint)
            for key, history in node.checks.items()
            for fault in history.standing.failures
        )
        is_new = any(f.is_fault and f.key not in known for f in after.findings)
        if is_new or self._wait_needs_retest(now.mono):
            self.schedule.note_finding()

    def _note_change(self) -> None:
        self._changed = True

    def _wait_needs_retest(self, now: float) -> bool:
        """Only a run at its end shows that a fault has outlasted `outage`, or a restart."""
        node = self.node
        outage = node.config.outage if node.diagnosis.join.was_joined else 0
        return not self.schedule.busy and any(
            history.last.started < history.streak(fault).since + wait <= now
            for history in node.checks.values()
            for fault in history.standing.failures
            if fault.is_fault
            for wait in (outage, fault.must_last)
        )

    def _plan(self) -> list[planning.Job]:
        node = self.node
        try:
            node.caller = sources.caller(node.config, os.environ)  # resolv.conf may have changed
        except UserError:
            pass  # a CA file may be gone for a moment
        except Exception as error:
            self._supervisor.failed("reading of its own settings", error)
        jobs = planning.plan(node)
        keys = {job.key for job in jobs}
        self._changed |= not keys.issuperset(node.checks)
        node.keep_checks(keys)
        return jobs

    def _observe(self, observation: Observation) -> None:
        if self._stopped:
            return
        now, node = clock(), self.node
        self.warm_up.note(observation, now.mono)
        is_no_news = isinstance(observation, CheckRun) and self._is_no_news(observation)
        try:
            if isinstance(observation, ComponentState):
                self._observe_state(observation, now)
            elif isinstance(observation, SourceStatus):
                self._observe_source(observation, now)
            else:
                self._changed |= node.add(observation, now) and not is_no_news
        except Exception as error:  # one odd line must not cost all the others
            self._dropped_at = now.mono
            self._supervisor.failed(f"reading of {type(observation).__name__}", error)
        if isinstance(observation, Host):
            self.schedule.note_change()
        self._awaits_round |= is_no_news
        self._changed |= not (is_no_news or isinstance(observation, Lines))

    def _is_no_news(self, run: CheckRun) -> bool:
        """True if the node is well, this run finds nothing, and it ends as the last one did."""
        history = self.node.checks.get(run.key)
        if not (history and _is_quiet(self.node.diagnosis)):
            return False
        runs = (history.last, history.standing)
        return not run.failures and all(each.status is run.status for each in runs)

    def _observe_state(self, state: ComponentState, now: Moment) -> None:
        before = self.node.states.get(state.component)
        self.node.add(state, now)
        if after := self.node.states.get(state.component):
            self.schedule.note_change(new_run=before is not None and before.run != after.run)
            log_messages.on_component(
                self._log, after, self.warm_up.caught_up is not None and not before
            )

    def _observe_source(self, status: SourceStatus, now: Moment) -> None:
        name, source_components = status.source, self.node.source_components
        before = self.node.sources.get(name)
        if (
            status.reach is Reach.UNREADABLE and name in source_components
        ):  # its parts are lost with it
            parts = (
                source_components[part] for part in source_components if part.startswith(f"{name}:")
            )
            source_components[name] = tuple(sorted(set(source_components[name]).union(*parts)))
        self.node.add(status, now)
        log_messages.on_source(self._log, status, before)


def _is_quiet(diagnosis: Diagnosis) -> bool:
    return not (diagnosis.join.next or any(finding.is_fault for finding in diagnosis.findings))


def _what_checks_depend_on(diagnosis: Diagnosis) -> object:
    logged = {(each.id, each.component) for each in diagnosis.logged}
    return diagnosis.joining, diagnosis.join.reached, logged
