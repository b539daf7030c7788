"""Decides what runs when.

A key names a queue: a conversation, a model's turn, a file, or a conversation's overdue calls.
In each of its queues a slot waits for the last write before it, and a write also for the reads
since. Joining and leaving a queue take constant time.
"""

import math
import os
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Future
from typing import Self

from ..._core.locks import fork_safe_lock
from ..drivers import Driver, Stop, never


class Slot:
    """A place in some queues. It is ready when it has reached the front of them all."""

    def __init__(self, keys: Iterable[Hashable], *, read_only: bool, holder: object = None) -> None:
        self.keys = tuple(dict.fromkeys(keys))
        self.read_only = read_only
        self.holder = holder  # for those behind it to look at
        self.wake_up: Future[None] | None = None  # most slots never wait, and need none
        self.queues_to_pass = len(self.keys)
        self.released = False
        scheduler.add(self)

    @property
    def is_ready(self) -> bool:
        return self.queues_to_pass == 0

    async def wait(self, driver: Driver, deadline: float = math.inf, stop: Stop = never) -> bool:
        """Whether it was ready before the deadline passed or `stop` said so."""
        return self.wake_up is None or await driver.wait(self.wake_up, deadline, stop)

    def release(self) -> None:
        scheduler.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class _Queue:
    def __init__(self, first: Slot) -> None:
        self.admitted = {first: None}  # one write, or any number of reads
        self.waiting: OrderedDict[Slot, None] = OrderedDict()

    def admit(self) -> Iterator[Slot]:
        while self.waiting:
            first = next(iter(self.waiting))
            if self.admitted and not (first.read_only and next(iter(self.admitted)).read_only):
                return
            del self.waiting[first]
            self.admitted[first] = None
            yield first


class Scheduler:
    """A slot joins all its queues in one step, so no two slots can wait for each other."""

    def __init__(self) -> None:
        self.lock = fork_safe_lock()
        self.queues: dict[Hashable, _Queue] = {}
        os.register_at_fork(after_in_child=self.queues.clear)

    def add(self, slot: Slot) -> None:
        with self.lock:
            for key in slot.keys:
                if key in self.queues:
                    self.queues[key].waiting[slot] = None
                    self._advance(key)
                else:
                    self.queues[key] = _Queue(slot)
                    slot.queues_to_pass -= 1
            if not slot.is_ready:
                slot.wake_up = Future()

    def remove(self, slot: Slot) -> None:
        with self.lock:
            if slot.released:
                return
            slot.released = True
            for key in slot.keys:
                if queue := self.queues.get(key):  # a forked child has none
                    queue.admitted.pop(slot, None)
                    queue.waiting.pop(slot, None)
                    self._advance(key)

    def slots_in(self, keys: Iterable[Hashable]) -> list[Slot]:
        with self.lock:
            queues = [self.queues[key] for key in keys if key in self.queues]
            return [slot for queue in queues for slot in (*queue.admitted, *queue.waiting)]

    def _advance(self, key: Hashable) -> None:
        queue = self.queues[key]
        for slot in queue.admit():
            slot.queues_to_pass -= 1
            if slot.is_ready and slot.wake_up:
                slot.wake_up.set_result(None)
        if not queue.admitted:
            del self.queues[key]


scheduler = Scheduler()
