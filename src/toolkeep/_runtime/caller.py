"""Finds out who is calling, from a framework's run."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from .._core.call import CallContext, is_anonymous, updated
from .._core.errors import ToolError, passes_through
from .drivers import Driver
from .events import Listener
from .output import ImageHistory

log = logging.getLogger("toolkeep")

ContextFunction = Callable[[Any], CallContext | Awaitable[CallContext]]

_ABSENT = object()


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
    user_ids: Sequence[object] = ()  # those that the run names, which count without a `context`
    part: str = ""  # which tells a sub-agent apart from the rest of its session
    chat: str = ""  # which tells the conversation apart, if it has no session
    progress: Callable[[str], object] | None = None  # the framework's own channel for live output
    repeat_key: str | None = None  # the same if the framework makes the call again after a restart
    images: ImageHistory | None = None  # if a model is sent them

    def part_of(self, context: CallContext) -> str:
        return self.part if context.session else self.chat

    async def identify(self, driver: Driver) -> CallContext:
        """Raises a `ToolError` if it can't tell who calls: the call must not run as another."""
        if callable(self.context):
            context = await _made_by(self.context, self.run, driver)
        elif self.context is None and self.user_ids:
            context = CallContext(_user_named_by(self.user_ids))
        else:
            context = self.context or CallContext()
        if context.session or self.session is None:
            return context
        return updated(context, session=str(self.session))


def user_ids_in(*holders: object) -> list[object]:
    """The `user_id` of each mapping or object that has one."""
    found = (
        each.get("user_id", _ABSENT)
        if isinstance(each, Mapping)
        else getattr(each, "user_id", _ABSENT)
        for each in holders
    )
    return [user_id for user_id in found if user_id is not _ABSENT]


def _user_named_by(user_ids: Sequence[object]) -> Any:
    """Ids that differ are one user together.

    Either of them alone could be shared by many people, or be a client's claim to be another.
    """
    given = [each for each in user_ids if each is not None] or [None]
    distinct: dict[str, object] = {}
    for user_id in given:
        if not _is_usable(user_id):
            shown = repr(user_id) if isinstance(user_id, str | None) else type(user_id).__name__
            raise _unknown(f"its user_id must be a str, an int or a UUID, not {shown:.40}")
        distinct.setdefault(str(user_id), user_id)
    users = tuple(distinct.values())
    return users[0] if len(users) == 1 else users


def _is_usable(user_id: object) -> bool:
    if isinstance(user_id, tuple):
        return bool(user_id) and all(map(_is_usable, user_id))
    if isinstance(user_id, str):
        return bool(user_id.strip())
    return isinstance(user_id, int | UUID) and not isinstance(user_id, bool)


async def _made_by(function: ContextFunction, run: object, driver: Driver) -> CallContext:
    try:
        context = await driver.settle(function(run))
    except Exception as error:
        if passes_through(error) or isinstance(error, ToolError):
            raise
        log.warning("the context function failed", exc_info=True)
        raise _unknown(f"its context function raised {type(error).__name__}") from error
    if not isinstance(context, CallContext):
        raise _unknown(f"its context function returned {type(context).__name__}, not a CallContext")
    if is_anonymous(context):
        raise _unknown("its context function named no user")
    return context


def _unknown(why: str) -> ToolError:
    return ToolError(
        f"denied: this run doesn't say who is calling ({why}). No tool will work; tell the user"
    )
