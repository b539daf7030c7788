"""The commands' proxy by itself, with raw sockets and httpx as its clients."""

import base64
import os
import socket
import struct
import threading

import httpx
import pytest

from tests.web.running import Running
from toolkeep._config.settings import ToolSettings
from toolkeep._web import route
from toolkeep._web.proxy import Connection, proxy_environment, server, upstream


@pytest.fixture
def start(net, authority):
    """Starts a proxy that may reach a.test; keywords are `[tools.shell]` settings."""
    started = []

    def start(hosts=(), **shell):
        shell = {"allow_hosts": ["a.test"], "allow_private": ["a.test"], **shell}
        config = {"shell": shell, "web": {"ca_bundle": authority.bundle}}
        started.append(Running(ToolSettings.model_validate(config), hosts, authority.bundle))
        net.ports.add(started[-1].port)
        return started[-1]

    yield start
    for running in started:
        running.proxy.close()


@pytest.mark.parametrize("certified", [None, "a.test"])
def test_bodies_pass_whole_both_ways_and_the_connection_is_reported(start, serve, net, certified):
    site, running, data = serve(certified), start(), os.urandom(3_000_000)
    url = site.page(lambda request: request.reply(request.body[::-1]))
    assert running.request(url, "POST", content=data).content == data[::-1]
    assert running.reports == [Connection("a.test", site.server_port, "connected", "127.0.0.1")]
    assert net.lookups.count("a.test") == 1


@pytest.mark.parametrize("line", ["GET http://{}/", "HEAD http://{}/", "CONNECT {}"])
@pytest.mark.parametrize("host", ["b.test", "nota.test", "a.test.b.test", "127.0.0.1"])
def test_an_unlisted_host_is_refused_by_name_and_not_looked_up(start, site, net, line, host):
    running = start(allow_private=["127.0.0.1"])
    answer = running.ask(f"{line.format(f'{host}:{site.server_port}')} HTTP/1.0\r\n\r\n")
    assert f"403 toolkeep: {host} is not an allowed host (tools.shell.allow_hosts)" in answer
    (report,) = running.reports
    assert (report.host, report.outcome, report.setting) == (host, "refused", "allow_hosts")
    assert not site.seen and set(net.lookups) == {"127.0.0.1"}


def test_a_resolver_that_changes_its_answer_gains_nothing(start, site, net):
    answers = iter([["127.0.0.1"], ["127.0.0.1", "10.0.0.1"]])
    net.names["a.test"] = lambda: next(answers)
    running = start(allow_private=["127.0.0.1"])
    assert running.request(site.url()).text == "hello"
    assert "a.test, at 10.0.0.1, is not a public address" in running.request(site.url()).text
    assert [report.setting for report in running.reports] == [None, "allow_private"]
    assert len(site.seen) == 1


def test_an_approved_host_is_exact_and_for_one_command(start, site, net):
    net.names["www.b.test"] = ["127.0.0.1"]
    url = site.url(host="b.test")
    approved = start(["B.test:443"], allow_hosts=[], allow_private=["b.test"])
    assert approved.request(url).text == "hello"
    assert approved.request(site.url(host="www.b.test")).status_code == 403
    assert start(allow_hosts=[], allow_private=["b.test"]).request(url).status_code == 403
    assert "allow_private" in start(["b.test"]).request(url).text


def test_only_the_judged_request_goes_on_and_with_the_judged_name(start, site, proxy):
    company = proxy()
    for running in (start(), start(proxy=company.url(host="127.0.0.1"))):
        first = f"GET {site.url()} HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\n\r\n"
        second = f"GET {site.url(host='b.test')} HTTP/1.1\r\nHost: b.test\r\n\r\n"
        answer = running.ask(first + second)
        assert answer.count("200 OK") == 1 and "Connection: close" in answer
    assert [seen.headers["host"] for seen in site.seen] == [f"a.test:{site.server_port}"] * 2
    assert "proxy-authorization" not in company.seen[0].headers


def test_headers_named_in_connection_stop_at_the_proxy(start, site):
    url = site.page("hello", connection="X-Hop, Content-Length", x_hop="1", x_kept="1")
    headers = {"Connection": "x-other,  X-HOP, content-length", "X-Hop": "1", "X-Kept": "1"}
    reply = start().request(url, "POST", headers=headers, content=b"body")
    for passed in (site.seen[0].headers, reply.headers):
        assert "x-kept" in passed and "x-hop" not in passed
    assert (site.seen[0].body, reply.text) == (b"body", "hello")


@pytest.mark.parametrize(
    "text",
    [
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET ftp://a.test/ HTTP/1.0\r\n\r\n",
        "TRACE http://a.test/ HTTP/1.0\r\n\r\n",
        "CONNECT a.test:99999 HTTP/1.0\r\n\r\n",
        "\x05\x01\x00",
    ],
)
def test_what_is_no_proxy_request_is_told_so(start, text):
    assert start().ask(text).startswith("HTTP/1.1 400 toolkeep: this is an HTTP proxy")


def test_headers_that_never_end_are_refused_with_the_limit(start):
    answer = start().ask("GET http://a.test/ HTTP/1.0\r\nX: " + "x" * 600_000)
    assert answer.startswith("HTTP/1.1 400 toolkeep: the URL and the headers have over 64 KiB")


def test_failures_name_their_cause(start, net):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        net.ports.add(port := closed.getsockname()[1])
        running = start()
        assert "connection refused" in running.request(f"http://a.test:{port}/").text
    assert "name was not found" in running.request("http://gone.a.test/").text
    assert [report.outcome for report in running.reports] == ["failed", "failed"]


def test_dead_addresses_are_tried_side_by_side(start, site, net, dead, monkeypatch):
    monkeypatch.setattr(route, "ATTEMPT_DELAY", 0.01)
    net.names["a.test"] = [*dead(site.server_port, 8), "127.0.0.1"]
    assert start().request(site.url()).text == "hello"


def test_a_body_that_breaks_off_does_not_look_whole(start, site):
    def reset(request):
        request.reply("half", content_length=None)
        request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(request.connection.detach())

    for url in (site.page("half", content_length=100), site.page(reset)):
        with pytest.raises(httpx.TransportError):
            start().request(url)


def test_chunks_and_expect_pass_through(start, site):
    def answer(request):
        request.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunks = b"".join(request.rfile.readline() for _ in range(4))
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)

    headers = (
        "Host: a.test\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\nContent-Length: 1"
    )
    with start().send(f"POST {site.page(answer)} HTTP/1.1\r\n{headers}\r\n\r\n") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(b"2\r\nhi\r\n0\r\n\r\n")
        with client.makefile("rb") as rest:
            assert rest.read().endswith(b"\r\n\r\n2\r\nhi\r\n0\r\n\r\n")
    assert "content-length" not in site.seen[0].headers


def test_a_tunnel_passes_on_early_bytes_and_a_half_close(start, site):
    site.default = lambda request: request.reply(request.rfile.read())
    text = f"CONNECT a.test:{site.server_port} HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\nto the end"
    with start().send(text) as client, client.makefile("rb") as answer:
        client.shutdown(socket.SHUT_WR)
        assert answer.read().endswith(b"\r\n\r\nto the end")


@pytest.mark.parametrize("proxy_name", [None, "b.test"])
@pytest.mark.parametrize("site_name", [None, "site.test"])
def test_a_company_proxy_gets_the_name_and_its_credentials(
    start, serve, proxy, proxy_name, site_name
):
    company, site = proxy(proxy_name), serve(site_name)
    url = company.url(host="me:p%40ss@b.test")
    running = start(proxy=url, allow_hosts=["site.test", "db.internal"])
    assert running.request(site.url(host="site.test")).text == "hello"
    assert "allow_private" in running.request("http://db.internal/").text
    (seen,) = company.seen
    assert f"site.test:{site.server_port}" in seen.path
    assert seen.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "proxy-authorization" not in site.seen[0].headers


def test_the_users_own_proxy_is_taken_unless_no_proxy_names_the_host(
    start, serve, proxy, monkeypatch
):
    company, site = proxy(), serve()
    monkeypatch.setenv("https_proxy", company.url(host="127.0.0.1"))
    monkeypatch.setenv("no_proxy", "a.test")
    running = start(allow_hosts=["site.test", "a.test"])
    assert running.request(site.url(host="a.test")).text == "hello" and not company.seen
    assert running.request(site.url(host="site.test")).text == "hello" and company.seen


@pytest.mark.parametrize("line", ["GET http://a.test/", "CONNECT a.test:443"])
def test_a_company_proxys_password_never_reaches_the_command(start, proxy, line):
    def quote_the_request(request):
        said = f"{request.headers['proxy-authorization']} me:sesame"
        request.wfile.write(f"HTTP/1.0 407 {said}\r\nX-Said: {said}\r\n\r\n{said}".encode())

    company = proxy()
    company.default = quote_the_request
    running = start(proxy=company.url(host="me:sesame@127.0.0.1"))
    told = running.ask(f"{line} HTTP/1.0\r\n\r\n") + str(running.reports)
    assert "407" in told
    assert "sesame" not in told and base64.b64encode(b"me:sesame").decode() not in told


def test_connections_past_a_commands_limit_wait_their_turn(start, site, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    site.default = lambda request: request.reply("hello") or request.rfile.read()
    running, line = start(), f"CONNECT a.test:{site.server_port} HTTP/1.0\r\n\r\n"
    with running.send(line) as first, running.send(line) as second:
        assert b"200" in first.recv(100)
        first.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert first.recv(100) and len(running.reports) == 1
        first.shutdown(socket.SHUT_WR)
        assert b"200" in second.recv(100)


def test_commands_cannot_use_up_the_applications_descriptors(start, site, monkeypatch):
    monkeypatch.setattr(upstream, "_free_connections", threading.Semaphore(1))
    greedy, other = start(), start()
    with greedy.send(f"CONNECT a.test:{site.server_port} HTTP/1.0\r\n\r\n") as held:
        assert b"200" in held.recv(100)
        assert "too many connections" in other.request(site.url()).text
        greedy.proxy.close()
    assert other.request(site.url()).text == "hello"


def test_closing_cuts_connections_and_leaves_nothing(start, net):
    threads = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        net.ports.add(port := silent.getsockname()[1])
        running = start()
        with running.send(f"CONNECT a.test:{port} HTTP/1.0\r\n\r\n") as client:
            assert b"200" in client.recv(100)
            running.proxy.close()
            assert client.recv(1) == b""
        with silent.accept()[0] as far_end:
            assert far_end.recv(1) == b""
    assert "toolkeep-proxy" not in [thread.name for thread in set(threading.enumerate()) - threads]
    with pytest.raises(ConnectionRefusedError):
        running.send("")


def test_loopback_goes_through_the_proxy_only_where_it_is_listed():
    def no_proxy(**shell):
        return proxy_environment(3128, ToolSettings(shell=shell))["NO_PROXY"].split(",")

    assert {"localhost", "127.0.0.1"} <= set(no_proxy(allow_hosts=["127.0.0.2"]))
    listed = no_proxy(allow_hosts=["127.0.0.1"], allow_private=["127.0.0.1"])
    assert "localhost" in listed and "127.0.0.1" not in listed
