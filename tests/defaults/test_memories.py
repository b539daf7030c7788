"""Texts that look alike may mean different things, so each is kept and found."""

import pytest

from tests.memory.conftest import dsn, open_store, server, words  # noqa: F401
from toolkeep import workspace_tools

PAIRS = [
    ("use git branch -d", "use git branch -D"),
    ("the limit is 5 Mb", "the limit is 5 MB"),
    ("Polish is hard", "polish is hard"),
    ("die Maße zählen", "die Masse zählen"),
    ("We deploy on Friday.", "We deploy on Friday?"),
    ("run git log main..", "run git log main..."),
    ("quit vim with :q", "quit vim with :q!"),
    ("the separator is ', '", "the separator is ','"),
    ("recipes start with '\t'", "recipes start with ' '"),
    ("the offset is 5", "the offset is -5"),
    ("Ann reports to Bob", "Bob reports to Ann"),
]


@pytest.mark.parametrize("has_embedder", [False, True])
def test_both_are_kept_and_found(ws, preset, open_store, words, has_embedder):  # noqa: F811
    store = open_store(words if has_embedder else None)
    with workspace_tools(ws, preset=preset, memory=store) as tools:
        for number, pair in enumerate(PAIRS):
            tags = [f"pair{number}"]
            for text in pair:
                tools.execute("memory_save", {"content": text, "tags": tags})
            for search in ({"query": pair[0]}, {"query": pair[1]}, {"query": "", "tags": tags}):
                found = tools.execute("memory_search", search).text
                assert all(f"] {text}\n" in found for text in pair), found
    assert len([*store.export()]) == 2 * len(PAIRS)
