"""Validates and splits URLs and addresses."""

import functools
import ipaddress
import re
from urllib.parse import urlsplit

METADATA_ADDRESS = "169.254.169.254"
_HOST = re.compile(r"[\w:][\w.:%-]*")  # no shell metacharacters: hosts appear in commands


def url_problem(url: str) -> str:
    """Returns why the URL is not a usable HTTP URL, without quoting it, or ""."""
    if not url.lower().startswith(("http://", "https://")):
        return "must start with https:// or http://"
    if re.search(r"[\x00-\x20\x7f]", url):
        return "must hold no spaces or control characters"
    try:
        parts = urlsplit(url)
        if parts.port == 0 or not _HOST.fullmatch(parts.hostname or ""):
            raise ValueError
    except ValueError:
        return "has no valid host and port (percent-encode any / ? or # in a password)"
    return ""


def checksum_problem(checksum: str) -> str:
    return "" if re.fullmatch("[0-9a-fA-F]{64}", checksum) else "must be 64 hexadecimal digits"


def split_endpoint(endpoint: str) -> tuple[str, str]:
    """Splits "host", "host:443" or "[::1]:443" into the host and the port, which may be ""."""
    if endpoint.startswith("["):
        host, _, port = endpoint[1:].partition("]")
        return host, port.lstrip(":")
    if endpoint.count(":") == 1:
        host, _, port = endpoint.partition(":")
        return host, port
    return endpoint, ""


@functools.lru_cache(maxsize=64)  # each round asks about the same few, many times
def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else host == "localhost"
