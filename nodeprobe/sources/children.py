"""Starts child processes, and kills them when nodeprobe exits."""

import os
import select
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from nodeprobe.errors import PROCESS_LIMIT, ProcessLimitError

_COMMAND_TIMEOUT = 4.0
_MAX_OUTPUT = 4 << 20

_children: set["subprocess.Popen[bytes]"] = set()


@contextmanager
def started(
    command: Sequence[str],
    stderr: int = subprocess.DEVNULL,
    variables: Mapping[str, str] | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs the command for the duration of the block, with its standard output piped."""
    # A child must inherit neither secrets nor NOTIFY_SOCKET.
    environ = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "SYSTEMD_COLORS": "0"}
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**environ, **(variables or {})},
            process_group=0,  # or Ctrl-C would kill the child, which would be reported as a fault
        )
    except BlockingIOError:
        raise ProcessLimitError(PROCESS_LIMIT) from None
    with child:
        _children.add(child)
        try:
            yield child
        finally:
            child.kill()
            _children.discard(child)


def output(command: Sequence[str]) -> bytes:
    """Returns a short command's output, or b"" if it fails or times out."""
    try:
        with started(command) as child:
            assert child.stdout
            data, deadline = b"", time.monotonic() + _COMMAND_TIMEOUT
            while len(data) < _MAX_OUTPUT and (left := deadline - time.monotonic()) > 0:
                if select.select([child.stdout], [], [], left)[0]:
                    if not (more := os.read(child.stdout.fileno(), 1 << 16)):
                        return b"" if child.wait(left) else data
                    data += more
    except ProcessLimitError:  # which says nothing of the command
        raise
    except (OSError, subprocess.TimeoutExpired):
        pass
    return b""


def close_children() -> None:
    for child in list(_children):
        child.kill()
