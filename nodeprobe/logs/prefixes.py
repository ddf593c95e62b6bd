"""Where a line's message starts, and the time, host and program in what stands before it.

A prefix is a run of fields, in any order. A time, a program's tag and a set of labels show by
their form that they are fields. Any other name or number is one only if such a field follows it,
or the start of a message. The rest is settled by comparing lines, in shared_prefix.py.
"""

import re
from collections.abc import Iterator

from nodeprobe.formats.pod_logs import is_a_tenants_log
from nodeprobe.logs.times import A_DAY, MONTH, Clock, LogTime, dated, yearless
from nodeprobe.logs.workloads import own_words, quote_start

ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
VIEWER_TIME = (
    rf"(?:\w{{3}}, {MONTH} \d{{1,2}} \d{{4}}|\d{{1,4}}[/.]\d{{1,2}}[/.]\d{{1,4}},?)"
    r" \d{1,2}:\d\d:\d\d(?:\.\d{1,9})?(?: ?[AaPp][Mm])?(?: \|)?"
)
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) "
# It follows the locale: a word in any script, or a number with a sign or a word for "month".
_LETTER = r"[^\0-@\[-`{-\xbf\s]"  # unlike \w, it takes in the vowel signs of Indic scripts
_ANY_MONTH = (
    rf"(?:de )?{_LETTER}(?:{_LETTER}|[.'/-]){{0,15}}+|[0-9]{{1,2}}{_LETTER}{{1,3}}|Thg ?\d\d?"
)
TIME = (
    rf"(?P<iso>{ISO_TIME})"
    rf"|{_WEEKDAY}(?P<full>{ISO_TIME})(?: (?P<zone>[A-Z]{{3,5}}|[+-]\d{{2,4}}))?"
    rf"|(?:{_WEEKDAY})?(?P<month>{_ANY_MONTH}) {{1,4}}(?P<day>\d\d?)"
    r" (?P<clock>\d\d:\d\d:\d\d(?:\.\d{1,9})?)(?: 20\d\d)?"
    r"|(?P<epoch>1\d{9}(?:\.\d{1,9}|(?:\d{3}){1,3}))"
    r"|\[ {0,5}(?P<uptime>\d{1,9}\.\d{6})(?: [<\d .*>]{10,24})?\]"
)

# How a program's record starts. No field is looked for in one.
_HEADER = (
    r'[IWEF]\d{4} \d\d:|time="?\d|level="?[a-z]{4,7}"? msg=|\{"'
    r"|(?:INFO|WARN|ERRO|FATA|PANI|DEBU|TRAC)\[|\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[[A-Z]{4,7}\] "
)
_GO_CRASH = r"panic: |fatal error: |SIG[A-Z]{3,4}: |goroutine \d{1,10} \["
# How other output starts that has no header.
_OPENING = (
    r"\[?(?:INFO|WARN|WARNING|ERROR|FATAL|DEBUG)(?: ?\]|: | [\w.-]{2,100}\]: )|[Ee]rror:? |fatal: "
    r"|(?:Warning|Normal)[ \t|]{1,20}[A-Za-z]|[\w-]{1,80}\.go:\d{1,6}\] |Trace\[|curl: \("
    r"|\[(?:preflight|discovery|kubelet-\w{5}|init|certs)\] |[CEWNID] \| \w|raft\d{4}/"
    r"|[\w@-]{1,80}\.service: |-- [A-Z]|\[signal SIG"
    r"|[\w./+-]{1,300}\.(?:[chS]|cc|cpp):\d|cc1(?:plus)?: "  # a compiler's "fatal error: "
)
MESSAGE = f"{_HEADER}|{_GO_CRASH}|{_OPENING}"
# The commonest starts of a message, to give up early: two headers, and a sentence.
_NO_FIELD = r'[IWEF]\d{4} \d\d:|time="|[A-Z][a-z]{3,20}+ [A-Za-z][\w.-]{0,80}+(?:[ ,]|: [A-Z]|$)'

_GAP = r"(?: \| |[ \t])"
_PRIORITY = r"<?(?:\w{3,8}\.)(?:emerg|alert|crit|err|error|warn|warning|notice|info|debug)>?"
_HOST = (
    rf"(?!(?i:info|warn|warning|error|debug|fatal|trace|notice)\s|{_PRIORITY} )"
    r"(?P<host>\w[\w.-]{0,252}+|\(none\)|[0-9a-f]{1,4}:[0-9a-f:]{1,34}[0-9a-f])"
)
_PROGRAM = r"[\w./@()\\-]{1,128}+"
_PID = r"\[\d{1,10}\]"
KNOWN_PROGRAM = (
    r"kernel|systemd|cloud-init|kubelet|containerd|dockerd|k3s|rke2|k0s|rancher-system-agent"
)
_NO_MESSAGE = r"(?!(?:panic|error|exited|failed):|[A-Z|])"
# After a runtime's time, "parse error: " is the message. Only syslog's times promise a tag.
_AFTER_SYSLOG_TIME = r"(?(month)|(?:(?<=[+-]\d{4})|(?<=[+-]\d\d:\d\d)(?<!\d{7}.{6})))"
_IS_A_TAG = (
    # It has a process id, or a well-known name.
    rf"(?=(?:{_GAP}[^\s\"]{{1,253}}+){{0,2}}?{_GAP}(?!Trace\[){_PROGRAM}{_PID}:)"
    rf"|(?= (?:[\w.-]{{1,253}}+ (?:{KNOWN_PROGRAM})|kernel|systemd):)"
    # It follows syslog's time, or a numbered host.
    rf"|{_AFTER_SYSLOG_TIME}(?= (?:\S{{1,253}}+(?<!:) (?:{_PRIORITY} )?{_NO_MESSAGE}"
    rf"|(?:{KNOWN_PROGRAM}):))"
    rf"|(?<!\d{{9}}Z)(?= [\w.-]{{1,253}}+(?<=\d) {_NO_MESSAGE})"
    # RFC 5424: host, program, process id, message id and data.
    r"|(?= \S{1,253} \S{1,48} (?:\d{1,10}|-) \S{1,32} (?:-(?!\S)|\[\w))"
)
_RFC_5424 = r' (?:\d{1,10}|-) \S{1,32} (?:-|(?:\[(?:[^"\]\n]|"(?:[^"\\\n]|\\.)*+")*+\])++)'
# The host and program that follow a time. busybox adds the priority.
TAG = (
    rf"(?>{_IS_A_TAG})(?:{_GAP}{_PRIORITY})?(?:{_GAP}{_HOST})??(?:{_GAP}{_PRIORITY})?"
    rf"{_GAP}(?P<program>{_PROGRAM})(?:(?:{_PID})?:|(?(host){_RFC_5424}|(?!)))(?!\S) ?"
)
_LABELS = r'\{(?P<labels>(?:\w{1,80}="[^"\n]{0,300}+",? ?){0,60}+)\}[ \t]'
# Those that show by their form what they are.
_FIELD = (
    rf"(?:<\d{{1,3}}>(?:1 )?)?(?P<bracket>\[(?=\w))??(?:{TIME})(?(bracket)\])"
    rf"(?: (?={_NO_FIELD})|{TAG}| std(?:out|err) [FP] ?|[:;>]?(?:[ \t]|$)|\| ?)"
    rf"|(?!\d{{4}}/.{{15}}\[[A-Z]){VIEWER_TIME}[ \t]?|{_LABELS}"
    rf"|(?:(?!{_GO_CRASH})\S{{1,253}} )??(?!Trace\[)(?P<tagged>[\w.@-]{{1,80}}+){_PID}:(?!\S) ?"
    r'|MESSAGE=|"MESSAGE" : "|data: (?=\{")|ERROR: logging before flag\.Parse: |\[pod/\S{1,300}\] '
    r"|[\w.-]{1,64} login: (?=\[)"  # the console's prompt
)
# A name that is no plain word, or ends as no word in a sentence does. One word may follow each.
_OTHER_FIELD = (
    rf"(?!{_OPENING}|[A-Za-z]{{1,40}}[:,;]?(?: (?! {{0,40}}\|)|$)|[A-Z][a-z]{{1,20}}:)"
    r'[^\s:|,;"=]{1,300}+(?:[:,;] ?| {0,40}\| ?|[ \t])(?:[a-z]{1,40} )??'
)
_BEFORE_MESSAGE = (
    # An indented line is part of a value, and must be seen to be indented.
    rf"(?=[ \t]{{0,40}}(?:{_HEADER}|{_GO_CRASH})| >(?!\S))"
    r"|(?:(?<=[ :])|(?<=\d\t))(?=\t|#011)"
    # Scripts print "name: ERROR: ", but no line number, tab or bar before it.
    rf"|(?:(?<=\d:)|(?<=\t)|(?<=\| ))(?={_OPENING})"
)
# One field, and any others before it.
PREFIX = rf"(?!{_NO_FIELD})(?P<others>(?:{_OTHER_FIELD}){{0,8}}?)(?:{_FIELD}|{_BEFORE_MESSAGE})"

_PREFIX = re.compile(PREFIX)
_INDENT = re.compile(r"(?:#011)?[\s>*`|]{0,40}")
_HOST_LABEL = re.compile(r'\b(?:host|hostname|node|node_?name)="([\w.-]{1,253})"')
_PROGRAM_LABEL = re.compile(r'\b(?:syslog_identifier|(?:systemd_)?unit)="([^"]{1,128})"')
# journalctl -o with-unit names a program by its unit.
_PROGRAMS = {
    "init.scope": "systemd",
    **dict.fromkeys(("cloud-init-local.service", "cloud-init.service"), "cloud-init"),
    **dict.fromkeys(("cloud-config.service", "cloud-final.service"), "cloud-init"),
    "-": "",
}
_MONTH = re.compile(rf"{MONTH}$|\d\d?(?=\D)")
MAX_FIELDS = 6


def prefix_at(text: str, start: int = 0) -> re.Match[str] | None:
    """The next field of the prefix. None where the message starts."""
    found = _PREFIX.match(text, start)
    if not found or found.end() == start:
        return None
    others = found["others"]
    return None if others and (is_a_workloads(others) or is_a_tenants_log(others)) else found


def is_a_workloads(prefix: str) -> bool:
    """True if it names a tenant's pod, or says that a workload's text follows."""
    return bool(quote_start(prefix)) or not own_words(prefix).text


def _fields_of(text: str) -> Iterator[re.Match[str]]:
    start = 0
    for _ in range(MAX_FIELDS):
        indent = _INDENT.match(text, start)
        if not (found := prefix_at(text, indent.end() if indent else start)):
            return
        yield found
        start = found.end()


def message_start(text: str) -> int:
    return max((found.end() for found in _fields_of(text)), default=0)


def program_of(text: str) -> str:
    """The first that the prefix names."""
    return next(filter(None, map(program_in, _fields_of(text))), "")


def program_in(field: re.Match[str]) -> str:
    program, tagged, labels = field.group("program", "tagged", "labels")
    return program_named(program or tagged or "", labels) if program or tagged or labels else ""


def program_named(tag: str, labels: str | None) -> str:
    if labels and (label := _PROGRAM_LABEL.search(labels)):
        tag = label[1]
    return _PROGRAMS.get(tag, tag)


def host_among(labels: str) -> str:
    return label[1] if (label := _HOST_LABEL.search(labels)) else ""


def time_in(field: re.Match[str]) -> tuple[LogTime | None, bool]:
    """Its time, and whether an envelope gave it. One without a zone is the program's own."""
    if iso := field["iso"]:
        return dated(iso), iso[-1] == "Z" or iso[-5] in "+-" or iso[-6] in "+-"
    if month := field["month"]:
        return _local_time(month, field["day"], field["clock"]), True
    if full := field["full"]:
        if (zone := field["zone"] or "").isalpha() and zone not in ("UTC", "GMT"):
            return yearless(full[5:7], full[8:10], full[11:]), True  # as syslog's, it is local
        return dated(full + zone.strip("UTCGM")), True
    if epoch := field["epoch"]:
        return LogTime(float(f"{epoch[:10]}.{epoch[10:].lstrip('.')}"), Clock.DATED), True
    if uptime := field["uptime"]:
        return LogTime(float(uptime), Clock.UPTIME), True
    return None, False


def _local_time(month: str, day: str, clock: str) -> LogTime | None:
    if known := _MONTH.match(month):
        return yearless(known[0].zfill(2), day, clock)
    hours, minutes, seconds = map(float, clock.split(":"))
    return LogTime(int(day) * A_DAY + hours * 3600 + minutes * 60 + seconds, Clock.UPTIME)


def without_groups(pattern: str, *kept: str) -> str:
    """For a search that needs only those groups. The conditions' own are always kept."""
    names = "|".join(("bracket", "month", "host", *kept))
    return re.sub(rf"\(\?P<(?!(?:{names})>)\w+>", "(?:", pattern)
