"""The host field of journal and syslog lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from nodeprobe.logs.attribution import named_in
from nodeprobe.logs.parse import parse
from nodeprobe.logs.pasted import records_in
from nodeprobe.logs.prefixes import (
    KNOWN_PROGRAM,
    MAX_FIELDS,
    PREFIX,
    host_among,
    program_named,
    without_groups,
)
from nodeprobe.logs.shared_prefix import SAMPLE, shared_prefix
from nodeprobe.text.redact import ANSI

_NEVER = r"[IWEF]\d{4} |time=|\{\"|.{19}\.\d{9}Z (?:std|[IWEF]\d|time=)"  # to give up early
# The fields up to the first that may name a host.
# It starts with the line break, because a search for a literal is many times faster than for ^.
_ENVELOPE = re.compile(
    rf"\n(?!{_NEVER})(?:[ \t>*`|]{{0,40}}+(?>{without_groups(PREFIX, 'program', 'labels')}))"
    rf"{{1,{MAX_FIELDS}}}?(?(host)|(?(labels)|(?!)))"
)
# Vagrant, pdsh and their like put the machine's name before each line.
_MACHINE = re.compile(
    rf"^(?:==> | {{0,8}})(?!(?:{KNOWN_PROGRAM}|std(?:out|err)):)"
    r"([^\W\d][\w.-]{0,252}|\d{1,3}(?:\.\d{1,3}){3}):(?: |$)",
    re.M,
)
_JSON_HOST = re.compile(r'"_HOSTNAME" ?: ?"([^"\\\s]{1,253})"')
_JSON_PROGRAM = re.compile(r'"(?:SYSLOG_IDENTIFIER|_SYSTEMD_UNIT)" ?: ?"([^"\\\s]{1,80})"')
# journalctl -o json-pretty, export and verbose give each field of an entry a line.
_HOST_FIELD = re.compile(
    r'\n[ \t]{0,8}(?:_HOSTNAME=|"_HOSTNAME" ?: ?")([\w.-]{1,253})(?:",?)?$', re.M
)
_ENTRY_START = re.compile(r"\{$|__CURSOR=|\w{3} [\d-]{10} [\d:.]{8,15} \S{1,6} \[s=")
_MAX_FIELDS = 200
_ANY_PROGRAM = "journal"
_OWN_RECORD = re.compile(r"(?:INFO|WARN|ERROR): |\S{0,80}[$#] |```")
_ENOUGH = 400  # of a line, to read its header


class Envelope(NamedTuple):
    host: str
    program: str


def _plain(text: str) -> str:
    """Without a terminal's colours and a web page's no-break spaces."""
    return (ANSI.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


def _envelope(host: str, tag: str, labels: str) -> Envelope:
    if host:
        return Envelope(host, program_named(tag, None))
    return Envelope(host_among(labels), program_named(_ANY_PROGRAM, labels))


def has_machine_names(lines: list[str]) -> bool:
    """Whether a log that has no host field starts its lines with "name: "."""
    if 2 * sum(map(bool, map(_MACHINE.match, map(_plain, lines)))) < sum(map(bool, lines)):
        return False
    if any(map(envelope_of, lines)) or not (prefix := shared_prefix(lines)):
        return False
    found = [_MACHINE.fullmatch(text) for line in lines if (text := prefix.split(line)[0])]
    names = {each[1] for each in found if each}
    repeat = 2 * len(names) <= len(found) + 1  # unlike ids and counters
    is_first = prefix.is_sure and not prefix.after
    return is_first and all(found) and repeat and not any(map(named_in, names))


def with_host_labels(text: str) -> str:
    """Rewrites each "name: " as a field that says it is a host."""
    return _MACHINE.sub(r'{host="\1"} ', _plain(text))


def envelope_of(line: str) -> Envelope | None:
    line = _plain(line)
    found = _ENVELOPE.match(f"\n{line[:_ENOUGH]}")
    if found and (envelope := _envelope(*found.group("host", "program", "labels"))).host:
        return envelope
    if '{"' in line[:_ENOUGH] and (host := _JSON_HOST.search(line)):
        program = _JSON_PROGRAM.search(line)
        return Envelope(host[1], program[1] if program else "")
    field = _HOST_FIELD.match(f"\n{line}") if "_HOSTNAME" in line else None
    return Envelope(field[1], _ANY_PROGRAM) if field else None


def hosts_and_programs(block: str) -> tuple[set[str], set[str]]:
    """Of many lines at once, which is far quicker than line by line."""
    block = _plain(block)
    found = (_envelope(*groups[-3:]) for groups in set(_ENVELOPE.findall(f"\n{block}")))
    pairs = {envelope for envelope in found if envelope.host}
    hosts, programs = {host for host, _ in pairs}, {program for _, program in pairs}
    if "_HOSTNAME" in block:
        hosts.update(_JSON_HOST.findall(block), _HOST_FIELD.findall(f"\n{block}"))
        programs.update(_JSON_PROGRAM.findall(block))
    return hosts, programs


def all_like(block: str, line: str) -> bool:
    """Whether each line has that line's host in the same column. This is the quickest look."""
    found = _ENVELOPE.match(f"\n{line[:_ENOUGH]}")
    if not (found and found["host"]):
        return False
    other = rf"\n(?!.{{{found.start('host') - 2}}} {re.escape(found['host'])} )"
    return not re.search(other, f"\n{block}")


def records(line: str) -> list[str]:
    """The line, or its records if chat has run those of several hosts together."""
    parts = records_in(line)
    hosts = {found.host for found in map(envelope_of, parts) if found} if len(parts) > 1 else ()
    return parts if len(hosts) > 1 else [line]


def with_hosts(lines: Iterable[str], run_together: bool) -> Iterator[tuple[str, str]]:
    """Each line of a log of several hosts, after its host: empty if it could be any one's."""
    first = list(islice(lines := iter(lines), SAMPLE))
    lines = chain(first, lines)
    if has_machine_names(first):
        lines = map(with_host_labels, lines)
    host = before = ""
    fields: list[str] = []  # of an entry whose host is still to come
    in_entry = False
    for line in (part for each in lines for part in records(each)) if run_together else lines:
        if found := envelope_of(line):
            host, in_entry = found.host, found.program == _ANY_PROGRAM and bool(fields)
        elif _ENTRY_START.match(line):
            yield from (("", field) for field in fields)
            fields = [line]
            continue
        elif 0 < len(fields) < _MAX_FIELDS and line != "}":
            fields.append(line)
            continue
        elif fields or (host and not in_entry and not _continues(before, line)):
            host = ""
        if fields:
            yield from ((host if in_entry else "", field) for field in fields)
            fields = []
        yield host, line
        before, in_entry = line, in_entry and line not in ("", "}")
    yield from (("", field) for field in fields)


def _continues(before: str, line: str) -> bool:
    """journalctl indents the further lines of a message; mail and terminals wrap long ones."""
    if not line.strip() or before.rstrip().endswith("]:"):
        return True
    if not before.strip():
        return line[0].isspace()
    if line.startswith(" " * 16):
        return True
    parsed = parse(line[:_ENOUGH])
    return not (parsed.structured or parsed.stamp or _OWN_RECORD.match(parsed.text))
