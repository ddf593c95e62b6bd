"""What every command starts from."""

import os
import sys
import time
from pathlib import Path

from nodeprobe.config import Config, load_config
from nodeprobe.config.rulebook import load_rulebook
from nodeprobe.rulebook.rules import Rulebook
from nodeprobe.text.redact import printable

_USUAL_LOAD_SECONDS = 0.15


def load(config_file: Path | None, *, documented: bool = False) -> tuple[Config, Rulebook]:
    rulebook = load_rulebook(config_file, documented=documented)
    config = load_config(config_file, os.environ, rulebook.rules)
    for entry in config.unread:
        print(f"nodeprobe: not using {printable(entry)}", file=sys.stderr)
    return config, rulebook


def timed_load(config_file: Path | None) -> tuple[Config, Rulebook, float]:
    """Also returns how many times longer than usual that took, which shows a starved machine."""
    began = time.monotonic()
    config, rulebook = load(config_file)
    return config, rulebook, (time.monotonic() - began) / _USUAL_LOAD_SECONDS
