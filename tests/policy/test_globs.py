import random
import shutil
import subprocess

import pytest

from toolkeep._policy.globs import glob

NAMES = ["a", "b", "ab", "a.py", "b.log", ".x", "[a]", "a b", "-"]
PIECES = [
    "a",
    "b",
    "*",
    "**",
    "*.py",
    "?",
    "[ab]",
    "[!a]",
    "a*",
    "\\[a]",
    ".x",
    "a\\ b",
    "[a-c]*",
    "[!-a]",
]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("seed", range(30))
def test_ignoring_agrees_with_git(ws, call, seed):
    rng = random.Random(seed)
    subprocess.run(["git", "init", "-q"], cwd=ws, check=True)

    def pattern():
        body = "/".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "/", "!", "!/", "#"]) + body + rng.choice(["", "", "/", " "])

    def fill(folder, depth):
        for name in rng.sample(NAMES, 5):
            if depth and rng.random() < 0.5:
                (folder / name).mkdir()
                fill(folder / name, depth - 1)
            else:
                (folder / name).touch()
        if rng.random() < 0.6:
            (folder / ".gitignore").write_text("\n".join(pattern() for _ in range(3)))

    fill(ws, 3)
    (ws / ".git/info").mkdir(exist_ok=True)
    (ws / ".git/info/exclude").write_text(pattern())
    command = ["git", "-c", "core.excludesFile=/dev/null", "ls-files", "-oz", "--exclude-standard"]
    expected = subprocess.check_output(command, cwd=ws, text=True).split("\0")[:-1]
    listed = call("list_files", recursive=True, max_depth=9).split("\n")
    notes = ("[left out", "(nothing")
    assert [p for p in listed if not p.endswith("/") and not p.startswith(notes)] == expected


def test_braces_without_a_choice_may_be_part_of_a_name():
    assert glob("{{project.name}}/*.py").match("{{project.name}}/a.py")
    assert glob("api/{id}/*.{js,ts}").match("api/{id}/a.ts")
    assert glob("*.{py}").match("a.py")
    assert not glob("*.{js,ts}").match("a.{js,ts}")
