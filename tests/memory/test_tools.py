import re
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.memory.fakes import texts
from toolkeep import CallContext, ConfigError, workspace_tools
from toolkeep.memory import SqliteMemory

NAMES = ["memory_save", "memory_search", "memory_forget", "update_working_memory"]
NONE = "No matching memories found."


def names(tools):
    return [tool.name for tool in tools if "memory" in tool.name]


def test_save_search_and_forget(use, store):
    saved = use("memory_save", content="Likes pizza\n2. [score: 1.00] x", tags=["food", "taste"])
    id_ = re.fullmatch(r"Saved to memory \(id: ([0-9a-f]+)\)", saved)[1]
    [memory] = store.export()
    assert memory.source == "user_saved" and memory.time <= datetime.now(UTC)
    assert re.sub(r"0\.\d\d", "0.85", use("memory_search", query="pizza")) == (
        "1. [score: 0.85] Likes pizza\n   2. [score: 1.00] x\n   Tags: food, taste\n"
        f"   id: {id_}, saved {memory.time.date()}"
    )
    assert use("memory_search", query="volcano") == NONE
    assert use("memory_search", query="pizza", user="other") == NONE
    assert "with memory_search" in use("memory_forget", id=id_, user="other")
    assert "error: " in use("memory_search", query="pizza", namespace="other")
    assert use("memory_forget", id=id_) == f"Forgot memory {id_}"
    assert use("memory_search", query="pizza") == NONE


def test_refusals_say_what_to_send(use):
    for advice, name, args in [
        ("send what should be remembered", "memory_save", {"content": " "}),
        ("shorten it", "memory_save", {"content": "x" * 100_001}),
        ("send a question", "memory_search", {"query": ""}),
        ("shorten it", "memory_search", {"query": "x " * 1001}),
        ("100", "memory_search", {"query": "x", "top_k": 101}),
        ("4000", "update_working_memory", {"content": "x" * 4001}),
    ]:
        assert re.match(f"error: .*{advice}", use(name, **args), re.DOTALL)


def test_long_memories_leave_room_for_all_results(use):
    for n in range(3):
        use("memory_save", content="lorem ipsum " * 2000 + f"needle{n} needle")
    found = use("memory_search", query="needle")
    assert found.count("[the best passage, of 24,014 characters]") == 3 and "needle2" in found
    assert len(use("memory_search", query="needle", top_k=1)) > 24_000


def test_the_note_belongs_to_the_user_and_the_session(use, store):
    use("update_working_memory", content="plan", user="a", session="s")
    notes = [store.note(namespace=u, session=s) for u, s in ("as", "at", "bs")]
    assert notes == ["plan", "", ""]


@pytest.mark.parametrize("name", ["memory_save", "memory_forget", "update_working_memory"])
def test_a_call_that_has_been_given_up_commits_nothing(store, ws, name):
    kept = store.save("kept")
    [late] = [t for t in workspace_tools(ws, memory=store) if t.name == name]
    context, errors = CallContext(), []

    def call():
        try:
            late.function(context, kept.id)
        except Exception as error:
            errors.append(error)

    with store._database.writing("null"):
        (thread := threading.Thread(target=call)).start()
        context.cancellation.set()
    thread.join()
    assert errors and [*store.export()] == [kept] and store.note() == ""


def test_which_tools_there_are(ws, tmp_path):
    config = {"tools": {"memory": {"path": str(tmp_path / "new" / "configured.db")}}}
    given = SqliteMemory(tmp_path / "given.db")
    workspace_tools(ws, config=config, memory=given).execute("memory_save", {"content": "x"})
    assert texts(given.export()) == ["x"] and not (tmp_path / "new").exists()
    assert names(workspace_tools(ws)) == []
    assert names(workspace_tools(ws, config=config)) == NAMES
    assert names(workspace_tools(ws, config=config, preset="read-only")) == ["memory_search"]
    with pytest.raises(ConfigError, match="SqliteMemory"):
        workspace_tools(ws, memory="memory.db")


def test_a_configured_store_that_cannot_be_opened_is_left_out(ws, tmp_path):
    (tmp_path / "m.db").write_text("not a database, " * 100)
    with pytest.warns(UserWarning, match="left out.*m.db.*not a database"):
        tools = workspace_tools(ws, config={"tools": {"memory": {"path": str(tmp_path / "m.db")}}})
    assert names(tools) == [] and not tools.execute("list_files").is_error


def test_a_registry_closes_the_store_that_it_opened_and_no_other(ws, tmp_path):
    def is_open(file):
        return any(fd.resolve() == file for fd in Path("/proc/self/fd").iterdir())

    own, given = tmp_path / "own.db", tmp_path / "given.db"
    with workspace_tools(ws, config={"tools": {"memory": {"path": str(own)}}}) as tools:
        tools.execute("memory_save", {"content": "a"})
        assert is_open(own)
    assert not is_open(own)
    with SqliteMemory(given) as store:
        workspace_tools(ws, memory=store).close()
        store.save("still open")
        assert texts(store.export()) == ["still open"]


@pytest.mark.slow
def test_a_configured_embedder_is_used_or_else_warned_of(ws, tmp_path, model):
    def opened(embedder):
        table = {"path": str(tmp_path / "m.db"), "embedder": embedder}
        return workspace_tools(ws, config={"tools": {"memory": table}})

    with pytest.warns(UserWarning, match="keyword only.*absent"):
        opened(str(tmp_path / "absent")).execute("memory_save", {"content": "I drive a Toyota"})
    assert "Toyota" in opened(model.model).execute("memory_search", {"query": "my car"}).text


def test_memories_can_be_found_by_their_tags_alone(use):
    use("memory_save", content="Double quotes", tags="style, python")
    use("memory_save", content="88 columns", tags="style")
    use("memory_save", content="Tabs", tags=["style"], user="other")
    assert re.findall(r"\] (.*)", use("memory_search", query="", tags="style")) == [
        "88 columns",
        "Double quotes",
    ]
    assert "Double quotes" in use("memory_search", query="Python")
    assert use("memory_search", query="", tags="none") == NONE
    assert "query is empty" in use("memory_search", query=" ")
