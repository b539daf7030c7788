from toolkeep import CallContext, workspace_tools


def test_a_function_chooses_each_callers_list(ws):
    config = {"agents": {"reader": {"tools": ["read_file"]}, "writer": {"tools": ["write_file"]}}}
    roles = {"a": "reader", "b": "writer", "c": "wrtier"}
    tools = workspace_tools(ws, config=config, agent=lambda context: roles[context.user])
    write = "write_file", {"path": "f", "content": ""}
    verdicts = [tools.check(*write, context=CallContext(user)).verdict for user in "abcd"]
    assert verdicts == ["deny", "allow", "deny", "deny"]
    assert "Use these: read_file" in tools.execute(*write, context=CallContext("a")).text
