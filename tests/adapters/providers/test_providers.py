import base64
import datetime
import enum
import re
import sys
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from tests.adapters.conftest import registry_of
from tests.adapters.providers.clients import RUN
from toolkeep import Tool, tool
from toolkeep._core.versions import is_older

pytestmark = pytest.mark.slow  # the clients take seconds to import

APIS = ["openai", "responses", "anthropic", "gemini", "bedrock", "ollama"]
STRICT = [
    *(("langchain", api) for api in ("openai", "responses", "anthropic", "bedrock")),
    *(("llamaindex", api) for api in ("openai", "responses")),
]
CLIENTS = [
    *((framework, api, {}) for framework in RUN for api in APIS),
    *((*client, {"client_strict": True}) for client in STRICT),
    *((*client, {"client_strict": True, "strict": True}) for client in STRICT),
]
each_client = pytest.mark.parametrize(("framework", "api", "options"), CLIENTS, ids=str)


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Part(BaseModel):
    name: Annotated[str, Field(min_length=2, pattern="^[a-z]+$")]
    parts: list["Part"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


@tool
def order(
    count: Annotated[int, Field(gt=0, le=10)],
    price: float | None,
    size: Size,
    day: datetime.date,
    corner: tuple[int, int],
    pet: Annotated[Cat | Dog, Field(discriminator="kind")],
    part: Part,
    labels: dict[str, int],
    tags: Annotated[set[str], Field(min_length=2)] | None = None,
    gift: bool | None = None,
    note: Any = "none",
) -> str:
    """Order something.

    It can't be taken back.
    """
    return f"{count} {size.name} {day.year} {corner} {pet.lives} {part.parts[0].name} {labels}"


ORDER = {
    "count": 2,
    "price": None,
    "size": 2,
    "day": "2030-01-02",
    "corner": [1, 2],
    "pet": {"kind": "cat", "lives": None},
    "labels": '{"a": 1}',
    "gift": None,
    "part": {"name": "box", "parts": ['{"name": "lid"}']},
}
EITHER = {
    "oneOf": [
        {"type": "object", "properties": {"id": {"type": ["integer", "null"]}}},
        {"type": "object", "properties": {"names": {"type": "array"}}, "required": ["names"]},
    ]
}


def types(schema):
    own = schema.get("type", [])
    named = {kind.lower() for kind in ([own] if isinstance(own, str) else own)}
    if not (named or "anyOf" in schema):  # Ollama is told in words
        return set(re.findall(r"\((\w+)\)$", schema.get("description") or "") or ["string"])
    return named.union(*map(types, schema.get("anyOf", []))) - {"null"}


@each_client
async def test_the_built_in_tools_keep_their_types_and_finish_a_run(
    make, provider, framework, api, options
):
    tools = make("developer", tools={"web": {"allow_hosts": ["example.com"]}, "undo": False})
    appends = [("write_file", {"path": "f", "content": c, "append": True}) for c in "ab"]
    provider.script = [[*appends, ("read_file", {"path": "f", "limit": None})]]
    assert await RUN[framework](api, provider.url, tools, **options) == "Done."
    first, second = provider.requests
    assert "     1\tab" in "".join(second.results)
    assert first.strict == ("client_strict" in options)
    for made in tools:
        assert first.descriptions[made.name].split() == made.description.split()
        for name, child in made.schema["properties"].items():
            assert types(first.schemas[made.name]["properties"][name]) == types(child), name


@each_client
async def test_an_awkward_schema_is_sent_and_still_enforced(provider, framework, api, options):
    others = [Tool("find", "Find.", EITHER, lambda id: f"found {id}"), Tool("now", "Now.", {}, str)]
    provider.script = [[("order", ORDER), ("order", ORDER | {"count": 0}), ("find", {"id": 7})]]
    assert (
        await RUN[framework](api, provider.url, registry_of([order, *others]), **options) == "Done."
    )
    first, second = provider.requests
    results = "\n".join(second.results)
    assert "2 LARGE 2030 (1, 2) 9 lid {'a': 1}" in results and "found 7" in results
    assert "count: Input should be greater than 0" in results
    assert first.descriptions["order"].split() == order.description.split()
    sent = first.schemas["order"]["properties"]
    wanted = {"count": "integer", "price": "number", "tags": "array", "gift": "boolean"}
    assert {name: types(sent[name]) for name in wanted} == {k: {v} for k, v in wanted.items()}
    assert types(first.schemas["find"]["properties"]["id"]) == {"integer"}
    assert "exclusiveMinimum" in str(sent["count"])


CHART = """
from PIL import Image, ImageDraw
chart = Image.new("RGB", (90, 60), "white")
for index, height in enumerate([20, 50, 35]):
    ImageDraw.Draw(chart).rectangle([index * 30, 60 - height, index * 30 + 20, 60], "navy")
chart.save("chart.png")
"""


@pytest.mark.parametrize("framework", RUN)
@pytest.mark.parametrize("api", APIS)
async def test_an_agent_draws_a_chart_and_sees_it(make, ws, provider, framework, api):
    is_old = is_older("llama-index-llms-openai", "0.9.1")
    if (framework, api) == ("llamaindex", "responses") and is_old:
        pytest.skip("this client drops the images of a tool result")
    (ws / "chart.py").write_text(CHART)
    tools = make(approve=lambda request: True, readable=[sys.prefix, sys.base_prefix])
    draw = ("shell_exec", {"command": f"{sys.executable} chart.py"})
    provider.script = [[draw, ("read_file", {"path": "chart.png"})]]
    takes_images = api != "openai"
    assert await RUN[framework](api, provider.url, tools, images=takes_images) == "Done."
    seen = provider.requests[1]
    chart = base64.b64encode((ws / "chart.png").read_bytes()).decode()
    assert seen.images == ([chart] if takes_images else [])
    assert "90" in "".join(seen.results) and chart not in "".join(seen.results)


EDITOR = "str_replace_based_edit_tool"
FIX = """*** Begin Patch
*** Update File: app/add.sh
@@
-echo $((2 - 3))
+echo $((2 + 3))
*** End Patch"""
JOBS = {
    "claude": [
        [("bash", {"command": "cd app"}), (EDITOR, {"command": "view", "path": "app/add.sh"})],
        [
            (
                EDITOR,
                {"command": "str_replace", "path": "app/add.sh", "old_str": "-", "new_str": "+"},
            ),
            ("bash", {"command": "sh add.sh"}),
        ],
    ],
    "openai": [
        [("read_file", {"path": "app/add.sh"})],
        [("apply_patch", {"input": FIX}), ("shell_exec", {"command": "sh app/add.sh"})],
    ],
}


@each_client
@pytest.mark.parametrize("style", JOBS)
async def test_a_job_is_done_in_each_style(
    full, make, ws, provider, framework, api, options, style
):
    (ws / "app").mkdir()
    (ws / "app/add.sh").write_text("echo $((2 - 3))\n")
    provider.script = JOBS[style]
    tools = make("developer", tools={"style": style})
    assert await RUN[framework](api, provider.url, tools, **options) == "Done."
    assert "stdout:\n5\n" in "".join(provider.requests[-1].results)
    is_built_in = (style, framework, api) == ("claude", "langchain", "anthropic")
    assert provider.requests[0].built_in == ["text_editor_20250728", "bash_20250124"] * is_built_in
