"""The tables that both stores have, and the little that each database does in its own way."""

import threading
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from .._core.errors import ConfigError
from ._terms import checked_language

FORMAT = 3
LOCK_TIMEOUT = 10.0
MIGRATION_TIMEOUT = 1800.0  # for another process to finish migrating the store
EXACT_UP_TO = 2000  # a namespace with no more vectors than this is searched without an index
WHOLE_STORE = ""  # as a lock; no namespace has this key
ALL = "true"  # as a condition

if TYPE_CHECKING:
    Vector = array[float]
else:  # it takes no subscript before Python 3.12
    Vector = array

TABLES = """
    CREATE TABLE namespaces (
        id {serial}, namespace text NOT NULL UNIQUE,
        passages bigint NOT NULL DEFAULT 0, terms bigint NOT NULL DEFAULT 0,
        last_position bigint NOT NULL DEFAULT 0, vectors bigint NOT NULL DEFAULT 0, total {blob}
    );
    CREATE TABLE memories (
        id {serial}, space bigint NOT NULL, name text NOT NULL, digest text NOT NULL UNIQUE,
        time text NOT NULL, source text NOT NULL, tags text NOT NULL, text text NOT NULL,
        UNIQUE (name, space)
    );
    CREATE INDEX memories_of_space ON memories (space, id);
    CREATE TABLE tags (tag text NOT NULL, memory bigint NOT NULL, PRIMARY KEY (tag, memory));
    CREATE TABLE passages (
        id {serial}, space bigint NOT NULL, position bigint NOT NULL, memory bigint NOT NULL,
        start integer NOT NULL, stop integer NOT NULL, length integer NOT NULL,
        asks boolean NOT NULL, terms text NOT NULL, vector {vector},
        time double precision NOT NULL DEFAULT 0, wording bigint NOT NULL DEFAULT 0,
        UNIQUE (space, position)
    );
    CREATE INDEX passages_of_memory ON passages (memory);
    CREATE INDEX passages_to_embed ON passages (space, id) WHERE vector IS NULL;
    CREATE TABLE notes (
        namespace text NOT NULL, session text NOT NULL, text text NOT NULL,
        PRIMARY KEY (namespace, session)
    );
    CREATE TABLE embedder (
        name text NOT NULL, mark {blob} NOT NULL,
        chance double precision NOT NULL, spread double precision NOT NULL
    );
"""
CENTRES = """
    CREATE TABLE centres (
        space bigint PRIMARY KEY, vectors bigint NOT NULL, centre {vector} NOT NULL
    );
"""
ADDED_IN_FORMAT_2 = """
    CREATE INDEX passages_by_time ON passages (space, time);
    CREATE TABLE stemmer (language text NOT NULL);
"""
ADDED_IN_FORMAT_3 = """
    CREATE TABLE items (
        id {serial}, namespace text COLLATE {bytewise} NOT NULL, name text NOT NULL UNIQUE,
        memory bigint UNIQUE, created double precision NOT NULL, updated double precision NOT NULL,
        ttl double precision, expires double precision, key text NOT NULL, value text NOT NULL
    );
    CREATE INDEX items_of_namespace ON items (namespace, id, expires, memory);
    CREATE INDEX items_that_expire ON items (namespace, expires) WHERE expires IS NOT NULL;
"""


def check_format(version: int, where: str) -> None:
    if version not in range(1, FORMAT + 1):
        raise ConfigError(
            f"{where} is a memory store of format {version}, and this toolkeep reads formats "
            f"up to {FORMAT}. It was left as it is; upgrade with: pip install --upgrade toolkeep"
        )


def stored_language(db: "Transaction") -> str:
    [(language,)] = db.run("SELECT language FROM stemmer")
    return checked_language(language)


def tagged(tags: Sequence[str]) -> str:
    """A condition on passages: that their memory has all of these hashed tags."""
    each = (f"memory IN (SELECT memory FROM tags WHERE tag = '{tag}')" for tag in tags)
    return " AND ".join(each) or ALL


class Transaction(ABC):
    distance: str  # the SQL function for one minus the cosine

    @abstractmethod
    def run(self, sql: str, *values: Any) -> list[Any]:
        """The rows. Each `?` takes a value, which may be a vector; `IN ?` takes a list."""

    @abstractmethod
    def run_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run the statement once for each row of values."""

    @abstractmethod
    def vector(self, stored: Any) -> Vector: ...

    @abstractmethod
    def frequencies(self, terms: list[str]) -> dict[str, int]:
        """In how many passages each term is, for those that are in any."""

    @abstractmethod
    def having(self, terms: Sequence[str]) -> str:
        """A condition on passages: that they have all of these terms."""

    @abstractmethod
    def matching(
        self, leading: list[str], weights: Mapping[str, float], among: str | None, limit: int
    ) -> list[int]:
        """The passages with one of the leading terms that do best on all the terms, roughly.

        `among` is a condition on passages.
        """

    @abstractmethod
    def index_terms(self, among: str) -> None:
        """The passages that meet this condition are new."""

    @abstractmethod
    def nearest(self, space: int, query: Vector, limit: int) -> list[int]:
        """What the vector index finds, in a namespace of more than `EXACT_UP_TO` vectors."""

    @abstractmethod
    def index_vectors(self, ids: list[int]) -> None:
        """Add the signs of these passages' vectors, seen from their centre, to `bits`."""

    @abstractmethod
    def reset_vector_index(self, size: int) -> None:
        """Start an empty index, for vectors of this size."""


class Database(ABC):
    language: str
    is_writable = True

    @abstractmethod
    def begin(
        self, lock: str | None, wait: float, cancellation: threading.Event | None
    ) -> AbstractContextManager[Transaction]:
        """Commits at the end, unless there was an error. Its own failures are `OSError`s."""

    @abstractmethod
    def close(self) -> None: ...

    def scrub(self) -> bool:
        """Leave no trace of what was deleted. False if that has to wait."""
        return True

    def reading(self) -> AbstractContextManager[Transaction]:
        """One snapshot, which waits for nobody."""
        return self.begin(None, LOCK_TIMEOUT, None)

    @contextmanager
    def writing(
        self,
        namespace: str,
        cancellation: threading.Event | None = None,
        wait: float = LOCK_TIMEOUT,
    ) -> Iterator[Transaction]:
        with self.begin(namespace, wait, cancellation) as db:
            yield db
            if cancellation and cancellation.is_set():  # its caller has been told that it failed
                raise TimeoutError("the call was cancelled, so nothing was changed")
