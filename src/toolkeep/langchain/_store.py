"""A memory store as LangGraph's `BaseStore`."""

import asyncio
import logging
import threading
import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

from langgraph.store import base
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
)

from .._runtime.adapter import ConfigError
from ..memory import PostgresMemory, SqliteMemory, _items
from ..memory._store import checked_store
from ..memory._values import text_of

log = logging.getLogger("toolkeep")

SWEEP_MINUTES = 5
_WHOLE_VALUE = "$"
_TTL_KEYS = ("default_ttl", "omit_expired", "refresh_on_read", "sweep_interval_minutes")


class MemoryStore(BaseStore):
    """LangGraph's store, searched by keyword and, if `store` has an embedder, by meaning.

    Its items are apart from the memories that the tools keep. Async calls run in a thread.

    Args:
        store: A `SqliteMemory` or a `PostgresMemory`. It stays yours to close.
        fields: The paths to search, for a `put` that has no `index`. By default the whole value.
        ttl: LangGraph's `TTLConfig`. Here `omit_expired` is true unless you say otherwise.
    """

    supports_ttl = True

    def __init__(
        self,
        store: SqliteMemory | PostgresMemory,
        *,
        fields: Sequence[str] = (_WHOLE_VALUE,),
        ttl: TTLConfig | None = None,
    ) -> None:
        try:
            self._fields, settings = _checked_paths(fields), _checked_ttl(ttl)
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self.ttl_config = ttl
        hide_expired = settings.get("omit_expired", True)
        self._items = _items.Items(checked_store(store), hide_expired=hide_expired)
        self._sweep_minutes = settings.get("sweep_interval_minutes")
        self._sweeper: tuple[threading.Thread, threading.Event] | None = None
        if self._sweep_minutes:
            self.start_ttl_sweeper()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's stores, the reads see none of the batch's own writes."""
        ops = list(ops)
        if validate := getattr(base, "validate_op_namespace", None):  # older releases lack it
            for op in ops:
                validate(op)
        changes = [self._change(op) for op in ops if isinstance(op, PutOp)]
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        self._items.apply(changes)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def sweep_ttl(self) -> int:
        """Delete the items that have expired. Gives how many."""
        return self._items.sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> None:
        """Sweep in a thread, until `stop_ttl_sweeper` or the end of this object."""
        seconds = _interval(sweep_interval_minutes or self._sweep_minutes or SWEEP_MINUTES)
        self.stop_ttl_sweeper(timeout=0)
        stop = threading.Event()
        work = partial(_sweep, self._items, seconds, stop)
        thread = threading.Thread(target=work, name="toolkeep-sweeper", daemon=True)
        thread.start()
        self._sweeper = thread, stop
        weakref.finalize(self, stop.set)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """False if a sweep is still under way after `timeout` seconds."""
        if not self._sweeper:
            return True
        thread, stop = self._sweeper
        stop.set()
        thread.join(timeout)
        return not thread.is_alive()

    def _change(self, op: PutOp) -> _items.Change:
        if op.value is None:
            return _items.removal(op.namespace, op.key)
        paths = self._fields if op.index is None else _checked_paths(op.index)
        return _items.replacement(op.namespace, op.key, op.value, partial(_text_at, paths), op.ttl)

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            item = self._items.get(op.namespace, op.key, refresh=op.refresh_ttl)
            return Item(**item._asdict()) if item else None
        if isinstance(op, SearchOp):
            page = _items.page_of(op.offset, op.limit)
            found = self._items.search(
                op.namespace_prefix, op.query, op.filter, page, refresh=op.refresh_ttl
            )
            return [SearchItem(**item._asdict(), score=score) for item, score in found]
        if isinstance(op, ListNamespacesOp):
            paths: dict[str, list[Any]] = {"prefix": [], "suffix": []}
            for kind, path in op.match_conditions or ():
                if kind not in paths:
                    raise ValueError(f"a match_type is 'prefix' or 'suffix', not {kind!r}")
                paths[kind].append(path)
            page = _items.page_of(op.offset, op.limit)
            return self._items.namespaces(paths["prefix"], paths["suffix"], op.max_depth, page)
        raise ValueError(f"a {type(op).__name__} is not an operation of a store")


def _text_at(paths: Sequence[str], value: dict[str, Any]) -> str:
    if _WHOLE_VALUE in paths:
        return text_of(value)
    return "\n".join(text for path in paths for text in get_text_at_path(value, path))


def _checked_paths(paths: Sequence[str] | Literal[False]) -> list[str]:
    if paths is False:
        return []
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str) for path in paths):
        raise ValueError('the fields to index must be a list of paths, such as ["text"]')
    return list(paths)


def _checked_ttl(ttl: TTLConfig | None) -> dict[str, Any]:
    if not isinstance(ttl, dict | None) or set(ttl or ()) - set(_TTL_KEYS):
        raise ValueError(f"ttl must be a dict with any of the keys {', '.join(_TTL_KEYS)}")
    settings = {key: value for key, value in (ttl or {}).items() if value is not None}
    _items.seconds_in(settings.get("default_ttl", 0), "default_ttl")
    _interval(settings.get("sweep_interval_minutes", SWEEP_MINUTES))
    return settings


def _interval(minutes: object) -> float:
    if (seconds := _items.seconds_in(minutes, "sweep_interval_minutes")) <= 0:
        raise ValueError("sweep_interval_minutes must be more than 0")
    return seconds


def _sweep(items: _items.Items, seconds: float, stop: threading.Event) -> None:
    while not stop.wait(seconds):
        try:
            items.sweep()
        except OSError as error:
            log.warning("expired items stay until the next sweep: %s", error)
