"""Tiny ONNX models whose output is known, from a folder and from a hub on loopback."""

import hashlib
import json
import math
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from toolkeep import ConfigError
from toolkeep.memory import LocalEmbedder, LocalReranker

onnx = pytest.importorskip("onnx")

POOLING = "1_Pooling/config.json"
TOKENIZER = {
    "version": "1.0",
    "truncation": {"direction": "Right", "max_length": 1, "strategy": "LongestFirst", "stride": 0},
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {"[UNK]": 0, "a": 1, "b": 2}, "unk_token": "[UNK]"},
}
EMBEDDER = """model (int64[1, N] input_ids) => (float[1, N, 2] tokens)
    <float[3, 2] table = {1, 1, 4, 0, 2, 3}> { tokens = Gather(table, input_ids) }"""
RERANKER = """model (int64[1, N] input_ids) => (float[1, 1] score)
    { ids = Cast<to = 1>(input_ids) score = ReduceSum(ids) }"""


def model_in(folder, graph, pooling=None):
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    onnx.save(model, folder / "model.onnx")
    if pooling:
        (folder / POOLING).parent.mkdir()
        (folder / POOLING).write_text(json.dumps(pooling))
    return folder


@pytest.mark.parametrize(
    ("pooling", "direction"),
    [
        (None, (6, 3)),
        ({"pooling_mode": "cls"}, (4, 0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, (4, 0)),
        ({"pooling_mode": ["max"]}, (4, 3)),
        ({"pooling_mode_lasttoken": True}, (2, 3)),
        ({"pooling_mode": "weightedmean"}, (8, 6)),
    ],
)
def test_a_model_is_pooled_as_its_file_says(tmp_path, pooling, direction):
    vector = LocalEmbedder(model_in(tmp_path, EMBEDDER, pooling)).embed_query("a b")
    assert vector == pytest.approx([value / math.hypot(*direction) for value in direction])


@pytest.mark.parametrize("mode", ["median", ["cls", "mean"]])
def test_a_pooling_that_we_lack_is_refused(tmp_path, mode):
    with pytest.raises(ConfigError, match="pooled by"):
        LocalEmbedder(model_in(tmp_path, EMBEDDER, {"pooling_mode": mode}))


def test_a_reranker_reads_both_texts_of_a_pair(tmp_path):
    assert LocalReranker(model_in(tmp_path, RERANKER)).score([("a", "b b"), ("b", "a")]) == [5, 3]
    with pytest.raises(ConfigError, match="name a cross-encoder"):
        LocalReranker(model_in(tmp_path, EMBEDDER))


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        file = self.server.folder / name
        self.server.asked += [name] if name else []
        self.data = file.read_bytes() if file.is_file() else b""
        self.send_response(400 if name in self.server.broken else 200 if self.data else 404)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha256(self.data).hexdigest())
        self.send_header("Content-Length", str(len(self.data)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.data)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    (tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.broken, server.asked = tmp_path / "served", set(), []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def load_from(hub):
    """In a process of its own, since the hub's client reads its settings at import."""
    code = "import toolkeep.memory as m; print(m.LocalEmbedder('some/model').embed_query('a b'))"
    settings = {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": f"{hub.folder}-cache",
    }
    env = {"PATH": os.environ["PATH"], "HF_HUB_DISABLE_TELEMETRY": "1", **settings}
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_a_failed_download_of_the_pooling_file_is_an_error_and_is_not_for_good(hub):
    model_in(hub.folder, EMBEDDER, {"pooling_mode": "cls"})
    hub.broken = {POOLING}
    assert "can't load the embedding model" in load_from(hub).stderr
    hub.broken = set()
    assert load_from(hub).stdout == "[1.0, 0.0]\n"
    # As an earlier release left its cache after such a failure.
    next(hub.folder.parent.glob(f"*-cache/**/{POOLING}")).unlink()
    assert load_from(hub).stdout == "[1.0, 0.0]\n"


@pytest.mark.slow
def test_a_model_without_a_pooling_file_needs_the_hub_only_once(hub):
    model_in(hub.folder, EMBEDDER)
    first = load_from(hub).stdout
    hub.asked.clear()
    assert load_from(hub).stdout == first != "" and hub.asked == []
