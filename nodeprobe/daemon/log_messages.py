"""The daemon's own log messages about its sources and components."""

import os
from collections.abc import Collection

from nodeprobe import __version__
from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait
from nodeprobe.daemon.log import DaemonLog, Priority, listed
from nodeprobe.model.component_state import ComponentState
from nodeprobe.model.finding import Finding, Severity
from nodeprobe.model.observations import Reach, SourceStatus
from nodeprobe.node.node import Node
from nodeprobe.state.records import StatusRecord


def on_start(log: DaemonLog, node: Node, still_open: Collection[Finding], idle: bool) -> None:
    watched = [name for name, each in node.sources.items() if each.reach is Reach.WATCHING]
    components = sorted(node.states)
    message = f"nodeprobe {__version__} is watching {listed(components) or 'this node'}."
    if still_open:
        message += f" Still open: {listed(f.id for f in still_open)}. See 'nodeprobe status'."
    log.write("started", message, version=__version__, sources=watched, components=components)
    if os.geteuid():
        log.write(
            "not_root",
            "Not running as root, so components' settings, most logs and pods' networks may be "
            "out of reach. 'nodeprobe status' lists what could not be read.",
            Priority.WARNING,
        )
    if idle and all(has_trait(name, Trait.RUNTIME) for name in components):
        log.write(
            "idle",
            "No Rancher or Kubernetes component is on this node yet. "
            "Nothing is probed until one appears.",
        )


def on_component(log: DaemonLog, state: ComponentState, is_new: bool) -> None:
    name = state.component
    if is_new:
        log.write_once("component_found", f"Now watching {name}.", component=name)
    for what in state.unread:
        log.write_once("unread", f"{name}: could not read {what}", component=name)


def on_source(log: DaemonLog, status: SourceStatus, before: SourceStatus | None) -> None:
    name, was_lost = status.source, before is not None and before.reach is Reach.UNREADABLE
    if status.reach is Reach.UNREADABLE and not was_lost:
        message = f"Cannot read {name}: {status.detail}"
        log.write("source_unreadable", message, Priority.WARNING, source=log.clean(name))
    elif status.reach is Reach.WATCHING and was_lost:
        log.write("source_readable", f"Reading {name} again.", source=log.clean(name))


def headline(view: StatusRecord) -> str:
    """For `systemctl status`."""
    roots = [
        (each.finding.id, each.recovery)
        for each in view.findings
        if each.finding.severity is not Severity.INFO and not each.finding.cause
    ]
    if view.recovering:
        return f"Recovering: {listed(name for name, _ in roots)}"
    if roots and all(recovery and recovery.needs_restart for _, recovery in roots):
        return f"Open: {listed(name for name, _ in roots)}; fixed, but a restart is needed"
    waiting = f" The join waits for {view.join.next}." if view.join.next else ""
    names = listed(name for name, _ in roots)
    if not roots and view.doubts:
        return f"Cannot tell: {view.doubts[0]}"
    return f"Open: {names}" if roots else f"Watching; no fault is open.{waiting}"
