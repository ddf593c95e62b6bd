"""What a healthy node pays: memory, CPU, and the time that `check` takes."""

import statistics
import time

from tests.benchmarks import logs, meters, readers
from tests.benchmarks.results import Measure
from tests.lab import Lab, containers, lab_authority
from tests.lab.certs import lab_certificate
from tests.lab.rancher import Rancher
from tests.lab.rke2 import Rke2Node
from tests.lab.webhook import Receiver

WARM_UP, WINDOW = 10, 120  # the window holds two probe rounds
SECONDS_A_LINE = 2
WATCHDOG = {"WATCHDOG_USEC": "60000000"}  # the unit's, which wakes the loop


class Watched:
    """The daemon on default settings, with one HTTPS webhook."""

    def __init__(self, lab, node, rancher):
        self.node, self.rancher = node, rancher
        self.receiver = Receiver(lab.servers, 8443, certificate=lab_certificate())
        node.trust(lab_authority())
        node.write(readers.LOG, "")
        node.configure(
            f'[[log]]\npath = "{readers.LOG}"\ncomponent = "kubelet"\n'
            f'[[webhook]]\nurl = "{self.receiver.url}"\n'
        )
        node.journal.sync()
        self.daemon = node.daemon(env=readers.UNIT_ENVIRONMENT | WATCHDOG)
        self.process = self.daemon.process

    def write(self, lines):
        for line in lines:
            self.node.append(readers.LOG, line + "\n")

    def check_seconds(self):
        runs = [meters.usage(self.node, *self.node.command, "check") for _ in range(7)]
        assert all(run.status == 0 for run in runs), runs[0].output
        return statistics.median(run.wall for run in runs)


def measure(bench):
    with Lab() as first, Lab() as second, Lab() as peers:
        worker = Rke2Node(first)
        worker.join()
        plain = Watched(first, first.node, worker.rancher)
        rancher = Rancher(second.servers)
        readers.start_agent(second.enter(containers.engine()), rancher)
        docker = Watched(second, second.new_node(docker=True), rancher)
        monit = readers.Monit(peers.new_node(), cycle=60)
        mtail = readers.Mtail(peers.new_node())
        ours, everyone = (docker, plain), (docker, plain, monit, mtail)

        time.sleep(WARM_UP)
        requests = [len(each.rancher.requests) for each in ours]
        costs = _cpu_a_minute(everyone)
        for each, before in zip(ours, requests, strict=True):
            assert len(each.rancher.requests) > before > 0, "it did not probe"
            assert not each.daemon.alarms(), each.daemon.output()
        checks = [each.check_seconds() for each in ours]

        for each in ours:
            each.write([logs.decisive()])
        for each in ours:
            each.receiver.wait_for("finding.opened", logs.DECISIVE_FINDING)
        time.sleep(2)
        sizes = [meters.footprint(each.process) for each in everyone]

    totals = [size.rss + size.children_rss for size in sizes]
    peer_sizes, peer_costs = totals[2:], costs[2:]
    bench.results.measures += [
        Measure("Idle RSS, watching Docker", "MiB", totals[0], 56, 45),
        Measure("Idle RSS, RKE2 node with no Docker", "MiB", totals[1], 50, 35, *peer_sizes),
        Measure("CPU a minute, healthy Docker node", "s", costs[0], 0.06, 0.02),
        Measure("CPU a minute, healthy RKE2 node", "s", costs[1], 0.06, 0.02, *peer_costs),
        Measure("`check`, healthy Docker node", "s", checks[0], 1.5, 0.7),
        Measure("`check`, healthy RKE2 node", "s", checks[1], 1.5, 0.7),
    ]


def _cpu_a_minute(contestants):
    before, began = [meters.cpu(each.process) for each in contestants], time.monotonic()
    for number in range(WINDOW // SECONDS_A_LINE):
        for each in contestants:
            each.write([logs.quiet_line(number)])
        time.sleep(SECONDS_A_LINE)
    minutes = (time.monotonic() - began) / 60
    return [
        (meters.cpu(each.process) - used) / minutes
        for each, used in zip(contestants, before, strict=True)
    ]
