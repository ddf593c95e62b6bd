"""Do the mounts let the node write and run its programs, and share mounts with its pods?"""

import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from nodeprobe.checks.host.machine import Machine, Mount
from nodeprobe.checks.host.symptoms import UNEXPLAINED, blocking
from nodeprobe.components.kubelet import KUBELET
from nodeprobe.components.rancher import SYSTEM_AGENT
from nodeprobe.model.result import Result, Symptom

_REFUSALS = ("host.exec-denied", "host.permission-denied")
_CNI_PROGRAMS = "/opt/cni/bin"


def _mount_of(machine: Machine, path: str) -> Mount | None:
    real = _real_path(machine, PurePosixPath(path))
    holding = [each for each in reversed(machine.mounts) if real.is_relative_to(each.point)]
    return max(holding, key=lambda mount: len(mount.point), default=None)


def _real_path(machine: Machine, path: PurePosixPath) -> PurePosixPath:
    """Follows links, by which data folders are often moved."""
    root = machine.files.locate("/")
    for known in (path, *path.parents):
        if located := machine.files.locate(str(known)):
            inside = PurePosixPath("/", PurePosixPath(located).relative_to(root))
            return inside / path.relative_to(known)
    return path


def program_folders(machine: Machine) -> list[str]:
    """Where the node unpacks programs and runs them."""
    folders = []
    if state := machine.distribution:
        folders.append(f"{state.data_dir}/{'bin' if state.component == 'k0s' else 'data'}")
    for_rancher = machine.is_template and not (state or machine.has_program("kubeadm"))
    if for_rancher or SYSTEM_AGENT.name in machine.states:
        folders.append("/var/lib/rancher/agent")
    return folders


def noexec(machine: Machine) -> Iterator[Result]:
    folders = program_folders(machine)
    # K3s has its own CNI programs, and other distributions may be given another folder.
    uses_cni = machine.files.paths(_CNI_PROGRAMS) and "k3s" not in machine.states
    for folder in (*folders, *[_CNI_PROGRAMS] * bool(uses_cni)):
        mount = _mount_of(machine, folder)
        if not mount or "noexec" not in mount.options:
            continue
        point = shlex.quote(mount.point)
        steps = (
            f"Take noexec off {point} in /etc/fstab"
            + ("." if machine.is_template else f", then:\nmount -o remount,exec {point}"),
            f"If {point} must keep it, give {shlex.quote(folder)} a mount of its own without it.",
        )
        summary = f"{mount.point} is mounted noexec, so the programs in {folder} cannot run."
        evidence = (f"mount: {mount.point} {','.join(dict.fromkeys(mount.options))}",)
        fault = Result.failed("host.exec-denied", summary, evidence, steps)
        refused = Symptom((*_REFUSALS, *UNEXPLAINED), r"(?i)permission denied|status 126|/EXEC")
        yield blocking(machine, fault, refused, Symptom(refused.ids))


def read_only(machine: Machine) -> Iterator[Result]:
    state = machine.distribution
    folders = [state.data_dir] if state else program_folders(machine)
    runs_pods = state or KUBELET.name in machine.states or machine.is_template
    # Image-based systems have a read-only root, and mount /var before fstab is read.
    for folder in (*folders, *["/var/lib/kubelet"] * bool(runs_pods)):
        mount = _mount_of(machine, folder)
        if not mount or "ro" not in mount.options or (machine.is_template and mount.point == "/"):
            continue
        steps = (
            "If a disk error made it so, the kernel says that; mend the disk first:"
            "\njournalctl -k | grep -i -e 'read-only' -e 'I/O error'",
            f"If it is meant to be read-only, give {shlex.quote(folder)} a writable mount.",
        )
        fault = Result.failed(
            "host.read-only-path",
            f"{mount.point} is mounted read-only, so nothing can be written to {folder}.",
            (f"mount: {mount.point} ro",),
            steps[machine.is_template :],
        )
        refused = Symptom((fault.id, "process.down", *UNEXPLAINED), "[Rr]ead-only file system")
        yield blocking(machine, fault, refused, Symptom(refused.ids))
        return


def propagation(machine: Machine) -> Iterator[Result]:
    """Nodes whose pods share no mount work without it."""
    private = [
        m.point for m in machine.mounts if m.point in ("/", "/run", "/sys") and not m.is_shared
    ]
    if private:
        step = "Run this now, and at each boot before the runtime starts:\nmount --make-rshared /"
        yield Result.failed(
            "host.mount-not-shared",
            "This machine's mounts are private, and CNI and storage pods need them shared.",
            (f"private: {', '.join(dict.fromkeys(private))}",),
            (step,),
        ).until(Symptom(("host.mount-not-shared", *UNEXPLAINED), "not a shared"), silent=True)
