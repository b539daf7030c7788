"""LlamaIndex tools as tools of a registry."""

import inspect
from typing import Any

from llama_index.core.tools import AsyncBaseTool, BaseTool, FunctionTool
from workflows import Context

from .._runtime.adapter import (
    DEFAULT_TIMEOUT,
    ConfigError,
    Effects,
    ForeignFunction,
    ForeignResult,
    Scope,
    Tier,
    Tool,
    ToolError,
)
from ._internals import has_async_code
from ._outputs import as_result


class LlamaIndexFunction(ForeignFunction[Any]):
    def __init__(self, tool: BaseTool) -> None:
        is_async, self._is_only_async = isinstance(tool, AsyncBaseTool), False
        if isinstance(tool, FunctionTool):
            is_async = has_async_code(tool)
            self._is_only_async = inspect.iscoroutinefunction(tool.real_fn)
        super().__init__(tool, return_direct=tool.metadata.return_direct, is_async=is_async)

    def __call__(self, /, toolkeep_scope: Scope, **arguments: Any) -> Any:
        if self._is_only_async:
            return self.acall(toolkeep_scope, **arguments)  # which the executor awaits
        return as_result(self.original(**arguments | self._context(toolkeep_scope)))

    async def acall(self, /, toolkeep_scope: Scope, **arguments: Any) -> ForeignResult:
        return as_result(await self.original.acall(**arguments | self._context(toolkeep_scope)))

    def _context(self, scope: Scope) -> dict[str, Context]:
        tool = self.original
        if not getattr(tool, "requires_context", False):
            return {}
        if not isinstance(scope.run, Context):
            raise ToolError(
                f"not run: {tool.metadata.name} needs {tool.ctx_param_name}, which only a "
                "LlamaIndex workflow can give it. Try another way, or tell the user"
            )
        return {tool.ctx_param_name: scope.run}


def from_llamaindex(
    tool: BaseTool,
    *,
    tier: Tier = Tier.SIDE_EFFECTING,
    timeout: float = DEFAULT_TIMEOUT,
    effects: Effects | None = None,
) -> Tool:
    """A LlamaIndex tool as one that a registry judges, orders, times and reports.

    Args:
        tool: Any `BaseTool`, such as one of those in a tool spec's `to_tool_list()`.
        tier: `READ_ONLY` calls run beside one another.
        timeout: The deadline in seconds.
        effects: Which arguments are paths, commands or URLs, as in `{"file_path": WritePath}`.
            The policy judges them, and the tool gets each path in full. It is not confined.
    """
    if not isinstance(tool, BaseTool):
        raise ConfigError(
            f"from_llamaindex takes one BaseTool, not a {type(tool).__name__}. For a list or a "
            "tool spec's to_tool_list(), call it on each; for a function, use toolkeep.tool"
        )
    about, function = tool.metadata, LlamaIndexFunction(tool)
    schema = about.get_parameters_dict()
    return function.as_tool(about.get_name(), about.description, schema, tier, timeout, effects)
