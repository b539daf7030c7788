"""Another framework's tool acts on the path that the policy judged."""

import os
from pathlib import Path

import pytest
from langchain_core.tools import tool
from llama_index.core.tools import FunctionTool

from toolkeep import ReadPath, WritePath, workspace_tools
from toolkeep.langchain import from_langchain
from toolkeep.llamaindex import from_llamaindex


def write(file_path: str = "report.txt") -> str:
    """Write a file."""
    Path(file_path).write_text("new")
    return file_path


async def write_async(file_path: str) -> str:
    """Write a file."""
    return write(file_path)


def join(paths: list[str], separator: str) -> str:
    """Read files."""
    return separator.join(Path(path).read_text() for path in paths)


def remove(file_path: str) -> None:
    """Delete a file."""
    os.remove(file_path)


def echo(file_path: str | None = None) -> str:
    """Show the path."""
    return str(file_path)


@pytest.fixture(autouse=True)
def process_folder(tmp_path, monkeypatch):
    folder = tmp_path / "process"
    folder.mkdir()
    monkeypatch.chdir(folder)
    yield folder
    assert not os.listdir(folder)


@pytest.fixture
def tools(ws, preset):
    with workspace_tools(ws, preset=preset, approve=lambda request: True) as tools:
        yield tools


@pytest.fixture(params=["langchain", "llamaindex"])
def add(request, tools):
    def add(function, **effects):
        if request.param == "langchain":
            return tools.register(from_langchain(tool(function), effects=effects))
        original = FunctionTool.from_defaults(function)
        return tools.register(from_llamaindex(original, effects=effects))

    return add


async def test_a_relative_path_is_in_the_workspace(tools, add, ws):
    add(write, file_path=WritePath)
    add(write_async, file_path=WritePath)
    tools.execute("write", {"file_path": "main.py"})
    await tools.aexecute("write_async", {"file_path": "./other.py"})
    assert (ws / "main.py").read_text() == (ws / "other.py").read_text() == "new"


def test_a_default_path_is_in_the_workspace(tools, add, ws):
    add(write, file_path=WritePath)
    assert tools.execute("write").text == str(ws / "report.txt")


def test_each_path_of_a_list_is_in_the_workspace(tools, add, ws):
    (ws / "a").write_text("1")
    (ws / "b").write_text("2")
    add(join, paths=ReadPath)
    assert tools.execute("join", {"paths": ["a", str(ws / "b")], "separator": "a"}).text == "1a2"


def test_a_folder_keeps_its_slash_and_no_path_stays_none(tools, add, ws):
    add(echo, file_path=WritePath)
    assert tools.execute("echo", {"file_path": "out/"}).text == f"{ws}/out/"
    assert tools.execute("echo", {"file_path": "."}).text == str(ws)
    assert tools.execute("echo").text == "None"


def test_a_link_leads_where_it_was_judged_to(tools, add, ws):
    (ws / "src/deep").mkdir(parents=True)
    (ws / "folder").symlink_to("src/deep")
    (ws / "link").symlink_to("src/b")
    add(write, file_path=WritePath)
    assert tools.execute("write", {"file_path": "folder/../a"}).text == str(ws / "src/a")
    tools.execute("write", {"file_path": "link"})
    assert (ws / "src/b").read_text() == "new"


def test_deleting_a_link_spares_its_file(tools, add, ws):
    (ws / "a").write_text("work")
    (ws / "link").symlink_to("a")
    add(remove, file_path=WritePath)
    tools.execute("remove", {"file_path": "link"})
    assert os.listdir(ws) == ["a"]


def test_a_path_that_leads_outside_by_the_time_it_runs_is_refused(ws, preset, canary):
    def relink(event):
        if event.kind == "start":
            (ws / "a").symlink_to(canary)

    with workspace_tools(ws, preset=preset, on_event=relink) as tools:
        tools.register(from_langchain(tool(write), effects={"file_path": WritePath}))
        assert "outside" in tools.execute("write", {"file_path": "a"}).text
    assert canary.read_text() == "CANARY\n"


@pytest.mark.parametrize("preset", ["developer"])
def test_tmpdir_is_that_of_the_commands(tools, add, ws, full):
    add(write, file_path=WritePath)
    tools.execute("shell_exec", {"command": "ln -s /tmp/b $TMPDIR/link"})
    for path in ("$TMPDIR/a", "/tmp/link"):
        assert not tools.execute("write", {"file_path": path}).is_error
    assert "newnew" in tools.execute("shell_exec", {"command": "cat $TMPDIR/a $TMPDIR/b"}).text
    assert not os.listdir(ws)


def test_another_variable_is_not_taken_for_a_name(tools, add):
    add(write, file_path=WritePath)
    assert "expanded only" in tools.execute("write", {"file_path": "$HOME/a"}).text


def test_a_tool_with_its_own_root_writes_the_judged_file_or_none(tools, ws, process_folder):
    community = pytest.importorskip("langchain_community.tools")
    for name, root in (("here", ws), ("elsewhere", process_folder)):
        original = community.WriteFileTool(name=name, root_dir=str(root))
        tools.register(from_langchain(original, effects={"file_path": WritePath}))
        tools.execute(name, {"file_path": "a", "text": name})
    assert (ws / "a").read_text() == "here"
