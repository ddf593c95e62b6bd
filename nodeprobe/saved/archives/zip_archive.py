"""Reads a zip archive. Its directory is at its end, so it needs a file that can seek."""

import copy
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from nodeprobe.saved.archives import compression
from nodeprobe.saved.archives.members import (
    CUT_SHORT,
    Damage,
    Member,
    Refused,
    check_count,
    check_name,
)
from nodeprobe.saved.streams import chunks_of, stream_of

_MAX_DIRECTORY = 32 << 20
_DIRECTORY_ENTRY = b"PK\x01\x02"
_ENCRYPTED, _HAS_END_MARK = 1, 2  # a member's flags; the second is LZMA's
_METHODS = {
    zipfile.ZIP_BZIP2: compression.bzip2,
    zipfile.ZIP_LZMA: compression.xz,
    93: compression.zstd,
    95: compression.xz,
}
_FORMAT_ERRORS = (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error)


class _Metered:
    """zipfile reads a directory of any size at once, and makes an object of each entry."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.entries = 0  # in what was read last
        self.is_listed = False

    def read(self, size: int = -1) -> bytes:
        if self.is_listed:
            return self._file.read(size)
        if size > _MAX_DIRECTORY:
            raise Refused("its list of members is larger than 32 MiB")
        data = self._file.read(size)
        self.entries = data.count(_DIRECTORY_ENTRY)
        check_count(self.entries)
        return data


def members(file: IO[bytes]) -> Iterator[Member | Damage]:
    metered: Any = _Metered(file)
    try:
        archive = zipfile.ZipFile(metered)
    except _FORMAT_ERRORS:
        raise zipfile.BadZipFile("it is cut short, or its list of members is damaged") from None
    metered.is_listed = True
    with archive:
        listed = archive.infolist()
        starts = [each.header_offset for each in listed]
        if not starts:
            yield Damage("it lists no members")
        # Of one that is cut short, zipfile may find the directory of a zip that is stored in it.
        elif min(starts) or len(listed) < metered.entries:
            yield Damage("a part of it is not in its list of members")
        for member in listed:
            check_name(member.filename)
            name = member.filename.replace("\\", "/")  # as PowerShell 5 writes them
            if member.file_size or not name.endswith("/"):
                yield Member(name, stream_of(_content(archive, member)))


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if member.flag_bits & _ENCRYPTED:
        raise zipfile.BadZipFile("it is encrypted; unpack it first")
    is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    size = 0
    try:
        for chunk in (_read if is_plain else _decompressed)(archive, member):
            size += len(chunk)
            yield chunk
        if size < member.file_size:
            raise EOFError
    except _FORMAT_ERRORS as error:
        raise zipfile.BadZipFile(str(error)) from None
    except EOFError:  # zipfile's has no text
        raise zipfile.BadZipFile(CUT_SHORT) from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    content: Any = archive.open(member)
    return chunks_of(content)


def _decompressed(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """zipfile would unpack these with no limit on memory: 1 KiB of bzip2 can hold 1 GiB."""
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC  # it is that of the unpacked bytes
    packed = stream_of(_read(archive, stored))
    start = b""
    if member.compress_type == zipfile.ZIP_LZMA:  # given a size, it is an .lzma file
        size = -1 if member.flag_bits & _HAS_END_MARK else member.file_size
        start = packed.read(9)[4:] + size.to_bytes(8, "little", signed=True)
    if not (decompress := _METHODS.get(member.compress_type)):
        raise zipfile.BadZipFile("its compression method is not supported; unpack it first")
    checksum = 0
    for chunk in decompress(chain([start] if start else [], chunks_of(packed))):
        checksum = zlib.crc32(chunk, checksum)
        yield chunk
    if checksum != member.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")
