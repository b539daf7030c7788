import pytest

from toolkeep import ConfigError, Tool, workspace_tools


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
        tools = workspace_tools(ws, config=config, agent="a")
    assert [tool.name for tool in tools] == ["read_file"]
