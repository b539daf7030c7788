"""A program's own use of the undo history. It takes its place among a conversation's calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from cachetools import LRUCache

from ..._core.call import CallContext, updated
from ..._core.errors import Cancelled, ConfigError
from ..._core.locks import fork_safe_lock
from ..drivers import Driver, Stop, run_sync
from ..executor import Executor
from ..runner import overdue_keys, wait_for_overdue
from ..scope import Scope
from .undo import Undo

T = TypeVar("T")

HISTORY_TIMEOUT = 600.0

# The history knows whose each is, but a `root` function needs the user to find that history.
_contexts: LRUCache[str, CallContext] = LRUCache(4096)
_lock = fork_safe_lock()


def remembered(checkpoint: str, context: CallContext) -> str:
    with _lock:
        _contexts[checkpoint] = CallContext(context.user, context.session, context.workspace)
    return checkpoint


def context_for(checkpoint: str, given: CallContext) -> CallContext:
    """The checkpoint's own, unless the caller names one."""
    with _lock:
        own = _contexts.get(str(checkpoint)) if given == CallContext() else None
    return updated(own, cancellation=given.cancellation) if own else given


def with_history(
    executor: Executor,
    context: CallContext,
    act: Callable[[Undo, Scope], T],
    *,
    writes: bool = False,
) -> T:
    workspace = executor.workspaces.find(context) if executor.workspaces else None
    if workspace is None or workspace.undo is None:
        raise ConfigError("undo is off: there is no workspace, or its settings say undo = false")
    with after_earlier_calls(executor, context) as stopped:
        if writes:
            keys = overdue_keys(executor.conversation(context))
            run_sync(wait_for_overdue(keys, Driver(), HISTORY_TIMEOUT, stopped))
        max_bytes = executor.settings.max_output_bytes
        scope = Scope(
            workspace, context, timeout=HISTORY_TIMEOUT, stopped=stopped, max_bytes=max_bytes
        )
        return act(workspace.undo, scope)


@contextmanager
def after_earlier_calls(executor: Executor, context: CallContext) -> Iterator[Stop]:
    """Takes a write's position in the conversation. Gives what tells of a cancellation."""

    def stopped() -> bool:
        return executor.closed.is_set() or context.cancellation.is_set()

    driver = Driver()
    with executor.arrive(context, False, driver) as position, executor.in_progress.own_work():
        run_sync(position.wait(driver, context, stopped))
        if stopped():
            raise Cancelled()
        yield stopped
