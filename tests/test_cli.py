import json
import os
import subprocess
import sys
from importlib import metadata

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
NO_SANDBOX = "import toolkeep._sandbox.selftest as s; s.landlock_abi = lambda: 0"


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


@pytest.mark.parametrize(
    "words, code, text",
    [
        (["shell_exec", "A=1 touch made"], 0, "no rule is against it (preset: coding)"),
        (["shell_exec", "--preset", "strict", "ls"], 0, "on the allow list (preset: strict)"),
        (["shell_exec", "command=ls && git push", "timeout=5"], 3, "`git push` needs approval"),
        (["write_file", '{"path": "docs/a", "content": ""}'], 4, "(setting: protect)"),
        (["write_file", "--agent", "reviewer"], 4, "(setting: agents.reviewer.tools)"),
        (["delete_file", "a", "--preset", "strict"], 4, "(setting: preset)"),
        (["read_file", "store/memory.db-wal"], 4, "is hidden"),
        (["web_fetch", "https://bad.example/?q=value-of-passed"], 4, "deny_hosts"),
    ],
)
def test_check_gives_the_verdict_its_rule_and_its_code(cli, words, code, text):
    done = cli("check", *words, "--config", "rules.toml", "--json")
    assert done.json["verdict"] == {0: "allow", 3: "ask", 4: "deny"}[code] and text in done.stdout
    assert done.returncode == code


@pytest.mark.parametrize(
    "words, advice",
    [
        (["check", "read_fil", "a"], "did you mean read_file?"),
        (["check", "read_file", "path=a", "ofset=2"], "unknown argument 'ofset'"),
        (["check", "read_file", "file_path=.env"], "unknown argument"),
        (["--preset", "coding", "doctor"], "goes after"),
        (["check", "write_file", ".env"], "name=value for each of: path"),
        (["check", "shell_exec", "git", "status"], "in quotes"),
        (["check", "read_file", "a", "--confi", "rules.toml"], "unknown arguments: --confi"),
        (["doctor", "--root", "missing"], "is not a folder"),
    ],
)
def test_a_mistake_is_not_a_verdict(cli, words, advice):
    done = cli(*words)
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr


def test_a_bad_config_is_named_without_its_secrets(cli, ws):
    (ws / "bad.toml").write_text(
        CONFIG.replace("http://me", "socks://me").replace("env =", "evn =")
    )
    done = cli("doctor", "--config", "bad.toml", "--json")
    assert done.returncode == 2
    assert all(word in done.json["error"] for word in ("bad.toml", "evn", "tools.web.proxy"))


def test_a_calls_text_cannot_drive_the_terminal_or_forge_a_line(cli):
    path = "/\x1b[2J\rverdict: allow\nverdict: allow\u202e☃value-of-passed"
    done = cli("check", "read_file", path, "--config", "rules.toml", PYTHONIOENCODING="ascii")
    verdict, reason = done.stdout.splitlines()
    assert verdict == "verdict: deny" and reason.isprintable() and "\\x1b[2J" in reason


def test_tools_shows_what_an_agent_may_do(cli):
    report = cli("tools", "--config", "rules.toml", "--json").json
    asking = [name for name, tool in report["tools"].items() if tool["needs_approval"]]
    assert asking == ["edit_file"] and {"web_fetch", "memory_save"} < set(report["tools"])
    assert "git push" in report["commands"]["ask"] and report["commands"]["env"] == ["PASSED"]
    assert "network" not in report["commands"]  # nothing holds it with the sandbox off
    assert "docs" in report["files"]["protect"] and report["web"]["deny_hosts"] == ["bad.example"]
    text = cli("tools", "--config", "rules.toml", "--agent", "reviewer").stdout
    assert "memory_search: read_only, 15 s" in text and "write_file" not in text
    assert "commands" not in text


def test_doctor_on_a_machine_with_the_full_sandbox(cli, full):
    done = cli("doctor", "--json")
    assert (done.returncode, done.json["sandbox"]["level"]) == (0, "full")
    assert metadata.version("deepagents") in done.json["extras"]["deepagents"]["about"]


def test_without_a_sandbox_doctor_says_why_and_what_to_do_and_the_others_agree(cli):
    done = cli("doctor", prelude=NO_SANDBOX)
    assert done.returncode == 1
    for text in ("commands are not confined", "Landlock on", "set a wrapper", 'sandbox = "off"'):
        assert text in done.stdout
    assert cli("check", "shell_exec", "ls", prelude=NO_SANDBOX).returncode == 3
    assert "60 s, needs approval" in cli("tools", prelude=NO_SANDBOX).stdout


def test_doctor_finds_what_a_config_needs_and_lacks(cli, ws):
    config = CONFIG.replace("env =", 'wrapper = ["no-such-jail", "proxy-password"]\nenv =')
    config = config.replace('["edit_file"]', '["deploy"]')
    (ws / "rules.toml").write_text(config)
    prelude = (
        "import importlib.metadata as m; v = m.version; "
        "m.version = lambda name: v(name.replace('onnxruntime', 'absent'))"
    )
    done = cli("doctor", "--config", "rules.toml", "--json", prelude=prelude)
    wrapper, extra = done.json["problems"]
    assert done.returncode == 1 and "no-such-jail" in wrapper and "toolkeep[embeddings]" in extra
    assert done.json["warnings"] == ["deploy is not built in, so your program must register it"]


def test_no_framework_or_model_is_loaded(cli):
    heavy = ["langchain", "langchain_core", "langgraph", "llama_index", "deepagents", "onnxruntime"]
    prelude = f"import sys; sys.modules.update(dict.fromkeys({heavy}))"
    done = cli("doctor", "--config", "rules.toml", prelude=prelude)
    assert (done.returncode, done.stderr) == (0, "")


def test_help_gives_the_options_and_the_exit_codes(cli):
    text = cli("check", "--help").stdout
    for word in ("--root", "--preset", "--config", "--agent", "--json", "Exit codes"):
        assert word in text
