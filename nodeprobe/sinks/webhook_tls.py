"""Builds a webhook's TLS context from the system's CAs, found as Go does, and its ca_file.

The interpreter's default would not do: a bundled Python looks in the folder it was built in, and
requests' own list lacks the CAs that a site has installed.
"""

import os
import ssl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nodeprobe.net.ca_paths import BUNDLES, FOLDERS

_MAX_FILE = 4 << 20


class UnusableCA(Exception):
    pass


def context(ca_file: str, host_root: Path) -> ssl.SSLContext:
    """In a container it trusts the host's CAs and the image's.

    It is not cached: it takes 1 MiB, deliveries are rare, and an edited CA must take effect.
    """
    # Go's rules, not create_default_context's, which refuse many private CAs from Python 3.13 on.
    built = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    built.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    built.hostname_checks_common_name = False
    try:
        if ca_file:
            _load(built, Path(ca_file))
    except ssl.SSLError:
        raise UnusableCA(f"ca_file {ca_file} holds no PEM certificate") from None
    except (OSError, ValueError) as error:
        raise UnusableCA(f"ca_file {ca_file}: {getattr(error, 'strerror', error)}") from None
    for path in dict.fromkeys([*_system_files(Path("/")), *_system_files(host_root)]):
        with suppress(OSError):
            _load(built, path)
    return built


def _system_files(root: Path) -> Iterator[Path]:
    named = os.environ.get("SSL_CERT_FILE")
    candidates = [Path(named)] if named else [root / name.lstrip("/") for name in BUNDLES]
    bundle = next((path for path in candidates if os.path.isfile(path)), None)
    if bundle:
        yield bundle
    listed = [Path(name) for name in os.environ.get("SSL_CERT_DIR", "").split(":") if name]
    # The links in a system's folder lead to what its bundle holds already.
    skip_links = bundle and not named and not listed
    for folder in listed or [root / name.lstrip("/") for name in FOLDERS]:
        with suppress(OSError):
            yield from sorted(p for p in folder.iterdir() if not (skip_links and p.is_symlink()))


def _load(built: ssl.SSLContext, path: Path) -> None:
    if path.stat().st_size > _MAX_FILE or not path.is_file():
        raise OSError(0, "not a regular file of at most 4 MiB")
    built.load_verify_locations(path)
