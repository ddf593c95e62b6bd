"""Streams one saved file as text, or one archive as its members."""

import io
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import IO

from nodeprobe.errors import UserError, reason_of
from nodeprobe.formats.lines import MAX_LINE
from nodeprobe.saved import file_names
from nodeprobe.saved.archives import tar_archive, zip_archive
from nodeprobe.saved.archives.compression import decompressor_for
from nodeprobe.saved.archives.members import MAX_DEPTH, READ_ERRORS, Damage, Member, Refused
from nodeprobe.saved.spool import SpoolFull, temporary_copy
from nodeprobe.saved.streams import (
    Region,
    chunks_of,
    regions_of,
    stream_of,
    without_holes,
    without_zeros,
)
from nodeprobe.text.encoding import decoder_for

STANDARD_INPUT = "-"
_HEAD_SIZE = 1024
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_FAILED_DOWNLOAD = re.compile(rb".{0,7}\Z|\s*<(?:!doctype|html|\?xml)", re.I | re.S)
# By their first bytes. Some would pass for text.
_NOT_READ = {
    b"7z\xbc\xaf\x27\x1c": "7z: unpack it first",
    b"Rar!\x1a\x07": "rar: unpack it first",
    b"\x04\x22\x4d\x18": "lz4: unpack it first",
    b"PK\x07\x08": "a split zip: unpack it first",
    b"LPKSHHRH": "a journal: give explain the output of journalctl --file",
    b"%PDF-": "PDF: save it as text",
    b"-----BEGIN PGP MESSAGE": "PGP: decrypt it first",
}


@dataclass
class Saved:
    """One input file or archive member."""

    name: str
    head: bytes  # its first bytes, decompressed
    stream: io.BufferedIOBase
    asked_for: bool  # named by the user, rather than found in a folder or an archive
    depth: int = 0  # the archives that it is in
    problems: list[str] = field(default_factory=list)
    file: IO[bytes] | None = None  # the same bytes, if they are a whole file on disk

    @cached_property
    def is_archive(self) -> bool:
        return bool(self._reader)

    @property
    def _reader(self) -> Callable[[], Iterator[Member | Damage]] | None:
        if self.head.startswith(b"PK\x03\x04"):
            return self._in_zip
        if self.binary_kind or not (b"\0" in self.head or _FAILED_DOWNLOAD.match(self.head)):
            return None
        # The name counts for one whose start is lost, and for a tar older than POSIX's.
        if self.head[257:262] == b"ustar" or re.search(f"{file_names.TAR}$", self.name):
            return self._in_tar
        return self._in_zip if self.name.endswith(".zip") else None

    @cached_property
    def is_text(self) -> bool:
        text = decoder_for(self.head).decode(self.head).replace("\0", "")
        binary = len(_CONTROL.findall(text)) > len(text) / 16
        return not (binary or self.binary_kind or decompressor_for(self.head))

    @property
    def binary_kind(self) -> str:
        """Its format and what to do about it, if that is a known one that is not read."""
        return next((kind for start, kind in _NOT_READ.items() if self.head.startswith(start)), "")

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(block.split("\n") for block in self.blocks())

    def blocks(self) -> Iterator[str]:
        """Whole lines, many at a time, without the line break that follows the last."""
        decoder = decoder_for(self.head)
        rest, cut = "", False
        for data in self.chunks():
            text = rest + decoder.decode(data).replace("\0", "")
            if "\r" in text:
                text = re.sub(r"\r{1,3}\n|\r(?!\r?\Z)", "\n", text)
            # The first line is the only one that can be longer than a chunk.
            if len(text.rstrip("\r")) > MAX_LINE and text.find("\n", 0, MAX_LINE + 1) < 0:
                text, cut = text[:MAX_LINE] + "".join(text.partition("\n")[1:]), True
            block, line_break, rest = text.rpartition("\n")
            if line_break:
                yield block
        yield rest.rstrip("\r")
        if cut:
            self.problems.append(f"{self.name}: a line was cut at the limit of 1 MiB")

    def chunks(self) -> Iterator[bytes]:
        """Its bytes, as far as they can be read."""
        try:
            yield from chunks_of(self.stream)
        except READ_ERRORS as error:
            self._note_error(error)

    def members(self) -> Iterator["Saved"]:
        """Raises UserError for an archive that is beyond the limits."""
        try:
            if self.depth >= MAX_DEPTH:
                raise Refused(f"archives are nested more than {MAX_DEPTH} deep")
            for member in self._reader() if self._reader else ():
                if isinstance(member, Damage):
                    problem = f"{self.name}: {member.reason}"
                    self.problems += [problem] * (problem not in self.problems)
                elif not file_names.is_desktop_file(member.name):
                    name = self.name + posixpath.normpath(f"/{member.name.lstrip('/')}")
                    yield _open(name, member.stream, member.regions, False, self.depth + 1)
        except Refused as refusal:
            raise UserError(f"{self.name}: refused: {refusal}") from None
        except (SpoolFull, *READ_ERRORS) as error:
            self._note_error(error)

    def _in_tar(self) -> Iterator[Member | Damage]:
        return tar_archive.members(self.stream)

    def _in_zip(self) -> Iterator[Member | Damage]:
        if self.file:
            yield from zip_archive.members(self.file)
        else:
            with temporary_copy(self.chunks()) as copy:
                yield from zip_archive.members(copy)

    def _note_error(self, error: Exception) -> None:
        self.problems.append(f"{self.name}: the rest cannot be read: {reason_of(error)}")


def _open(
    name: str,
    stream: io.BufferedIOBase,
    regions: Iterable[Region] | None,
    asked_for: bool,
    depth: int,
    file: IO[bytes] | None = None,
) -> Saved:
    """Reads its head, and takes off any compression. If it has no head, `problems` may say why."""
    errors: list[Exception] = []
    start, rest = _split(chunks_of(stream), errors)
    for _ in range(MAX_DEPTH):
        if not (decompress := decompressor_for(start)):
            break
        start, rest = _split(decompress(chain([start], rest)), errors)
        regions = file = None
    saved = Saved(name, start[:_HEAD_SIZE], stream, asked_for, depth, file=file)
    if not saved.is_archive:  # decided before the zeros go, since in an archive they count
        if regions is not None and not errors:
            rest = without_holes(stream, regions)
        start, rest = _split(without_zeros(chain([start], rest)), errors)
        saved.head = start[:_HEAD_SIZE]
    saved.stream = stream_of(chain([start] if start else [], rest))
    if errors:
        lost = "the rest cannot be read: " if start else ""
        saved.problems.append(f"{name}: {lost}{reason_of(errors[0])}")
    return saved


def _split(chunks: Iterator[bytes], errors: list[Exception]) -> tuple[bytes, Iterator[bytes]]:
    """At least a head's worth, as far as that can be read, and the rest."""
    start = b""
    try:
        while len(start) < _HEAD_SIZE and (chunk := next(chunks, b"")):
            start += chunk
    except READ_ERRORS as error:
        errors.append(error)
    return start, chunks


@contextmanager
def open_path(path: str, asked_for: bool) -> Iterator[Saved]:
    """Raises UserError if nothing of it can be read."""
    is_stdin = path == STANDARD_INPUT
    name = "standard input" if is_stdin else path
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(0 if is_stdin else path, "rb", closefd=not is_stdin))
            status = os.fstat(file.fileno())
            is_whole = stat.S_ISREG(status.st_mode) and not file.tell()
        except OSError as error:
            raise UserError(f"{name}: {reason_of(error)}") from None
        is_sparse = is_whole and status.st_blocks * 512 < status.st_size
        regions = regions_of(file.fileno()) if is_sparse else None
        # A link may lead to /proc, whose files have no size, and may never end.
        stream = file if asked_for or status.st_size else io.BytesIO()
        saved = _open(name, stream, regions, asked_for, 0, file if is_whole else None)
        if saved.problems and not saved.head:
            raise UserError(saved.problems[0])
        yield saved
