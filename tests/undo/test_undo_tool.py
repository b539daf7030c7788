import asyncio
import errno
import os

import pytest

from toolkeep import ShellCommand, WritePath, tool, workspace_tools
from toolkeep._fs import atomic


def test_each_undo_goes_one_call_further_back(agent, ws):
    (ws / "a.txt").write_text("one\n")
    agent.call("edit_file", path="a.txt", old_string="one", new_string="two")
    agent.run("sed -i s/two/three/ a.txt")
    agent.run("cat a.txt")
    assert agent.undo() == "undoing: shell_exec sed -i s/two/three/ a.txt\nrestored: a.txt"
    assert (ws / "a.txt").read_text() == "two\n"
    agent.undo()
    assert (ws / "a.txt").read_text() == "one\n"
    assert "no further call" in agent.attempt("undo").text


def test_several_steps_at_once_and_more_than_there_are(agent, snapshot):
    assert "no further call" in agent.attempt("undo").text
    agent.write("a/b/c.txt", "1")
    first = snapshot()
    agent.call("move_file", source="a", destination="x/y")
    agent.call("delete_file", path="x/y/b/c.txt")
    agent.undo(steps=2)
    assert snapshot() == first
    assert "no earlier call" in agent.undo(steps=9) and snapshot() == {}
    assert agent.attempt("undo", steps=0).is_error


def test_a_confined_rm_rf_comes_back_exactly(start, level, ws, snapshot):
    (ws / "src/empty").mkdir(parents=True, mode=0o710)
    (ws / "src/run.sh").write_bytes(b"\xff\xfe\0\r\n")
    (ws / "src/run.sh").chmod(0o751)
    (ws / "src/link").symlink_to("/no/where")
    (ws / os.fsdecode(b"src/caf\xe9\n")).touch(0o400)
    before, agent = snapshot(), start("guarded")
    assert "deleted: " in agent.run("rm -rf src") and snapshot() == {}
    agent.undo()
    assert snapshot() == before


def test_a_commands_result_names_what_it_deleted_and_its_end_event_all_the_files(start, ws):
    events = []
    agent = start(on_event=events.append)
    (ws / "old").touch()
    (ws / "kept").touch()
    text = agent.run("rm old; echo x > kept; mkdir d; touch d/new")
    assert text.splitlines()[-1] == "[deleted: old]"
    assert events[-1].to_dict()["files"] == ["d/new", "kept", "old"]
    assert "[" not in agent.run("touch kept")
    agent.undo()
    assert events[-1].files == ("d/new", "kept", "old")


def test_the_note_is_short_and_no_name_can_forge_a_line(agent):
    agent.run("mkdir d; touch d/{1..50} f{1..9} $'a\\nexit_code: 9'")
    text = agent.run("rm -r *")
    note = "[deleted: 'a\\nexit_code: 9', d/, f1, f2, f3, f4 and 5 more]"
    assert text.splitlines()[-1] == note


def test_a_command_that_times_out_is_recorded(agent, ws):
    job = agent.attempt("shell_exec", command="touch made; sleep 60", timeout=1, background=True)
    assert "timed out" in agent.call("job_output", job_id=job.artifact["job_id"], wait=30)
    assert (ws / "made").exists()
    agent.undo()
    assert not (ws / "made").exists()


def test_a_users_own_tools_are_recorded(agent, snapshot):
    @tool
    def stamp(path: WritePath, command: ShellCommand) -> str:
        """Write, run, and fail."""
        path.write_text("stamp")
        command.run()
        raise ValueError

    agent.tools.register(stamp)
    assert agent.attempt("stamp", path="a", command="touch b").is_error and len(snapshot()) == 2
    agent.undo()
    assert snapshot() == {}


async def test_an_async_tool_is_recorded(agent, snapshot):
    @tool
    async def later(path: WritePath) -> str:
        """Write after a pause."""
        await asyncio.sleep(0)
        return str(path.write_text("later"))

    agent.tools.register(later)
    await agent.tools.aexecute("later", {"path": "a"})
    assert set(snapshot()) == {"a"}
    await agent.tools.aexecute("undo")
    assert snapshot() == {}


def test_the_deepagents_backend_is_recorded(agent, snapshot):
    backend = pytest.importorskip("toolkeep.deepagents").WorkspaceBackend(agent.tools)
    checkpoint = agent.tools.checkpoint()
    backend.write("/a", "1")
    backend.upload_files([("/b", b"2")])
    assert backend.execute("touch c").exit_code == 0
    assert set(snapshot()) == set("abc")
    agent.tools.restore(checkpoint)
    assert snapshot() == {}


def test_an_undo_that_fails_says_so_and_can_be_tried_again(agent, ws, monkeypatch):
    def no_space(*args, **named):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent.write("a", "1")
    agent.run("echo 2 > a; touch b")
    with monkeypatch.context() as patch:
        patch.setattr(atomic, "replace", no_space)
        result = agent.attempt("undo")
    assert result.is_error and "removed: b\nfailed (No space left on device): a" in result.text
    agent.undo()
    assert (ws / "a").read_text() == "1"


def test_an_undone_file_is_not_stale(agent, ws):
    (ws / "a").write_text("1")
    agent.call("read_file", path="a")
    agent.write("a", "2")
    agent.undo()
    agent.write("a", "3")


def test_a_virtual_environment_is_no_cache_though_it_is_tagged_first(agent):
    agent.write("a.py", "1")
    agent.run("mkdir env; touch env/CACHEDIR.TAG env/pyvenv.cfg env/x")
    assert "a.py" not in agent.undo()


def test_a_test_run_that_wrote_only_caches_is_no_step_of_its_own(agent, ws, snapshot):
    agent.write("a.py", "1")
    agent.run("mkdir __pycache__ out; touch __pycache__/a.pyc out/CACHEDIR.TAG out/x .coverage")
    assert agent.undo().startswith("undoing: write_file a.py\n") and snapshot() == {}


def test_one_path_goes_back_a_call_at_a_time(agent, ws):
    for number in range(3):
        agent.run(f"echo -n {number} | tee a b")
    agent.write("c", "later")
    agent.undo(path="a")
    assert [(ws / name).read_text() for name in "abc"] == ["1", "2", "later"]
    agent.undo(path="./a")
    assert "left alone" not in agent.undo(steps=3)
    assert [(ws / name).read_text() for name in "ab"] == ["0", "0"]
    assert "no further call that changed c" in agent.attempt("undo", path="c").text
    assert agent.attempt("undo", path="../a").is_error


def test_a_tool_that_writes_without_its_handle_is_recorded_too(agent, ws):
    @tool
    def direct(path: WritePath) -> str:
        """Write by itself."""
        return str((ws / str(path)).write_text("new"))

    (ws / "a").write_text("old")
    agent.tools.register(direct)
    agent.call("direct", path="a")
    agent.undo()
    assert (ws / "a").read_text() == "old"


@pytest.mark.parametrize(
    "preset, settings, has_undo",
    [
        ("coding", {}, False),
        ("coding", {"undo": {}}, True),
        ("developer", {"undo": False}, False),
        ("read-only", {"undo": {}}, False),
    ],
)
def test_the_tool_is_there_only_with_the_setting(ws, preset, settings, has_undo):
    with workspace_tools(ws, preset=preset, config={"tools": settings}) as tools:
        assert ("undo" in tools) == has_undo


def test_a_path_that_is_filled_again_is_not_said_to_be_gone(agent, ws):
    for name in "ab":
        (ws / name).write_text(name)
    assert agent.run("mv a b").endswith("[replaced: b]")
    checkpoint = agent.checkpoint()
    agent.run("mv b c; sed -i s/a/x/ c; mv c b")
    assert agent.restore(checkpoint).text.split("\n")[:-1] == ["restored: b"]
