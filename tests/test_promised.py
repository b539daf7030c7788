"""`promised.txt` lists what programs may rely on. Add to it, and never take away or change.

`python -m tests.test_promised` prints the list as the code has it now.
"""

import enum
import inspect
import json
import tempfile
from importlib import import_module
from pathlib import Path

import toolkeep
from toolkeep._config.loading import setting_keys
from toolkeep._config.settings import Settings
from toolkeep.langchain import FileManagementToolkit, ShellTool
from toolkeep.memory import SqliteMemory
from toolkeep.websearch import SearxngSearcher

MODULES = [
    "audit",
    "deepagents",
    "langchain",
    "llamaindex",
    "mcp",
    "memory",
    "terminal",
    "websearch",
]


def signature(function):
    def bare(parameter):
        default = parameter.default
        if not isinstance(default, str | int | float | tuple | None) and default is not ...:
            default = parameter.empty if default is parameter.empty else "…"
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    public = (each for each in parameters if each.name != "self" and each.name[0] != "_")
    return inspect.Signature([*map(bare, public)])


def members(kind):
    """Those that toolkeep defines: a framework's base class is the framework's to promise."""
    found = {}
    for base in (base for base in kind.__mro__[::-1] if base.__module__.startswith("toolkeep")):
        for name in {*vars(base), *inspect.get_annotations(base)}:
            value = vars(base).get(name)
            if name not in ("__init__", "__call__") and name.startswith(("_", "model_")):
                continue
            if isinstance(kind, enum.EnumType) and isinstance(value, kind):
                found[name] = f" = {value.value}"
            elif name in inspect.get_annotations(base) or not inspect.isfunction(value):
                found[name] = ""
            elif value.__module__.startswith("toolkeep"):
                found[name] = signature(value)
    return sorted(f".{name}{rest}" for name, rest in found.items())


def names():
    for module in (toolkeep, *(import_module(f"toolkeep.{name}") for name in MODULES)):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                yield from (full + member for member in ("", *members(value)))
            else:
                yield f"{full}{signature(value)}"


def without_prose(schema):
    if isinstance(schema, dict):
        return {key: without_prose(item) for key, item in schema.items() if key != "description"}
    return [*map(without_prose, schema)] if isinstance(schema, list) else schema


def tools(folder):
    options = {"preset": "coding", "config": {"tools": {"shell": {"sandbox": "off"}}}, "web": True}
    with SqliteMemory(Path(folder, "memory.db")) as store:
        searcher = SearxngSearcher("http://search.test")
        registry = toolkeep.workspace_tools(folder, searcher=searcher, memory=store, **options)
    developer = toolkeep.workspace_tools(folder, preset="developer", approve=lambda request: False)
    added = developer.only(["shell_exec", "job_output", "job_stop", "undo"])
    stand_ins = FileManagementToolkit(registry=registry).get_tools()
    stand_ins.append(ShellTool(registry=registry))
    for kind, name, tier, schema in (
        *(("tool", t.name, t.tier, t.schema) for t in registry),
        *(("developer's tool", t.name, t.tier, t.schema) for t in added),
        *(("stand-in", t.name, t.metadata["safety_tier"], t.args_schema) for t in stand_ins),
    ):
        properties = without_prose(schema.pop("properties"))
        yield f"{kind} {name}: {tier} {json.dumps(without_prose(schema), sort_keys=True)}"
        for key, value in properties.items():
            yield f"{kind} {name}.{key}: {json.dumps(value, sort_keys=True)}"


def promised():
    with tempfile.TemporaryDirectory() as folder:
        return [*names(), *tools(folder), *(f"setting {key}" for key in setting_keys(Settings))]


def test_the_public_names_the_tools_schemas_and_the_settings():
    assert promised() == Path(__file__).with_name("promised.txt").read_text("utf-8").splitlines()


if __name__ == "__main__":
    print("\n".join(promised()))
