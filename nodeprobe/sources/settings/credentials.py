"""Secrets in the files that components read, learnt so that they are masked in any text."""

import base64
import re
from typing import Any

from nodeprobe.sources.formats.documents import from_json
from nodeprobe.sources.settings.facts import Facts, secrets_in

_DOCKER_LOGINS = ("/var/lib/kubelet/config.json", "/root/.docker/config.json")
_NODE_PASSWORD = "/etc/rancher/node/password"
_SERVER_TOKENS = ("token", "agent-token", "node-token")
# In YAML and TOML alike, and also in a file that does not parse.
_SETTING = re.compile(
    r"""^[ \t-]*+["']?(?P<key>[\w-]{1,40})["']?[ \t]*+[:=][ \t]*+"""
    r"""(?:"(?P<double>[^"\n]*)"|'(?P<single>[^'\n]*)'|(?P<bare>\S+))""",
    re.MULTILINE,
)
_DEEPEST = 8


def of_registries(facts: Facts, path: str) -> None:
    """registries.yaml, or containerd's own configuration."""
    text = facts.root.text(path)
    settings = [(s["key"], s[s.lastindex or 0]) for s in _SETTING.finditer(text)]
    if path.endswith((".yaml", ".yml")):
        settings += _leaves(facts.yaml(path) if text else None)
    _learn(facts, settings)


def of_docker_logins(facts: Facts) -> None:
    for path in _DOCKER_LOGINS:
        _learn(facts, _leaves(from_json(facts.root.text(path))))


def of_token_files(facts: Facts, data_dir: str, named: list[str]) -> None:
    paths = [*named, _NODE_PASSWORD, *(f"{data_dir}/server/{name}" for name in _SERVER_TOKENS)]
    for text in (facts.root.text(path).strip() for path in paths if path):
        facts.secrets += secrets_in([("token", text)])


def _learn(facts: Facts, settings: list[tuple[str, str]]) -> None:
    facts.secrets += secrets_in(settings)
    for value in (value for key, value in settings if key.lower() == "auth"):
        try:  # user:password
            password = base64.b64decode(value, validate=True).decode().partition(":")[2]
        except ValueError:
            continue
        facts.secrets += [value, password]


def _leaves(document: Any, key: str = "", depth: int = 0) -> list[tuple[str, str]]:
    if isinstance(document, str):
        return [(key, document)]
    items = document.items() if isinstance(document, dict) and depth < _DEEPEST else ()
    return [leaf for name, value in items for leaf in _leaves(value, str(name), depth + 1)]
