import json
import os
import signal
import subprocess
import sys

import pytest

from toolkeep._cli import main

CONFIG = """
preset = "coding"

[tools]
ask = ["edit_file"]

[tools.files]
protect = ["docs"]

[tools.shell]
sandbox = "off"
ask = ["git push"]
env = ["PASSED"]

[tools.web]
deny_hosts = ["bad.example"]
proxy = "http://me:proxy-password@proxy.example:8080"

[tools.memory]
path = "store/memory.db"
embedder = "some/model"

[agents.reviewer]
tools = ["read_file", "memory_search"]
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """With a cache of bytecode, where none may be written beside the source."""
    cache = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("pyc")),
    }
    return os.environ | cache


@pytest.fixture
def in_process(monkeypatch, capsys):
    """Like `subprocess.run`, without the second that a new interpreter takes."""

    def in_process(words, folder, variables):
        on_closed_pipe = signal.getsignal(signal.SIGPIPE)
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            for name, value in variables.items():
                patch.setenv(name, value)
            try:
                code = main(words)
            except SystemExit as stop:
                code = stop.code
            finally:
                signal.signal(signal.SIGPIPE, on_closed_pipe)
        return subprocess.CompletedProcess(words, code, *capsys.readouterr())

    return in_process


@pytest.fixture
def cli(ws, environment, in_process):
    """Runs the command in a workspace that has rules.toml, and checks that it changed nothing.

    With a `prelude` or variables, it runs in a process of its own.
    """
    (ws / "rules.toml").write_text(CONFIG)

    def cli(*words, prelude=None, **variables):
        code = f"{prelude}; import runpy; runpy.run_module('toolkeep', run_name='__main__')"
        before, usual = sorted(ws.parent.rglob("*")), {"HOME": str(ws), "PASSED": "value-of-passed"}
        if prelude or variables:
            done = subprocess.run(
                [sys.executable, *(["-c", code] if prelude else ["-m", "toolkeep"]), *words],
                cwd=ws,
                env=environment | usual | variables,
                capture_output=True,
                text=True,
            )
        else:
            done = in_process(words, ws, usual)
        assert sorted(ws.parent.rglob("*")) == before and "Traceback" not in done.stderr
        for secret in ("proxy-password", "value-of-passed"):
            assert secret not in done.stdout + done.stderr
        done.json = json.loads(done.stdout) if "--json" in words else None
        return done

    return cli
