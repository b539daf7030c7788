"""What a conversation's commands share: a loopback, a home, limits, jobs and a scratch folder."""

import os
from collections.abc import Callable
from functools import partial
from weakref import WeakSet

from .._config.settings import ShellSettings
from .._core.locks import fork_safe_lock
from .._sandbox.levels import Confinement
from .._sandbox.process import Sandbox
from .._sandbox.scratch import Scratch
from .environment.layers import Layer
from .jobs import Jobs
from .limits import Limits
from .request import ConversationKey

MAX_CONVERSATIONS = 1024  # beyond these, the one that has been idle longest is forgotten


class Conversation:
    def __init__(self, settings: ShellSettings, jobs: Jobs) -> None:
        self.jobs = jobs
        self.limits = Limits(settings)
        self.holders: WeakSet[object] = WeakSet()  # one for each registry that has served it
        self._pid = os.getpid()
        self._sandboxes: dict[Confinement, Sandbox] = {}
        self.layer = Layer(partial(_close_all, self._sandboxes))
        self._scratch: Scratch | None = None
        self._lock = fork_safe_lock()

    @property
    def is_inherited(self) -> bool:
        """A fork of the host has neither its threads nor a right to its processes."""
        return os.getpid() != self._pid

    def scratch(self) -> Scratch:
        """Made on first use. It lasts at least as long as it is held."""
        with self._lock:
            if not (self._scratch and self._scratch.is_intact()):
                self._scratch = Scratch()
            return self._scratch

    def sandbox(self, confinement: Confinement) -> Sandbox:
        known = self._sandboxes.get(confinement)
        return known or self._sandboxes.setdefault(confinement, confinement.sandbox())

    def stop(self) -> None:
        """Have the jobs stopped, without waiting for it."""
        if not self.is_inherited:
            self.jobs.stop_all("it was stopped, since its conversation was closed")

    def close(self) -> None:
        if not self.is_inherited:
            self.stop()
            self.jobs.wait_all()
            _close_all(self._sandboxes)
            self.layer.release()
            if self._scratch:
                self._scratch.close()


class Conversations:
    def __init__(self, new: Callable[[ConversationKey], Conversation]) -> None:
        self._new = new
        self._known: dict[ConversationKey, Conversation] = {}  # the one used last comes last
        self._lock = fork_safe_lock()

    def get(self, key: ConversationKey, holder: object) -> Conversation:
        with self._lock:
            known = self._known
            conversation = known.pop(key, None)
            if conversation is None or conversation.is_inherited:
                conversation = self._new(key)
            if len(known) >= MAX_CONVERSATIONS:
                idle = (other for other in known if not known[other].jobs.running())
                known.pop(next(idle, next(iter(known)))).stop()
            known[key] = conversation
            conversation.holders.add(holder)
        conversation.jobs.touch()
        return conversation

    def give_up(self, holder: object) -> list[Conversation]:
        """Forget those that it was the last to hold, and return them."""
        with self._lock:
            held = {key: each for key, each in self._known.items() if holder in each.holders}
            for conversation in held.values():
                conversation.holders.remove(holder)
            return [self._known.pop(key) for key, each in held.items() if not each.holders]


def _close_all(sandboxes: dict[Confinement, Sandbox]) -> None:
    for sandbox in list(sandboxes.values()):
        sandbox.close()
