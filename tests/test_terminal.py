import asyncio
import io
import os
import pty
import sys
import threading
import time

import pytest

from toolkeep import Call, CallContext, Tier, Tool
from toolkeep.terminal import LiveView, ask_in_terminal

WRITE = ("write_file", {"path": "f", "content": "x\x1b[2J"})


@pytest.fixture
def asking(make):
    return make(tools={"ask": ["write_file"]}, approve=ask_in_terminal)


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("Y\n", "wrote"),
        ("yes\r\n", "wrote"),
        ("\n", "did not approve"),
        ("", "did not approve"),
        ("yesterday's file\n", "They said: yesterday's file"),
    ],
)
def test_only_a_yes_runs_the_call(asking, ws, monkeypatch, capsys, typed, text):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert text in asking.execute(*WRITE).text
    assert (ws / "f").exists() == (text == "wrote")
    assert "  | +x\\x1b[2J\n" in capsys.readouterr().err


async def test_a_real_terminal_forgets_early_keys_and_a_cancelled_question(asking, ws, monkeypatch):
    async def question(number):
        task = asyncio.create_task(asking.aexecute(*WRITE))
        while screen.getvalue().count("Run it?") < number:
            await asyncio.sleep(0.01)
        return task

    keyboard, device = pty.openpty()
    screen = io.StringIO()
    with open(device) as stdin, open(keyboard, "w"):
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stderr", screen)
        os.write(keyboard, b"y\n")
        first = await question(1)
        await asyncio.sleep(0.2)
        assert first.cancel() and not (ws / "f").exists()
        second = await question(2)
        os.write(keyboard, b"y\n")
        assert not (await second).is_error and "(cancelled)" in screen.getvalue()


def test_the_view_draws_calls_that_overlap_side_by_side(make, ws):
    (ws / "\x1b\n").mkdir()
    (ws / "\x1b\n/.env").write_text("KEY=1\n")
    screen, both = io.StringIO(), threading.Barrier(2, timeout=20)
    tools = make(on_event=LiveView(screen))
    tools.register(Tool("meet", "Meet.", {}, both.wait, tier=Tier.READ_ONLY))
    tools.execute_batch([Call("meet"), Call("meet"), WRITE, ("read_file", {"path": "\x1b\n/.env"})])
    rows = [line[9:].split(maxsplit=0)[0] for line in screen.getvalue().splitlines()]
    assert rows[:2] == ["┬     meet ", "│ ┬   meet "]
    assert rows[4] == "┬     write_file f" and rows[5].startswith("┴     write_file done in ")
    assert rows[6].startswith("x     read_file did not run: \\x1b") and len(rows) == 7


def test_the_view_shows_progress_and_fits_an_ascii_stream(make):
    def work(context: CallContext):
        time.sleep(1.05)
        context.progress("one\ncafé\n")

    screen = io.TextIOWrapper(io.BytesIO(), "ascii")
    tools = make(on_event=LiveView(screen))
    tools.register(Tool("work", "Work.", {}, work))
    tools.execute("work")
    assert b"s +     caf\\xe9\n" in screen.buffer.getvalue()
