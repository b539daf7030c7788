"""What the tools of other frameworks have in common, once they are under a registry."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .call import Image, Result, Tier
from .parameters import Effects, ForeignSchema
from .tool import Tool, also_async

T = TypeVar("T")


@dataclass(frozen=True)
class ForeignResult(Result):
    """A result, with the framework's own form of it for the adapter of that framework."""

    original: Any = field(default=None, repr=False)


class ForeignFunction(ABC, Generic[T]):
    """Calls another framework's tool. It is the `function` of the `Tool` that stands for that."""

    def __init__(self, original: T, *, return_direct: bool, is_async: bool) -> None:
        self.original = original
        self.return_direct = return_direct
        self.is_async = is_async  # whether it has async code of its own, which can be cancelled

    @abstractmethod
    def __call__(self, /, *args: Any, **arguments: Any) -> Any: ...

    @abstractmethod
    async def acall(self, /, *args: Any, **arguments: Any) -> ForeignResult: ...

    def as_tool(
        self,
        name: str,
        description: str | None,
        schema: Mapping[str, Any],
        tier: Tier,
        timeout: float,
        effects: Effects | None,
    ) -> Tool:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)  # no provider takes all of a space, . and /
        parameters = ForeignSchema(schema, effects or {})
        tool = Tool(name, description or name, parameters, self, tier=tier, timeout=timeout)
        return also_async(tool, self.acall) if self.is_async else tool


def returns_direct(tool: Tool) -> bool:
    return isinstance(tool.function, ForeignFunction) and tool.function.return_direct


def image_from_base64(data: str, media_type: str) -> Image:
    return Image(base64.b64decode(data), media_type)
