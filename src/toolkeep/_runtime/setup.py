"""What every call of a registry runs under."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from .._config.settings import ToolSettings
from .._core.call import CallContext
from .._core.tool import Tool
from .approval import Approver
from .closing import InProgress
from .events import Listener
from .judgement import Rules
from .tool_names import NameCheck
from .workspaces import Workspaces


@dataclass(eq=False)
class Setup:
    rules: Rules
    approver: Approver | None
    listeners: tuple[Listener, ...]
    names: NameCheck = field(default_factory=NameCheck)
    tools: dict[str, Tool] = field(default_factory=dict)  # replaced, never changed
    withheld: frozenset[str] = frozenset()  # names taken away, which no stand-in may bring back
    closed: threading.Event = field(default_factory=threading.Event)
    in_progress: InProgress = field(default_factory=InProgress)

    def conversation(self, context: CallContext, run_id: Hashable = None) -> Hashable:
        """Without a session, an agent's run is a conversation of its own."""
        return self.closed, context.user, context.session or run_id  # views share `closed`

    @property
    def workspaces(self) -> Workspaces | None:
        return self.rules.workspaces

    @cached_property
    def settings(self) -> ToolSettings:
        return self.rules.settings
