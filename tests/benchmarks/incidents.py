"""What ten times as many open incidents cost."""

import time

from tests.benchmarks import meters
from tests.benchmarks.results import Measure, figure, table
from tests.daemon.rig import LOG, OPENED, RESOLVED, Rig
from tests.lab import Lab

FEW, MANY = 15, 150
LIMIT, GOAL = 12, 10
HELD = 30  # seconds
PHASES = ("Opening", f"Open for {HELD} s", "Resolving")


def measure(bench):
    # Side by side, so that whatever else the machine does slows both alike.
    with Lab() as one, Lab() as other:
        nodes = FaultyNode(one, FEW), FaultyNode(other, MANY)
        opening = [node.announce(OPENED, "part {} is broken\n") for node in nodes]
        before = [node.cpu() for node in nodes]
        time.sleep(HELD)
        held = [node.cpu() - began for node, began in zip(nodes, before, strict=True)]
        resolving = [node.announce(RESOLVED, "part {} works again\n") for node in nodes]
    few, many = zip(opening, held, resolving, strict=True)
    worst = max(more / less for less, more in zip(few, many, strict=True))
    name = f"CPU with {MANY} open incidents against {FEW}, in the worst phase"
    bench.results.measures.append(Measure(name, "x", worst, LIMIT, GOAL))
    rows = [
        [phase, figure(1000 * less, "ms"), figure(1000 * more, "ms"), figure(more / less, "x")]
        for phase, less, more in zip(PHASES, few, many, strict=True)
    ]
    bench.results.details.append(table(["CPU", f"{FEW} incidents", f"{MANY}", "Ratio"], rows))


class FaultyNode:
    """Each incident is a site rule's, and goes to the journal, standard output and a webhook."""

    def __init__(self, lab, count):
        names = [f"p{number}" for number in range(MANY)]
        self.node, self.names, rig = lab.node, names[:count], Rig(lab, lab.node)
        rig.add_rules(*names)
        rig.configure('[metrics]\ntextfile = "/run/nodeprobe.prom"\n', settle="4s")
        self.node.journal.sync()
        self.receiver = rig.webhook()
        self.daemon = self.node.daemon()
        rig.status(until=lambda status: not status["warming_up"])

    def cpu(self):
        return meters.cpu(self.daemon.process)

    def announce(self, event, line):
        """Returns the CPU time that it took."""
        began = self.cpu()
        self.node.append(LOG, "".join(line.format(name) for name in self.names))
        self.daemon.wait_for(event, count=len(self.names), timeout=300)
        self.receiver.wait_for(event, f"site.{self.names[-1]}", timeout=300)
        return self.cpu() - began
