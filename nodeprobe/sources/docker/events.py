"""The engine's events about containers."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from nodeprobe.formats.documents import from_json
from nodeprobe.formats.frames import BrokenStream
from nodeprobe.formats.lines import LineBuffer
from nodeprobe.sources.docker.engine import Engine
from nodeprobe.sources.docker.stalls import Stalled, StallTimes

_FILTERS = json.dumps({"type": ["container"], "event": ["start", "die", "destroy"]})
_ENGINE_MEMORY = 256  # past events
_OVERLAP_SECONDS = 0.5
_TRIAL_SECONDS = 0.05


def follow(engine: Engine, times: StallTimes, subscribed: Callable[[], object]) -> Iterator[Any]:
    """Calls `subscribed`, and yields each event from then on. Ends only by raising OSError.

    Each request asks the engine to end it soon, so one that does not end has stalled.
    """
    for _ in _lines(engine, time.time(), times._replace(silence=_TRIAL_SECONDS), bool):
        pass
    seen: deque[int] = deque(maxlen=_ENGINE_MEMORY)
    since = time.time()
    while True:
        began, next_since = time.monotonic(), time.time() + times.silence - _OVERLAP_SECONDS
        for line in _lines(engine, since, times, subscribed):
            if (digest := hash(line)) not in seen:
                seen.append(digest)
                yield from_json(line)
        if time.monotonic() - began < times.silence / 2:
            raise BrokenStream("it closed the connection")
        since, subscribed = next_since, bool


def _lines(
    engine: Engine, since: float, times: StallTimes, subscribed: Callable[[], object]
) -> Iterator[str]:
    now, end, buffer = time.time(), time.monotonic() + times.silence, LineBuffer()
    span = {"since": f"{min(since, now):.9f}", "until": f"{now + times.silence:.9f}"}
    with engine.stream("/events", {"filters": _FILTERS, **span}) as stream:
        subscribed()
        # Two waits, since one may run out while nodeprobe itself is paused.
        while stream.wait(end - time.monotonic()) or stream.wait(times.grace):
            if (data := stream.read(None)) is None:
                break
            yield from buffer.feed(data)
        else:
            raise Stalled("its stream of events has stalled")
    if not stream.complete:
        raise BrokenStream("it closed the connection")
