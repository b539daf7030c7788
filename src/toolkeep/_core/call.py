"""A call, who makes it, and what comes of it."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self


class Tier(StrEnum):
    """How much a tool can change. Only read-only calls run beside one another."""

    READ_ONLY = "read_only"
    SIDE_EFFECTING = "side_effecting"
    PRIVILEGED = "privileged"


@dataclass(frozen=True)
class Call:
    """A tool's name and its arguments, as a mapping or a JSON string.

    Policies and approvers always get a mapping, validated and with defaults filled in.
    """

    name: str
    args: Any = field(default_factory=dict)


@dataclass(frozen=True)
class Image:
    """A picture for the model to look at: the bytes of a file, and a type such as `image/png`."""

    data: bytes = field(repr=False)
    media_type: str


@dataclass(frozen=True)
class Result:
    """What the model reads. The text of a failure starts with `error: `.

    `artifact` is for the program: no model, event or log gets it.
    """

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    artifact: Any = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.text


def _ignore(text: str) -> None:
    """Progress that nobody listens to."""


class Cancellation(threading.Event):
    """An `Event` that needs no lock until something waits. Each call makes two, and few wait."""

    def __init__(self) -> None:
        self._flag = False
        self._waiters: list[threading.Event] = []

    def is_set(self) -> bool:
        return self._flag

    def set(self) -> None:
        self._flag = True
        for waiter in self._waiters.copy():
            waiter.set()

    def clear(self) -> None:
        self._flag = False

    def wait(self, timeout: float | None = None) -> bool:
        waiter = threading.Event()
        self._waiters.append(waiter)  # before the flag is read, so that no `set` is missed
        try:
            return self._flag or waiter.wait(timeout)
        finally:
            self._waiters.remove(waiter)

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        """A plain `Event` would keep its context from being copied or pickled."""
        return type(self), ()


_LEFT_OUT: Any = object()


@dataclass(frozen=True, init=False)
class CallContext:
    """Who is calling. A tool gets it by declaring a parameter of this type.

    Calls with the same `user` and `session` are one conversation. A caller sets `cancellation`
    to stop a call; a tool finds it set once its call is cancelled or past its deadline.
    """

    user: str | None = None
    session: str | None = None
    workspace: Path | None = None
    progress: Callable[[str], None] = field(default=_ignore, repr=False, compare=False)
    cancellation: threading.Event = field(default_factory=Cancellation, repr=False, compare=False)
    # `user=settings.get("user")` has lost its user; a context that names none never had one.
    _names_user: bool = field(default=False, repr=False, compare=False, kw_only=True)
    _is_placed: bool = field(default=False, repr=False, compare=False, init=False)  # by a registry

    def __init__(
        self,
        user: str | None = _LEFT_OUT,
        session: str | None = None,
        workspace: Path | None = None,
        progress: Callable[[str], None] = _ignore,
        cancellation: threading.Event | None = None,
        *,
        _names_user: bool | None = None,
    ) -> None:
        vars(self).update(
            user=None if user is _LEFT_OUT else user,
            session=session,
            workspace=workspace,
            progress=progress,
            cancellation=cancellation or Cancellation(),
            _names_user=user is not _LEFT_OUT if _names_user is None else _names_user,
        )


def is_anonymous(context: CallContext) -> bool:
    if context.user not in (None, ""):
        return False
    return context._names_user or not (context.session or context.workspace)


def updated(context: CallContext, **changes: Any) -> CallContext:
    """Like `dataclasses.replace`, at a tenth of the cost."""
    copy = object.__new__(type(context))
    vars(copy).update(vars(context), **changes)
    return copy


def placed_in(context: CallContext, workspace: Path) -> CallContext:
    """With the workspace that a registry has found for it."""
    return updated(context, workspace=workspace, _is_placed=True)


def named_workspace(context: CallContext) -> Path | None:
    """The workspace, if the caller named it and no registry filled it in."""
    return None if context._is_placed else context.workspace


@dataclass(frozen=True)
class ApprovalRequest:
    """A call that waits for a yes. `id` is that of the call's events."""

    id: str
    call: Call
    reason: str
    preview: str
    context: CallContext


Arguments = Mapping[str, Any] | str | None
