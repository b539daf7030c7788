import threading
import time

import pytest

from toolkeep import CallContext, Tool

LINES = "".join(f"line {number}\r\n" for number in range(1, 21))


@pytest.fixture
def shown(make, ws):
    def shown(name, /, **args):
        asked = []
        make(tools={"ask": [name]}, approve=asked.append).execute(name, args)
        return asked[0].preview.split("\n")

    (ws / "f").write_bytes(LINES.encode("utf-16"))
    return shown


def test_a_write_and_an_edit_are_shown_as_a_diff_against_the_file(shown):
    diff = ["@@ line 7 @@", " line 7", " line 8", " line 9", "-line 10", "+ten"]
    diff += [" line 11", " line 12", " line 13"]
    content = LINES.replace("line 10", "ten").replace("\r", "")
    assert shown("write_file", path="f", content=content)[1:] == diff
    assert shown("edit_file", path="f", old_string="line 10", new_string="ten")[1:] == diff


def test_new_files_appends_and_what_cannot_be_compared_show_all_their_text(shown, ws):
    assert shown("write_file", path="a/new", content="x\ny\n")[1:] == [
        "@@ a new file @@",
        "+x",
        "+y",
    ]
    assert shown("write_file", path="f", content="x", append=True)[2:] == ["+x"]
    assert shown("edit_file", path="f", old_string="no", new_string="yes")[2:] == ["-no", "+yes"]
    (ws / "f").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1")
    head, why, line = shown("write_file", path="f", content="x")
    assert 'path="f"' in head and "image/png" in why and line == "+x"
    assert not (ws / "a").exists()


def test_a_large_rewrite_is_shown_whole(shown, ws):
    (ws / "f").write_text("".join(f"{n % 97}\n" for n in range(50_000)))
    lines = shown("write_file", path="f", content="".join(f"a{n % 89}\n" for n in range(50_000)))
    assert len(lines) == 100_002


def test_nothing_in_a_command_can_drive_the_terminal_or_hide(shown):
    lines = shown("shell_exec", command="echo '\x1b[2K\r\u202e\u2028\U000e0041é'\nls")
    assert lines[1:] == ["command:", r"  echo '\x1b[2K\r\u202e\u2028\U000e0041é'", "  ls"]


def test_an_approval_does_not_hold_once_the_file_has_changed(make, ws):
    def approve(request):
        (ws / "f").write_text("someone's work")
        return True

    tools = make(tools={"ask": ["write_file"]}, approve=approve)
    result = tools.execute("write_file", {"path": "f", "content": "x"})
    assert "changed while" in result.text and (ws / "f").read_text() == "someone's work"


def test_waiting_is_outside_the_deadline_and_the_approver_cannot_change_the_call(make, execute):
    def approve(request):
        request.call.args["words"].append("more")
        time.sleep(0.7)
        return True

    tools = make(tools={"ask": ["t"]}, approve=approve)
    schema = {"properties": {"words": {"type": "array"}}}
    tools.register(Tool("t", "Test.", schema, lambda words: words, timeout=0.5))
    assert execute(tools, "t", {"words": ["a"]}).text == '["a"]'


def test_a_cancellation_that_is_cleared_again_does_not_turn_a_no_into_a_yes(make, ws):
    class ClearedAtOnce(threading.Event):
        def is_set(self):
            was_set = super().is_set()
            self.clear()
            return was_set

    context = CallContext(cancellation=ClearedAtOnce())
    tools = make(tools={"ask": ["write_file"]}, approve=lambda _: context.cancellation.set())
    result = tools.execute("write_file", {"path": "f", "content": "x"}, context=context)
    assert "cancelled" in result.text and not (ws / "f").exists()
