"""What listeners are told."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from .call import Call, CallContext, Result, Tier

Kind = Literal["decision", "start", "progress", "connection", "end"]


@dataclass(frozen=True)
class ToolEvent:
    """A step in the life of a call, with its credentials masked.

    A `decision` has a `verdict` and a `reason`; an "ask" is followed by the answer's. `progress`
    has `text`. A command's `connection` through the proxy has its host and port in `text`, and a
    `verdict`. The `end` has the `result`, its size in bytes, the seconds since the start, and the
    `files` that the call changed, if undo is on.
    """

    kind: Kind
    id: str
    call: Call
    tier: Tier | None
    context: CallContext
    text: str = ""
    result: Result | None = None
    verdict: Literal["allow", "ask", "deny"] | None = None
    reason: str = ""
    duration: float | None = None
    output_bytes: int | None = None
    time: float = field(default_factory=time.time)
    files: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON values, without the tool's output."""
        context = self.context
        record: dict[str, Any] = {
            "time": datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds"),
            "kind": self.kind,
            "id": self.id,
            "user": context.user,
            "session": context.session,
            "workspace": context.workspace,
            "tool": self.call.name,
            "tier": self.tier,
        }
        if self.kind == "progress":
            record["text"] = self.text
        elif self.kind == "connection":
            record["address"] = self.text
        else:
            record["args"] = self.call.args
        if self.verdict:
            record |= {"verdict": self.verdict, "reason": self.reason}
        if self.result:
            record |= {"is_error": self.result.is_error, "reason": self.reason}
            record |= {"duration": self.duration, "output_bytes": self.output_bytes}
        if self.files:
            record["files"] = list(self.files)
        return {key: _plain(value) for key, value in record.items()}


def _plain(value: object) -> Any:
    if isinstance(value, str):
        return str(value) if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)  # JSON has no NaN or infinity
    try:
        return to_jsonable_python(value, fallback=str)
    except ValueError:
        return ascii(value)
