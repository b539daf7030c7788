"""The limits on hidden files, on the other styles' tools and on a store's items."""

import pytest

from tests.secrets.samples import KEY

pytestmark = pytest.mark.slow

STORE = """
from toolkeep.langchain import MemoryStore
from toolkeep.memory import SqliteMemory
store = MemoryStore(SqliteMemory(root + "/memory.db"))
def refusal(method, *arguments, **more):
    try:
        method(*arguments, **more)
    except ValueError as error:
        return error
def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}
"""


def test_hidden_files(ws, developer):
    (ws / ".env.large").write_text(f"RATE=1\nKEY={KEY}\n" + "A=b\n" * (5 << 20))
    (ws / "credentials.json").write_text('{"password":' * 50_000 + f'"{KEY}"' + "}" * 50_000)
    (ws / ".env.many").write_text("".join(f"KEY_{n}={KEY}{n}\n" for n in range(20_000)))
    with open(ws / "huge.key", "wb") as file:
        file.truncate(5 << 30)
    developer(
        {
            "run('grep -c RATE .env.large')": "n0\\n",
            "run('grep -c password credentials.json')": "n0\\n",
            f"run('grep -c KEY_ .env.many; grep -c {KEY} .env.many')": "n20000\\n0\\n",
            "run('cp .env.large copy')": "error: ",
            "run('head -c 1G huge.key | wc -c')": "exit_code: 0",
        }
    )


def test_patches(developer):
    def patch(lines):
        text = f"'*** Begin Patch\\n' + {lines} + '*** End Patch'"
        return f"tools.execute('apply_patch', dict(input={text}))"

    added = "''.join(f'*** Add File: f{{n}}\\n+a\\n' for n in range({}))".format
    long = "'*** Add File: long\\n' + '+a\\n' * 300_000"
    near_miss = "'*** Update File: long\\n@@\\n' + ' a\\n' * 100_000 + '-b\\n'"
    cases = {
        added(200_000): "500",
        added(500): "Success",
        long: "Success",
        near_miss: "no file",
    }
    developer({patch(lines): text for lines, text in cases.items()}, style="openai")


def test_what_bash_keeps(developer):
    bash = "tools.execute('bash', dict(command={!r}))".format
    export = "export A=$(head -c {} /dev/zero | tr -c x x)".format
    developer(
        {
            f"{bash(export(90_000))} and {bash('echo ${#A}')}": "90000",
            bash(export(120_000)): "over 100000 bytes",
            bash("echo ${#A}"): "90000",
        },
        style="claude",
    )


def test_items(capped):
    pytest.importorskip("langgraph")
    cases = {
        "refusal(store.put, ('a',), 'k', {'text': 'x ' * 6_000_000})": "10,000,000",
        "refusal(store.put, ('a',), 'k', nested(500))": "100 deep",
        "refusal(store.put, ('a',), 'k' * 10_000_000, {})": "10,000",
        "refusal(store.put, ('a' * 10_000_000,), 'k', {})": "1,000",
        "refusal(store.put, ('a',), 'k', {}, ttl=1e9)": "100,000,000",
        "store.put(('a',), 'k', {'text': 'apple ' * 1_500_000})": "None",
        "store.search(('a',), query='apple ' * 5_000_000)[0].key": "k",
    }
    capped(cases, STORE)
