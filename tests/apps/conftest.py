import json
import os
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.waiting import wait_until


class _Model(BaseHTTPRequestHandler):
    """OpenAI's chat API. A user's message is the calls to make, and their results the answer."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request["messages"]
        asked = max(n for n, message in enumerate(messages) if message["role"] == "user")
        message = {"role": "assistant", "content": None}
        if results := [each["content"] for each in messages[asked:] if each["role"] == "tool"]:
            message["content"] = json.dumps(results)
        else:
            message["tool_calls"] = [
                {
                    "id": f"call_{os.urandom(6).hex()}",
                    "index": index,
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(args)},
                }
                for index, (name, args) in enumerate(json.loads(messages[asked]["content"]))
            ]
        choice = {"index": 0, "finish_reason": "stop", "message": message, "delta": message}
        body = json.dumps({"id": os.urandom(6).hex(), "model": "m", "choices": [choice]}).encode()
        kind = "application/json"
        if request.get("stream"):
            body, kind = b"data: %b\n\ndata: [DONE]\n\n" % body, "text/event-stream"
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def environment(ws, tmp_path):
    """For an app: a model on the loopback, and no word to anybody else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        kept = {key: os.environ[key] for key in ("PATH", "HOME", "XDG_STATE_HOME")}
        yield kept | {
            "MODEL": "openai:gpt-4o",
            "OPENAI_API_KEY": "fake",
            "OPENAI_BASE_URL": url,
            "OPENAI_API_BASE": url,
            "WORKSPACE": str(ws),
            "DATABASE": str(tmp_path / "threads.db"),
            "LANGSMITH_TRACING": "false",
            "LANGGRAPH_CLI_NO_ANALYTICS": "1",
            "LANGGRAPH_NO_VERSION_CHECK": "true",
        }
        server.shutdown()


@pytest.fixture
def serve(environment, tmp_path):
    """Starts a server, whose last argument is to be its port, and gives its process and address."""
    started = []

    def serve(folder, *command):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with open(tmp_path / f"{port}.log", "w") as log:
            streams = {"stdout": log, "stderr": log, "start_new_session": True}
            process = subprocess.Popen(
                [*command, str(port)], cwd=folder, env=environment, **streams
            )
        started.append(process)
        process.url, process.log = f"http://127.0.0.1:{port}", tmp_path / f"{port}.log"

        def answers():
            assert process.poll() is None, process.log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{process.url}/ok", trust_env=False)

        wait_until(answers)
        return process

    yield serve
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.wait()
