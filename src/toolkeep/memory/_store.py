"""The methods that both stores have."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Self

from .._core.errors import ConfigError
from .._core.versions import require_modules
from . import _vectors
from ._database import Database
from ._models import Embedder, ModelError, Reranker
from ._record import Memory, checked_tags, key_of
from ._request import EMBEDDER_TIMEOUT, Parts, Request
from ._terms import DEFAULT_LANGUAGE, checked_language


class Store:
    """Bad input raises `ValueError`; a database that fails or stays locked, `OSError`."""

    def __init__(
        self,
        connect: Callable[[str], Database],
        embedder: object,
        language: str | None,
        reranker: object,
    ) -> None:
        """`connect` takes the language for a store that has none yet."""
        require_modules("memory", "a memory store", "dateparser", "sqlite_vec", "Stemmer")
        wanted = None if language is None else checked_language(language)
        checked_embedder = None if embedder is None else Embedder(embedder)
        checked_reranker = None if reranker is None else Reranker(reranker)
        self._database = connect(wanted or DEFAULT_LANGUAGE)
        vectors = _vectors.Vectors(self._database, checked_embedder) if checked_embedder else None
        self._parts = Parts(self._database, vectors, checked_reranker)
        if wanted not in (None, self._database.language):
            warnings.warn(
                f"the memory store keeps its language, {self._database.language}. For {wanted}, "
                "make a new store and fill it with save_many(old.export())",
                stacklevel=3,
            )
        if vectors:
            with self._database.reading() as db:
                signature = _vectors.recorded(db)
            with suppress(ModelError):  # it is asked again at each call
                if problem := vectors.mismatch(signature, time.monotonic() + EMBEDDER_TIMEOUT):
                    warnings.warn(f"{problem}; until then, search is by keyword", stacklevel=3)

    def save(
        self,
        text: str,
        *,
        tags: Iterable[str] = (),
        source: str = "api",
        namespace: Hashable = None,
    ) -> Memory:
        """Save a text. One that is already there gains the tags and the time, and keeps its id."""
        return self.save_many([text], tags=tags, source=source, namespace=namespace)[0]

    def save_many(
        self,
        items: Iterable[str | Memory],
        *,
        tags: Iterable[str] = (),
        source: str = "api",
        namespace: Hashable = None,
    ) -> list[Memory]:
        """Save in order. The keywords apply to plain texts; a `Memory` keeps all its own fields."""
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise ValueError("save_many takes a list of texts; for one text, use save")
        labels = checked_tags(tags)
        return request_to(self).save(
            item
            if isinstance(item, Memory)
            else Memory(item, tags=labels, source=source, namespace=namespace)
            for item in items
        )

    def search(
        self, query: str, *, top_k: int = 5, tags: Iterable[str] = (), namespace: Hashable = None
    ) -> list[Memory]:
        """The memories that are related to the query and have all of the tags, best first."""
        return request_to(self).search(query, top_k, tags, namespace)

    def update(
        self, id: str, text: str, *, tags: Iterable[str] | None = None, namespace: Hashable = None
    ) -> Memory:
        """Correct a memory. It keeps its id, its source and, unless you give others, its tags.

        Raises `ValueError` if the namespace has no such id, or has the text in another memory.
        """
        _, corrected = request_to(self).update(id, text, tags, namespace)
        return corrected

    def forget(self, id: str, *, namespace: Hashable = None) -> bool:
        """Remove a memory. False if the namespace has none with this id."""
        return request_to(self).forget(id, namespace) is not None

    def export(self, *, namespace: Hashable = ...) -> Iterator[Memory]:
        """A namespace's memories, by default those of all, in the order they were first saved."""
        for page in request_to(self).pages(None if namespace is ... else key_of(namespace)):
            yield from page.values()

    def note(self, *, namespace: Hashable = None, session: Hashable = None) -> str:
        """A session's working note, or an empty string."""
        sql = "SELECT text FROM notes WHERE namespace = ? AND session = ?"
        with self._database.reading() as db:
            return "".join(text for (text,) in db.run(sql, key_of(namespace), key_of(session)))

    def set_note(self, text: str, *, namespace: Hashable = None, session: Hashable = None) -> None:
        """Replace a session's working note. An empty text removes it."""
        request_to(self).set_note(text, namespace, session)

    def reembed(self) -> int:
        """Make every missing vector, or all if the embedder has changed. Gives how many."""
        if not self._parts.vectors:
            raise ConfigError("this store has no embedder; open it with the one to embed with")
        return self._parts.vectors.reembed()

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def request_to(
    store: Store, deadline: float = math.inf, cancellation: threading.Event | None = None
) -> Request:
    """For toolkeep's own tools, whose calls have limits. As a method it would be public."""
    return Request(store._parts, deadline, cancellation)


def checked_store(given: object) -> Store:
    if not isinstance(given, Store):
        raise ConfigError(
            "the memory must be a SqliteMemory or a PostgresMemory from toolkeep.memory, "
            f"not a {type(given).__name__}"
        )
    return given
