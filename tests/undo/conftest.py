import os
import stat
import subprocess
import sys
import textwrap

import pytest

from toolkeep import CallContext, workspace_tools


class Agent:
    """One conversation with a registry."""

    def __init__(self, tools, session="a"):
        self.tools = tools
        self.context = CallContext(session=session)

    def attempt(self, name, /, **args):
        return self.tools.execute(name, args, context=self.context)

    def call(self, name, /, **args):
        result = self.attempt(name, **args)
        assert not result.is_error, result.text
        return result.text

    def run(self, command, **args):
        text = self.call("shell_exec", command=command, **args)
        assert args or "exit_code: 0" in text, text
        return text

    def write(self, path, content):
        return self.call("write_file", path=path, content=content)

    def undo(self, **args):
        return self.call("undo", **args)

    def checkpoint(self):
        return self.tools.checkpoint(context=self.context)

    def diff(self, checkpoint):
        return self.tools.diff(checkpoint, context=self.context)

    def restore(self, checkpoint):
        return self.tools.restore(checkpoint, context=self.context)

    def other(self, session):
        return Agent(self.tools, session)


@pytest.fixture
def state(tmp_path):
    """The setting `tools.undo.path`."""
    return tmp_path / "state"


@pytest.fixture
def start(ws, state, request):
    """Starts an agent with undo, at level `full` unless the test has a `level`."""
    if "level" not in request.fixturenames:
        request.getfixturevalue("full")
    made = []

    def start(sandbox="guarded", files=None, shell=None, undo=None, **more):
        settings = {
            "undo": {"path": state, **(undo or {})},
            "files": files or {},
            "shell": {"sandbox": sandbox, **(shell or {})},
        }
        made.append(workspace_tools(ws, preset="developer", config={"tools": settings}, **more))
        return Agent(made[-1])

    yield start
    for tools in made:
        tools.close()


@pytest.fixture
def agent(start):
    return start()


@pytest.fixture
def user(ws, tmp_path, monkeypatch):
    """Runs a script outside the sandbox."""
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))

    def user(script):
        ended = subprocess.run(["bash", "-ec", script], cwd=ws, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return user


@pytest.fixture
def database(state):
    """Finds the history's file, once there is one."""
    return lambda: next(state.glob("history/*/history.db"))


@pytest.fixture
def snapshot(ws):
    """Every path of the workspace, with its mode and its content or target."""

    def snapshot(without=()):
        found = {}
        for folder, folders, files in os.walk(ws):
            folders[:] = [name for name in folders if name not in without]
            for path in (os.path.join(folder, name) for name in folders + files):
                mode, content = os.lstat(path).st_mode, None
                if stat.S_ISLNK(mode):
                    content = os.readlink(path)
                elif stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        content = file.read()
                found[os.path.relpath(path, ws)] = mode, content
        return found

    return snapshot


@pytest.fixture
def spawn(ws, state):
    """Runs code in another process, in which `tools` shares the workspace and the history."""
    started = []

    def spawn(code, before=""):
        config = {"tools": {"undo": {"path": str(state)}}}
        program = "\n".join(
            [
                "import os, sys, toolkeep",
                textwrap.dedent(before),
                "context = toolkeep.CallContext(session='a')",
                f"root, config = {str(ws)!r}, {config}",
                "tools = toolkeep.workspace_tools(root, preset='developer', config=config)",
                textwrap.dedent(code),
            ]
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "-u", "-c", program], text=True, **pipes))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.communicate()
