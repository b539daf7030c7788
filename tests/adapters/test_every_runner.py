"""What holds in every agent loop, with nothing but the tool list swapped."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest

from benchmarks.runners import LANGCHAIN, LLAMAINDEX
from toolkeep import Tier, Tool, tool

pytestmark = pytest.mark.filterwarnings("error:toolkeep")


def test_calls_take_effect_in_the_models_order(tools, run, ws):
    @tool
    def slowly(text: str, seconds: float):
        """Append after a pause."""
        time.sleep(seconds)
        with open(ws / "f", "a") as file:
            file.write(text)

    tools.register(slowly)
    appends = [("slowly", {"text": str(n), "seconds": (9 - n) / 500}) for n in range(10)]
    edits = [
        ("edit_file", {"path": "f", "old_string": a, "new_string": b}) for a, b in ("0a", "ab")
    ]
    read = ("read_file", {"path": "f"})
    results = run(tools, [*appends, read, ("nothing", {}), ("read_file", {}), *edits, read])
    assert (results[10], results[-1]) == ("     1\t0123456789", "     1\tb123456789")
    assert results[12].startswith("error: invalid arguments for read_file: missing argument")


@pytest.mark.parametrize(
    "run", sorted({*LANGCHAIN, *LLAMAINDEX} - {"AgentExecutor, sync"}), indirect=True
)
def test_reads_run_at_the_same_time(tools, run):
    tools.register(
        Tool("meet", "Meet.", {}, threading.Barrier(3, timeout=20).wait, tier=Tier.READ_ONLY)
    )
    assert sorted(run(tools, [("meet", {})] * 3)) == ["0", "1", "2"]


def test_conversations_do_not_wait_for_each_other(tools, run):
    tools.register(Tool("meet", "Meet.", {}, threading.Barrier(2, timeout=20).wait))
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: run(tools, [("meet", {})] * 2), "ab"))
    assert sorted(both[0] + both[1]) == ["0", "0", "1", "1"]


def test_a_timed_out_write_never_lands_after_the_next(tools, run):
    log = []
    tools.register(
        Tool("late", "Late.", {}, lambda: (time.sleep(0.2), log.append(1)), timeout=0.02)
    )
    tools.register(Tool("next", "Next.", {}, lambda: log.append(2)))
    assert "timed out" in run(tools, [("late", {})], [("next", {})])[0]
    assert log == [1, 2]


def test_arguments_may_have_the_names_that_frameworks_use(tools, run):
    names = [
        "self",
        "config",
        "run_manager",
        "runtime",
        "callbacks",
        "ctx",
        "args",
        "kwargs",
        "title",
    ]
    schema = {"properties": {name: {"type": "string"} for name in names}}
    tools.register(Tool("echo", "Echo.", schema, lambda **given: " ".join(given.values())))
    assert run(tools, [("echo", {name: name for name in names})]) == [" ".join(names)]


@pytest.mark.slow
@pytest.mark.parametrize("run", ["create_agent, async", "FunctionAgent"], indirect=True)
def test_an_agent_fixes_a_real_package_and_runs_its_tests(tools, run, ws):
    source = Path(jsonschema.__file__).parent  # its wheel holds its tests
    shutil.copytree(source, ws / "jsonschema", ignore=shutil.ignore_patterns("__pycache__"))
    file = ws / "jsonschema/_types.py"
    original = file.read_bytes()
    right, wrong = "return instance is None", "return instance is not None"
    file.write_bytes(original.replace(right.encode(), wrong.encode()))
    test = ("shell_exec", {"command": "python -B -m unittest jsonschema.tests.test_validators"})
    path = {"path": "jsonschema/_types.py"}
    listed, failed, found, read, _, passed = run(
        tools,
        [("list_files", {"path": "jsonschema"}), test],
        [("search_files", {"pattern": "def is_null"}), ("read_file", path)],
        [("edit_file", path | {"old_string": wrong, "new_string": right}), test],
    )
    assert "jsonschema/_types.py" in listed and found.startswith("jsonschema/_types.py:")
    assert wrong in read and "FAILED" in failed
    assert passed.startswith("exit_code: 0") and file.read_bytes() == original


def test_a_stuck_tool_holds_up_its_own_run_and_no_other(tools, run, monkeypatch):
    monkeypatch.setattr("toolkeep._runtime.runner.OVERDUE_TIMEOUT", 0.05)
    release = threading.Event()
    tools.register(Tool("stuck", "Stuck.", {}, lambda: release.wait(60), timeout=0.02))
    own, other = run(tools, [("stuck", {})], [("list_files", {})]), run(tools, [("list_files", {})])
    release.set()
    assert "still running" in own[1] and other == ["(empty folder)"]
