import subprocess

import pytest

from tests.sandbox.agent import Agent
from tests.secrets.samples import DOTENV


@pytest.fixture
def dotenv(ws):
    (ws / ".env").write_text(DOTENV)
    return ws / ".env"


@pytest.fixture
def start(make):
    def start(secrets=None, **settings):
        tools = {"secrets": secrets or {}, **settings.pop("tools", {})}
        return Agent(make("developer", tools=tools, **settings))

    return start


@pytest.fixture
def agent(start):
    return start()


@pytest.fixture
def user(ws, tmp_path, monkeypatch):
    """Runs a script outside the sandbox."""
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return lambda script: subprocess.check_output(["bash", "-ec", script], cwd=ws, text=True)
