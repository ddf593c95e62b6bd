"""Which machines wrote a log, given that a machine's name may change as it boots."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from nodeprobe.errors import UserError
from nodeprobe.logs.attribution import named_in
from nodeprobe.logs.host_names import is_default, pool_of, short_name
from nodeprobe.logs.hosts import (
    Envelope,
    all_like,
    envelope_of,
    has_machine_names,
    hosts_and_programs,
    records,
    with_host_labels,
)
from nodeprobe.logs.parse import parse
from nodeprobe.logs.shared_prefix import SAMPLE
from nodeprobe.logs.times import LogTime, Mark

MAX_HOSTS = 10_000
_CLOUD_INIT = "cloud-init"
_NAMERS = ("systemd-hostnamed", "NetworkManager", "systemd")
_RENAME = re.compile(
    r"(?:<info> \[[\d.]+\] (?:policy: |hostname: )?)?"
    r"(?:Hostname set to|Set hostname to|Changed (?:static )?host ?name to|set-hostname: set"
    r" hostname to|(?:static )?hostname changed from \S+ to) [<'\"]([\w.-]{1,253})"
)
_RENAME_WORDS = re.compile("name (?:set |to |changed )")
_STOPPING = re.compile(r"Stopping (\S{1,60})")
_FIRST_AT_BOOT = ("kernel", "systemd-journald", "systemd-journal", "journal", "rsyslogd")
_RUNS_CONTAINERS = re.compile(r"[0-9a-f]{12}|journal|k8s_.*")
_INIT_STAGE = re.compile(r"Cloud-init v\. \S+ (?:running '(init)|running 'modules|finished)")
_NEW_LOG = ("-- Logs begin", "-- Journal begins", "==> ", "```")  # of several in one file
_MAX_PAUSE = 600.0  # seconds between the last line under one name and the first under the next
_OVERLAP = 2.0  # seconds for which lines may still come under the old name
_NEAR = 50  # lines
_ENOUGH = 4096  # of a line, to read its time
_LINES_FOR_A_TIME = 20


@dataclass(slots=True)
class _Host:
    first: str  # its first line
    position: int  # of that line, among those that were looked at singly
    follows: str = ""  # the host of the line before that
    previous: str = ""  # and that line
    resumed: tuple[int, str] | None = None  # its last return after another's, but for a restart
    in_cluster: bool = False  # a cluster's program has logged
    has_cloud_init: bool = False
    in_early_boot: bool = False  # cloud-init is at the stage that sets the name
    continues_boot: bool = False  # cloud-init's first line is not that with which it starts
    announced: bool = False  # its first lines say that the name has just been set
    renamed_to: set[str] = field(default_factory=set)


class HostSurvey:
    """Of one log and its rotated copies, oldest first."""

    def __init__(self) -> None:
        self._hosts: dict[str, _Host] = {}
        self._current, self._last, self._position = "", "", 0
        self.run_together = False  # a line holds records of several hosts

    def read(self, name: str, blocks: Iterable[str]) -> tuple[set[str], LogTime | None]:
        """Returns that file's host fields, and its last time."""
        found: set[str] = set()
        ending = ["", ""]
        is_labelled = False
        for block in blocks:
            if not any(ending):
                is_labelled = has_machine_names(block.split("\n", SAMPLE)[:SAMPLE])
            if is_labelled:
                block = with_host_labels(block)
            hosts, programs = self._look_at(block)
            if not any(ending) and hosts and (split := _split_records(block)):
                block, self.run_together = split, True
                hosts, programs = hosts_and_programs(block)
            ending = [ending[1], block]
            found |= self._read_block(block, hosts, programs)
            if len(self._hosts) > MAX_HOSTS:
                raise UserError(f"{name}: refused: it has lines of more than {MAX_HOSTS:,} hosts")
        last = "\n".join(ending).rsplit("\n", _LINES_FOR_A_TIME)[-_LINES_FOR_A_TIME:]
        return found, next(filter(None, map(_time_of, reversed(last))), None)

    def _look_at(self, block: str) -> tuple[set[str], set[str]]:
        """Its hosts and programs. For a cluster's node, only those that may rename it matter."""
        host = self._hosts.get(self._current)
        is_alike = host and host.in_cluster and all_like(block, self._last)
        if is_alike and not _may_rename(block) and "Cloud-init v" not in block:
            return {self._current}, set()
        return hosts_and_programs(block)

    def _read_block(self, block: str, hosts: set[str], programs: set[str]) -> set[str]:
        if not hosts:
            return hosts
        may_rename = any(each.startswith(_NAMERS) for each in programs) and _may_rename(block)
        if hosts != {self._current} or _CLOUD_INIT in programs or may_rename:
            return set(map(self._read_line, block.split("\n"))) - {""}
        self._hosts[self._current].in_cluster |= any(map(_is_a_clusters, programs))
        self._last = next(filter(envelope_of, reversed(block.rsplit("\n", 4))), self._last)
        self._position += _NEAR
        return hosts

    def _read_line(self, line: str) -> str:
        if not (envelope := envelope_of(line)):
            if line.startswith(_NEW_LOG):
                self._current = ""
            return ""
        name, program = envelope.host, envelope.program.removesuffix(".service")
        self._position += 1
        if not (host := self._hosts.get(name)):
            host = _Host(line[:_ENOUGH], self._position, self._current, self._last[:_ENOUGH])
            self._hosts[name] = host
        elif name != self._current and not (program in _FIRST_AT_BOOT or _stops_a_component(line)):
            host.resumed = self._position, line[:_ENOUGH]
        self._current, self._last = name, line
        host.in_cluster = host.in_cluster or _is_a_clusters(envelope.program)
        if program == _CLOUD_INIT:
            host.continues_boot |= not host.has_cloud_init and "'init-local'" not in line
            host.has_cloud_init = True
            if stage := _INIT_STAGE.search(line):
                host.in_early_boot = bool(stage[1])
        elif program in _NAMERS and "name" in line:
            self._read_rename(host, envelope, line)
        return name

    def _read_rename(self, host: _Host, envelope: Envelope, line: str) -> None:
        if not (rename := _RENAME.match(parse(line[:_ENOUGH]).text)):
            return
        if short_name(new := rename[1].rstrip(".")) == short_name(envelope.host):
            # PID 1 says so at every boot.
            is_news = envelope.program != "systemd" and self._position - host.position < _NEAR
            host.announced |= is_news
        elif not is_default(new) and len(host.renamed_to) < _NEAR:
            host.renamed_to.add(new)

    def is_a_node(self, name: str) -> bool:
        """Whether that host has run a cluster's program, or user data that might start one."""
        host = self._hosts[name]
        return host.in_cluster or (host.has_cloud_init and not host.in_early_boot)

    def last_names(self) -> dict[str, str]:
        """For each host field, the name that its machine ended with."""
        followers: dict[str, list[str]] = {}
        for name, host in self._hosts.items():
            followers.setdefault(host.follows, []).append(name)
        renames = {name: self._next_name(name, followers.get(name, [])) for name in self._hosts}
        names = {}
        for name in self._hosts:
            path = [name]
            while (new := renames.get(path[-1])) and new not in path:
                path.append(new)
            names[name] = min(path[path.index(new) :]) if new else path[-1]
        last = self._hosts.get(self._current)
        if last and not (last.renamed_to or is_default(self._current)):  # it may have it back
            taken = names[self._current]
            names = {host: self._current if name == taken else name for host, name in names.items()}
        return names

    def began(self, name: str) -> LogTime | None:
        return _time_of(self._hosts[name].first) if name in self._hosts else None

    def _next_name(self, name: str, followers: list[str]) -> str:
        """Empty unless just one name is its successor: clones all start with their template's."""
        host = self._hosts[name]
        others = [each for each in followers if short_name(each) != short_name(name)]
        if host.renamed_to:
            others = sorted(host.renamed_to)
        if len({short_name(each) for each in others}) != 1:
            # localhost, then localhost.localdomain, then the name: each must lead to the next.
            return followers[0] if len(followers) == 1 and is_default(name) else ""
        new = next((each for each in others if each in self._hosts), others[0])
        if not (successor := self._hosts.get(new)):
            return new  # rsyslog keeps the name with which it started
        stated = bool(host.renamed_to) or successor.announced
        if host.resumed and host.resumed[0] > successor.position:
            late = _seconds(successor.first, host.resumed[1])
            if not stated or late is None or abs(late) > _OVERLAP:
                return ""  # both log at once
        if host.renamed_to or (is_default(name) and not self.is_a_node(name)):
            return new
        pause = _seconds(successor.previous, successor.first)
        # A template is built long before its clones boot.
        if pause and (pause < -_OVERLAP or (pause > _MAX_PAUSE and not is_default(name))):
            return ""
        booting = not self.is_a_node(name) or (host.in_early_boot and successor.continues_boot)
        is_template = is_default(name) or (booting and pool_of(name) != pool_of(new))
        # After `hostname NEW`, nothing is logged until the component is restarted.
        is_restarted = host.in_cluster and _stops_a_component(successor.first)
        return new if stated or is_template or is_restarted else ""


def _may_rename(block: str) -> bool:
    return bool(_RENAME_WORDS.search(block))


def _stops_a_component(line: str) -> bool:
    if "Stopping " not in line:
        return False
    parsed = parse(line[:_ENOUGH])
    stop = _STOPPING.match(parsed.text) if parsed.program == "systemd" else None
    return bool(stop and named_in(stop[1].lower()))


def _is_a_clusters(program: str) -> bool:
    return bool(named_in(program) or _RUNS_CONTAINERS.fullmatch(program))


def _split_records(block: str) -> str:
    """Empty unless one of its first few lines holds records of several hosts."""
    lines = block.split("\n", _NEAR)
    split = [record for line in lines[:_NEAR] for record in records(line)] + lines[_NEAR:]
    return "\n".join(split) if len(split) > len(lines) else ""


def _time_of(line: str) -> LogTime | None:
    return parse(line[:_ENOUGH]).stamp


def _seconds(earlier: str, later: str) -> float | None:
    return Mark(1, _time_of(later)).since(Mark(0, _time_of(earlier)))
