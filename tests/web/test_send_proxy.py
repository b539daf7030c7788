"""What the proxy does to requests to a host that gets a secret, and to its replies."""

import base64
import gzip
import html
import json
import os
import socket
import ssl
import threading
import zlib
from contextlib import contextmanager
from urllib.parse import parse_qs, quote, quote_plus, unquote

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.web.running import Running
from toolkeep._config.settings import ToolSettings
from toolkeep._policy.secrets.placeholders import SentSecret
from toolkeep._web.proxy.secrets.sender import Sender
from toolkeep._web.proxy.secrets.swapping import StreamSwap, Swap

VALUE = 'real/Va+lue"& =\\0123'
STAND_IN = "Placeholder0123456789xyz"
LINES = "-----BEGIN KEY-----\nreal0123\n-----END KEY-----\n"
KEY = {"X-Key": STAND_IN}


@pytest.fixture
def start(net, authority, tmp_path):
    """Starts a proxy that sends one secret; keywords are `[tools.shell]` settings."""
    started = []

    def start(value=VALUE, hosts=("a.test",), placeholder=STAND_IN, **shell):
        sender = Sender([SentSecret("KEY", placeholder, value, hosts)], authority.bundle)
        bundle = tmp_path / f"{len(started)}.crt"
        bundle.write_bytes(sender.authority.certificate + authority.cert_pem.bytes())
        shell |= dict.fromkeys(["allow_hosts", "allow_private"], ("a.test", "b.test"))
        settings = ToolSettings.model_validate({"shell": shell, "web": {"ca_bundle": bundle}})
        started.append(Running(settings, (), bundle, sender))
        net.ports.add(started[-1].port)
        return started[-1]

    yield start
    for running in started:
        running.proxy.close()
        assert "real" not in str(running.reports)


@pytest.fixture(params=[None, "a.test"], ids=["http", "https"])
def site(request, serve):
    return serve(request.param)


@contextmanager
def tunnel(running, site, name="a.test"):
    """With TLS for that name if the site has TLS, and trusting whoever answers."""
    client = running.send(f"CONNECT a.test:{site.server_port} HTTP/1.0\r\n\r\n")
    assert b" 200 " in client.recv(100)
    if site.scheme == "https":
        context = ssl.create_default_context(cafile=running.bundle)
        context.check_hostname = False
        client = context.wrap_socket(client, server_hostname=name)
    with client:
        yield client


def ask(running, site, text, name="a.test"):
    with tunnel(running, site, name) as client, client.makefile("rb") as answer:
        client.sendall(text.encode())
        return answer.read().decode()


def test_the_value_goes_into_headers_basic_credentials_and_the_url(start, site):
    url = site.url(f"/bot{STAND_IN}/go?key={STAND_IN}&b=1")
    start().request(url, headers=KEY, auth=("me", STAND_IN))
    (seen,) = site.seen
    path, _, query = seen.path.partition("?")
    assert seen.headers["x-key"] == VALUE
    assert base64.b64decode(seen.headers["authorization"][6:]).decode() == f"me:{VALUE}"
    assert [unquote(part) for part in path.split("/")] == ["", f"bot{VALUE}", "go"]
    assert parse_qs(query) == {"key": [VALUE], "b": ["1"]}


def test_a_placeholder_that_the_client_has_escaped_is_found(start, site):
    placeholder = "Place/holder+0123456789="
    start(placeholder=placeholder).request(site.url(), params={"key": placeholder})
    assert parse_qs(site.seen[0].path[2:]) == {"key": [VALUE]}


@pytest.mark.parametrize("value", [VALUE, LINES, "reallé😀"])
def test_the_value_goes_into_forms_and_json(start, site, value):
    running, kind = start(value), {"Content-Type": "application/json; charset=utf-8"}
    running.request(site.url(), "POST", data={"key": STAND_IN})
    running.request(site.url(), "POST", json={"key": STAND_IN})
    parts = [b'{"key": "', STAND_IN[:5].encode(), STAND_IN[5:].encode(), b'"}']
    running.request(site.url(), "POST", content=iter(parts), headers=kind)
    form, *others = (seen.body.decode() for seen in site.seen)
    assert parse_qs(form) == {"key": [value]}
    assert list(map(json.loads, others)) == [{"key": value}] * 2


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("kind", "size"), [("text/plain", 9), ("application/json", 3_000_000)])
def test_other_bodies_pass_as_they_are(start, site, kind, size, chunked):
    data, headers = STAND_IN.encode() + os.urandom(size), {"Content-Type": kind}
    url = site.page(lambda request: request.reply(request.whole_body()))
    content = iter([data]) if chunked else data
    assert start().request(url, "POST", content=content, headers=headers).content == data


@pytest.mark.parametrize("value", ["real\r\nX-More: 1", "real\n", "real\0"])
def test_a_value_with_a_line_break_is_kept_out_of_headers(start, site, value):
    reply = start(value).request(site.url(), headers=KEY)
    assert reply.status_code == 400 and "KEY has a line break" in reply.text and not site.seen


@pytest.mark.parametrize(
    ("entry", "gets_it"),
    [("A.test.", ["a.test"]), ("*.a.test", ["api.a.test"]), ("127.0.0.1", [])],
)
def test_a_name_means_itself_alone(start, serve, net, entry, gets_it):
    net.names["api.a.test"] = ["127.0.0.1"]
    running, got_it = start(hosts=(entry,)), []
    for host in ("a.test", "api.a.test", "b.test"):
        site = serve(host)
        running.request(site.url(host=host), headers=KEY)
        got_it += [host] if site.seen[0].headers["x-key"] == VALUE else []
    assert got_it == gets_it


@pytest.mark.parametrize(
    ("head", "status"),
    [
        ("GET / HTTP/1.1\r\nHost: b.test", 421),
        ("GET / HTTP/1.1\r\nHost: a.test:1", 421),
        ("GET / HTTP/1.1\r\nHost: b.test@a.test", 421),
        ("GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test", 400),
        ("GET https://b.test/ HTTP/1.1\r\nHost: a.test", 400),
        ("TRACE / HTTP/1.1\r\nHost: a.test", 405),
        ("GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: WebSocket", 501),
        ("SSH-2.0-client", 400),
    ],
)
def test_what_could_lead_elsewhere_or_not_be_read_is_refused(start, site, head, status):
    running = start()
    answer = ask(running, site, f"{head}\r\nX-Key: {STAND_IN}\r\n\r\n")
    assert answer.startswith(f"HTTP/1.1 {status} toolkeep: ") and not site.seen
    assert running.reports[-1].outcome == "refused"


def test_another_name_in_tls_is_refused(start, serve):
    site = serve("a.test")
    answer = ask(start(), site, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", name="b.test")
    assert "named another site in TLS" in answer and not site.seen


def test_each_request_on_a_kept_connection_is_judged(start, site):
    site.keeps_alive, running = True, start()
    request = f"GET / HTTP/1.1\r\nHost: {{}}\r\nX-Key: {STAND_IN}\r\n\r\n"
    answer = ask(running, site, "".join(map(request.format, ["a.test", "a.test", "b.test"])))
    assert answer.count("200 OK") == 2 and "421 toolkeep" in answer
    assert [seen.headers["x-key"] for seen in site.seen] == [VALUE] * 2
    assert [report.outcome for report in running.reports] == ["connected", "refused"]


def test_a_kept_connection_is_used_again(start, serve):
    site, running = serve("a.test"), start()
    site.keeps_alive = True
    with running.client() as client:
        texts = [client.request(method, site.url()).text for method in ("GET", "HEAD", "POST")]
    assert texts == ["hello", "", "hello"] and len(running.reports) == 1


def test_a_connection_that_the_server_drops_is_dropped(start, site):
    site.default = lambda it: it.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
    assert ask(start(), site, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n").endswith("\r\n\r\nhi")


@pytest.mark.parametrize("kind", ["application/json", "text/plain"])
def test_a_client_that_expects_100_gets_it(start, site, kind):
    site.keeps_alive = True
    headers = f"Expect: 100-continue\r\nContent-Type: {kind}\r\nContent-Length: 2"
    with tunnel(start(), site) as client:
        client.sendall(f"POST / HTTP/1.1\r\nHost: a.test\r\n{headers}\r\n\r\n".encode())
        assert client.recv(1000).startswith(b"HTTP/1.1 100")
        client.sendall(b"{}")
        assert client.recv(1000).startswith(b"HTTP/1.1 200")
    assert site.seen[0].body == b"{}"


@pytest.mark.parametrize("value", [VALUE, LINES])
def test_events_arrive_one_by_one_and_the_server_sees_the_client_go(start, site, value):
    has_gone = threading.Event()

    def events(request):
        request.reply("data: first event\n\n", kind="text/event-stream", content_length=None)
        request.rfile.read()
        has_gone.set()

    with start(value).client() as client, client.stream("GET", site.page(events)) as reply:
        assert next(reply.iter_raw()) == b"data: first event\n\n"
    assert has_gone.wait(30)


def test_the_value_is_taken_out_of_the_status_line_and_headers(start, site):
    def echo(request):
        said = f"{request.headers['x-key']} {request.headers['authorization']}"
        request.wfile.write(f"HTTP/1.0 401 {said}\r\nX-Said: {said}\r\n\r\n{said}".encode())

    reply = start().request(site.page(echo), headers=KEY, auth=("me", STAND_IN))
    sent = f"{STAND_IN} {reply.request.headers['authorization']}"
    assert (reply.reason_phrase, reply.headers["x-said"], reply.text) == (sent,) * 3


SPELLINGS = [
    str,
    quote,
    quote_plus,
    html.escape,
    json.dumps,
    lambda text: quote(quote(text, safe="")),
    lambda text: json.dumps(text).replace("/", "\\/").replace("&", "\\u0026"),
]


@pytest.mark.parametrize("value", [VALUE, LINES.strip(), "reallé😀"])
def test_the_value_is_taken_out_in_its_usual_spellings(start, serve, value):
    url = serve().page(" ".join(spell(value) for spell in SPELLINGS))
    assert start(value).request(url).text == " ".join(spell(STAND_IN) for spell in SPELLINGS)


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_an_earlier_requests_basic_credentials_are_taken_out(start, serve, user):
    url = serve().page(base64.b64encode(f"{user}:{VALUE}".encode()))
    shown = base64.b64decode(start(placeholder=STAND_IN[: len(VALUE)]).request(url).text)
    assert STAND_IN[1 : len(VALUE) - 1].encode() in shown


@given(st.data(), st.sampled_from([VALUE, LINES.strip(), "a\n\nb", "abab"]))
def test_chunks_make_no_difference(data, value):
    pieces = [*(spell(value) for spell in SPELLINGS), value[:3], "\n\n", " ", "ab", "x" * 300]
    body = "".join(data.draw(st.lists(st.sampled_from(pieces)))).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)))))
    swap = Swap({value: STAND_IN})
    stream = StreamSwap(swap)
    parts = [stream.feed(body[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert b"".join(parts) + stream.finish() == swap.apply(body)


def test_where_a_chunk_ends_does_not_tell_whether_a_guess_is_right():
    swap = Swap({"real0123": STAND_IN})
    assert {StreamSwap(swap).feed(b"is it " + guess) for guess in (b"rea", b"xyz")} == {b"is it "}


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compression_does_not_hide_the_value(start, site, coding, pack):
    url = site.page(pack(f"<{VALUE}>".encode()), content_encoding=coding)
    assert start().request(url).text == f"<{STAND_IN}>"
    assert site.seen[0].headers["accept-encoding"] == "identity"


@pytest.mark.parametrize("coding", ["br", "zstd", "gzip, gzip", "unheard-of"])
def test_a_reply_that_cannot_be_read_is_withheld(start, site, coding):
    reply = start().request(site.page(VALUE, content_encoding=coding))
    assert reply.status_code == 502 and "withheld" in reply.text


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (gzip.compress(b"hello")[:-9], "text/plain", "cut short"),
        (b"\x1f\x8b damaged", "text/plain", "damaged"),
        (gzip.compress(VALUE.encode()), "application/x-tar", "holds the secret"),
    ],
    ids=["short", "damaged", "archive"],
)
def test_a_reply_that_is_withheld_midway_does_not_look_whole(start, site, body, kind, cause):
    running = start()
    with pytest.raises(httpx.TransportError):
        running.request(site.page(body, kind=kind, content_encoding="gzip"))
    assert cause in running.reports[-1].reason


@pytest.mark.parametrize("coding", [None, "gzip"])
def test_an_archive_arrives_byte_for_byte(start, site, coding):
    archive = gzip.compress(os.urandom(2_000_000).hex().encode(), 1)
    url = site.page(archive, kind="application/x-gzip", content_encoding=coding)
    with start().client() as client, client.stream("GET", url) as reply:
        assert b"".join(reply.iter_raw()) == archive
    assert start().request(url, "HEAD").headers["content-length"] == str(len(archive))


def test_a_download_that_holds_the_value_is_not_passed_on_altered(start, site):
    running = start("realname")
    with pytest.raises(httpx.TransportError):
        running.request(site.page(b"PK\3\4 realname.py\0", kind="application/zip"))
    assert "holds the secret" in running.reports[-1].reason


def test_headers_named_in_connection_are_dropped(start, site):
    url = site.page("hello", connection="X-Hop", x_hop="1")
    reply = start().request(url, headers={"Connection": "x-hop", "X-Hop": STAND_IN})
    assert reply.text == "hello"
    assert "x-hop" not in reply.headers and "x-hop" not in site.seen[0].headers


@pytest.mark.parametrize("proxy_name", [None, "b.test"])
def test_the_value_is_sent_through_a_company_proxy(start, site, serve, proxy, proxy_name):
    company = proxy(proxy_name)
    running = start(proxy=company.url(host="me:sesame@b.test"))
    url = site.page(lambda request: request.reply(request.headers["x-key"]))
    assert running.request(url, headers=KEY).text == STAND_IN
    assert site.seen[0].headers["x-key"] == VALUE
    assert "proxy-authorization" in company.seen[0].headers
    assert "proxy-authorization" not in site.seen[0].headers
    assert "Hostname mismatch" in running.request(serve("b.test").url()).text


def test_a_company_proxys_password_stays_out_of_its_error_page(start, proxy):
    company = proxy()
    company.default = lambda request: request.reply("not me:sesame", 407)
    running = start(proxy=company.url(host="me:sesame@b.test"))
    assert running.request("http://a.test/").text == "not ***"


def test_a_server_that_does_not_speak_tls_is_sent_nothing(start, net):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        net.ports.add(port := listener.getsockname()[1])
        threading.Thread(target=lambda: listener.accept()[0].close(), daemon=True).start()
        reply = start().request(f"https://a.test:{port}/", headers=KEY)
    assert reply.status_code == 502 and "a.test was sent nothing" in reply.text
