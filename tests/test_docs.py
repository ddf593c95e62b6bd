"""The manual against the product. `python -m tests.test_docs` writes docs/findings.md."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from nodeprobe.components.rancher_versions import OFFERED
from nodeprobe.config import load, webhooks
from nodeprobe.config.rulebook import load_rulebook

ROOT = Path(__file__).parents[1]
FINDINGS = ROOT / "docs/findings.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTRODUCTION = """# Findings

<!-- Made from nodeprobe/rules by `make docs`. -->

An id names a kind of fault, whichever component has it, and never changes. `nodeprobe rules ID`
adds sample lines and what to do, and [On call](on-call.md#reading-a-finding) shows how to read a
report. Ids marked * come from a probe or the node's state, so a pasted log never gives them.
"""
FROM_TWO_LINES = {"server.url-mismatch"}


def findings_page():
    rules = sorted(load_rulebook(site=False).rules.values(), key=lambda rule: rule.id)
    parts = [INTRODUCTION]
    for group, members in groupby(rules, key=lambda rule: rule.id.partition(".")[0]):
        parts += [f"## {group}\n", "| Id | Severity | Meaning |\n|---|---|---|"]
        for rule in members:
            mark = "" if rule.cases or rule.id in FROM_TWO_LINES else " *"
            meaning = re.sub(r"[|*<]", r"\\\g<0>", rule.about)
            parts.append(f"| `{rule.id}`{mark} | {rule.severity} | **{rule.title}.** {meaning} |")
        parts.append("")
    parts += [
        "## Rancher and Kubernetes versions\n",
        "What Rancher offers, by its chart and driver metadata; this is not the vendor's support",
        "matrix. From 2.11 the lowest is inferred. A node outside the range gets a warning.\n",
        "| From Rancher | Kubernetes |\n|---|---|",
        *(f"| {a}.{b}.{c} | 1.{low} to 1.{high} |" for (a, b, c), (low, high) in OFFERED.items()),
    ]
    return "\n".join(parts) + "\n"


def test_the_page_of_findings_is_up_to_date():
    assert FINDINGS.read_text() == findings_page(), "run: make docs"


def test_every_configuration_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert not [key for key in (*load.KEYS, *webhooks.KEYS) if not re.search(rf"\b{key}\b", page)]


def anchors(page):
    """Those that GitHub gives the page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert not [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme]


if __name__ == "__main__":
    FINDINGS.write_text(findings_page())
