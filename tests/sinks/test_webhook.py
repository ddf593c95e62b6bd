"""One delivery: what is sent, and how each failure is reported."""

import contextlib
import select
import socket
import threading
import time
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook as Verifier
from standardwebhooks.webhooks import WebhookVerificationError

from nodeprobe.sinks import json_webhook
from nodeprobe.sinks.webhook import deliver
from tests.lab import lab_authority, servers, wait_until, web
from tests.lab.certs import lab_certificate
from tests.lab.web import Reply
from tests.lab.webhook import Receiver
from tests.sinks.samples import SYMPTOM, hook, opened, resolved

PATH = "/services/T01/Zq4u8Ae1o0Xy"
SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def ca_file(tmp_path):
    (tmp_path / "ca.pem").write_text(lab_authority().pem)
    return tmp_path / "ca.pem"


def send(url, deadline=30, **settings):
    delivery = deliver(hook(url + PATH, **settings), [opened()], deadline=deadline)
    assert "Zq4u" not in delivery.detail
    return delivery


@pytest.mark.parametrize(("secret", "key"), [(SECRET, SECRET), ("any words", b"any words")])
def test_the_reference_verifier_accepts_the_signature(receiver, secret, key):
    notice = resolved(opened(node="n\u0153ud"))
    for _ in range(2):
        assert deliver(hook(receiver.url, secret=secret), [notice]).ok
    first, again = receiver.requests
    event = Verifier(key).verify(first.body, dict(first.headers))
    assert (event["type"], event["data"]["reason"]) == ("finding.resolved", "recovered")
    assert event["data"]["finding"] == notice.finding.to_json()
    assert first.headers["webhook-id"] == again.headers["webhook-id"] == notice.id
    with pytest.raises(WebhookVerificationError):
        Verifier(key).verify(first.body.replace(b"kubelet", b"kubeadm"), dict(first.headers))


def test_an_oversized_json_body_gives_up_evidence_before_the_fix():
    body = json_webhook.body(
        opened(symptoms=(SYMPTOM,) * 9, evidence=("log: " + "\u00e9" * 4000,) * 9)
    )
    assert len(body) <= json_webhook.MAX_BODY
    assert b'"truncated": true' in body
    assert b"NO_PROXY=169.254.169.254" in body


@pytest.mark.parametrize(
    ("reply", "said", "permanent"),
    [
        (Reply(404, "no_service"), "HTTP 404 Not Found: no_service", True),
        (Reply(400, {"error": {"message": "Invalid JSON"}}), "Bad Request: Invalid JSON", True),
        (Reply(404, f"Cannot POST {PATH}"), "Cannot POST [redacted]", True),
        (Reply(403, "no token Zq4u8Ae1o0Xy\x1b[2J here"), "no token [redacted] here", True),
        (Reply(302, "", {"Location": "/elsewhere"}), "redirects are not followed", True),
        (Reply(502, "<html><title>Down &amp; out</title>"), "Bad Gateway: Down & out", False),
        (Reply(429), "HTTP 429", False),
        (web.hang_up, "closed the connection without a reply", False),
        (lambda h: h.wfile.write(b"SSH-2.0-OpenSSH\r\n"), "did not answer in valid HTTP", False),
    ],
)
def test_a_refusal_quotes_the_targets_message(receiver, reply, said, permanent):
    receiver.script(reply)
    delivery = send(receiver.url)
    assert said in delivery.detail
    assert (delivery.ok, delivery.permanent, len(receiver.requests)) == (False, permanent, 1)


@pytest.mark.parametrize(
    ("body", "headers", "seconds"),
    [
        ("", {"Retry-After": "30"}, 30),
        ({"retry_after": 1.5}, {}, 1.5),
        ("", {"Date": formatdate(1000, usegmt=True), "Retry-After": formatdate(1090)}, 90),
        ("", {"Retry-After": "9" * 400}, 3600),
        ("", {"Retry-After": "soon"}, None),
    ],
)
def test_retry_after_is_read_in_each_form(receiver, body, headers, seconds):
    receiver.script(Reply(429, body, headers))
    assert send(receiver.url).retry_after == seconds


def forever(start, more, pause):
    def reply(handler):
        handler.wfile.write(start)
        for _ in range(5000):
            handler.wfile.write(more)
            time.sleep(pause)

    return reply


@pytest.mark.parametrize("reply", [web.hang, forever(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.05)])
def test_a_silent_or_slow_target_times_out(receiver, reply):
    receiver.script(reply)
    assert "timed out after 1 s" in send(receiver.url, deadline=1).detail
    wait_until(lambda: all(t.name != "post" for t in threading.enumerate()), "its thread to end")


def test_dead_dns_neither_outlasts_the_deadline_nor_piles_up_threads(monkeypatch):
    lookups, fixed = [], threading.Event()

    def dead(host, *_, **__):
        lookups.append(host)
        fixed.wait(120)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", dead)
    for _ in range(10):
        assert "waiting for DNS to resolve dead.test" in send("http://dead.test", 0.05).detail
    fixed.set()
    wait_until(lambda: all(t.name != "post" for t in threading.enumerate()), "the lookups to end")
    assert len(lookups) == 4
    assert send("http://dead.test").detail == "DNS cannot resolve dead.test: no such host"


def test_an_endless_body_does_not_fail_an_accepted_delivery(receiver):
    receiver.script(forever(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 65536, 0.01))
    assert send(receiver.url).ok


def test_a_closed_port_and_a_wrong_scheme_are_named(receiver):
    with socket.create_server(("127.0.0.1", 0)) as plain:

        def answer():
            with plain.accept()[0] as client, contextlib.suppress(OSError):
                client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                while client.recv(4096):
                    pass

        threading.Thread(target=answer, daemon=True).start()
        assert "does not speak TLS" in send(f"https://127.0.0.1:{plain.getsockname()[1]}").detail
    receiver.stop()
    assert send(receiver.url).detail == f"connection refused by 127.0.0.1:{receiver.port}"


@pytest.mark.interpreter
def test_each_webhook_has_its_own_ca(ca_file, tmp_path):
    with Receiver(certificate=lab_certificate()) as receiver:
        assert "ca_file" in send(receiver.url).detail
        assert send(receiver.url, ca_file=ca_file).ok
        assert not send(receiver.url).ok
        assert "No such file" in send(receiver.url, ca_file=tmp_path / "absent").detail
        assert "holds no PEM certificate" in send(receiver.url, ca_file=__file__).detail


@pytest.mark.parametrize(
    ("name", "days", "said"),
    [
        ("127.0.0.1", (-9, -1), "has expired (this node's clock says"),
        ("a.test", (-1, 9), "mismatch"),
    ],
)
@pytest.mark.interpreter
def test_a_bad_certificate_is_named(ca_file, name, days, said):
    with Receiver(certificate=lab_authority().issue(name, days=days)) as receiver:
        assert said in send(receiver.url, ca_file=ca_file).detail


def test_the_environments_proxy_is_not_used_and_a_login_in_the_url_is(receiver, monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert send(receiver.url.replace("//", "//me:p%40ss@")).ok
        assert not proxy.connections
    assert receiver.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


def test_discord_is_asked_to_confirm(receiver):
    assert deliver(hook(f"{receiver.url}/a?thread_id=1", format="discord"), [opened()]).ok
    assert receiver.requests[0].target == "/a?thread_id=1&wait=true"


@pytest.mark.parametrize("certificate", [None, True], ids=["http", "https"])
def test_through_squid(lab, ca_file, certificate):
    receiver = Receiver(lab.servers, certificate=certificate and lab_certificate())
    squid = servers.squid(lab.proxy, login=("me", "p@ss/1"), deny=["cluster.lab.test"])
    node, url = lab.host("node"), receiver.url

    def through(login, url):
        delivery = node.call(send, url, proxy=f"http://{login}{squid.listen}", ca_file=ca_file)
        assert not delivery.permanent
        assert "ss/1" not in delivery.detail
        return delivery

    assert through("me:p%40ss%2F1@", url).ok
    assert receiver.requests[0].client == lab.proxy.address
    assert "Proxy-Authorization" not in receiver.requests[0].headers
    assert "check the user and password" in through("", url).detail
    assert "rules do not allow" in through("me:p%40ss%2F1@", url.replace("hooks", "cluster")).detail
    receiver.stop()
    assert "answered 503" in through("me:p%40ss%2F1@", url).detail
    squid.stop()
    assert through("", url).detail == f"connection refused by proxy {squid.listen}"


@contextlib.contextmanager
def tunnel_proxy(answer, certificate=None):
    """Yields the URL of a proxy that reads one CONNECT and calls `answer(client, endpoint)`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with contextlib.suppress(OSError), listener.accept()[0] as plain:
                client = (
                    certificate.server_context().wrap_socket(plain, True) if certificate else plain
                )
                with client:
                    answer(client, client.recv(4096).split()[1].decode())

        threading.Thread(target=serve, daemon=True).start()
        yield f"{'https' if certificate else 'http'}://127.0.0.1:{listener.getsockname()[1]}"


def relay(client, endpoint):
    with socket.create_connection(endpoint.split(":")) as target:
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {client: target, target: client}
        while data := (source := select.select(other, [], [])[0][0]).recv(65536):
            other[source].sendall(data)


@pytest.mark.interpreter
def test_tls_to_the_target_inside_tls_to_the_proxy(ca_file):
    certificate = lab_certificate()
    with Receiver(certificate=certificate) as receiver, tunnel_proxy(relay, certificate) as proxy:
        receiver.script(Reply(404, "no_service"))
        assert send(receiver.url, proxy=proxy, ca_file=ca_file).detail.endswith(": no_service")
    assert receiver.requests[0].headers["Host"] == f"127.0.0.1:{receiver.port}"


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (b"HTTP/1.1 200 OK\r\nX: ", "to connect to hooks.test:443"),
        (b"HTTP/1.1 200 OK\r\n\r\n", "in the TLS handshake with hooks.test:443 through proxy"),
    ],
)
def test_a_timeout_behind_a_proxy_names_its_stage(sent, said):
    def stall(client, _):
        client.sendall(sent)
        while client.recv(4096):
            pass

    with tunnel_proxy(stall) as proxy:
        assert said in send("https://hooks.test", deadline=2, proxy=proxy).detail
    wait_until(lambda: all(t.name != "post" for t in threading.enumerate()), "its thread to end")
