"""The figures, and the Markdown that docs/performance.md holds."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests import needs
from tests.lab.node import product_python

BEGIN, END = "<!-- figures -->", "<!-- end of figures -->"


def figure(value, unit=""):
    if value is None:
        return ""
    digits = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits}{unit if unit == 'x' else f' {unit}'}".strip()


@dataclass(frozen=True)
class Measure:
    """Lower is better."""

    name: str
    unit: str
    value: float
    limit: float | None = None
    goal: float | None = None
    monit: float | None = None
    mtail: float | None = None

    @property
    def missed(self):
        return self.limit is not None and self.value > self.limit

    def row(self):
        numbers = (self.value, self.limit, self.monit, self.mtail)
        return [self.name, *(figure(number, self.unit) for number in numbers)]


@dataclass
class Results:
    measures: list = field(default_factory=list)
    details: list = field(default_factory=list)  # Markdown tables

    def markdown(self):
        heads = ["Measure", "nodeprobe", "Limit", "monit", "mtail"]
        summary = table(heads, [measure.row() for measure in self.measures])
        return "\n\n".join([_hardware(), summary, *self.details])

    def shortfalls(self):
        """For whoever runs the benchmark; they are not written into the page."""
        for each in self.measures:
            if each.missed:
                yield f"OVER THE LIMIT of {figure(each.limit, each.unit)}: {each.name}"
            elif each.goal is not None and each.value > each.goal:
                yield f"Short of the goal of {figure(each.goal, each.unit)}: {each.name}"

    def write_into(self, page):
        before, _, rest = page.read_text().partition(BEGIN)
        page.write_text(f"{before}{BEGIN}\n{self.markdown()}\n{END}{rest.partition(END)[2]}")


def table(heads, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def _version(*command):
    output = subprocess.run(command, capture_output=True, text=True).stdout
    return re.search(r"\d+\.\d+[\w.~]*", output)[0]


def _hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {os.cpu_count()} cores of {model[1] if model else platform.machine()} with "
        f"{memory:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']},\n"
        f"Python {_version(product_python(), '-V')}, "
        f"monit {_version(needs.program('monit'), '-V')} and "
        f"mtail {_version(needs.program('mtail'), '--version')}."
    )
