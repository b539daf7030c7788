import json
import subprocess
import sys

import pytest

from toolkeep import CallContext, workspace_tools


@pytest.fixture
def agent(ws):
    settings = {"shell": {"sandbox": "off"}, "files": {"hide": ["*.secret"]}}
    with workspace_tools(ws, preset="developer", config={"tools": settings}) as tools:
        yield tools


@pytest.fixture
def toolkeep(ws, in_process):
    """As a person types it: in the workspace, without the program's settings."""
    return lambda *words: in_process(words, ws, {})


@pytest.fixture
def checkpoint(agent, ws):
    (ws / "a.txt").write_bytes(b"one\r\n\ttwo\r\n")
    context = CallContext("bob")
    checkpoint = agent.checkpoint(context=context)
    command = "sed -i s/one/1/ a.txt; printf '\\e[2J\\n' > $'b\\e'"
    agent.execute("shell_exec", {"command": command}, context=context)
    agent.execute("write_file", {"path": "c", "content": "c"}, context=CallContext("ann", "s"))
    return checkpoint


def test_history_lists_the_steps_with_their_files(toolkeep, checkpoint):
    newest, command, oldest = json.loads(toolkeep("history", "--json").stdout)["steps"]
    assert (oldest["id"], oldest["kind"], command["kind"]) == (checkpoint, "checkpoint", "command")
    assert newest["files"] == [{"path": "c", "action": "created", "can_undo": True}]
    text = toolkeep("history", "-n", "2").stdout
    assert "write_file c  (user ann, session s)\n    created c\n" in text
    assert "changed a.txt" in text and checkpoint not in text and "\x1b" not in text


def test_diff_is_a_patch_in_a_pipe(toolkeep, checkpoint, ws):
    patch = toolkeep("diff", checkpoint).stdout
    subprocess.run(["git", "apply", "-R"], input=patch.encode(), cwd=ws, check=True)
    assert (ws / "a.txt").read_bytes() == b"one\r\n\ttwo\r\n" and "b/c" not in patch
    assert "b/c" in toolkeep("diff", checkpoint, "--all").stdout
    assert json.loads(toolkeep("diff", "--json").stdout)["files"][0]["path"] == "c"


def test_a_terminal_gets_colour_and_none_of_the_agents_escapes(toolkeep, checkpoint, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    text = toolkeep("diff", checkpoint).stdout
    assert "\x1b[31m-one\x1b[0m\n\x1b[32m+1\x1b[0m\n" in text and "\x1b[2J" not in text
    assert "\x1b[32mcreated" in toolkeep("history").stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in toolkeep("diff", checkpoint).stdout


def test_restore_names_what_it_did_and_how_to_take_it_back(toolkeep, checkpoint, ws):
    lines = toolkeep("restore", checkpoint).stdout.splitlines()
    assert lines[:3] == [
        "restored a.txt",
        "removed  b\\x1b",
        "left     c  (changed by another conversation)",
    ]
    toolkeep(*lines[-1].split()[-2:])
    assert (ws / "a.txt").read_bytes().startswith(b"1")
    report = json.loads(toolkeep("restore", checkpoint, "--all", "--json").stdout)
    assert len(report["restored"]) == 3 and [path.name for path in ws.iterdir()] == ["a.txt"]


def test_it_hides_what_the_program_hides(toolkeep, checkpoint, ws):
    (ws / "new.secret").write_text("HUSH")
    toolkeep("restore", checkpoint)
    folder = json.loads(toolkeep("tools", "--preset", "developer", "--json").stdout)["undo"][
        "folder"
    ]
    assert subprocess.run(["grep", "-rq", "HUSH", folder]).returncode == 1


def test_without_a_history_or_with_a_wrong_id_it_says_so(toolkeep, agent):
    assert toolkeep("history").stdout.startswith("nothing has been recorded")
    assert toolkeep("restore", "1-abcdef").returncode == 1
    agent.checkpoint()
    done = toolkeep("restore", "1-abcdef")
    assert done.returncode == 1 and "no checkpoint" in done.stderr
    assert toolkeep("restore").returncode == toolkeep("history", "-n", "0").returncode == 2
