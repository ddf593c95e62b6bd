"""`nodeprobe check`: one diagnosis of this node, now."""

import argparse
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from nodeprobe import sources
from nodeprobe.checks.host.check import examine_all
from nodeprobe.checks.host.cloud_init import user_data_did_not_run
from nodeprobe.checks.host.machine import Machine
from nodeprobe.cli import setup, wait
from nodeprobe.config import Config
from nodeprobe.config.rulebook import load_rulebook
from nodeprobe.daemon.one_shot import LIMIT, diagnose_once
from nodeprobe.daemon.recovery_watch import RecoveryWatch
from nodeprobe.errors import UserError
from nodeprobe.formats.text_files import read_text
from nodeprobe.formats.urls import checksum_problem, url_problem
from nodeprobe.model.check_run import CheckRun
from nodeprobe.model.component_state import NO_COMPONENT, ServiceName
from nodeprobe.model.diagnosis import Diagnosis
from nodeprobe.model.join import JoinState
from nodeprobe.model.result import Status
from nodeprobe.node.node import Node
from nodeprobe.sinks import report
from nodeprobe.sinks.progress import progress
from nodeprobe.text.durations import parse_duration

NOTHING_FOUND = (
    "Nothing found to check: no Rancher agent, RKE2, K3s, k0s or kubelet was seen on this node. "
    "To test the way to Rancher, run: nodeprobe check --server https://RANCHER"
)
NOT_TESTED = "Could not tell: the server could not be tested."
NO_SERVER = "Could not tell: no agent on this node names a Rancher server. Add --server URL."
_SERVERS = (ServiceName.RANCHER, ServiceName.SUPERVISOR, ServiceName.APISERVER)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server", metavar="URL", help="also test this Rancher URL, with your proxy variables"
    )
    parser.add_argument("--ca-file", type=Path, metavar="FILE", help="the server's CA, as PEM")
    parser.add_argument(
        "--ca-checksum", metavar="HEX", help="the checksum in Rancher's registration command"
    )
    parser.add_argument(
        "--pid",
        type=int,
        help="test with this process's proxy variables, network namespace, resolver and CAs",
    )
    parser.add_argument(
        "--wait",
        metavar="DURATION",
        help="repeat until the node has joined with no fault, for at most this long, such as 15m",
    )
    parser.add_argument(
        "--template",
        action="store_true",
        help="say whether this image is fit to be cloned and to become a node",
    )
    parser.add_argument(
        "--root", metavar="DIR", help="with --template: check the image mounted there"
    )
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="ID",
        help="with --template: leave out this finding; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.epilog = (
        "Exit status: 0 no fault, 1 a fault, 2 could not tell. "
        "With --wait: 0 joined, 1 the time is up."
    )


def main(args: argparse.Namespace) -> int:
    if problem := _conflict(args):
        raise UserError(f"{problem} (see 'nodeprobe check --help')")
    if args.template:
        return _check_template(args)
    config, rulebook, slowness = setup.timed_load(args.config)
    config = _with_flags(config, args)
    if args.pid is None:
        caller = sources.caller(config, os.environ)
    else:
        caller = sources.borrow(args.pid, config)
    preflight = args.server is not None or args.pid is not None

    watch = RecoveryWatch(config)

    def look(limit: float = LIMIT) -> Node:
        with progress() as say:
            diagnose = partial(
                diagnose_once,
                *(config, rulebook, caller),
                preflight=preflight,
                progress=say,
                slowness=slowness,
            )
            return watch.look(diagnose, min(limit, LIMIT), say)

    if args.wait is not None:
        return wait.until_joined(look, _duration(args.wait), args.json)
    node = look()
    if not preflight:
        return report.show(_with_hint(node), args.json, unknown=NOTHING_FOUND, node=node.name)
    tests = _server_tests(node)
    # Whatever else is well, the question was about the server.
    answered = any(run.status is not Status.UNKNOWN for run in tests)
    return report.show(
        replace(node.diagnosis, has_evidence=answered),
        args.json,
        unknown=NOT_TESTED if tests else NO_SERVER,
        stages=[run for run in tests if run.trace.steps],
        node=node.name,
    )


def _with_hint(node: Node) -> Diagnosis:
    """With no user data, nothing says that a join was meant: an idle template looks the same."""
    diagnosis = node.diagnosis
    is_idle = diagnosis.join.state is JoinState.NOT_STARTED and not diagnosis.join.next
    if not (is_idle and node.files and node.host):
        return diagnosis
    found = examine_all(Machine(node.files, node.host), [user_data_did_not_run])
    hints = (node.safe(f"whether a join is expected: {each.summary}") for each in found)
    return replace(diagnosis, untested=(*diagnosis.untested, *hints))


def _conflict(args: argparse.Namespace) -> str:
    if not args.template:
        given = "--root" if args.root is not None else "--skip" if args.skip else ""
        return given and f"{given} needs --template"
    if args.wait is not None or args.pid is not None:
        given = "--wait" if args.pid is None else "--pid"
        return f"{given} is for a node, and cannot be used with --template"
    if args.server is not None and args.root is not None:
        return "--server cannot be used with --root: it would test this machine, not the image"
    if args.server is None and (args.ca_file is not None or args.ca_checksum is not None):
        return "with --template, --ca-file and --ca-checksum need --server"
    return ""


def _check_template(args: argparse.Namespace) -> int:
    from nodeprobe.cli import template

    if args.root is not None and args.config is None:  # this machine's settings are not the image's
        return template.main(args, Config(), load_rulebook(site=False))
    config, rulebook = setup.load(args.config)
    return template.main(args, _with_flags(config, args), rulebook)


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"--wait: {error}") from None


def _server_tests(node: Node) -> list[CheckRun]:
    return [r for r in node.runs if r.key.probe in _SERVERS and r.key.component == NO_COMPONENT]


def _with_flags(config: Config, args: argparse.Namespace) -> Config:
    if args.server is not None:
        if problem := url_problem(args.server):
            raise UserError(f"--server {problem}")
        config = replace(config, server_url=args.server)
    if args.ca_checksum is not None:
        if problem := checksum_problem(args.ca_checksum):
            raise UserError(f"--ca-checksum {problem}")
        config = replace(config, server_ca_checksum=args.ca_checksum.lower())
    if args.ca_file is not None:
        if "-----BEGIN CERTIFICATE-----" not in read_text(args.ca_file):
            raise UserError(f"{args.ca_file}: holds no PEM certificate")
        config = replace(config, server_ca_file=str(args.ca_file.absolute()))
    return config
