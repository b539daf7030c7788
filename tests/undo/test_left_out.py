import pytest

from toolkeep import ConfigError, workspace_tools
from toolkeep._undo import left_out, scanner
from toolkeep.audit import AuditLog


@pytest.fixture
def project(ws):
    (ws / ".gitignore").write_text("build/\n*.log\n")
    (ws / "build/deep").mkdir(parents=True)
    (ws / "build/deep/out").write_text("BUILT")
    (ws / "run.log").write_text("log")


def stored(state):
    return b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "command", ["echo x >> build/deep/out", "touch build/deep/new", "rm -r build"]
)
def test_a_change_to_an_ignored_folder_is_said_to_be_for_good(agent, project, state, command):
    assert "[" not in agent.run("cat build/deep/out")
    assert agent.run(command).endswith("[changed but can't be undone: build/]")
    assert "not in the history: ignored, hidden or too large): build/" in agent.attempt("undo").text
    assert b"BUILT" not in stored(state)


def test_a_huge_ignored_folder_is_watched_by_its_folders(agent, project, monkeypatch):
    monkeypatch.setattr(left_out, "MAX_WATCHED_FILES", 0)
    assert agent.run("sed -i s/B/b/ build/deep/out").endswith(
        "[changed but can't be undone: build/]"
    )


def test_undo_passes_over_a_call_that_changed_only_ignored_folders(agent, project, ws):
    agent.run("rm run.log")
    agent.run("touch build/cache")
    text = agent.undo()
    assert (ws / "run.log").exists() and "too large): build/" in text


def test_a_file_tool_is_recorded_even_in_an_ignored_folder(agent, project, snapshot):
    before, checkpoint = snapshot(), agent.checkpoint()
    agent.write("build/deep/out", "edited")
    agent.write("build/new/file", "new")
    agent.run("true")
    agent.restore(checkpoint)
    assert snapshot() == before


def test_a_command_cannot_ignore_a_folder_to_get_rid_of_it(agent, ws):
    agent.write("src/a", "1")
    agent.run("echo src > .gitignore; rm src/a")
    agent.undo()
    assert (ws / "src/a").exists()


def test_new_ignore_rules_hold_from_the_next_command_on(agent, project, ws):
    (ws / "a/b/cache").mkdir(parents=True)
    agent.run("sleep 0.03")
    agent.run("echo cache > .gitignore")
    text = agent.run("touch a/b/cache/x; rm build/deep/out")
    assert text.endswith("[deleted: build/deep/out; changed but can't be undone: a/b/cache/]")


def test_a_very_large_file_is_never_deleted_or_replaced(start, ws):
    agent = start(undo={"max_bytes": 1 << 20})
    (ws / "big").write_bytes(b"x" * (1 << 19))
    assert agent.run("mv big moved; touch small").endswith("can't be undone: big, moved]")
    agent.undo()
    assert [path.name for path in ws.iterdir()] == ["moved"]
    assert agent.call("delete_file", path="moved").endswith("[changed but can't be undone: moved]")


def test_hidden_files_never_enter_the_history(start, ws, state):
    (ws / ".ssh").mkdir()
    for name in (".env", ".ssh/key", "notes.secret"):
        (ws / name).write_text("HUSH")
    (ws / "link").symlink_to(".env")
    agent = start(files={"hide": ["*.secret"]})
    checkpoint = agent.checkpoint()
    text = agent.run("echo more | tee -a .env .ssh/key notes.secret")
    assert text.endswith("[changed but can't be undone: .env, .ssh/, notes.secret]")
    assert "HUSH" not in agent.diff(checkpoint) + agent.restore(checkpoint).text
    assert b"HUSH" not in stored(state) and (ws / ".env").read_text() == "HUSHmore\n"


def test_a_file_that_is_hidden_later_is_neither_shown_nor_restored(start, ws):
    (ws / "notes").write_text("HUSH")
    first = start()
    checkpoint = first.checkpoint()
    first.run("rm notes")
    second = start(files={"hide": ["notes"]})
    assert "HUSH" not in second.diff(checkpoint)
    assert "(hidden or protected): notes" in second.restore(checkpoint).text


def test_a_key_that_the_agent_made_can_be_brought_back(start, full, ws):
    agent = start("full")
    agent.write("test.key", "made up")
    agent.run("rm test.key")
    agent.undo()
    assert "made up" in agent.call("read_file", path="test.key")


def test_a_secret_written_into_the_agents_template_stays_out(agent, ws, state, monkeypatch):
    monkeypatch.setattr(scanner, "is_settled", lambda ctime: True)  # as after a pause
    agent.write(".aws/credentials", "template")
    agent.run("true")
    (ws / ".aws/credentials").write_text("HUSH")
    agent.run("true")
    assert b"template" in stored(state) and b"HUSH" not in stored(state)


def test_credentials_in_a_command_are_not_stored(start, state, monkeypatch):
    monkeypatch.setenv("PASSED", "value-of-passed")
    start(shell={"env": ["PASSED"]}).run("touch a # value-of-passed")
    assert b"touch a" in stored(state) and b"value-of-passed" not in stored(state)


def test_an_audit_log_in_the_workspace_is_no_change(start, ws):
    events = AuditLog(ws / "audit.jsonl")
    assert "[" not in start(on_event=events).run("echo x >> audit.jsonl")


def test_no_tool_reaches_a_history_in_the_workspace(full, ws, monkeypatch):
    """As when the workspace is the home folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(ws / "state"))
    with workspace_tools(ws, preset="developer") as tools:
        tools.execute("write_file", {"path": "a", "content": "RECORDED"})
        (file,) = ws.glob("state/toolkeep/history/*/history.db")
        assert "is hidden" in tools.execute("read_file", {"path": str(file)}).text
        command = "grep -r RECORDED state; rm -rf state; mv state moved"
        assert "history.db" not in tools.execute("shell_exec", {"command": command}).text
        assert file.exists()


def test_no_command_reads_the_history_through_a_readable_folder(start, full, state):
    state.mkdir()
    agent = start("full", shell={"readable": [str(state)]})
    assert "history.db" not in agent.run(f"find {state}; true")


def test_a_path_in_the_workspace_is_refused(start, ws):
    with pytest.raises(ConfigError, match="outside the workspace"):
        start(undo={"path": ws / "history"})
