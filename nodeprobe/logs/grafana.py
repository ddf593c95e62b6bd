"""Takes the lines out of Grafana's CSV and JSON downloads. Its text download is a prefixed log."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from nodeprobe.formats.documents import from_json, text_at

_CSV_HEADER = re.compile(r'(?=(?:.{0,900},)?"Time"(?:,|$))(?:.{0,900},)?"Line"(?:,|$)')
_JSON_START = '[{"line":'


def exported_lines(texts: Iterable[str]) -> Iterator[str]:
    """Each after its time. Any other log is left as it is."""
    rest = iter(texts)
    first = list(islice(rest, 1))
    if first and _CSV_HEADER.match(first[0]):
        return _csv_lines(first[0], rest)
    if first and first[0].startswith(_JSON_START) and isinstance(rows := from_json(first[0]), list):
        stamped = (_stamped(text_at(row, "timestamp"), text_at(row, "line")) for row in rows)
        return chain(chain.from_iterable(stamped), rest)
    return chain(first, rest)


def _csv_lines(header: str, texts: Iterator[str]) -> Iterator[str]:
    rows = csv.DictReader(f"{text}\n" for text in chain([header], texts))
    try:
        for row in rows:
            yield from _stamped(row.get("tsNs") or row.get("Time") or "", row.get("Line") or "")
    except csv.Error:  # a cell of over 128 KiB
        yield from _csv_lines(header, texts)


def _stamped(time: str, message: str) -> list[str]:
    return [f"{time}\t{line}" for line in message.rstrip("\n").split("\n")]
