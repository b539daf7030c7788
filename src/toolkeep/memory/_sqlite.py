"""The store in one file: how it is opened, migrated, locked and queried (FTS5 and sqlite-vec)."""

import ctypes
import json
import os
import threading
import time
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from .._core.connections import Connections, unforked
from .._core.errors import ConfigError
from .._fs import own_files
from . import _database
from ._database import FORMAT, LOCK_TIMEOUT, MIGRATION_TIMEOUT, Database, Transaction, Vector
from ._migration import migrate
from ._store import Store

APPLICATION_ID = 0x746B6D6D
SCRUB_TIMEOUT = 3.0

_BEGIN_WRITING = "PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
_SERIAL = "INTEGER PRIMARY KEY AUTOINCREMENT"  # a late vector must not meet a reused id
_ITEMS = _database.ADDED_IN_FORMAT_3.format(serial=_SERIAL, bytewise="BINARY")
_SCHEMA = f"""
    {_database.TABLES.format(serial=_SERIAL, blob="blob", vector="blob")}
    {_database.CENTRES.format(vector="blob")}
    {_database.ADDED_IN_FORMAT_2} {_ITEMS}
    CREATE VIRTUAL TABLE words USING fts5(terms, content='', tokenize=ascii);
    CREATE VIRTUAL TABLE vocabulary USING fts5vocab(words, row);
    CREATE VIRTUAL TABLE bits USING vec0(space integer, signs bit[8]);
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    CREATE TRIGGER removed AFTER DELETE ON passages BEGIN
        INSERT INTO words (words, rowid, terms) VALUES ('delete', old.id, old.terms);
        DELETE FROM bits WHERE rowid = old.id;
    END;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
"""


class SqliteTransaction(Transaction):
    distance = "vec_distance_cosine"

    def __init__(self, connection: apsw.Connection, radii: dict[int, float]) -> None:
        self._connection, self._radii = connection, radii

    def run(self, sql: str, *values: Any) -> list[Any]:
        sql = sql.replace("IN ?", "IN (SELECT value FROM json_each(?))")
        plain = [json.dumps(value) if type(value) is list else value for value in values]
        return self._connection.execute(sql, plain).fetchall()

    def run_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def vector(self, stored: bytes) -> Vector:
        return array("f", stored)

    def frequencies(self, terms: list[str]) -> dict[str, int]:
        return dict(self.run("SELECT term, doc FROM vocabulary WHERE term IN ?", terms))

    def having(self, terms: Sequence[str]) -> str:
        return f"id IN (SELECT rowid FROM words WHERE words MATCH '{' '.join(terms)}')"

    def matching(
        self, leading: list[str], weights: Mapping[str, float], among: str | None, limit: int
    ) -> list[int]:
        query = " OR ".join(weights)
        if len(leading) < len(weights):
            query = f"({' OR '.join(leading)}) AND ({query})"
        only = f"AND +rowid IN (SELECT id FROM passages WHERE {among})" if among else ""
        sql = f"""SELECT rowid FROM words WHERE words MATCH ? {only}
            ORDER BY bm25(words), rowid DESC LIMIT ?"""
        return [id_ for (id_,) in self.run(sql, query, limit)]

    def index_terms(self, among: str) -> None:
        # Not by a trigger: FTS5 writes a segment at the end of each statement.
        self.run(f"INSERT INTO words (rowid, terms) SELECT id, terms FROM passages WHERE {among}")

    def nearest(self, space: int, query: Vector, limit: int) -> list[int]:
        # vec0 pays for each row that it keeps from each chunk. Within a radius it finds the same
        # rows several times faster, if there are enough; recent queries tell which will do.
        sql = """SELECT rowid, distance FROM bits WHERE space = ?1 AND k = ?2 AND distance <= ?3
            AND signs MATCH
            vec_quantize_binary(vec_sub(?4, (SELECT centre FROM centres WHERE space = ?1)))"""
        guess = self._radii.get(space, 0)
        rows = self.run(sql, space, limit, guess, query)
        if len(rows) < limit:
            rows = self.run(sql, space, limit, len(query), query)
        self._radii[space] = max(guess - 0.5, rows[-1][1] + 4 if rows else 0)
        return [id_ for id_, _ in rows]

    def reset_vector_index(self, size: int) -> None:
        self.run(f"""DROP TABLE bits;
            CREATE VIRTUAL TABLE bits
            USING vec0(space integer, signs bit[{size}], chunk_size=256)""")

    def index_vectors(self, ids: list[int]) -> None:
        self.run(
            """INSERT INTO bits (rowid, space, signs)
            SELECT id, space, vec_quantize_binary(vec_sub(vector, centre))
            FROM passages JOIN centres USING (space) WHERE id IN ?""",
            ids,
        )


class SqliteMemory(Store):
    """Memories in one file, which any number of threads and processes on a machine may share.

    Args:
        path: The file. It is made, with its folders, if it isn't there.
        embedder: A `LocalEmbedder`, a LangChain `Embeddings` or a LlamaIndex `BaseEmbedding`.
            Without one, search is by keyword.
        language: The Snowball stemmer of a new store, such as "german". By default "english".
        reranker: A `LocalReranker` or another cross-encoder, which reads the best matches again.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        embedder: object = None,
        *,
        language: str | None = None,
        reranker: object = None,
    ) -> None:
        super().__init__(partial(_SqliteDatabase, path), embedder, language, reranker)


def unopened(path: str | os.PathLike[str]) -> SqliteMemory:
    """For judging calls that will never run: the file is hidden, and neither made nor read."""
    _hide(path)
    return object.__new__(SqliteMemory)


def _hide(path: str | os.PathLike[str]) -> None:
    real = os.path.realpath(path)
    own_files.claim(path, *(real + end for end in ("-wal", "-shm", "-journal")))


class _SqliteDatabase(Database):
    def __init__(self, path: str | os.PathLike[str], language: str) -> None:
        if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", ":memory:"):
            raise ConfigError(f"a SqliteMemory needs the path of a file, not {path!r}")
        given = Path(path).expanduser()
        self._path = Path(os.path.realpath(given))
        self._connections = Connections(self._connect)
        self._radii: dict[int, float] = {}  # only of namespaces that are large enough for the index
        try:
            if self._path.exists() and not self._path.is_file():
                raise OSError("it is not a file")
            _hide(given)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._open(language)
        except (OSError, apsw.Error) as error:
            raise ConfigError(
                f"can't open the memory store {given}: {error}. It was left as it is"
            ) from error

    def _connect(self) -> apsw.Connection:
        import sqlite_vec  # type: ignore[import-untyped]

        connection = apsw.Connection(str(self._path), flags=apsw.SQLITE_OPEN_READWRITE)
        connection.set_busy_timeout(int(LOCK_TIMEOUT * 1000))
        keep = ctypes.c_int(1)  # the side files: see `_open`
        connection.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, ctypes.addressof(keep))
        connection.enable_load_extension(True)
        connection.load_extension(sqlite_vec.loadable_path())
        connection.enable_load_extension(False)
        connection.pragma("journal_size_limit", 1 << 24)  # with any limit, closing empties the log
        connection.pragma("mmap_size", 1 << 30)  # a search reads a few hundred scattered rows
        return connection

    def _open(self, language: str) -> None:
        with unforked():
            if not self._path.exists():  # not by open(): closing that would drop SQLite's locks
                apsw.Connection(str(self._path)).close()
                self._path.chmod(0o600)
            if self._path.stat().st_size:
                self._recognise()
            with closing(self._connect()) as connection:
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # in case we refuse it
                if not connection.pragma("page_count"):
                    _create(connection, language)
                _database.check_format(connection.pragma("user_version"), str(self._path))
                _check_integrity(connection)
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
                _retry_while_busy(
                    connection, "PRAGMA journal_mode = WAL; SELECT 1 FROM notes LIMIT 1"
                )
                if connection.pragma("user_version") < FORMAT:
                    _migrate(connection, language)
                self.language = _database.stored_language(SqliteTransaction(connection, {}))
            # A sandbox can hide only what exists. Where a side file is missing, a command could
            # plant one for SQLite to replay, so all three stay. An empty journal is ignored.
            Path(f"{self._path}-journal").touch(0o600)

    def _recognise(self) -> None:
        """Looks at the header alone: opening someone else's database could replay its log."""
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        with closing(apsw.Connection(f"{self._path.as_uri()}?immutable=1", flags=flags)) as peek:
            peek.pragma("writable_schema", 1)  # or a file that is being grown counts as corrupt
            if peek.pragma("application_id") != APPLICATION_ID:
                raise OSError("it is another program's database; name a new file")

    @contextmanager
    def begin(
        self, lock: str | None, wait: float, cancellation: threading.Event | None
    ) -> Iterator[Transaction]:
        try:
            with self._connections.lend() as connection:
                if lock is None:
                    connection.execute("BEGIN")
                else:
                    _retry_while_busy(connection, _BEGIN_WRITING, wait, cancellation)
                try:
                    yield SqliteTransaction(connection, self._radii)
                    connection.execute("COMMIT")
                finally:
                    if connection.in_transaction:
                        connection.execute("ROLLBACK")
        except apsw.BusyError as error:
            raise TimeoutError("the memory store is busy") from error
        except apsw.Error as error:
            raise OSError(f"the memory store failed: {error}") from error

    def scrub(self) -> bool:
        try:
            with self._connections.lend() as connection:
                _retry_while_busy(connection, "PRAGMA wal_checkpoint(TRUNCATE)", SCRUB_TIMEOUT)
        except apsw.Error:
            return False
        return True

    def close(self) -> None:
        self._connections.close()


def _create(connection: apsw.Connection, language: str) -> None:
    connection.execute("PRAGMA page_size = 16384; BEGIN IMMEDIATE")
    if not connection.pragma("application_id"):  # or another process was first
        connection.execute(_SCHEMA).fetchall()
        connection.execute("INSERT INTO stemmer VALUES (?)", [language])
    connection.execute("COMMIT")


def _check_integrity(connection: apsw.Connection) -> None:
    try:
        verdict = connection.pragma("quick_check", 1)
    except apsw.CorruptError as error:
        verdict = str(error)
    if verdict != "ok":
        raise OSError(f"it is corrupt ({' '.join(verdict.split())}); restore a backup")


def _migrate(connection: apsw.Connection, language: str) -> None:
    """If it fails, closing the connection takes it all back."""
    _retry_while_busy(connection, _BEGIN_WRITING, MIGRATION_TIMEOUT)
    db = SqliteTransaction(connection, {})
    version = connection.pragma("user_version")  # another process may have been first
    if version < 2:
        db.run("DROP TRIGGER added; INSERT INTO words (words) VALUES ('delete-all')")
        migrate(db, language)
        db.index_terms("true")
    if version < FORMAT:
        db.run(_ITEMS)
        db.run(f"PRAGMA user_version = {FORMAT}")
    connection.execute("COMMIT")


def _retry_while_busy(
    connection: apsw.Connection,
    sql: str,
    wait: float = LOCK_TIMEOUT,
    cancellation: threading.Event | None = None,
) -> None:
    """SQLite's own waiting can't be cancelled, skips some locks, and backs off until it starves."""
    deadline = time.monotonic() + wait
    connection.set_busy_timeout(20)
    try:
        while True:
            try:
                rows = connection.execute(sql).fetchall()
                if rows and len(rows[0]) == 3 and rows[0][0]:  # a checkpoint reports it this way
                    raise apsw.BusyError("the log is in use")
                return
            except apsw.BusyError:
                if time.monotonic() > deadline or (cancellation and cancellation.is_set()):
                    raise
                time.sleep(0.001)
    finally:
        connection.set_busy_timeout(int(LOCK_TIMEOUT * 1000))
