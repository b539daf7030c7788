"""A call, who makes it, and what comes of it."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from .signals import Flag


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


@dataclass(frozen=True)
class CallContext:
    """Who is calling. A tool gets it by declaring a parameter of this type.

    Calls with the same `user` and `session` are one conversation. A caller sets `cancellation`
    to stop a call; a tool finds it set once its call is cancelled or past its deadline.
    """

    user: str | None = None
    session: str | None = None
    workspace: Path | None = None
    progress: Callable[[str], None] = field(default=_ignore, repr=False, compare=False)
    cancellation: threading.Event = field(default_factory=Flag, repr=False, compare=False)
    _placed = False  # whether `workspace` was filled in by a registry, not named by the caller

    def __new__(cls, *args: Any, **fields: Any) -> Self:
        # `user=settings.get("user")` has lost its user; a context that names none never had one.
        context = super().__new__(cls)
        vars(context)["_names_user"] = bool(args) or "user" in fields
        return context

    def _with(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, at a tenth of the cost."""
        context = object.__new__(type(self))
        vars(context).update(vars(self), **changes)
        return context

    @property
    def _is_anonymous(self) -> bool:
        no_other = vars(self)["_names_user"] or not (self.session or self.workspace)
        return self.user in (None, "") and no_other


@dataclass(frozen=True)
class ApprovalRequest:
    """A call that waits for a yes. `id` is that of the call's events."""

    id: str
    call: Call
    reason: str
    preview: str
    context: CallContext


Arguments = Mapping[str, Any] | str | None
