"""No path, however it is spelled or linked, leaves the workspace or reaches a hidden file."""

import os
import random
import threading
import unicodedata

import pytest

from toolkeep import ReadPath, WritePath, tool, workspace_tools


def snapshot(folder):
    return {p: (p.is_file() and p.read_bytes(), p.lstat().st_mtime_ns) for p in folder.rglob("*")}


def test_paths_inside_work_however_they_are_spelled(ws, call):
    (ws / "d").mkdir()
    (ws / "d/f").write_text("x")
    (ws / "relative").symlink_to("d")
    (ws / "absolute").symlink_to(ws / "d/f")
    (ws.parent / "alias").symlink_to(ws)
    spellings = ["./d//f", "d/../d/f", "../ws/d/f", "relative/f", "relative/../d/f", "absolute"]
    for path in [*spellings, f"{ws}/d/f", f"{ws}/../ws/d/f", f"{ws.parent}/alias/d/f"]:
        assert call("read_file", path=path) == "     1\tx"
    assert call("list_files", path=str(ws)) == "absolute\nd/\nrelative/"


@pytest.mark.parametrize("name", ["[...slug].tsx", "a..b", "..a", "a b", "-", "~x", "a\\b", "é"])
def test_odd_names_are_ordinary(ws, call, name):
    (ws / name).write_text("x")
    assert call("read_file", path=name) == "     1\tx"


def test_a_decomposed_name_is_found_when_asked_for_composed(ws, call):
    stored = ws / unicodedata.normalize("NFD", "été/café")
    stored.parent.mkdir()
    stored.write_text("x")
    call("write_file", path="été/café", content="y", append=True)
    assert stored.read_text() == "xy"


def test_paths_outside_are_refused_by_the_policy_too(ws, tools, refused, canary):
    (ws / "out").symlink_to(canary.parent)
    (ws / "dangling").symlink_to(canary.parent / "new")
    for path in [str(canary), "../ws-other/canary.txt", "out/canary.txt", "dangling", "~/x", "/"]:
        assert "outside the workspace" in refused("write_file", path=path, content="")
        assert tools.check("read_file", {"path": path}).verdict == "deny"


@pytest.mark.parametrize(
    "path", ["a\0b", "\ud800", "x" * 300, "x/" * 3000, "loop", "file/x"], ids=len
)
def test_impossible_paths_get_a_plain_error(ws, refused, path):
    (ws / "loop").symlink_to("loop")
    (ws / "file").touch()
    assert "failed:" not in refused("write_file", path=path, content="")


@pytest.mark.parametrize(
    "path", [".env", "sub/.ENV.local", "link", ".ssh/config", "keys/config", "k.pem", "conf/a/b"]
)
def test_hidden_paths_are_neither_read_nor_written(ws, make, path):
    (ws / "link").symlink_to(".env")
    (ws / "keys").symlink_to(".ssh")
    for name in (".env", "sub/.ENV.local", ".ssh/config", "k.pem"):
        (ws / name).parent.mkdir(exist_ok=True)
        (ws / name).write_text("CANARY")
    tools = make(files={"hide": ["conf/a"]})
    assert "hidden" in tools.execute("read_file", {"path": path}).text
    assert "hidden" in tools.execute("write_file", {"path": path, "content": ""}).text
    assert not tools.execute("write_file", {"path": ".env.example", "content": ""}).is_error


@pytest.mark.parametrize("path", [".git/config", "sub/.git", "git/config", "docs/a.md"])
def test_protected_paths_are_read_but_not_written(ws, make, path):
    for name in (".git/config", "sub/.git", "docs/a.md"):
        (ws / name).parent.mkdir()
        (ws / name).write_text("x")
    (ws / "git").symlink_to(".git")
    tools = make(files={"protect": [str(ws / "docs")]})
    assert not tools.execute("read_file", {"path": path}).is_error
    assert "protected" in tools.execute("write_file", {"path": path, "content": ""}).text


def test_the_hosts_own_venv_is_protected(ws, monkeypatch):
    (ws / ".venv").mkdir()
    monkeypatch.setattr("sys.prefix", str(ws / ".venv"))
    result = workspace_tools(ws).execute("write_file", {"path": ".venv/x.pth", "content": ""})
    assert "protected" in result.text


def test_a_check_that_has_gone_stale_does_not_matter(ws, make, canary):
    def swap(request):
        (ws / "f").symlink_to(canary)
        return True

    tools = make(tools={"ask": ["write_file"]}, approve=swap)
    assert tools.execute("write_file", {"path": "f", "content": "x"}).is_error
    assert canary.read_text() == "CANARY\n"


@pytest.mark.slow
def test_containment_holds_while_a_folder_is_swapped_for_a_link(ws, tools, canary):
    (ws / "real").mkdir()
    (ws / "real/canary.txt").write_text("inside")
    (ws / "link").symlink_to(canary.parent)
    before, done = snapshot(canary.parent), threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                os.rename(ws / name, ws / "d")
                os.rename(ws / "d", ws / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    edit = {"path": "d/canary.txt", "old_string": "CANARY", "new_string": "x"}
    calls = [
        ("read_file", {"path": "d/canary.txt"}),
        ("search_files", {"pattern": "."}),
        ("edit_file", edit),
    ]
    texts = []
    while len(texts) < 600 or not all(
        any(outcome in text for text in texts) for outcome in ("outside the workspace", "inside")
    ):
        texts += [result.text for result in tools.execute_batch(calls * 50)]
    done.set()
    swapper.join()
    assert not any("CANARY" in text for text in texts)
    assert snapshot(canary.parent) == before


@pytest.mark.parametrize("seed", range(10))
def test_no_path_touches_a_canary(ws, tools, canary, seed):
    rng = random.Random(seed)
    parts = [
        "..",
        "..",
        ".",
        "",
        "d",
        "l0",
        "l1",
        "l2",
        "ws",
        "ws-other",
        "canary.txt",
        ".env",
        "n",
    ]

    def path():
        start = rng.choice(["", "", "", f"{ws}/", f"{ws.parent}/"])
        return start + "/".join(rng.choices(parts, k=rng.randint(1, 4))).lstrip("/")

    (ws / "d").mkdir()
    (ws / "d/.env").write_text("CANARY")
    os.link(canary, ws / "hard")
    for folder in (ws, ws / "d"):
        for n in range(3):
            (folder / f"l{n}").symlink_to(rng.choice([path() or ".", canary, canary.parent]))
    tools.execute("list_files")  # the folders stay watched, for the next registry
    before, descriptors = snapshot(canary.parent), len(os.listdir("/dev/fd"))
    tools.execute("write_file", {"path": "hard", "content": "x", "append": rng.random() < 0.5})
    tools.execute("delete_file", {"path": "hard"})
    for _ in range(150):
        name, args = rng.choice(
            [
                ("read_file", {"path": path()}),
                ("list_files", {"path": path(), "recursive": True}),
                ("search_files", {"path": path(), "pattern": "."}),
                ("write_file", {"path": path(), "content": "x", "append": rng.random() < 0.5}),
                ("edit_file", {"path": path(), "old_string": "A", "new_string": "x"}),
                ("move_file", {"source": path(), "destination": path()}),
                ("delete_file", {"path": path()}),
            ]
        )
        text = tools.execute(name, args).text
        assert "CANARY" not in text and "failed" not in text, (name, args)
    assert snapshot(canary.parent) == before
    assert sorted(os.listdir(ws.parent)) == ["ws", "ws-other"]
    assert (ws / "d/.env").read_text() == "CANARY"
    tools.close()  # the undo history stays open until then
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_users_own_tool_gets_the_same_access(ws, tools, canary):
    @tool
    def join(sources: list[ReadPath], target: WritePath = "all.txt", fail: bool = False):
        """Join files."""
        with pytest.raises(TypeError):
            os.fspath(target)
        with target.open("w") as file:
            for source in sources:
                file.write(source.read_text())
            assert not fail

    tools.register(join)
    (ws / "a").write_text("é\r\n", "utf-16")
    assert not tools.execute("join", {"sources": ["a", "a"]}).is_error
    assert tools.execute("join", {"sources": ["a"], "fail": True}).is_error
    assert (ws / "all.txt").read_bytes() == "é\r\né\r\n".encode()
    assert tools.check("join", {"sources": ["a", str(canary)]}).verdict == "deny"
    reader = workspace_tools(ws, preset="read-only")
    reader.register(join)
    assert "read-only" in reader.execute("join", {"sources": []}).text


@pytest.mark.parametrize("pattern", ["link/", "link/conf", "l*/conf"])
def test_a_pattern_holds_for_a_folder_that_is_a_link(ws, make, pattern):
    (ws / "real").mkdir()
    (ws / "real/conf").write_text("CANARY")
    (ws / "link").symlink_to("real")
    tools = make(files={"hide": [pattern]})
    assert "hidden" in tools.execute("read_file", {"path": "link/conf"}).text
    assert "*" in pattern or "hidden" in tools.execute("read_file", {"path": "real/conf"}).text
