"""The loop: the one thread that owns the evidence, the incidents and what each sink was sent."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace

from nodeprobe import sources
from nodeprobe.alerts.delivery import DeliveryContext
from nodeprobe.alerts.incidents import Tracker
from nodeprobe.alerts.joined import JoinWatch
from nodeprobe.alerts.pending import DELIVERY_FAILING
from nodeprobe.config import Config
from nodeprobe.daemon import footprint, log_messages
from nodeprobe.daemon.dispatch import Dispatcher
from nodeprobe.daemon.history_writer import HistoryWriter
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.log import DaemonLog, Priority
from nodeprobe.daemon.observer import Observer
from nodeprobe.daemon.reloading import source_settings
from nodeprobe.daemon.signals import Signals
from nodeprobe.daemon.state_writer import StateWriter
from nodeprobe.daemon.status_snapshot import view
from nodeprobe.daemon.supervisor import Supervisor
from nodeprobe.daemon.systemd import SystemdNotifier
from nodeprobe.diagnosis import remembered
from nodeprobe.errors import UserError
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.finding import Finding
from nodeprobe.model.notice import NodeIdentity
from nodeprobe.model.observations import Moment
from nodeprobe.model.remembered import RememberedLog
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.state import identity_file, mutes, state_file
from nodeprobe.state.folder import Claim
from nodeprobe.state.stamp import WriteStamp, clock, stamp

Load = Callable[[], tuple[Config, Rulebook]]
_TRIM_EVERY = 2.0
_MUTE_CHECK = 2.0
_REREAD = 0.1  # the longest that the journal waits for the settings to be read again
_STOP_WAIT = 0.6  # for answers that are on their way, and again for the last writes


class Daemon:
    def __init__(
        self,
        config: Config,
        rulebook: Rulebook,
        claim: Claim,
        log: DaemonLog,
        inbox: Inbox,
        supervisor: Supervisor,
    ) -> None:
        self._folder, self._log, self._inbox = claim.folder, log, inbox
        self._supervisor = supervisor
        self._machine = sources.machine_identity(config)
        self._started = self._trim_at = clock().mono
        self._announced = False
        self._reload_problem = ""
        self._systemd = SystemdNotifier(os.environ)
        loaded, message = state_file.load(claim.folder, stamp(self._machine))
        if message:
            log.write("state_discarded", message, Priority.WARNING)
        self._observer = Observer(
            config, rulebook, inbox, log, supervisor, loaded.source_components
        )
        self._observer.node.clone = identity_file.remember(claim.folder, sources.identity(config))
        self._observer.carry_over(loaded.logs, loaded.stalled_before)
        self._source_settings = source_settings(config)
        self._tracker = Tracker(_new_id, {each.id: each for each in loaded.incidents})
        self._join_watch = JoinWatch(_new_id, loaded.joined)
        self._writer = StateWriter(claim, inbox, log, supervisor.failed)
        self._history = HistoryWriter(
            claim.folder, stamp(self._machine), inbox, log, supervisor.failed
        )
        self._dispatcher = Dispatcher(inbox, log, supervisor, loaded.sinks)
        self._dispatcher.configure(config, self._tracker.incidents, self._join_watch.joined)

    @property
    def _config(self) -> Config:
        return self._observer.node.config

    def run(self, signals: Signals, load: Load) -> None:
        self._observer.start()
        wake = self._step()
        self._writer.state_worker.wait(_STOP_WAIT)  # so that `status` works once this is ready
        self._systemd.ready()
        while not signals.stop:
            next_feed = self._systemd.feed(time.monotonic())
            answered = self._inbox.serve(min(wake, next_feed, self._observer.diagnosis_due))
            if reloading := signals.take_reload():
                self._reload(load)
            if signals.take_retest():
                self._observer.retest(time.monotonic())
            if answered or reloading or time.monotonic() >= min(wake, self._observer.diagnosis_due):
                wake = self._step()
        self._stop()

    def _step(self) -> float:
        """Returns when the next is due, if nothing happens first."""
        here = stamp(self._machine)
        now, node = Moment(here.mono, here.wall), sources.host_name(self._config)
        self._observer.node.joined_before = self._join_watch.joined is not None
        wakes = [
            self._supervisor.step(now.mono, self._log.report_failure),
            self._observer.step(now, node),
        ]
        self._announce_start()
        diagnosis = self._diagnosis(now.mono)
        wakes.append(self._track(diagnosis, now))
        join = diagnosis.join if self._observer.warm_up.done else None
        wakes.append(
            self._history.update(here, self._tracker.incidents, join, self._join_watch.joined)
        )

        incidents, config = self._tracker.incidents, self._config
        muted = mutes.remaining(self._folder, here) if incidents and config.webhooks else {}
        observer = self._observer
        rereading = observer.rereading_since
        probing = observer.schedule.busy or observer.warm_up.caught_up is None or bool(rereading)
        hold_until = rereading + _REREAD if rereading else -math.inf
        identity = sources.node_identity(config, observer.node.host, self._machine)
        batches = self._dispatcher.take(
            DeliveryContext(
                incidents,
                node,
                now.mono,
                config.settle,
                config.chat_messages_per_hour,
                muted,
                probing,
                hold_until,
                diagnosis.join,
                self._join_watch.joined,
                identity,
            )
        )
        needed = self._dispatcher.needed(incidents)
        self._tracker.forget(now, needed)
        wakes += [self._dispatcher.wake(), self._writer.save(self._saved_state(here))]
        if muted and needed:
            wakes.append(now.mono + _MUTE_CHECK)
        wakes.append(self._show(diagnosis, here, node, identity))
        if now.mono >= self._trim_at and not self._dispatcher.in_flight:
            self._trim_at = now.mono + _TRIM_EVERY
            footprint.give_back_memory()
        for sink, batch in batches:
            self._dispatcher.send(sink, batch, self._writer.state_worker.wait)
        return min(wakes)

    def _diagnosis(self, now: float) -> Diagnosis:
        """With what is not in the evidence: the daemon's own doubts, and one finding."""
        diagnosis = self._observer.node.diagnosis
        diagnosis = replace(diagnosis, doubts=(*diagnosis.doubts, *self._observer.doubts(now)))
        failing = self._dispatcher.failing_finding()
        if failing is None or failing.id in self._config.disable:
            return replace(diagnosis, recovered=diagnosis.recovered | {DELIVERY_FAILING})
        return replace(diagnosis, findings=(*diagnosis.findings, failing))

    def _track(self, diagnosis: Diagnosis, now: Moment) -> float:
        config, tracker, warm_up = self._config, self._tracker, self._observer.warm_up
        ended = [each.key for each in tracker.incidents.values() if each.resolved]
        incomplete = warm_up.incomplete(
            (finding.key for finding in diagnosis.findings), ended, now.mono
        )
        before = self._revisions()
        tracker.update(
            diagnosis,
            now,
            settle=config.settle,
            disabled=config.disable,
            incomplete=incomplete,
            has_joined=self._join_watch.joined is not None,
        )
        if warm_up.done:
            self._join_watch.update(diagnosis.join, now, config.grace)
        if self._revisions() - before:
            self._observer.reread(now.mono)
        return tracker.next_change(now, config.settle)

    def _revisions(self) -> set[tuple[str, int]]:
        live = self._tracker.unresolved().values()
        return {(each.id, each.revision) for each in live if each.finding.is_fault}

    def _open_faults(self) -> list[Finding]:
        return [e.finding for e in self._tracker.unresolved().values() if e.finding.is_fault]

    def _announce_start(self) -> None:
        observer = self._observer
        if not self._announced and observer.warm_up.caught_up is not None:
            self._announced = True
            idle = not observer.schedule.planned and not self._config.logs
            log_messages.on_start(self._log, observer.node, self._open_faults(), idle)

    def _saved_state(self, here: WriteStamp) -> state_file.SavedState:
        incidents = tuple(self._tracker.incidents.values())
        return state_file.SavedState(
            here,
            incidents,
            self._dispatcher.sink_states,
            self._observer.source_components,
            self._join_watch.joined,
            self._evidence(),
            self._observer.stalled_before,
        )

    def _evidence(self) -> tuple[RememberedLog, ...]:
        """What the open incidents rest on."""
        live = self._tracker.unresolved().values()
        findings = [finding for each in live for finding in (each.finding, *each.symptoms)]
        return tuple(remembered.behind(findings, self._observer.remembered))

    def _show(
        self, diagnosis: Diagnosis, here: WriteStamp, node: str, identity: NodeIdentity
    ) -> float:
        unwritten = (*self._writer.problems.values(), self._history.problem)
        problems = filter(None, (self._reload_problem, *unwritten, *self._supervisor.problems))
        snapshot = view(
            here,
            node,
            self._started,
            self._observer,
            diagnosis,
            self._tracker,
            self._dispatcher.webhooks,
            tuple(problems),
        )
        self._systemd.describe(log_messages.headline(snapshot))
        return self._writer.show(snapshot, self._observer.node.runs, self._config, identity)

    def _reload(self, load: Load) -> None:
        self._systemd.reloading()
        try:
            self._apply(*load())
        except UserError as error:
            message = f"Could not reload, so the old settings stay in force: {error}"
            self._reload_problem = self._log.clean(message)
            self._log.write("reload_failed", message, Priority.ERROR)
        except Exception as error:
            self._supervisor.failed("reload", error)
        else:
            self._reload_problem = ""
            self._log.write("reloaded", "Reloaded the configuration and rules.")
        self._systemd.ready()

    def _apply(self, config: Config, rulebook: Rulebook) -> None:
        old = self._observer
        moved = config.state_dir != old.node.config.state_dir
        config = replace(config, state_dir=old.node.config.state_dir)
        if (new_settings := source_settings(config)) == self._source_settings:
            old.reconfigure(config)
        else:
            evidence = self._evidence()
            self._observer = Observer(
                config, rulebook, self._inbox, self._log, self._supervisor, old.source_components
            )
            self._observer.node.clone = old.node.clone
            self._observer.carry_over(evidence, old.stalled_before)
            self._source_settings = new_settings
            old.stop()
            self._observer.start()
        self._dispatcher.configure(config, self._tracker.incidents, self._join_watch.joined)
        if moved:
            self._log.write("restart_needed", "A new state_dir takes a restart.", Priority.WARNING)

    def _stop(self) -> None:
        self._systemd.stopping()
        end = time.monotonic() + _STOP_WAIT
        self._observer.stop()
        self._dispatcher.stopping = True
        while self._dispatcher.in_flight and time.monotonic() < end:
            self._inbox.serve(end)
        self._writer.save(self._saved_state(stamp(self._machine)), force=True)
        self._history.flush()
        self._log.write("stopped", "Stopped.")
        end = time.monotonic() + _STOP_WAIT
        for worker in (*self._writer.finish(), self._history.worker, *self._log.workers.values()):
            worker.wait(max(0.0, end - time.monotonic()))


def _new_id() -> str:
    return os.urandom(10).hex()
