import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "fix_a_test.py"


def example(*arguments, prelude="pass"):
    code = (
        f"import runpy, sys; {prelude}; sys.path.insert(0, {str(EXAMPLE.parent)!r}); "
        f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, input="y\n" * 9)


@pytest.mark.slow
def test_it_works_on_a_machine_without_a_sandbox():
    done = example(prelude="import toolkeep._sandbox.levels as levels; levels.candidates = list")
    assert done.returncode == 0, done.stderr
    for line in ("a scripted model", "error: .env is hidden", "The test passes."):
        assert done.stdout.count(line) == 2
    assert "Approving, because" in done.stdout


@pytest.mark.slow
def test_it_shows_a_fix_a_refusal_a_commit_a_diff_and_an_undo(full):
    done = example()
    assert done.returncode == 0 and "Approving" not in done.stdout, done.stderr
    fix = "+    return sum(values) / len(values)\n"
    for line in (".env is hidden", "1 file changed", "restored: stats.py", fix, "test passes."):
        assert done.stdout.count(line) == 2


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
def test_with_a_local_model_it_takes_the_users_folder_and_task(ws, openai, framework):
    openai.script = [[("write_file", {"path": "hello.txt", "content": "hi"})]]
    model = ["--model", "small:8b", "--base-url", openai.url]
    done = example("--framework", framework, *model, "--folder", ws, "--task", "Say hi")
    assert done.returncode == 0, done.stderr
    assert openai.requests[0]["messages"][-1]["content"] == "Say hi"
    assert (ws / "hello.txt").read_text() == "hi"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("approvals", ["-port = 8000\n+port = 8080\n", "now:\n[server]\nport = 8080\n\n"]),
        ("many_users", ["on Friday.\n", "u2 recalls: No matching", "[u2] write_file did not run"]),
        ("custom_tool", ["leads outside", '[{"city": "Köln", "river": "Rhein"}]']),
        ("llamaindex_workflow", ["decision edit_file ask", "now: You receive one"]),
    ],
)
def test_the_other_examples(name, shown):
    command = [sys.executable, EXAMPLE.with_name(f"{name}.py")]
    text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, input="y\nn\n")
    assert [part for part in shown if part not in text] == [], text
