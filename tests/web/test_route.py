"""Where a request goes: checked addresses, certificates and proxies."""

import base64
import datetime
import json
import socket
import ssl
import threading

import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from toolkeep._web import route

PUBLIC, OTHER = "93.184.216.34", "2606:4700::1111"


@pytest.fixture
def wire(monkeypatch):
    """A transport that sends nothing. It records each request, and plays `wire.script`."""

    class Wire(list):
        script = iter(())

    async def record(self, request):
        wire.append(request)
        step = next(wire.script, (200, {}))
        if isinstance(step, Exception):
            raise step
        return httpx.Response(step[0], headers=step[1], stream=httpx.ByteStream(b"ok"))

    wire = Wire()
    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", record)
    return wire


@pytest.mark.parametrize("address", ["10.0.0.1", "198.18.0.1", "::ffff:127.0.0.1", "fd00::1"])
def test_a_name_with_any_private_address_is_refused(fetch, net, wire, address):
    net.names["site.test"] = [PUBLIC, address]
    assert "allow_private" in fetch("http://site.test/") and not wire


def test_a_resolver_that_changes_its_answer_gains_nothing(fetch, net, wire):
    answers = iter([[PUBLIC], ["10.0.0.1"]])
    net.names["site.test"] = lambda: next(answers)
    wire.script = iter([(302, {"location": "/again"})])
    assert "allow_private" in fetch("https://site.test/")
    (sent,) = wire
    assert (sent.url.host, sent.headers["host"]) == (PUBLIC, "site.test")
    assert sent.extensions["sni_hostname"] == "site.test"


def test_the_real_connection_looks_nothing_up_again(fetch, net, site):
    assert fetch(site.url()).startswith("status: 200") and net.lookups == ["a.test"]


@pytest.mark.parametrize(
    ("target", "setting"),
    [
        ("http://169.254.169.254/", "allow_private"),
        ("//2130706433/", "allow_private"),
        ("http://[::1]/", "allow_private"),
        ("http://inside.test/", "allow_private"),
        ("http://www.denied.test/", "deny_hosts"),
    ],
)
def test_a_redirect_to_a_refused_host_is_not_dialled(fetch, web, net, wire, target, setting):
    net.names.update({"site.test": [PUBLIC], "inside.test": ["192.168.0.1"]})
    wire.script = iter([(302, {"location": target})])
    assert setting in fetch("http://site.test/", web(deny_hosts=["denied.test"]))
    assert [sent.url.host for sent in wire] == [PUBLIC]
    assert "www.denied.test" not in net.lookups  # a lookup can carry data out too


def test_the_next_address_is_tried_only_if_nothing_was_sent(fetch, net, wire):
    net.names["site.test"] = [OTHER, PUBLIC]
    wire.script = iter([httpx.ConnectError("down"), (200, {}), httpx.ReadError("reset")])
    assert fetch("http://site.test/", method="POST") == "status: 200\n\nok"
    assert "may have taken effect" in fetch("http://site.test/", method="POST")
    assert [sent.url.host for sent in wire] == [OTHER, PUBLIC, OTHER]


def test_a_certificate_is_held_to_the_name_each_time(fetch, web, serve, authority):
    site, tools = serve("a.test"), web(allow_private=["127.0.0.1"], ca_bundle=authority.bundle)
    assert "ca_bundle" in fetch(site.url())
    for _ in range(2):
        assert fetch(site.url(), tools) == "status: 200\n\nhello"
        assert "not valid for 'b.test'" in fetch(site.url(host="b.test"), tools)
    assert "not trusted" in fetch(site.url(host="127.0.0.1"), tools)
    assert "not trusted" in fetch(site.page(status=302, location=site.url(host="b.test")), tools)
    assert {seen.headers["host"].partition(":")[0] for seen in site.seen} == {"a.test"}


def test_a_certificates_fault_is_named_and_ca_bundle_only_where_it_helps(
    fetch, web, serve, tmp_path
):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Lax")
    dates = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)
    without_key_usage = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = without_key_usage.public_bytes(Encoding.PEM)
    lax = trustme.CA.from_pem(
        pem, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    (bundle := tmp_path / "lax.pem").write_bytes(pem)
    site, tools = serve("a.test", lax), web(allow_private=["127.0.0.1"], ca_bundle=str(bundle))
    context = route.trust(str(bundle))
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default since Python 3.13
    text = fetch(site.url(), tools)
    assert "key usage" in text and "issued anew" in text and "ca_bundle" not in text
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    text = fetch(site.url(host="b.test"), tools)
    assert "mismatch" in text and "ca_bundle" not in text


@pytest.mark.parametrize("host", [b"b\xc3\xbccher", b"b\xfccher", b"B%C3%9Ccher", b"xn--bcher-kva"])
def test_a_redirect_to_an_international_name_is_followed_and_judged(fetch, web, net, site, host):
    net.names["xn--bcher-kva.test"] = ["127.0.0.1"]
    head = b"HTTP/1.0 302 Found\r\nLocation: http://%s.test:%d/\xc3\xa9\r\n\r\n"
    url = site.page(lambda request: request.wfile.write(head % (host, site.server_port)))
    assert "hello" in fetch(url, web(allow_private=["127.0.0.1"]))
    assert site.seen[-1].path == "/%C3%A9"
    assert "deny_hosts" in fetch(url, web(allow_private=["127.0.0.1"], deny_hosts=["bücher.test"]))


def test_the_environments_proxy_is_not_used(fetch, site, proxy, monkeypatch):
    unused = proxy()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, unused.url(host="127.0.0.1"))
    assert fetch(site.url()) == "status: 200\n\nhello" and not unused.seen


@pytest.mark.parametrize("proxy_name", [None, "b.test"])
@pytest.mark.parametrize("site_name", [None, "site.test"])
def test_a_proxy_gets_the_name_and_its_own_credentials(
    fetch, web, serve, proxy, authority, proxy_name, site_name
):
    through, site = proxy(proxy_name), serve(site_name)
    tools = web(proxy=through.url(host="me:p%40ss@b.test"), ca_bundle=authority.bundle)
    assert fetch(site.url(host="site.test"), tools) == "status: 200\n\nhello"
    (seen,) = through.seen
    assert f"site.test:{site.server_port}" in seen.path
    assert seen.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "proxy-authorization" not in site.seen[0].headers
    if site_name:
        assert "not trusted" in fetch(site.url(host="other.test"), tools)


def test_what_is_still_refused_behind_a_proxy(fetch, web, net, proxy):
    through = proxy()
    through.default = lambda request: request.reply(status=302, location="http://10.0.0.1/")
    tools = web(proxy=through.url(host="127.0.0.1"), deny_hosts=["denied.test"])
    for host in ("127.0.0.1", "0x7f.1", "localhost", "b.test", "wiki", "db.internal"):
        assert "allow_private" in fetch(f"http://{host}/", tools)
    assert "deny_hosts" in fetch("http://denied.test/", tools) and not through.seen
    assert "allow_private" in fetch("http://site.test/", tools) and len(through.seen) == 1


def test_a_silent_resolver_leaves_the_name_to_the_proxy(fetch, web, net, site, proxy, monkeypatch):
    monkeypatch.setattr(route, "LOOKUP_TIMEOUT", 0.05)
    over = threading.Event()
    net.names["site.test"] = lambda: over.wait(30) and []
    tools = web(proxy=proxy().url(host="127.0.0.1"), timeout=10)
    assert fetch(site.url(host="site.test"), tools) == "status: 200\n\nhello"
    over.set()


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("echo", ["body", "location", "reason", "garbage"])
def test_a_proxys_credentials_never_come_back(fetch, web, proxy, caplog, scheme, echo):
    def answer(request):
        token = request.headers["proxy-authorization"]
        said = f"{token} {json.dumps(base64.b64decode(token[6:]).decode())}"
        if echo == "reason":
            request.send_error(407, said)
        elif echo == "garbage":
            request.wfile.write(f"{said}\r\n\r\n".encode())
        else:
            request.reply(said, 407, location=said if echo == "location" else None)

    caplog.set_level("DEBUG", "toolkeep")
    through, events = proxy(), []
    through.default = answer
    tools = web(proxy=through.url(host="me:sesame%22&'@127.0.0.1"), on_event=events.append)
    text = fetch(f"{scheme}://site.test/", tools)
    assert "407" in text or "no valid answer" in text
    everything = f"{text} {events} {caplog.text} {tools!r} {list(tools)}"
    assert "sesame" not in everything and base64.b64encode(b"me:sesame").decode() not in everything


def test_dead_addresses_are_tried_side_by_side(fetch, web, net, site, dead, monkeypatch):
    monkeypatch.setattr(route, "ATTEMPT_DELAY", 0.01)
    net.names["a.test"] = [*dead(site.server_port, 8), "127.0.0.1"]
    assert fetch(site.url(), web(timeout=20), method="POST") == "status: 200\n\nhello"
    assert len(site.seen) == 1


def test_a_request_is_sent_once_when_several_addresses_answer(fetch, net, site, monkeypatch):
    monkeypatch.setattr(route, "ATTEMPT_DELAY", 0)
    with socket.create_server(("127.0.0.2", site.server_port)) as other:
        net.names["a.test"] = ["127.0.0.1", "127.0.0.2"]
        serving = threading.Thread(target=lambda: site.process_request(*other.accept()))
        serving.start()
        assert fetch(site.url(), method="POST") == "status: 200\n\nhello"
        with socket.socket() as spare:
            spare.connect_ex(other.getsockname())  # in case the second was never dialled
        serving.join()
    assert len(site.seen) == 1
