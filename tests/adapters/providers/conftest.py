import json
import os
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.adapters.providers.apis import BY_PATH


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Older Gemini clients ask about the model first."""
        self.reply(200, {"inputTokenLimit": 99_999, "outputTokenLimit": 99})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, answer = 200, self.answer(body)
        except Exception:
            self.server.faults.append(traceback.format_exc())
            status, answer = 400, {"error": {"message": self.server.faults[-1]}}
        self.reply(status, answer)

    def reply(self, status, answer):
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def answer(self, body):
        (api,) = (api for end, api in BY_PATH.items() if self.path.split("?")[0].endswith(end))
        request = api.read(body)
        self.server.requests.append(request)
        if request.turns == len(self.server.script):
            return api.answer("Done.")
        turn = enumerate(self.server.script[request.turns])
        return api.answer([(f"call_{request.turns}_{i}", name, args) for i, (name, args) in turn])

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch):
    """A loopback server that speaks each provider's API, checks requests and follows `script`."""
    for name in list(os.environ):
        prefixes = ("AWS_", "GOOGLE_", "GEMINI_", "OPENAI_", "ANTHROPIC_", "LANGSMITH", "LANGCHAIN")
        if name.startswith(prefixes) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "fake")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.faults = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        allow_only(server, monkeypatch)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    assert not server.faults, server.faults[0]


def allow_only(server, monkeypatch):
    """Any other connection or look-up is stopped before it is made, and fails the test."""
    connect, getaddrinfo = socket.socket.connect, socket.getaddrinfo

    def refuse(target):
        server.faults.append(f"a client tried to reach {target}")
        raise OSError(server.faults[-1])

    def guarded_connect(self, address):
        if self.family != socket.AF_UNIX and address != server.server_address:
            refuse(address)
        return connect(self, address)

    def guarded_getaddrinfo(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refuse(host)
        return getaddrinfo(host, *args, **kwargs)

    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_getaddrinfo)
