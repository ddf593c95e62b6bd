"""The command line: wiring and exit codes only.

Each command is a module with `add_arguments(parser)` and `main(args) -> int`. Only the one that
runs is imported, which keeps the daemon small and the other commands quick.
"""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from nodeprobe import __version__
from nodeprobe.errors import UserError, is_process_limit, why_failed
from nodeprobe.text.redact import printable, redact

COMMANDS = {
    "run": "watch this node and announce faults (the daemon)",
    "check": "diagnose this node now: recent logs and one round of probes",
    "explain": "diagnose saved or pasted logs, on any machine",
    "status": "show what the daemon sees",
    "history": "show the stages reached and the incidents so far, with their times",
    "rules": "list the findings, or explain one",
    "mute": "silence webhooks for a while",
    "test-webhook": "send a test notice to each webhook",
    "bundle": "write a redacted archive for a ticket",
}
COULD_NOT_TELL = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see '{self.prog} --help')")


def build_parser(loaded: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nodeprobe",
        description="Says why a VM does not join its Rancher or Kubernetes cluster.",
        epilog="Exit status: 0 no fault, 1 a fault, 2 could not tell.",
    )
    parser.add_argument("--version", action="version", version=f"nodeprobe {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        if name in loaded:
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.add_argument(
                "--config",
                type=Path,
                metavar="FILE",
                help="the configuration file (default: /etc/nodeprobe/config.toml)",
            )
            command.set_defaults(main=module.main)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if sys.stdout is None:  # it was closed, by a caller that wants only the exit status
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    atexit.register(gc.freeze)  # or Python spends 0.1 s on collecting garbage as it exits
    threading.excepthook = lambda died: died.exc_value and _complain_of(died.exc_value)
    try:
        args = build_parser(arguments[:1]).parse_args(arguments)
        status: int = args.main(args)
        sys.stdout.flush()
    except UserError as error:
        return _complain(str(error))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:  # such as a report sent to a full disk; exit 1 would mean a fault
        _discard_output()
        return _complain(
            ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
        )
    except Exception as error:
        return _complain_of(error)
    return status


def _complain_of(error: BaseException) -> int:
    """A traceback could quote a secret, and would exit 1, as a fault does."""
    return _complain(
        why_failed(error) + ("" if is_process_limit(error) else "; please report this")
    )


def _complain(problem: str) -> int:
    print(f"nodeprobe: {printable(redact(problem))}", file=sys.stderr)
    return COULD_NOT_TELL


def _discard_output() -> None:
    """Python flushes standard output again on exit, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
