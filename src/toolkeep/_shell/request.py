"""A command that the rules have allowed, and the call that it belongs to."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from .._core.deadline import Deadline
from .._sandbox.changes import Watcher
from .._sandbox.levels import Confinement
from .._sandbox.spec import Input
from .results import CommandCancelled, CommandStopped, CommandTimeout

if TYPE_CHECKING:
    from .._web.proxy import Connection
    from .state import ShellState


ConversationKey = tuple[str | None, str | None]  # the user and the session

CANCELLED = "the command was cancelled"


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
    call: str = ""  # its id
    watchers: Sequence[Watcher] = ()  # which hear of each change to a path that is not guarded
    needs_results: bool = False  # they also hear what each change has left
    on_end: Callable[[], Sequence[str]] = tuple  # once no process is left; it returns notes
    merge_output: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)  # beyond those of the settings
    state: "ShellState | None" = None  # which it starts from, and leaves to the next
    background: bool = False
    tty: bool = False
    job_timeout: float = 0  # with this longer one, it goes on as a job at its `timeout`
    hosts: Sequence[str] = ()  # approved for this command, beyond `allow_hosts`
    can_ask_for_hosts: bool = False
    any_program: bool = False  # no allow list applies
    started: float = field(default_factory=time.monotonic)

    @cached_property
    def deadline(self) -> Deadline:
        seconds = math.inf if self.timeout is None else max(self.timeout, self.job_timeout)
        return Deadline(self.started + seconds, self.is_cancelled, self._stopped)

    @property
    def input(self) -> Input:
        """An ordinary command gets none, or one that reads it by mistake would hang."""
        return Input.TERMINAL if self.tty else Input.PIPE if self.background else Input.NONE

    def is_late(self) -> bool:
        return self.deadline.remaining <= 0

    def should_go_on_as_job(self) -> bool:
        return bool(self.job_timeout) and time.monotonic() > self.started + (self.timeout or 0)

    def _stopped(self) -> CommandStopped:
        if self.is_late():
            return CommandTimeout(self.timeout_reason(self.job_timeout))
        return CommandCancelled(CANCELLED)

    def timeout_reason(self, timeout: float | None = None) -> str:
        seconds = round(timeout or self.timeout or 0, 1)
        return f"the command timed out after {seconds:g} s and was stopped. {self.timeout_advice}"
