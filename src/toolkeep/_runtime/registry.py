"""The registry: which tools there are, and the doors into the one way through."""

import re
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import Any, Self

from .._core.call import Arguments, Call, CallContext, Result
from .._core.decision import Decision
from .._core.errors import ConfigError
from .._core.limits import MAX_CALLS
from .._core.tier import Tier
from .._core.tool import Tool
from . import order
from .approval import Approver
from .events import Listener
from .handles.command import ShellCommand
from .passage import Passage, Setup
from .policy import Policy, WorkspacePolicy
from .waiting import AsyncWaiter, Waiter, drive

Listeners = Listener | Sequence[Listener] | None
Calls = Iterable[Call | tuple[str, Arguments]]

_MAX_AT_ONCE = 64
_SKIPPED = Result("error: not run, because an earlier call failed. Fix that one first", True)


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
        given = on_event if isinstance(on_event, list | tuple) else [on_event]
        listeners: Any = tuple(each for each in given if each is not None)
        for name, callback in (("approve", approve), *(("on_event", each) for each in listeners)):
            if isinstance(callback, type) or not (callback is None or callable(callback)):
                raise ConfigError(f"{name} must be a function, not {callback!r}")
        home = policy if isinstance(policy, WorkspacePolicy) else None
        self._setup = Setup((), home, approve, listeners, identity=object())
        self._add_policy(policy)
        self._tools: dict[str, Tool] = {}
        self._withheld: set[str] = set()  # names taken away, which no stand-in may bring back
        self._closed = threading.Event()
        for each in tools:
            self.register(each)

    def register(self, tool: Tool, replace: bool = False) -> Tool:
        """Add a tool. Adapters made earlier run a replaced tool, but don't learn of a new one."""
        if not isinstance(tool, Tool):
            raise ConfigError(f"{tool!r} is not a toolkeep Tool; decorate it with toolkeep.tool")
        if tool.name in self._tools and not replace:
            raise ConfigError(f"there is a tool named {tool.name} already; pass replace=True")
        if home := self._setup.home:
            home._note(tool.name)
            if _runs_commands(tool):
                home._warn_of_weak_sandbox()
        self._tools = {**self._tools, tool.name: tool}
        self._withheld.discard(tool.name)
        return tool

    def unregister(self, name: str) -> None:
        gone = self._named([name])
        self._tools = {key: tool for key, tool in self._tools.items() if tool not in gone}
        self._withheld.add(name)

    def only(self, names: Iterable[str]) -> "Registry":
        """A registry with some of these tools. It shares the policy, the order and the closing."""
        return self._with_tools(self._named(names))

    def schemas(self, names: Iterable[str] | None = None) -> list[dict[str, Any]]:
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in (self if names is None else self._named(names))
        ]

    def guidance(self) -> str:
        """The rules in force, for a system prompt."""
        lines = [
            "You may make several tool calls in one turn. They take effect in the order written.",
            'A result that starts with "error:" says what to do instead; don\'t repeat the call.',
        ]
        if "memory_search" in self:
            lines.append("memory_search finds what earlier conversations saved; try it first.")
        if self._setup.home:
            lines += self._setup.home._guidance(commands=any(map(_runs_commands, self)))
        return "\n".join(lines)

    def check(
        self, name: str, args: Arguments = None, *, context: CallContext | None = None
    ) -> Decision:
        """What the policy says of a call. Nothing is run, and nobody is asked."""
        return self._passage(Call(name, args), context).check()

    def execute(
        self, name: str, args: Arguments = None, *, context: CallContext | None = None
    ) -> Result:
        return drive(self._one(Waiter(), Call(name, args), context))

    async def aexecute(
        self, name: str, args: Arguments = None, *, context: CallContext | None = None
    ) -> Result:
        return await self._one(AsyncWaiter(), Call(name, args), context)

    def execute_batch(
        self, calls: Calls, stop_on_error: bool = False, *, context: CallContext | None = None
    ) -> list[Result]:
        """Run neighbouring read-only calls together and each other call alone, in order.

        With `stop_on_error` the batch is a chain: no call starts after one that failed.
        """
        return drive(self._batch(Waiter(), calls, stop_on_error, context))

    async def aexecute_batch(
        self, calls: Calls, stop_on_error: bool = False, *, context: CallContext | None = None
    ) -> list[Result]:
        return await self._batch(AsyncWaiter(), calls, stop_on_error, context)

    def close(self) -> None:
        """Stop the calls in progress, remove the scratch folders, and refuse further calls."""
        self._closed.set()
        if self._setup.home:
            self._setup.home._close()

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __contains__(self, item: object) -> bool:
        return item in self._tools or item in self._tools.values()

    def __deepcopy__(self, memo: object) -> Self:
        """Frameworks copy their tools, and the copies must share one policy and one order."""
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_policy(self, policy: Policy) -> None:
        if isinstance(policy, type) or not callable(getattr(policy, "check", None)):
            raise ConfigError(f"a policy is an object with check(tool, call, context): {policy!r}")
        self._setup = replace(self._setup, policies=(*self._setup.policies, policy))

    def _check_names(self) -> None:
        if self._setup.home:
            self._setup.home._check_names()

    def _with_tools(self, tools: Iterable[Tool]) -> "Registry":
        view = object.__new__(Registry)
        view._setup, view._closed = self._setup, self._closed
        view._tools = {tool.name: tool for tool in tools}
        view._withheld = (self._withheld | self._tools.keys()) - view._tools.keys()
        return view

    def _named(self, names: Iterable[str]) -> list[Tool]:
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if name not in self._tools:
                raise ConfigError(f"no tool is named {name!r}; there are: {', '.join(self._tools)}")
        return [self._tools[name] for name in wanted]

    def _is_read_only(self, name: str) -> bool:
        """An unknown tool changes nothing either."""
        tool = self._tools.get(name)
        return tool is None or tool.tier is Tier.READ_ONLY

    def _from_text(self, name: str, text: str) -> Arguments:
        """Text-based agents send a tool that needs one argument just that argument."""
        tool = self._tools.get(name)
        schema = tool._parameters.schema if tool else {}
        needed = schema.get("required") or list(schema.get("properties", ()))[:1]
        return (
            {needed[0]: text} if len(needed) == 1 and not re.match(r'\s*\{\s*["}]', text) else text
        )

    def _passage(self, call: Call, context: CallContext | None, run_id: Hashable = None) -> Passage:
        if context is not None and not isinstance(context, CallContext):
            raise ConfigError(f"a context must be a CallContext, not {context!r}")
        self._check_names()
        return Passage(
            self._setup, self._tools, call, context or CallContext(), self._closed, run_id
        )

    async def _one(self, waiter: Waiter, call: Call, context: CallContext | None) -> Result:
        passage = self._passage(call, context)
        ticket = order.arrive(self._setup.conversation(passage.context), passage.read_only)
        try:
            return await passage.run(waiter, ticket)
        finally:
            ticket.leave()

    async def _batch(
        self, waiter: Waiter, calls: Calls, chain: bool, context: CallContext | None
    ) -> list[Result]:
        if len(calls := [*islice(calls, MAX_CALLS + 1)]) > MAX_CALLS:
            raise ConfigError(f"a batch has at most {MAX_CALLS} calls; split it")
        passages = [self._passage(_as_call(call), context) for call in calls]
        if not passages:
            return []
        # The batch holds one place in the conversation, and keeps order within itself.
        conversation = self._setup.conversation(passages[0].context)
        place = order.arrive(conversation, all(passage.read_only for passage in passages))
        results: list[Result] = []
        try:
            await place.wait(waiter, float("inf"), passages[0].stopped)
            for group in _groups(passages, chain):
                if chain and results and results[-1].is_error:
                    results.append(_SKIPPED)
                else:
                    works = [partial(p.run, waiter, order.Ticket([], p.read_only)) for p in group]
                    results += await waiter.gather(works)
            return results
        except BaseException:
            for passage in passages:
                passage.abandoned = True
            raise
        finally:
            place.leave()


def check_adaptable(registry: object, context: object) -> None:
    """For an adapter, of what it was given."""
    if not isinstance(registry, Registry):
        raise ConfigError(
            f"give the registry that workspace_tools returns, not a {type(registry).__name__}. "
            "For some of its tools, use registry.only(names)"
        )
    if context is not None and not callable(context):
        raise ConfigError(f"context must be a function of the run, not {context!r}")
    registry._check_names()


def _groups(passages: list[Passage], chain: bool) -> Iterator[Sequence[Passage]]:
    for together, run in groupby(passages, lambda passage: passage.read_only and not chain):
        group, size = list(run), _MAX_AT_ONCE if together else 1
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _as_call(call: object) -> Call:
    if isinstance(call, Call):
        return Call(call.name, call.args)
    if isinstance(call, Mapping) and "name" in call:
        return Call(call["name"], call.get("args"))
    if isinstance(call, tuple) and len(call) == 2:
        return Call(*call)
    raise ConfigError(f"a batch is made of Call(name, args), not {call!r}")


def _runs_commands(tool: Tool) -> bool:
    return ShellCommand in tool._parameters.handle_types
