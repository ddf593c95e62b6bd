"""`nodeprobe run`: the daemon."""

import argparse
import os
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import NoReturn

from nodeprobe.cli import setup
from nodeprobe.daemon import footprint
from nodeprobe.daemon.inbox import Inbox
from nodeprobe.daemon.log import DaemonLog, Priority
from nodeprobe.daemon.loop import Daemon
from nodeprobe.daemon.signals import Signals
from nodeprobe.daemon.supervisor import Supervisor
from nodeprobe.daemon.worker import OnFailure, unsupervised
from nodeprobe.errors import UserError, why_failed
from nodeprobe.sinks import console, journal
from nodeprobe.sources import close_children
from nodeprobe.state import folder

CRASHED = os.EX_SOFTWARE  # not 2, on which the unit gives up
_LAST_WORDS_WAIT = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "SIGHUP reloads the configuration and rules. SIGTERM or Ctrl-C stops it."


def main(args: argparse.Namespace) -> NoReturn:
    inbox = Inbox()
    signals, supervisor = Signals(inbox.wake_descriptor), Supervisor(inbox)
    load = partial(setup.load, args.config)
    config, rulebook = load()
    claim = folder.Claim(folder.locate(config, os.environ))
    with suppress(OSError):  # it runs from memory, and says so when it first fails to save
        claim.secure()
    footprint.start_small()
    log = _log(supervisor.failed)
    threading.excepthook = lambda died: inbox.post(
        partial(_crash, log, died.exc_value or died.exc_type())
    )
    try:
        daemon = Daemon(config, rulebook, claim, log, inbox, supervisor)
        if claim.folder != config.state_dir:
            log.write("state_folder", f"Keeping this user's state in {claim.folder}.")
        for file in config.unread:
            log.write("unread", f"Running without {file}", Priority.WARNING)
        daemon.run(signals, load)
    except UserError:
        raise
    except Exception as error:
        _crash(log, error)
    # Threads may be stuck in a resolver or on a full pipe, which an orderly exit would wait for.
    os._exit(0)


def _crash(log: DaemonLog, error: BaseException) -> NoReturn:
    """For an error that no supervisor took, in the loop or in any thread."""
    try:
        close_children()
        log.write("crashed", f"Stopping, to be restarted: {why_failed(error)}.", Priority.ERROR)
        for worker in log.workers.values():
            worker.wait(_LAST_WORDS_WAIT)
    finally:
        os._exit(CRASHED)


def _log(failed: OnFailure = unsupervised) -> DaemonLog:
    """Returns the log: the journal, and standard output unless that is the journal too."""
    outputs = {"journal": journal.logger()}
    if sys.stdout and not (os.path.exists(journal.SOCKET) and journal.stdout_is_journal()):
        outputs["console"] = console.logger(sys.stdout)
    return DaemonLog(outputs, failed)
