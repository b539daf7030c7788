"""A tool of your own gets the same checks, because its signature says what it touches."""

import csv
import json
import tempfile
from pathlib import Path

import scripted
from langchain.agents import create_agent

from toolkeep import ReadPath, ToolError, WritePath, tool, workspace_tools
from toolkeep.langchain import InOrder, to_langchain


@tool(timeout=10)
def csv_to_json(source: ReadPath, target: WritePath) -> str:
    """Convert a CSV file that has a header row into a JSON list.

    Args:
        source: The CSV file.
        target: The JSON file to write.
    """
    with source.open() as file:
        rows = list(csv.DictReader(file))
    if not rows:
        raise ToolError(f"{source} has no rows under its header; choose another file")
    target.write_text(json.dumps(rows, ensure_ascii=False))
    return f"wrote {len(rows)} rows to {target}"


SCRIPT = [
    [("csv_to_json", {"source": "cities.csv", "target": "../cities.json"})],
    [
        ("csv_to_json", {"source": "cities.csv", "target": "cities.json"}),
        ("read_file", {"path": "cities.json"}),
    ],
]

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "cities.csv").write_text("city,river\r\nKöln,Rhein\r\n", "utf-16")
    tools = workspace_tools(folder)
    tools.register(csv_to_json)
    model = scripted.langchain_model(SCRIPT)
    agent = create_agent(model, to_langchain(tools), middleware=[InOrder()])
    for message in agent.invoke({"messages": [("user", "Convert the cities.")]})["messages"]:
        if message.type == "tool":
            print(f"{message.name}: {message.content}")
