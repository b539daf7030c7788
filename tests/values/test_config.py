import pytest

from toolkeep import ConfigError, workspace_tools

READ = ["read_file", "list_files", "search_files"]


def names(registry):
    return [tool.name for tool in registry]


def test_presets_choose_the_tools(ws):
    assert names(workspace_tools(ws, preset="read-only")) == READ
    assert names(workspace_tools(ws)) == [*READ, "write_file", "edit_file", "shell_exec"]
    assert {"move_file", "delete_file"} < set(names(workspace_tools(ws, preset="coding")))


def test_a_file_sets_presets_and_agents_and_an_argument_wins(ws):
    file = ws / "toolkeep.toml"
    text = 'preset = "read-only"\r\n[agents.reviewer]\r\ntools = ["read_file"]\r\n'
    file.write_text(text, "utf-8-sig")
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


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"preset": "lax"}, "'read-only', 'strict' or 'coding'"),
        ({"config": {"tools": {"shell": {"alow": []}}}}, "tools.shell.alow .known here: allow"),
        ({"config": {"agents": {"a": {"tools": [], "x": 1}}}}, "known here: tools"),
        ({"config": {"tools": {"shell": {"allow": "ls"}}}}, "valid list"),
        ({"config": {"tools": {"shell": {"deny": ["'"]}}}}, "command rule"),
        ({"config": {"tools": {"files": {"hide": ["[z-a]"]}}}}, "not a valid pattern"),
        ({"config": "missing.toml"}, "can't read"),
        ({"agent": "nobody"}, "no .agents.nobody"),
        ({"agent": "a", "config": {"agents": {"a": {"tools": ["x"]}}}}, "no tool is named 'x'"),
        ({"web": True}, "no web or memory tools"),
        ({"policy": print}, "a policy is"),
    ],
)
def test_bad_settings_are_named(ws, options, named):
    with pytest.raises(ConfigError, match=named):
        workspace_tools(ws, **options)


@pytest.mark.parametrize("root", ["/", "", "/no/such/folder", None])
def test_the_workspace_must_be_a_folder(root):
    with pytest.raises(ConfigError):
        workspace_tools(root)
