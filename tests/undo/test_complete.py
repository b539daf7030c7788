"""Ignored and large files come back, and secrets stay out."""

import os

import pytest

from toolkeep import ConfigError, workspace_tools
from toolkeep.audit import AuditLog


@pytest.fixture
def project(ws, user):
    user(
        "git init -q; echo data/ > .gitignore; git add .; git commit -qm first; mkdir -p data/deep"
    )
    (ws / "data/deep/labels.csv").write_text("ONLY COPY")
    with (ws / "data/large").open("wb") as file:
        file.write(os.urandom(100))
        file.truncate(33 << 20)


def stored(state):
    return b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "command",
    [
        "mv data datasets",
        "mv data datasets; echo x > datasets/deep/labels.csv; mkdir data; touch data/new",
        "git clean -fdxq",
        "echo x > data/deep/labels.csv",
        "echo x >> data/large",
        "rm data/large",
        "mv data/deep/labels.csv data/large",
        "python3 -c \"import ctypes; ctypes.CDLL(None).renameat2(-100, b'data/deep', -100, "
        "b'data/large', 2)\"",
    ],
)
@pytest.mark.usefixtures("level", "project")
def test_what_git_ignores_comes_back(agent, snapshot, command):
    before = snapshot()
    assert "can't be undone" not in agent.run(command) and snapshot() != before
    assert "left alone" not in agent.undo()
    assert snapshot() == before


@pytest.mark.parametrize("sandbox", ["guarded", "off"])
@pytest.mark.usefixtures("project")
def test_a_move_is_taken_back_as_a_move(start, ws, state, sandbox):
    agent, inode = start(sandbox), (ws / "data/large").stat().st_ino
    assert agent.run("mkdir new; mv data new/datasets").endswith("stderr:\n")
    agent.call("move_file", source="new/datasets", destination="last")
    agent.undo(steps=2)
    assert (ws / "data/large").stat().st_ino == inode and not (ws / "new").exists()
    assert b"ONLY COPY" not in stored(state)


@pytest.mark.parametrize("how", ["command", "tool"])
@pytest.mark.usefixtures("project")
def test_deleting_a_file_copies_nothing(agent, ws, state, how):
    inode = (ws / "data/large").stat().st_ino
    agent.run("rm data/large") if how == "command" else agent.call("delete_file", path="data/large")
    assert inode in {path.stat().st_ino for path in state.rglob("*")}


@pytest.mark.usefixtures("project")
def test_a_large_file_that_is_only_opened_is_copied_once(agent, ws, state):
    for _ in range(3):
        assert "[" not in agent.run("exec 3<> data/large")
    assert len({path.stat().st_ino for path in state.rglob("*") if path.stat().st_size >> 20}) == 1


@pytest.mark.usefixtures("level")
def test_a_write_through_one_name_comes_back_under_each(agent, ws, user, snapshot):
    user("echo 1 > a; ln a b")
    before = snapshot()
    agent.run("echo 2 >> a")
    agent.undo()
    assert snapshot() == before


@pytest.mark.usefixtures("project")
def test_without_a_supervisor_what_was_not_saved_is_named_and_left(start, ws):
    agent = start("off")
    assert agent.run("echo x > data/deep/labels.csv; touch a").endswith(
        "[changed but can't be undone: data/deep/labels.csv]"
    )
    assert "not in the history): data/deep/labels.csv" in agent.undo()
    assert (ws / "data/deep/labels.csv").exists() and not (ws / "a").exists()


def test_hidden_files_never_enter_the_history(start, ws, state):
    (ws / ".ssh").mkdir()
    for name in (".env", ".ssh/key", "notes.secret"):
        (ws / name).write_text("HUSH")
    (ws / "link").symlink_to(".env")
    agent = start("off", files={"hide": ["*.secret"]})
    checkpoint = agent.checkpoint()
    text = agent.run("echo more | tee -a .env .ssh/key notes.secret")
    assert text.endswith("[changed but can't be undone: .env, .ssh/key, notes.secret]")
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


def test_a_secret_written_into_the_agents_template_stays_out(agent, ws, state):
    checkpoint = agent.checkpoint()
    agent.run("mkdir .aws; echo template > .aws/credentials")
    (ws / ".aws/credentials").write_text("HUSH")
    assert "HUSH" not in agent.diff(checkpoint) + agent.restore(checkpoint).text
    assert b"HUSH" not in stored(state) and (ws / ".aws/credentials").read_text() == "HUSH"


def test_credentials_in_a_command_are_not_stored(start, state, monkeypatch):
    monkeypatch.setenv("PASSED", "value-of-passed")
    start(shell={"env": ["PASSED"]}).run("touch a # value-of-passed")
    assert b"touch a" in stored(state) and b"value-of-passed" not in stored(state)


def test_an_audit_log_in_the_workspace_is_no_change(start, ws):
    events = AuditLog(ws / "audit.jsonl")
    assert "[" not in start("off", on_event=events).run("echo x >> audit.jsonl")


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


@pytest.mark.parametrize("first", ["mv a b", "cp a b"])
def test_a_file_that_was_changed_and_changed_back_is_still_the_agents(agent, ws, first):
    (ws / "a").write_text("text")
    before = agent.checkpoint()
    for command in (first, "mv a c || true", "sed -i s/x/y/ b", "sed -i s/y/x/ b"):
        agent.run(command)
    assert "someone else" not in str(agent.tools.restore(before))
    assert [path.name for path in ws.iterdir() if path.is_file()] == ["a"]


@pytest.mark.parametrize("again", ["touch made", "echo same > made"])
def test_a_file_that_was_made_and_made_again_is_undone(agent, ws, again):
    agent.run("echo same > made")
    agent.run(again)
    assert agent.undo().endswith("removed: made")


def test_a_move_through_a_folder_that_is_gone_again_is_taken_back(agent, ws):
    (ws / "old").write_text("text")
    agent.run("mkdir through; mv old through; mv through/old new; rmdir through")
    agent.undo()
    assert [path.name for path in ws.iterdir()] == ["old"]


@pytest.mark.parametrize("how", ["tool", "sed -i s/1/2/ page", "rm page; echo 2 > page"])
def test_a_watched_file_is_let_go_as_it_is_outside(agent, ws, how):
    """chokidar, as in Vite, misses a change that closely follows a new link to the file."""
    (ws / "page").write_text("1")
    with open(ws / "page") as watched:
        agent.write("page", "2") if how == "tool" else agent.run(how)
        assert os.fstat(watched.fileno()).st_nlink == 0
    agent.undo()
    assert (ws / "page").read_text() == "1"


@pytest.mark.parametrize("command", ["rm a", "echo b > a", "sed -i s/a/b/ a"])
def test_extended_attributes_come_back(agent, ws, command):
    (ws / "a").write_text("a")
    try:
        os.setxattr(ws / "a", "user.origin", b"survey")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    agent.run(command)
    agent.undo()
    assert (ws / "a").read_text() == "a" and os.getxattr(ws / "a", "user.origin") == b"survey"


@pytest.mark.usefixtures("level")
def test_a_large_output_that_was_built_again_alike_is_removed(agent, snapshot):
    """As with cargo, which also renames a folder in each build."""
    build = "mkdir work; mv work done{}; rm -f app; head -c 2M /dev/zero > app".format
    checkpoint = agent.checkpoint()
    agent.run(build(1))
    agent.run(build(2))
    assert "left alone" not in agent.restore(checkpoint).text and snapshot() == {}


def test_what_a_build_deletes_within_its_cache_is_not_named(agent):
    agent.run("mkdir -p target/old; touch target/CACHEDIR.TAG target/old/a")
    assert "deleted" not in agent.run("rm -r target/old")
    assert "[deleted: target/" in agent.run("rm -r target")


@pytest.mark.slow
@pytest.mark.usefixtures("level")
def test_folders_nested_deeper_than_python_recurses_are_made_deleted_and_undone(agent, user):
    deep = "d/" * 1100
    checkpoint = agent.checkpoint()
    try:
        agent.run(f"mkdir -p {deep} && echo word > {deep}f")
        assert "word" in agent.call("read_file", path=f"{deep}f")
        agent.run("rm -r d/d")
        assert user("find d") == "d\n"
        assert "left alone" not in agent.restore(checkpoint).text and user("ls") == ""
    finally:
        user("rm -rf d")  # pytest's own clean-up recurses
