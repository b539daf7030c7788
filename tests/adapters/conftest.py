import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.runners import LANGCHAIN, LLAMAINDEX
from toolkeep import Decision, Registry
from toolkeep.langchain import to_langchain
from toolkeep.llamaindex import to_llamaindex


class AllowAll:
    def check(self, tool, call, context):
        return Decision("allow")


def registry_of(tools, **options):
    return Registry(tools, policy=AllowAll(), **options)


@pytest.fixture(params=[*LANGCHAIN, *LLAMAINDEX])
def run(request):
    """Runs a script in each agent loop."""
    convert = to_langchain if request.param in LANGCHAIN else to_llamaindex
    return lambda tools, *script: (LANGCHAIN | LLAMAINDEX)[request.param](convert(tools), script)


def check_strict(schema):
    """What OpenAI demands of a strict schema."""
    if "properties" in schema:
        assert schema["additionalProperties"] is False
        assert sorted(schema["required"]) == sorted(schema["properties"])
    for child in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
        check_strict(child)
    if "items" in schema:
        check_strict(schema["items"])


@pytest.fixture
def openai(monkeypatch):
    """A loopback server that speaks OpenAI's chat API and follows `script`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(request)
            for spec in request["tools"]:
                if spec["function"].get("strict"):
                    check_strict(spec["function"]["parameters"])
            number = sum(message["role"] == "assistant" for message in request["messages"])
            turn = server.script[number] if number < len(server.script) else "Done."
            message = {"role": "assistant", "content": turn if isinstance(turn, str) else None}
            if not isinstance(turn, str):
                functions = ({"name": name, "arguments": json.dumps(args)} for name, args in turn)
                message["tool_calls"] = [
                    {"index": i, "id": f"c{number}{i}", "type": "function", "function": function}
                    for i, function in enumerate(functions)
                ]
            head = {"id": "1", "created": 0, "model": request["model"]}
            if request.get("stream"):
                deltas = [message | {"tool_calls": [c]} for c in message.get("tool_calls", [])]
                chunks = (
                    head | {"choices": [{"index": 0, "delta": d}]} for d in deltas or [message]
                )
                body = "".join(f"data: {json.dumps(c)}\n\n" for c in chunks) + "data: [DONE]\n\n"
            else:
                choice = {"index": 0, "message": message, "finish_reason": "stop"}
                body = json.dumps(head | {"choices": [choice]})
            self.send_response(200)
            kind = "text/event-stream" if request.get("stream") else "application/json"
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
