"""Whether a process runs the program that its name claims. Anyone can choose a name."""

import os
import re
import stat

_SET_ID = stat.S_ISUID | stat.S_ISGID


def runs(pid: int, names: str) -> bool:
    """`names` is a pattern for the file names that the program is installed under."""
    link = f"/proc/{pid}/exe"
    try:
        path, status = os.readlink(link), os.stat(link)
    except PermissionError:
        return True  # then its environment is closed to us too, and nothing is probed for it
    except OSError:
        return False
    name = os.path.basename(path).removesuffix(" (deleted)")  # replaced by an upgrade
    # No component is set-id, but a user's hard link to such a program would run as root.
    return bool(re.fullmatch(names, name)) and not status.st_mode & _SET_ID
