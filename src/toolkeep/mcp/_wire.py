"""The requests that `remote_tools` sends to `toolkeep serve`, beyond those of MCP itself.

MCP's `tools/call` can't say who is calling, or show a verdict before the call runs.
"""

from typing import Any, Literal

from mcp import types

from .._core.tier import Tier

VERSION = 1  # raised when the two sides could no longer understand each other

DESCRIBE = "toolkeep/describe"
CHECK = "toolkeep/check"
EXECUTE = "toolkeep/execute"
HISTORY = "toolkeep/history"

Verdict = Literal["allow", "ask", "deny"]


class ToolDescription(types.Result):
    name: str
    description: str
    parameters: dict[str, Any]
    tier: Tier
    timeout: float


class Description(types.Result):
    version: int
    tools: list[ToolDescription]
    guidance: str
    max_output_bytes: int


class FromCaller(types.RequestParams):
    user: str | None = None
    session: str | None = None


class CallParams(FromCaller):
    name: str
    arguments: str  # as JSON, since the SDK drops nulls and can't send a lone surrogate
    approved: bool = False


class HistoryParams(FromCaller):
    action: Literal["checkpoint", "diff", "restore"]
    checkpoint: str = ""


class Checked(types.Result):
    verdict: Verdict
    reason: str = ""
    preview: str = ""


class CheckParams(CallParams):
    wants_preview: bool = False


class Executed(types.Result):
    result: types.CallToolResult
    verdict: Verdict = "allow"  # the policy's first
    reason: str = ""
    files: list[str] = []  # noqa: RUF012 - pydantic copies it


class HistoryAnswer(types.Result):
    text: str
    failure: Literal["result", "tool", "config"] | None = None  # how it is to be reported


class News(types.Result):
    """The text of a progress notification, as JSON."""

    kind: Literal["start", "progress", "connection"]
    text: str = ""
    verdict: Verdict | None = None
    reason: str = ""
