"""What the node's own state says of its health, whatever its logs say."""

from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.logs.times import Mark
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.component_state import CLUSTER_SERVICES, ServiceName
from nodeprobe.model.result import Status

# kubelet prints nothing when one of these faults ends, so a check has to show it.
RETESTED_BY: dict[str, tuple[str, ...]] = {
    "kubelet.apiserver-unreachable": CLUSTER_SERVICES,
    "kubelet.runtime-unreachable": (ServiceName.RUNTIME,),
    "kubelet.client-cert-expired": (ServiceName.CERTIFICATE,),
}
_NO_CNI = "kubelet.cni-not-ready"
_FREE_SPACE, _FREE_INODES = 0.15, 0.05  # with these shares free, no stock kubelet evicts pods


def passes(ctx: DiagnosisContext, service: str, since: Mark | None = None) -> bool:
    """True if that check last passed, and did so after `since`."""
    runs = _runs(ctx, service)
    after = since.stamp.seconds if since and since.stamp else None
    return bool(runs) and all(
        run.status is Status.OK and (after is None or run.started > after) for run in runs
    )


def fails(ctx: DiagnosisContext, service: str) -> bool:
    return any(not run.route_works and run.failures for run in _runs(ctx, service))


def kubelet_is_healthy(ctx: DiagnosisContext) -> bool:
    """An answer from before its present run does not count."""
    state = ctx.node.kubelet
    history = ctx.histories.get(state.component) if state else None
    since = history.running_since if history else None
    return since is not None and passes(ctx, ServiceName.KUBELET, since)


def shows_recovery(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    """True if what the error complained of has since been seen to work."""
    state, name = ctx.node.kubelet, occurrence.hit.case.id
    if not (state and state.kubelet and kubelet_is_healthy(ctx)):
        return False
    if name == _NO_CNI:
        return bool(state.kubelet.has_cni)
    if "reclaims" in occurrence.hit.values:
        return _disks_have_room(ctx)
    services = RETESTED_BY.get(name, ())
    return any(passes(ctx, service, occurrence.last) for service in services)


def _disks_have_room(ctx: DiagnosisContext) -> bool:
    disks = ctx.node.host.disks if ctx.node.host else ()
    return bool(disks) and all(
        disk.free_bytes >= _FREE_SPACE * disk.total_bytes
        and (disk.free_inodes or 0) >= _FREE_INODES * disk.total_inodes
        for disk in disks
    )


def _runs(ctx: DiagnosisContext, service: str) -> list[CheckRun]:
    return [run for run in ctx.node.runs if run.key.probe == service]
