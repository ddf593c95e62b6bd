"""Values for a step's gaps that follow from other values."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from nodeprobe.components.component import Trait
from nodeprobe.components.table import COMPONENTS

_FOLDER_DEPTH = 3  # such as /var/lib/rancher


def derived_values(values: Mapping[str, str]) -> dict[str, str]:
    """A step that names `{kubeadm}`, `{rke2_or_k3s}` or `{a_pod}` is left out elsewhere."""
    distribution = values.get("distribution", "")
    return {
        "kubeadm": "" if distribution else "kubeadm",
        "rke2_or_k3s": distribution if distribution in ("rke2", "k3s") else "",
        "a_pod": "a pod" if _may_be_a_pod(values.get("component", "")) else "",
        "no_proxy": values.get("https_proxy", "HTTPS_PROXY").replace("HTTPS", "NO"),
        "folder": _folder(values.get("path", "")),
    }


def _may_be_a_pod(name: str) -> bool:
    """A log does not always say which program wrote it, or which kind of Rancher agent."""
    component = COMPONENTS.get(name)
    return not component or bool(component.pod) or Trait.RANCHER_AGENT in component.traits


def _folder(path: str) -> str:
    """One to ask df or findmnt about: the path that could not be written may not exist."""
    if not path.startswith("/"):
        return ""
    return str(PurePosixPath(*PurePosixPath(path).parent.parts[: _FOLDER_DEPTH + 1]))
