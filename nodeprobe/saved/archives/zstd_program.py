"""Decompresses with the zstd program, which the packages carry beside their Python.

Python has no zstd before 3.14. Where backports.zstd is installed urllib3 imports it, so the daemon
would pay for it in memory.
"""

import os
import selectors
import shutil
import sys
from collections.abc import Iterator
from subprocess import PIPE, Popen
from typing import IO

from nodeprobe.saved.streams import CHUNK_SIZE


def decompress(chunks: Iterator[bytes], max_memory: int) -> Iterator[bytes]:
    """Raises OSError."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    if not (program := shutil.which("zstd", path=os.pathsep.join(folders))):
        raise OSError("it is compressed with zstd; install the zstd program")
    command = [program, "--decompress", "--stdout", "--quiet", f"--memory={max_memory}"]
    with Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        try:
            yield from _filtered(chunks, process.stdin, process.stdout)
            process.stdin.close()  # after an error, it still waits for the read that it began
            said = process.stderr.read().decode(errors="replace")
            if status := process.wait():
                reason = said.partition("\n")[0].rpartition(": ")[2].strip()
                raise OSError(f"zstd: {reason or f'exit status {status}'}")
        finally:
            process.kill()


def _filtered(chunks: Iterator[bytes], into: IO[bytes], out_of: IO[bytes]) -> Iterator[bytes]:
    """With no thread, since `chunks` may be an archive's that moves on to its next member."""
    os.set_blocking(into.fileno(), False)
    unsent, failure = b"", None
    with selectors.PollSelector() as selector:
        selector.register(into, selectors.EVENT_WRITE)
        selector.register(out_of, selectors.EVENT_READ)
        while True:
            if any(key.fileobj is out_of for key, _ in selector.select()):
                if not (data := out_of.read(CHUNK_SIZE)):
                    break
                yield data
                continue
            try:
                if unsent := unsent or next(chunks, b""):
                    unsent = unsent[into.write(unsent) or 0 :]
                    continue
            except BrokenPipeError:
                pass  # its exit status says why
            except Exception as error:
                failure = error  # raised after the output that is still due
            selector.unregister(into)
            into.close()
    if failure:
        raise failure
