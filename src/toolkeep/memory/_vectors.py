"""Gives saved passages their vectors. The text is committed first, so no embedder can lose it."""

import math
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping

from . import _ranking
from ._database import LOCK_WAIT, WHOLE_STORE, Database, Transaction, Vector
from ._embedder import Embedder, EmbedderError, Signature

BATCH = 32
CATCH_UP = 1.0  # seconds that a call gives to passages that earlier calls left without a vector
TRIES = 3
_MISSING = "WHERE p.space = (SELECT id FROM spaces WHERE namespace = ?) AND vector IS NULL"


def recorded(db: Transaction) -> Signature | None:
    rows = db.run("SELECT name, mark, chance, spread FROM embedder")
    return Signature(*rows[0]) if rows else None


def adopt(db: Transaction, signature: Signature) -> None:
    """Drop all vectors, and take this embedder's from now on. It needs the whole store's lock."""
    db.run("DELETE FROM embedder")
    db.run("INSERT INTO embedder VALUES (?, ?, ?, ?)", *signature)
    db.run("UPDATE passages SET vector = NULL WHERE vector IS NOT NULL")
    db.run("UPDATE spaces SET vectors = 0, total = NULL")
    db.reset_index(len(array("f", signature.mark)))


def adopt_if_first(database: Database, signature: Signature, wait: float = LOCK_WAIT) -> None:
    with database.writing(WHOLE_STORE, wait=wait) as db:
        if not recorded(db):
            adopt(db, signature)


def attach(db: Transaction, space: int, vectors: Mapping[int, Vector]) -> int:
    """Passages that were forgotten or embedded meanwhile are passed over."""
    sql = "UPDATE passages SET vector = ? WHERE id = ? AND vector IS NULL RETURNING 1"
    ids = [id_ for id_, vector in vectors.items() if db.run(sql, vector, id_)]
    if ids:
        db.index(space, ids, *tally(db, space, [vectors[id_] for id_ in ids], 1))
    return len(ids)


def tally(db: Transaction, space: int, vectors: list[Vector], sign: int) -> tuple[list[float], int]:
    """Add vectors to their namespace's sum, or take them from it. Gives its centre and count."""
    [(count, stored)] = db.run("SELECT vectors, total FROM spaces WHERE id = ?", space)
    count += sign * len(vectors)
    before = array("d", stored or bytes(8 * len(vectors[0])))
    total = array("d", (old + sign * sum(new) for old, *new in zip(before, *vectors, strict=True)))
    stored = total.tobytes() if count else None
    db.run("UPDATE spaces SET vectors = ?, total = ? WHERE id = ?", count, stored, space)
    return _ranking.centre(total, count), count


class Vectors:
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database = database
        self.embedder = embedder
        self._failures: Counter[int] = Counter()

    def mismatch(self, signature: Signature | None, deadline: float = math.inf) -> str:
        if signature is None or self.embedder.made(signature, deadline):
            return ""
        return (
            f"the embedder has changed: {self.embedder.name} does not give the vectors that "
            f"{signature.name} gave this store. The application must call the store's reembed()"
        )

    def verified(self, db: Transaction) -> Signature | None:
        """Asked in each transaction, since another process may have changed the embedder."""
        if problem := self.mismatch(signature := recorded(db)):
            raise EmbedderError(problem)
        return signature

    def missing(self, namespace: str) -> list[int]:
        with self._database.reading() as db:
            return [id_ for (id_,) in db.run(f"SELECT p.id FROM passages p {_MISSING}", namespace)]

    def fill(self, namespace: str, deadline: float, due: Iterable[int] = ()) -> int:
        """Embed the passages that are due, and then others for a moment. Gives how many."""
        enough, below, done, missed = time.monotonic() + CATCH_UP, 1 << 62, 0, False
        wait = LOCK_WAIT if deadline == math.inf else CATCH_UP
        owed, size = set(due), 1
        queue = sorted(owed)
        while (ids := queue[-size:]) or time.monotonic() < enough:
            del queue[-size:]
            with self._database.reading() as db:
                signature = recorded(db)
                rows = db.run(
                    f"""SELECT p.id, p.space, substr(text, start + 1, stop - start)
                    FROM passages p JOIN memories m ON m.id = memory {_MISSING}
                    AND p.id {"IN" if ids else "<"} ? ORDER BY p.id DESC LIMIT ?""",
                    *(namespace, ids or below, size),
                )
            # A batch that misses the deadline is lost, so a slow embedder must get small ones.
            size = min(4 * size, BATCH)
            if not ids:
                if not rows:
                    break
                below, rows = rows[-1][0], [row for row in rows if row[0] not in owed]
            if not rows:
                continue
            space = rows[0][1]
            texts = {id_: text for id_, _, text in rows if self._failures[id_] < TRIES}
            if problem := self.mismatch(signature, deadline):
                raise EmbedderError(problem)
            answers = zip(texts, self.embedder.passages([*texts.values()], deadline), strict=True)
            vectors = {id_: vector for id_, vector in answers if vector}
            self._failures.update(texts.keys() - vectors.keys())
            missed |= any(id_ in owed and id_ not in vectors for id_, *_ in rows)
            if vectors and not signature:
                adopt_if_first(self._database, self.embedder.signature(deadline), wait)
            if vectors:
                with self._database.writing(namespace, wait=wait) as db:
                    self.verified(db)
                    done += attach(db, space, vectors)
        if missed:
            raise EmbedderError("the embedder gave no usable vector for the text")
        return done

    def renew(self) -> int:
        ours = self.embedder.signature(math.inf)  # first, lest the old vectors go for nothing
        self._failures.clear()
        with self._database.writing(WHOLE_STORE) as db:
            if self.mismatch(recorded(db)):
                adopt(db, ours)
            namespaces = db.run("SELECT namespace FROM spaces WHERE vectors < passages")
        done, problem = 0, None
        for (namespace,) in namespaces:
            try:
                done += self.fill(namespace, math.inf, self.missing(namespace))
            except EmbedderError as error:
                if error.__cause__:  # the embedder is down; one bad text doesn't stop the others
                    raise
                problem = error
        if problem:
            raise problem
        return done
