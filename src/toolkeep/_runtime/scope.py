"""One call's access to its workspace."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from .._core.call import CallContext
from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._core.tool import Injected
from .._files.files import Files
from .._fs.tree import SharedTree
from .._policy.secrets.filter import BY_SHAPE, Filter
from .._undo.records import PART, Conversation
from .._undo.watcher import FileJournal
from .undo.recording import Recording
from .workspace import Workspace

if TYPE_CHECKING:
    from .._web.proxy.upstream import Connection


class Scope(Injected):
    """What the handles of one call share. Once the call is over, they refuse to work.

    A built-in tool gets it by declaring a parameter of this type.
    """

    def __init__(
        self,
        workspace: Workspace | None,
        context: CallContext,
        *,
        timeout: float,
        stopped: Callable[[], bool],
        max_bytes: int,
        call: str = "",
        part: str = "",
        approved: bool = False,
        run: object = None,
        prepared: object = None,
        report_connection: Callable[["Connection"], None] = lambda connection: None,
        own_work: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._workspace = workspace
        self.secrets = workspace.secrets.filter() if workspace else Filter(BY_SHAPE)
        self.filtered: str | None = None  # a text that needs no second pass through that filter
        self.context = context
        self.deadline = Deadline(
            time.monotonic() + timeout, lambda: stopped() or context.cancellation.is_set()
        )
        self.max_bytes = max_bytes
        self.call = call  # its id
        self._part = part  # of its session: a sub-agent. Without a session, its chat
        self.approved = approved
        self.run = run  # the framework's own object, if the call came through an adapter
        self.prepared = prepared  # by the call's `Judgement`
        self.report_connection = report_connection  # from any thread, also after the call
        self.own_work = own_work  # marks what `close()` must not cut short
        self.recording: Recording | None = None  # of the call's changes, for undo
        self.changed_files: Sequence[str] = ()  # for the call's last event
        self.notes: list[str] = []  # lines that end the result, even if it is cut or an error
        self.grace_period = 0.0  # how long past the deadline a last result is worth waiting for

    @property
    def conversation(self) -> Conversation:
        """Whose reads and changes these are."""
        user, session = self.context.user, self.context.session
        return user, f"{session or ''}{PART}{self._part}" if self._part else session

    @property
    def shell_conversation(self) -> Conversation:
        """Whose jobs and scratch files these are. Sub-agents share those of their session."""
        return (
            (self.context.user, self.context.session) if self.context.session else self.conversation
        )

    def save_output(self, text: str) -> list[str]:
        """Keep the whole of a result that is cut. Returns the notes that say where it is."""
        if self._workspace is None:
            return []
        try:
            return [self._workspace.shell.save_output(self.shell_conversation, text)]
        except (OSError, ToolError) as error:  # the call has done its work all the same
            return [f"the whole result could not be saved: {error}"]

    @property
    def workspace(self) -> Workspace:
        self.deadline.check()
        if self._workspace is None:
            raise ToolError("this tool needs a WorkspacePolicy or a context's workspace")
        return self._workspace

    @property
    def files(self) -> Files:
        """The workspace's files, and those in the folders of the conversation's commands."""
        workspace, conversation = self.workspace, self.conversation

        def shared() -> list[SharedTree]:
            folders = workspace.shell.shared_folders(self.shell_conversation)
            return [SharedTree(each.real, each.seen_as, writable=each.writable) for each in folders]

        checks_stale = workspace.settings.tools.files.check_stale
        seen = workspace.seen_by(conversation) if checks_stale else None
        journal = FileJournal(self.recording.journal) if self.recording else None
        return Files(workspace.tree, self.deadline, shared, seen, journal, secrets=self.secrets)
