import functools
import http.server
import os
import threading

import pytest

from tests.sandbox.agent import Agent

_OF_TOOLS = ("XDG_C", "XDG_D", "PIP_", "UV_", "NPM_", "CARGO_", "GO", "MAVEN", "CONDA", "YARN")


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """The home of a user who has no settings yet. It is not beside the workspace."""
    rustup = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    monkeypatch.setenv("RUSTUP_HOME", rustup)
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    for name in list(os.environ):
        if name.upper().startswith(_OF_TOOLS) or name.upper().endswith(("_PROXY", "CI")):
            monkeypatch.delenv(name)
    return home


@pytest.fixture
def agent(level, make):
    """Makes an agent with the default preset; keywords are `[tools.shell]` settings."""
    return lambda **settings: Agent(make(None, **settings))


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def index(tmp_path):
    """A server on the host's loopback, for the files in its `folder`."""
    (folder := tmp_path / "index").mkdir()
    handler = functools.partial(_Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
