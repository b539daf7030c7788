"""The presets of release 0.1.0 judge as they did. TOOLKEEP_RELEASED is a Python that has it."""

import itertools
import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

JUDGE = """
import json, sys, toolkeep
tools = toolkeep.workspace_tools(sys.argv[1], preset=sys.argv[2], approve=lambda request: False)
print(*sorted(tool.name for tool in tools))
for name, args in json.load(sys.stdin):
    print(tools.check(name, args).verdict)
"""
FILES = [
    *("a.py", "src/b.txt", ".env", ".env.example", ".env.local", "src/.env", ".envrc", ".npmrc"),
    *("id_rsa", "certs/a.pem", "certs/a.key", ".ssh/config", ".aws/credentials", ".netrc"),
    *(".git/config", ".git/hooks/pre-commit", ".git/HEAD", ".gitignore", ".gitattributes"),
    *(".github/workflows/ci.yml", ".vscode/tasks.json", ".husky/pre-commit", "toolkeep.toml"),
    *("node_modules/a/b.key", ".venv/lib/cacert.pem", "a.ipynb", "a.pdf", "a.png"),
]
OTHER_PATHS = [".", "src", ".git", "new/a", "new/.env", "..", "../a", "/tmp/a", "~/a", "in", "out"]


def changed_verdicts(ws, preset, calls):
    if not (released := os.environ.get("TOOLKEEP_RELEASED")):
        pytest.skip("set TOOLKEEP_RELEASED")
    (old_tools, *old), (new_tools, *new) = (
        subprocess.check_output(
            [python, "-I", "-c", JUDGE, ws, preset], input=json.dumps(calls), text=True
        ).splitlines()
        for python in (released, sys.executable)
    )
    assert new_tools == old_tools and len(set(old)) > 1
    return [(call, was, now) for call, was, now in zip(calls, old, new, strict=True) if was != now]


@pytest.mark.parametrize("preset", ["read-only", "strict", "coding"])
def test_on_paths(ws, canary, preset):
    for name in FILES:
        (ws / name).parent.mkdir(parents=True, exist_ok=True)
        (ws / name).write_text("a\n")
    (ws / "in").symlink_to(".env")
    (ws / "out").symlink_to(canary)
    calls = itertools.chain.from_iterable(
        [
            ("read_file", {"path": path}),
            ("list_files", {"path": path}),
            ("search_files", {"path": path, "pattern": "a"}),
            ("write_file", {"path": path, "content": "b"}),
            ("edit_file", {"path": path, "old_string": "a", "new_string": "b"}),
            ("move_file", {"source": path, "destination": "moved"}),
            ("move_file", {"source": "a.py", "destination": path}),
            ("delete_file", {"path": path}),
        ]
        for path in (*FILES, *OTHER_PATHS)
    )
    assert changed_verdicts(ws, preset, list(calls)) == []


@pytest.mark.parametrize("preset", ["strict", "coding"])
def test_on_the_commands_of_real_agents(full, ws, data, preset):
    lines = (data / "agent-commands.jsonl").read_text("utf-8").splitlines()
    calls = [("shell_exec", {"command": json.loads(line)}) for line in lines]
    assert changed_verdicts(ws, preset, calls) == []
