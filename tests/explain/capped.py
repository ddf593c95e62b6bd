"""Runs `explain` as a process that is killed if it takes too much memory or time."""

import resource
import subprocess
import sys


def explain(*inputs, stdin=(), memory=200 << 20, seconds=60):
    """`memory` is address space, and `seconds` are the CPU's."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [sys.executable, "-m", "nodeprobe", "explain", "--json", *inputs]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, preexec_fn=limit, **pipes) as process:
        try:
            process.stdin.writelines(stdin)
            out, error = process.communicate()
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, out.decode(), error.decode())
