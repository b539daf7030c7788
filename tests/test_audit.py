import asyncio
import fcntl
import json
import subprocess
import sys

import pytest

from tests.waiting import wait_until
from toolkeep import CallContext, ConfigError, workspace_tools
from toolkeep._runtime import events
from toolkeep.audit import AuditLog


def records(path):
    return [json.loads(line) for line in path.read_text("ascii").splitlines()]


def test_it_says_who_did_what_and_why_but_holds_no_output(ws, tmp_path):
    log = tmp_path / "logs/audit.jsonl"
    (ws / "f").write_text("the content")
    (ws / ".env").write_text("KEY=1\n")
    tools = workspace_tools(ws, on_event=AuditLog(log))
    for args in ({"path": "f"}, {"path": ".env"}, {"pth": "f"}):
        tools.execute("read_file", args, context=CallContext("u1", "s1"))
    allowed, start, end, denied, _, invalid = records(log)
    assert (allowed["user"], allowed["session"], allowed["args"]["path"]) == ("u1", "s1", "f")
    assert start["id"] == end["id"] == allowed["id"] != denied["id"]
    assert end["output_bytes"] == 18 and end["duration"] > 0 and end["tier"] == "read_only"
    assert denied["verdict"] == "deny" and "hidden" in denied["reason"]
    assert invalid["args"] == {"pth": "f"} and invalid["is_error"]
    assert "the content" not in log.read_text() and log.stat().st_mode & 0o777 == 0o600


def test_a_models_text_cannot_forge_a_line(ws, tmp_path):
    log, text = tmp_path / "audit", '\n{"kind": "end"}\r\u2028\x1b[2J\x9b\x7f'
    workspace_tools(ws, on_event=AuditLog(log)).execute(text, {text: text})
    (record,) = records(log)
    assert record["tool"] == text and log.read_text().removesuffix("\n").isprintable()


@pytest.mark.slow
def test_processes_that_share_it_lose_and_mix_no_line(ws, tmp_path):
    log = tmp_path / "audit"
    code = f"""if True:
        import toolkeep, toolkeep.audit
        log = toolkeep.audit.AuditLog({str(log)!r})
        tools = toolkeep.workspace_tools({str(ws)!r}, preset="read-only", on_event=log)
        tools.execute_batch([("nothing", {{"text": "x" * 100_000}})] * 100)
    """
    writers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len({record["id"] for record in records(log)}) == 400


def test_it_goes_on_after_a_cut_line_a_rotation_and_a_failure(ws, tmp_path):
    log = tmp_path / "audit"
    log.write_text('{"cut')
    tools = workspace_tools(ws, on_event=AuditLog(log))
    tools.execute("nothing", {"text": "x" * 200_000})
    assert "200000 characters, sha256" in json.loads(log.read_text().split("\n")[1])["args"]["text"]
    log.unlink()
    log.mkdir()
    assert not tools.execute("list_files").is_error
    with pytest.raises(ConfigError, match="can't write the audit log"):
        AuditLog(log)
    log.rmdir()
    tools.execute("nothing")
    assert len(records(log)) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_while_another_process_holds_its_lock_calls_go_on_and_no_line_is_lost(
    ws, tmp_path, is_async, monkeypatch
):
    monkeypatch.setattr(events, "LISTENER_TIMEOUT", 0.01)
    log = tmp_path / "audit"
    tools, calls = workspace_tools(ws, on_event=AuditLog(log)), [("list_files", {})] * 3
    with log.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        if is_async:
            results = asyncio.run(tools.aexecute_batch(calls, stop_on_error=True))
        else:
            results = tools.execute_batch(calls, stop_on_error=True)
        assert not any(result.is_error for result in results) and not log.read_text()
    wait_until(lambda: log.read_text().count("\n") == 9)
    assert [record["kind"] for record in records(log)] == ["decision", "start", "end"] * 3


def test_in_the_workspace_it_is_out_of_the_agents_reach(full, ws):
    log = AuditLog(ws / "audit.jsonl")
    tools = workspace_tools(ws, preset="coding", on_event=lambda event: log(event))
    assert "hidden" in tools.execute("delete_file", {"path": "audit.jsonl"}).text
    command = "cat audit.jsonl; echo forged >> audit.jsonl; rm audit.jsonl; mv audit.jsonl b"
    assert "decision" not in tools.execute("shell_exec", {"command": command}).text
    assert len(records(ws / "audit.jsonl")) == 5
