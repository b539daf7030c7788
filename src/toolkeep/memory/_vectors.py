"""Gives saved passages their vectors. The text is committed first, so no embedder can lose it."""

import math
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from . import _ranking
from ._database import EXACT_UP_TO, LOCK_TIMEOUT, WHOLE_STORE, Database, Transaction, Vector
from ._models import Embedder, ModelError, Signature

MAX_BATCH = 32
MAX_UNCOMMITTED = 1000  # vectors
COMMIT_INTERVAL = 1.0
CATCH_UP = 1.0  # seconds that a call gives to passages that earlier calls left without a vector
MAX_TRIES = 3
MAX_RECENTRED = 16_000  # vectors, past which a centre moves too little to index them again
_MISSING = "p.space = (SELECT id FROM namespaces WHERE namespace = ?) AND vector IS NULL"


class UnusableVector(ModelError):
    """The embedder works, but not on this text."""


def recorded(db: Transaction) -> Signature | None:
    rows = db.run("SELECT name, mark, chance, spread FROM embedder")
    return Signature(*rows[0]) if rows else None


def switch_embedder(db: Transaction, signature: Signature) -> None:
    """Drop all vectors, and take this embedder's from now on. It needs the whole store's lock."""
    db.run("DELETE FROM embedder")
    db.run("INSERT INTO embedder VALUES (?, ?, ?, ?)", *signature)
    db.run("UPDATE passages SET vector = NULL WHERE vector IS NOT NULL")
    db.run("UPDATE namespaces SET vectors = 0, total = NULL")
    db.run("DELETE FROM centres")
    db.reset_vector_index(len(array("f", signature.fingerprint)))


def record_first_embedder(
    database: Database, signature: Signature, wait: float = LOCK_TIMEOUT
) -> None:
    with database.writing(WHOLE_STORE, wait=wait) as db:
        if not recorded(db):
            switch_embedder(db, signature)


def attach(db: Transaction, vectors: Mapping[int, Vector]) -> int:
    """Passages that were forgotten or embedded meanwhile are passed over. Gives how many took."""
    rows = db.run("SELECT id, space FROM passages WHERE id IN ? AND vector IS NULL", [*vectors])
    if not rows:
        return 0
    ids, space = [id_ for id_, _ in rows], rows[0][1]
    db.run_many("UPDATE passages SET vector = ? WHERE id = ?", [(vectors[id_], id_) for id_ in ids])
    update_total(db, space, [vectors[id_] for id_ in ids], 1)
    index(db, space, ids)
    return len(ids)


def update_total(db: Transaction, space: int, vectors: list[Vector], sign: int) -> None:
    """Add vectors to their namespace's sum, or take them from it."""
    [(count, stored)] = db.run("SELECT vectors, total FROM namespaces WHERE id = ?", space)
    count += sign * len(vectors)
    before = array("d", stored or bytes(8 * len(vectors[0])))
    changes = map(sum, zip(*vectors, strict=True))
    total = array("d", [old + sign * change for old, change in zip(before, changes, strict=True)])
    stored = total.tobytes() if count else None
    db.run("UPDATE namespaces SET vectors = ?, total = ? WHERE id = ?", count, stored, space)


def index(db: Transaction, space: int, ids: list[int]) -> None:
    """Index these passages' vectors, if their namespace is large enough to have an index.

    The index has a bit for each dimension, which says on which side of the namespace's centre a
    vector lies. So a new centre renews them all.
    """
    [(count, total)] = db.run("SELECT vectors, total FROM namespaces WHERE id = ?", space)
    [(before,)] = db.run("SELECT vectors FROM centres WHERE space = ?", space) or [(0,)]
    if count > EXACT_UP_TO and before < MAX_RECENTRED and count >= 3 * before:
        centre = array("f", _ranking.centre(array("d", total), count))
        db.run("DELETE FROM centres WHERE space = ?", space)
        db.run("INSERT INTO centres VALUES (?, ?, ?)", space, count, centre)
        db.run("DELETE FROM bits WHERE space = ?", space)
        sql = "SELECT id FROM passages WHERE space = ? AND vector IS NOT NULL"
        db.index_vectors([id_ for (id_,) in db.run(sql, space)])
    elif before:
        db.index_vectors(ids)


class Vectors:
    """Each `deadline` is a `time.monotonic()`, and may be infinite."""

    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database = database
        self.embedder = embedder
        self._failures: Counter[int] = Counter()

    def mismatch(self, signature: Signature | None, deadline: float = math.inf) -> str:
        if signature is None or self.embedder.matches(signature, deadline):
            return ""
        return (
            f"the embedder has changed: {self.embedder.name} does not give the vectors that "
            f"{signature.name} gave this store. The application must call the store's reembed()"
        )

    def verified(self, db: Transaction) -> Signature | None:
        """Asked in each transaction, since another process may have changed the embedder."""
        if problem := self.mismatch(signature := recorded(db)):
            raise ModelError(problem)
        return signature

    def missing(self, namespace: str) -> list[int]:
        with self._database.reading() as db:
            sql = f"SELECT p.id FROM passages p WHERE {_MISSING}"
            return [id_ for (id_,) in db.run(sql, namespace)]

    def fill(self, namespace: str, deadline: float, due: Iterable[int] = ()) -> int:
        """Embed the passages that are due, and then others for a moment. Gives how many."""
        enough = time.monotonic() + CATCH_UP
        owed, sizes = set(due), _batch_sizes()
        done, failed = self._fill_due(namespace, sorted(owed), sizes, deadline)
        below = 1 << 62
        while time.monotonic() < enough:
            if not (texts := self._texts(namespace, "p.id < ?", below, next(sizes))):
                break
            below = min(texts)
            others = {id_: text for id_, text in texts.items() if id_ not in owed}
            done += self._store(namespace, self._embed(others, deadline), deadline)
        if failed:
            raise UnusableVector("the embedder gave no usable vector for the text")
        return done

    def _fill_due(
        self, namespace: str, queue: list[int], sizes: Iterator[int], deadline: float
    ) -> tuple[int, int]:
        """How many got a vector, and how many the embedder could not give one."""
        done = failed = 0
        while queue:
            # A commit waits for the disk, so a quick embedder's batches share one.
            vectors: dict[int, Vector] = {}
            commit_by = time.monotonic() + COMMIT_INTERVAL
            try:
                while queue and len(vectors) < MAX_UNCOMMITTED and time.monotonic() < commit_by:
                    size = next(sizes)
                    texts = self._texts(namespace, "p.id IN ?", queue[-size:], size)
                    del queue[-size:]
                    made = self._embed(texts, deadline)
                    failed += len(texts) - len(made)
                    vectors |= made
            finally:
                done += self._store(namespace, vectors, deadline)
        return done, failed

    def _texts(self, namespace: str, condition: str, value: object, limit: int) -> dict[int, str]:
        """The latest passages without a vector, of those that meet the condition."""
        sql = f"""SELECT p.id, substr(text, start + 1, stop - start)
            FROM passages p JOIN memories m ON m.id = memory
            WHERE {_MISSING} AND {condition} ORDER BY p.id DESC LIMIT {limit}"""
        with self._database.reading() as db:
            return dict(db.run(sql, namespace, value))

    def _embed(self, texts: Mapping[int, str], deadline: float) -> dict[int, Vector]:
        ids = [id_ for id_ in texts if self._failures[id_] < MAX_TRIES]
        if not ids:
            return {}
        if problem := self.mismatch(self._recorded(), deadline):
            raise ModelError(problem)
        answers = self.embedder.passages([texts[id_] for id_ in ids], deadline)
        vectors = {id_: vector for id_, vector in zip(ids, answers, strict=True) if vector}
        self._failures.update(set(ids) - vectors.keys())
        return vectors

    def _store(self, namespace: str, vectors: Mapping[int, Vector], deadline: float) -> int:
        if not vectors:
            return 0
        wait = LOCK_TIMEOUT if deadline == math.inf else CATCH_UP
        if not self._recorded():
            record_first_embedder(self._database, self.embedder.signature(deadline), wait)
        with self._database.writing(namespace, wait=wait) as db:
            self.verified(db)
            return attach(db, vectors)

    def _recorded(self) -> Signature | None:
        with self._database.reading() as db:
            return recorded(db)

    def reembed(self) -> int:
        ours = self.embedder.signature(math.inf)  # first, lest the old vectors go for nothing
        self._failures.clear()
        with self._database.writing(WHOLE_STORE) as db:
            if self.mismatch(recorded(db)):
                switch_embedder(db, ours)
            namespaces = db.run("SELECT namespace FROM namespaces WHERE vectors < passages")
        done, problem = 0, None
        for (namespace,) in namespaces:
            try:
                done += self.fill(namespace, math.inf, self.missing(namespace))
            except UnusableVector as error:  # one bad text doesn't stop the other namespaces
                problem = error
        if problem:
            raise problem
        return done


def _batch_sizes() -> Iterator[int]:
    """A batch that misses the deadline is lost, so a slow embedder must get small ones."""
    size = 1
    while True:
        yield size
        size = min(4 * size, MAX_BATCH)
