"""`stat` describes a hidden file itself, while opening it gives a stand-in."""

from tests.sandbox.agent import Agent


def test_cp_is_told_why_it_skipped_a_file_and_what_works(guarded, make, ws):
    (ws / ".env").write_text("CANARY")
    (ws / "page").write_text("text")
    agent = Agent(make())
    assert "cp skips hidden files" in agent.run("cp -r . $TMPDIR/a")
    text = agent.run("mkdir $TMPDIR/b; tar c . | tar x -C $TMPDIR/b && cat $TMPDIR/b/{page,.env}")
    assert text.startswith("exit_code: 0\nstdout:\ntext#") and "CANARY" not in text
