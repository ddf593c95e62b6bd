"""All that is known of one machine, in bounded space and with secrets removed."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait
from nodeprobe.formats.lines import has_cut_line
from nodeprobe.logs.ingest import Logs
from nodeprobe.model.check_run import CheckKey, CheckRun
from nodeprobe.model.component_state import NO_COMPONENT, ComponentState, RunState, ServiceName
from nodeprobe.model.config import Config
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.files import Files
from nodeprobe.model.host import Clone, Host
from nodeprobe.model.observations import Lines, Moment, Observation, Reach, RunEvent, SourceStatus
from nodeprobe.model.result import Result
from nodeprobe.model.snapshot import Snapshot
from nodeprobe.node.check_history import CheckHistory
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.text.redact import Secrets, printable

_DEFAULTS = Config()
_NO_CALLER = ComponentState(NO_COMPONENT, "", RunState.RUNNING, env={})


class Node:
    def __init__(
        self,
        rulebook: Rulebook,
        config: Config = _DEFAULTS,
        caller: ComponentState = _NO_CALLER,
        *,
        files: Files | None = None,
        preflight: bool = False,
    ) -> None:
        self.rulebook, self.config = rulebook, config
        self.caller = caller  # whose route is taken to a configured server that no component uses
        self.files = files  # the host's; None for saved logs
        self.preflight = preflight  # the caller tests the server too
        self.secrets = Secrets((*config.secrets, *caller.secrets))
        self.logs = Logs(rulebook, self.secrets)
        self.states: dict[str, ComponentState] = {}
        self.host: Host | None = None
        self.sources: dict[str, SourceStatus] = {}
        self.checks: dict[CheckKey, CheckHistory] = {}
        self.discontinued: list[CheckRun] = []  # the last runs of probes that no longer apply
        self.diagnosis = Diagnosis(has_evidence=False)  # the last, on which the next builds
        self.lost: dict[str, float] = {}  # sources that were readable, and since when they are not
        self.source_components: dict[str, tuple[str, ...]] = {}  # of each readable source
        self.cut_lines: set[str] = set()  # the components that logged a line over the limit
        self.down_since: dict[str, float] = {}  # of the components that were seen to stop
        self.clone: Clone | None = None  # by the saved state
        self.joined_before = False  # by the daemon's saved state
        self.restored_at = 0.0  # monotonic: when the saved evidence was put back
        self.restored: frozenset[str] = frozenset()  # the components that it was about
        self.is_whole_collection = False  # saved logs that were gathered, and not chosen
        self.snapshot: Snapshot | None = None  # of a log collector's archive
        self._reported: dict[str, dict[str, ComponentState]] = {}  # by component, then by source

    @property
    def name(self) -> str:
        """Empty for saved logs."""
        return self.safe(self.host.name) if self.host else ""

    @property
    def components(self) -> list[ComponentState]:
        """Those that run, or should. Templates have a runtime too, so that does not count."""
        return [each for each in self.live_states if not has_trait(each.component, Trait.RUNTIME)]

    @property
    def runtimes(self) -> list[ComponentState]:
        return self.components_with(Trait.RUNTIME)

    def components_with(self, traits: Trait) -> list[ComponentState]:
        return [each for each in self.live_states if has_trait(each.component, traits)]

    @property
    def live_states(self) -> list[ComponentState]:
        """Of the components that were not stopped on purpose, runtimes included."""
        return [each for each in self.states.values() if each.run_state is not RunState.STOPPED]

    @property
    def kubelet(self) -> ComponentState | None:
        """The component that is, or has built in, a kubelet with a cluster."""
        return next((each for each in self.live_states if each.kubelet), None)

    @property
    def runs(self) -> list[CheckRun]:
        """The last of each check."""
        return [history.last for history in self.checks.values()]

    def add(self, observation: Observation, now: Moment) -> bool:
        """Stores it. Returns whether the diagnosis may have changed by more than a count."""
        match observation:
            case Lines():
                if has_cut_line(observation.texts):
                    self.cut_lines.add(observation.component)
                return self.logs.add_live(observation, now)
            case RunEvent():
                self.logs.add_event(observation, now)
            case ComponentState():
                self._add_state(observation, now)
                self.logs.add_state(self.states[observation.component], now)
            case Host():
                self._learn(observation.secrets)
                self.host = replace(observation, clone=self.clone or observation.clone)
            case SourceStatus():
                self._add_status(observation, now)
            case CheckRun():
                self._add_run(observation)
        return True

    def keep_checks(self, keys: Collection[CheckKey]) -> None:
        """Drops the others. One that ends with no successor has not shown its warnings fixed."""
        planned = {key.probe for key in keys}
        self.discontinued = [run for run in self.discontinued if run.key.probe not in planned]
        self.discontinued += [
            history.standing
            for key, history in self.checks.items()
            if key.endpoint and key.probe not in planned
        ]
        self.checks = {key: history for key, history in self.checks.items() if key in keys}

    def _learn(self, secrets: Collection[str]) -> None:
        if secrets:
            self.secrets.add(secrets)
            self.logs.matcher.forget()

    def _add_state(self, state: ComponentState, now: Moment) -> None:
        self._learn(state.secrets)
        before = self.states.get(state.component)
        reported = self._reported.setdefault(state.component, {})
        reported[state.source] = replace(
            state,
            faults=tuple(map(self._safe_result, state.faults)),
            unread=self._safe_all(state.unread),
        )
        self.states[state.component] = max(reported.values(), key=ComponentState.rank)
        self.states = dict(sorted(self.states.items()))
        if self.states[state.component].run_state is RunState.RUNNING:
            self.down_since.pop(state.component, None)
        elif before and before.run_state is RunState.RUNNING:
            self.down_since[state.component] = now.mono

    def _add_status(self, status: SourceStatus, now: Moment) -> None:
        name = status.source
        self.sources[name] = replace(status, detail=self.safe(status.detail))
        if status.reach is Reach.UNREADABLE:
            if name in self.source_components:
                self.lost.setdefault(name, now.mono)
            return
        self.lost.pop(name, None)
        if status.reach is Reach.WATCHING:
            self.source_components[name] = status.components
        else:
            self.source_components.pop(name, None)

    def _add_run(self, run: CheckRun) -> None:
        if run.key not in self.checks:
            self.checks[run.key] = CheckHistory(run.key, self.rulebook.rules)
            self.checks = dict(sorted(self.checks.items(), key=lambda item: _place(item[0])))
        self.checks[run.key].add(replace(run, results=tuple(map(self._safe_result, run.results))))

    def safe(self, text: str) -> str:
        return printable(self.secrets.redact(text))

    def _safe_all(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.safe, texts))

    def _safe_result(self, result: Result) -> Result:
        steps = tuple(replace(step, detail=self.safe(step.detail)) for step in result.trace.steps)
        return replace(
            result,
            summary=self.safe(result.summary),
            evidence=self._safe_all(result.evidence),
            next=tuple("\n".join(self._safe_all(step.split("\n"))) for step in result.next),
            trace=result.trace._replace(steps=steps),
        )


def _place(key: CheckKey) -> tuple[int, CheckKey]:
    """Checks are kept in the order in which a join needs their servers, not as they arrive."""
    services: list[str] = list(ServiceName)
    return services.index(key.probe) if key.probe in services else len(services), key
