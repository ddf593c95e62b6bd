"""Loads the built-in rules and the site's."""

from pathlib import Path
from typing import Any

from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait
from nodeprobe.config.rule_files import build_rulebook
from nodeprobe.formats.text_files import read_toml, toml_files
from nodeprobe.model.config import DEFAULT_FILE
from nodeprobe.rulebook.rules import Rulebook

BUILT_IN = Path(__file__).parent.parent / "rules"
_DOCUMENTATION = ("about", "hits", "misses")


def load_rulebook(
    config_file: Path | None = None, *, site: bool = True, documented: bool = True
) -> Rulebook:
    """Unless `documented`, the built-in rules lack their descriptions and sample lines."""
    site_files = toml_files((config_file or DEFAULT_FILE).parent / "rules.d") if site else []
    # The first context or speaker that matches counts, so a distribution's own file comes first.
    built_in = sorted(toml_files(BUILT_IN), key=lambda f: not has_trait(f.stem, Trait.DISTRIBUTION))
    read_built_in = read_toml if documented else _read_undocumented
    return build_rulebook(
        {str(path): read_built_in(path) for path in built_in},
        {str(path): read_toml(path) for path in site_files},
    )


def _read_undocumented(path: Path) -> dict[str, Any]:
    data = read_toml(path)
    entries = [entry for kind in data.values() if isinstance(kind, list) for entry in kind]
    for entry in entries:
        for table in (entry, *entry.get("case", ())):
            for key in _DOCUMENTATION:
                table.pop(key, None)
    return data
