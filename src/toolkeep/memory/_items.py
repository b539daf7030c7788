"""Items: JSON values by namespace and key, as LangGraph's store has them.

An item's searchable text is a memory, in a namespace that no user of the tools can have.
"""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Any, NamedTuple

from . import _rows, _values
from ._database import WHOLE_STORE, Transaction
from ._record import MAX_QUERY, MAX_TEXT, NOT_TEXT, Memory, key_of_labels, labels_of
from ._request import Request, batches
from ._search import Scope
from ._store import Store, request_to

MAX_KEY = 10_000
MAX_VALUE = 10_000_000  # characters of JSON
READ_AT_ONCE = 100  # values
ANY_LABEL = "*"

Labels = Sequence[str]

_UNDER = "namespace >= ? AND namespace < ?"
_LIVE = "(expires IS NULL OR expires > ?)"
# Steps from each namespace to the next in the index, where DISTINCT would read every item.
_NAMESPACES = f"""
    WITH RECURSIVE found (label) AS (
        SELECT min(namespace) FROM items WHERE {_UNDER}
        UNION ALL
        SELECT (SELECT min(namespace) FROM items WHERE namespace > label AND namespace < ?)
        FROM found WHERE label IS NOT NULL
    )
    SELECT label FROM found
    WHERE (SELECT 1 FROM items WHERE namespace = label AND {_LIVE} LIMIT 1) = 1
"""


class Item(NamedTuple):
    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class Change(NamedTuple):
    """An item as it is to be stored, or without a value, removed. Times are in seconds."""

    namespace: str
    name: str  # a digest of the namespace and the key, which its memory has too
    created: float = 0
    updated: float = 0
    ttl: float | None = None
    expires: float | None = None
    key: str = ""
    value: str | None = None
    text: str | None = None


class _Place(NamedTuple):
    row: int
    namespace: str
    memory: int | None


def removal(labels: Labels, key: str) -> Change:
    if not isinstance(key, str) or len(key) > MAX_KEY:
        raise ValueError(f"a key must be a string of at most {MAX_KEY:,} characters")
    namespace, stored = key_of_labels(labels), json.dumps(key)
    return Change(namespace, _rows.digest_of(namespace, stored), key=stored)


def replacement(
    labels: Labels,
    key: str,
    value: object,
    text_of: Callable[[dict[str, Any]], str],
    minutes: float | None,
) -> Change:
    """`text_of` gives the text that the value is to be found by, if any."""
    plain = _values.as_json(value, "the value")
    stored = json.dumps(plain, separators=(",", ":"))
    if len(stored) > MAX_VALUE:
        raise ValueError(f"the value has {len(stored):,} characters as JSON, over {MAX_VALUE:,}")
    text = NOT_TEXT.sub(" ", text_of(plain)[:MAX_TEXT]).strip() or None
    now = time.time()
    change = removal(labels, key)._replace(created=now, updated=now, value=stored, text=text)
    if minutes is None:
        return change
    ttl = seconds_in(minutes, "ttl")
    return change._replace(ttl=ttl, expires=now + ttl)


def seconds_in(minutes: object, what: str) -> float:
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not abs(minutes) < 1e8:
        raise ValueError(f"{what} must be a number of minutes below 100,000,000, or None")
    return 60.0 * minutes


class Items:
    """A store's items. Bad input raises `ValueError`; a database that fails, `OSError`."""

    def __init__(self, store: Store, *, hide_expired: bool) -> None:
        self._store, self._hide_expired = store, hide_expired
        self._database = request_to(store).parts.database

    def get(self, labels: Labels, key: str, *, refresh: bool) -> Item | None:
        sql = f"SELECT id FROM items WHERE name = ? AND {_LIVE}"
        with self._database.reading() as db:
            rows = [row for (row,) in db.run(sql, removal(labels, key).name, self._cutoff())]
            items, expiring = _read(db, rows)
        if refresh:
            self._refresh(expiring)
        return items[0] if items else None

    def search(
        self, prefix: Labels, query: str | None, filter: object, page: slice, *, refresh: bool
    ) -> list[tuple[Item, float | None]]:
        """Items with their scores: the best first, or without a query the latest first."""
        bounds, words = _bounds(prefix), _searchable(query)
        test = None if filter in (None, {}) else _values.filter_test(filter)
        request, vector = request_to(self._store), None
        if words and request.parts.vectors:
            vector = request.query_vector(words, self._lacking_vectors(bounds))
        with self._database.reading() as db:
            under = _Selection(db, bounds, test, self._cutoff())
            scored: Sequence[tuple[int, float | None]]
            if words:
                scopes = under.scopes(request)
                scores = request.ranked(db, scopes, words, vector, page.stop) if scopes else {}
                scored = under.best(scores, page.stop)[page]
            else:
                scored = [(place.row, None) for place in under.latest(page.stop)[page]]
            items, expiring = _read(db, [row for row, _ in scored])
        if refresh:
            self._refresh(expiring)
        return [(item, score) for item, (_, score) in zip(items, scored, strict=True)]

    def namespaces(
        self, prefixes: Sequence[Labels], suffixes: Sequence[Labels], depth: int | None, page: slice
    ) -> list[tuple[str, ...]]:
        """Those that hold items and match every pattern, cut to the depth."""
        for pattern in (*prefixes, *suffixes):
            key_of_labels(pattern)
        if depth is not None:
            _check_count(depth, "max_depth")
        fixed = [*takewhile(lambda label: label != ANY_LABEL, prefixes[0] if prefixes else ())]
        with self._database.reading() as db:
            keys = _Selection(db, _bounds(fixed), None, self._cutoff()).namespaces()
        found = {
            labels[:depth]
            for labels in map(labels_of, keys)
            if all(_starts_with(labels, pattern) for pattern in prefixes)
            and all(_starts_with(labels[::-1], pattern[::-1]) for pattern in suffixes)
        }
        return sorted(found, key=".".join)[page]

    def apply(self, changes: Iterable[Change]) -> None:
        """The last change to each item counts. The values are committed before any is embedded."""
        last = [*{change.name: change for change in changes}.values()]
        request = request_to(self._store)
        due: dict[str, list[int]] = defaultdict(list)
        for batch in batches(last, lambda change: change.text):
            entries = entries_of(batch, request)
            with self._database.writing(lock_for(each.namespace for each in batch)) as db:
                for namespace, rows in write(db, batch, entries, self._cutoff()).items():
                    due[namespace] += _rows.passages_of(db, rows.values())
        if any(change.value is None for change in last):
            request.scrub()
        for namespace, passages in due.items():
            request.embed(namespace, passages)

    def sweep(self) -> int:
        """Remove the items that have expired. Gives how many."""
        sql, now, count = "SELECT namespace, name FROM items WHERE expires <= ?", time.time(), 0
        with self._database.reading() as db:
            expired = [Change(*row) for row in sorted(db.run(sql, now))]
        for batch in batches(expired, lambda change: change.text):
            with self._database.writing(lock_for(each.namespace for each in batch)) as db:
                # One may have been put again meanwhile.
                still = db.run(f"{sql} AND name IN ?", now, [each.name for each in batch])
                write(db, [Change(*row) for row in sorted(still)], {})
            count += len(still)
        if count:
            request_to(self._store).scrub()
        return count

    def _cutoff(self) -> float:
        """An item that expired by then is as good as gone."""
        return time.time() if self._hide_expired else -math.inf

    def _refresh(self, expiring: Sequence[_Place]) -> None:
        if expiring and self._database.is_writable:
            sql = "UPDATE items SET expires = ? + ttl WHERE id IN ?"
            with self._database.writing(lock_for(place.namespace for place in expiring)) as db:
                db.run(sql, time.time(), [place.row for place in expiring])

    def _lacking_vectors(self, bounds: tuple[str, str]) -> list[str]:
        sql = "SELECT namespace FROM namespaces WHERE namespace IN ? AND vectors < passages"
        with self._database.reading() as db:
            keys = _Selection(db, bounds, None, self._cutoff()).namespaces()
            return [key for (key,) in db.run(sql, keys)]


class _Selection:
    """The live items under a prefix that pass a filter, in one snapshot."""

    def __init__(
        self, db: Transaction, bounds: tuple[str, str], test: _values.Test | None, cutoff: float
    ) -> None:
        self._db, self._bounds, self._test, self._cutoff = db, bounds, test, cutoff
        self._indexed: list[_Place] | None = None

    def namespaces(self) -> list[str]:
        low, high = self._bounds
        return [key for (key,) in self._db.run(_NAMESPACES, low, high, high, self._cutoff)]

    def latest(self, count: int | None, condition: str = "true") -> list[_Place]:
        # The sum keeps a planner from reading other namespaces' items for their order.
        sql = f"""SELECT id, namespace, memory FROM items WHERE {_UNDER} AND {_LIVE}
            AND {condition} ORDER BY id + 0 DESC"""
        if count is not None and not self._test:
            sql += f" LIMIT {count}"
        places = [_Place(*row) for row in self._db.run(sql, *self._bounds, self._cutoff)]
        return [*islice(self._passing(places, self._test), count)] if self._test else places

    def scopes(self, request: Request) -> list[Scope]:
        sql = f"SELECT 1 FROM items WHERE {_UNDER} AND expires <= ? LIMIT 1"
        if not (self._test or self._db.run(sql, *self._bounds, self._cutoff)):
            return [Scope(request.terms(key)) for key in self.namespaces()]
        self._indexed = self.latest(None, "memory IS NOT NULL")
        memories = defaultdict(list)
        for place in self._indexed:
            memories[place.namespace].append(str(place.memory))
        return [
            Scope(request.terms(key), f"memory IN ({', '.join(rows)})")
            for key, rows in sorted(memories.items())
        ]

    def best(self, scores: dict[int, float], count: int) -> list[tuple[int, float]]:
        """Rows and scores. As in a search by vectors alone, unrelated items fill the places."""
        rows = dict(self._db.run("SELECT memory, id FROM items WHERE memory IN ?", [*scores]))
        best = [(rows[memory], score) for memory, score in scores.items()]
        if len(best) < count:
            others = self._indexed or self.latest(count, "memory IS NOT NULL")
            best += [(place.row, 0.0) for place in others if place.memory not in scores]
        return best

    def _passing(self, places: list[_Place], test: _values.Test) -> Iterator[_Place]:
        for start in range(0, len(places), READ_AT_ONCE):
            some = places[start : start + READ_AT_ONCE]
            sql = "SELECT id, value FROM items WHERE id IN ?"
            values = dict(self._db.run(sql, [place.row for place in some]))
            yield from (place for place in some if test(json.loads(values[place.row])))


def page_of(offset: int, limit: int) -> slice:
    _check_count(offset, "offset")
    _check_count(limit, "limit")
    return slice(offset, min(offset + limit, 1 << 62))  # which SQL's integers hold


def _check_count(number: object, what: str) -> None:
    if not isinstance(number, int) or number < 0:
        raise ValueError(f"{what} must be a whole number, 0 or more")


def _bounds(prefix: Labels) -> tuple[str, str]:
    """Each further label starts with a quote, which comes just before the hash sign."""
    key = key_of_labels(prefix)
    return key, f"{key}#"


def _starts_with(labels: Labels, pattern: Labels) -> bool:
    pairs = zip(labels, pattern, strict=False)
    return len(labels) >= len(pattern) and all(
        wanted in (label, ANY_LABEL) for label, wanted in pairs
    )


def _searchable(query: str | None) -> str:
    """A whole conversation may come as the query. Its start and its end say what it is about."""
    if not isinstance(query, str | None):
        raise ValueError(f"the query must be a string, not {type(query).__name__}")
    words = (query or "").strip()
    if len(words) > MAX_QUERY:
        words = f"{words[: MAX_QUERY // 2 - 1]} {words[-MAX_QUERY // 2 :]}"
    return NOT_TEXT.sub(" ", words).strip()


def _read(db: Transaction, rows: list[int]) -> tuple[list[Item], list[_Place]]:
    """The items in the order given, and where those are that expire."""
    sql = "SELECT id, namespace, ttl, key, value, created, updated FROM items WHERE id IN ?"
    items, expiring = {}, []
    for row, namespace, ttl, key, value, *times in db.run(sql, rows):
        created, updated = (datetime.fromtimestamp(seconds, UTC) for seconds in times)
        items[row] = Item(
            labels_of(namespace), json.loads(key), json.loads(value), created, updated
        )
        if ttl is not None:
            expiring.append(_Place(row, namespace, None))
    return [items[row] for row in rows], expiring


def as_changes(db: Transaction, rows: list[int]) -> list[tuple[Change, int | None]]:
    """What would make these items again, each with the row of its memory."""
    sql = """SELECT memory, namespace, i.name, created, updated, ttl, expires, key, value, text
        FROM items i LEFT JOIN memories m ON m.id = memory WHERE i.id IN ? ORDER BY i.id"""
    return [(Change(*fields), memory) for memory, *fields in db.run(sql, rows)]


def entries_of(changes: Iterable[Change], request: Request) -> dict[str, _rows.Entry]:
    """The memories of those that have a text, by name. Two items with one text stay two."""
    entries = {}
    for change in changes:
        if change.text:
            when = datetime.fromtimestamp(change.updated, UTC)
            memory = Memory(change.text, id=change.name, time=when)
            entry = _rows.prepared(memory, request.terms(change.namespace))
            entries[change.name] = entry._replace(digest=change.name)
    return entries


def lock_for(namespaces: Iterable[str]) -> str:
    distinct = set(namespaces)
    return distinct.pop() if len(distinct) == 1 else WHOLE_STORE


def write(
    db: Transaction,
    changes: Sequence[Change],
    entries: dict[str, _rows.Entry],
    cutoff: float = -math.inf,
) -> dict[str, dict[str, int]]:
    """Gives the memories' rows, by namespace and name. An unchanged text keeps its vectors."""
    names = [change.name for change in changes]
    created = dict(
        db.run(f"SELECT name, created FROM items WHERE name IN ? AND {_LIVE}", names, cutoff)
    )
    texts = dict(db.run("SELECT digest, text FROM memories WHERE digest IN ?", names))
    db.run("DELETE FROM items WHERE name IN ?", names)  # so the rows are in the order of writing
    indexed = defaultdict(list)
    for change in changes:
        if texts.get(change.name) not in (None, change.text):
            _rows.delete(db, change.namespace, change.name)
        if change.text:
            indexed[change.namespace].append(entries[change.name])
    memories: dict[str, dict[str, int]] = {}
    for namespace, some in indexed.items():
        memories[namespace] = {each.id: row for row, each in _rows.insert(db, namespace, some)}
    rows = []
    for change in changes:
        if change.value is not None:
            *fields, _ = change._replace(created=created.get(change.name, change.created))
            rows.append((*fields, memories.get(change.namespace, {}).get(change.name)))
    sql = """INSERT INTO items (namespace, name, created, updated, ttl, expires, key, value, memory)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    db.run_many(sql, rows)
    return memories
