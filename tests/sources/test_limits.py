"""Files, pod logs and Docker's logs, just under and just over the limits on backlogs and lines."""

import os
import time

import pytest

from nodeprobe.formats.lines import CUT, MAX_LINE
from nodeprobe.model.config import LogFile
from nodeprobe.sources.docker import container_log
from nodeprobe.sources.limits import BACKLOG_LINES, BACKLOG_SECONDS, RUN_END_LINES
from tests.sources.watching import following, once

FILE = "/var/log/kubeadm.log"
POD = "/var/log/pods/cattle-system_cattle-cluster-agent-6c7_0b5a/cluster-register/0.log"
PIECE = 16384  # containerd's


def in_file(lines):
    return "".join(f"stamp {line}\n" for line in lines)


def in_pod(lines):
    return "".join(
        f"2026-03-01T10:00:00.1Z stderr {'FP'[at + PIECE < len(line)]} {line[at : at + PIECE]}\n"
        for line in lines
        for at in range(0, len(line), PIECE)
    )


@pytest.fixture(params=[("files", FILE, in_file), ("pods", POD, in_pod)], ids=["file", "pod"])
def backlog(request, host):
    source, path, stored = request.param

    def read(lines, age=0):
        os.utime(host.write(path, stored(lines)), (0, time.time() - age))
        return once(source, host_root=host.root, logs=(LogFile(FILE, "kubeadm"),)).messages()

    return read


def numbers(count):
    return [f"{number:0100}" for number in range(count)]


@pytest.mark.parametrize("count", [BACKLOG_LINES - 1, BACKLOG_LINES, BACKLOG_LINES + 1])
def test_the_lines_of_a_backlog(backlog, count):
    assert backlog(numbers(count)) == numbers(count)[-BACKLOG_LINES:]


@pytest.mark.parametrize(("margin", "count"), [(-60, 300), (1, RUN_END_LINES)])
def test_the_age_of_a_backlog(backlog, margin, count):
    assert backlog(numbers(300), age=BACKLOG_SECONDS + margin) == numbers(300)[-count:]


@pytest.mark.parametrize("size", [MAX_LINE, MAX_LINE + 1, 6 * MAX_LINE])
@pytest.mark.parametrize("live", [False, True], ids=["backlog", "live"])
def test_a_long_line_of_a_file(host, size, live):
    text = f"before\n{'x' * size}\nafter\n"
    path = host.write(FILE, "" if live else text)
    with following("files", host_root=host.root, logs=(LogFile(FILE, "kubeadm"),)) as seen:
        if live:
            path.write_text(text)
        seen.wait(lambda: "after" in seen.lines())
    before, long, _ = seen.lines()
    assert (before, len(long), long.endswith(CUT)) == ("before", MAX_LINE, size > MAX_LINE)


@pytest.mark.parametrize("size", [MAX_LINE, MAX_LINE + 1])
def test_a_long_line_of_a_pod(host, size):
    host.write(POD, in_pod(["before", "x" * size, "after"]))
    before, long, after = once("pods", host_root=host.root).messages()
    assert (before, after) == ("before", "after")
    assert long.endswith(CUT) if size > MAX_LINE else len(long) == size


@pytest.mark.parametrize(
    "tty", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["framed", "tty"]
)
def test_long_lines_of_a_container(docker, tty):
    line = "head -c $size /dev/zero | busybox tr '\\0' x; echo"
    docker.run(
        f"for size in {MAX_LINE} {MAX_LINE + 1}; do {line}; done; echo after", tty=tty
    ).wait()
    fits, too_long, after = once("docker").messages()
    assert (len(fits), fits.endswith(CUT)) == (MAX_LINE, False)
    assert (too_long.endswith(CUT), after) == (True, "after")


@pytest.mark.slow
def test_the_backlog_of_a_container(docker, monkeypatch):
    def expected(first, last):
        return list(map(str, range(first, last + 1)))

    docker.run(f"seq {BACKLOG_LINES}").wait()
    assert once("docker").messages() == expected(1, BACKLOG_LINES)
    docker.run(f"seq {BACKLOG_LINES + 1}").wait()
    seen = once("docker")
    assert seen.messages() == expected(2, BACKLOG_LINES + 1)
    first, last = (container_log.time_of(seen.lines()[at]) for at in (0, -1))
    for now, count in ((first - 0.001, BACKLOG_LINES), (last + 0.001, RUN_END_LINES)):
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda now=now: now + BACKLOG_SECONDS)
            assert len(once("docker").messages()) == count


@pytest.mark.parametrize("size", [MAX_LINE, MAX_LINE + 1])
def test_the_report_says_that_a_line_was_cut(node, size):
    node.configure(f'[[log]]\npath = "{FILE}"\ncomponent = "kubeadm"\n')
    node.write(FILE, ("word " * MAX_LINE)[:size] + "\n")
    said = "kubeadm: a line was cut at the limit of 1 MiB" in node.report("check")["untested"]
    assert said == (size > MAX_LINE)
