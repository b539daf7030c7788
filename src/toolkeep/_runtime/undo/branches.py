"""Remembers which point of a thread the files stand for, so that a run from another is noticed."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

from ..._core.call import CallContext, Result
from ..._core.errors import ToolError
from ..._core.xdg import state_folder
from ..._undo.database import MAX_IDLE_DAYS
from ..executor import Executor
from ..output import failure
from ..registry import Registry, executor_of
from ..repeats import sweep_when_due
from ..scope import Scope
from .checkpoints import with_history
from .undo import Undo


@dataclass
class Thread:
    """Its fields are empty until it has a checkpoint."""

    first: str = ""  # the checkpoint from before its first call
    origin: str = ""  # the framework's own name for that point
    current: str = ""  # the point from which it last ran
    turn: str = ""  # the message whose calls have begun since then


@contextmanager
def thread_of(executor: Executor, context: CallContext) -> Iterator[Thread]:
    """Locked against other threads and processes, and saved afterwards, also after an error."""
    root = executor.workspaces.find(context).root if executor.workspaces else None
    name = ascii([str(each) for each in (root, context.user, context.session)])
    os.makedirs(folder := os.path.join(state_folder(), "threads-1"), 0o700, exist_ok=True)
    sweep_when_due(folder, MAX_IDLE_DAYS)
    with open(f"{folder}/{hashlib.sha256(name.encode()).hexdigest()[:32]}", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        thread = Thread()
        with suppress(ValueError, TypeError):
            thread = Thread(**json.load(file))
        before = asdict(thread)
        try:
            yield thread
        finally:
            if asdict(thread) != before:
                file.truncate(0)
                json.dump(asdict(thread), file)
                file.flush()
            fcntl.flock(file, fcntl.LOCK_UN)  # closing isn't enough, if the host has forked


def rewind(registry: Registry, checkpoint: str, context: CallContext) -> Result:
    """A restore that also ends the later jobs, and that the model's `undo` passes over."""

    def act(undo: Undo, scope: Scope) -> Result:
        since = undo.timeline(scope.deadline).find(checkpoint).time
        jobs = scope.workspace.shell.jobs(scope.shell_conversation)
        jobs.stop_since(since, "it was stopped, since the conversation went back to before it")
        return undo.restore(scope, checkpoint, preview=False, is_rewind=True)

    if not (executor := executor_of(registry)).workspaces:  # its files are on another machine
        return registry.restore(checkpoint, context=context)
    try:
        return with_history(executor, context, act, writes=True)
    except ToolError as error:
        return failure(error.message)
