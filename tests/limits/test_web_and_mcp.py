"""The limits on pages and on MCP. Sizes have their true values, and the long waits are cut."""

import gzip
import http.server
import threading
from collections import Counter
from contextlib import suppress

import pytest

pytestmark = pytest.mark.slow

MIB = 1 << 20
FETCH = """
web = {"allow_private": ["127.0.0.2"]}
tools = toolkeep.workspace_tools(root, preset="developer", web=True, config={"tools": {"web": web}})
def fetch(path, **more):
    return tools.execute("web_fetch", dict(url="http://%s/" + path, **more)).text
"""
MCP = """
import asyncio, time
from mcp import Client
from toolkeep.mcp import _connections, _elicitation, _server, remote_tools, to_mcp

_connections.IDLE_TIMEOUT, _elicitation._ANSWER_TIMEOUT = 1, 0.1
tools = toolkeep.workspace_tools(root, preset="coding", config={"tools": {"ask": ["write_file"]}})

@toolkeep.tool
async def chatter(context: toolkeep.CallContext):
    "Say much."
    for number in range(20_000):
        context.progress(str(number))
tools.register(chatter)

async def heard():
    messages = []
    async def hear(progress, total, message):
        messages.append(message)
    async with Client(to_mcp(tools)) as client:
        await client.call_tool("chatter", progress_callback=hear)
    without_heartbeats = [message for message in messages if message]
    return without_heartbeats == [str(n) for n in range(1000)]

async def late_answer():
    async def answer(context, params):
        await asyncio.sleep(0.5)
        return _server.types.ElicitResult(action="accept", content={"approve": True})
    async with Client(to_mcp(tools), elicitation_callback=answer) as client:
        return await client.call_tool("write_file", {"path": "f", "content": ""})

def after_idling():
    serve = [sys.executable, "-m", "toolkeep", "serve", "--root", root, "--preset", "coding"]
    with remote_tools(serve) as far:
        far.execute("write_file", {"path": "kept", "content": ""})
        while any(open(f).read() for f in children()):
            time.sleep(0.1)
        return far.execute("list_files", {}).text

def children():
    import glob
    return glob.glob("/proc/self/task/*/children")

def silent():
    _connections.CONNECT_TIMEOUT = 0.2
    try:
        remote_tools(["sh", "-c", "cat > /dev/null"])
    except (toolkeep.ConfigError, toolkeep.ToolError) as error:
        return error
"""


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked[self.path] += 1
        kind, _, number = self.path[1:].partition("/")
        with suppress(ConnectionError):
            getattr(self, kind)(int(number or 0))

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content_type": "text/plain", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def hops(self, left):
        self.send(b"arrived", 302 if left else 200, location=f"/hops/{left - 1}")

    def endless(self, is_document):
        kind = "application/pdf" if is_document else "text/plain"
        self.send(b"%PDF-1.4\n" * is_document, content_type=kind)
        while True:
            self.wfile.write(b"a" * MIB)

    def packed(self, layers):
        body = b"a" * (50 * MIB)
        for _ in range(layers):
            body = gzip.compress(body, 1)
        self.send(body, content_encoding=", ".join(["gzip"] * layers))

    def table(self, _):
        row = b"<tr>" + b"<td colspan=100 rowspan=100>word" * 200
        self.send(b"<table>" + row * (MIB // len(row)), content_type="text/html")

    def small(self, _):
        self.send(b"a\n" * 20_000)

    def large(self, _):
        self.send(b"a\n" * (MIB // 2))

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.ThreadingHTTPServer(("127.0.0.2", 0), Pages) as server:
        server.asked = Counter()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_pages(capped, site):
    cases = {
        "fetch('hops/10')": "arrived",
        "fetch('hops/11')": "more than 10 times",
        "fetch('endless', offset=(1 << 20) - 1)": "max_response_bytes",
        "fetch('endless/1')": "max_response_bytes",
        "fetch('packed/3', offset=(1 << 20) - 1)": "max_response_bytes",
        "fetch('packed/4')": "can't be read",
        "fetch('table')": "word",
        "[fetch(f'small/{n}') for n in range(65)] and fetch('small/1', offset=9)": "a\\na",
        "fetch('small/0', offset=9)": "fetched again",
        "[fetch(f'large/{n}') for n in range(17)] and fetch('large/0', offset=9)": "fetched again",
    }
    capped(cases, FETCH % f"127.0.0.2:{site.server_port}")
    assert site.asked["/small/1"] == 1


def test_mcp(capped):
    pytest.importorskip("mcp_types")
    cases = {
        "asyncio.run(heard())": "True",
        "asyncio.run(late_answer())": "lapsed",
        "after_idling()": "kept",
        "silent()": "did not start toolkeep serve",
    }
    capped(cases, MCP)
