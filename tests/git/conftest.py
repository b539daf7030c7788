import os
import shutil
import subprocess

import pytest

from toolkeep import workspace_tools

# So that the same commit has the same name inside and outside.
DATES = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2024-01-01T00:00:00Z")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, request):
    """The user's, with git settings of their own."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    if "level" not in request.fixturenames:
        request.getfixturevalue("full")
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
        '[protocol "file"]\nallow = always\n'
    )
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    for name, value in {"HOME": str(home), "GIT_EDITOR": "true", **DATES}.items():
        monkeypatch.setenv(name, value)
    return home


@pytest.fixture
def user(ws):
    """Runs a script outside the sandbox, as the user would."""

    def user(script, folder=ws, check=True):
        ended = subprocess.run(
            ["bash", "-ec", script],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert ended.returncode == 0 or not check, ended.stdout + ended.stderr
        return ended.stdout

    return user


@pytest.fixture
def repo(ws, user):
    user("git init -q; mkdir src; echo 1 | tee a src/b; git add .; git commit -qm first")
    return ws


class Agent:
    def __init__(self, root, preset, files, shell):
        shell = {**shell, "env": [*DATES, *shell.get("env", ())]}
        config = {"tools": {"shell": shell, "files": files, "undo": False}}
        self.root = root
        self.tools = workspace_tools(root, preset=preset, config=config)

    def attempt(self, script, **args):
        text = self.call("shell_exec", command=script, **args)
        assert not text.startswith("error"), text
        return text

    def __call__(self, script):
        text = self.attempt(f"set -e\n{script}")
        assert text.startswith("exit_code: 0"), text
        return text

    def output(self, script):
        return self(script).partition("stdout:\n")[2].partition("\nstderr:")[0]

    def call(self, name, /, **args):
        return self.tools.execute(name, args).text


@pytest.fixture
def start(ws):
    """Starts an agent, as a new process would; keywords are `[tools.shell]` settings."""
    agents = []

    def start(preset="developer", root=ws, files=None, **shell):
        agents.append(Agent(root, preset, files or {}, shell))
        return agents[-1]

    yield start
    for agent in agents:
        agent.tools.close()


@pytest.fixture
def agent(start):
    return start()
