"""`to_mcp`, as the official client sees it, in both generations of the protocol."""

import asyncio
import base64
import sys

import pytest

from toolkeep import CallContext, Image, Tier, Tool, workspace_tools

pytest.importorskip("mcp_types")

from mcp import Client, StdioServerParameters, types

from toolkeep.mcp import _elicitation, to_mcp

ASK = {"ask": ["write_file"]}
YES = types.ElicitResult(action="accept", content={"approve": True})


@pytest.fixture(params=["legacy", "auto"])
def connect(request):
    return lambda registry, **options: Client(to_mcp(registry), mode=request.param, **options)


def append(text):
    return "write_file", {"path": "f", "content": text, "append": True}


async def test_tiers_are_annotations_and_the_rules_are_the_instructions(tools, connect):
    async with connect(tools) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert client.instructions == tools.guidance()
    assert [tool.input_schema for tool in listed.values()] == [tool.schema for tool in tools]
    hints = {name: tool.annotations for name, tool in listed.items()}
    assert hints["read_file"].read_only_hint and not hints["read_file"].destructive_hint
    assert hints["edit_file"].destructive_hint and not hints["edit_file"].open_world_hint
    assert hints["shell_exec"].open_world_hint and not hints["shell_exec"].read_only_hint


async def test_errors_images_and_progress_reach_the_client(tools, connect):
    def draw(context: CallContext):
        context.progress("one")
        context.progress("two")
        return Image(b"pixels", "image/png")

    async def hear(progress, total, message):
        heard.append(message)

    heard = []
    tools.register(Tool("draw", "Draw.", {}, draw))
    async with connect(tools) as client:
        refused = await client.call_tool("read_file", {"path": "../x"})
        unknown = await client.call_tool("nothing")
        _, picture = (await client.call_tool("draw", progress_callback=hear)).content
    assert refused.is_error and "leads outside" in refused.content[0].text and unknown.is_error
    assert (base64.b64decode(picture.data), picture.mime_type) == (b"pixels", "image/png")
    assert heard == ["one", "two"]


async def test_a_silent_call_sends_progress_while_it_lasts(tools, connect, monkeypatch):
    async def hear(progress, total, message):
        beats.append(progress)
        if len(beats) == 3:
            enough.set()

    monkeypatch.setattr("toolkeep.mcp._server._HEARTBEAT_SECONDS", 0.01)
    beats, enough = [], asyncio.Event()
    tools.register(Tool("wait", "Wait.", {}, enough.wait, timeout=20))
    async with connect(tools) as client:
        assert not (await client.call_tool("wait", progress_callback=hear)).is_error
    assert beats[:3] == [1, 2, 3]


async def test_calls_take_effect_in_the_order_of_arrival_and_reads_run_together(tools, ws, connect):
    barrier = asyncio.Barrier(3)
    tools.register(Tool("meet", "Meet.", {}, barrier.wait, tier=Tier.READ_ONLY, timeout=20))
    letters = "abcdefghijklmnopqrst"
    async with connect(tools) as client:
        calls = [*map(append, letters), *[("meet", {})] * 3]
        results = await asyncio.gather(*(client.call_tool(*call) for call in calls))
    assert (ws / "f").read_text() == letters and not any(each.is_error for each in results)


async def test_a_cancelled_call_is_stopped_and_the_next_runs(tools, connect):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    tools.register(Tool("wait", "Wait.", {}, wait))
    async with connect(tools) as client:
        call = asyncio.create_task(client.call_tool("wait"))
        await started.wait()
        call.cancel()
        await stopped.wait()
        assert not (await client.call_tool(*append("a"))).is_error


async def test_the_clients_user_is_asked_and_order_holds_meanwhile(make, ws, connect):
    async def answer(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="decline") if "+b" in params.message else YES

    asked = []
    async with connect(make(tools=ASK), elicitation_callback=answer) as client:
        calls = [*map(append, "abc"), ("read_file", {"path": "f"})]
        results = await asyncio.gather(*(client.call_tool(*call) for call in calls))
    assert [message[-2:] for message in asked] == ["+a", "+b", "+c"]
    assert "did not approve" in results[1].content[0].text
    assert results[3].content[0].text == "     1\tac"


async def test_without_elicitation_a_question_is_a_refusal(make, ws, connect):
    async with connect(make(tools=ASK)) as client:
        result = await client.call_tool(*append("a"))
    assert "no approver" in result.content[0].text and not (ws / "f").exists()


async def test_the_registrys_own_approver_is_not_passed_over(make, ws, connect):
    async def accept(context, params):
        return YES

    tools = make(tools=ASK, approve=lambda request: False)
    async with connect(tools, elicitation_callback=accept) as client:
        assert (await client.call_tool(*append("a"))).is_error
    assert not (ws / "f").exists()


async def test_an_answer_counts_once_for_its_own_call_and_silence_holds_nothing_up(
    make, ws, monkeypatch
):
    async def unused(context, params):
        raise AssertionError

    async def send(call, question=None):
        yes = question and {"approval": YES}
        state = question and question.request_state
        return await client.session.call_tool(
            *call, input_responses=yes, request_state=state, allow_input_required=True
        )

    monkeypatch.setattr(_elicitation, "_TOGETHER", 0)
    async with Client(to_mcp(make(tools=ASK)), elicitation_callback=unused) as client:
        question = await send(append("a"))
        assert "another call" in (await send(append("x"), question)).content[0].text
        assert not (await send(append("a"), question)).is_error
        assert "lapsed" in (await send(append("a"), question)).content[0].text
        unanswered = await send(append("b"))
        assert not (await send(("list_files", {}))).is_error
        assert "lapsed" in (await send(append("b"), unanswered)).content[0].text
    assert (ws / "f").read_text() == "a"


async def test_a_client_of_the_public_server_cannot_name_its_user(tools):
    async with Client(to_mcp(tools), mode="legacy") as client:
        request = types.Request(method="toolkeep/describe", params=None)
        with pytest.raises(Exception, match=r"(?i)method not found"):
            await client.session.send_request(request, types.Result)


@pytest.mark.slow
async def test_the_official_client_runs_every_tool_of_toolkeep_serve(ws, tmp_path, full):
    config = tmp_path / "toolkeep.toml"
    config.write_text(
        'preset = "developer"\n[tools.memory]\npath = "memory.db"\n[tools.undo]\npath = "undo"\n'
        '[tools.web]\nallow_private = ["127.0.0.1"]\n'
    )

    async def page(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nhi")
        writer.close()

    async def run(name, **arguments):
        result = await client.call_tool(name, arguments)
        assert not result.is_error, result.content[0].text
        used.add(name)
        return result.content[0].text

    arguments = ["-m", "toolkeep", "serve", "--root", str(ws), "--config", str(config)]
    server, used = StdioServerParameters(command=sys.executable, args=arguments), set()
    async with Client(server) as client, await asyncio.start_server(page, "127.0.0.1") as site:
        await run("write_file", path="a", content="one\n")
        await run("edit_file", path="a", old_string="one", new_string="two")
        await run("move_file", source="a", destination="b")
        assert "two" in await run("read_file", path="b") and await run("list_files") == "b"
        assert "b:1" in await run("search_files", pattern="two")
        await run("delete_file", path="b")
        await run("undo")
        started = await run("shell_exec", command="cat b; sleep 600", background=True)
        job = started.partition("job_id: ")[2].split()[0]
        await run("job_output", job_id=job)
        await run("job_input", job_id=job, text="\n")
        await run("job_stop", job_id=job)
        port = site.sockets[0].getsockname()[1]
        assert "hi" in await run("web_fetch", url=f"http://127.0.0.1:{port}/")
        await run("memory_save", content="The port is 9090")
        assert "9090" in await run("memory_search", query="port")
        await run("update_working_memory", content="Note")
        with workspace_tools(ws, config=config) as local:
            assert "9090" in local.execute("memory_search", {"query": "port"}).text
        await client.call_tool("memory_forget", {"id": "none"})
        offered = {tool.name for tool in (await client.list_tools()).tools}
    assert offered == used | {"memory_forget"} and (ws / "b").read_text() == "two\n"
