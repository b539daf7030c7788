"""Random operations give the same on `MemoryStore` as on LangGraph's SQLite store, but for ranking.

The deliberate differences, on which test_store.py checks ours:

- Theirs shows an expired item until a sweep, so here both are swept after each step.
- Theirs resets `created_at` at each put, and its times are whole seconds without a zone. So its
  order without a query is arbitrary within a second; ours is compared with the order of writing.
- With a query, theirs loses items when `offset` is over `limit`, or an item has several fields. So
  our pages are compared with its whole result.
- In theirs a text that is no number counts as 0 beside a number, any number is less than any text,
  and a list never equals the operand of `$eq` or `$ne`. So a field here has one type.
- Theirs refuses a nested dict as a filter, which LangGraph's other stores take.
- For `max_depth=0` theirs gives `("",)`.
"""

import random
import sqlite3
from contextlib import closing
from importlib import metadata

import pytest
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from packaging.version import Version

from toolkeep.langchain import MemoryStore

theirs_module = pytest.importorskip("langgraph.store.sqlite")
pytestmark = pytest.mark.skipif(
    Version(metadata.version("langgraph-checkpoint-sqlite")) < Version("3.2"),
    reason="in an older release of theirs, the prefix ('a',) also matches ('A',) and ('a-b',)",
)

LABELS = ["a", "A", "ab", "a-b", "a%", "a_", "b'\"", "北"]
KEYS = ["k", "K", "", "k'; --", "a.b", "é"]
WORDS = ["red", "car", "dog", "tea", "Lisbon", "100%", "it's", "北京"]
FIELDS = {
    "n": [-1, 0, 1, 2, 2.5, 10],
    "kind": ["x", "X", "y", "it's", "é", ""],
    "done": [True, False],
    "meta.rank": [1, 2, 3],
}
OPERATORS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]
EVERYTHING = 10_000


class Connection(sqlite3.Connection):
    """Many a Python can't load sqlite-vec. Ranking is not compared, so any distance will do."""

    def enable_load_extension(self, enabled):
        pass

    def load_extension(self, path):
        self.create_function("vec_distance_cosine", 2, lambda first, second: 0.5)


@pytest.fixture
def theirs():
    with closing(sqlite3.connect(":memory:", isolation_level=None, factory=Connection)) as db:
        db.execute("PRAGMA foreign_keys = ON")  # or a replaced item keeps its old vectors
        index = {"dims": 1, "embed": lambda texts: [[1.0] for _ in texts]}
        yield theirs_module.SqliteStore(db, index=index)


class Chance(random.Random):
    def labels(self, least, most, more=()):
        pool = [*LABELS, *LABELS[:2] * 4, *more]
        return tuple(self.choices(pool, k=self.randint(least, most)))

    def value(self):
        value = {name: self.choice([*each, None]) for name, each in FIELDS.items()}
        value["meta"] = {"rank": value.pop("meta.rank")}
        value["text"] = " ".join(self.sample(WORDS, 3))
        value["tags"] = self.sample(WORDS[:2], self.randint(0, 2))
        return {name: each for name, each in value.items() if self.random() < 0.8}

    def filter(self):
        wanted = {}
        for name in self.sample([*FIELDS], self.choice([0, 0, 1, 1, 2])):
            operators = self.sample(OPERATORS, self.randint(0, 2))
            tests = {operator: self.choice(FIELDS[name]) for operator in operators}
            wanted[name] = tests or self.choice([*FIELDS[name], None, {"$ne": None}])
        return wanted | ({"tags": WORDS[:1]} if self.random() < 0.1 else {})

    def op(self, written):
        place = self.labels(1, 3), self.choice(KEYS)
        if written and self.random() < 0.5:
            place = self.choice(written)
        kind = self.choice(["put"] * 4 + ["search"] * 3 + ["delete", "get", "list"])
        if kind == "put":
            index = self.choice([None, None, False, ["text"], ["tags[*]", "meta.rank"]])
            return PutOp(*place, self.value(), index, self.choice([None, None, None, 60, -5]))
        if kind == "search":
            query = self.choice([None, "", *WORDS[:3], "nothing like it"])
            return SearchOp(self.labels(0, 2), self.filter(), EVERYTHING, 0, query)
        if kind == "list":
            kinds = self.sample(["prefix", "suffix"], self.randint(0, 2))
            conditions = tuple(MatchCondition(k, self.labels(1, 2, "****")) for k in kinds)
            page = self.choice([0, 3, 100]), self.choice([0, 0, 2])
            return ListNamespacesOp(conditions, self.choice([None, 1, 2, 5]), *page)
        return GetOp(*place) if kind == "get" else PutOp(*place, None)


def place_of(item):
    return item.namespace, item.key


def comparable(op, result):
    if isinstance(op, SearchOp):
        return sorted((*place_of(item), item.value, item.score is None) for item in result)
    return (*place_of(result), result.value) if isinstance(op, GetOp) and result else result


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "embeds"), [(0, True), (1, False)])
def test_random_operations_agree(open_store, words, theirs, seed, embeds):
    ours, chance = MemoryStore(open_store(words if embeds else None)), Chance(seed)
    written, found = [], 0
    for _ in range(150):
        ops = [chance.op(written) for _ in range(chance.choice([1, 1, 2, 6]))]
        for op in (op for op in ops if isinstance(op, SearchOp)):
            [whole] = ours.batch([op])
            start, size = chance.randint(0, 12), chance.randint(0, 6)
            assert ours.batch([op._replace(offset=start, limit=size)]) == [whole[start:][:size]]
            if not op.query:
                places = [*map(place_of, whole)]
                assert places == [place for place in reversed(written) if place in places]
            found += len(whole)
        for op, mine, expected in zip(ops, ours.batch(ops), theirs.batch(ops), strict=True):
            assert comparable(op, mine) == comparable(op, expected), op
        assert ours.sweep_ttl() == theirs.sweep_ttl()
        changed = [*dict.fromkeys(place_of(op) for op in ops if isinstance(op, PutOp))]
        written = [place for place in written if place not in changed] + changed
    assert found > 300
