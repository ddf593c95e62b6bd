"""Which folders and archives each hold one node's files, and which only sort one node's."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from nodeprobe.components.table import COMPONENTS
from nodeprobe.formats.pod_logs import is_pod_folder
from nodeprobe.logs.host_names import short_name
from nodeprobe.saved.file_names import ARCHIVE
from nodeprobe.saved.listing import InputFile
from nodeprobe.text.names import shared_folders

_ROLE = r"worker|node|master|cp|control-?plane"
_WORKLOAD = r".*(?:(?:calico|csi|ovnkube)-node|node[-_](?:agent|exporter|local|modules|problem))"
_NODE_FOLDER = re.compile(rf"^(?!{_WORKLOAD}).*(?<![a-z])(?:{_ROLE})(?![a-z])", re.IGNORECASE)
_NODE_IN_FILE = re.compile(rf"(?<![a-z])(?:{_ROLE}|server|vm|host)[-_]?\d{{1,3}}(?![a-z\d])", re.I)
_ARCHIVE_SUFFIX = re.compile(f"{ARCHIVE}+$")
_OF_PODS = ("pods", "containers", "podlogs", "containerlogs")
_PROGRAMS = frozenset({*COMPONENTS, *_OF_PODS, "journal", "journald", "syslog"})
_SYSTEM_FOLDERS = frozenset(
    {"agent", "var", "log", "logs", "lib", "etc", "run", "opt", "systemlogs"}
)
_SYSTEM_LOGS = frozenset({"syslog", "messages", "dpkg.log", "dnf.log", "wtmp", "lastlog"})
_DATE = re.compile(r"(?:19|20)\d\d(?:[-_.T]?\d\d){0,5}|\d\d")


@dataclass(eq=False)
class Group:
    """Files that are one node's, unless the host fields of their lines say otherwise."""

    path: str = ""  # of their folder or archive, within the input; empty for the top
    files: list[InputFile] = field(default_factory=list)
    is_surely_a_node: bool = False  # so it is reported even if nothing in it is recognised

    @property
    def label(self) -> str:
        return _stem(self.path.rpartition("/")[2])


@dataclass(eq=False)
class _Folder:
    name: str = ""
    path: str = ""
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    files: list[InputFile] = field(default_factory=list)
    is_archive: bool = False
    is_named: bool = False  # on the command line

    def child(self, name: str) -> "_Folder":
        if name not in self.folders:
            self.folders[name] = _Folder(name, f"{self.path}/{name}".lstrip("/"))
        return self.folders[name]

    @property
    def is_a_programs(self) -> bool:
        name = re.sub(r"[-_]logs?$", "", _stem(self.name).lower())
        return name in _PROGRAMS or is_pod_folder(name)

    @property
    def is_a_part(self) -> bool:
        """Whether its name is that of a place on every node, or of a day."""
        is_a_place = self.name in _SYSTEM_FOLDERS or bool(_DATE.fullmatch(self.name))
        return self.is_a_programs or (is_a_place and not self.is_archive)

    @property
    def is_one_machines(self) -> bool:
        """Whether it holds one machine's pods, or its root, as an sosreport does."""
        if self.name.rpartition("/")[2] in _OF_PODS or is_pod_folder(self.name):
            return True
        var = self.folders.get("var")
        if not (var and "log" in var.folders) or self._holds_an_argument():
            return False
        return not any(f.is_archive or _NODE_FOLDER.search(f.name) for f in self.folders.values())

    def _holds_an_argument(self) -> bool:
        below = self.folders.values()
        named = any(file.asked_for for file in self.files)
        return named or any(each.is_named or each._holds_an_argument() for each in below)


Hosts = Mapping[InputFile, Collection[str]]  # those that ran a cluster's programs
_MAX_LEVELS = 64


def groups_of(
    files: list[InputFile], hosts: Hosts, inputs: list[str], beside: list[str]
) -> list[Group]:
    """`beside` are the paths of the input's other nodes: its bundles and collections."""
    loose, groups = _divide(_tree(files, inputs, beside), hosts)
    if len(groups) == 1 and _may_join(loose, groups[0], hosts):
        groups[0].files += loose
    elif loose:
        groups.append(Group(files=loose))
    return groups


def _tree(files: list[InputFile], inputs: list[str], beside: list[str]) -> _Folder:
    """From the folder that holds them all, whose own name says nothing."""
    # The name of a damaged archive's lost part ends in a slash.
    folders = {file: os.path.abspath(os.path.dirname(file.name)).rstrip("/") for file in files}
    paths = {file: folder.split("/") for file, folder in folders.items()}
    archives = {os.path.abspath(name) for file in files for name in file.archives}
    named = set(map(os.path.abspath, inputs))
    shared = shared_folders(
        [*(f"{each}/" for each in folders.values()), *map(os.path.abspath, beside)]
    )
    top = _Folder("/".join(next(iter(paths.values()))[:shared][-2:]))
    for file, parts in paths.items():
        folder = top
        for end in range(shared, min(len(parts), shared + _MAX_LEVELS)):
            folder, path = folder.child(parts[end]), "/".join(parts[: end + 1])
            folder.is_archive, folder.is_named = path in archives, path in named
        folder.files.append(file)
    return top


def _divide(folder: _Folder, hosts: Hosts) -> tuple[list[InputFile], list[Group]]:
    """The groups below a folder, and the files that are in none."""
    if folder.is_one_machines:
        return _all_files(folder), []
    loose, groups = _by_file_name(folder)
    below = {child: _divide(child, hosts) for _, child in sorted(folder.folders.items())}
    of_nodes = _of_nodes(folder, {child: each[0] for child, each in below.items()}, hosts)
    for child, (files, inner) in below.items():
        if child not in of_nodes:
            loose += files
        elif len(inner) == 1 and _may_join(files, inner[0], hosts):
            if _NODE_FOLDER.search(child.name) or not _NODE_FOLDER.search(inner[0].label):
                inner[0].path = child.path
            inner[0].files += files
        elif files:
            inner.append(Group(child.path, files, of_nodes[child] and not inner))
        groups += inner
    return loose, groups


def _all_files(folder: _Folder) -> list[InputFile]:
    return folder.files + [file for child in folder.folders.values() for file in _all_files(child)]


def _by_file_name(folder: _Folder) -> tuple[list[InputFile], list[Group]]:
    """worker-1.log and worker-2.log are two nodes', though their lines name no host."""
    by_node: dict[str, list[InputFile]] = defaultdict(list)
    for file in folder.files:
        found = _NODE_IN_FILE.search(file.name.rpartition("/")[2]) if file.open else None
        by_node[found[0] if found else ""].append(file)
    loose = by_node.pop("", [])
    if len(by_node) + sum(map(bool, map(_NODE_IN_FILE.search, folder.folders))) < 2:
        return list(folder.files), []
    for name in by_node.keys() & {_stem(name) for name in folder.folders}:
        next(f for f in folder.folders.values() if _stem(f.name) == name).files += by_node.pop(name)
    return loose, [
        Group(f"{folder.path}/{name}".lstrip("/"), by_node[name], True) for name in sorted(by_node)
    ]


def _of_nodes(
    parent: _Folder, children: Mapping[_Folder, list[InputFile]], hosts: Hosts
) -> dict[_Folder, bool]:
    """Which of a folder's subfolders are nodes' own, and whether that is sure."""
    named_hosts = {child: _hosts_in(files, hosts) for child, files in children.items()}
    hosted = [child for child, names in named_hosts.items() if names]
    found = dict.fromkeys(hosted if len({named_hosts[each] for each in hosted}) > 1 else (), False)
    own = [child for child in children if not child.is_a_part]
    if parent.name.endswith("var/log") or parent.path.endswith("var/log") or _has_syslog(parent):
        return found | {child: False for child in own if child.is_archive}
    alike = _with_alike_files(children)
    if not alike.isdisjoint(own):
        found |= dict.fromkeys(alike, False)
    numbered = Counter(re.sub(r"\d+", "#", child.name) for child in own)
    for child in own:
        in_series = numbered[re.sub(r"\d+", "#", child.name)] > 1 and not child.name.isdecimal()
        if child.is_archive or child.is_named or in_series or _NODE_FOLDER.search(child.name):
            found[child] = True
    return dict.fromkeys(own, False) | found if len(found) > 1 else found


def _has_syslog(folder: _Folder) -> bool:
    """As /var/log has, whose subfolders are programs', whatever they are called."""
    has_one = any(file.family.rpartition("/")[2] in _SYSTEM_LOGS for file in folder.files)
    return has_one and not any(map(_NODE_FOLDER.search, folder.folders))


def _with_alike_files(children: Mapping[_Folder, list[InputFile]]) -> set[_Folder]:
    """One node has one kubelet.log."""
    holders: dict[str, set[_Folder]] = defaultdict(set)
    for child, files in children.items():
        for file in files:
            if file.is_text and (child.is_archive or not child.is_a_programs):
                holders[file.family.rpartition("/")[2]].add(child)
    return {child for alike in holders.values() if len(alike) > 1 for child in alike}


def _may_join(files: list[InputFile], group: Group, hosts: Hosts) -> bool:
    """Files beside one node's folder are that node's, unless they name another."""
    theirs, its = _hosts_in(files, hosts), _hosts_in(group.files, hosts)
    if its or not _NODE_FOLDER.search(group.label):
        return not its or theirs <= its
    return all(name in group.label.lower() for name in theirs)


def _hosts_in(files: list[InputFile], hosts: Hosts) -> frozenset[str]:
    return frozenset(short_name(host) for file in files for host in hosts.get(file, ()))


def _stem(name: str) -> str:
    return _ARCHIVE_SUFFIX.sub("", name)
