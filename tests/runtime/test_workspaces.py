import pytest

from toolkeep import CallContext, ConfigError, Tool, workspace_tools


@pytest.mark.parametrize("root", ["/", "", "/no/such/folder", None])
def test_the_workspace_must_be_a_folder(root):
    with pytest.raises(ConfigError):
        workspace_tools(root)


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
