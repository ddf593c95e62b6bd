"""Reads a bundle's routes, addresses, firewall rules, mounts and kernel messages.

It changes nothing. What only a file's syntax shows to be secret is masked here; the bundle's writer
redacts the rest.
"""

from collections.abc import Callable, Iterator, Mapping

from nodeprobe.errors import why_failed
from nodeprobe.model.config import Config
from nodeprobe.sources.file_root import Root
from nodeprobe.sources.system_state import firewall, kernel, mounts, network
from nodeprobe.sources.system_state.reader import Reader, not_read

_FILES: Mapping[str, Callable[[Reader], Iterator[str]]] = {
    "addresses.txt": network.addresses,
    "routes.txt": network.routes,
    "mounts.txt": mounts.mounts,
    "kernel.txt": kernel.messages,
    "firewall.txt": firewall.rules,  # last, since thousands of Services make it slow
}


def gather(config: Config, progress: Callable[[str], None]) -> dict[str, list[str]]:
    """Returns the lines of each file, by name."""
    reader = Reader(Root(str(config.host_root)))
    files: dict[str, list[str]] = {}
    for name, read in _FILES.items():
        progress(f"gathering {name}")
        lines = files[name] = []
        try:
            lines.extend(read(reader))
        except Exception as error:  # one odd file must not cost the ticket its bundle
            lines.append(not_read(why_failed(error)))
    return files
