"""A command that the rules have allowed, and the call that it belongs to."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._sandbox.levels import Confinement
from .hooks import ConversationKey

if TYPE_CHECKING:
    from .._web.proxy import Connection


@dataclass(frozen=True)
class CommandRequest:
    text: str  # as the model wrote it
    argv: Sequence[str]
    folder: str
    conversation: ConversationKey
    confinement: Confinement
    timeout: float | None  # None only for a job
    timeout_advice: str
    max_bytes: int
    is_cancelled: Callable[[], bool]
    progress: Callable[[str], None]
    report_connection: Callable[["Connection"], None]
    merge_output: bool = False
    background: bool = False
    hosts: Sequence[str] = ()  # approved for this command, beyond `allow_hosts`
    can_ask_for_hosts: bool = False
    any_program: bool = False  # no allow list applies
    started: float = field(default_factory=time.monotonic)

    def is_late(self) -> bool:
        return self.timeout is not None and time.monotonic() >= self.started + self.timeout

    def timeout_reason(self) -> str:
        seconds = round(self.timeout or 0, 1)
        return f"the command timed out after {seconds:g} s and was stopped. {self.timeout_advice}"
