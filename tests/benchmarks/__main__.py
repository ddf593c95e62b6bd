"""Prints the figures as Markdown. Exits with 1 if one is over its limit, and 2 if it cannot run."""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests import needs
from tests.benchmarks import idle, incidents, latency, leaks, readers, throughput
from tests.benchmarks.results import Results
from tests.lab import containers, guard
from tests.lab.sandbox import REPOSITORY

PARTS = {
    "idle": idle,
    "throughput": throughput,
    "incidents": incidents,
    "latency": latency,
    "leaks": leaks,
}
PAGE = REPOSITORY / "docs/performance.md"


@dataclass
class Bench:
    folder: Path  # seen by the nodes and by the engine
    results: Results = field(default_factory=Results)

    def followers(self):
        """By name, the functions that start a contestant in a lab."""

        def on_docker(lab, tty=False):
            docker = lab.enter(containers.engine())
            return readers.OnDocker(lab.new_node(docker=True), docker, self.folder, tty)

        return {
            "daemon on Docker": on_docker,
            "daemon on Docker with a TTY": lambda lab: on_docker(lab, tty=True),
            "daemon on the journal": lambda lab: readers.OnJournal(lab.node),
            "daemon on a file": lambda lab: readers.OnFile(lab.node),
            "monit": lambda lab: readers.Monit(lab.node),
            "mtail": lambda lab: readers.Mtail(lab.node),
        }


def run(parts):
    for peer in ("monit", "mtail"):
        needs.program(peer)
    with guard.sealed(), tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for name in parts:
            print(f"{name}...", end=" ", file=sys.stderr, flush=True)
            began = time.monotonic()
            PARTS[name].measure(bench)
            print(f"{time.monotonic() - began:.0f} s", file=sys.stderr)
    return bench.results


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    choice.add_argument("--write", action="store_true", help="also update docs/performance.md")
    args = parser.parse_args()
    sys.addaudithook(guard.audit)
    try:
        results = run(args.only or PARTS)
    except pytest.skip.Exception as lack:
        parser.exit(2, f"The benchmark {lack.msg}. See docs/performance.md.\n")
    print(results.markdown(), "", *results.shortfalls(), sep="\n")
    if args.write:
        results.write_into(PAGE)
    return int(any(measure.missed for measure in results.measures))


if __name__ == "__main__":
    sys.exit(main())
