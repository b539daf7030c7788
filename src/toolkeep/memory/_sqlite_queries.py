"""The queries that SQLite has in its own way: FTS5 for keywords, sqlite-vec for vectors."""

import json
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import apsw

from ._database import Transaction, Vector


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
