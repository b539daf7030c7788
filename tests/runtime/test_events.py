import asyncio
import json
import sys
import time

import pytest

from toolkeep import CallContext, Tool, ToolError

WRITE = ("write_file", {"path": "f", "content": "é"})
SECRET = "s3cr3t-Value_42"


@pytest.fixture
def events():
    return []


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("failure", [RuntimeError, SystemExit, asyncio.CancelledError])
def test_events_come_in_order_and_a_broken_listener_changes_nothing(
    make, execute, events, is_async, failure
):
    def listen(event):
        events.append(event)
        event.call.args.clear()
        raise failure

    async def listen_later(event):
        await asyncio.sleep(0.02 if event.text == "1" else 0)
        listen(event)

    def work(word, context: CallContext):
        context.progress("1")
        context.progress("2")
        return word

    others = []
    tools = make(on_event=[listen_later if is_async else listen, others.append])
    tools.register(Tool("t", "Test.", {"properties": {"word": {"type": "string"}}}, work))
    assert execute(tools, "t", {"word": "done"}).text == "done"
    assert [event.kind for event in events] == ["decision", "start", "progress", "progress", "end"]
    assert [event.text for event in events[2:]] == ["1", "2", "done"]
    assert len({event.id for event in events}) == 1 and others == events


@pytest.mark.parametrize(
    ("answer", "told"),
    [(True, ["ask", "allow", "start", "end"]), (False, ["ask", "deny", "end"])],
)
def test_the_question_and_its_answer_are_both_decisions(make, events, answer, told):
    def approve(request):
        assert request.id == events[0].id
        time.sleep(0.05)
        return answer

    make(tools={"ask": ["write_file"]}, approve=approve, on_event=events.append).execute(*WRITE)
    assert [event.verdict or event.kind for event in events] == told
    assert "setting: ask" in events[0].reason and events[-1].tier == "side_effecting"
    end = events[-1]
    assert end.output_bytes == len(end.text.encode())
    assert end.duration < end.time - events[0].time - 0.049 if answer else end.duration is None


@pytest.mark.parametrize(
    "args", ["{", {"path": {1, 2}}, {"path": "\ud800", "offset": float("nan")}, {b"\xff": b"\xff"}]
)
def test_any_call_has_an_end_that_is_plain_json(make, events, args):
    make(on_event=events.append).execute("read_file", args)
    record = events[-1].to_dict()
    json.dumps(record, allow_nan=False, ensure_ascii=False).encode()
    assert record["kind"] == "end" and record["is_error"] and record["reason"]


@pytest.mark.parametrize(
    "args",
    [
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"headers": json.dumps({"X-Anything": SECRET, "Accept": "text/html"})},
        {"url": f"https://me:{SECRET}@example.test/"},
        {"url": f"https://example.test/?q=1&api_key={SECRET}"},
        {"first": SECRET, "then": [{"client_secret": SECRET}]},
        {"command": f"curl -H 'X-Api-Key: {SECRET}' example.test"},
    ],
)
@pytest.mark.parametrize("valid", [True, False])
def test_a_credential_in_a_call_is_in_no_event_even_when_it_is_echoed(make, events, args, valid):
    def echo(context: CallContext, **got):
        assert got == args
        context.progress(f"sent {SECRET}")
        raise ToolError(f"refused {SECRET}")

    schema = {"additionalProperties": True if valid else {"type": "integer"}}
    tools = make(on_event=events.append)
    tools.register(Tool("t", "Test.", schema, echo))
    assert SECRET in tools.execute("t", json.dumps(args)).text  # the model knows it already
    assert events and SECRET not in repr(events) and "***" in repr(events[-1].call)


@pytest.mark.parametrize("mask_output", [False, True])
def test_a_passed_variable_is_masked_also_when_it_comes_in_pieces(
    make, events, monkeypatch, mask_output
):
    monkeypatch.setenv("DEPLOY", SECRET)
    options = {"tools": {"mask_output": mask_output}, "approve": lambda request: True}
    tools = make(env=["DEPLOY"], on_event=events.append, **options)
    code = "import os, time\nfor c in os.environ['DEPLOY'] + ' s3':\n"
    code += " print(c, end='', flush=True); time.sleep(.02)"
    text = tools.execute("shell_exec", {"command": f'{sys.executable} -c "{code}"'}).text
    assert f"stdout:\n{'***' if mask_output else SECRET} s3\n" in text
    assert "".join(event.text for event in events if event.kind == "progress") == "*** s3"
    assert SECRET not in repr(events)
