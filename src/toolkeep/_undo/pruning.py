"""Makes room in the history by dropping the oldest changes."""

from collections import Counter

from .tables import Tables

_ROW_BYTES = 100  # about what a change takes, besides its path


def prune(tables: Tables, wanted_bytes: int, keep_after: int) -> None:
    """Free about `wanted_bytes`, but drop no change after the position `keep_after`."""
    indexed = {digest for (digest,) in tables.execute("SELECT digest FROM entries")}
    changes = tables.execute(
        "SELECT id, length(path), before_digest, after_digest FROM changes ORDER BY id"
    ).fetchall()
    last_use = {digest: number for number, _, *digests in changes for digest in digests}
    spare = {
        digest: size
        for digest, size in tables.execute("SELECT digest, length(data) FROM contents")
        if digest not in indexed
    }

    # Content that only the index knew, before somebody else changed the file, comes under 0.
    freed_by: Counter[int] = Counter()
    for digest, size in spare.items():
        freed_by[last_use.get(digest, 0)] += size
    horizon, freed = tables.horizon, freed_by[0]
    for number, path_bytes, *_ in changes:
        if freed >= wanted_bytes or number > keep_after:
            break
        horizon = number
        freed += freed_by[number] + path_bytes + _ROW_BYTES

    tables.set_fact("horizon", horizon)
    tables.execute("DELETE FROM changes WHERE id <= ?", [horizon])
    for digest in spare:
        if last_use.get(digest, 0) <= horizon:
            tables.execute("DELETE FROM contents WHERE digest = ?", [digest])
    tables.execute(
        """DELETE FROM steps WHERE position < ? AND expires IS NULL
        AND id NOT IN (SELECT step FROM changes WHERE step NOT NULL)""",
        [horizon],
    )
