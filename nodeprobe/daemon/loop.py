"""The loop: the one thread that owns the evidence, the incidents and what each sink has heard."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace

from nodeprobe import sources
from nodeprobe.config import Config
from nodeprobe.core.errors import UserError
from nodeprobe.core.model import Diagnosis, Finding, Moment
from nodeprobe.core.notices.delivery import Situation
from nodeprobe.core.notices.owed import DELIVERY_FAILING
from nodeprobe.core.notices.track import Tracker
from nodeprobe.core.rulebook.rules import Rulebook
from nodeprobe.daemon import footprint, remarks
from nodeprobe.daemon.dispatch import Dispatcher
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.keeper import Keeper
from nodeprobe.daemon.observer import Observer
from nodeprobe.daemon.reloading import footing
from nodeprobe.daemon.signals import Signals
from nodeprobe.daemon.systemd import Supervisor
from nodeprobe.daemon.view import view
from nodeprobe.daemon.voice import Priority, Voice
from nodeprobe.state import memory, mutes
from nodeprobe.state.folder import Claim
from nodeprobe.state.stamp import Stamp, clock, stamp

Load = Callable[[], tuple[Config, Rulebook]]
_TRIM_EVERY = 2.0
_MUTE_CHECK = 2.0
_REREAD = 0.1  # the longest that the journal waits for the settings to be read again
_FAREWELL = 0.6  # for answers that are on their way, and again for the last writes


class Daemon:
    def __init__(
        self, config: Config, rulebook: Rulebook, claim: Claim, voice: Voice, inbox: Inbox
    ) -> None:
        self._folder, self._voice, self._inbox = claim.folder, voice, inbox
        self._machine = sources.machine_identity(config)
        self._started = self._trim_at = clock().mono
        self._announced = False
        self._reload_problem = ""
        self._supervisor = Supervisor(os.environ)
        recalled, remark = memory.recall(claim.folder, stamp(self._machine))
        if remark:
            voice.say("state_discarded", remark, Priority.WARNING)
        self._observer = Observer(config, rulebook, inbox, voice, recalled.carried)
        self._footing = footing(config)
        self._tracker = Tracker(_new_id, {each.id: each for each in recalled.incidents})
        self._keeper = Keeper(claim, inbox, voice)
        self._dispatcher = Dispatcher(inbox, voice, recalled.sinks)
        self._dispatcher.configure(config, self._tracker.incidents)

    @property
    def _config(self) -> Config:
        return self._observer.config

    def run(self, signals: Signals, load: Load) -> None:
        self._observer.start()
        wake = self._step()
        self._keeper.state_worker.wait(_FAREWELL)  # so that `status` works once this is ready
        self._supervisor.ready()
        while not signals.stop:
            answered = self._inbox.serve(min(wake, self._observer.diagnosis_due))
            if reloading := signals.take_reload():
                self._reload(load)
            if answered or reloading or time.monotonic() >= min(wake, self._observer.diagnosis_due):
                wake = self._step()
        self._stop()

    def _step(self) -> float:
        """Returns when the next is due, if nothing happens first."""
        here = stamp(self._machine)
        now, node = Moment(here.mono, here.wall), sources.host_name(self._config)
        wakes = [self._supervisor.feed(now.mono), self._observer.step(now, node)]
        self._announce_start()
        diagnosis = self._diagnosis()
        wakes.append(self._track(diagnosis, now))

        incidents, config = self._tracker.incidents, self._config
        muted = mutes.remaining(self._folder, here) if incidents and config.webhooks else {}
        observer = self._observer
        rereading = observer.rereading_since
        probing = observer.prober.busy or observer.warm_up.caught_up is None or bool(rereading)
        hold_until = rereading + _REREAD if rereading else -math.inf
        batches = self._dispatcher.take(
            Situation(
                incidents,
                node,
                now.mono,
                config.settle,
                config.chat_messages_per_hour,
                muted,
                probing,
                hold_until,
            )
        )
        needed = self._dispatcher.needed(incidents)
        self._tracker.forget(now, needed)
        wakes += [self._dispatcher.wake(), self._keeper.save(self._memory(here))]
        if muted and needed:
            wakes.append(now.mono + _MUTE_CHECK)
        wakes.append(self._show(diagnosis, here, node))
        if now.mono >= self._trim_at and not self._dispatcher.in_flight:
            self._trim_at = now.mono + _TRIM_EVERY
            footprint.give_back_memory()
        for sink, batch in batches:
            self._dispatcher.send(sink, batch, self._keeper.state_worker.wait)
        return min(wakes)

    def _diagnosis(self) -> Diagnosis:
        """With the one finding that is not in the evidence."""
        diagnosis = self._observer.diagnosis
        trouble = self._dispatcher.trouble()
        if trouble is None or trouble.id in self._config.disable:
            return replace(diagnosis, recovered=diagnosis.recovered | {DELIVERY_FAILING})
        return replace(diagnosis, findings=(*diagnosis.findings, trouble))

    def _track(self, diagnosis: Diagnosis, now: Moment) -> float:
        config, tracker, warm_up = self._config, self._tracker, self._observer.warm_up
        ended = [each.key for each in tracker.incidents.values() if each.resolved]
        doubt = warm_up.doubt((finding.key for finding in diagnosis.findings), ended, now.mono)
        before = self._revisions()
        tracker.update(diagnosis, now, settle=config.settle, disabled=config.disable, doubt=doubt)
        if self._revisions() - before:
            self._observer.reread(now.mono)
        self._supervisor.describe(remarks.headline(self._open_faults()))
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
            idle = not observer.prober.planned and not self._config.logs
            remarks.on_start(self._voice, observer.evidence, self._open_faults(), idle)

    def _memory(self, here: Stamp) -> memory.Memory:
        incidents = tuple(self._tracker.incidents.values())
        return memory.Memory(here, incidents, self._dispatcher.records, self._observer.carried)

    def _show(self, diagnosis: Diagnosis, here: Stamp, node: str) -> float:
        problems = filter(None, (self._reload_problem, *self._keeper.problems.values()))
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
        return self._keeper.show(snapshot, self._observer.evidence.outcomes, self._config.textfile)

    def _reload(self, load: Load) -> None:
        self._supervisor.reloading()
        try:
            self._take_up(*load())
        except UserError as error:
            message = f"Could not reload, so the old settings stay in force: {error}"
            self._reload_problem = self._voice.clean(message)
            self._voice.say("reload_failed", message, Priority.ERROR)
        except Exception as error:
            self._voice.report_bug("reload", error)
        else:
            self._reload_problem = ""
            self._voice.say("reloaded", "Reloaded the configuration and rules.")
        self._supervisor.ready()

    def _take_up(self, config: Config, rulebook: Rulebook) -> None:
        old = self._observer
        moved = config.state_dir != old.config.state_dir
        config = replace(config, state_dir=old.config.state_dir)
        if (new_footing := footing(config)) == self._footing:
            old.retune(config)
        else:
            self._observer = Observer(config, rulebook, self._inbox, self._voice, old.carried)
            self._footing = new_footing
            old.stop()
            self._observer.start()
        self._dispatcher.configure(config, self._tracker.incidents)
        if moved:
            self._voice.say("restart_needed", "A new state_dir takes a restart.", Priority.WARNING)

    def _stop(self) -> None:
        self._supervisor.stopping()
        end = time.monotonic() + _FAREWELL
        self._observer.stop()
        while self._dispatcher.in_flight and time.monotonic() < end:
            self._inbox.serve(end)
        self._keeper.save(self._memory(stamp(self._machine)), force=True)
        self._voice.say("stopped", "Stopped.")
        end = time.monotonic() + _FAREWELL
        for worker in (self._keeper.state_worker, *self._voice.workers.values()):
            worker.wait(max(0.0, end - time.monotonic()))


def _new_id() -> str:
    return os.urandom(10).hex()
