import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sandbox.agent import Agent, run_python


@pytest.fixture
def python(level, make, ws):
    """Runs a script at each level, which must succeed. Returns what it printed."""
    return lambda script, tools=None: run_python(tools or make(), ws, script)


@pytest.fixture
def meanwhile(ws):
    """Runs a command, and has the user act each time that it does `cat turn; cat done`."""
    os.mkfifo(ws / "turn")
    os.mkfifo(ws / "done")

    def let_pass(name):
        """A new FIFO follows, since the supervisor may have the old one open a moment longer."""
        (ws / name).write_text("")
        (ws / name).unlink()
        os.mkfifo(ws / name)

    def meanwhile(tools, command, *actions, as_job=False):
        agent = Agent(tools)

        def run():
            return agent.output(agent.start(command), wait=60) if as_job else agent.run(command)

        pool = ThreadPoolExecutor()
        text = pool.submit(run)
        pool.shutdown(wait=False)
        for action in actions:
            let_pass("turn")
            action()
            let_pass("done")
        return text.result()

    return meanwhile
