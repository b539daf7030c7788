"""Ordered, confined file and shell tools for LangChain and LlamaIndex agents."""

import sys

if sys.platform == "win32":
    raise ImportError(
        "toolkeep needs Linux or macOS. On Windows, run it inside WSL 2 (`wsl --install`)."
    )

from ._host.handles import ReadPath, ShellCommand, WritePath
from ._host.url import Url
from ._runtime.policy import Policy, WorkspacePolicy
from ._runtime.registry import Registry
from ._tools.presets import workspace_tools
from ._values.call import ApprovalRequest, Call, CallContext, Result
from ._values.decision import Decision
from ._values.errors import ConfigError, ToolError
from ._values.event import ToolEvent
from ._values.tier import Tier
from ._values.tool import Tool, tool

__all__ = [
    "ApprovalRequest",
    "Call",
    "CallContext",
    "ConfigError",
    "Decision",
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
