"""What one line of a thread looks like, by itself."""

import re

from nodeprobe.logs.parse import parse, undecorated
from nodeprobe.logs.pasted import starts_a_record, starts_output
from nodeprobe.logs.prefixes import ISO_TIME, VIEWER_TIME
from nodeprobe.logs.thread.wording import asks_for, is_personal, suggests
from nodeprobe.logs.times import Clock, LogTime, dated

ENOUGH = 600  # of a line, to tell what it is
_MIN_LINKS = 3
QUOTING = re.compile(r" {0,3}(?:> ?){1,20}")
FENCE = re.compile(r"```|~~~|</?(?:pre|code)>|\[/?code\]|\{(?:code|noformat)(?::\w{1,20})?\}")
HEADING = re.compile(r"#{1,6} |\*\*[^*]{3,100}\*\*:?$")
# Posts have times too, but without fractions of a second.
WHOLE_SECONDS = re.compile(rf"(?!.{{19}}[.,]\d)(?:{ISO_TIME}|{VIEWER_TIME}) ")
_TOOL = r"(?:sudo )?(?:kubectl|journalctl|systemctl|docker|crictl|kubeadm|k3s|rke2?|curl|cat|tail) "
_COMMAND = re.compile(rf"(?:\S{{0,80}}[$#] ?)?{_TOOL}(?:-|logs|status|get|describe|join|init|up|/)")
_ERROR = re.compile(r"(?:error|Error|ERROR|[Ff]ailed|FATAL)\b|\w{1,20}: \(\d|[A-Z][A-Z ]{3,30}  ")
# A record that has lost its left edge.
_CLIPPED = re.compile(
    r"(?:(?=\S{0,40}[\d:=])\S{1,80} {1,8}){0,6}(?:\w{0,5}=[a-z]{4,7} msg=|\w{1,60}\.go:\d+\] )"
)
_INLINE = re.compile(r'`|time="|level=|\b[IWEF]\d{4} ')
_OWN_TIME = re.compile(rf'time="({ISO_TIME})"')  # it has the year that syslog's lacks


def is_record(text: str) -> bool:
    """True if it has a log's time or header."""
    if _is_a_sample(text):
        return False
    line = parse(text[:ENOUGH])
    if line.program or (line.structured and line.stamp):
        return True
    text = undecorated(text[:ENOUGH])
    if time := WHOLE_SECONDS.match(text):
        return line.structured or starts_a_record(text[time.end() :].lstrip())
    return starts_a_record(text)


def is_output(text: str) -> bool:
    """True if it starts as a command, or as what one prints."""
    text = undecorated(text)
    if HEADING.match(text):
        return bool(_COMMAND.match(text))
    return starts_output(text) or any(each.match(text) for each in (_COMMAND, _ERROR, _CLIPPED))


def is_a_chain(text: str) -> bool:
    """True if it reads "doing this: that failed", and ends as no sentence does."""
    return " " in text.rpartition(": ")[0] and not text.endswith((".", "?", "!", ":"))


def is_a_long_chain(text: str) -> bool:
    """True if it has more links than anyone would type."""
    return text.count(": ") >= _MIN_LINKS


def is_a_remark(text: str) -> bool:
    """True if its words are surely a person's."""
    return (is_personal(undecorated(text)) or _is_a_sample(text)) and not is_output(text)


def time_of(text: str) -> LogTime | None:
    """None unless it has a day."""
    own = _OWN_TIME.search(text, 0, ENOUGH)
    time = dated(own[1]) if own else parse(text[:ENOUGH]).stamp
    return time if time and time.clock is not Clock.UPTIME else None


def _is_a_sample(text: str) -> bool:
    """A record within a question or a guess."""
    inline = None if starts_a_record(text) else _INLINE.search(text, 0, ENOUGH)
    lead = text[: inline.start()].rpartition(". ")[2] if inline else ""
    return bool(lead) and (asks_for(lead) or suggests(lead))
