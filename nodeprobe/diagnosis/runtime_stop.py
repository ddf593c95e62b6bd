"""K3s and RKE2 kill their containerd when they are stopped, and log that as an error."""

from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.result import Result


def review(_ctx: DiagnosisContext, result: Result, occurrence: ErrorOccurrence) -> Result | None:
    return None if result.id == "runtime.crashed" and occurrence.run.expected_exit else result
