"""The paths under which kubelet keeps a pod's logs, wherever they were copied to."""

import re
from typing import NamedTuple

_POD = r"(?P<namespace>[a-z0-9-]+)_(?P<pod>[a-z0-9.-]+)_{uid}"
_RUN = r"/(?P<container>[^/]+)/(?P<run>\d{1,9})\.log[^/]*"
_UID = r"[0-9a-f-]{32,36}"  # a static pod's is a hash
_CONTAINER_ID = r"[0-9a-f]{64}"

_FOLDER = re.compile(rf"{_POD.format(uid=_UID)}|{_CONTAINER_ID}")
_IN_PODS = re.compile(_POD.format(uid="[^/]+") + _RUN)
# Elsewhere only the id tells such a path from any other with two underscores.
_ANYWHERE = (
    re.compile(rf"(?:^|/){_POD.format(uid=_UID)}{_RUN}"),
    re.compile(rf"(?:^|/)[a-z0-9.-]+_(?P<namespace>[a-z0-9-]+)_[a-z0-9-]+-{_CONTAINER_ID}\.log"),
)


class PodLog(NamedTuple):
    namespace: str
    pod: str
    container: str
    run: int


def pod_log(path: str) -> PodLog | None:
    """Of a path within a copy of /var/log/pods."""
    found = _IN_PODS.fullmatch(path)
    return found and PodLog(found["namespace"], found["pod"], found["container"], int(found["run"]))


def is_a_tenants_log(path: str) -> bool:
    """Of a path that ends as those in /var/log/pods and /var/log/containers do."""
    found = next(filter(None, (each.search(path) for each in _ANYWHERE)), None)
    return bool(found and found["namespace"] not in ("cattle-system", "kube-system"))


def is_pod_folder(name: str) -> bool:
    """Whether it is named for one pod, or by Docker for one container."""
    return bool(_FOLDER.fullmatch(name))
