"""Describes the result of a POST in one line without secrets, and decides whether to retry."""

import errno
import http.client
import json
import re
import socket
import ssl
import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote, unquote_plus, urlsplit

from nodeprobe.config import Webhook
from nodeprobe.model.result import Stage
from nodeprobe.sinks.post import MAX_REPLY, Failure, Reply, basic_login
from nodeprobe.sinks.webhook_connection import TunnelRefused
from nodeprobe.sinks.webhook_tls import UnusableCA
from nodeprobe.text.redact import printable, redact
from nodeprobe.text.secret_shapes import MASK

MAX_RETRY_AFTER = 3600.0
_MAX_QUOTE = 160
_RETRY_STATUSES = {408, 425, 429}
_UNKNOWN_CA_CODES = {2, 18, 19, 20, 21}  # OpenSSL's verify codes
_VALIDITY_CODES = {9, 10}
_PROXY_HINTS = {
    401: "check the user and password in this webhook's proxy",
    407: "check the user and password in this webhook's proxy",
    403: "its rules do not allow this host or port",
}


def describe_failure(hook: Webhook, failure: Failure, seconds: float) -> str:
    """Returns the cause in one line. Exceptions are not quoted, as they may hold the URL."""
    target = _endpoint(hook.url)
    first_hop = f"proxy {_endpoint(hook.proxy)}" if hook.proxy else target
    peer = first_hop
    if hook.proxy and failure.stage in (Stage.TLS, Stage.HTTP):
        peer = f"{target} through {first_hop}"
    if isinstance(failure.error, UnusableCA):
        return printable(str(failure.error))
    causes = list(_causes(failure.error))
    for error in reversed(causes):
        if isinstance(error, socket.gaierror):
            return _lookup_failure(hook, error)
        if isinstance(error, TimeoutError):
            return _timeout(hook, failure.stage, peer, seconds)
        if isinstance(error, ssl.SSLError):
            return f"TLS with {peer} failed: {_tls_reason(error, failure.no_cas)}"
        if isinstance(error, ConnectionRefusedError):
            return f"connection refused by {peer}"
        if isinstance(error, ConnectionError | http.client.IncompleteRead):
            during = "during the TLS handshake" if failure.stage is Stage.TLS else "without a reply"
            how = "reset" if getattr(error, "errno", 0) == errno.ECONNRESET else "closed"
            return f"{peer} {how} the connection {during}"
        if isinstance(error, OSError) and error.strerror:
            return f"cannot connect to {peer}: {error.strerror.lower()}"
        if isinstance(error, TunnelRefused):
            return _proxy_refusal(hook, error.status, _quote(hook, error.reason))
        if isinstance(error, http.client.HTTPException):
            return f"{peer} did not answer in valid HTTP; check the URL's scheme and port"
    return f"the request to {peer} could not be made ({type(causes[-1]).__name__})"


def describe_reply(hook: Webhook, reply: Reply) -> str:
    reason = _quote(hook, reply.reason)
    if _is_from_proxy(hook, reply):
        code = _quote(hook, reply.headers.get("X-Squid-Error", "").partition(" ")[0])
        return _proxy_refusal(hook, reply.status, f"{reason} ({code})" if code else reason)
    line = f"HTTP {reply.status} {reason}".rstrip()
    if 300 <= reply.status < 400:
        return f"{line}: redirects are not followed; configure the final URL"
    # The body of a success may repeat the message, or describe the channel.
    message = "" if 200 <= reply.status < 300 else _quote(hook, _error_text(reply.body))
    return f"{line}: {message}" if message and message.lower() not in line.lower() else line


def is_permanent(hook: Webhook, reply: Reply) -> bool:
    """True if the target rejects this webhook. A proxy's refusal is a network fault."""
    refused = 300 <= reply.status < 500 and reply.status not in _RETRY_STATUSES
    return refused and not _is_from_proxy(hook, reply)


def retry_after(reply: Reply) -> float | None:
    """Returns the seconds that the reply asks to wait, if any."""
    asked = reply.headers.get("Retry-After", "").strip()
    if not asked and (field := re.search(rb'"retry_after": ?([\d.]+)', reply.body)):
        asked = field[1].decode()  # Discord's
    if re.fullmatch(r"\d+(\.\d+)?", asked, re.ASCII):
        return min(float(asked), MAX_RETRY_AFTER)
    if (date := _date(asked)) is None:
        return None
    # By the target's clock, since this node's may be wrong.
    return min(max(0.0, date - (clock(reply) or time.time())), MAX_RETRY_AFTER)


def clock(reply: Reply) -> float | None:
    """Returns the Unix time in the reply's Date header, if any."""
    return _date(reply.headers.get("Date", ""))


def _date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError, IndexError):
        return None


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    return printable(host if parts.port else f"{host}:{443 if parts.scheme == 'https' else 80}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error and its causes, outermost first."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _lookup_name(hook: Webhook) -> str:
    name = printable(urlsplit(hook.proxy or hook.url).hostname or "")
    return f"proxy {name}" if hook.proxy else name


def _lookup_failure(hook: Webhook, error: socket.gaierror) -> str:
    missing = error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
    why = "no such host" if missing else "the resolver failed or did not answer"
    return f"DNS cannot resolve {_lookup_name(hook)}: {why}"


def _timeout(hook: Webhook, stage: Stage, peer: str, seconds: float) -> str:
    hint = "" if hook.proxy else "; if this network needs a proxy, set this webhook's proxy"
    doing = {
        Stage.DNS: f"waiting for DNS to resolve {_lookup_name(hook)}",
        Stage.TCP: f"connecting to {peer}{hint}",
        Stage.PROXY: f"waiting for {peer} to connect to {_endpoint(hook.url)}",
        Stage.TLS: f"in the TLS handshake with {peer}",
    }.get(stage, f"waiting for a reply from {peer}")
    return f"timed out after {seconds:g} s {doing}"


def _tls_reason(error: ssl.SSLError, no_cas: bool) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        message = printable(error.verify_message).rstrip(".")
        if error.verify_code in _VALIDITY_CODES:
            return f"{message} (this node's clock says {time.strftime('%F %R UTC', time.gmtime())})"
        if error.verify_code not in _UNKNOWN_CA_CODES:
            return message
        if no_cas:
            return "no CA certificates found; install ca-certificates or set this webhook's ca_file"
        return f"the certificate is not trusted ({message}); set this webhook's ca_file to its CA"
    if isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError):
        return "the connection was closed"
    reason = getattr(error, "reason", None) or "protocol error"
    if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG"):
        return "that port does not speak TLS; check the URL's scheme and port"
    return reason.lower().replace("_", " ")


def _is_from_proxy(hook: Webhook, reply: Reply) -> bool:
    """True if the proxy wrote the reply. Via is no sign of that: relayed replies have it too."""
    if not hook.proxy or urlsplit(hook.url).scheme == "https" or reply.status < 400:
        return False
    tinyproxy = reply.headers.get("Server", "").startswith("tinyproxy")
    return reply.status == 407 or "X-Squid-Error" in reply.headers or tinyproxy


def _proxy_refusal(hook: Webhook, status: int, reason: str) -> str:
    hint = _PROXY_HINTS.get(status, "it cannot reach that host")
    proxy, target = _endpoint(hook.proxy), _endpoint(hook.url)
    return f"proxy {proxy} answered {status} {reason} for {target}: {hint}"


def _error_text(body: bytes) -> str:
    """Returns a JSON error's message, a page's title, or the plain text."""
    if b"\0" in body:
        return ""
    text = body.decode(errors="replace").strip()
    if len(body) >= MAX_REPLY:
        text = text.rpartition(" ")[0]  # the cut may have left half a secret
    if text.startswith("<"):
        import html  # its table of entities takes 0.3 MiB

        title = re.search(r"<title>([^<]*)</title>", text, re.IGNORECASE)
        return html.unescape(title[1]) if title else ""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return text
    while isinstance(found, dict):
        found = next((found[key] for key in ("message", "error", "detail") if key in found), None)
    return found if isinstance(found, str) else ""


def _quote(hook: Webhook, text: str) -> str:
    """Returns the text redacted and shortened. Error pages often repeat parts of the request."""
    text = printable(text)
    for secret in sorted(_secret_parts(hook), key=len, reverse=True):
        # A short path such as /hook must not mask part of the word "webhook".
        edge = r"\b" if secret.isalnum() and len(secret) < 8 else ""
        text = re.sub(f"{edge}{re.escape(secret)}{edge}", MASK, text, flags=re.IGNORECASE)
    text = " ".join(redact(text).split())
    return text if len(text) <= _MAX_QUOTE else f"{text[: _MAX_QUOTE - 3]}..."


def _secret_parts(hook: Webhook) -> set[str]:
    url, proxy = urlsplit(hook.url), urlsplit(hook.proxy)
    whole = {hook.url, hook.secret, hook.secret.removeprefix("whsec_"), url.path, url.query}
    whole |= {part or "" for parts in (url, proxy) for part in (parts.username, parts.password)}
    whole |= {basic_login(each).removeprefix("Basic ") for each in (hook.url, hook.proxy)}
    whole |= {*url.path.split("/"), *(pair.split("=", 1)[-1] for pair in url.query.split("&"))}
    spellings = {form(part) for part in whole for form in (str, unquote, unquote_plus)}
    # However the rest is escaped, a token's long runs of letters and digits come back unchanged.
    runs = {run for part in spellings - {hook.url} for run in re.findall(r"[^\W_]{8,}", part)}
    return {printable(part) for part in spellings | runs if len(part) >= 4}
