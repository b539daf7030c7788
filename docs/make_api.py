"""`python docs/make_api.py` writes api.md from the source's signatures and docstrings."""

import ast
import inspect
import sys
import textwrap
from functools import cache
from importlib import import_module
from pathlib import Path

MODULES = [
    "langchain",
    "llamaindex",
    "deepagents",
    "mcp",
    "memory",
    "audit",
    "terminal",
    "websearch",
]
INTRODUCTION = """# API reference

These are all the public names. `python docs/make_api.py` writes this page from the source.
"""
WIDTH = 96


@cache
def definitions_in(module):
    body = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in body if hasattr(node, "name")}


def definition(value):
    """A public class says that it is of the public module, so `inspect` can't find its source."""
    own = [module for name, module in sys.modules.items() if name.startswith("toolkeep.")]
    holders = (module for module in own if vars(module).get(value.__name__) is value)
    return next(filter(None, (definitions_in(each).get(value.__name__) for each in holders)))


def signature(node, name, indent=""):
    arguments = node.args
    arguments.args = [each for each in arguments.args if each.arg != "self"]
    arguments.posonlyargs = [each for each in arguments.posonlyargs if each.arg != "self"]
    if arguments.kwonlyargs and arguments.kwonlyargs[-1].arg.startswith("_"):
        del arguments.kwonlyargs[-1], arguments.kw_defaults[-1]
    result = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    start = "async " * isinstance(node, ast.AsyncFunctionDef)
    is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
    line = (
        name + result.replace(" ->", ":")
        if is_property
        else f"{start}{name}({ast.unparse(arguments)}){result}"
    )
    return wrapped(line.replace("'", '"'), indent, f"{indent}    ")


def wrapped(text, first, later):
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def is_ours(kind):
    """pydantic gives `Base[Argument]` the module in which that was written."""
    return kind.__module__.startswith("toolkeep") and "[" not in kind.__name__


def members(kind):
    """Those that toolkeep defines, by name. A framework's base class has docs of its own."""
    found = {}
    for base in kind.__mro__[::-1]:
        for node in definition(base).body if is_ours(base) else ():
            match node:
                case (
                    ast.AnnAssign(target=ast.Name(id=name))
                    | ast.Assign(targets=[ast.Name(id=name)])
                ):
                    found[name] = node
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                    found[name] = node
    theirs = [base for base in kind.__mro__[:-1] if not is_ours(base)]
    return {
        name: node
        for name, node in found.items()
        if name == "__init__"
        or not (name.startswith(("_", "model_")) or any(hasattr(base, name) for base in theirs))
    }


def class_lines(name, kind):
    found = members(kind)
    yield signature(found.pop("__init__"), name) if "__init__" in found else name
    for member, node in found.items():
        if isinstance(node, ast.AnnAssign):
            yield f"    .{member}: {ast.unparse(node.annotation)}"
        elif isinstance(node, ast.Assign):
            yield f"    .{member}"
        else:
            yield signature(node, f".{member}", "    ").replace("async .", "await .")
            if summary := (ast.get_docstring(node) or "").partition("\n\n")[0]:
                yield wrapped(" ".join(summary.split()), " " * 8, " " * 8)


def entry(name, value):
    node = definition(value)
    lines = class_lines(name, value) if inspect.isclass(value) else [signature(node, name)]
    prose, has_arguments, arguments = (ast.get_docstring(node) or "").partition("\n\nArgs:")
    code = "\n".join(lines) + has_arguments + arguments
    return "\n\n".join(
        filter(None, [f"### {name}", prose, f"```text\n{code}\n```" * (code != name)])
    )


def page():
    sections = [INTRODUCTION.rstrip()]
    for module in map(import_module, ["toolkeep", *(f"toolkeep.{name}" for name in MODULES)]):
        sections.append(f"## {module.__name__}")
        sections += (entry(name, getattr(module, name)) for name in module.__all__)
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
