"""Finds out who is calling, from a framework's run."""

import logging
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from .._core.call import CallContext, is_anonymous, updated
from .._core.errors import ToolError
from .drivers import Driver
from .events import Listener
from .interrupts import passes_through

log = logging.getLogger("toolkeep")

ContextFunction = Callable[[Any], Any]


@dataclass(frozen=True)
class Caller:
    """What an adapter knows of who is calling, and of the run that the call is part of."""

    run: object = None  # the framework's own object, which a tool finds in its `Scope`
    context: ContextFunction | CallContext | None = None  # or the user's function of `run`
    session: object = None  # for a context that names none
    run_id: Hashable = None  # without a session, each run is a conversation of its own
    stream: Listener | None = None
    call_id: str | None = None  # the same when the framework resumes the call, in any process
    asked: Mapping[str, str] | None = None  # the tool and the reason of a question before a resume

    async def identify(self, driver: Driver) -> CallContext:
        """Raises a `ToolError` if the function names nobody: the call must not run as another."""
        if callable(self.context):
            context = await _made_by(self.context, self.run, driver)
        else:
            context = self.context or CallContext()
        if context.session or self.session is None:
            return context
        return updated(context, session=str(self.session))


async def _made_by(function: ContextFunction, run: object, driver: Driver) -> CallContext:
    try:
        context = await driver.settle(function(run))
    except Exception as error:
        if passes_through(error) or isinstance(error, ToolError):
            raise
        log.warning("the context function failed", exc_info=True)
        raise _unknown(f"raised {type(error).__name__}") from error
    if not isinstance(context, CallContext):
        raise _unknown(f"returned {type(context).__name__}, not a CallContext")
    if is_anonymous(context):
        raise _unknown("named no user")
    return context


def _unknown(why: str) -> ToolError:
    return ToolError(
        f"denied: this run doesn't say who is calling (its context function {why}). "
        "No tool will work; tell the user"
    )
