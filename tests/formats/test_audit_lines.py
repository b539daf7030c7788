"""Programs read the audit log, so a line keeps every field of the sample, with its meaning."""

import http.server
import json
import re
import shutil
import socket
import threading
from pathlib import Path

import pytest

from toolkeep import CallContext
from toolkeep.audit import AuditLog

SAMPLE = Path(__file__).with_name("audit.jsonl")
VARYING = {"time", "id", "pid", "workspace", "duration", "output_bytes", "reason"}


class Empty(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def port():
    """Of a server on an allowed address, and of a listener on one that is refused."""
    with (
        http.server.HTTPServer(("127.0.0.2", 0), Empty) as server,
        socket.create_server(("127.0.0.3", server.server_port)),
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_calls_of_the_sample_give_its_lines(full, make, tmp_path, port):
    log, hosts = tmp_path / "audit.jsonl", ["127.0.0.2"]
    tools = make("developer", on_event=AuditLog(log), allow_hosts=hosts, allow_private=hosts)
    fetch = f"curl -s http://127.0.0.2:{port}/ http://127.0.0.3:{port}/ > b.txt"
    calls = [
        ("write_file", {"path": "a.txt", "content": "a"}),
        ("shell_exec", {"command": fetch}),
        ("read_file", {"path": "../c.txt"}),
    ]
    tools.execute_batch(calls, context=CallContext("u1", "s1"))
    written = log.read_text()
    written = re.sub(rf"(127\.0\.0\.\d):{port}", r"\1:8000", written)
    for old, new in zip(SAMPLE.read_text().splitlines(), written.splitlines(), strict=True):
        old, new = json.loads(old), json.loads(new)
        for field, value in old.items():
            if field == "args":
                assert value.items() <= new[field].items()
            elif field in VARYING:
                assert type(new[field]) is type(value), field
            else:
                assert new[field] == value, field
