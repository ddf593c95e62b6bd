"""`nodeprobe bundle`: a redacted archive for a ticket."""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from nodeprobe import sources
from nodeprobe.cli import setup
from nodeprobe.config import Config
from nodeprobe.config.rulebook import load_rulebook
from nodeprobe.daemon.one_shot import diagnose_once
from nodeprobe.diagnosis.facts import facts_of
from nodeprobe.errors import UserError, reason_of
from nodeprobe.model.node_report import NodeReport
from nodeprobe.saved.bundle.again import with_dismissed
from nodeprobe.sinks import bundle, bundle_files, timeline_text
from nodeprobe.sinks.bundle_evidence import Recorder
from nodeprobe.sinks.progress import progress
from nodeprobe.sources import system_state
from nodeprobe.sources.system_state.reader import not_read
from nodeprobe.state import folder, history_file
from nodeprobe.state.stamp import clock, stamp
from nodeprobe.text.redact import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="the file to write, or - for standard output (default: nodeprobe-HOST-TIME.tar.gz)",
    )
    parser.epilog = "Exit status: 0 written, whatever the diagnosis; 2 not written."


def main(args: argparse.Namespace) -> int:
    config, rulebook, slowness = setup.timed_load(args.config)
    name, now = sources.host_name(config), time.time()
    path = args.output or _default_name(name, now)
    recorder, machine = Recorder(clock), sources.machine_identity(config)
    caller = sources.caller(config, os.environ)
    with _destination(path) as file:
        with progress() as say:
            node = diagnose_once(
                config, rulebook, caller, progress=say, observe=recorder.observe, slowness=slowness
            )
            evidence = recorder.evidence(node, clock())
            gathered = system_state.gather(config, say) | {"history.txt": _history(config, machine)}
            files = bundle_files.files(node, gathered)
            files |= {bundle.log_name(each): lines for each, lines in recorder.logs(node).items()}
            evidence = with_dismissed(evidence, files, load_rulebook(site=False), node.diagnosis)
        report = NodeReport(node.safe(name), node.diagnosis, facts_of(node), machine, now)
        bundle.write(file, report, evidence, files)
    if path != "-":
        print(f"Wrote {printable(path)}. Read it anywhere with 'nodeprobe explain'.")
        print("Secrets are removed; host names, addresses and log lines are not.")
    return 0


def _history(config: Config, machine: str) -> list[str]:
    try:
        timeline = history_file.read(folder.locate(config, os.environ), stamp(machine))
    except (OSError, ValueError, UserError) as error:
        return [not_read(f"{history_file.NAME}: {reason_of(error)}")]
    return timeline_text.render(timeline, utc=True).splitlines()


def _default_name(node: str, now: float) -> str:
    host = re.sub("[^A-Za-z0-9-]", "_", node.partition(".")[0])[:63]
    return f"nodeprobe-{host}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(now))}.tar.gz"


@contextmanager
def _destination(path: str) -> Iterator[IO[bytes]]:
    """Opened first, so that a bad path is reported at once and not after the probes."""
    try:
        if path == "-":
            if sys.stdout.isatty():
                raise UserError("standard output is a terminal: redirect it, or name a file")
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
            with open(path, "wb") as file:
                yield file
        else:
            with _replacing(path) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """Mode 0600 from the first byte, and an earlier file stays until this one is whole."""
    handle, temporary = tempfile.mkstemp(prefix=".nodeprobe-", dir=os.path.dirname(path) or ".")
    try:
        with open(handle, "wb") as file:
            yield file
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
