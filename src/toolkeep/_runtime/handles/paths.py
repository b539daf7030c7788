"""The handles for files, and the judged paths that another library's tool gets instead.

Such a tool opens a path by itself, and would read a relative one from the process's folder.
"""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from ..._core.decision import ALLOW, Decision
from ..._core.errors import ToolError
from ..._core.parameters import ValidCall
from ..._files.files import Files
from ..._files.text import Text
from ..._fs.errors import Outside
from ..._fs.spelling import check_new
from ..workspace import Workspace
from .effect import READ_ONLY, Effect


class ReadPath(Effect):
    """A path in the workspace that the tool reads."""

    _follows = True

    def _judge(self, workspace: Workspace) -> Decision:
        self._resolved(workspace)
        return ALLOW

    def _resolved(self, workspace: Workspace) -> str | None:
        """The path from the workspace, with a slash at the end of a folder's.

        None for one in the commands' folders. Those are a conversation's own, so the path is
        held to them when it is used.
        """
        tree = workspace.tree
        try:
            with tree.locate(self._value, write=self._writes, follow=self._follows) as place:
                return f"{place.path}/" if place.is_folder else place.path
        except Outside:
            if tree.inside(self._value) is None and workspace.shell.may_share(self._value):
                return None
            raise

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
                stored = Text(file.fileno(), self._value, self._call.deadline)
                found = stored.final_encoding()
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
        if not workspace.settings.rights.writes:
            return Decision("deny", f"{READ_ONLY}; describe the change instead of making it")
        path = self._resolved(workspace)
        spellings = () if path is None else (path, os.path.normpath(self._value))
        if any(map(workspace.tree.rules.runs_by_itself, spellings)):
            reason = f"the user's editor, git or another agent runs {self} by itself"
            return Decision("ask", f"{reason}, outside the sandbox")
        return ALLOW

    def _written_file(self, workspace: Workspace) -> str | None:
        path = self._resolved(workspace)
        return None if path is None else f"{workspace.tree.root}/{path.rstrip('/')}"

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
        files = self._call.files
        return files.write_text(self._value, text, append=append, encoding=encoding).size

    def write_bytes(self, data: bytes, *, append: bool = False) -> int:
        return self._call.files.write_bytes(self._value, bytes(data), append=append)


class EntryPath(WritePath):
    """A name that is moved or removed. If it is a link, the link is meant."""

    _follows = False

    def _judge(self, workspace: Workspace) -> Decision:
        rights = workspace.settings.rights
        if rights.writes and not rights.moves_and_deletes:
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


def with_full_paths(call: ValidCall, files: Files) -> dict[str, Any]:
    """The tool's arguments. A default path is among them, since it was judged too."""
    kwargs = dict(call.kwargs)
    for name, kind in call.effects.items():
        value = call.args.get(name)
        if value is None or not issubclass(kind, ReadPath):
            continue
        write = issubclass(kind, WritePath)
        if isinstance(value, list):
            kwargs[name] = [
                None if path is None else _full_path(path, files, write) for path in value
            ]
        else:
            kwargs[name] = _full_path(value, files, write)
    return kwargs


def _full_path(sent: str, files: Files, write: bool) -> str:
    tree, path = files.route(sent)
    with tree.locate(path, write=write) as place:
        if write:
            check_new(place, tree.has)
        target = os.path.normpath(f"{tree.root}/{place.path}")
    # A link keeps its name, or a tool that deletes it would delete the file that it points to.
    with tree.locate(path, write=write, follow=False) as place:
        entry = os.path.normpath(f"{tree.root}/{place.path}")
    # In a command's /tmp, a link can lead somewhere else for this process.
    full = entry if os.path.realpath(entry) == target else target
    return f"{full}/" if sent.endswith("/") else full
