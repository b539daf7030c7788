"""Listing and searching leave out what git leaves out."""

import os
import shutil
import subprocess
import weakref

import pytest

from toolkeep import workspace_tools
from toolkeep._files.ignore import IgnoreRules
from toolkeep._fs.ctimes import FileCache
from toolkeep._fs.tree import Tree
from toolkeep._policy.paths import PathRules

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def git(folder, line):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *line.split()]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.DEVNULL)


def fill(folder, names, **ignores):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("word\n")
    for where, text in ignores.items():
        (folder / where.replace("top", "") / ".gitignore").write_text(text)


def gits(folder):
    return sorted(git(folder, "ls-files -co --exclude-standard").split())


def ours(folder):
    tools = workspace_tools(folder)
    listed = tools.execute("list_files", {"glob": "**/*"}).text.split("\n")
    found = tools.execute("search_files", {"pattern": ".", "output": "files"}).text.split("\n")
    files = [path for path in listed if path[0] != "[" and path[-1] != "/"]
    assert files == [path for path in found if path[0] != "["]
    return sorted(files)


def test_rules_above_the_workspace_count(ws):
    names = "web/a.js web/node_modules/x.js web/dist/y web/z.log web/keep.log web/src/dist/y web/t"
    fill(ws, names, top="node_modules/\n/web/dist\n*.log\n", web="!keep.log\n")
    git(ws, "init")
    (ws / ".git/info/exclude").write_text("/web/t\n")
    assert ours(ws / "web") == gits(ws / "web") == [".gitignore", "a.js", "keep.log", "src/dist/y"]


@pytest.mark.parametrize(
    "text",
    [
        "a/\n!",
        "a/\n!/",
        "x*\n!*[",
        "b\\",
        "b\\\\ ",
        "a[+-0]b",
        "a[[:punct:]]b",
        "[z-a]",
        "[[:b::]*",
        "[a-c_-.]",
        "[\\d]",
    ],
)
def test_an_odd_pattern_means_what_it_does_to_git(ws, text):
    fill(ws, "a/b a.b b d z 1 x[", top=text)
    git(ws, "init")
    assert ours(ws) == gits(ws)


def test_a_workspace_that_is_itself_ignored_is_shown(ws):
    fill(ws, "scratch/a scratch/b/c", top="*\n")
    git(ws, "init")
    assert ours(ws / "scratch") == ["a", "b/c"]


@pytest.mark.parametrize(
    ("init", "afterwards"),
    [
        ("init", "status"),
        ("init", "add -Nf later.log"),
        ("init", "update-index --index-version 4"),
        ("init", "update-index --split-index"),
        ("init --object-format=sha256", "status"),
    ],
)
def test_a_tracked_file_is_never_ignored(ws, init, afterwards):
    deep = f"build/{'d' * 200}/kept"
    fill(ws, f"a.log b.log later.log build/x build/sub/y {deep} c.log", top="*.log\nbuild/\n")
    git(ws, init)
    git(ws, f"add -f a.log {deep} c.log")
    git(ws, afterwards)
    assert ours(ws) == gits(ws)
    assert deep in ours(ws) and "b.log" not in ours(ws)
    assert ours(ws / "build/sub") == ["y"]


def test_a_nested_repository_has_only_its_own_rules(ws):
    fill(ws, "a.log lib/a.log lib/b.tmp lib/c.o skipped/x", top="*.log\nskipped\n", lib="*.tmp\n")
    for folder in (ws, ws / "lib", ws / "skipped"):
        git(folder, "init")
    (ws / "lib/.git/info/exclude").write_text("*.o\n")
    assert gits(ws) == [".gitignore", "lib/"]
    assert ours(ws) == [".gitignore", *(f"lib/{path}" for path in gits(ws / "lib"))]


def test_a_linked_worktree_has_its_own_index_and_the_shared_excludes(ws, tmp_path):
    fill(ws, "a.log", top="*.log\n")
    for line in ("init", "add -f .", "commit -m one", f"worktree add {tmp_path}/linked"):
        git(ws, line)
    (ws / ".git/info/exclude").write_text("mine\n")
    fill(tmp_path / "linked", "b.log mine")
    assert ours(tmp_path / "linked") == gits(tmp_path / "linked") == [".gitignore", "a.log"]


def test_the_users_own_excludes_count_wherever_they_are_set(ws, home):
    fill(ws, "one two three")
    git(ws, "init")
    (home / ".config/git").mkdir(parents=True)
    for name, text in {".config/git/ignore": "one", "global": "two", "local": "THREE"}.items():
        (home / name).write_text(text)
    assert ours(ws) == gits(ws) == ["three", "two"]
    git(ws, "config --global core.excludesFile ~/global")
    assert ours(ws) == gits(ws) == ["one", "three"]
    git(ws, "config core.excludesFile ~/local")
    git(ws, "config core.ignoreCase true")
    assert ours(ws) == gits(ws) == ["one", "two"]


def test_a_repository_runs_nothing_and_holds_nothing_up(ws, tmp_path):
    fill(ws, "lib/a.log lib/b", lib="*.log\n")
    git(ws / "lib", "init")
    git(ws / "lib", "add -f a.log")
    with open(ws / "lib/.git/config", "a") as config:
        config.write(f"[core]\nfsmonitor = touch {tmp_path}/ran\n")
    (ws / "lib/.git/info/exclude").unlink()
    os.mkfifo(ws / "lib/.git/info/exclude")
    assert "lib/a.log" in ours(ws) and not (tmp_path / "ran").exists()
    (ws / "lib/.git/index").write_bytes(b"DIRC\0\0\0\4\xff\xff\xff\xff" + b"\1" * 99)
    assert ours(ws) == ["lib/.gitignore", "lib/b"]


def test_a_rule_holds_deeper_than_python_recurses(ws):
    (ws / ".gitignore").write_text("*.log\n")
    rules, deep = IgnoreRules(Tree(str(ws), PathRules([], []))), "d/" * 1100
    assert rules.ignores(f"{deep}a.log") and not rules.ignores(f"{deep}a.txt")


def test_each_new_index_counts(ws):
    fill(ws, "a.log b.log c.log", top="*.log\n")
    git(ws, "init")
    for name in ("a.log", "b.log", "c.log"):
        git(ws, f"add -f {name}")
        assert name in ours(ws) == gits(ws)


def test_what_was_read_from_an_index_is_kept_only_until_the_next(ws):
    cache, index = FileCache(16), ws / "index"
    index.write_text("a")
    first = weakref.ref(cache.get(str(index), lambda: {"a"}))
    assert cache.get(str(index), set) == {"a"}
    index.write_text("ab")
    assert cache.get(str(index), lambda: {"a", "b"}) == {"a", "b"} and first() is None


def test_an_index_is_read_again_once_the_length_of_its_hashes_is_known(ws):
    fill(ws, "a.log", top="*.log\n")
    git(ws, "init --object-format=sha256")
    git(ws, "add -f a.log")
    (ws / ".git/config").rename(ws / ".git/away")  # as when git is too slow to give its settings
    ours(ws)
    (ws / ".git/away").rename(ws / ".git/config")
    assert ours(ws) == gits(ws) == [".gitignore", "a.log"]
