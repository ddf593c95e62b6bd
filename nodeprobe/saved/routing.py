"""Gives each input file to its reader: a bundle's, the log collector's, or that of plain logs."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple, Protocol

from nodeprobe.diagnosis.fleet import fleet_of
from nodeprobe.errors import UserError
from nodeprobe.formats.pod_logs import is_a_tenants_log
from nodeprobe.logs.match import LineMatcher
from nodeprobe.model.config import Config
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.fleet import Fleet
from nodeprobe.model.node_report import NodeReport
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.saved import bundle, problems
from nodeprobe.saved.collector import layout
from nodeprobe.saved.file_names import is_login_record
from nodeprobe.saved.inputs import Saved
from nodeprobe.saved.listing import InputFile, Lister
from nodeprobe.saved.paths import paths_in
from nodeprobe.saved.plain_logs import PlainLogs
from nodeprobe.saved.spool import Spool
from nodeprobe.saved.threads import without_threads
from nodeprobe.text.redact import Secrets, printable


class _Collection(Protocol):
    def add(self, saved: Saved) -> None: ...

    def finish(self) -> NodeReport: ...


class _Kind(NamedTuple):
    root_of: Callable[[str], str | None]
    reader: str  # the module with its Collection, which plain logs need not wait to import
    is_root: Callable[[str, Container[str]], bool] = lambda _root, _paths: True


_KINDS = (
    _Kind(bundle.root_of, "nodeprobe.saved.bundle.collection", bundle.is_root),
    _Kind(layout.root_of, "nodeprobe.saved.collector.collection"),
)


def read_nodes(inputs: list[str], rulebook: Rulebook, config: Config) -> Fleet:
    """Diagnoses each node in files, folders and archives alone. Raises UserError."""
    with closing(Spool()) as spool, ExitStack() as pipes:
        reading = _Reading(rulebook, config, spool, Lister(spool, pipes))
        reading.read(inputs)
        plain = PlainLogs(rulebook, config, spool)
        reports = reading.reports
        logs, of_threads = without_threads(reading.logs, LineMatcher(rulebook))
        for log in of_threads:
            reports += map(log.labelled, plain.reports([log.file], inputs, []))
        if logs:
            reports += plain.reports(logs, inputs, [each.source for each in reports])
    if reading.damaged and len(reports) == 1:
        raise reading.damaged[0]
    reports = reports or [NodeReport("", Diagnosis(has_evidence=False))]
    secrets = Secrets(config.secrets)

    def safe(text: str) -> str:
        return printable(secrets.redact(text))

    reports = [replace(each, name=safe(each.name), source=safe(each.source)) for each in reports]
    fleet = fleet_of(reports)
    unread = map(safe, plain.problems)
    if len(fleet.nodes) == 1:
        return replace(fleet, nodes=(problems.with_problems(fleet.nodes[0], unread),))
    listed = problems.listed(unread)
    return replace(
        fleet,
        untested=listed,
        doubts=(problems.PART_UNREAD,) * bool(listed),
        other_hosts=tuple(sorted(map(safe, plain.other_hosts))),
    )


class _Reading:
    def __init__(self, rulebook: Rulebook, config: Config, spool: Spool, lister: Lister) -> None:
        self._rulebook, self._config, self._spool, self._lister = rulebook, config, spool, lister
        self.reports: list[NodeReport] = []
        self.logs: list[InputFile] = []  # the files that are in no collection
        self.damaged: list[UserError] = []

    def read(self, inputs: list[str]) -> None:
        paths = paths_in(inputs, self.logs)
        roots = _roots(path for path, asked_for in paths.items() if not asked_for)
        batches: dict[str, list[str]] = defaultdict(list)
        for path, asked_for in paths.items():
            batches[path if asked_for else _root_over(path, roots) or path].append(path)
        for batch in batches.values():
            size, logs = self._spool.size, len(self.logs)
            self._route([f for path in batch for f in self._lister.files_in(path, paths[path])])
            if len(self.logs) == logs:  # so the spool holds one collection at a time
                self._spool.size = size

    def _route(self, files: list[InputFile]) -> None:
        roots = _roots(file.name for file in files if file.open and not file.asked_for)
        by_root: dict[str, list[InputFile]] = defaultdict(list)
        for file in sorted(files, key=lambda file: (file.place, file.name)):
            by_root[_root_over(file.name, roots)].append(file)
        loose = by_root.pop("", [])
        # An archive that was cut short may lack a part of any collection in it.
        cut = [file for file in loose if file.name.endswith("/")]
        for root, members in by_root.items():
            unread = [file for file in cut if root.startswith(file.name)]
            self.reports.append(self._collection(root, roots[root], members + unread))
            loose = [file for file in loose if file not in unread]
        self.logs += filter(None, map(_as_a_log, loose))

    def _collection(self, root: str, kind: _Kind, files: list[InputFile]) -> NodeReport:
        reader = import_module(kind.reader).Collection
        collection: _Collection = reader(root, self._rulebook, self._config)
        unread = [text for file in files for text in file.problems]
        source = next((file.archives[-1] for file in files if _is_in(root, file)), root)
        try:
            for file in files:
                if file.open:
                    with file.open() as saved:
                        collection.add(saved)
            report = collection.finish()
        except UserError as error:
            self.damaged.append(error)
            unread.insert(0, str(error))
            report = NodeReport(source.rpartition("/")[2], Diagnosis(has_evidence=False))
        return replace(problems.with_problems(report, unread), source=source)


def _is_in(root: str, file: InputFile) -> bool:
    """Whether the root is at the top of that file's archive, whose name then says more."""
    return bool(file.archives) and root.rpartition("/")[0] == file.archives[-1]


def _roots(paths: Iterable[str]) -> dict[str, _Kind]:
    found: dict[str, _Kind] = {}
    known = dict.fromkeys(paths)
    for path in known:
        for kind in _KINDS:
            if (root := kind.root_of(path)) and kind.is_root(root, known):
                found.setdefault(root, kind)
    return found


def _root_over(path: str, roots: dict[str, _Kind]) -> str:
    """The innermost; empty if there is none."""
    while path := path.rpartition("/")[0]:
        if path in roots:
            break
    return path


def _as_a_log(file: InputFile) -> InputFile | None:
    if not file.open:
        return file
    if file.is_text:
        return file if file.asked_for or not is_a_tenants_log(file.name) else None
    if file.asked_for:
        kind = file.binary_kind or "zip, tar, gzip, bzip2, xz and zstd can be read"
        raise UserError(f"{file.name}: a binary file, not a log ({kind})")
    problem = f"{file.name}: a binary file" + f" ({file.binary_kind})" * bool(file.binary_kind)
    return replace(file, open=None, problems=[] if is_login_record(file.name) else [problem])
