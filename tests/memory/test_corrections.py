"""A save names the older memories that it may replace."""

import re

import pytest

from tests.memory.fakes import down
from toolkeep import workspace_tools
from toolkeep.memory import SqliteMemory

CORRECTIONS = {
    "The staging port is 8001": "The staging port was moved to 9090 this week",
    "The user prefers tabs for indentation": "The user now prefers spaces for indentation",
    "Alice lives in Berlin": "Alice now lives in Paris",
    "We deploy on Fridays": "We no longer deploy on Fridays",
    "The project uses Python 3.11": "The project was upgraded to Python 3.13",
}
OTHERS = ["The user is allergic to peanuts", "Alice plays the violin", "Tests run on every push"]


def named(result):
    return re.findall(r"(?m)^- (.*) \(id: \w+, saved [\d-]+\)$", result)


@pytest.mark.parametrize("with_model", [False, True])
def test_a_correction_names_the_old_fact_and_no_other(request, tmp_path, ws, with_model):
    store = SqliteMemory(
        tmp_path / "m.db", request.getfixturevalue("model") if with_model else None
    )
    tools = workspace_tools(ws, memory=store)

    def save(text):
        return named(tools.execute("memory_save", {"content": text}).text)

    assert not [text for text in (*CORRECTIONS, *OTHERS) if save(text)]
    assert {old: save(new) for old, new in CORRECTIONS.items()} == {
        old: [old] for old in CORRECTIONS
    }
    assert len([*store.export()]) == 2 * len(CORRECTIONS) + len(OTHERS)


def test_what_is_named_is_ones_own_and_short_and_can_be_forgotten(use, store, words):
    store.save("The staging port is 1", namespace="other")
    old = store.save("The staging port is\n- 8001 " + "port " * 60)
    words.fault = down
    result = use("memory_save", content="The staging port is 9090")
    [quoted] = named(result)
    assert quoted.startswith("The staging port is - 8001") and len(quoted) < 200
    assert old.id in result and "memory_forget" in result
    assert use("memory_forget", id=old.id) == f"Forgot memory {old.id}"
    assert named(use("memory_save", content="The staging port is 9090")) == []


def test_forgetting_names_a_copy_that_remains(use, store):
    _, newer = store.save_many(["User prefers tabs", "user prefers tabs."])
    assert named(use("memory_forget", id=newer.id)) == ["User prefers tabs"]
