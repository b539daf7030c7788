"""A deep agent fixes a failing test, with toolkeep's files and sandboxed shell as its backend.

The model is scripted and the project is temporary, so this needs no key and no network.
"""

import tempfile
from pathlib import Path

import scripted
from deepagents import create_deep_agent

from toolkeep import workspace_tools
from toolkeep.deepagents import WorkspaceBackend

PROJECT = {
    "prices.py": "def total(prices):\n    return sum(prices[1:])\n",
    "test_prices.py": "from prices import total\n\nassert total([1, 2]) == 3\nprint('Passed.')\n",
    ".env": "API_KEY=not-for-the-model\n",
}
TEST = ("execute", {"command": "python3 -B test_prices.py"})
EDIT = {"file_path": "/prices.py", "old_string": "prices[1:]", "new_string": "prices"}
SCRIPT = [
    [("ls", {"path": "/"}), TEST],
    [("read_file", {"file_path": "/prices.py"}), ("read_file", {"file_path": "/.env"})],
    [("edit_file", EDIT), TEST],  # one turn: the test must see the edit
    "total() left out the first price. I fixed it.",
]


def approve(request):
    """Stands in for a person. On a machine without a sandbox, commands come here too."""
    print(f"Approving, because {request.reason}:\n{request.preview}\n")
    return True


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROJECT.items():
            Path(folder, name).write_text(text)
        config = {"tools": {"ask": ["edit_file"]}}
        with workspace_tools(folder, preset="coding", config=config, approve=approve) as tools:
            agent = create_deep_agent(
                scripted.langchain_model(SCRIPT),
                backend=WorkspaceBackend(tools),
                system_prompt=tools.guidance(),
            )
            state = agent.invoke({"messages": [("user", "Fix the failing test.")]})
    for message in state["messages"]:
        if message.text:
            print(f"--- {message.name or message.type}\n{message.text}")


if __name__ == "__main__":
    main()
