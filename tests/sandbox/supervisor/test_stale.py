"""The announcements tell a command's changes from what the user saves meanwhile."""

import pytest

from tests.sandbox.agent import Agent
from tests.sandbox.test_sandbox import put


@pytest.mark.parametrize(
    "change", ["echo x >> d/own", "sed -i s/o/0/ d/own", "mv d e; echo x > e/own; mv e d"]
)
def test_a_users_save_during_a_command_makes_the_file_stale(level, make, meanwhile, ws, change):
    agent = Agent(make())
    for name in ("d/own", "theirs"):
        put(ws / name, "one\n")
        agent.call("read_file", path=name)
    command = f"{change}; cat theirs; chmod +x theirs; cat turn; cat done"
    meanwhile(agent.tools, command, lambda: (ws / "theirs").write_text("the user's\n"))
    assert (ws / "d/own").read_text() != "one\n"
    assert not agent.call("write_file", path="d/own", content="x").startswith("error")
    assert "check_stale" in agent.call("write_file", path="theirs", content="x")
    assert (ws / "theirs").read_text() == "the user's\n"
