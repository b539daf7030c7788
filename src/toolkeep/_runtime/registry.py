"""The registry: a program's way to a set of tools, one call or a batch at a time."""

import asyncio
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any, Self

from .._core.call import Arguments, Call, CallContext, Result, Tier
from .._core.decision import Decision
from .._core.errors import ConfigError, ToolError
from .._core.limits import MAX_CALLS
from .._core.tool import Tool
from .approval import Approver
from .caller import Caller
from .drivers import AsyncDriver, Driver, brief, run_sync
from .events import Listener
from .execution import Execution
from .executor import Executor
from .guidance import workspace_guidance
from .judgement import Rules
from .ordering.positions import Position
from .output import failure
from .policy import Policy
from .undo.checkpoints import context_for, remembered, with_history
from .undo.undo import Step, Undo

Calls = Iterable[Call | tuple[str, Arguments]]

_MAX_AT_ONCE = 64
_SKIPPED = failure("not run, because an earlier call failed. Fix that one first")

Listeners = Listener | Sequence[Listener] | None

_CONVERTERS = {
    "langchain_core": "toolkeep.langchain.from_langchain",
    "llama_index": "toolkeep.llamaindex.from_llamaindex",
}


async def run_batch(
    executor: Executor, calls: Calls, context: CallContext, driver: Driver, *, chain: bool
) -> list[Result]:
    """The batch holds one place in its conversation. In a `chain`, a failure stops the rest."""
    listed = [*map(_as_call, islice(calls, MAX_CALLS + 1))]
    if len(listed) > MAX_CALLS:
        raise ConfigError(f"a batch has at most {MAX_CALLS} calls; split it")
    executions = [executor.prepare(call, Caller(context=context), driver) for call in listed]
    if not executions:
        return []
    with executor.arrive(context, all(map(_is_read_only, executions)), driver) as position:
        try:
            await position.wait(driver, context, executions[0].stopped)
            return await _run_groups(_groups(executions, chain), driver, chain)
        except ToolError as error:  # it can't wait here
            return [failure(error.message)] * len(executions)
        except BaseException:
            for execution in executions:
                execution.abandon()
            raise


async def _run_groups(
    groups: Iterable[list[Execution]], driver: Driver, chain: bool
) -> list[Result]:
    results: list[Result] = []
    for group in groups:
        if chain and results and results[-1].is_error:
            results.append(_SKIPPED)
        else:
            outcomes = await driver.gather([partial(each.run, Position()) for each in group])
            results += [outcome.result for outcome in outcomes]
    return results


def _groups(executions: list[Execution], chain: bool) -> Iterator[list[Execution]]:
    for together, run in groupby(executions, lambda each: _is_read_only(each) and not chain):
        neighbours = list(run)
        size = _MAX_AT_ONCE if together else 1
        for start in range(0, len(neighbours), size):
            yield neighbours[start : start + size]


def _is_read_only(execution: Execution) -> bool:
    return execution.tier in (None, Tier.READ_ONLY)


def _as_call(call: object) -> Call:
    if isinstance(call, Call):
        return Call(call.name, call.args)
    if isinstance(call, Mapping) and "name" in call:
        return Call(call["name"], call.get("args"))
    if isinstance(call, tuple) and len(call) == 2:
        return Call(*call)
    raise ConfigError(f"a batch is made of Call(name, args), not {call!r}")


class Registry:
    """Tools, and the policy under which every call of them runs."""

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        *,
        policy: Policy,
        approve: Approver | None = None,
        on_event: Listeners = None,
    ) -> None:
        self._executor = new_executor(approve, on_event).with_policy(policy)
        for each in tools:
            self.register(each)

    def register(self, tool: Tool, replace: bool = False) -> Tool:
        """Add a tool. Adapters made earlier run a replaced tool, but don't learn of a new one."""
        if not isinstance(tool, Tool):
            raise ConfigError(f"{tool!r:.100} is not a toolkeep Tool; {_way_to_convert(tool)}")
        if tool.name in self and not replace:
            raise ConfigError(f"there is a tool named {tool.name} already; pass replace=True")
        self._executor.add(tool)
        return tool

    def unregister(self, name: str) -> None:
        self._executor.remove(name)

    def only(self, names: Iterable[str]) -> "Registry":
        """A registry with some of these tools. It shares the policy, the order and the closing."""
        return RegistryView(self._executor.with_tools(self._executor.named(names)))

    def offered_to(self, context: CallContext) -> "Registry":
        """A registry with the tools on this caller's `[agents.NAME]` list."""
        return self.only(self._executor.offered_to(checked_context(context)))

    def schemas(self, names: Iterable[str] | None = None) -> list[dict[str, Any]]:
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in (self if names is None else self._executor.named(names))
        ]

    @brief
    def guidance(self) -> str:
        """The rules in force, for a system prompt."""
        lines = [
            "You may make several tool calls in one turn. They take effect in the order written.",
            'A result that starts with "error:" says what to do instead; don\'t repeat the call.',
        ]
        if "memory_search" in self:
            lines.append("memory_search finds what earlier conversations saved; try it first.")
        if workspaces := self._executor.workspaces:
            root = workspaces.fixed.root if workspaces.fixed else None
            commands = self._executor.runs_commands
            lines += workspace_guidance(
                workspaces.settings,
                workspaces.commands,
                root,
                commands,
                has_approver=self._executor.approver is not None,
            )
        return "\n".join(lines)

    def check(
        self, name: str, args: Arguments = None, *, context: CallContext | None = None
    ) -> Decision:
        """What the policy says of a call. Nothing is run, and nobody is asked."""
        return self._executor.check(Call(name, args), checked_context(context))

    def execute(
        self, name: str, args: Arguments = None, *, context: CallContext | None = None
    ) -> Result:
        return run_sync(self._execute(Call(name, args), checked_context(context), Driver()))

    async def aexecute(
        self, name: str, args: Arguments = None, *, context: CallContext | None = None
    ) -> Result:
        return await self._execute(Call(name, args), checked_context(context), AsyncDriver())

    def execute_batch(
        self, calls: Calls, stop_on_error: bool = False, *, context: CallContext | None = None
    ) -> list[Result]:
        """Run neighbouring read-only calls together and each other call alone, in order.

        With `stop_on_error` the batch is a chain: no call starts after one that failed.
        """
        batch = run_batch(
            self._executor, calls, checked_context(context), Driver(), chain=stop_on_error
        )
        return run_sync(batch)

    async def aexecute_batch(
        self, calls: Calls, stop_on_error: bool = False, *, context: CallContext | None = None
    ) -> list[Result]:
        context, driver = checked_context(context), AsyncDriver()
        return await run_batch(self._executor, calls, context, driver, chain=stop_on_error)

    def checkpoint(self, *, context: CallContext | None = None) -> str:
        """A name for the workspace as it is now. It still works after a restart."""
        context = checked_context(context)
        checkpoint = with_history(self._executor, context, Undo.checkpoint, writes=True)
        return remembered(checkpoint, context)

    def diff(self, checkpoint: str, *, context: CallContext | None = None) -> str:
        """What calls have changed since the checkpoint, as a unified diff."""
        diff = partial(Undo.diff, checkpoint=checkpoint)
        return with_history(self._executor, context_for(checkpoint, checked_context(context)), diff)

    def restore(
        self, checkpoint: str, *, preview: bool = False, context: CallContext | None = None
    ) -> Result:
        """Take those changes back. The result names what was restored, and what was left."""
        restore = partial(Undo.restore, checkpoint=checkpoint, preview=preview)
        try:
            whose = context_for(checkpoint, checked_context(context))
            return with_history(self._executor, whose, restore, writes=not preview)
        except ToolError as error:
            return failure(error.message)

    def history(self, limit: int = 20, *, context: CallContext | None = None) -> list[Step]:
        """The newest steps first. A context with a user or a session lists only theirs."""
        if limit < 1:
            raise ConfigError("limit must be 1 or more")
        steps = partial(Undo.steps, limit=min(limit, sys.maxsize))
        return with_history(self._executor, checked_context(context), steps)

    async def acheckpoint(self, *, context: CallContext | None = None) -> str:
        return await asyncio.to_thread(self.checkpoint, context=context)

    async def adiff(self, checkpoint: str, *, context: CallContext | None = None) -> str:
        return await asyncio.to_thread(self.diff, checkpoint, context=context)

    async def arestore(
        self, checkpoint: str, *, preview: bool = False, context: CallContext | None = None
    ) -> Result:
        return await asyncio.to_thread(self.restore, checkpoint, preview=preview, context=context)

    async def ahistory(self, limit: int = 20, *, context: CallContext | None = None) -> list[Step]:
        return await asyncio.to_thread(self.history, limit, context=context)

    def close(self) -> None:
        """Refuse new calls, stop the calls and jobs, wait for them, and remove the scratch folders.

        A function of yours gets five seconds. From inside a call, it all happens in the background.
        """
        self._executor.close()

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._executor.tools.values())

    def __len__(self) -> int:
        return len(self._executor.tools)

    def __contains__(self, item: object) -> bool:
        return item in self._executor.tools or item in self._executor.tools.values()

    def __deepcopy__(self, memo: object) -> Self:
        """Frameworks copy their tools, and the copies must share one policy and one order."""
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        workspaces = self._executor.workspaces
        if workspaces and self._executor.runs_commands:  # so that `guidance` needn't wait for it
            await asyncio.to_thread(workspaces.test_sandbox)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def _execute(self, call: Call, context: CallContext, driver: Driver) -> Result:
        executor = self._executor
        with executor.arrive(
            context, executor.is_read_only(call.name, call.args), driver
        ) as position:
            outcome = await executor.execute(call, position, Caller(context=context), driver)
        return outcome.result


class RegistryView(Registry):
    """A registry around an executor that exists already."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor


def new_executor(approve: Approver | None, on_event: Listeners) -> Executor:
    given: Any = on_event if isinstance(on_event, list | tuple) else [on_event]
    listeners = tuple(each for each in given if each is not None)
    if approve is not None:
        _check_function("approve", approve)
    for listener in listeners:
        _check_function("on_event", listener)
    return Executor(Rules(), approve, listeners)


def executor_of(registry: Registry) -> Executor:
    if not isinstance(registry, Registry):
        raise ConfigError(
            f"give the registry that workspace_tools returns, not a {type(registry).__name__}. "
            "For some of its tools, use registry.only(names)"
        )
    return registry._executor


def executor_for_adapter(registry: Registry, context: object) -> Executor:
    """Checks what an adapter was given. By now, the user's own tools are registered."""
    executor = executor_of(registry)
    if context is not None and not callable(context):
        raise ConfigError(f"context must be a function of the run, not {context!r}")
    executor.check_names()
    return executor


def checked_context(context: object) -> CallContext:
    if context is None:
        return CallContext()
    if not isinstance(context, CallContext):
        raise ConfigError(f"a context must be a CallContext, not {context!r}")
    return context


def _check_function(name: str, function: object) -> None:
    if isinstance(function, type) or not callable(function):
        raise ConfigError(f"{name} must be a function, not {function!r}")


def _way_to_convert(tool: object) -> str:
    for base in type(tool).__mro__:
        if converter := _CONVERTERS.get(base.__module__.partition(".")[0]):
            return f"convert it with {converter}"
    return "decorate it with toolkeep.tool"
