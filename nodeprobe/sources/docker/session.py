"""One connection to the engine: lists its containers, then follows its events."""

import threading
from typing import Any

from nodeprobe.components.rancher import AGENT, NODE_AGENT
from nodeprobe.formats.documents import table_at, text_at, texts_at
from nodeprobe.model.observations import Reach
from nodeprobe.sources import containers
from nodeprobe.sources.docker import events
from nodeprobe.sources.docker.engine import Engine
from nodeprobe.sources.docker.follower import Follower
from nodeprobe.sources.docker.inspection import SOURCE
from nodeprobe.sources.docker.stalls import Stalled, StallTimes
from nodeprobe.sources.pacing import Backoff
from nodeprobe.sources.watch import Watch


class Session:
    def __init__(self, watch: Watch, engine: Engine, followers: dict[str, Follower]) -> None:
        self.established = False
        self._watch = watch
        self._engine = engine
        self._followers = followers
        self._workers: dict[str, tuple[threading.Thread, threading.Event]] = {}
        self._lock = threading.RLock()
        self._failure: Exception | None = None

    def run(self) -> None:
        """Returns after one pass if not following; else runs until it raises OSError."""
        if not self._watch.follow:
            self._sync_containers()
            return
        try:
            times = StallTimes.within(self._watch.period)
            # Subscribed to before the listing, so that no event is missed.
            for event in events.follow(self._engine, times, subscribed=self._sync_containers):
                self._on_event(event)
        except OSError as error:
            raise self._failure or error from None
        finally:
            self._engine.close()
            with self._lock:
                workers = list(self._workers.values())
            for thread, wakeup in workers:
                wakeup.set()
                thread.join()

    def _sync_containers(self) -> None:
        listed = self._engine.containers()
        for container in self._followers.keys() - {text_at(entry, "Id") for entry in listed}:
            self._followers.pop(container).forget()
        for container, component in _containers_to_read(listed).items():
            self._followers.setdefault(container, Follower(self._watch, container, component))
        followers = [one for one in self._followers.values() if one.refresh(self._engine)]
        self._catch_up(followers)
        self.established = True
        self._report()
        for follower in followers if self._watch.follow else ():
            if follower.is_running:
                self._wake(follower)

    def _catch_up(self, followers: list[Follower]) -> None:
        """Raises if a log has stalled, but only after the others have been read."""
        stall = None
        for follower in followers:
            try:
                follower.catch_up(self._engine)
                follower.check_stall_is_over(self._engine)
            except (Stalled, TimeoutError) as error:
                if not self._watch.follow:
                    raise
                stall = error
        if stall:
            raise stall

    def _report(self) -> None:
        with self._lock:
            components = [follower.component for follower in self._followers.values()]
            self._watch.status(SOURCE, Reach.WATCHING, components=components)

    def _on_event(self, event: Any) -> None:
        container, attributes = (
            text_at(event, "Actor", "ID"),
            table_at(event, "Actor", "Attributes"),
        )
        with self._lock:
            if container not in self._followers and text_at(event, "Action") == "start":
                name, image = text_at(attributes, "name"), text_at(attributes, "image")
                if component := containers.of_container(name, image, attributes):
                    self._followers[container] = Follower(self._watch, container, component)
                    self._report()
            if container in self._followers:
                self._wake(self._followers[container])
            else:
                for follower in list(self._followers.values()):
                    if follower.sandbox == container:
                        self._wake(follower)

    def _wake(self, follower: Follower) -> None:
        with self._lock:
            if follower.container not in self._workers:
                wakeup = threading.Event()
                thread = threading.Thread(
                    target=self._run_worker,
                    args=(follower, wakeup),
                    name=follower.component,
                    daemon=True,
                )
                thread.start()
                self._workers[follower.container] = (thread, wakeup)
            self._workers[follower.container][1].set()

    def _run_worker(self, follower: Follower, wakeup: threading.Event) -> None:
        """Runs a container's thread, which exits when the container is no longer running."""
        try:
            while True:
                with self._lock:
                    if not wakeup.is_set() or self._engine.closed.is_set():
                        del self._workers[follower.container]
                        return
                    wakeup.clear()
                if not self._follow_until_stopped(follower, wakeup):
                    self._remove(follower)
        except Exception as error:  # the session's thread raises it again
            if not self._engine.closed.is_set():
                self._failure = error
                self._engine.close()

    def _follow_until_stopped(self, follower: Follower, wakeup: threading.Event) -> bool:
        """Follows the container until it stops. Returns False if it has been removed."""
        backoff = Backoff(max_delay=self._watch.period)
        followed = None
        while not self._engine.closed.is_set():
            wakeup.clear()
            if not follower.refresh(self._engine):
                return False
            self._remove_replaced(follower)
            if follower.has_unread_backlog:
                follower.catch_up(self._engine)
            if not follower.is_running:
                follower.finish(self._engine)
                break
            if follower.launch == followed and wakeup.wait(backoff.next()):
                continue  # its log had ended, or is unreadable, while it still ran
            followed = follower.launch
            follower.follow(self._engine, outdated=wakeup.is_set)
        return True

    def _remove_replaced(self, successor: Follower) -> None:
        """Drops earlier failed containers, so that none counts again if this one is removed."""
        with self._lock:
            for follower in list(self._followers.values()):
                if follower.container not in self._workers and follower.is_replaced_by(successor):
                    self._remove(follower)

    def _remove(self, follower: Follower) -> None:
        with self._lock:
            if self._followers.pop(follower.container, None):
                follower.forget()
                self._report()


def _containers_to_read(listed: list[dict[str, Any]]) -> dict[str, str]:
    """Returns the running containers and the latest unreplaced exited ones, oldest first."""
    chosen: dict[str, str] = {}
    newer: dict[str, list[Any]] = {}  # by component: the pod of each, or None
    for entry in listed:  # the engine lists the newest first
        name = min(texts_at(entry, "Names"), key=len, default="").lstrip("/")
        labels = table_at(entry, "Labels")
        component = containers.of_container(name, text_at(entry, "Image"), labels)
        if component and (status := text_at(entry, "State")) != "created":
            pod = containers.pod_names(name, labels)
            others = newer.setdefault(component, [])
            # A pod's previous attempt shows why it restarted.
            latest = not others or (pod and others == [pod])
            registered = component == AGENT.name and NODE_AGENT.name in newer
            if status in ("running", "restarting") or (latest and not registered):
                chosen[text_at(entry, "Id")] = component
            others.append(pod)
    return dict(reversed(chosen.items()))
