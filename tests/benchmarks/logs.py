"""The synthetic kubelet logs that every contestant reads."""

import random
import string
import time
import uuid

from tests.lab.lines import klog

ORDINARY = (
    'kubelet.go:2430] "SyncLoop ADD" source="api" pods=["shop/{pod}"]',
    'kubelet.go:2462] "SyncLoop (PLEG): event for pod" pod="shop/{pod}" event={{"ID":"{uid}",'
    '"Type":"ContainerStarted"}}',
    'kubelet.go:2534] "SyncLoop (probe)" probe="readiness" status="ready" pod="shop/{pod}"',
    'reconciler_common.go:247] "operationExecutor.VerifyControllerAttachedVolume started for '
    'volume \\"kube-api-access\\" (UniqueName: \\"projected/{uid}\\")" pod="shop/{pod}"',
    'operation_generator.go:721] "MountVolume.SetUp succeeded for volume \\"config\\"" '
    'pod="shop/{pod}"',
    'scope.go:117] "RemoveContainer" containerID="{uid}"',
    'kubelet_volumes.go:163] "Cleaned up orphaned pod volumes dir" podUID="{uid}"',
    'topology_manager.go:215] "Topology Admit Handler" podUID="{uid}" podName="{pod}"',
    'pod_startup_latency_tracker.go:104] "Observed pod startup duration" pod="shop/{pod}"',
    'prober.go:107] "Probe failed" probeType="Readiness" pod="shop/{pod}" probeResult="failure" '
    'output="HTTP probe failed with statuscode: 503"',
)
FAILING = (
    'kubelet_node_status.go:96] "Unable to register node with API server" err="Post \\"https://'
    '{host}:6443/api/v1/nodes\\": dial tcp {address}:6443: connect: connection refused"',
    'controller.go:145] "Failed to ensure lease exists, will retry" err="Get \\"https://{host}:6443'
    '/apis/coordination.k8s.io/v1/leases\\": dial tcp {address}:6443: i/o timeout"',
    'reflector.go:150] Failed to watch *v1.Node: Get "https://{host}:6443/api/v1/nodes": dial '
    "tcp: lookup {host} on 10.77.2.10:53: no such host",
    'reflector.go:150] Failed to watch *v1.Service: Get "https://{host}:6443/api/v1/services": '
    "x509: certificate signed by unknown authority",
)
# name: (the share of lines that match a rule, whether no two lines name the same things)
MIXES = {
    "1% match": (0.01, False),
    "all match": (1.0, False),
    "all differ": (0.01, True),
    "all match and differ": (1.0, True),
    "new numbers": (1.0, True),
    "new words": (1.0, True),  # the hosts' names are letters, so no line is a repeat
}
DECISIVE_FINDING = "host.disk-full"
DECISIVE_PATTERN = "no space left on device"


def decisive():
    """A fatal line unlike any other. Whoever reports it has read all that came before."""
    return klog("F", f"write /var/lib/kubelet/pki/kubelet.crt: {DECISIVE_PATTERN}")


def generate(count, mix="1% match", seed=0):
    """Each line has its own timestamp. Unless all differ, they name 50 pods and one server."""
    share, distinct = MIXES[mix]
    chance = random.Random(seed)

    def names():
        bits = chance.getrandbits(128)
        server = {"host": "cluster.lab.test", "address": "10.77.2.10"}
        if distinct:
            server = {"host": f"n{bits >> 96:x}.lab.test", "address": f"10.78.{bits % 250}.10"}
        if mix == "new numbers":
            server["host"] = f"node-{bits % 10_000}.lab.test"
        if mix == "new words":
            server["host"] = "".join(chance.choices(string.ascii_lowercase, k=9)) + ".lab.test"
        return {"pod": f"web-{bits >> 80:x}", "uid": uuid.UUID(int=bits), **server}

    usual = [names() for _ in range(50)]
    stamp = time.strftime("%m%d %H:%M:%S", time.gmtime())
    for number in range(count):
        level, shapes = ("E", FAILING) if chance.random() < share else ("I", ORDINARY)
        message = chance.choice(shapes).format(**(names() if distinct else chance.choice(usual)))
        yield f"{level}{stamp}.{number % 1_000_000:06}    7412 {message}"


def quiet_line(number):
    """What a healthy kubelet says now and then."""
    return klog(
        "I", f'"SyncLoop (probe)" status="ready" pod="shop/web-{number}"', "kubelet.go:2534"
    )
