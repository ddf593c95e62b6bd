"""The endpoint that a network error concerns, as Go and curl name it."""

import re

from nodeprobe.formats.urls import split_endpoint

FIRST_EPHEMERAL_PORT = 32768
_HOST = r"(?:\[[\w:.%]{2,64}\]|[\w.-]{1,253})"
_URL = re.compile(rf"\b(https?|wss?)://(?:\[redacted\]@)?({_HOST}(?::\d{{1,5}})?)")
_REQUEST = re.compile(rf'\b(?:Get|Post|Put|Patch|Head|Delete|GET|POST) "?{_URL.pattern}')
# A URL that the error is about. Any other may be a link to documentation.
_TARGET = re.compile(
    rf'(?:^|^ERROR: |\burl="?|(?<!refer )\b(?:to|from|endpoint|fetch(?:ing)?|configured at) "?'
    rf"|\[[A-Z]{{3,6}} |(?=\S{{1,600}}: )(?<!\w)){_URL.pattern}"
)
_SOCKET = re.compile(rf"(?:dial tcp[46]? |tcp \S{{1,60}}->)({_HOST}:\d{{1,5}})")
_CURL = re.compile(rf"onnect to ({_HOST})(?: port |:)(\d{{1,5}})")
_LOOKUP = re.compile(r"\blookup ([\w.-]{1,253})(?: on (\S{1,60}):53)?")


def peer_values(text: str) -> dict[str, str]:
    """Any of host, port, endpoint, address, proxy, resolver and curl_dialled."""
    values: dict[str, str] = {}
    host = port = ""
    socket, lookup = _SOCKET.search(text), _LOOKUP.search(text)
    if url := _REQUEST.search(text) or (None if socket or lookup else _TARGET.search(text)):
        host, port = split_endpoint(url[2])
        port = port or ("443" if url[1].endswith("s") and url[1] != "ws" else "80")
    if lookup and lookup[2]:
        values["resolver"] = lookup[2].strip("[]")
    if "proxyconnect" in text:
        values["proxy"] = socket[1] if socket else lookup[1] if lookup else ""
    elif socket:
        values["address"] = socket[1]
        host, port = (host, port) if host else split_endpoint(socket[1])
    elif lookup:
        host = host or lookup[1]
    elif curl := _CURL.search(text):
        # curl names whatever it connected to, which is its proxy if it has one.
        values["curl_dialled"] = f"{curl[1]}:{curl[2]}"
        host, port = (host, port) if host else (curl[1].strip("[]"), curl[2])
    return values | endpoint_values(host, port)


def endpoint_values(host: str, port: str) -> dict[str, str]:
    if not host:
        return {}
    if not port:
        return {"host": host, "endpoint": host}
    endpoint = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return {"host": host, "port": port, "endpoint": endpoint}


def url_values(url: str) -> dict[str, str]:
    return peer_values(f"Get {url}")
