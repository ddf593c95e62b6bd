"""The log format of CRI runtimes: "<time> <stream> <F|P> <text>", where P marks a part."""

from nodeprobe.formats.lines import MAX_LINE, bounded_after_time

_STREAMS = ("stdout", "stderr")


class CriLines:
    def __init__(self) -> None:
        self._parts: dict[str, str] = {}  # by stream

    def feed(self, records: list[str]) -> list[str]:
        """Returns the complete lines, each as "<time> <text>"."""
        lines = []
        for record in records:
            try:
                time, stream, tags, text = record.split(" ", 3)
            except ValueError:
                time, stream, tags, text = (*record.split(" "), "", "", "")[:4]
            if stream not in _STREAMS or not tags:
                lines.append(record)
            elif tags == "F" and not self._parts:
                lines.append(f"{time} {text}")
            else:
                line = self._parts.pop(stream, None) or f"{time} "
                if len(line) <= 2 * MAX_LINE:
                    line += text
                if tags.startswith("P"):
                    self._parts[stream] = line
                else:
                    lines.append(bounded_after_time(line))
        return lines

    def flush(self) -> list[str]:
        """Returns the partial lines that are left, as when a container has exited."""
        lines = [bounded_after_time(line) for line in self._parts.values()]
        self._parts.clear()
        return lines
