import asyncio
import runpy
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import wraps
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from examples.scripted import langchain_model
from toolkeep import CallContext, ConfigError, Decision, workspace_tools
from toolkeep._runtime.ordering import turns
from toolkeep.deepagents import WorkspaceBackend
from toolkeep.langchain import InOrder, _steps, to_langchain

GO = {"messages": [("user", "Go")]}
THREAD = {"configurable": {"thread_id": "t"}}


def yes(request):
    return True


def write(path, content="x"):
    return "write_file", {"file_path": path, "content": content}


def read(path, **more):
    return "read_file", {"file_path": path, **more}


def execute(command, **more):
    return "execute", {"command": command, **more}


def agent_of(tools, *script, context=None, backend=None, extra=None, **options):
    backend = backend or WorkspaceBackend(tools, context=context)
    return create_deep_agent(langchain_model(script), extra, backend=backend, **options)


def answers(state):
    found = [message for message in state["messages"] if message.type == "tool"]
    return [message.text for message in sorted(found, key=lambda m: m.tool_call_id)]


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def invoke(agent, given=GO, config=THREAD, **options):
        if request.param == "sync":
            return agent.invoke(given, config, **options)
        return asyncio.run(agent.ainvoke(given, config, **options))

    return invoke


@pytest.fixture
def backend(tools):
    return WorkspaceBackend(tools)


def every_operation(backend):
    """Each operation's error, by the tool whose rules it follows."""
    ran = backend.execute("touch made")
    return {
        "list_files": [backend.ls("/").error, backend.glob("*").error],
        "search_files": [backend.grep("old").error],
        "read_file": [
            backend.read("/a.txt").error,
            backend.read("/a.txt", limit=0).error,
            backend.read("/a.png").error,
            backend.download_files(["/a.txt"])[0].error,
        ],
        "write_file": [
            backend.write("/b", "x").error,
            backend.upload_files([("/c", b"")])[0].error,
        ],
        "edit_file": [backend.edit("/a.txt", "old", "new").error],
        "delete_file": [backend.delete("/a.png").error],
        "shell_exec": [ran.output if ran.exit_code else None],
    }


@pytest.fixture
def files(ws):
    (ws / "a.txt").write_text("old\n")
    (ws / "a.png").write_bytes(b"\x89PNG")


def refusing(errors):
    assert all(all(each) or not any(each) for each in errors.values()), errors
    return {name for name, each in errors.items() if all(each)}


CHANGING = {"write_file", "edit_file", "delete_file", "shell_exec"}
NAMES = sorted({"list_files", "search_files", "read_file", *CHANGING})


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("how", ["ask", "only", "agent", "policy"])
def test_a_rule_for_one_of_our_tools_stops_its_operations_and_no_others(ws, files, name, how):
    class Own:
        def check(self, tool, call, context):
            return Decision("deny" if how == "policy" and call.name == name else "allow", "no")

    others = [each for each in NAMES if each != name]
    with workspace_tools(
        ws,
        preset="coding",
        config={"tools": {"ask": [name] * (how == "ask")}, "agents": {"a": {"tools": others}}},
        agent="a" if how == "agent" else None,
        policy=Own(),
        approve=lambda request: how != "ask" or request.call.name != name,
    ) as tools:
        backend = WorkspaceBackend(tools.only(others) if how == "only" else tools)
        assert refusing(every_operation(backend)) == {name}
    done = {
        "write_file": (ws / "b").exists() or (ws / "c").exists(),
        "edit_file": (ws / "a.txt").read_text() == "new\n",
        "delete_file": not (ws / "a.png").exists(),
        "shell_exec": (ws / "made").exists(),
    }
    assert {each for each in done if done[each]} == CHANGING - {name}


@pytest.mark.parametrize("preset, off", [("read-only", CHANGING), ("strict", {"delete_file"})])
def test_the_presets_hold(make, files, preset, off):
    assert refusing(every_operation(WorkspaceBackend(make(preset, approve=yes)))) == off


def test_listeners_and_policies_see_our_names_and_paths_from_the_workspace(make, ws):
    events = []
    backend = WorkspaceBackend(make(on_event=events.append))
    backend.write("/src/a.py", "one\n")
    backend.read(f"{ws}/src/a.py", offset=0, limit=5)
    backend.upload_files([("/b.bin", b"\xff\x00")])
    ends = [(event.call.name, event.call.args) for event in events if event.kind == "end"]
    assert [(name, args["path"]) for name, args in ends] == [
        ("write_file", "src/a.py"),
        ("read_file", "src/a.py"),
        ("write_file", "b.bin"),
    ]
    assert (ends[1][1]["offset"], ends[1][1]["limit"]) == (1, 5)
    assert ends[2][1]["content"].encode(ends[2][1]["encoding"]) == b"\xff\x00"


def test_a_replaced_tool_is_not_stepped_around(tools, backend, files):
    original = next(each for each in tools if each.name == "read_file")
    redacting = wraps(original.function)(lambda **_: "(redacted)")
    tools.register(replace(original, function=redacting), replace=True)
    assert "read_file was replaced" in backend.read("/a.txt").error


def test_every_spelling_of_a_path_is_the_same_file(ws, tmp_path):
    (tmp_path / "link").symlink_to(ws)
    with workspace_tools(tmp_path / "link", preset="coding", approve=yes) as tools:
        backend = WorkspaceBackend(tools)
        real = backend.write("/src/x.py", "hello").path
        assert real == f"{ws}/src/x.py"
        seen = backend.execute("realpath src/x.py").output.strip()
        for path in ("/src/x.py", "src/x.py", "./src/x.py", seen, f"{tmp_path}/link/src/x.py"):
            assert backend.read(path).file_data["content"] == "hello"
        shown = [
            backend.ls("/src").entries[0]["path"],
            backend.glob("*.py").matches[0]["path"],
            backend.glob(f"{ws}/src/*.py").matches[0]["path"],
            backend.glob("/src/*.py").matches[0]["path"],
            backend.grep("hell").matches[0]["path"],
        ]
        assert set(shown) == {real} and backend.execute(f"cat {real}").output == "hello"
        assert "the workspace's /src/x.py is ./src/x.py" in backend.execute("cat /src/x.py").output


def test_nothing_outside_or_hidden_is_reached(backend, ws, canary):
    (ws / "out").symlink_to(canary.parent)
    (ws / ".env").write_text("CANARY\n")
    for path in (str(canary), "/../ws-other/canary.txt", "/out/canary.txt", "/.env", "/a\0"):
        assert backend.read(path).error and backend.download_files([path])[0].content is None
        assert backend.write(path, "x").error and backend.upload_files([(path, b"x")])[0].error
        assert backend.edit(path, "CANARY", "x").error and backend.delete(path).error
        assert backend.grep("CANARY", path).error
    assert backend.ls("/out").error and backend.glob("*", str(canary.parent)).error
    assert backend.glob("../*").error and backend.grep("CANARY").matches == []
    assert [entry["path"] for entry in backend.ls("/").entries] == [f"{ws}/out"]
    assert canary.read_text() == (ws / ".env").read_text() == "CANARY\n"
    codes = [r.error for r in backend.download_files(["/.env", "/out/canary.txt", "/", "/no/a"])]
    assert codes == ["permission_denied", "invalid_path", "is_directory", "file_not_found"]


def test_commands_are_sandboxed(full, backend, canary):
    done = backend.execute(f"cat {canary}")
    assert done.exit_code == 1 and "CANARY" not in done.output


def test_a_command_is_stopped_at_its_timeout_and_zero_means_the_setting(make):
    backend = WorkspaceBackend(make(timeout=1, approve=yes))
    assert backend.execute("true", timeout=0).exit_code == 0
    done = backend.execute("echo begun; sleep 20", timeout=3600)
    assert done.exit_code == 124 and "begun" in done.output and "after 1 s" in done.output
    assert backend.execute("sudo true").exit_code == 126


@pytest.mark.slow
async def test_cancelling_a_run_stops_its_command(tools, ws):
    agent = agent_of(tools, [execute("touch begun; sleep 1; touch late"), write("/later")])
    task = asyncio.create_task(agent.ainvoke(GO))
    while not (ws / "begun").exists():
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.sleep(1.5)
    assert [path.name for path in ws.iterdir()] == ["begun"]


def test_pages_join_up_within_the_output_limit(make, ws):
    lines = ["", *(f"{n} " + "é" * (n % 40) for n in range(300)), "", ""]
    (ws / "a").write_text("\r\n".join(lines) + "\r\n", "utf-16")
    backend, offset, got = WorkspaceBackend(make(tools={"max_output_bytes": 1000})), 0, []
    while offset is not None:
        page = backend.read("/a", offset)
        assert len(page.file_data["content"].encode()) <= 1000 and page.start_line == offset + 1
        got, offset = got + page.file_data["content"].split("\n"), page.next_offset
    assert got == lines and page.total_lines == len(lines)
    assert "smaller offset" in backend.read("/a", len(lines)).error
    (ws / "a").write_text("☃" * 5000 + "\nnext\n")
    page = backend.read("/a")
    assert page.file_data["content"].endswith("read the rest with a command]")
    assert page.next_offset == 1


def test_results_that_are_cut_say_so(make, ws):
    for n in range(100):
        (ws / f"log-12:30:{n:02}.txt").write_text("a\t1\tneedle\n")
    backend = WorkspaceBackend(make())
    first = {"path": f"{ws}/log-12:30:00.txt", "line": 1, "text": "a\t1\tneedle"}
    assert backend.grep("needle", max_count=1).matches == [first]
    assert [backend.grep("needle", max_count=n).truncated for n in (99, 100)] == [True, False]
    small = WorkspaceBackend(make(tools={"max_output_bytes": 1000}))
    assert small.glob("*.txt").truncated and small.grep("needle").truncated
    assert "with glob" in small.ls("/").error


def test_glob_finds_ignored_files_only_if_no_others_match(backend, ws):
    backend.upload_files([("/.gitignore", b"dist\n"), ("/dist/a.js", b""), ("/src/a.js", b"")])
    assert [m["path"] for m in backend.glob("*.js").matches] == [f"{ws}/src/a.js"]
    assert [m["path"] for m in backend.glob("dist/*").matches] == [f"{ws}/dist/a.js"]


def test_write_keeps_a_files_form_and_upload_does_not(backend, ws):
    (ws / "a").write_bytes("Le résumé a été envoyé\r\n".encode("cp1252"))
    assert backend.read("/a").file_data["content"].endswith("(a guess)]")
    backend.write("/a", "thé\n")
    assert (ws / "a").read_bytes() == b"th\xe9\r\n"
    assert "a guess" in backend.write("/a", "☃\n").error
    (ws / "b").write_bytes("Le résumé a été envoyé\r\n".encode("cp1252"))
    backend.write("/b", "☃\n")
    assert (ws / "b").read_bytes() == "☃\r\n".encode()
    backend.upload_files([("/a", b"one\n")])
    assert (ws / "a").read_bytes() == b"one\n"


def test_a_refusal_is_an_error_whose_advice_names_the_models_tools(make, invoke):
    turn = [read("/src/nothing.py"), write("/.git/config"), ("delete", {"file_path": "/a"})]
    state = invoke(agent_of(make("strict"), turn))
    missing, protected, withheld = answers(state)
    assert all(m.status == "error" for m in state["messages"] if m.type == "tool")
    assert "call glob with pattern='**/nothing.py'" in missing
    assert protected.startswith("Error: .git/config is protected") and "ask the user" in withheld


def chain(size):
    """A turn in which each call depends on the one before."""
    turn = []
    for n in range(size):
        turn += [write(f"/{n}", f"{n}\n"), execute(f"cat {n} >> log"), read("/log")]
    return turn


@pytest.mark.parametrize("middleware", [[], [InOrder()]], ids=["alone", "InOrder"])
def test_a_turn_takes_effect_in_order(tools, ws, invoke, middleware):
    agent = agent_of(tools, chain(3), middleware=middleware)
    for _ in range(2):
        logs = answers(invoke(agent))[2::3]
        assert [log.split("\n")[1:] for log in logs] == [["0"], ["0", "1"], ["0", "1", "2"]]
        (ws / "log").unlink()


def test_order_holds_when_a_call_is_held_up_and_beside_our_other_tools(tools, ws, invoke):
    def context(run):
        time.sleep(0.2 * (run.tool_call_id == "call_0_1"))
        return CallContext(user="u")

    turn = [("list_files", {}), *chain(1), ("list_files", {})]
    extra = to_langchain(tools.only(["list_files"]))
    assert answers(invoke(agent_of(tools, turn, context=context, extra=extra)))[3].endswith("\n0")


def test_our_tools_share_the_backends_order_even_in_place_of_its_own(tools):
    def edit(old, new):
        return "edit_file", {"path": "a", "old_string": old, "new_string": new}

    move = "move_file", {"source": "a", "destination": "b"}
    turn = [execute("echo one > a"), edit("one", "two"), edit("two", "three"), move, read("/b")]
    agent = agent_of(tools, turn, extra=to_langchain(tools.only(["edit_file", "move_file"])))
    assert answers(agent.invoke(GO, {"max_concurrency": 5}))[-1].endswith("\nthree")


def test_a_change_that_deepagents_refuses_is_not_waited_for(tools, invoke, monkeypatch):
    monkeypatch.setattr(turns, "ARRIVAL_TIMEOUT", 20)
    started = time.monotonic()
    _, second, page = answers(invoke(agent_of(tools, [write("/a", "1"), write("a"), read("/a")])))
    assert "not allowed" in second and page.endswith("\n1") and time.monotonic() < started + 20


@pytest.mark.parametrize("middleware", [[], [InOrder()]], ids=["alone", "InOrder"])
def test_other_tools_are_ordered_with_the_backend(tools, ws, invoke, middleware):
    @tool
    def slow() -> str:
        """Write slowly."""
        time.sleep(0.2)
        return str((ws / "a").write_text("slow"))

    look = tool("look", description="Look.")(lambda: (ws / "a").read_text())
    turn = [("slow", {}), read("/a"), execute("sleep 0.2; printf later > a"), ("look", {})]
    results = answers(invoke(agent_of(tools, turn, extra=[slow, look], middleware=middleware)))
    assert results[1].endswith("\nslow") and results[3] == "later"


def test_with_in_order_a_file_kept_in_the_state_is_read_in_the_turn_that_wrote_it(backend, invoke):
    routed = CompositeBackend(backend, {"/notes/": StateBackend()})
    turn = [write("/notes/a", "kept"), read("/notes/a")]
    agent = agent_of(None, turn, backend=routed, middleware=[InOrder()])
    assert answers(invoke(agent))[1].endswith("\nkept")


def test_neighbouring_reads_run_together(ws, files):
    both = threading.Barrier(2, timeout=5)

    class Meeting:
        def check(self, tool, call, context):
            both.wait()
            return Decision("allow")

    agent = agent_of(
        workspace_tools(ws, preset="read-only", policy=Meeting()), [read("/a.txt")] * 2
    )
    assert answers(agent.invoke(GO)) == ["@@ lines 1-1 of 1 @@\nold"] * 2


def asking(make, *names):
    """Tools whose approver pauses the run for these tools."""
    return make(
        tools={"ask": names},
        approve=lambda r: r.call.name not in names or interrupt(r.call.args),
    )


@pytest.mark.parametrize("middleware", [[], [InOrder()]], ids=["alone", "InOrder"])
@pytest.mark.parametrize("restart", [False, True])
def test_an_interrupt_pauses_the_turn_and_nothing_runs_twice(make, ws, invoke, middleware, restart):
    turn = [execute("echo 1 >> log"), write("/a"), execute("ls >> log"), write("/b"), read("/log")]
    options = {"checkpointer": InMemorySaver(), "middleware": middleware}
    state = invoke(agent := agent_of(asking(make, "write_file"), turn, **options))
    for name, answer, log in (("a", True, "1\n"), ("b", False, "1\na\nlog\n")):
        [question] = state["__interrupt__"]
        assert question.value["path"] == name
        assert (ws / "log").read_text() == log and not (ws / name).exists()
        if restart:
            _steps._paused.clear()
            agent = agent_of(asking(make, "write_file"), turn, **options)
        state = invoke(agent, Command(resume=answer))
    assert "did not approve" in answers(state)[3] and answers(state)[4].endswith("\n1\na\nlog")
    assert not (ws / "b").exists()


def test_deepagents_own_approval_works_too(tools, ws, invoke):
    turn = [write("/a"), write("/b"), execute("ls")]
    agent = agent_of(tools, turn, checkpointer=InMemorySaver(), interrupt_on={"write_file": True})
    assert invoke(agent)["__interrupt__"]
    state = invoke(agent, Command(resume={"decisions": [{"type": "reject"}, {"type": "approve"}]}))
    assert answers(state)[2].startswith("b\n")


def test_glob_cannot_ask_but_waits_behind_a_call_that_does(make, ws, files, invoke):
    turn = [("glob", {"pattern": "*"}), write("/b")]
    state = invoke(agent_of(asking(make, "list_files"), turn, checkpointer=InMemorySaver()))
    assert "can't wait for an approval" in answers(state)[0] and (ws / "b").exists()
    turn = [write("/c", "new"), ("glob", {"pattern": "*"}), read("/c")]
    invoke(agent := agent_of(asking(make, "write_file"), turn, checkpointer=InMemorySaver()))
    _, found, page = answers(invoke(agent, Command(resume=True)))
    assert str(ws / "c") in found and page.endswith("\nnew")


@pytest.mark.slow
def test_a_sub_agent_keeps_order_and_can_pause(make, ws, invoke):
    helper = {"name": "helper", "description": "Helps", "model": langchain_model([chain(2)])}
    task = "task", {"subagent_type": "helper", "description": "Go"}
    options = {"subagents": [helper], "checkpointer": InMemorySaver(), "middleware": [InOrder()]}
    state = invoke(agent := agent_of(asking(make, "write_file"), [task], **options))
    for name in "01":
        assert [question.value["path"] for question in state["__interrupt__"]] == [name]
        state = invoke(agent, Command(resume=True))
    assert (ws / "log").read_text() == "0\n1\n"


BIG = execute("echo ran >> log; seq 17000")


def test_a_large_result_is_saved_where_the_model_can_read_it(tools, ws, invoke):
    saved = f"{ws}/large_tool_results/call_0_0"
    stub, page = answers(invoke(agent_of(tools, [BIG], [read(saved, offset=8999, limit=1)])))
    assert saved in stub and page.endswith("\n9000")


def test_saving_a_large_result_never_pauses_and_so_never_repeats_its_command(make, ws, invoke):
    state = invoke(agent_of(asking(make, "write_file"), [BIG], checkpointer=InMemorySaver()))
    assert "__interrupt__" not in state and "\n9000\n" in answers(state)[0]
    assert [path.name for path in ws.iterdir()] == ["log"]


def test_its_own_files_can_be_kept_out_of_the_workspace(tools, ws, invoke):
    routes = {"/artifacts/": StateBackend()}
    backend = CompositeBackend(WorkspaceBackend(tools), routes, artifacts_root="/artifacts")
    again = read("/artifacts/large_tool_results/call_0_0", offset=8999, limit=1)
    assert answers(invoke(agent_of(tools, [BIG], [again], backend=backend)))[1].endswith("\n9000")
    assert [path.name for path in ws.iterdir()] == ["log"]


def test_memory_skills_and_history_go_through_the_workspace(tools, ws, invoke):
    backend = WorkspaceBackend(tools)
    backend.write("/AGENTS.md", "Be brief.")
    backend.write("/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up\n---\n")
    summary = SummarizationMiddleware(
        langchain_model([]), backend=backend, trigger=("messages", 3), keep=("messages", 1)
    )
    options = {"memory": ["./AGENTS.md", "/none.md"], "skills": ["/skills/"]}
    agent = agent_of(tools, middleware=[summary], checkpointer=InMemorySaver(), **options)
    for word in ("first", "second", "third", "fourth"):
        invoke(agent, {"messages": [("user", word)]})
    values = agent.get_state(THREAD).values
    assert values["memory_contents"] == {"./AGENTS.md": "Be brief."}
    assert [skill["path"] for skill in values["skills_metadata"]] == [f"{ws}/skills/tidy/SKILL.md"]
    history = "".join(path.read_text() for path in ws.glob("conversation_history/*"))
    assert "first" in history and "third" in history


def test_saving_the_history_does_not_pause(make, ws):
    backend = WorkspaceBackend(asking(make, "write_file"))
    summary = SummarizationMiddleware(
        langchain_model([]), backend=backend, trigger=("messages", 3), keep=("messages", 1)
    )
    agent = agent_of(None, backend=backend, middleware=[summary], checkpointer=InMemorySaver())
    agent.invoke(GO, THREAD)
    with pytest.warns(UserWarning, match="history"):
        assert "__interrupt__" not in agent.invoke(GO, THREAD)
    assert not list(ws.iterdir())


@pytest.fixture
def homes(ws):
    events = []

    def home(context):
        (ws / context.user).mkdir(exist_ok=True)
        return ws / context.user

    with workspace_tools(home, preset="coding", approve=yes, on_event=events.append) as tools:
        yield tools, events


async def by_user(run):
    return CallContext(user=run.context["user"])


@pytest.mark.slow
def test_one_agent_and_its_sub_agent_serve_many_users(homes, ws, invoke):
    tools, events = homes
    inner = [write("/sub", "x"), execute("basename $PWD >> sub")]
    helper = {"name": "helper", "description": "Helps", "model": langchain_model([inner])}
    task = "task", {"subagent_type": "helper", "description": "Go"}
    agent = agent_of(tools, [task], [read("/sub")], context=by_user, subagents=[helper])

    def serve(user):
        config = {"configurable": {"thread_id": f"of {user}"}}
        return answers(invoke(agent, GO, config, context={"user": user}))[1]

    users = [f"u{n}" for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(serve, users)) == [f"@@ lines 1-1 of 1 @@\nx{u}" for u in users]
    seen = {(e.context.user, e.context.session) for e in events}
    assert seen == {(user, f"of {user}") for user in users}


@pytest.mark.parametrize("context", [None, {}, {"user": None}])
def test_a_missing_identity_fails_closed(make, ws, invoke, context):
    events = []
    tools = make(approve=yes, on_event=events.append)
    agent = agent_of(
        tools, [write("/a"), execute("touch b"), ("ls", {"path": "/"})], context=by_user
    )
    for text in answers(invoke(agent, context=context)):
        assert "doesn't say who is calling" in text
    assert [event.result.is_error for event in events if event.kind == "end"] == [True] * 3
    assert refusing(every_operation(WorkspaceBackend(tools, context=by_user))) == set(NAMES)
    assert not list(ws.iterdir())


def test_a_folder_function_that_fails_denies(ws, files):
    backend = WorkspaceBackend(workspace_tools(lambda c: {}[c.user], preset="coding", approve=yes))
    assert refusing(every_operation(backend)) == set(NAMES)


async def test_one_runs_long_command_delays_no_other(tools, ws):
    waiting = agent_of(
        tools, [execute("touch begun; until [ -e go ]; do sleep 0.02; done", timeout=9)]
    )
    task = asyncio.create_task(waiting.ainvoke(GO))
    while not (ws / "begun").exists():
        await asyncio.sleep(0.01)
    await agent_of(tools, [write("/go")]).ainvoke(GO)
    assert "exit code 0" in answers(await task)[0]


def test_events_reach_the_runs_stream(tools):
    backend = WorkspaceBackend(tools, events=True)
    agent = agent_of(tools, [execute("echo one; sleep 0.2")], backend=backend)
    news = list(agent.stream(GO, stream_mode="custom"))
    assert {n["tool_call_id"] for n in news} == {"call_0_0"} and len({n["id"] for n in news}) == 1
    assert [n["kind"] for n in news][-3:] == ["start", "progress", "end"]


def test_output_is_masked_if_the_settings_say_so(make, ws, monkeypatch):
    monkeypatch.setenv("PASSED", "hunter2-hunter2")
    backend = WorkspaceBackend(make(tools={"mask_output": True}, env=["PASSED"], approve=yes))
    assert backend.execute("echo is $PASSED | tee a").output == "is ***\n"
    assert backend.read("/a").file_data["content"] == "is ***"
    assert backend.grep("is").matches[0]["text"] == "is ***"


def test_mistakes_in_the_set_up_are_named(ws):
    with pytest.raises(ConfigError, match="workspace_tools"):
        WorkspaceBackend(ws)
    code = "import sys; sys.modules['deepagents'] = None; import toolkeep.deepagents"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'deepagents<" in done.stderr


def test_the_example(monkeypatch, capsys):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)
    runpy.run_path(str(examples / "deep_agent.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for line in ("AssertionError", "Error: .env is hidden", "edit_file needs approval"):
        assert line in printed
    assert "Passed.\n\n[Command succeeded" in printed


def test_in_developer_tmp_is_the_commands(make, full):
    backend = WorkspaceBackend(make("developer"))
    assert backend.execute("echo word > /tmp/a").exit_code == 0
    assert backend.read("/tmp/a").file_data["content"] == "word"
    assert backend.grep("word", "/tmp").matches == [{"path": "/tmp/a", "line": 1, "text": "word"}]


def test_matches_are_masked_like_any_output(make, ws, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "a1B2c3D4e5F6")
    (ws / "a").write_text("key a1B2c3D4e5F6\nkey Authorization: Bearer z9Y8x7W6v5U4t3S2")
    tools = make(tools={"mask_output": True}, env=["SERVICE_TOKEN"])
    texts = [match["text"] for match in WorkspaceBackend(tools).grep("key").matches]
    assert texts == [
        row[4:] for row in tools.execute("search_files", {"pattern": "key"}).text.split("\n")[:2]
    ]
    assert "a1B2" not in texts[0]
