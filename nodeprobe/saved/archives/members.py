"""What the readers of archives yield and raise, and the limits that they share."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from nodeprobe.saved.streams import Region

MAX_DEPTH = 3  # of archives in archives, and of compression upon compression
MAX_MEMBERS = 100_000
MAX_NAME = 4096
LONG_NAME = "a member's name is longer than 4 KiB"
CUT_SHORT = "it is cut short"
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


class Member(NamedTuple):
    name: str
    stream: io.BufferedIOBase  # good until the next member is asked for
    regions: Iterable[Region] | None = None  # if it is sparse


class Damage(NamedTuple):
    """A part of an archive that was passed over."""

    reason: str


class Refused(Exception):
    """The archive is beyond a limit."""


def check_count(members: int) -> None:
    if members > MAX_MEMBERS:
        raise Refused(f"it has more than {MAX_MEMBERS:,} members")


def check_name(name: str) -> None:
    if len(name.encode(errors="replace")) > MAX_NAME:
        raise Refused(LONG_NAME)
