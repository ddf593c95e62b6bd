"""Says so when a saved log ends too soon after a start to tell a stall from a normal wait."""

from dataclasses import replace

from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.result import Result
from nodeprobe.rulebook.rules import FOREVER
from nodeprobe.text.durations import format_duration

_NORMAL_START = 60.0  # seconds


def review(ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result:
    """It stays a fault: most who paste such a log do so because nothing follows."""
    history = ctx.histories[occurrence.component]
    started = history.current.started
    # A wait that is logged only once may have lasted for any time after the last line.
    if ctx.now or not (result.waiting and started) or occurrence.ttl == FOREVER or history.exits:
        return result
    age = ctx.age(occurrence.component, started)
    if age is None or not 0 <= age < _NORMAL_START or started.after(occurrence.first):
        return result
    note = (
        f"note: a normal start logs this too, and the log ends {format_duration(age)} after the "
        "start. It is a fault only if it goes on for minutes."
    )
    return replace(result, evidence=(*result.evidence, note))
