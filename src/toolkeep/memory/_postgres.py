"""The store on a server: full-text search for keywords, pgvector's HNSW for vectors."""

import json
import os
import threading
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .._core.errors import ConfigError
from . import _database
from ._database import WHOLE_STORE, Database, Transaction, Vector, tagged
from ._sqlite import SqliteMemory
from ._store import Store

SCHEMA = "toolkeep_memory"
LOCKS = 0x746B6D6D  # our advisory locks
CONNECTIONS = 10
CONNECTION_WAIT = 5.0
MAX_INDEXED = 4000  # dimensions; pgvector can only scan larger vectors

_SERIAL = "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
_SCHEMA = f"""
    {_database.TABLES.format(serial=_SERIAL, blob="bytea", vector="vector")}
    ALTER TABLE passages SET (toast_tuple_target = 8160), ADD words tsvector
        GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED;
    CREATE INDEX words ON passages USING gin (words) WITH (fastupdate = off);
    CREATE TABLE toolkeep_format AS SELECT {_database.FORMAT} AS version;
"""


class PostgresMemory(Store):
    """Memories in the schema `toolkeep_memory` of a PostgreSQL database that has pgvector.

    Args:
        dsn: A connection string or URL, as libpq takes it.
        embedder: A `LocalEmbedder`, a LangChain `Embeddings` or a LlamaIndex `BaseEmbedding`.
            Without one, search is by keyword.
    """

    def __init__(self, dsn: str, embedder: object = None) -> None:
        super().__init__(lambda: _Server(dsn), embedder)

    def copy_from(self, source: SqliteMemory | str | os.PathLike[str]) -> int:
        """Copy in a SQLite store's memories and notes. Gives how many memories. Safe to repeat."""
        if isinstance(source, Store):
            return self._copy(source)
        if not isinstance(source, str | os.PathLike) or not os.path.isfile(
            os.path.expanduser(source)
        ):
            raise ConfigError(f"there is no memory store at {source}")
        with SqliteMemory(source) as opened:
            return self._copy(opened)


class _Server(Database):
    def __init__(self, dsn: str) -> None:
        try:
            import psycopg
            import psycopg_pool
        except ImportError as error:
            raise ImportError(
                "PostgresMemory needs psycopg; install the extra with: "
                "pip install 'toolkeep[postgres]'"
            ) from error
        try:
            given = psycopg.conninfo.conninfo_to_dict(dsn)
        except (psycopg.Error, AttributeError, TypeError):  # its text may quote the password
            raise ConfigError("the dsn is not a PostgreSQL connection string or URL") from None
        # Without these, a server that vanishes is waited for until TCP gives up.
        patience = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
        options: dict[str, Any] = patience | given | {"client_encoding": "utf8"}
        # A prepared statement's one plan suits namespaces of some sizes only.
        options |= {"autocommit": True, "prepare_threshold": None}
        self._failure = psycopg.Error
        self._pools: dict[int, psycopg_pool.ConnectionPool[Any]] = {}
        self._closed = False
        self._new_pool: Callable[[], Any] = lambda: psycopg_pool.ConnectionPool(
            kwargs=options,
            min_size=1,
            max_size=CONNECTIONS,
            open=False,
            check=self._check,
            reconnect_timeout=2,  # or it backs off for minutes, long after the server is back
        )
        try:
            with psycopg.connect(**options) as connection, connection.transaction():
                self._set_up(_Transaction(connection))
        except psycopg.Error as error:
            raise ConfigError(f"can't open the memory store in PostgreSQL: {error}") from error

    def _set_up(self, db: Transaction) -> None:
        db.run(f"SELECT pg_advisory_xact_lock({LOCKS}, 1)")
        where = f"the schema {SCHEMA}"
        sql = "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace(?)"
        if tables := db.run(sql, SCHEMA):
            if ("toolkeep_format",) not in tables:
                raise ConfigError(f"{where} holds another program's tables. It was left as it is")
            [(version,)] = db.run(f"SELECT max(version) FROM {SCHEMA}.toolkeep_format")
            _database.check_format(version, where)
        if db.run("SHOW server_encoding") != [("UTF8",)]:
            raise ConfigError("PostgresMemory needs a database whose encoding is UTF8")
        db.run("CREATE EXTENSION IF NOT EXISTS vector")
        [(home, release)] = db.run(
            "SELECT extnamespace::regnamespace::text, extversion FROM pg_extension "
            "WHERE extname = 'vector'"
        )
        if [*map(int, release.split(".")[:2])] < [0, 8]:
            raise ConfigError(f"PostgresMemory needs pgvector 0.8 or later, not {release}")
        # Every query has its index, whatever the statistics of a young table suggest.
        self._settings = f"""SET LOCAL search_path = {SCHEMA}, {home};
            SET LOCAL enable_seqscan = off; SET LOCAL jit = off"""
        if not tables:
            if db.run("SELECT to_regnamespace(?)", SCHEMA) == [(None,)]:
                db.run(f"CREATE SCHEMA {SCHEMA}")
            db.run(f"{self._settings}; {_SCHEMA}")

    @property
    def _pool(self) -> Any:
        """A forked child makes its own, and must not close its parent's."""
        if self._closed:
            raise OSError("the memory store is closed")
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), self._new_pool())
        pool.open()
        return pool

    def _check(self, connection: Any) -> None:
        try:
            connection.execute("")
        except self._failure:
            self._pool.check()  # after a restart all are dead, and each would cost a pause
            raise

    @contextmanager
    def begin(
        self, lock: str | None, wait: float, cancellation: threading.Event | None
    ) -> Iterator[Transaction]:
        mode = "REPEATABLE READ READ ONLY" if lock is None else "READ COMMITTED"
        try:
            with self._pool.connection(CONNECTION_WAIT) as connection:  # which commits at the end
                db = _Transaction(connection)
                db.run(f"""BEGIN ISOLATION LEVEL {mode}; {self._settings};
                    SET LOCAL lock_timeout = {int(wait * 1000)}""")
                if lock == WHOLE_STORE:
                    db.run(f"SELECT pg_advisory_xact_lock({LOCKS}, 0)")
                elif lock:
                    sql = f"""SELECT pg_advisory_xact_lock_shared({LOCKS}, 0),
                        pg_advisory_xact_lock({LOCKS + 1}, hashtext(?))"""
                    db.run(sql, lock)
                yield db
        except self._failure as error:
            if error.sqlstate == "55P03":
                raise TimeoutError("the memory store is busy") from error
            # The server's own words may quote a host, or another user's row.
            raise OSError(f"the memory store failed with {type(error).__name__}") from error

    def close(self) -> None:
        self._closed = True
        if pool := self._pools.get(os.getpid()):
            pool.close()


class _Transaction(Transaction):
    distance = "cosine_distance"

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def run(self, sql: str, *values: Any) -> list[Any]:
        if values:
            sql = sql.replace("IN ?", "= ANY(?)").replace("?", "%s")
        plain = [str(value.tolist()) if type(value) is array else value for value in values]
        cursor = self._connection.execute(sql, plain or None)
        return list(cursor) if cursor.description else []

    def vector(self, stored: str) -> Vector:
        return array("f", json.loads(stored))

    def frequencies(self, terms: list[str]) -> dict[str, int]:
        sql = """SELECT term, (SELECT count(*) FROM passages WHERE words @@ term::tsquery)
            FROM unnest(?::text[]) term"""
        return {term: count for term, count in self.run(sql, terms) if count}

    def matching(
        self, leading: list[str], weights: Mapping[str, float], tags: Sequence[str], most: int
    ) -> list[int]:
        # ts_rank knows nothing of how rare a word is.
        score = " + ".join(f"{w} * (words @@ '{t}'::tsquery)::int" for t, w in weights.items())
        sql = f"""SELECT id FROM passages WHERE words @@ ?::tsquery AND {tagged(tags)}
            ORDER BY ({score})::float / (100 + length) DESC, id DESC LIMIT ?"""
        return [id_ for (id_,) in self.run(sql, " | ".join(leading), most)]

    def nearest(self, space: int, query: Vector, centre: list[float], most: int) -> list[int]:
        size = len(query)
        # The scan must go on until it has enough from this namespace.
        self.run(f"""SET LOCAL hnsw.iterative_scan = relaxed_order;
            SET LOCAL hnsw.ef_search = {min(most, 1000)}""")
        sql = f"""SELECT id FROM passages WHERE space + 0 = ? AND vector_dims(vector) = {size}
            ORDER BY vector::halfvec({size}) <=> ? LIMIT ?"""
        away = array("f", (a - b for a, b in zip(query, centre, strict=True)))
        return [id_ for (id_,) in self.run(sql, space, away, most)]

    def reset_index(self, size: int) -> None:
        self.run("DROP INDEX IF EXISTS nearest")
        if size <= MAX_INDEXED:  # the old vectors are not vacuumed yet, and may be of another size
            self.run(f"""CREATE INDEX nearest ON passages
                USING hnsw ((vector::halfvec({size})) halfvec_cosine_ops)
                WHERE vector_dims(vector) = {size}""")
