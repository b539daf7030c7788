"""What must hold with no setting is tested here, in each way that a user can get the tools."""

import subprocess

import pytest

from toolkeep import workspace_tools
from toolkeep.langchain import FileManagementToolkit, ShellTool


class BuiltIn:
    def __init__(self, ws, preset):
        self.tools = workspace_tools(ws, preset=preset)

    def read(self, path):
        return self.tools.execute("read_file", {"path": path}).text

    def write(self, path, text):
        return self.tools.execute("write_file", {"path": path, "content": text}).text

    def run(self, command):
        return self.tools.execute("shell_exec", {"command": command}).text

    def close(self):
        self.tools.close()


class DropIns:
    def __init__(self, ws):
        tools = [*FileManagementToolkit(root_dir=ws).get_tools(), ShellTool(root_dir=ws)]
        self.tools = {tool.name: tool for tool in tools}

    def read(self, path):
        return self.tools["read_file"].invoke({"file_path": path})

    def write(self, path, text):
        return self.tools["write_file"].invoke({"file_path": path, "text": text})

    def run(self, command):
        return self.tools["terminal"].invoke({"commands": command})

    def close(self):
        """They have no such method."""


class Backend(BuiltIn):
    def __init__(self, ws):
        pytest.importorskip("deepagents")
        from toolkeep.deepagents import WorkspaceBackend

        super().__init__(ws, None)
        self.backend = WorkspaceBackend(self.tools)

    def read(self, path):
        result = self.backend.read(f"/{path}")
        return f"error: {result.error}" if result.error else result.file_data["content"]

    def write(self, path, text):
        return (self.backend.write(f"/{path}", text).error or "").replace("Error", "error", 1)

    def run(self, command):
        return self.backend.execute(command).output


@pytest.fixture(params=["strict", "coding", "developer", "drop-ins", "deepagents"])
def make_kit(request, ws):
    """Makes the tools with no setting, behind `read`, `write` and `run`."""
    made = []

    def make_kit(root=ws):
        others = {"drop-ins": DropIns, "deepagents": Backend}
        name = request.param
        made.append(others[name](root) if name in others else BuiltIn(root, name))
        return made[-1]

    yield make_kit
    for each in made:
        each.close()


@pytest.fixture
def kit(make_kit):
    return make_kit()


@pytest.fixture
def git(ws):
    def git(line):
        user = "git -c user.name=A -c user.email=a@example.com"
        subprocess.run(line.replace("git ", f"{user} "), shell=True, cwd=ws, check=True)

    return git


@pytest.fixture(params=["strict", "coding", "developer"])
def preset(request):
    """Each preset that can write."""
    return request.param
