"""toolkeep for deepagents."""

from .._core.versions import require_extra

require_extra("deepagents", "deepagents", "deepagents")

from ._backend import WorkspaceBackend  # noqa: E402

__all__ = ["WorkspaceBackend"]
