"""The requests that `remote_tools` sends to `toolkeep serve`, beyond those of MCP itself.

MCP's `tools/call` can't say who is calling, or show a verdict before the call runs.
"""

from typing import Annotated, Any, Literal

from mcp import types
from pydantic import PlainSerializer, TypeAdapter

from .._runtime.adapter import Step, Tier
from ._content import sendable

VERSION = 1  # raised when the two sides could no longer understand each other

DESCRIBE = "toolkeep/describe"
CHECK = "toolkeep/check"
EXECUTE = "toolkeep/execute"
HISTORY = "toolkeep/history"

Action = Literal["checkpoint", "diff", "restore", "history"]
Verdict = Literal["allow", "ask", "deny"]
Text = Annotated[str, PlainSerializer(sendable)]


class ToolDescription(types.Result):
    name: str
    description: str
    parameters: dict[str, Any]
    tier: Tier
    timeout: float


class DescribeParams(types.RequestParams):
    has_approver: bool = False


class Description(types.Result):
    version: int
    tools: list[ToolDescription]
    guidance: Text
    max_output_bytes: int


class FromCaller(types.RequestParams):
    user: Text | None = None
    session: Text | None = None


class CallParams(FromCaller):
    name: str
    arguments: str  # as JSON, since the SDK drops nulls and can't send a lone surrogate
    approved: bool = False


class HistoryParams(FromCaller):
    action: Action
    checkpoint: Text = ""
    preview: bool = False
    limit: int = 20


class Checked(types.Result):
    verdict: Verdict
    reason: Text = ""
    preview: Text = ""


class CheckParams(CallParams):
    wants_preview: bool = False


class Executed(types.Result):
    result: types.CallToolResult
    verdict: Verdict = "allow"  # the policy's first
    reason: Text = ""
    files: list[Text] = []  # noqa: RUF012 - pydantic copies it


class HistoryAnswer(types.Result):
    text: str
    failure: Literal["result", "tool", "config"] | None = None  # how it is to be reported


class Notification(types.Result):
    """The text of a progress notification, as JSON."""

    kind: Literal["start", "progress", "connection"]
    text: Text = ""
    verdict: Verdict | None = None
    reason: Text = ""


STEPS = TypeAdapter(list[Step])
