"""The packages' Python is pruned, and runs with -OO. `make test-interpreter` runs these on it."""

import ast
import subprocess
import sys

import pytest

from tests.lab.sandbox import REPOSITORY

pytestmark = pytest.mark.interpreter

SOURCES = sorted((REPOSITORY / "nodeprobe").rglob("*.py"))
HELP = """
from contextlib import suppress
from nodeprobe.cli import COMMANDS, main
for command in COMMANDS:
    with suppress(SystemExit):
        main([command, "--help"])
"""


def python(code, *flags):
    done = subprocess.run([sys.executable, *flags, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_every_import_works_even_one_that_only_a_rare_fault_reaches():
    nodes = (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text())))
    imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    assert "import yaml" in imports  # which is inside a function
    python("\n".join(sorted(imports)), "-OO")


def test_no_help_text_is_a_docstring():
    assert "--server" in (optimised := python(HELP, "-OO"))
    assert optimised == python(HELP)
