"""Parameter types that declare what a tool touches, and are its only way to touch it.

Each is judged before the tool runs and again at the moment of use, when things may have changed.
"""

import io
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from .._core.decision import ALLOW, Decision, strictest
from .._core.errors import ConfigError, ToolError
from .._core.handle import Handle
from .._files.text import Text
from .._policy.commands import Judged
from .._sandbox.process import WIND_DOWN
from .._sandbox.shell import CommandResult
from .workspace import Scope, Workspace

READ_ONLY = "the workspace is read-only (setting: preset)"


class Effect(Handle):
    def _judge(self, workspace: Workspace) -> Decision:
        """May raise a `ToolError`, which is a denial."""
        raise NotImplementedError

    @property
    def _call(self) -> Scope:
        if not isinstance(self._scope, Scope):
            raise ConfigError(f"{self!r} works only as an argument that a registry passed in")
        return self._scope


class ReadPath(Effect):
    """A path in the workspace that the tool reads."""

    _follows = True

    def _judge(self, workspace: Workspace) -> Decision:
        self._resolved(workspace)
        return ALLOW

    def _resolved(self, workspace: Workspace) -> str:
        with workspace.tree.locate(self._value, write=self._writes, follow=self._follows) as place:
            return f"{workspace.tree.root}/{place.path}"

    def open(
        self, mode: str = "r", encoding: str | None = None, newline: str | None = ""
    ) -> IO[Any]:
        """Open for reading, as text (`r`) in the file's own encoding, or as bytes (`rb`)."""
        if mode not in ("r", "rt", "rb"):
            modes = (
                "r, rb, w, wb, a or ab" if self._writes else "r or rb; to write, take a WritePath"
            )
            raise ToolError(f"can't open {self} in mode {mode!r}: the modes are {modes}")
        file = open(self._call.files.open(self._value), "rb")  # noqa: SIM115
        if mode == "rb":
            return file
        try:
            if encoding is None:
                found = Text(file.fileno(), self._value, self._call.checkpoint).settle()
                file.seek(len(found.bom))
                encoding = found.codec
            return io.TextIOWrapper(file, encoding, newline=newline)
        except BaseException:
            file.close()
            raise

    def read_text(self, encoding: str | None = None) -> str:
        """The whole text, with its line endings as they are."""
        with self.open("r", encoding) as file:
            return str(file.read())

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read())


class WritePath(ReadPath):
    """A path in the workspace that the tool may also write. Writes are atomic."""

    _writes = True

    def _judge(self, workspace: Workspace) -> Decision:
        if workspace.settings.preset == "read-only":
            return Decision("deny", f"{READ_ONLY}; describe the change instead of making it")
        return super()._judge(workspace)

    def open(
        self, mode: str = "r", encoding: str | None = None, newline: str | None = ""
    ) -> IO[Any]:
        """Also for writing (`w`, `wb`) and appending (`a`, `ab`), which happen on closing."""
        append = mode.startswith("a")
        if mode in ("w", "wt", "a", "at"):
            return _PendingText(lambda text: self.write_text(text, encoding, append=append))
        if mode in ("wb", "ab"):
            return _PendingBytes(lambda data: self.write_bytes(data, append=append))
        return super().open(mode, encoding, newline)

    def write_text(self, text: str, encoding: str | None = None, *, append: bool = False) -> int:
        """Write in the file's own encoding and line endings. Returns the number of bytes."""
        return self._call.files.write_text(self._value, text, append=append, encoding=encoding)

    def write_bytes(self, data: bytes, *, append: bool = False) -> int:
        return self._call.files.write_bytes(self._value, bytes(data), append=append)


class EntryPath(WritePath):
    """A name that is moved or removed. If it is a link, the link is meant."""

    _follows = False

    def _judge(self, workspace: Workspace) -> Decision:
        if workspace.settings.preset == "strict":
            return Decision("deny", "moving and deleting are off (setting: preset); ask the user")
        return super()._judge(workspace)


class _Pending:
    """A file in memory that is written when it is closed, unless an error came first."""

    def __init__(self, commit: Callable[[Any], object]) -> None:
        super().__init__()
        self._commit: Callable[[Any], object] | None = commit

    def close(self: Any) -> None:
        commit, self._commit = self._commit, None
        try:
            if commit:
                commit(self.getvalue())
        finally:
            super().close()  # type: ignore[misc]

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self._commit = None
        self.close()

    def __del__(self) -> None:
        with suppress(ToolError):  # if the tool failed, its call is over by now
            self.close()


class _PendingText(_Pending, io.StringIO):
    pass


class _PendingBytes(_Pending, io.BytesIO):
    pass


class ShellCommand(Effect):
    """A command, judged by the command rules and run in the sandbox."""

    def _judge(self, workspace: Workspace) -> Decision:
        return self._judged(workspace).decision

    def _judged(self, workspace: Workspace) -> Judged:
        if workspace.settings.preset == "read-only":
            return Judged(Decision("deny", f"{READ_ONLY}, so no command runs; use the file tools"))
        judged, shortfall = workspace.commands.judge(self._value), workspace.confinement.shortfall
        walls = Decision("ask", shortfall) if shortfall else ALLOW
        return Judged(strictest([judged.decision, walls]), judged.argv)

    def run(self, timeout: float | None = None) -> CommandResult:
        """Run it, for at most `timeout` seconds. A non-zero exit is a result, not an error."""
        return self._run(timeout, merge=False)

    def _run(self, timeout: float | None, *, merge: bool) -> CommandResult:
        scope = self._call
        workspace = scope.place
        judged = self._judged(workspace)
        decision = judged.decision
        if decision.verdict == "deny" or (decision.verdict == "ask" and not scope.approved):
            raise ToolError(decision.reason)
        most, started = workspace.settings.tools.shell.timeout, time.monotonic()
        seconds = min(timeout or most, most, scope.deadline - started)

        def stop_reason() -> str | None:
            if time.monotonic() >= started + seconds:
                longer = ", or send a larger timeout" if timeout and timeout < most else ""
                return (
                    f"the command timed out after {round(seconds, 1):g} s and was stopped. Run a "
                    f"smaller part of the work{longer}; the limit is {most:g} s (setting: timeout)"
                )
            return "the command was cancelled" if scope.context.cancellation.is_set() else None

        scope.wind_down = WIND_DOWN
        try:
            return workspace.shell.run(
                judged.argv,
                level=workspace.confinement.level,
                user=scope.context.user,
                max_bytes=scope.max_bytes,
                merge=merge,
                stop_reason=stop_reason,
                progress=scope.context.progress,
            )
        finally:
            scope.wind_down = 0.25 if stop_reason() else 0.0
