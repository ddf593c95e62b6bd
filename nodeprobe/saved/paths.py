"""Finds the files in the folders that `explain` is given."""

import os
import stat
from collections.abc import Iterator

from nodeprobe.saved.file_names import is_desktop_file
from nodeprobe.saved.inputs import STANDARD_INPUT
from nodeprobe.saved.listing import InputFile


def paths_in(inputs: list[str], unread: list[InputFile]) -> dict[str, bool]:
    """Each file once, with whether the user named it."""
    found = {os.path.abspath(path): (path, True) for path in sorted(inputs)}
    folders = list(filter(os.path.isdir, sorted(set(inputs) - {STANDARD_INPUT})))
    covered = [os.path.join(os.path.realpath(folder), "") for folder in folders]
    for folder in folders:
        found.pop(os.path.abspath(folder), None)
        # The folder that holds it may be a collection's, and so needs a name.
        is_named = "/" in folder.rstrip("/") or folder.startswith((".", "/"))
        for path in _files_under(folder if is_named else f"./{folder}", covered, unread):
            found.setdefault(os.path.abspath(path), (path, False))
    return dict(sorted(found.values()))


def _files_under(top: str, covered: list[str], unread: list[InputFile]) -> Iterator[str]:
    """Regular files alone: a FIFO or a device may never end. `covered` are all the real folders."""

    def note(name: str, reason: str | None) -> None:
        unread.append(InputFile(name, problems=[f"{name}: {reason}"]))

    for parent, folders, names in os.walk(top, onerror=lambda e: note(e.filename, e.strerror)):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in filter(os.path.islink, (os.path.join(parent, name) for name in folders)):
            target = os.path.join(os.path.realpath(path), "")
            if not any(target.startswith(each) or each.startswith(target) for each in covered):
                note(path, "a link to a folder, which is read only if it is given by name")
        for path in (os.path.join(parent, name) for name in names):
            try:
                if stat.S_ISREG(os.stat(path).st_mode) and not is_desktop_file(path):
                    yield path
            except PermissionError as error:
                note(path, error.strerror)
            except OSError:
                pass  # a link to nothing, or to itself
