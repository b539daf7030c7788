"""In `developer` the file tools reach the commands' /tmp and saved output, and nothing by them."""

import re

import pytest

from toolkeep import CallContext


@pytest.fixture
def tools(make, full):
    return make("developer")


def test_commands_and_file_tools_share_one_tmp(ws, call):
    call("shell_exec", command="mkdir /tmp/d && echo one > /tmp/d/fix.patch")
    assert call("read_file", path="/tmp/d/fix.patch") == "     1\tone"
    call("edit_file", path="/tmp/d/fix.patch", old_string="one", new_string="two")
    assert call("search_files", pattern="two", path="/tmp/d") == "/tmp/d/fix.patch:1:two"
    assert call("list_files", path="/tmp/d") == "/tmp/d/fix.patch"
    call("write_file", path="$TMPDIR/m.txt", content="three")
    assert "two\nthree" in call("shell_exec", command="cat /tmp/d/fix.patch $TMPDIR/m.txt")
    assert not list(ws.iterdir())


def test_saved_output_is_read_and_searched_but_not_changed(call, refused):
    path = re.findall(r"/\S+\.\w+", call("shell_exec", command="seq 30000"))[-1]
    assert call("read_file", path=path, offset=15000, limit=1).startswith(" 15000\t15000\n")
    assert call("search_files", pattern="^15000$", path=path) == f"{path}:15000:15000"
    assert "can't be changed" in refused("write_file", path=path, content="")


def test_a_link_there_leads_nowhere_else(ws, tools, call, refused, canary):
    (ws / ".env").write_text("CANARY")
    links = {"out": canary, "up": "..", "root": "/", "secret": ws / ".env"}
    call("shell_exec", command=";".join(f"ln -s {to} /tmp/{name}" for name, to in links.items()))
    for path in ("out", "up", "up/output", f"root{canary}", "secret", "../etc/passwd"):
        assert "CANARY" not in tools.execute("read_file", {"path": f"/tmp/{path}"}).text
        tools.execute("write_file", {"path": f"/tmp/{path}", "content": "x"})
    assert "leads outside /tmp/" in refused("list_files", path="/tmp/up")
    assert "CANARY" not in call("search_files", pattern=".", path="/tmp")
    assert canary.read_text() == "CANARY\n" and (ws / ".env").read_text() == "CANARY"


def test_a_path_beside_the_workspace_is_not_taken_for_one_in_tmp(refused, canary):
    assert "outside the workspace" in refused("write_file", path=str(canary), content="x")


def test_another_conversation_has_another_tmp(tools, call):
    call("write_file", path="/tmp/mine", content="x")
    theirs = tools.execute("read_file", {"path": "/tmp/mine"}, context=CallContext(session="b"))
    assert "does not exist" in theirs.text


def test_older_presets_reach_no_tmp(make):
    assert make("coding").check("read_file", {"path": "/tmp/fix.patch"}).verdict == "deny"
