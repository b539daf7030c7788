import pytest

from toolkeep import CallContext, ConfigError, Tool, workspace_tools

READ = ["read_file", "list_files", "search_files"]


def names(registry):
    return [tool.name for tool in registry]


def test_presets_choose_the_tools(ws):
    assert names(workspace_tools(ws, preset="read-only")) == READ
    assert names(workspace_tools(ws)) == [*READ, "write_file", "edit_file", "shell_exec"]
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


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"preset": "lax"}, "'read-only', 'strict', 'coding' or 'developer'"),
        ({"config": {"agents": {"a": {"tools": [], "x": 1}}}}, "known here: tools"),
        ({"config": {"tools": {"shell": {"allow": "ls"}}}}, "valid list"),
        ({"config": {"tools": {"shell": {"deny": ["'"]}}}}, "command rule"),
        ({"config": {"tools": {"files": {"hide": ["[z-a]"]}}}}, "not a valid pattern"),
        ({"config": "missing.toml"}, "can't read"),
        ({"agent": "nobody"}, "no .agents.nobody"),
        ({"agent": "a", "config": {"agents": {"a": {"tools": ["x"]}}}}, "no tool is named 'x'"),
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


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[tools.shell]\nalow = []", "tools.shell.alow (did you mean allow?)"),
        ("[tools.shell]\ngit-write = true", "(did you mean git_write?)"),
        ("[tool.shell]\ndeny = []", "tool (did you mean tools?)"),
        ("[shell]\ndeny = []", "shell (did you mean tools.shell?)"),
        ("[tools]\nhide = []", "tools.hide (did you mean tools.files.hide?)"),
        ("[tools.shell]\npreset = 'read-only'", "(did you mean preset?)"),
        ("[tools.memory]\npth = 'm.db'", "tools.memory.pth (did you mean path?)"),
        ("[agents.a]\ntool = []", "agents.a.tool (did you mean tools?)"),
        ("preset = 'readonly'", "(did you mean read-only?)"),
        ("[tools]\nweb = false", "tools.web: Input should be a table"),
        ("[tools.shell]\nnetwork = 'on'", "tools.shell.network: Input should be a valid boolean"),
        ("[tools.shell]\ntimeout = true", "tools.shell.timeout"),
        ("[tools.shell]\ndeny = ['git push*']", "without wildcards"),
        ("[tools.shell]\ndeny = ['curl, wget']", "one program or prefix in each"),
        ("[tools.files]\nhide = ['conf\\keys']", "write / between folders"),
        ("[tools.web]\ndeny_hosts = ['a.test:443']", "leave out scheme, port and path"),
        ("[tools.web]\ndeny_hosts = ['10.0.0']", "not a name, an address or a network"),
        ("[tools]\nask = ['write_fle']", "tools.ask: nothing is named 'write_fle' (did you mean w"),
        ("[tools]\nask = ['side-effecting']", "(did you mean side_effecting?)"),
        ("[agents.a]\ntools = ['read_fil']", "agents.a.tools: nothing is named"),
        ("[tools\n", "line 1"),
        ("[tools.files]\nhide = ['*.{txt,md}']", "an entry of its own"),
        ("[tools.files]\nhide = ['secrets ']", "no space"),
        ("[tools.files]\nhide = ['secrets\\*']", "write / between folders"),
        ("[tools.files]\nhide = ['']", "can't be empty"),
        *(
            (f"[tools.shell]\ndeny = [{entry!r}]", "one program or prefix")
            for entry in ("git,curl", "git|curl", "git push;", "Bash(git push)")
        ),
        ("[tools.web]\ndeny_hosts = ['10.0.0.x']", "not a name, an address or a network"),
        ("[tools.web]\nallow_private = ['10.0.0.1/2']", "all of 0.0.0.0/2"),
        ("[tools.web]\nproxy = 'proxy:3128'", "an http:// or https:// URL"),
    ],
)
def test_a_slip_in_the_file_names_the_file_the_key_and_the_nearest_one(ws, text, named):
    (ws / "own.toml").write_text(text)
    with pytest.raises(ConfigError) as caught:
        workspace_tools(ws, config=ws / "own.toml")
    assert named in str(caught.value) and "own.toml" in str(caught.value)


def test_ask_may_name_a_tool_that_is_registered_later_but_not_one_that_never_is(ws):
    tools = workspace_tools(ws, config={"tools": {"ask": ["deploy", "web_fetch"]}})
    tools.register(Tool("deploy_all", "Deploy.", {}, lambda: None))
    with pytest.raises(ConfigError, match=r"'deploy' .did you mean deploy_all"):
        tools.execute("deploy_all")
    tools.register(Tool("deploy", "Deploy.", {}, lambda: None))
    assert tools.check("deploy").verdict == "ask"


def test_a_listed_tool_that_is_off_is_left_out_with_a_warning(ws):
    config = {"agents": {"a": {"tools": ["read_file", "memory_search"]}}}
    with pytest.warns(UserWarning, match="memory_search, which is off"):
        assert names(workspace_tools(ws, config=config, agent="a")) == ["read_file"]


def test_a_function_chooses_each_callers_list(ws):
    config = {"agents": {"reader": {"tools": READ}, "writer": {"tools": ["write_file"]}}}
    roles = {"a": "reader", "b": "writer", "c": "wrtier"}
    tools = workspace_tools(ws, config=config, agent=lambda context: roles[context.user])
    write = "write_file", {"path": "f", "content": ""}
    verdicts = [tools.check(*write, context=CallContext(user)).verdict for user in "abcd"]
    assert verdicts == ["deny", "allow", "deny", "deny"]
    assert "Use these: read_file" in tools.execute(*write, context=CallContext("a")).text


def test_a_fixed_root_does_not_pass_for_the_folder_that_a_caller_names(ws):
    (ws / "a").mkdir()
    tools = workspace_tools(ws)
    assert not tools.execute("list_files", context=CallContext(workspace=ws)).is_error
    refused = tools.execute("list_files", context=CallContext(workspace=ws / "a"))
    assert refused.is_error and "the root is fixed" in refused.text


@pytest.mark.parametrize("name", ["root", "agent"])
def test_an_async_chooser_is_refused_at_set_up(ws, name):
    async def choose(context):
        return "a"

    with pytest.raises(ConfigError, match=f"{name} can't be an async"):
        workspace_tools(**{"root": ws, name: choose})


def test_a_tool_may_pass_its_context_on_to_another_registry(ws, canary):
    def look(context: CallContext):
        return workspace_tools(canary.parent).execute("list_files", context=context).text

    tools = workspace_tools(ws)
    tools.register(Tool("look", "Look.", {}, look))
    assert tools.execute("look").text == canary.name


def test_an_escaped_sign_or_a_zone_is_no_slip(ws):
    table = {"files": {"hide": [r"a\*b"]}, "shell": {"allow": [r"find . -exec ls {} \;"]}}
    tools = workspace_tools(ws, config={"tools": {**table, "web": {"deny_hosts": ["fe80::1%1"]}}})
    assert tools.check("read_file", {"path": "a*b"}).verdict == "deny"
