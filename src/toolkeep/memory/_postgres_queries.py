"""The queries that PostgreSQL has in its own way: full-text search, and pgvector.

No index is shared between namespaces in a way that could show in a result. That rules out HNSW,
whose walk through the graph depends on everybody's vectors.
"""

import json
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from ._database import Transaction, Vector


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
