"""CPU a line, against the plain loop on the same log."""

import time
from functools import partial
from typing import NamedTuple

from tests.benchmarks import logs, meters, plain_loop, problem_detector
from tests.benchmarks.results import Measure, figure, table
from tests.lab import Lab
from tests.lab.lines import text
from tests.lab.node import product_python

BASELINE = "plain loop"
USUAL, STORM = "1% match", "all match and differ"
LINES = {
    USUAL: 100_000,
    "all differ": 50_000,
    "all match": 20_000,
    STORM: 10_000,
    "new numbers": 10_000,
    "new words": 3_000,
}
# By contestant and log: the limit and the goal, as multiples of the plain loop.
JUDGED = {
    ("`explain`", USUAL): (0.6, 0.5),
    ("daemon on a file", USUAL): (0.6, 0.5),
    ("daemon on the journal", USUAL): (2, 1.2),
    ("daemon on Docker", USUAL): (1, 0.5),
    ("daemon on Docker with a TTY", USUAL): (1, 0.5),
    ("`explain`", STORM): (2, 1),
    ("daemon on a file", STORM): (2, 1),
    ("daemon on the journal", STORM): (2.5, 1.5),
}
RUNS = 3  # of what is judged; other work on the machine only ever adds time, so the least counts


class Cost(NamedTuple):
    """Seconds a line. The machine's speed drifts, so the plain loop is timed beside each run."""

    own: float
    plain_loop: float

    @property
    def ratio(self):
        return self.own / self.plain_loop

    def __str__(self):
        return f"{figure(self.own * 1e6, 'µs')} ({self.ratio:.2f}x)"


def measure(bench):
    followers = bench.followers() | problem_detector.followers()
    costs = {mix: _costs(followers, mix, count) for mix, count in LINES.items()}
    for (name, mix), limits in JUDGED.items():
        title = f"CPU a line against the plain loop, {mix}: {name}"
        bench.results.measures.append(Measure(title, "x", costs[mix][name].ratio, *limits))
    rows = [[name, *(str(column[name]) for column in costs.values())] for name in costs[USUAL]]
    bench.results.details.append(table(["CPU a line", *costs], rows))


def _costs(followers, mix, count):
    """By contestant."""
    lines = [*logs.generate(count, mix), logs.decisive()]
    with Lab() as lab:
        node = lab.node
        whole, short = node.write("/run/whole", text(lines)), node.write("/run/short", lines[-1])

        def least(runs, *timers):
            """Of each timer, and then of the plain loop, in seconds a line."""
            times = [(*(each() for each in timers), _plain_loop(node, whole)) for _ in range(runs)]
            return [min(column) / len(lines) for column in zip(*times, strict=True)]

        on_whole, on_short, loop = least(
            RUNS, *(partial(_explain, node, f) for f in (whole, short))
        )
        costs = {BASELINE: Cost(loop, loop), "`explain`": Cost(on_whole - on_short, loop)}
        for name, start in followers.items():
            runs = RUNS if (name, mix) in JUDGED else 1
            costs[name] = Cost(*least(runs, partial(_followed, start, lines)))
    return costs


def _followed(start, lines):
    with Lab() as lab:
        reader = start(lab)
        time.sleep(0.5)  # for the work of starting up to end
        before = meters.cpu(reader.process)
        reader.write(lines)
        reader.wait(every=0.2)
        return meters.cpu(reader.process) - before


def _plain_loop(node, path):
    run = node.run(product_python(), plain_loop.__file__, path, check=True)
    return float(run.stdout.split()[0])


def _explain(node, path):
    run = meters.usage(node, *node.command, "explain", "--json", path)
    assert logs.DECISIVE_FINDING in run.output, run.output
    return run.cpu
