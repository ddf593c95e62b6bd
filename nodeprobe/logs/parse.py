"""One log line, out of its envelopes (syslog, CRI, JSON) and its header (logrus, klog, etcd)."""

import json
import re
from dataclasses import dataclass
from typing import Any

from nodeprobe.components import rancher
from nodeprobe.components.etcd import ETCD
from nodeprobe.logs import etcd_lines
from nodeprobe.logs.prefixes import MAX_FIELDS, prefix_at, program_in, time_in
from nodeprobe.logs.times import Clock, LogTime, dated, yearless
from nodeprobe.logs.workloads import is_about_a_pod
from nodeprobe.text.redact import ANSI

_DECORATION = re.compile(r"[\s>*`|]{0,40}")
_TRAILING = " \t\r\n*`"
_RANCHER_PREFIX = re.compile(r"(\d{4}/\d\d/\d\d \d\d:\d\d:\d\d) (?=\[[A-Z]{4,7}\] )")
_HEADER = re.compile(
    r'(?:time="?(?P<time>[^"\s]{1,40}(?: [\d:.]{8,18})?)"? )?level="?(?P<logrus>[a-z]{4,7})"? msg='
    r"|^(?P<clipped>fatal|error|warning|info) msg="
    r"|\b(?P<tty>INFO|WARN|ERRO|FATA|PANI|DEBU|TRAC)\[(?P<uptime>[^\]]{4,35})\] *"
    r"|\b(?P<klog>[IWEF])(?P<month>[01]\d)(?P<day>[0-3]\d) (?P<clock>\d\d:\d\d:\d\d)\.\d{1,9}"
    r" {1,8}\d{1,10} (?P<source>[\w.-]{1,80}):\d{1,6}\] ?"
    r"|^\[(?P<bracket>INFO|WARN|WARNING|ERROR|FATAL|DEBUG)\] +"
)
_FAILED_SANDBOX = re.compile(r"(?:\w{1,8} )?Warning FailedCreatePodSandBox ")  # a pasted event
_HEADER_WITHIN = 300
_JSON_STRING = re.compile(r'[{,] ?"(\w{1,20})": ?"((?:[^"\\]++|\\.)*+)')
_CUT_WITHIN = 4096
_QUOTED = re.compile(r'"((?:[^"\\]++|\\.)*+)"?')
# A string as Go quotes it. One whose end was cut off runs into the next, and so does not match.
GO_STRING = re.compile(r'(?<![^\s=:,(\[{])"(?:[^"\\]++|\\.)*+"(?=[\s,:)\]}]|time=|$)')
_LOOKS_LIKE_QUOTE = re.compile("[\u201c\u201d\u201e\u00ab\u00bb]|&quot;|&#34;")
_ESCAPED_QUOTE = re.compile(r'\\{1,8}"')
_ESCAPED_SPACE = re.compile(r"\\{1,8}(?:[nrt]|[xu]0{0,2}1b\[[\d;]{0,16}m)|#01[125]")
_CHAT_LINK = re.compile(r"<((?:https?|wss?|tcp|mailto):[^\s<>|]{1,2000})(?:\|([^<>]{1,2000}))?>")
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u200b\ufeff", "")
    | {"\u00a0": " ", "\u2013": "--", "\u2014": "--", "\u2026": "...", "\u2192": "->"}
)
_ENTITIES = {"&quot;": '"', "&#34;": '"', "&#39;": "'", "&lt;": "<", "&gt;": ">", "&amp;": "&"}


@dataclass(slots=True)
class Line:
    text: str  # the message, not yet redacted
    stamp: LogTime | None = None
    program: str = ""  # who wrote it, by its envelope
    structured: bool = False  # it has a header, so it continues no other line
    fatal: bool = False
    error: bool = False  # at the level just below fatal
    source: str = ""  # the file that klog names, without ".go"
    enveloped: bool = False  # the stamp is the envelope's rather than the program's
    stamped_by: str = ""  # the program on that envelope, which the text within cannot change
    writer: str = ""  # the component that alone writes such a header
    margin: str = ""  # the indentation and quoting that were taken off


def plain(raw: str) -> str:
    """Undoes what terminals, chat and word processors do to a line."""
    if "\x1b" in raw:
        raw = ANSI.sub("", raw)
    if ("&" in raw or not raw.isascii()) and _LOOKS_LIKE_QUOTE.search(raw):
        # Go leaves these unescaped, so within its strings they must not become their end.
        raw = GO_STRING.sub(lambda string: _LOOKS_LIKE_QUOTE.sub(r'\\"', string[0]), raw)
    if not raw.isascii():
        raw = raw.translate(_TYPOGRAPHY)
    if "<" in raw:
        raw = _CHAT_LINK.sub(lambda link: link[2] or link[1], raw)
    if "&" in raw:
        for entity, character in _ENTITIES.items():
            raw = raw.replace(entity, character)
    return raw


def spaced(text: str) -> str:
    """Turns escaped line breaks into spaces, so that words stand apart."""
    return _ESCAPED_SPACE.sub(" ", text) if "\\" in text or "#01" in text else text


def without_envelopes(text: str) -> Line:
    """The line as its program wrote it. `text` has been through `plain`."""
    line = Line("")
    _take(line, text)
    _open_envelopes(line)
    return line


def parse(raw: str) -> Line:
    line = without_envelopes(plain(raw))
    _read_etcd_header(line)
    _read_header(line)
    text = etcd_lines.without_request(line.text)
    if "\\" in text:
        text = _ESCAPED_QUOTE.sub('"', text).replace("\\u003e", ">").replace("\\u003c", "<")
    line.text = " ".join(spaced(text).split())
    line.error |= not line.structured and bool(_FAILED_SANDBOX.match(line.text))
    return line


def undecorated(text: str) -> str:
    """Without Markdown's quoting and emphasis."""
    decoration = _DECORATION.match(text)
    return text[decoration.end() if decoration else 0 :].rstrip(_TRAILING)


def _take(line: Line, text: str) -> None:
    """Makes the text within an envelope the line's."""
    if text.startswith("#011"):  # syslog's tab
        text = f"\t{text[4:]}"
    if text[:1].isalnum():
        line.text = text.rstrip(_TRAILING)
        return
    line.text = undecorated(text)
    if not text.startswith(line.text[:1] or "\0"):
        line.margin += text[: text.find(line.text[:1]) if line.text else None]


def _open_envelopes(line: Line) -> None:
    for _ in range(MAX_FIELDS):
        text = line.text
        if text.startswith('{"') and _open_json(line):
            continue
        if found := prefix_at(text):
            program = program_in(found)
            if not line.stamp:
                line.stamp, line.enveloped = time_in(found)
                line.stamped_by = program if line.stamp else ""
            line.program = program or line.program
        elif found := _RANCHER_PREFIX.match(text):
            line.stamp, line.writer = line.stamp or dated(found[1]), rancher.SERVER.name
        else:
            return
        _take(line, text[found.end() :])


def _stamp_envelope(line: Line, stamp: LogTime | None, program: str = "") -> None:
    if stamp and not line.stamp:
        line.stamp, line.enveloped, line.stamped_by = stamp, True, program


def _open_json(line: Line) -> bool:
    """Docker's json-file, journalctl's and Loki's JSON, and programs that log in JSON."""
    try:
        entry: dict[str, Any] = json.loads(line.text)
    except (ValueError, RecursionError):
        entry = _cut_entry(line.text)
    if "MESSAGE" in entry:
        _take(line, plain(journal_message(entry["MESSAGE"])))
        line.program = str(entry.get("SYSLOG_IDENTIFIER") or entry.get("_SYSTEMD_UNIT") or "")
        line.program = str(entry.get("CONTAINER_NAME") or line.program)
        if re.fullmatch("[0-9]{1,18}", micros := str(entry.get("__REALTIME_TIMESTAMP"))):
            _stamp_envelope(line, LogTime(int(micros) / 1e6, Clock.DATED), line.program)
    elif isinstance(entry.get("log"), str):
        _take(line, plain(entry["log"]))
        _stamp_envelope(line, dated(str(entry.get("time"))))
    elif isinstance(entry.get("line"), str) and "timestamp" in entry:
        _take(line, plain(entry["line"]))
        _stamp_envelope(line, dated(str(entry["timestamp"])))
    elif isinstance(entry.get("msg"), str):
        line.text = entry["msg"]
        if etcd_lines.is_from_server(entry):
            line.text, line.writer = line.text + etcd_lines.details(entry), ETCD.name
        if isinstance(pod := entry.get("pod"), dict):
            line.text += f' pod="{pod.get("namespace")}/{pod.get("name")}"'
        if error := entry.get("err") or entry.get("error"):
            line.text += f' err="{error}"'
        line.stamp = line.stamp or dated(str(entry.get("time") or entry.get("ts")))
        line.structured, line.fatal = True, entry.get("level") in ("fatal", "panic")
        # klog's JSON has no level, but gives every line that is no error a verbosity.
        of_klog = "err" in entry and "level" not in entry and "v" not in entry
        line.error = of_klog or entry.get("level") == "error"
        line.source = str(entry.get("caller", "")).rpartition("/")[2].partition(".go")[0]
    else:
        return False
    return True


def _cut_entry(text: str) -> dict[str, Any]:
    """What is left of a JSON error, or a line of etcd's, that a pager cut. Otherwise empty."""
    fields = dict(reversed(_JSON_STRING.findall(text, 0, _CUT_WITHIN)))
    if "msg" in fields and etcd_lines.is_from_server(fields):
        return fields
    if fields.get("level") not in ("error", "fatal", "panic") or '"pod":' in text:
        return {}
    kept = {
        name: fields[name] for name in ("level", "time", "ts", "err", "error") if name in fields
    }
    return kept | {"msg": fields.get("msg", text)}


def journal_message(value: object) -> str:
    """journalctl gives a message with colour or bad UTF-8 as a list of bytes."""
    if not isinstance(value, list):
        return str(value or "")
    try:
        return bytes(value).decode(errors="replace")
    except (TypeError, ValueError):
        return " ".join(map(str, value))


def _read_etcd_header(line: Line) -> None:
    if line.structured or not (header := etcd_lines.TEXT_HEADER.match(line.text)):
        return
    level = header["level"] or header["raft_level"]
    line.text, line.structured, line.writer = line.text[header.end() :], True, ETCD.name
    line.stamp = line.stamp or (dated(header["time"]) if header["time"] else None)
    line.fatal, line.error = level in ("C", "FATAL"), level in ("E", "ERROR")


def _read_header(line: Line) -> None:
    header = _HEADER.search(line.text, 0, _HEADER_WITHIN)
    if line.structured or not header:
        return
    # Such a header is in the output of another program, or of a pod, that this line quotes.
    before = line.text[: header.start()]
    if before and (before.endswith("output: ") or is_about_a_pod(before)):
        return
    message, stamp = line.text[header.end() :], None
    if logrus := header["logrus"] or header["clipped"]:
        stamp = dated(header["time"]) if header["time"] else None
        if quoted := _QUOTED.match(message):
            message = quoted[1] + message[quoted.end() :]
    elif uptime := header["uptime"]:
        stamp = LogTime(int(uptime), Clock.UPTIME) if uptime.isdecimal() else dated(uptime)
    elif header["klog"]:
        stamp = yearless(header["month"], header["day"], header["clock"])
    level = logrus or header["tty"] or header["klog"] or header["bracket"]
    line.text, line.stamp, line.structured = message, line.stamp or stamp, True
    line.fatal = level in ("fatal", "panic", "FATA", "PANI", "F", "FATAL")
    line.error = level in ("error", "ERRO", "E", "ERROR")
    line.source = (header["source"] or "").removesuffix(".go")
