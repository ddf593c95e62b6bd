"""What ten times as many open incidents cost."""

import time
from itertools import pairwise

from tests.benchmarks import meters
from tests.benchmarks.results import Measure, figure, table
from tests.daemon.rig import LOG, OPENED, RESOLVED, Rig
from tests.lab import Lab

FEW, MANY = 15, 150
MUST, AIM = 12, 10
HELD = 20  # seconds
PHASES = ("Opening", f"Open for {HELD} s", "Resolving")


def measure(bench):
    few, many = _cpu_by_phase(FEW), _cpu_by_phase(MANY)
    worst = max(more / less for less, more in zip(few, many, strict=True))
    name = f"CPU with {MANY} open incidents against {FEW}, in the worst phase"
    bench.results.measures.append(Measure(name, "x", worst, MUST, AIM))
    rows = [
        [phase, figure(1000 * less, "ms"), figure(1000 * more, "ms"), figure(more / less, "x")]
        for phase, less, more in zip(PHASES, few, many, strict=True)
    ]
    bench.results.details.append(table(["CPU", f"{FEW} incidents", f"{MANY}", "Ratio"], rows))


def _cpu_by_phase(count):
    """Each incident is a site rule's, and goes to the journal, standard output and a webhook."""
    names = [f"p{number}" for number in range(count)]
    with Lab() as lab:
        rig = Rig(lab, lab.node)
        rig.add_rules(*(f"p{number}" for number in range(MANY)))
        rig.configure('[metrics]\ntextfile = "/run/nodeprobe.prom"\n', settle="4s")
        lab.node.journal.sync()
        receiver = rig.webhook()
        daemon = lab.node.daemon()
        rig.status(until=lambda status: not status["warming_up"])

        def announce(event, line):
            lab.node.append(LOG, "".join(line.format(name) for name in names))
            daemon.wait_for(event, count=count, timeout=300)
            receiver.wait_for(event, f"site.{names[-1]}", timeout=300)

        times = [meters.cpu(daemon.process)]
        for phase in (
            lambda: announce(OPENED, "part {} is broken\n"),
            lambda: time.sleep(HELD),
            lambda: announce(RESOLVED, "part {} works again\n"),
        ):
            phase()
            times.append(meters.cpu(daemon.process))
    return [after - before for before, after in pairwise(times)]
