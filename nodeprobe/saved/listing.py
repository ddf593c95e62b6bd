"""Lists folders, archives and pipes as files that can be read twice, and in any order."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice

from nodeprobe.errors import UserError
from nodeprobe.saved.archives.members import MAX_MEMBERS
from nodeprobe.saved.file_names import COMPRESSED
from nodeprobe.saved.inputs import STANDARD_INPUT, Saved, open_path
from nodeprobe.saved.spool import Piece, Spool, SpoolFull
from nodeprobe.saved.streams import stream_of
from nodeprobe.text.names import natural

_PIPE_PREVIEW = 64 << 20
_SHARE = 0.25  # of the spool, for members that could be read from their archive again
_ROTATED = re.compile(
    rf"(.+?)(?:\.([0-9]{{1,3}})|[-.](20[0-9]{{6}}(?:-?[0-9]{{2,10}})?))?(?:{COMPRESSED})?", re.S
)
_EARLIER = re.compile(r"(?<![a-z])(?:before|old|prev|previous)(?![a-z])")

Opener = Callable[[], AbstractContextManager[Saved]]


@dataclass(eq=False)
class InputFile:
    name: str
    asked_for: bool = False
    open: Opener | None = None  # None: there is nothing to read, but `problems`
    preview: Opener | None = None  # for a pipe, which `open` reads once: its start
    is_text: bool = False
    binary_kind: str = ""
    archives: tuple[str, ...] = ()  # the names of those that it is in, outermost first
    place: int = 0  # in its archive, if there was no room to take it out; otherwise 0
    problems: list[str] = field(default_factory=list)

    @property
    def order(self) -> tuple[object, ...]:
        """A sort key that depends neither on the command line nor on an archive's order."""
        folder, _, name = self.name.rpartition("/")
        return self.place, natural(folder), _oldest_first(name), self.name

    @property
    def family(self) -> str:
        """What it has in common with its rotated copies."""
        return _rotation(self.name)[0]


def _rotation(name: str) -> tuple[str, int, str]:
    parts = _ROTATED.fullmatch(name)
    return (parts[1], int(parts[2] or 0), parts[3] or "") if parts else (name, 0, "")


def _oldest_first(name: str) -> tuple[object, ...]:
    """Higher rotation numbers are older (x.log.2), but higher pod restarts newer."""
    stem, age, date = _rotation(name)
    return not _EARLIER.search(stem), natural(stem), not date, date, -age


class Lister:
    def __init__(self, spool: Spool, pipes: ExitStack) -> None:
        self._spool, self._pipes = spool, pipes

    def files_in(self, path: str, asked_for: bool) -> list[InputFile]:
        """Itself, or its members. If it cannot be read, that raises UserError only if named."""
        reopen = partial(open_path, path, asked_for)
        try:
            if path == STANDARD_INPUT or not os.path.isfile(path):
                saved = self._pipes.enter_context(reopen())
                return self._members(saved, None) if saved.is_archive else [self._pipe(saved)]
            with reopen() as saved:
                if saved.is_archive:
                    return self._members(saved, _Rereader(reopen, self._pipes))
                return [_listed(saved, reopen)]
        except UserError as error:
            if asked_for:
                raise
            return [InputFile(path, problems=[str(error)])]

    def _pipe(self, saved: Saved) -> InputFile:
        pieces: list[Piece] = []
        size, rest = 0, saved.chunks()
        for data in rest:
            try:
                self._spool.add(pieces, data)
            except SpoolFull:
                pieces.append(data)
                break
            if (size := size + len(data)) >= _PIPE_PREVIEW:
                break
        whole = partial(self._replay, saved, pieces, rest, saved.problems)
        start = partial(self._replay, saved, pieces, iter(()), [])
        return replace(_listed(saved, whole), preview=start)

    def _replay(
        self, saved: Saved, pieces: list[Piece], rest: Iterator[bytes], problems: list[str]
    ) -> AbstractContextManager[Saved]:
        stream = stream_of(chain(self._spool.read(pieces), rest))
        return nullcontext(Saved(saved.name, saved.head, stream, saved.asked_for, 0, problems))

    def _members(self, archive: Saved, rereader: "_Rereader | None") -> list[InputFile]:
        files: list[InputFile] = []
        for place, (saved, archives) in enumerate(_leaves(archive, ()), 1):
            if place > MAX_MEMBERS:
                raise UserError(f"{archive.name}: refused: it has over {MAX_MEMBERS:,} members")
            if saved.problems and not saved.head:
                files.append(InputFile(saved.name, archives=archives, problems=saved.problems))
                continue
            file = replace(_listed(saved, None), archives=archives)
            size = self._spool.size
            try:
                file.open = self._taken_out(saved, _SHARE if rereader else 1)
            except SpoolFull as full:
                self._spool.size = size
                if rereader:
                    file.open, file.place = partial(rereader.open, place, file.name), place
                else:
                    file.problems.append(f"{saved.name}: {full}")
            files.append(file)
        return files

    def _taken_out(self, member: Saved, share: float) -> Opener:
        pieces: list[Piece] = []
        for data in member.chunks():
            self._spool.add(pieces, data, share)
        return partial(self._reopen, member.name, pieces, len(member.head), tuple(member.problems))

    def _reopen(
        self, name: str, pieces: list[Piece], head_size: int, problems: tuple[str, ...]
    ) -> AbstractContextManager[Saved]:
        head = stream_of(self._spool.read(pieces)).read(head_size)
        stream = stream_of(self._spool.read(pieces))
        return nullcontext(Saved(name, head, stream, False, 1, list(problems)))


def _listed(saved: Saved, opener: Opener | None) -> InputFile:
    return InputFile(saved.name, saved.asked_for, opener, None, saved.is_text, saved.binary_kind)


def _leaves(archive: Saved, outer: tuple[str, ...]) -> Iterator[tuple[Saved, tuple[str, ...]]]:
    """Each member that is no archive, with the archives that it is in.

    What a damaged archive has lost comes as an empty member, whose name ends in a slash.
    """
    within = (*outer, archive.name)
    for member in archive.members():
        if member.is_archive:
            yield from _leaves(member, within)
        else:
            yield member, within
    if archive.problems:
        yield replace(archive, name=f"{archive.name}/", head=b""), within


class _Rereader:
    """Finds a member by reading its archive again, from the last one found where it can."""

    def __init__(self, reopen: Opener, owner: ExitStack) -> None:
        self._reopen, self._stack = reopen, owner.enter_context(ExitStack())
        self._leaves: Iterator[tuple[Saved, tuple[str, ...]]] = iter(())
        self._place = MAX_MEMBERS + 1

    @contextmanager
    def open(self, place: int, name: str) -> Iterator[Saved]:
        if place <= self._place:
            self._stack.close()
            self._leaves = _leaves(self._stack.enter_context(self._reopen()), ())
            self._place = 0
        found = next(islice(self._leaves, place - self._place - 1, None), None)
        self._place = place
        if not found or found[0].name != name:
            raise UserError("an archive changed while it was being read")
        yield found[0]
