"""The store on a server: how it is opened, migrated, locked and queried (full text, pgvector).

No index is shared between namespaces in a way that could show in a result. That rules out HNSW,
whose walk through the graph depends on everybody's vectors.
"""

import json
import os
import threading
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._core.errors import ConfigError
from .._core.versions import missing_extra
from . import _database
from ._copy import copy
from ._database import FORMAT, MIGRATION_TIMEOUT, WHOLE_STORE, Database, Transaction, Vector
from ._migration import migrate
from ._sqlite import SqliteMemory
from ._store import Store, request_to

SCHEMA = "toolkeep_memory"
LOCKS = 0x746B6D6D  # our advisory locks
MAX_CONNECTIONS = 10
CONNECTION_TIMEOUT = 5.0

_MAY_WRITE = "current_setting('transaction_read_only') = 'off'"
_SERIAL = "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
_WORDS = "CREATE INDEX words ON passages USING gin (words) WITH (fastupdate = off);"
_VECTOR_INDEX = f"""
    {_database.CENTRES.format(vector="vector")}
    CREATE TABLE bits (
        passage bigint PRIMARY KEY REFERENCES passages ON DELETE CASCADE,
        space bigint NOT NULL, signs bit varying NOT NULL
    );
    CREATE INDEX bits_of_space ON bits (space);
"""
_ITEMS = _database.ADDED_IN_FORMAT_3.format(serial=_SERIAL, bytewise='"C"')
_SCHEMA = f"""
    {_database.TABLES.format(serial=_SERIAL, blob="bytea", vector="vector")}
    ALTER TABLE passages SET (toast_tuple_target = 8160), ADD words tsvector
        GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED;
    {_WORDS} {_VECTOR_INDEX} {_database.ADDED_IN_FORMAT_2} {_ITEMS}
    CREATE TABLE toolkeep_format AS SELECT {FORMAT} AS version;
"""


class PostgresTransaction(Transaction):
    distance = "cosine_distance"

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def run(self, sql: str, *values: Any) -> list[Any]:
        if values:
            cursor = self._connection.execute(_with_placeholders(sql), _adapted(values))
        else:
            cursor = self._connection.execute(sql)
        return list(cursor) if cursor.description else []

    def run_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._connection.cursor().executemany(_with_placeholders(sql), map(_adapted, rows))

    def vector(self, stored: str) -> Vector:
        return array("f", json.loads(stored))

    def frequencies(self, terms: list[str]) -> dict[str, int]:
        sql = """SELECT term, (SELECT count(*) FROM passages WHERE words @@ term::tsquery)
            FROM unnest(?::text[]) term"""
        return {term: count for term, count in self.run(sql, terms) if count}

    def having(self, terms: Sequence[str]) -> str:
        return f"words @@ '{' & '.join(terms)}'::tsquery"

    def matching(
        self, leading: list[str], weights: Mapping[str, float], among: str | None, limit: int
    ) -> list[int]:
        # ts_rank knows nothing of how rare a word is.
        score = " + ".join(f"{w} * ({self.having([term])})::int" for term, w in weights.items())
        sql = f"""SELECT id FROM passages WHERE words @@ ?::tsquery AND {among or "true"}
            ORDER BY ({score})::float / (100 + length) DESC, id DESC LIMIT ?"""
        return [id_ for (id_,) in self.run(sql, " | ".join(leading), limit)]

    def index_terms(self, among: str) -> None:
        """The server does it, through the generated column `words`."""

    def nearest(self, space: int, query: Vector, limit: int) -> list[int]:
        sql = """SELECT passage FROM bits WHERE space = ? ORDER BY signs::"bit" <~>
            (SELECT binary_quantize(?::vector - centre) FROM centres WHERE space = ?),
            passage DESC LIMIT ?"""
        return [id_ for (id_,) in self.run(sql, space, query, space, limit)]

    def index_vectors(self, ids: list[int]) -> None:
        sql = """INSERT INTO bits SELECT id, space, binary_quantize(vector - centre)
            FROM passages JOIN centres USING (space) WHERE id IN ?"""
        self.run(sql, ids)

    def reset_vector_index(self, size: int) -> None:
        self.run("DELETE FROM bits")


def _with_placeholders(sql: str) -> str:
    return sql.replace("IN ?", "= ANY(?)").replace("?", "%s")


def _adapted(values: Sequence[Any]) -> list[Any]:
    return [str(value.tolist()) if type(value) is array else value for value in values]


class PostgresMemory(Store):
    """Memories in the schema `toolkeep_memory` of a PostgreSQL database that has pgvector.

    Args:
        dsn: A connection string or URL, as libpq takes it.
        embedder: A `LocalEmbedder`, a LangChain `Embeddings` or a LlamaIndex `BaseEmbedding`.
            Without one, search is by keyword.
        language: The Snowball stemmer of a new store, such as "german". By default "english".
        reranker: A `LocalReranker` or another cross-encoder, which reads the best matches again.
    """

    def __init__(
        self,
        dsn: str,
        embedder: object = None,
        *,
        language: str | None = None,
        reranker: object = None,
    ) -> None:
        super().__init__(partial(_PostgresDatabase, dsn), embedder, language, reranker)

    def copy_from(self, source: SqliteMemory | str | os.PathLike[str]) -> int:
        """Copy in all of a SQLite store. Gives how many memories and items. Safe to repeat."""
        if isinstance(source, Store):
            return copy(request_to(source), request_to(self))
        is_path = isinstance(source, str | os.PathLike)
        if not (is_path and os.path.isfile(os.path.expanduser(source))):
            raise ConfigError(f"there is no memory store at {source}")
        with SqliteMemory(source) as opened:
            return copy(request_to(opened), request_to(self))


class _PostgresDatabase(Database):
    def __init__(self, dsn: str, language: str) -> None:
        try:
            import psycopg
            import psycopg_pool
        except ImportError as error:
            raise missing_extra("postgres", "PostgresMemory needs psycopg") from error
        try:
            given = psycopg.conninfo.conninfo_to_dict(dsn)
        except (psycopg.Error, AttributeError, TypeError):  # its text may quote the password
            raise ConfigError("the dsn is not a PostgreSQL connection string or URL") from None
        # Without these, a server that vanishes is waited for until TCP gives up.
        timeouts = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
        options: dict[str, Any] = timeouts | given | {"client_encoding": "utf8"}
        # A prepared statement's one plan suits namespaces of some sizes only.
        options |= {"autocommit": True, "prepare_threshold": None}
        self._errors = psycopg.errors
        self._pools: dict[int, psycopg_pool.ConnectionPool[Any]] = {}
        self._closed = False
        self._new_pool: Callable[[], Any] = lambda: psycopg_pool.ConnectionPool(
            kwargs=options,
            min_size=1,
            max_size=MAX_CONNECTIONS,
            open=False,
            check=self._check,
            reconnect_timeout=2,  # or it backs off for minutes, long after the server is back
        )
        try:
            with psycopg.connect(**options) as connection, connection.transaction():
                self._set_up(PostgresTransaction(connection), language)
        except psycopg.Error as error:
            raise ConfigError(f"can't open the memory store in PostgreSQL: {error}") from error

    def _set_up(self, db: Transaction, language: str) -> None:
        """Writes nothing if the store is there, in the present format."""
        db.run(f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
            SET LOCAL lock_timeout = {int(MIGRATION_TIMEOUT * 1000)};
            SELECT pg_advisory_xact_lock({LOCKS}, 1)""")
        version = _format_of(db)
        if db.run("SHOW server_encoding") != [("UTF8",)]:
            raise ConfigError("PostgresMemory needs a database whose encoding is UTF8")
        self._settings = f"SET LOCAL search_path = {SCHEMA}, {_pgvector_schema(db)}"
        db.run(self._settings)
        # Every query has its index, whatever the statistics of a young table suggest.
        self._settings += "; SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
        if version is None:
            _create(db, language)
        elif version < FORMAT:
            _migrate(db, version, language)
        self.language = _database.stored_language(db)
        [(self.is_writable,)] = db.run(f"""SELECT {_MAY_WRITE}
            AND has_table_privilege('passages', 'UPDATE')""")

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
        except self._errors.Error:
            self._pool.check()  # after a restart all are dead, and each would cost a pause
            raise

    @contextmanager
    def begin(
        self, lock: str | None, wait: float, cancellation: threading.Event | None
    ) -> Iterator[Transaction]:
        mode = "REPEATABLE READ READ ONLY" if lock is None else "READ COMMITTED"
        try:
            with self._pool.connection(CONNECTION_TIMEOUT) as connection:  # commits at the end
                db = PostgresTransaction(connection)
                db.run(f"""BEGIN ISOLATION LEVEL {mode}; {self._settings};
                    SET LOCAL lock_timeout = {int(wait * 1000)}""")
                if lock == WHOLE_STORE:
                    db.run(f"SELECT pg_advisory_xact_lock({LOCKS}, 0)")
                elif lock:
                    sql = f"""SELECT pg_advisory_xact_lock_shared({LOCKS}, 0),
                        pg_advisory_xact_lock({LOCKS + 1}, hashtext(?))"""
                    db.run(sql, lock)
                yield db
        except self._errors.LockNotAvailable as error:
            raise TimeoutError("the memory store is busy") from error
        except (self._errors.ReadOnlySqlTransaction, self._errors.InsufficientPrivilege) as error:
            raise PermissionError("this connection to the memory store is read-only") from error
        except self._errors.Error as error:
            # The server's own words may quote a host, or another user's row.
            raise OSError(f"the memory store failed with {type(error).__name__}") from error

    def close(self) -> None:
        self._closed = True
        if pool := self._pools.get(os.getpid()):
            pool.close()


def _format_of(db: Transaction) -> int | None:
    """None if there is no store yet."""
    where = f"the schema {SCHEMA}"
    tables = db.run("SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace(?)", SCHEMA)
    if not tables:
        return None
    if ("toolkeep_format",) not in tables:
        raise ConfigError(f"{where} holds another program's tables. It was left as it is")
    [(version,)] = db.run(f"SELECT max(version) FROM {SCHEMA}.toolkeep_format")
    _database.check_format(version, where)
    return int(version)


def _pgvector_schema(db: Transaction) -> str:
    sql = "SELECT extnamespace::regnamespace::text, extversion FROM pg_extension WHERE extname = ?"
    if not db.run(sql, "vector"):
        db.run("CREATE EXTENSION IF NOT EXISTS vector")
    [(schema, release)] = db.run(sql, "vector")
    if [*map(int, release.split(".")[:2])] < [0, 8]:
        raise ConfigError(f"PostgresMemory needs pgvector 0.8 or later, not {release}")
    return str(schema)


def _create(db: Transaction, language: str) -> None:
    if db.run("SELECT to_regnamespace(?)", SCHEMA) == [(None,)]:
        db.run(f"CREATE SCHEMA {SCHEMA}")
    db.run(_SCHEMA)
    db.run("INSERT INTO stemmer VALUES (?)", language)


def _migrate(db: Transaction, version: int, language: str) -> None:
    sql = f"""SELECT {_MAY_WRITE} AND pg_has_role(relowner, 'USAGE'), relowner::regrole::text
        FROM pg_class WHERE oid = 'passages'::regclass"""
    [(may_migrate, owner)] = db.run(sql)
    if not may_migrate:
        raise ConfigError(
            f"the memory store has format {version}, and this connection can't bring it to "
            f"{FORMAT}. Open it once as its owner, {owner}, on a connection that may write. "
            "It was left as it is"
        )
    if version < 2:
        db.run(f"SELECT pg_advisory_xact_lock({LOCKS}, 0)")  # so every writer has finished
        # Each search starts at `spaces`, so none can hold a later table while it waits for us.
        db.run("LOCK TABLE spaces; DROP INDEX IF EXISTS nearest; DROP INDEX words")
        db.run(_VECTOR_INDEX)
        migrate(db, language)
        db.run(_WORDS)
        _share_new_tables(db, ["bits", "centres", "stemmer"], owner)
    db.run(_ITEMS)
    _share_new_tables(db, ["items"], owner)
    db.run(f"UPDATE toolkeep_format SET version = {FORMAT}")


def _share_new_tables(db: Transaction, tables: list[str], owner: str) -> None:
    """Roles that could use the store must still be able to."""
    grants = db.run("""SELECT privilege_type,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) WHERE oid = 'passages'::regclass""")
    for privilege, role in grants:
        db.run(f"GRANT {privilege} ON {', '.join(tables)} TO {role}")
    for table in tables:
        db.run(f"ALTER TABLE {table} OWNER TO {owner}")
