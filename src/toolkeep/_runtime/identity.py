"""Finds out who is calling, from a framework's run."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._core.call import CallContext
from .._core.errors import ToolError
from .events import Listener
from .interrupts import passes_through
from .waiting import Waiter

log = logging.getLogger("toolkeep")

ContextFunction = Callable[[Any], Any]


@dataclass(frozen=True)
class Run:
    """What an adapter knows of the run that a call is part of."""

    identifier: ContextFunction | None  # the user's function from `source` to a CallContext
    source: object
    session: object = None
    stream: Listener | None = None
    call_id: str | None = None  # the same when the framework resumes the call, in any process
    asked: Mapping[str, str] | None = None  # the tool and the reason of a question before a resume


async def identify(
    waiter: Waiter, function: ContextFunction | None, run: object, session: object = None
) -> CallContext:
    """The context that `function` makes of `run`; `session` is for one that names none.

    Raises a `ToolError` if the function names nobody: the call must not run as someone else.
    """
    context = await _asked(waiter, function, run) if function else CallContext()
    return context if context.session or session is None else context._with(session=str(session))


async def _asked(waiter: Waiter, function: ContextFunction, run: object) -> CallContext:
    try:
        context = await waiter.settle(function(run))
    except Exception as error:
        if passes_through(error) or isinstance(error, ToolError):
            raise
        log.warning("the context function failed", exc_info=True)
        raise _unknown(f"raised {type(error).__name__}") from error
    if not isinstance(context, CallContext):
        raise _unknown(f"returned {type(context).__name__}, not a CallContext")
    if context._is_anonymous:
        raise _unknown("named no user")
    return context


def _unknown(why: str) -> ToolError:
    return ToolError(
        f"denied: this run doesn't say who is calling (its context function {why}). "
        "No tool will work; tell the user"
    )
