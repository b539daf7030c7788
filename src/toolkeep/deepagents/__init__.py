"""toolkeep for deepagents."""

from .._core.versions import require_versions

require_versions("deepagents")

try:
    import deepagents  # noqa: F401
except ImportError as error:
    raise ImportError(
        "toolkeep.deepagents needs deepagents; install the extra with: "
        "pip install 'toolkeep[deepagents]'"
    ) from error

from ._backend import WorkspaceBackend  # noqa: E402

__all__ = ["WorkspaceBackend"]
