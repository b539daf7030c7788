"""A restored file has the present time, which can make a stale output look current to a build."""

import pytest


@pytest.fixture(autouse=True)
def project(ws):
    (ws / ".gitignore").write_text("*.o\n")
    (ws / "a.c").write_text("one")


def test_an_output_that_comes_back_is_named_with_the_advice_to_delete_it(agent):
    agent.run("cp a.c a.o; cp a.c b.o")
    before = agent.checkpoint()
    agent.run("echo two > a.c; cp a.c a.o; rm b.o; cp a.c new.o")
    advice = agent.restore(before).text.splitlines()[-2]
    assert advice.endswith("delete those that a build made: a.o, b.o")


def test_sources_and_removed_outputs_need_no_advice(agent):
    agent.run("echo two > a.c; cp a.c a.o")
    assert agent.undo().splitlines()[1:] == ["restored: a.c", "removed: a.o"]
