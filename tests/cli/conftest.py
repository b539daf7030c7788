import json
import os
import subprocess
import sys

import pytest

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
    return os.environ | cache | {"PASSED": "value-of-passed"}


@pytest.fixture
def cli(ws, environment):
    """Runs the command in a workspace that has rules.toml, and checks that it changed nothing."""
    (ws / "rules.toml").write_text(CONFIG)

    def cli(*words, prelude=None, **variables):
        code = f"{prelude}; import runpy; runpy.run_module('toolkeep', run_name='__main__')"
        before = sorted(ws.parent.rglob("*"))
        done = subprocess.run(
            [sys.executable, *(["-c", code] if prelude else ["-m", "toolkeep"]), *words],
            cwd=ws,
            env=environment | {"HOME": str(ws), **variables},
            capture_output=True,
            text=True,
        )
        assert sorted(ws.parent.rglob("*")) == before and "Traceback" not in done.stderr
        for secret in ("proxy-password", "value-of-passed"):
            assert secret not in done.stdout + done.stderr
        done.json = json.loads(done.stdout) if "--json" in words else None
        return done

    return cli
