"""Puts the logs of a pasted thread in the place of its file."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from nodeprobe.logs.match import LineMatcher
from nodeprobe.logs.thread.excerpts import excerpts
from nodeprobe.model.node_report import NodeReport
from nodeprobe.saved.inputs import Saved
from nodeprobe.saved.listing import InputFile
from nodeprobe.saved.streams import stream_of

_WRITTEN = (".txt", ".md", ".eml")  # in a folder, only these may be threads


class ThreadLog(NamedTuple):
    """One of several in a thread, to be diagnosed alone."""

    file: InputFile
    label: str
    is_aside: bool  # the thread is about another

    def labelled(self, report: NodeReport) -> NodeReport:
        name = report.name or self.label
        return replace(report, name=name, source=self.label, is_aside=self.is_aside)


def without_threads(
    files: Iterable[InputFile], matcher: LineMatcher
) -> tuple[list[InputFile], list[ThreadLog]]:
    """The files that are one log each, and the logs of the threads that hold several."""
    single: list[InputFile] = []
    several: list[ThreadLog] = []
    for file in files:
        found = _logs_in(file, matcher)
        if len(found) > 1:
            several += found
        else:
            single.append(found[0].file if found else file)
    return single, several


def _logs_in(file: InputFile, matcher: LineMatcher) -> list[ThreadLog]:
    """Empty if it is to be read as it is."""
    opener = file.preview or file.open
    if not (opener and (file.asked_for or file.name.endswith(_WRITTEN))) or file.place:
        return []
    with opener() as saved:
        found = excerpts(saved.lines(), matcher)
        file = replace(file, preview=None, problems=[*file.problems, *saved.problems])
    return [
        ThreadLog(_holding(file, each.lines), each.label, is_aside=number > 0)
        for number, each in enumerate(found)
    ]


def _holding(file: InputFile, lines: list[str]) -> InputFile:
    data = "".join(f"{line}\n" for line in ["", *lines]).encode(errors="replace")

    def reopen() -> nullcontext[Saved]:
        return nullcontext(Saved(file.name, data[:1024], stream_of(iter([data])), file.asked_for))

    return replace(file, open=reopen)
