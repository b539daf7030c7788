"""Reading, editing and searching, beside langchain-community, deepagents and ripgrep."""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

from deepagents.backends import FilesystemBackend, LocalShellBackend, filesystem
from deepagents.middleware import FilesystemMiddleware
from langchain.agents.middleware import FilesystemFileSearchMiddleware
from langchain.tools import ToolRuntime
from langchain_community.tools import ReadFileTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from llama_index.core.utils import get_tokenizer

from toolkeep import workspace_tools
from toolkeep.langchain import to_langchain

from .measure import added_megabytes, medians, row, table

NEEDLE = "a_rare_identifier"
OURS = "import toolkeep; run = toolkeep.workspace_tools({!r}).execute; run('list_files')"


def giving(wanted, function):
    """A contender that gives the wrong answer has not won."""

    def run():
        assert wanted in str(function())

    return run


def small_read(folder):
    Path(folder, "small.py").write_text("".join(f"value_{n} = {n}\n" for n in range(100)))
    runtime = ToolRuntime({"messages": []}, None, {}, print, "1", None)
    backend = FilesystemBackend(folder, virtual_mode=True)
    (deep,) = (t for t in FilesystemMiddleware(backend=backend).tools if t.name == "read_file")

    def call(tool, **args):
        request = {"type": "tool_call", "id": "1", "name": tool.name, "args": args}
        return giving("value_99", lambda: tool.invoke(request).content)

    took = medians(
        2000,
        toolkeep=call(to_langchain(workspace_tools(folder))[0], path="small.py"),
        deepagents=call(deep, file_path="/small.py", runtime=runtime),
        community=call(ReadFileTool(root_dir=folder), file_path="small.py"),
    )
    table("100 lines through LangChain", "µs", "× toolkeep")
    for name, ms in took.items():
        row(name.replace("community", "langchain-community"), ms * 1000, ms / took["toolkeep"])


def page_of_a_log(folder):
    table(
        "Middle of a log",
        "ms",
        "Added MB",
        "deepagents ms",
        "Added MB",
        "× faster",
        "langchain-community ms",
        "Search, ms",
        "Added MB",
    )
    for megabytes in (200, 2000):
        lines = megabytes * 10_000
        with open(Path(folder, "log"), "w") as file:
            for start in range(0, lines, 10_000):
                file.write(f"line {start + 1:012d} {'.' * 81}\n" + f"{'x' * 99}\n" * 9999)
        middle = lines // 2 + 1
        wanted, tools = f"line {middle:012d}", workspace_tools(folder)
        read = "read_file", {"path": "log", "offset": middle, "limit": 100}
        search = "search_files", {"path": "log", "pattern": wanted}
        contenders = {
            "read": giving(wanted, partial(tools.execute, *read)),
            "search": giving(f"log:{middle}:", partial(tools.execute, *search)),
        }
        peers = ["not run"] * 4
        if megabytes == 200:
            backend = FilesystemBackend(folder, virtual_mode=True)
            contenders["deep"] = giving(wanted, partial(backend.read, "/log", middle - 1, 100))
            contenders["community"] = giving(
                wanted, partial(ReadFileTool(root_dir=folder).run, "log")
            )
        took = medians(5, **contenders)
        if megabytes == 200:
            setup = "from deepagents.backends import FilesystemBackend as Backend"
            work = f"Backend({folder!r}, virtual_mode=True).read('/log', {middle}, 100)"
            peers = (
                took["deep"],
                added_megabytes(setup, work),
                took["deep"] / took["read"],
                took["community"],
            )
        added = [added_megabytes(OURS.format(folder), f"run(*{call})") for call in (read, search)]
        row(f"{megabytes:,} MB", took["read"], added[0], *peers, took["search"], added[1])
    Path(folder, "log").unlink()


def real_tree(folder):
    """Real code: this environment's Python files, in their folders, repeated if need be."""
    site = Path(sysconfig.get_path("purelib"))
    sources = sorted(site.rglob("*.py"))
    tree = Path(folder, "tree")
    for number, source in enumerate(islice(cycle(sources), 18_000)):
        target = tree / "0" / str(number // len(sources)) / source.relative_to(site)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    (tree / "z.py").write_text(f"{NEEDLE} = 1\n")
    return tree


def search_of_a_tree(folder):
    tree = real_tree(folder)
    size = sum(path.stat().st_size for path in tree.rglob("*.py")) >> 20

    call = "search_files", {"pattern": NEEDLE, "literal": True}
    ripgrep = ["rg", "--no-config", "--hidden", "-nF", NEEDLE, str(tree)]
    quick = {
        "toolkeep": giving("z.py:1:", partial(workspace_tools(tree).execute, *call)),
        "ripgrep": giving("z.py:1:", partial(subprocess.check_output, ripgrep)),
        "ripgrep, one thread": giving(
            "z.py:1:", partial(subprocess.check_output, [*ripgrep, "-j1"])
        ),
    }
    langchain = FilesystemFileSearchMiddleware(root_path=str(tree), use_ripgrep=False).grep_search
    slow = {
        "deepagents without ripgrep": giving(
            "z.py", partial(FilesystemBackend(tree, virtual_mode=True).grep, NEEDLE)
        ),
        "LangChain's grep_search without ripgrep": giving(
            "z.py", partial(langchain.invoke, {"pattern": NEEDLE})
        ),
    }
    took = medians(15, **quick)
    with mock.patch.object(filesystem, "_resolve_ripgrep_path", lambda: None):
        took |= medians(2, **slow)
    table(f"Literal search of 18,000 files ({size} MB)", "ms", "toolkeep's time over it")
    for name, ms in took.items():
        row(name, ms, took["toolkeep"] / ms)

    memory = added_megabytes(OURS.format(str(tree)), f"run(*{call})")
    for copy in range(1, 10):
        shutil.copytree(tree / "0", tree / str(copy), copy_function=os.link)
    tenfold = medians(3, **quick)
    table("Files", "ms", "× ripgrep", "Added MB")
    row("18,000", took["toolkeep"], took["toolkeep"] / took["ripgrep"], memory)
    memory = added_megabytes(OURS.format(str(tree)), f"run(*{call})")
    row("180,000", tenfold["toolkeep"], tenfold["toolkeep"] / tenfold["ripgrep"], memory)


def edits(folder):
    tools, file = workspace_tools(folder), Path(folder, "f")

    def edit(content, old, new, wanted, **options):
        def run():
            file.write_text(content)
            args = {"path": "f", "old_string": old, "new_string": new, **options}
            return tools.execute("edit_file", args)

        return giving(wanted, run)

    def count(hits):
        Path(folder, str(hits)).write_text("a hit\nno\n" * hits)
        args = {"pattern": "h.t", "path": str(hits), "output": "count"}
        return giving(f":{hits}", partial(tools.execute, "search_files", args))

    def replace_all(hits):
        return edit("a hit\r\n" * hits, "hit", "one\ntwo", f"replaced {hits}", replace_all=True)

    def near_miss(rows):
        lines = [",".join(str(n * k * 7919 % 99991) for k in range(1, 34)) for n in range(rows)]
        old = lines[rows * 3 // 4].replace(",", ", ", 1)
        return edit("\n".join(lines), old, "", "only the whitespace")

    table("Ten times the work", "ms", "ms at ten times", "×")
    for name, job, size in [
        ("replace_all, 10,000 hits", replace_all, 10_000),
        ("Counting 10,000 hits", count, 10_000),
        ("The hint for a near miss in 390 KB of digits", near_miss, 2000),
    ]:
        took = medians(3, small=job(size), large=job(10 * size))
        row(name, took["small"], took["large"], took["large"] / took["small"])


def definitions(folder):
    """As OpenAI's API gets them, in the cl100k tokens that LlamaIndex ships."""
    tokens = get_tokenizer()
    ours = workspace_tools(folder, preset="developer", approve=lambda request: True)
    sets = {
        "toolkeep, preset developer": to_langchain(ours),
        "deepagents": FilesystemMiddleware(backend=LocalShellBackend(folder)).tools,
    }
    table("Tool definitions", "Tools", "Tokens")
    for name, tools in sets.items():
        texts = [json.dumps(convert_to_openai_tool(tool)) for tool in tools]
        row(name, len(tools), sum(len(tokens(text)) for text in texts))


def main():
    if not shutil.which("rg"):
        print("Skipped: install ripgrep.")
        return
    with tempfile.TemporaryDirectory() as folder:
        definitions(folder)
        small_read(folder)
        edits(folder)
        page_of_a_log(folder)
        search_of_a_tree(folder)
