"""CPU a line, against the plain loop on the same log."""

import time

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


def measure(bench):
    followers = bench.followers() | problem_detector.followers()
    costs = {mix: _costs(followers, mix, count) for mix, count in LINES.items()}
    for (name, mix), limits in JUDGED.items():
        ratio = costs[mix][name] / costs[mix][BASELINE]
        title = f"CPU a line against the plain loop, {mix}: {name}"
        bench.results.measures.append(Measure(title, "x", ratio, *limits))
    rows = [[name, *(_cell(column, name) for column in costs.values())] for name in costs[USUAL]]
    bench.results.details.append(table(["CPU a line", *costs], rows))


def _cell(column, name):
    return f"{figure(column[name] * 1e6, 'µs')} ({column[name] / column[BASELINE]:.2f}x)"


def _costs(followers, mix, count):
    """Seconds a line, by contestant."""
    lines = [*logs.generate(count, mix), logs.decisive()]
    with Lab() as lab:
        costs = _whole_file(lab.node, lines)
    for name, start in followers.items():
        runs = RUNS if (name, mix) in JUDGED else 1
        costs[name] = min(_followed(start, lines) for _ in range(runs))
    return {name: seconds / len(lines) for name, seconds in costs.items()}


def _followed(start, lines):
    with Lab() as lab:
        reader = start(lab)
        time.sleep(0.5)  # for the work of starting up to end
        before = meters.cpu(reader.process)
        reader.write(lines)
        reader.wait(every=0.2)
        return meters.cpu(reader.process) - before


def _whole_file(node, lines):
    whole, short = node.write("/run/whole", text(lines)), node.write("/run/short", lines[-1])

    def loop():
        return float(
            node.run(product_python(), plain_loop.__file__, whole, check=True).stdout.split()[0]
        )

    def explain(path):
        run = meters.usage(node, *node.command, "explain", "--json", path)
        assert logs.DECISIVE_FINDING in run.output, run.output
        return run.cpu

    runs = [(loop(), explain(whole), explain(short)) for _ in range(RUNS)]
    baseline, on_whole, on_short = map(min, zip(*runs, strict=True))
    return {BASELINE: baseline, "`explain`": on_whole - on_short}
