"""The journal, syslog and the distribution's own log files, with each line once."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from nodeprobe.logs.attribution import named_in
from nodeprobe.saved.collector.clock import NodeClock, time_of
from nodeprobe.saved.collector.spool import FileSpool
from nodeprobe.saved.file_names import COMPRESSED

_ROTATED = rf"(?:[.-][\d.T-]+)?(?:\.log)?(?:{COMPRESSED})?"
_JOURNAL = r"journald/(?!kubeproxy|systemd-network)[\w-]+(?:\.\w+)?"
# They overlap. A line is taken from the first kind that covers its program at that time.
_SYSLOGS = (
    _JOURNAL,
    *(f"systemlogs/{name}{_ROTATED}" for name in ("syslog", "messages", r"kern\.log")),
)
_OUTPUT = rf"systemlogs/cloud-init-output\.log{_ROTATED}"
_CLOUD_INIT = rf"systemlogs/cloud-init\.log{_ROTATED}"
_CONTAINERD = r"(?:rke2|k3s)/containerd\.log"
_OWN_FILES = {
    "docker.service": rf"systemlogs/docker(?:\.log)?{_ROTATED}",
    "containerd": _CONTAINERD,
    "kubelet": rf"rke2/agent-logs/kubelet(?:\.log)?{_ROTATED}",
}
PATHS = "|".join((*_SYSLOGS, _OUTPUT, _CLOUD_INIT, *_OWN_FILES.values()))
_ENVELOPE = re.compile(r"\S+(?: +\d\d? \S+)? (\S+) ([^\s:\[]+)(?:\[\d+\])?: ")
_DIGITS = re.compile(r"\d+")
_MAX_WRITERS = 5000
_SKEW = 2.0  # seconds by which syslog may date a line later than the journal


class Log(NamedTuple):
    name: str  # shows its component, where its lines do not, and tells it from other runs
    lines: Iterable[str]


@dataclass
class _Extent:
    """What one file covers."""

    path: str
    spans: dict[str, tuple[str, str]] = field(default_factory=dict)  # each writer's first and last
    hosts: set[str] = field(default_factory=set)

    @property
    def end(self) -> float:
        return max((time_of(last) or 0 for _, last in self.spans.values()), default=0)


def system_logs(spool: FileSpool, clock: NodeClock, host: str) -> Iterator[Log]:
    """In the order in which to read them."""

    def paths(pattern: str) -> list[str]:
        return [path for path in spool.paths if re.fullmatch(pattern, path)]

    def in_order(pattern: str) -> list[str]:
        """Rotated files, the oldest first."""
        return sorted(paths(pattern), key=lambda path: (_start(spool, clock, path), path))

    unwanted = {"cloud-init"} if paths(_OUTPUT) else set()
    unwanted |= {"containerd"} if paths(_CONTAINERD) else set()  # then that is some other one
    for path in reversed(paths(_OUTPUT) or paths(_CLOUD_INIT)):
        yield Log(path, spool.lines(path))
    kinds = [[_extent(spool, clock, path) for path in paths(pattern)] for pattern in _SYSLOGS]
    hosts = {_short(host), "localhost"}.union(*(each.hosts for each in kinds[0]))
    for rank, kind in reversed(list(enumerate(kinds))):
        covered = _covered(each for better in kinds[:rank] for each in better)
        for extent in sorted(kind, key=lambda each: (each.end, each.path)):
            lines = clock.dated_lines(spool, extent.path)
            if rank:
                own = hosts if extent.hosts & hosts else extent.hosts
                yield Log("syslog", _new_lines(lines, covered, own, unwanted))
            elif extent.path.removeprefix("journald/") not in unwanted:
                yield Log(f"{extent.path}.service", lines)
    for name, pattern in _OWN_FILES.items():
        for path in in_order(pattern):
            yield Log(name, clock.dated_lines(spool, path))


def _start(spool: FileSpool, clock: NodeClock, path: str) -> float:
    return next(filter(None, map(time_of, clock.dated_lines(spool, path))), 0)


def _short(host: str) -> str:
    return host.partition(".")[0].lower()


def _writer(envelope: re.Match[str]) -> str:
    """systemd writes for every unit, and a journal holds what it says of one."""
    if envelope[2] != "systemd":
        return envelope[2]
    return _DIGITS.sub("", envelope.string[envelope.end() :][:200]).strip()


def _extent(spool: FileSpool, clock: NodeClock, path: str) -> _Extent:
    extent = _Extent(path)
    spans = extent.spans
    for line in clock.dated_lines(spool, path):
        if (envelope := _ENVELOPE.match(line)) and _is_wanted(envelope[2]):
            stamp, writer = line[: envelope.start(1)], _writer(envelope)
            if writer in spans:
                spans[writer] = (spans[writer][0], stamp)
            elif len(spans) < _MAX_WRITERS or writer == envelope[2]:
                spans[writer] = (stamp, stamp)
            if len(extent.hosts) < _MAX_WRITERS:
                extent.hosts.add(_short(envelope[1]))
    return extent


def _covered(extents: Iterable[_Extent]) -> dict[str, list[tuple[float, float]]]:
    """Where the times cannot be read, a writer is taken to be covered throughout."""
    covered: dict[str, list[tuple[float, float]]] = {}
    for extent in extents:
        for writer, stamps in extent.spans.items():
            first, last = map(time_of, stamps)
            span = sorted((first, last)) if first and last else [0, float("inf")]
            covered.setdefault(writer, []).append((span[0] - _SKEW, span[1] + _SKEW))
    return covered


@lru_cache(maxsize=256)
def _is_wanted(program: str) -> bool:
    """Docker and others may copy any workload's output to syslog, under any name."""
    is_plain = re.fullmatch(r"(?!k8s_)[\w.-]{1,40}", program)
    return program in ("systemd", "kernel", "cloud-init") or bool(is_plain and named_in(program))


def _new_lines(
    lines: Iterable[str],
    covered: dict[str, list[tuple[float, float]]],
    hosts: set[str],
    unwanted: set[str],
) -> Iterator[str]:
    is_new = False  # a line with no envelope goes with the one before it
    for line in lines:
        if envelope := _ENVELOPE.match(line):
            program = envelope[2]
            is_new = _is_wanted(program) and program not in unwanted
            is_new = is_new and _short(envelope[1]) in hosts
            if is_new and (spans := covered.get(_writer(envelope))):
                time = time_of(line)
                is_new = time is not None and not any(a <= time <= b for a, b in spans)
        if is_new:
            yield line
