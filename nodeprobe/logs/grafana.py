"""Takes the lines out of Grafana's CSV and JSON downloads. Its text download is a prefixed log."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from nodeprobe.formats.documents import from_json, text_at

_LINE_COLUMN = re.compile(r"""(?i)[,;\t][" ]{0,3}line[" ]{0,3}(?:[,;\t]|$)""")
_JSON_START = '[{"line":'
_HEADER_WITHIN = 8  # lines; a spreadsheet may have put a title above it
_MAX_HEADER = 2000


def exported_lines(texts: Iterable[str]) -> Iterator[str]:
    """Each after its time. Any other log is left as it is."""
    rest = iter(texts)
    first = list(islice(rest, _HEADER_WITHIN))
    for number, text in enumerate(first):
        before, after = first[:number], chain(first[number + 1 :], rest)
        if text.startswith(_JSON_START) and isinstance(rows := from_json(text), list):
            stamped = (_stamped(text_at(row, "timestamp"), text_at(row, "line")) for row in rows)
            return chain(before, chain.from_iterable(stamped), after)
        if len(text) < _MAX_HEADER and (column := _LINE_COLUMN.search(text)):
            delimiter = column[0][0]
            names = [name.strip('" ').lower() for name in text.split(delimiter)]
            if "time" in names and "line" in names:
                return chain(before, _csv_lines(names, delimiter, after))
    return chain(first, rest)


def _csv_lines(names: list[str], delimiter: str, texts: Iterator[str]) -> Iterator[str]:
    """What cannot be read as a row is passed on as it is."""
    unread: list[str] = []

    def noted(text: str) -> str:
        unread.append(text)
        return f"{text}\n"

    rows = csv.reader(map(noted, texts), delimiter=delimiter)
    while True:
        try:
            row = dict(zip(names, next(rows), strict=False))
        except StopIteration:
            return
        except csv.Error:  # a cell of over 128 KiB
            row = {}
        time = row.get("tsns") or row.get("time", "")
        yield from _stamped(time, row["line"]) if "line" in row else unread
        unread.clear()


def _stamped(time: str, message: str) -> list[str]:
    return [f"{time}\t{line}" for line in message.rstrip("\n").split("\n")]
