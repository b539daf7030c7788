"""What runs a registry's calls. It is all that an adapter talks to."""

import re
from collections.abc import Iterable
from dataclasses import replace

from .._core.call import Arguments, Call, CallContext, Tier
from .._core.decision import Decision
from .._core.errors import ConfigError
from .._core.tool import Tool, spec_of, stands_for, variant_for
from .approval import Approver
from .caller import Caller
from .drivers import Driver, run_sync
from .execution import Execution, Outcome, Setup
from .handles.command import ShellCommand
from .ordering.positions import Arrival, Position
from .policy import AgentPolicy, Policy, check_policy


class Executor(Setup):
    """The `with_` methods give views, which share its order and are closed with it."""

    async def execute(
        self, call: Call, position: Position, caller: Caller, driver: Driver
    ) -> Outcome:
        """Only a framework's interrupt or a cancellation is raised; a failure is an outcome."""
        return await self.prepare(call, caller, driver).run(position)

    def check(self, call: Call, context: CallContext) -> Decision:
        return run_sync(self.prepare(call, Caller(context=context), Driver()).check())

    def prepare(self, call: Call, caller: Caller, driver: Driver) -> Execution:
        self.check_names()
        return Execution(self, call, caller, driver)

    def arrive(self, context: CallContext, read_only: bool, driver: Driver) -> Position:
        """The end of the conversation's queue."""
        return Arrival(self.conversation(context), read_only=read_only, loop=driver.loop)

    @property
    def runs_commands(self) -> bool:
        return any(map(_runs_commands, self.tools.values()))

    def is_read_only(self, name: object, args: object = None) -> bool:
        """An unknown tool changes nothing either."""
        tool = self.tools.get(name) if isinstance(name, str) else None
        return tool is None or variant_for(tool, args).tier is Tier.READ_ONLY

    def offered_to(self, context: CallContext) -> list[str]:
        """The names of the tools on this caller's `[agents.NAME]` list, if lists are in use."""
        lists = [policy for policy in self.rules.policies if isinstance(policy, AgentPolicy)]
        tools = self.tools.values()
        return [tool.name for tool in tools if all(each.offers(tool, context) for each in lists)]

    def arguments_from_text(self, name: str, text: str) -> Arguments:
        """Text-based agents send a tool that needs one argument just that argument."""
        tool = self.tools.get(name)
        schema = spec_of(tool).parameters.schema if tool else {}
        needed = schema.get("required") or list(schema.get("properties", ()))[:1]
        is_json = re.match(r'\s*\{\s*["}]', text)
        return {needed[0]: text} if len(needed) == 1 and not is_json else text

    def add(self, tool: Tool) -> None:
        self.names.note(tool.name)
        if self.workspaces and _runs_commands(tool):
            self.workspaces.warn_of_weak_sandbox()
        self.tools = {**self.tools, tool.name: tool}
        self.withheld -= _rights([tool])

    def remove(self, name: str) -> None:
        """A plain tool's name takes its rights from its twin."""
        self.named([name])
        twins = {each: tool.name for tool in self.tools.values() for each in _twin_of(tool)}
        names = [*(each for each in self.tools if each not in twins.values()), *twins]
        kept = self.with_tools(self.named(n for n in names if name not in (n, twins.get(n))))
        self.tools = {key: kept.tools[key] for key in self.tools if key in kept.tools}
        self.withheld = kept.withheld

    def find(self, name: str) -> Tool | None:
        """The tool of that name, or its twin."""
        twins = (tool for tool in self.tools.values() if name in _twin_of(tool))
        return self.tools.get(name) or next(twins, None)

    def named(self, names: Iterable[str]) -> list[Tool]:
        """A twin that is named only by some of its plain tools gets only their rights."""
        wanted, found = [names] if isinstance(names, str) else list(names), []
        for name in wanted:
            if (tool := self.find(name)) is None:
                raise ConfigError(f"no tool is named {name!r}; there are: {', '.join(self.tools)}")
            if tool.name not in wanted:
                tool = stands_for(tool, *_twin_of(tool).intersection(wanted))
            found.append(tool)
        return list({tool.name: tool for tool in found}.values())

    def check_names(self) -> None:
        if self.workspaces:
            self.names.check(self.workspaces.settings, self.workspaces.config_file)

    def with_tools(self, tools: Iterable[Tool]) -> "Executor":
        kept = {tool.name: tool for tool in tools}
        withheld = (self.withheld | _rights(self.tools.values())) - _rights(kept.values())
        return replace(self, tools=kept, withheld=withheld)

    def with_policy(self, policy: Policy) -> "Executor":
        check_policy(policy)
        return replace(self, rules=self.rules.with_policy(policy))

    def with_approver(self, approver: Approver) -> "Executor":
        return replace(self, approver=approver)

    def close(self) -> None:
        self.closed.set()
        self.in_progress.close(self.rules.close)

    def __deepcopy__(self, memo: object) -> "Executor":
        """Frameworks copy their tools, and the copies must share one policy and one order."""
        return self


def _twin_of(tool: Tool) -> frozenset[str]:
    spec = spec_of(tool)
    return spec.counterparts if spec.twin else frozenset()


def _rights(tools: Iterable[Tool]) -> set[str]:
    return {name for tool in tools for name in (tool.name, *_twin_of(tool))}


def _runs_commands(tool: Tool) -> bool:
    return ShellCommand in spec_of(tool).parameters.handle_types
