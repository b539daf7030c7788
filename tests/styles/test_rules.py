"""A style is only another spelling: what holds for a plain tool holds for its twin."""

import asyncio
import sys

import pytest
from langchain.agents import create_agent
from llama_index.core.agent.workflow import FunctionAgent

from examples.scripted import langchain_model, llamaindex_model
from toolkeep import CallContext, Decision, workspace_tools
from toolkeep.langchain import InOrder, to_langchain
from toolkeep.llamaindex import to_llamaindex

EDITOR = "str_replace_based_edit_tool"


def patch(*lines):
    return "apply_patch", {"input": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


def editor(command, **args):
    return EDITOR, {"command": command, "path": "f", **args}


TWINS = [
    ("claude", "shell_exec", ("bash", {"command": "true"})),
    ("claude", "read_file", editor("view")),
    ("claude", "write_file", editor("create", file_text="x")),
    ("claude", "edit_file", editor("str_replace", old_str="a", new_str="b")),
    ("claude", "edit_file", editor("insert", insert_line=0, insert_text="b")),
    ("openai", "write_file", patch("*** Add File: f", "+x")),
    ("openai", "edit_file", patch("*** Update File: f", "-a", "+b")),
    ("openai", "move_file", patch("*** Update File: f", "*** Move to: g")),
    ("openai", "delete_file", patch("*** Delete File: f")),
]
PLAIN = sorted({plain for _, plain, _ in TWINS})
each_twin = pytest.mark.parametrize(("style", "plain", "call"), TWINS)


class Refuses:
    def __init__(self, name):
        self.name = name

    def check(self, tool, call, context):
        return Decision("deny" if tool.name == call.name == self.name else "allow", "mine")


def verdict(ws, style, call, tools=None, agents=None, **options):
    config = {"tools": {"style": style, **(tools or {})}, "agents": agents or {}}
    with workspace_tools(ws, config=config, **options) as registry:
        return registry.check(*call).verdict


@each_twin
def test_ask_and_a_policy_hold_for_just_the_calls_that_stand_for_that_tool(
    full, ws, style, plain, call
):
    for name in (*PLAIN, call[0]):
        holds = name in (plain, call[0])
        assert verdict(ws, style, call, {"ask": [name]}) == ("ask" if holds else "allow")
        assert verdict(ws, style, call, policy=Refuses(name)) == ("deny" if holds else "allow")


@each_twin
@pytest.mark.parametrize("agent", ["a", lambda context: "a"], ids=["named", "chosen"])
def test_an_agents_list_gives_a_twin_only_the_rights_listed(full, ws, style, plain, call, agent):
    others = [name for name in PLAIN if name != plain]
    for names, wanted in (([plain], "allow"), ([call[0]], "allow"), (others, "deny")):
        assert verdict(ws, style, call, agents={"a": {"tools": names}}, agent=agent) == wanted


def test_unregistering_a_plain_tool_takes_that_right_alone(make):
    tools = make(tools={"style": "claude"})
    tools.unregister("write_file")
    assert [tools.check(*call).verdict for _, _, call in TWINS[1:4]] == ["allow", "deny", "allow"]
    tools.unregister(EDITOR)
    assert EDITOR not in tools and "bash" in tools


@pytest.mark.parametrize(
    ("preset", "style", "names"),
    [
        ("coding", "claude", f"{EDITOR} list_files search_files move_file delete_file bash"),
        ("coding", "openai", "read_file list_files search_files apply_patch shell_exec"),
        ("read-only", "claude", f"{EDITOR} list_files search_files"),
        ("read-only", "openai", "read_file list_files search_files"),
    ],
)
def test_a_twin_replaces_its_plain_tools(make, preset, style, names):
    assert [tool.name for tool in make(preset, tools={"style": style})] == names.split()


@each_twin
@pytest.mark.parametrize("preset", ["read-only", "strict"])
def test_a_preset_allows_a_twin_what_it_allows_the_plain_tool(
    full, make, style, plain, call, preset
):
    is_allowed = make(preset, tools={"style": style}).check(*call).verdict == "allow"
    assert is_allowed == (plain in make(preset))


def test_a_view_is_read_only(make, ws):
    (ws / "f").write_text("a")
    events = []
    tools = make(tools={"style": "claude", "ask": ["side_effecting"]}, on_event=events.append)
    assert tools.execute(*editor("view")).text == "     1\ta"
    assert {(event.call.name, event.tier) for event in events} == {(EDITOR, "read_only")}
    assert tools.check(*editor("create", file_text="")).verdict == "ask"


def test_an_edit_is_previewed_as_a_diff(make, ws):
    (ws / "f").write_text("a\n")
    shown = []
    tools = make(
        tools={"style": "claude", "ask": [EDITOR]},
        approve=lambda asked: shown.append(asked.preview),
    )
    for _, _, call in TWINS[2:5]:
        tools.execute(*call)
    assert [text.partition("@@ line 1 @@\n")[2] for text in shown] == ["-a\n+x", "-a\n+b", "+b\n a"]


def turn_of(style):
    if style == "claude":
        inserts = [editor("insert", insert_line=n, insert_text=str(n)) for n in range(8)]
        return [editor("create", file_text=""), *inserts, editor("view")]
    updates = [patch("*** Update File: f", f" {n}", f"+{n + 1}") for n in range(7)]
    return [patch("*** Add File: f", "+0"), *updates, ("read_file", {"path": "f"})]


async def in_langchain(tools, turn):
    agent = create_agent(langchain_model([turn]), to_langchain(tools), middleware=[InOrder()])
    await asyncio.to_thread(agent.invoke, {"messages": ["Go."]})


async def in_llamaindex(tools, turn):
    await FunctionAgent(tools=to_llamaindex(tools), llm=llamaindex_model([turn])).run("Go.")


async def over_mcp(tools, turn):
    pytest.importorskip("mcp_types")
    from mcp import Client

    from toolkeep.mcp import to_mcp

    async with Client(to_mcp(tools)) as client:
        await asyncio.gather(*(client.call_tool(*call) for call in turn))


@pytest.mark.parametrize("style", ["claude", "openai"])
@pytest.mark.parametrize("run", [in_langchain, in_llamaindex, over_mcp])
async def test_a_turn_takes_effect_in_order(make, ws, style, run):
    events = []
    await run(make(tools={"style": style}, on_event=events.append), turn_of(style))
    assert (ws / "f").read_text().split() == list("01234567")
    assert events[-1].text.endswith("     8\t7")


@pytest.mark.slow
def test_a_policy_on_this_side_holds_for_a_remote_twin(ws, tmp_path):
    pytest.importorskip("mcp_types")
    from toolkeep.mcp import remote_tools

    (config := tmp_path / "toolkeep.toml").write_text('[tools]\nstyle = "claude"')
    serve = [sys.executable, "-m", "toolkeep", "serve", "--root", str(ws), "--config", str(config)]
    with remote_tools(serve, policy=Refuses("edit_file")) as tools:
        results = [tools.execute(*call, context=CallContext()) for call in turn_of("claude")[:2]]
    assert [result.text for result in results] == ["wrote 0 bytes to f", "error: mine"]


@pytest.mark.slow
def test_a_remote_twin_with_fewer_rights_is_still_judged_by_its_server(ws, tmp_path):
    pytest.importorskip("mcp_types")
    from toolkeep.mcp import remote_tools

    config, editor = tmp_path / "toolkeep.toml", "str_replace_based_edit_tool"
    config.write_text('[tools]\nstyle = "claude"\nask = ["write_file"]')
    serve = [sys.executable, "-m", "toolkeep", "serve", "--root", str(ws), "--config", str(config)]
    with remote_tools(serve, approve=lambda request: True) as tools:
        some = tools.only(["read_file", "write_file"])
        assert some.check(editor, {"command": "view", "path": "../toolkeep.toml"}).verdict == "deny"
        created = some.execute(editor, {"command": "create", "path": "f", "file_text": "a"})
    assert created.text == "wrote 1 bytes to f"
