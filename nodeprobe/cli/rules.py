"""`nodeprobe rules`: lists the findings, or explains one."""

import argparse
import sys
from collections.abc import Collection, Sequence

from nodeprobe.cli import setup
from nodeprobe.config.schema import nearest
from nodeprobe.errors import UserError
from nodeprobe.rulebook.rules import Rule
from nodeprobe.sinks.columns import Row, block, step_rows
from nodeprobe.sinks.journal import message_id
from nodeprobe.sinks.report import style_of
from nodeprobe.text.redact import printable

_MAX_SAMPLES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", metavar="ID", help="a finding such as proxy.missing, or a group: proxy"
    )


def main(args: argparse.Namespace) -> int:
    config, rulebook = setup.load(args.config, documented=True)
    if rule := rulebook.rules.get(args.id):
        print(_explained(rule, config.disable), end="")
        return 0
    group = "" if args.id is None else f"{args.id.rstrip('.*')}."
    listed = [rule for name, rule in sorted(rulebook.rules.items()) if name.startswith(group)]
    if not listed:
        guess = nearest(args.id, rulebook.rules)
        raise UserError(f"no finding is called {args.id!r}; did you mean {guess!r}?")
    print(_table(listed, config.disable))
    return 0


def _table(rules: Sequence[Rule], disabled: Collection[str]) -> str:
    width = max(len(rule.id) for rule in rules)
    return "\n".join(
        printable(f"{rule.id:<{width}}  {rule.severity:<7}  {rule.title}{_marks(rule, disabled)}")
        for rule in rules
    )


def _explained(rule: Rule, disabled: Collection[str]) -> str:
    rows = [
        Row("severity", f"{rule.severity}{_marks(rule, disabled)}"),
        Row("means", rule.about),
        *(Row("example", line) for line in rule.hits[:_MAX_SAMPLES]),
        *step_rows(rule.general_next),
        Row("journal", f"journalctl MESSAGE_ID={message_id(rule.id)}"),
    ]
    shown = [row for row in rows if row.text]
    return block("", f"{rule.id}: {rule.title}", shown, style_of(sys.stdout))


def _marks(rule: Rule, disabled: Collection[str]) -> str:
    return " (site rule)" * rule.site + " (disabled)" * (rule.id in disabled)
