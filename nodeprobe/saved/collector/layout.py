"""Which folder is a collection's, by the names that the collector gives its files."""

import re

from nodeprobe.saved.file_names import ARCHIVE

# RKE1's was k8s until 2023. A collector that runs in a pod gathers no node's own files.
DISTRIBUTION_FOLDERS = "rke2|k3s|rke|k8s|kubeadm|pod"
_DATE = r"-\d{4}-\d\d-\d\d_\d\d_\d\d_\d\d"
_ANY_FOLDER = f"systeminfo|networking|journald|systemlogs|rancher|{DISTRIBUTION_FOLDERS}"
# These show the folder whatever it is called now. Until 2023 an archive had no top folder.
_TELLING = re.compile(
    r"(?:(.*)/)?(?:systeminfo/(?:hostname|date|dfh|etcresolvconf|sysctla|systemd-units)"
    r"|networking/(?:ipaddrshow|iptablessave)|collector-output\.log"
    rf"|rancher/containerlogs/(?:agent|server)-\w+|(?:{DISTRIBUTION_FOLDERS})/podlogs/[^/]+)",
    re.DOTALL,
)
_IN_DATED = re.compile(rf"((?:.*/)?[^/]+{_DATE})/(?:{_ANY_FOLDER})/.+", re.DOTALL)


def root_of(path: str) -> str | None:
    """The start of a file's or member's path that is a collection's top folder, if it shows one."""
    found = _TELLING.fullmatch(path) or _IN_DATED.fullmatch(path)
    return found[1] or "" if found else None


def name_in(root: str) -> str:
    """The host's name, if the folder or archive is still called as the collector called it."""
    found = re.fullmatch(rf"(.+){_DATE}{ARCHIVE}?", root.rpartition("/")[2])
    return found[1] if found else ""
