"""Keeps the end of each component's log. Lines are parsed only when somebody asks for them."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from nodeprobe.logs.attribution import Attribution
from nodeprobe.logs.parse import Line, parse
from nodeprobe.logs.pasted import records_in
from nodeprobe.logs.prefixes import program_of
from nodeprobe.logs.routine_errors import is_routine
from nodeprobe.logs.times import LogTime, Mark
from nodeprobe.logs.workloads import own_words
from nodeprobe.text.redact import Secrets, printable, shorten

_SHOWN = 3
_KEPT = 24  # repeats and lines about pods are not shown
_MAX_KEPT_LINE = 16 << 10  # a longer one is left out: a cut could hide a secret from its pattern
_MAX_MESSAGE = 240
_MAX_ENVELOPES = 256
_ENVELOPE_WITHIN = 200
_EXITED = ".service: Main process exited"
# systemd adds these to every exit, and they would be all of the last lines.
_AFTER_EXIT = re.compile(
    r"\S{1,100}\.service: (?:Main process exited|Failed with result|Scheduled restart job|Consumed "
    r"|Unit process \d|Found left-over process|This usually indicates|Unit entered failed)"
)


class Tail:
    """The last records of one log, not yet redacted."""

    def __init__(self, *, is_live: bool = True) -> None:
        self._texts: deque[str] = deque(maxlen=_KEPT)
        self._is_live = is_live
        self.before_exit: Tail | None = None  # as it was when its unit's process last exited

    def extend(self, texts: Sequence[str]) -> None:
        if self._is_live and (exits := [at for at, text in enumerate(texts) if _EXITED in text]):
            self.before_exit = Tail(is_live=False)
            self.before_exit.extend([*self._texts, *texts[: exits[-1]]])
        self._texts.extend([text for text in texts[-_KEPT:] if len(text) <= _MAX_KEPT_LINE])

    def is_older_than(self, other: "Tail") -> bool:
        """False if their times do not tell."""
        return (Mark(1, other._stamp()).since(Mark(0, self._stamp())) or 0) > 0

    def messages(self, secrets: Secrets) -> tuple[str, ...]:
        """The last few distinct ones, oldest first."""
        found: dict[str, None] = {}
        for line in self._newest_first():
            # Redacted first, because removing a pod's text may also cut a secret.
            text = own_words(printable(secrets.redact(line.text))).text
            if text.strip("- ") and not _AFTER_EXIT.match(text):
                found[shorten(text, _MAX_MESSAGE)] = None
            if len(found) == _SHOWN:
                break
        return tuple(reversed(found))

    def ending(self) -> list[str]:
        """The last two messages that are no routine: an error may be followed by "retrying"."""
        lines = (line for line in self._newest_first() if not (line.error and is_routine(line)))
        texts = (own_words(line.text).text for line in lines)
        return list(islice(filter(None, texts), 2))

    def _stamp(self) -> LogTime | None:
        return next((line.stamp for line in self._newest_first() if line.stamp), None)

    def _newest_first(self) -> Iterator[Line]:
        for text in reversed(self._texts):
            yield from map(parse, reversed(records_in(text)))


class SavedTails:
    """Sorts the lines of one saved log by component."""

    def __init__(self, attribution: Attribution) -> None:
        self.tails: dict[str, Tail] = defaultdict(partial(Tail, is_live=False))
        self._attribution = attribution
        self._programs: dict[str, str] = {}  # by the part of a line that names one

    def add(self, texts: Sequence[str], enveloped: bool) -> None:
        """Call this before the attribution moves on to another component."""
        groups = self._by_program(texts) if enveloped else {"": texts}
        for program, its_texts in groups.items():
            if its_texts and (component := self._attribution.component(program, "")):
                self.tails[component].extend(its_texts)

    def _by_program(self, texts: Iterable[str]) -> dict[str, Sequence[str]]:
        groups: dict[str, list[str]] = defaultdict(list)
        programs = self._programs
        for text in texts:
            key = _program_part(text)
            if key not in programs:
                if len(programs) >= _MAX_ENVELOPES:
                    programs.clear()
                programs[key] = parse(text[:_MAX_KEPT_LINE]).program
            groups[programs[key]].append(text)
        return dict(groups)


def _program_part(text: str) -> str:
    """The same for lines of one program. Every line passes here, so it is kept to plain cuts."""
    if text.startswith("{"):
        if "CONTAINER_NAME" in text or "[0]: " in text:
            return text[:_MAX_KEPT_LINE]
        return text.partition('"SYSLOG_IDENTIFIER"')[2].partition(",")[0][:_ENVELOPE_WITHIN]
    envelope, _, rest = text[:_ENVELOPE_WITHIN].partition(": ")
    # RFC 5424 and Loki's labels put no colon after the program.
    has_no_tag = text.startswith("<") or "{" in envelope
    name = program_of(text) if has_no_tag else envelope.rpartition(" ")[2]
    # A supervisor's child is named in a second envelope.
    return name + rest.partition("[0]: ")[0] if "[0]: " in rest else name
