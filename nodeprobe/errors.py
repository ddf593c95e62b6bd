"""Errors as users are meant to see them."""

import os

PROCESS_LIMIT = "the limit on processes (TasksMax, ulimit -u) has been reached"


class UserError(Exception):
    """Bad usage, configuration or input. The CLI prints it as one line and exits 2."""


class ProcessLimitError(OSError):
    """A program could not be started for lack of a process."""


def is_process_limit(error: BaseException) -> bool:
    no_thread = isinstance(error, RuntimeError) and error.args == ("can't start new thread",)
    return no_thread or isinstance(error, ProcessLimitError)


def why_failed(error: BaseException) -> str:
    """For an error that nothing expected."""
    if is_process_limit(error):
        return PROCESS_LIMIT
    return f"nodeprobe itself failed ({place_of(error)})"


def failure_of_part(part: str, error: BaseException) -> str:
    """A sentence on a part of the daemon."""
    if is_process_limit(error):
        return f"nodeprobe cannot do all its work: {PROCESS_LIMIT}."
    return f"nodeprobe's own {part} failed ({place_of(error)})."


def reason_of(error: Exception) -> str:
    """Without the number and the file name that an OSError adds."""
    return getattr(error, "strerror", None) or str(error)


def place_of(error: BaseException) -> str:
    """Such as "KeyError at docker.py:120". Its text may hold anything that was read."""
    place, frame = "", error.__traceback__
    while frame:
        file = frame.tb_frame.f_code.co_filename.rpartition("/")[2]
        if not place or frame.tb_frame.f_globals.get("__name__", "").startswith("nodeprobe."):
            place = f" at {file}:{frame.tb_lineno}"
        frame = frame.tb_next
    return f"{type(error).__name__}{place}"


def why_unreadable(error: OSError) -> str:
    """The reason for a failed read, with the remedy where there is one."""
    reason = error.strerror or str(error) or type(error).__name__
    reason = reason[0].lower() + reason[1:]
    if isinstance(error, PermissionError) and os.geteuid():
        return f"{reason}; run nodeprobe as root"
    return reason
