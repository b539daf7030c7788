"""Real servers on loopback, a fake resolver, and a guard that lets nothing else be dialled."""

import select
import socket
import ssl
import threading
from contextlib import ExitStack
from copy import copy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme


@pytest.fixture(autouse=True)
def net(monkeypatch):
    """`names` maps a name to its addresses, or to a function that gives them."""
    net = SimpleNamespace(names={}, ports=set(), lookups=[])
    net.names.update(dict.fromkeys(["a.test", "b.test", "127.0.0.1"], ("127.0.0.1",)))
    real_lookup, real_connect, strays = socket.getaddrinfo, socket.socket.connect, []

    def lookup(host, port, *_, **__):
        net.lookups.append(host := host.decode() if isinstance(host, bytes) else host)
        found = net.names.get(host)
        if found is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        found = found() if callable(found) else found
        numeric = (0, socket.SOCK_STREAM, 0, socket.AI_NUMERICHOST)
        return [entry for address in found for entry in real_lookup(address, port, *numeric)]

    def is_ours(host, port):
        return host.startswith("127.0.0.") and port in net.ports

    def connect(self, address):
        if self.family != socket.AF_UNIX and not is_ours(*address[:2]):
            strays.append(address)
            raise PermissionError("not a server of this test")
        return real_connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    monkeypatch.setattr(socket.socket, "connect", connect)
    yield net
    assert not strays


class Handler(BaseHTTPRequestHandler):
    @property
    def protocol_version(self):
        return "HTTP/1.1" if self.server.keeps_alive else "HTTP/1.0"

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(copy(self))  # a kept connection uses its handler again
        self.server.pages.get(self.path.partition("?")[0], self.server.default)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = answer

    def reply(self, body=b"", status=200, kind="text/plain", **headers):
        """A header that is None is left out."""
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"content_type": kind, "content_length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def reply_in_chunks(self, chunks):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in (*chunks, b""):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def whole_body(self):
        """Also of a request that comes in chunks."""
        if "transfer-encoding" not in self.headers:
            return self.body
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16)))
            self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, context, address):
        super().__init__((address, 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.scheme = "https" if context else "http"
        self.pages, self.seen = {}, []
        self.keeps_alive = False
        self.default = lambda request: request.reply("hello")

    def server_bind(self):  # without looking up its own name
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def url(self, path="/", host="a.test"):
        return f"{self.scheme}://{host}:{self.server_port}{path}"

    def page(self, body=b"", status=200, kind="text/plain", **headers):
        """The URL of a new page. `body` may be a function that answers the request itself."""
        path = f"/{len(self.pages)}"
        fixed = lambda request: request.reply(body, status, kind, **headers)  # noqa: E731
        self.pages[path] = body if callable(body) else fixed
        return self.url(path)

    def handle_error(self, *_):  # the client hangs up on purpose
        pass


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    made = trustme.CA()
    made.bundle = str(tmp_path_factory.mktemp("authority") / "ca.pem")
    made.cert_pem.write_to_path(made.bundle)
    return made


@pytest.fixture
def serve(net, authority):
    """Starts a server, with TLS if it is given a name for its certificate."""
    started = []

    def serve(certified=None, issuer=authority, address="127.0.0.1"):
        context = None
        if certified:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            issuer.issue_cert(certified).configure_cert(context)
        started.append(site := Site(context, address))
        net.ports.add(site.server_port)
        threading.Thread(target=site.serve_forever, args=[0.005], daemon=True).start()
        return site

    yield serve
    for site in started:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture
def dead(net):
    """Makes loopback addresses on which a port neither accepts nor refuses: its backlog is full."""
    with ExitStack() as stack:

        def dead(port, count):
            addresses = [f"127.0.0.{10 + n}" for n in range(count)]
            for address in addresses:
                stack.enter_context(socket.create_server((address, port), backlog=0))
                stack.enter_context(socket.socket()).connect((address, port))
            return addresses

        yield dead


@pytest.fixture
def proxy(serve):
    """Starts a proxy that finds every name on loopback."""

    def relay(request):
        tunnel = request.command == "CONNECT"
        target = urlsplit(f"//{request.path}" if tunnel else request.path)
        with socket.create_connection(("127.0.0.1", target.port)) as server:
            if tunnel:
                request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                lines = [
                    f"{request.command} {target._replace(scheme='', netloc='').geturl()} HTTP/1.0"
                ]
                lines += [f"{k}: {v}" for k, v in request.headers.items() if "Proxy" not in k]
                server.sendall("\r\n".join([*lines, "", ""]).encode() + request.body)
            other = {server: request.connection, request.connection: server}
            while ready := select.select(list(other), [], [], 5)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)

    def proxy(certified=None):
        made = serve(certified)
        made.default = relay
        return made

    return proxy


@pytest.fixture
def web(make):
    """Makes registries that may reach a.test; keywords are `[tools.web]` settings."""

    def web(preset="strict", max_bytes=128 * 1024, on_event=None, **settings):
        settings = {"allow_private": ["a.test"], **settings}
        tools = {"web": settings, "max_output_bytes": max_bytes}
        return make(preset, tools=tools, on_event=on_event, sandbox="off")

    return web


@pytest.fixture
def fetch(web):
    """The text of a call. `via` is a registry, for other settings."""
    usual = web()

    def fetch(url, via=usual, context=None, **args):
        return via.execute("web_fetch", {"url": url, **args}, context=context).text

    return fetch
