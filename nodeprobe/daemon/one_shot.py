"""One look at the node, for `check` and `bundle`: each source once, then one round of checks."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from nodeprobe import sources
from nodeprobe.checks import planning
from nodeprobe.daemon.check_runner import CheckRunner
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.source_readers import SourceReaders
from nodeprobe.diagnosis.diagnose import diagnose
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.component_state import ComponentState
from nodeprobe.model.config import Config
from nodeprobe.model.observations import Observation, Reach, SourceStatus
from nodeprobe.node.node import Node
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.state import identity_file
from nodeprobe.state.stamp import clock

LIMIT = 28.0  # of the 30 s promised; the rest is for starting and printing
_SOURCES_SHARE = 0.25  # a hung source must leave the probes time for their experiments
_MAX_SOURCES_SHARE = 0.6
_STARVED = 10.0  # beyond this slowness nothing would be read in 30 s, so the limit itself grows
_MAX_STRETCH = 4.0
_TICK = 0.25


def diagnose_once(
    config: Config,
    rulebook: Rulebook,
    caller: ComponentState,
    *,
    preflight: bool = False,
    progress: Callable[[str], None] = lambda _doing: None,
    observe: Callable[[Observation], None] = lambda _observation: None,
    limit: float = LIMIT,
    slowness: float = 1.0,
    runs: Collection[CheckRun] | None = None,
) -> Node:
    """Returns the node, with its diagnosis. `observe` sees everything, unredacted.

    `slowness` says how many times longer than usual this machine takes over its work.
    Any `runs` stand in for the round of checks.
    """
    began, inbox = time.monotonic(), Inbox()
    limit *= min(max(1.0, slowness / _STARVED), _MAX_STRETCH)
    reading_limit = limit * min(_SOURCES_SHARE * max(1.0, slowness), _MAX_SOURCES_SHARE)

    def add(observation: Observation) -> None:
        observe(observation)
        node.add(observation, clock())

    # A source that fails says so in its status, and is not tried again.
    readers = SourceReaders(config, inbox, add, failed=lambda *_: None, follow=False)
    node = Node(rulebook, config, caller, files=readers.host_files, preflight=preflight)
    node.clone = identity_file.clone(config.state_dir, sources.identity(config))
    readers.start()
    try:
        _wait_for(readers.reading, "reading", began + reading_limit, inbox, progress)
    finally:
        readers.stop()
    for name in readers.reading:
        why = f"no answer within {reading_limit:.0f} s"
        node.add(SourceStatus(name, Reach.UNREADABLE, why), clock())
    node.lost.clear()  # one look cannot lose a source

    node.diagnosis = diagnose(node, clock())  # what the logs show decides which checks apply
    if runs is None:
        run_checks(node, began + limit - time.monotonic(), progress, observe)
    for run in runs or ():
        node.add(run, clock())

    diagnosis = diagnose(node, clock())
    untested = map(node.safe, caller.unread)
    node.diagnosis = replace(diagnosis, untested=(*diagnosis.untested, *untested))
    return node


def run_checks(
    node: Node,
    seconds: float = LIMIT,
    progress: Callable[[str], None] = lambda _doing: None,
    observe: Callable[[Observation], None] = lambda _observation: None,
) -> None:
    """Runs one round of the checks that apply, and adds their results to the node."""
    deadline, inbox = time.monotonic() + seconds, Inbox()

    def add(observation: Observation) -> None:
        observe(observation)
        node.add(observation, clock())

    runner = CheckRunner(inbox, add, crashed=lambda _check, _error: None)
    for job in planning.plan(node):
        runner.start(job, time.monotonic())
    _wait_for(runner.running, "testing", deadline, inbox, progress)
    for key in runner.running:
        runner.give_up(key, time.monotonic())


def _wait_for(
    pending: Collection[object],
    doing: str,
    deadline: float,
    inbox: Inbox,
    progress: Callable[[str], None],
) -> None:
    while pending and (now := time.monotonic()) < deadline:
        progress(f"{doing} {', '.join(map(str, pending))}")
        inbox.serve(min(deadline, now + _TICK))
