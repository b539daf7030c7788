import gzip
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from toolkeep import Url, tool


@tool(timeout=5)
def fetch(url: Url, method: str = "GET") -> str:
    """Fetch."""
    response = url.request(method, headers={"Authorization": "token"})
    return f"{response.status_code} {response.text}"


@pytest.fixture
def names(monkeypatch):
    """A fake resolver. Nothing but loopback can be connected to, whatever the rules do."""
    table, real, connect = {}, socket.getaddrinfo, socket.socket.connect

    def resolve(host, port, *args, **options):
        host = host.decode() if isinstance(host, bytes) else host
        flags = socket.AI_NUMERICHOST
        return [e for a in table.get(host, [host]) for e in real(a, port, 0, 1, 0, flags)]

    def loopback_only(self, address):
        assert address[0] == "127.0.0.1" and address[1] != 80, "a packet would have been sent"
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", loopback_only)
    return table


@pytest.fixture
def get(make, names):
    def get(url, preset="strict", method="GET", made=fetch, **web):
        tools = make(preset, tools={"web": web})
        tools.register(made)
        return tools.execute("fetch", {"url": url, "method": method}).text

    return get


@pytest.fixture
def port(names):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, kind, rest = self.path.split("/", 2)
            self.send_response(302 if kind in ("to", "loop") else 200)
            self.send_header("Location", rest if kind == "to" else self.path)
            self.send_header("Content-Encoding", "gzip" if kind == "bomb" else "identity")
            self.end_headers()
            while kind == "drip":
                self.wfile.write(b".")
                time.sleep(0.05)
            echo = f"{self.headers['Host']} {self.headers['Authorization']}".encode()
            self.wfile.write(gzip.compress(bytes(30_000_000)) if kind == "bomb" else echo)

        def log_message(self, *_):
            pass

    names["a.test"] = names["b.test"] = ["127.0.0.1"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "10.0.0.1", "169.254.1.1", "100.64.0.1", "198.18.0.1", "0.0.0.0", "::1"],
        *["224.0.0.1", "fd00::1", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"],
    ],
)
def test_a_name_with_any_private_address_is_refused(get, names, address):
    names["site.test"] = ["93.184.216.34", address]
    assert "allow_private" in get("http://site.test/")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "2130706433", "0x7f.1"])
def test_loopback_is_refused_however_it_is_spelled(get, host):
    assert "allow_private" in get(f"http://{host}/")


def test_host_lists_and_schemes(get):
    assert "http://" in get("file:///etc/hostname")
    assert "deny_hosts" in get("http://WWW.Site.test./", deny_hosts=["site.test"])
    assert "allow_hosts" in get("http://notsite.test/", allow_hosts=["site.test"])
    assert "only GET and HEAD" in get("http://site.test/", "read-only", "POST")


def test_a_request_keeps_its_name_and_ignores_proxies(get, port, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:80")
    assert get(f"http://a.test:{port}/x/", allow_private=["a.test"]) == f"200 a.test:{port} token"


def test_redirects_are_judged_and_lose_credentials(get, port):
    url = f"http://a.test:{port}/to/http://b.test:{port}/x/"
    assert "allow_private" in get(url, allow_private=["a.test"])
    assert get(url, allow_private=["127.0.0.0/8"]) == f"200 b.test:{port} None"
    assert "more than 10" in get(f"http://a.test:{port}/loop/", allow_private=["a.test"])


def test_a_response_is_bounded_in_size_and_time(get, port):
    assert "is over" in get(f"http://a.test:{port}/bomb/", allow_private=["a.test"])
    hasty = tool(timeout=0.3)(fetch.function)
    assert "timed out" in get(f"http://a.test:{port}/drip/", made=hasty, allow_private=["a.test"])
