import ast
import graphlib
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import toolkeep
from toolkeep._core.versions import install_command

SOURCE = Path(toolkeep.__file__).parent
ROOT = Path(__file__).parents[1]
PACKAGES = [
    *("_core", "_config", "_policy", "_fs", "_sandbox", "_git", "_documents", "_files", "_undo"),
    *("_web", "_shell", "_runtime", "memory", "_tools"),
]
ADAPTERS = [
    "_cli",
    "audit",
    "deepagents",
    "langchain",
    "llamaindex",
    "mcp",
    "terminal",
    "websearch",
]
FRAMEWORKS = ["deepagents", "langchain", "langchain_core", "langgraph", "llama_index", "workflows"]


def python(code, without=()):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({list(without)!r}))\n"
    return subprocess.run([sys.executable, "-c", blocked + code], capture_output=True, text=True)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_from_earlier_ones_and_no_framework(package):
    forbidden = {*PACKAGES[PACKAGES.index(package) + 1 :], *ADAPTERS, *FRAMEWORKS, "toolkeep"}
    for file in (SOURCE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                tops = {name.removeprefix("toolkeep.").split(".")[0] for name in names}
                assert not forbidden & tops, file


@pytest.mark.parametrize("adapter", ["deepagents", "langchain", "llamaindex", "mcp"])
def test_an_adapter_imports_one_module_of_the_core(adapter):
    for file in (SOURCE / adapter).glob("_[!_]*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 2:
                package = node.module.split(".")[0]
                is_core = package in PACKAGES[: PACKAGES.index("memory")]
                assert not is_core or node.module == "_runtime.adapter", file


@pytest.mark.slow
def test_there_is_no_import_cycle():
    """Imports within a function or for a type checker count too."""
    graph = {}
    for file in SOURCE.rglob("*.py"):
        package = ".".join(file.parent.relative_to(SOURCE.parent).parts)
        imported = graph[f"{package}.{file.stem}".removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                imported |= {(module, f"{module}.{alias.name}") for alias in node.names}
    for name, pairs in graph.items():  # what is imported from a package may be a module
        graph[name] = {inner if inner in graph else outer for outer, inner in pairs}
    assert "toolkeep._sandbox.selftest" in graph["toolkeep._sandbox.levels"]
    graphlib.TopologicalSorter(graph).prepare()


def test_all_the_code_is_in_a_package_or_an_adapter():
    found = {path.stem for path in SOURCE.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {name for name in found if not name.startswith("__")} == {*PACKAGES, *ADAPTERS}


def test_a_missing_extra_names_the_install_command():
    for extra in ("langchain", "llamaindex", "deepagents", "mcp"):
        done = python(
            f"import toolkeep; print('core'); import toolkeep.{extra}", [*FRAMEWORKS, "mcp_types"]
        )
        assert done.stdout == "core\n" and install_command(extra) in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("web", "workspace_tools('.', web=True)"),
        ("memory", "SqliteMemory('a.db')"),
        ("memory", "workspace_tools('.', config={'tools': {'memory': {'path': 'a.db'}}})"),
    ],
)
def test_the_web_and_memory_ask_for_their_extras_at_set_up(ws, extra, code):
    start = f"import os; os.chdir({str(ws)!r}); import toolkeep.langchain, toolkeep.llamaindex\n"
    start += "from toolkeep import workspace_tools; from toolkeep.memory import SqliteMemory\n"
    start += "print(workspace_tools('.').execute('list_files').text)\n"
    done = python(start + code, ["html_to_markdown", "dateparser", "sqlite_vec", "Stemmer"])
    assert done.stdout == "(empty folder)\n" and install_command(extra) in done.stderr


@pytest.mark.slow
def test_the_langchain_tools_need_langchain_core_alone(ws):
    code = f"""if True:
        import toolkeep, toolkeep.langchain as adapter
        print(adapter.to_langchain(toolkeep.workspace_tools({str(ws)!r}))[1].invoke({{}}))
        adapter.InOrder
    """
    done = python(code, set(FRAMEWORKS) - {"langchain_core"})
    assert done.stdout == "(empty folder)\n" and "'langchain<2" in done.stderr


def test_windows_is_pointed_to_wsl():
    assert "WSL" in python("sys.platform = 'win32'; import toolkeep").stderr


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_the_code_and_links_in_the_docs_work(page, tmp_path, monkeypatch):
    from examples.scripted import langchain_model, llamaindex_model

    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    names = {"model": langchain_model([]), "llm": llamaindex_model([])}
    for language, code in re.findall(r"```(python|py|toml)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "py":  # a fragment, or it needs a server or a download
            compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        else:
            (tmp_path / "toolkeep.toml").write_text(code)
            toolkeep.workspace_tools("project", config="toolkeep.toml")


def test_the_api_reference_is_that_of_the_source():
    from docs.make_api import page

    assert (ROOT / "docs" / "api.md").read_text("utf-8") == page()


def test_the_chart_shows_the_current_figures():
    from benchmarks.chart import svg

    assert (ROOT / "docs" / "chart.svg").read_text("utf-8") == svg()
