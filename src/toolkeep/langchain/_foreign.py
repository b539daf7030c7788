"""LangChain tools as tools of a registry."""

import inspect
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, get_args

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, InjectedToolCallId
from langchain_core.utils.function_calling import convert_to_openai_function

from .._runtime.adapter import (
    DEFAULT_TIMEOUT,
    ConfigError,
    Effects,
    ForeignFunction,
    ForeignResult,
    Tier,
    Tool,
    ToolError,
)
from . import _internals
from ._messages import as_result


@dataclass(frozen=True)
class Injection:
    """What LangChain gave the adapter for a call of `function`, beside the model's arguments."""

    function: "LangChainFunction | None" = None
    call_id: str | None = None
    values: dict[str, Any] = field(default_factory=dict)


injection: ContextVar[Injection | None] = ContextVar("toolkeep_injection", default=None)


class LangChainFunction(ForeignFunction[BaseTool]):
    def __init__(self, tool: BaseTool) -> None:
        is_async = _internals.has_async_code(tool)
        super().__init__(tool, return_direct=tool.return_direct, is_async=is_async)
        self.injected = _internals.injected_parameters(tool)
        self.fields = {"metadata": tool.metadata, "tags": tool.tags, "extras": tool.extras}
        self._is_only_async = is_async and getattr(tool, "func", tool) is None
        self._needed = _needed(tool, self.injected)

    def __call__(self, /, **arguments: Any) -> Any:
        if self._is_only_async:
            return self.acall(**arguments)  # which the executor awaits
        call = self._call(arguments)
        return as_result(self.original.invoke(call), call["id"])

    async def acall(self, /, **arguments: Any) -> ForeignResult:
        call = self._call(arguments)
        return as_result(await self.original.ainvoke(call), call["id"])

    def _call(self, arguments: dict[str, Any]) -> ToolCall:
        """With an id, since only then does a tool give its artifact and its error flag."""
        name, given = self.original.name, injection.get()
        if given is None or given.function is not self:
            given = Injection()
        if missing := [each for each in self._needed if each not in given.values]:
            raise ToolError(
                f"not run: {name} needs {', '.join(missing)}, which only a LangChain agent can "
                "give it. Try another way, or tell the user"
            )
        sent = {key: value for key, value in arguments.items() if key not in self.injected}
        call_id = name if given.call_id is None else given.call_id
        return ToolCall(type="tool_call", id=call_id, name=name, args=sent | given.values)


def _needed(tool: BaseTool, injected: dict[str, Any]) -> list[str]:
    """The injected parameters that have no default, and that the tool doesn't fill in itself."""
    fields = getattr(tool.args_schema, "model_fields", {})
    optional = {name for name, each in fields.items() if not each.is_required()}
    if injected and (function := getattr(tool, "func", None) or getattr(tool, "coroutine", None)):
        parameters = inspect.signature(function).parameters.values()
        optional |= {each.name for each in parameters if each.default is not each.empty}
    return [name for name, kind in injected.items() if not (name in optional or _is_call_id(kind))]


def _is_call_id(annotation: Any) -> bool:
    marks = get_args(annotation)[1:]
    return any(mark is InjectedToolCallId or isinstance(mark, InjectedToolCallId) for mark in marks)


def from_langchain(
    tool: BaseTool,
    *,
    tier: Tier = Tier.SIDE_EFFECTING,
    timeout: float = DEFAULT_TIMEOUT,
    effects: Effects | None = None,
) -> Tool:
    """A LangChain tool as one that a registry judges, orders, times and reports.

    Args:
        tool: Any `BaseTool`, an MCP client's among them.
        tier: `READ_ONLY` calls run beside one another.
        timeout: The deadline in seconds.
        effects: Which arguments are paths, commands or URLs, as in `{"file_path": WritePath}`.
            The policy judges them, and the tool gets each path in full. It is not confined.
    """
    if not isinstance(tool, BaseTool):
        raise ConfigError(
            f"from_langchain takes one BaseTool, not a {type(tool).__name__}. For a list or a "
            "toolkit's get_tools(), call it on each; for a function, use toolkeep.tool"
        )
    schema = convert_to_openai_function(tool)["parameters"]
    function = LangChainFunction(tool)
    return function.as_tool(tool.name, tool.description, schema, tier, timeout, effects)
