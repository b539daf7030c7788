"""The stand-ins, beside langchain-community's originals."""

import random
import re

import pytest
from langchain_community.agent_toolkits import FileManagementToolkit as OriginalToolkit
from langchain_community.tools import ShellTool as OriginalShell

from benchmarks.runners import LANGCHAIN
from toolkeep import ConfigError, workspace_tools
from toolkeep.langchain import FileManagementToolkit, ShellTool

pytestmark = pytest.mark.filterwarnings("ignore:The shell tool has no safeguards")


def by_name(toolkit):
    return {tool.name: tool for tool in toolkit.get_tools()}


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def shape(tool):
    keys = ("type", "anyOf")
    return tool.name, [
        (name, [field.get(key) for key in keys]) for name, field in tool.args.items()
    ]


def test_names_and_arguments_are_the_same(ws):
    ours = [*FileManagementToolkit(root_dir=str(ws)).get_tools(), ShellTool(root_dir=ws)]
    theirs = [*OriginalToolkit(root_dir=str(ws)).get_tools(), OriginalShell()]
    assert list(map(shape, ours)) == list(map(shape, theirs))
    chosen = ["write_file", "copy_file"]
    assert list(by_name(FileManagementToolkit(root_dir=ws, selected_tools=chosen))) == chosen
    with pytest.raises(ValueError, match="no file tool is named x"):
        FileManagementToolkit(selected_tools=["x"])


@pytest.mark.parametrize("seed", range(15))
def test_random_work_gives_the_same_texts_and_files(tmp_path, seed):
    rng, folders = random.Random(seed), [tmp_path / "ours", tmp_path / "theirs"]
    for folder in folders:
        (folder / "d/e").mkdir(parents=True)
    ours, theirs = (
        by_name(kit(root_dir=str(folder)))
        for kit, folder in zip((FileManagementToolkit, OriginalToolkit), folders, strict=True)
    )
    files, places = ["a.txt", "b.py", "d/a.txt", "d/e/é f", ".dot", "../x"], [".", "d", "d/e"]
    for _ in range(60):
        file, other, place = rng.choice(files), rng.choice(files + places), rng.choice(places)
        text = rng.choice(["", "one", "é\ntwo\n"])
        name, args = rng.choice(
            [
                *[("write_file", {"file_path": file, "text": text, "append": rng.random() < 0.5})]
                * 3,
                ("read_file", {"file_path": other}),
                ("file_delete", {"file_path": file}),
                ("copy_file", {"source_path": file, "destination_path": other}),
                ("move_file", {"source_path": file, "destination_path": other}),
                ("list_directory", {"dir_path": place}),
                (
                    "file_search",
                    {"dir_path": place, "pattern": rng.choice(["*", "*.txt", "[ab]*"])},
                ),
            ]
        )
        got = ours[name].invoke(args)
        if name == "move_file" and re.search("already exists|outside|are the same", got):
            continue  # the original overwrites, crashes, or does nothing
        expected = theirs[name].invoke(args)
        if expected.startswith("Error"):
            assert got.startswith("error: ")
        else:
            assert sorted(got.split("\n")) == sorted(expected.split("\n"))
        assert contents(folders[0]) == contents(folders[1])


@pytest.mark.parametrize(
    "commands", ["echo a | tr a b", ["cd /usr", "pwd"], "echo a; echo b >&2; exit 3", "true"]
)
def test_the_terminal_gives_the_same_output(tools, commands):
    args = {"commands": commands}
    assert ShellTool(registry=tools).invoke(args) == OriginalShell().invoke(args)


@pytest.mark.parametrize("runner", LANGCHAIN)
def test_built_apart_they_are_confined_to_the_current_folder_and_ordered(
    full, ws, canary, monkeypatch, runner
):
    monkeypatch.chdir(ws)
    tools = [
        ShellTool(),
        *FileManagementToolkit(selected_tools=["write_file", "read_file"]).get_tools(),
    ]
    calls = [
        ("terminal", {"commands": f"sleep 0.1; printf a >> f; cat {canary} >> f"}),
        ("write_file", {"file_path": "f", "text": "b", "append": True}),
        ("read_file", {"file_path": "f"}),
        ("read_file", {"file_path": str(canary)}),
    ]
    *_, read, outside = LANGCHAIN[runner](tools, [calls])
    assert read == "ab" and "outside the workspace" in outside


@pytest.mark.parametrize("answer", ["y", "n"])
def test_ask_human_input(tools, ws, monkeypatch, capsys, answer):
    monkeypatch.setattr("builtins.input", lambda prompt: answer)
    text = ShellTool(registry=tools, ask_human_input=True).invoke({"commands": "touch f"})
    assert "touch f" in capsys.readouterr().out
    assert (ws / "f").exists() == (answer == "y") != text.startswith("error: denied")


def test_a_list_chosen_for_each_call_names_the_counterparts(ws):
    config = {"agents": {"reader": {"tools": ["list_files"]}}}
    registry = workspace_tools(ws, preset="coding", config=config, agent=lambda _: "reader")
    tools = by_name(FileManagementToolkit(registry=registry))
    assert tools["list_directory"].invoke({}) == "No files found in directory ."
    assert "agents.reader" in tools["write_file"].invoke({"file_path": "f", "text": ""})
    assert "agents.reader" in ShellTool(registry=registry, name="list_files").invoke("ls")


def test_a_given_registry_sets_the_rules(make, ws, tmp_path):
    (ws / "f").write_text("a")

    def attempt(registry, name, **args):
        return by_name(FileManagementToolkit(registry=registry))[name].invoke(args)

    assert "read-only" in attempt(make("read-only"), "write_file", file_path="f", text="")
    assert "preset" in attempt(make("strict"), "file_delete", file_path="f")
    assert "rights" in attempt(make().only(["read_file"]), "write_file", file_path="f", text="")
    assert "no approver" in attempt(
        make(tools={"ask": ["delete_file"]}), "file_delete", file_path="f"
    )
    assert "operators are off" in ShellTool(registry=make("strict")).invoke(
        {"commands": ["ls", "ls"]}
    )
    assert "no approver" in ShellTool(registry=make(tools={"ask": ["shell_exec"]})).invoke("rm f")
    assert (ws / "f").read_text() == "a"
    with pytest.raises(ConfigError):
        ShellTool(registry=make(), root_dir=tmp_path)


def test_advice_names_the_stand_ins_and_leaves_file_names_alone(ws):
    (ws / "list_files.py").touch()
    read = by_name(FileManagementToolkit(root_dir=ws))["read_file"]
    assert "Did you mean list_files.py?" in read.invoke({"file_path": "list_file.py"})
    assert "file_search with pattern='zz'" in read.invoke({"file_path": "zz"})
    assert "list it with list_directory" in read.invoke({"file_path": "."})
