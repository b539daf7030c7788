"""What the handles have in common: a policy judges them, and then a call binds them."""

from collections.abc import Iterable

from ..._core.decision import Decision
from ..._core.errors import ConfigError
from ..._core.handle import Handle
from ..scope import Scope
from ..workspace import Workspace

READ_ONLY = "the workspace is read-only (setting: preset)"


class Effect(Handle):
    """Handles are public classes, so the runtime reaches them through the functions below."""

    _scope: Scope | None = None

    def _judge(self, workspace: Workspace) -> Decision:
        """May raise a `ToolError`, which is a denial."""
        raise NotImplementedError

    def _written_file(self, workspace: Workspace) -> str | None:
        """The real path of the file that the call may change, if it is a single one."""
        return None

    @property
    def _call(self) -> Scope:
        if self._scope is None:
            raise ConfigError(f"{self!r} works only as an argument that a registry passed in")
        return self._scope


def judge(handle: Handle, workspace: Workspace) -> Decision:
    assert isinstance(handle, Effect)
    return handle._judge(workspace)


def written_files(handles: Iterable[Handle], workspace: Workspace) -> list[str]:
    paths = (each._written_file(workspace) for each in handles if isinstance(each, Effect))
    return [path for path in paths if path is not None]


def bind(handle: Handle, scope: Scope) -> None:
    assert isinstance(handle, Effect)
    handle._scope = scope
