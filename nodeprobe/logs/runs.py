"""One run of a program, from its start to its exit."""

from dataclasses import dataclass

from nodeprobe.logs.times import Mark

MIN_HEALTHY_RUN, MAX_PROOF = 120.0, 300.0  # seconds


@dataclass(eq=False, slots=True)
class Run:
    started: Mark | None = None
    ended: Mark | None = None
    has_errors: bool = False
    expected_exit: bool = False  # it is stopping on purpose, or exits as it is meant to
    counted: bool = False  # among the exits
    succeeded: bool = False  # it logged a success, such as being ready
    stopping: Mark | None = None

    @property
    def lifetime(self) -> float:
        """Seconds from its start to its end; 0 if either is unknown."""
        end = self.ended or self.stopping
        return (end.since(self.started) or 0) if end and self.started else 0

    def stop(self, mark: Mark) -> None:
        self.expected_exit, self.stopping = True, mark

    def proof_time(self, failed_at: Mark) -> float:
        """How long a later run must live to be past the point at which this one failed."""
        took = failed_at.since(self.started) if self.started else None
        return MIN_HEALTHY_RUN if took is None else min(MAX_PROOF, 2 * took + 10)
