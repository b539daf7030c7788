"""What a command prints, as the model gets it."""

import re
import tracemalloc

import pytest

from tests.sandbox.agent import Agent
from toolkeep import CallContext
from toolkeep._shell import saved


@pytest.fixture
def agent(make):
    return Agent(make(approve=lambda request: True))


@pytest.fixture
def saving(make):
    settings = {"save_output": True, "max_output_bytes": 2000}
    return Agent(make(tools=settings, approve=lambda request: True))


def saved_path(text, stream="stdout"):
    return re.search(rf"{stream}: (/\S+) \(you can read", text)[1]


@pytest.mark.parametrize(
    ("data", "text", "note"),
    [
        (b"\x1b[1;31mred\x1b[0m \x1b]8;;x\x1b\\link\x1b(B", "red link", ""),
        ("é\n".encode() + b"caf\xe9", "é\ncaf\\xe9", ""),
        ("hi é\n".encode("utf-16"), "hi é\n", ""),
        ("Привет, это обычный текст.".encode("cp1251"), "Привет, это обычный текст.", "a guess"),
        (b"a\0b\0", "a\\0b\\0", ""),
        (b"a\r\nb\r\n", "a\r\nb\r\n", ""),
        (b"".join(b"got %d/3000\r" % n for n in range(3001)), "got 3000/3000", "redrawn"),
        (b"first\n\r1%\r\x1b[K100%\r\nlast\n", "first\n100%\r\nlast\n", "redrawn"),
    ],
    ids=["colour", "mixed", "utf-16", "cp1251", "nul", "crlf", "frames", "bar"],
)
def test_output_becomes_plain_text(agent, ws, data, text, note):
    (ws / "f").write_bytes(data)
    shown, _, notes = agent.run("cat f").partition("\nstderr:\n")
    assert shown == f"exit_code: 0\nstdout:\n{text}"
    assert note in notes and bool(note) == bool(notes)


@pytest.mark.slow
def test_long_output_keeps_its_head_and_tail_in_flat_memory(agent):
    agent.run("true")
    tracemalloc.start()
    text = agent.run("echo first; yes | head -c 100M; echo 3 passed; seq 99999 >&2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("exit_code: 0\nstdout:\nfirst\ny\n") and "\n99999\n[" in text
    assert "y\n3 passed\n\nstderr:\n1\n" in text and text.count("bytes left out") == 2
    assert len(text) <= 128 * 1024 and peak < 20_000_000


@pytest.mark.parametrize("lines", [700, 50_000], ids=["in memory", "spilled"])
def test_output_that_is_cut_is_kept_whole(level, saving, lines):
    text = saving.run(f"seq {lines}; seq -f 'e%g' {lines} >&2")
    assert len(text) <= 2000 and "\n350\n" not in text
    path, errors = saved_path(text), saved_path(text, "stderr")
    assert "350" in saving.call("read_file", path=path, offset=350, limit=1)
    assert "e350" in saving.call("search_files", pattern="^e350$", path=errors)
    assert saving.run(f"seq {lines} | cmp - {path}").startswith("exit_code: 0")
    assert not saving.run(f"echo > {path}").startswith("exit_code: 0")
    stranger = Agent(saving.tools, CallContext(user="other"))
    assert stranger.call("read_file", path=path).startswith("error: ")


def test_output_that_fits_is_not_saved(saving):
    assert saving.run("seq 3") == "exit_code: 0\nstdout:\n1\n2\n3\n\nstderr:\n"


def test_saved_output_is_bounded_and_the_oldest_goes_first(saving, monkeypatch):
    monkeypatch.setattr(saved, "MAX_FILE_BYTES", 10_000)
    monkeypatch.setattr(saved, "MAX_FOLDER_BYTES", 20_000)
    texts = [saving.run("seq 9999") for _ in range(3)]
    assert all("only the first 10000 bytes of stdout" in text for text in texts)
    reads = [saving.call("read_file", path=saved_path(text), limit=1) for text in texts]
    assert [read.startswith("error: ") for read in reads] == [True, False, False]
