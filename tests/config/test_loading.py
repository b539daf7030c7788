import pytest

from toolkeep import workspace_tools

READ = ["read_file", "list_files", "search_files"]


def names(registry):
    return [tool.name for tool in registry]


def test_presets_choose_the_tools(ws):
    assert names(workspace_tools(ws, preset="read-only")) == READ
    strict = [*READ, "write_file", "edit_file", "shell_exec"]
    assert names(workspace_tools(ws, preset="strict")) == strict
    assert names(workspace_tools(ws)) == names(workspace_tools(ws, preset="developer"))
    assert {"move_file", "delete_file"} < set(names(workspace_tools(ws, preset="coding")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_sets_presets_and_agents_and_an_argument_wins(ws, encoding):
    file = ws / "toolkeep.toml"
    text = 'preset = "read-only"\r\n[agents.reviewer]\r\ntools = ["read_file"]\r\n'
    file.write_text(text, encoding)
    assert names(workspace_tools(ws, config=file)) == READ
    assert "delete_file" in workspace_tools(ws, config=file, preset="coding")
    assert names(workspace_tools(ws, config=file, agent="reviewer")) == ["read_file"]
    assert "write_file" in workspace_tools(ws)  # never picked up by itself


def test_the_config_file_is_hidden_from_the_agent(ws):
    (ws / "conf[1].toml").write_text("")
    tools = workspace_tools(ws, config=ws / "conf[1].toml")
    assert "hidden" in tools.execute("write_file", {"path": "conf[1].toml", "content": ""}).text


def test_folders_are_relative_to_the_file(ws, canary, full):
    file = ws.parent / "toolkeep.toml"
    file.write_text('[tools.shell]\nreadable = ["ws-other"]')
    result = workspace_tools(ws, config=file).execute("shell_exec", {"command": f"cat {canary}"})
    assert "CANARY" in result.text
