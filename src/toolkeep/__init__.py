"""Ordered, confined file, shell, web and memory tools for LangChain and LlamaIndex agents."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if sys.platform == "win32":
    raise ImportError(
        "toolkeep needs Linux or macOS. On Windows, run it inside WSL 2 (`wsl --install`)."
    )

__all__ = [
    "ApprovalRequest",
    "Call",
    "CallContext",
    "ConfigError",
    "Decision",
    "Image",
    "Policy",
    "ReadPath",
    "Registry",
    "Result",
    "ShellCommand",
    "Tier",
    "Tool",
    "ToolError",
    "ToolEvent",
    "Url",
    "WorkspacePolicy",
    "WritePath",
    "tool",
    "workspace_tools",
]

if TYPE_CHECKING:
    from ._core.call import ApprovalRequest, Call, CallContext, Image, Result, Tier
    from ._core.decision import Decision
    from ._core.errors import ConfigError, ToolError
    from ._core.event import ToolEvent
    from ._core.tool import Tool, tool
    from ._runtime.handles.command import ShellCommand
    from ._runtime.handles.paths import ReadPath, WritePath
    from ._runtime.handles.url import Url
    from ._runtime.policy import Policy, WorkspacePolicy
    from ._runtime.registry import Registry
    from ._tools.workspace_tools import workspace_tools
else:
    # A name is loaded at its first use, so one that needs no pydantic or parser costs neither.
    _MODULES = {
        "._runtime.handles.command": "ShellCommand",
        "._runtime.handles.paths": "ReadPath WritePath",
        "._runtime.handles.url": "Url",
        "._runtime.policy": "Policy WorkspacePolicy",
        "._runtime.registry": "Registry",
        "._tools.workspace_tools": "workspace_tools",
        "._core.call": "ApprovalRequest Call CallContext Image Result Tier",
        "._core.decision": "Decision",
        "._core.errors": "ConfigError ToolError",
        "._core.event": "ToolEvent",
        "._core.tool": "Tool tool",
    }

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(module, __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
