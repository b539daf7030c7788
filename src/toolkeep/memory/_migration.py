"""Brings a store of format 1 to format 2, inside the caller's one transaction.

Passages keep their places and their vectors; only their terms are made again. The table `spaces`
gets another name, so that a process of the old release fails instead of writing old terms.
"""

from collections import defaultdict
from datetime import datetime

from . import _terms, _vectors
from ._database import ADDED_IN_FORMAT_2, Transaction
from ._terms import Terms

PAGE = 500


def migrate(db: Transaction, language: str) -> None:
    """The caller drops its index of terms before, and builds it again after."""
    db.run("""ALTER TABLE spaces RENAME TO namespaces;
        ALTER TABLE passages ADD time double precision NOT NULL DEFAULT 0;
        ALTER TABLE passages ADD wording bigint NOT NULL DEFAULT 0""")
    last = 0
    while last := _migrate_page(db, language, after=last):
        pass
    db.run(ADDED_IN_FORMAT_2)
    db.run("INSERT INTO stemmer VALUES (?)", language)
    db.run("""UPDATE namespaces SET terms =
        (SELECT coalesce(sum(length), 0) FROM passages WHERE space = namespaces.id)""")
    for (space,) in db.run("SELECT id FROM namespaces WHERE id NOT IN (SELECT space FROM centres)"):
        _vectors.index(db, space, [])


def _migrate_page(db: Transaction, language: str, after: int) -> int:
    """Gives the last memory's row, or 0 if there were no more."""
    memories = db.run(
        f"""SELECT m.id, namespace, time, text FROM memories m JOIN namespaces n ON n.id = space
        WHERE m.id > ? ORDER BY m.id LIMIT {PAGE}""",
        after,
    )
    spans = defaultdict(list)
    sql = "SELECT memory, id, start, stop FROM passages WHERE memory IN ?"
    for row, *span in db.run(sql, [row for row, *_ in memories]):
        spans[row].append(span)
    changes = []
    for row, namespace, time, text in memories:
        seconds = datetime.fromisoformat(time).timestamp()
        wording = _terms.wording(text, namespace)
        for id_, start, stop in spans[row]:
            terms = Terms(language, namespace).of_passage(text[start:stop])
            changes.append((" ".join(terms), len(terms), seconds, wording, id_))
    sql = "UPDATE passages SET terms = ?, length = ?, time = ?, wording = ? WHERE id = ?"
    db.run_many(sql, changes)
    return memories[-1][0] if memories else 0
