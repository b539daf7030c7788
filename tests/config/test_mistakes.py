import pytest

from toolkeep import ConfigError, workspace_tools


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
            (f'[tools]\n{key} = ["a\\u0000"]', "NUL")
            for key in ("files.hide", "shell.readable", "shell.wrapper")
        ),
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


def test_an_escaped_sign_or_a_zone_is_no_slip(ws):
    table = {"files": {"hide": [r"a\*b"]}, "shell": {"allow": [r"find . -exec ls {} \;"]}}
    tools = workspace_tools(ws, config={"tools": {**table, "web": {"deny_hosts": ["fe80::1%1"]}}})
    assert tools.check("read_file", {"path": "a*b"}).verdict == "deny"
