"""Puts a call to all of a registry's policies, and finds the workspace that it will run in."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

from .._config.settings import ToolSettings
from .._core.call import Call, CallContext, placed_in
from .._core.decision import ALLOW, Decision, strictest
from .._core.errors import ConfigError, ToolError, kind_of, passes_through
from .._core.parameters import ValidCall
from .._core.tool import Tool, plain_calls, spec_of
from .approval import patch_preview, preview
from .drivers import Driver
from .handles.effect import written_files
from .policy import (
    AgentPolicy,
    Policy,
    WorkspacePolicy,
    consulted,
    workspace_verdict,
    workspaces_of,
)
from .workspace import Workspace
from .workspaces import Workspaces

log = logging.getLogger("toolkeep")


@dataclass(frozen=True)
class Rules:
    """What a registry judges by: its workspaces' own rules, if it has any, and then `policies`."""

    workspaces: Workspaces | None = None
    policies: tuple[Policy, ...] = ()
    # Those that a policy of the user's has asked. They are closed with the registry.
    borrowed: set[Workspaces] = field(default_factory=set)

    @property
    def settings(self) -> ToolSettings:
        return self.workspaces.settings.tools if self.workspaces else ToolSettings()

    def judgement(self, tool: Tool, call: ValidCall, context: CallContext) -> "Judgement":
        return Judgement(self, tool, call, context)

    def with_policy(self, policy: Policy) -> "Rules":
        workspaces, policies = self.workspaces, (*self.policies, policy)
        if isinstance(policy, WorkspacePolicy) and workspaces:
            workspaces = workspaces.combined_with(workspaces_of(policy))
        elif isinstance(policy, WorkspacePolicy):
            workspaces = workspaces_of(policy)
            if type(policy).check is WorkspacePolicy.check:  # it has nothing more to say
                policies = self.policies
        return replace(self, workspaces=workspaces, policies=policies)

    def close(self) -> None:
        for workspaces in (self.workspaces, *self.borrowed):
            if workspaces:
                workspaces.close()


class Judgement:
    """The user's policies run where the caller's own code does. Ours leave the event loop."""

    def __init__(self, rules: Rules, tool: Tool, call: ValidCall, context: CallContext) -> None:
        self._rules = rules
        self._tool = tool
        self._call = call
        self.context = context  # with its workspace filled in, once that is known
        self.workspace: Workspace | None = None
        self.written_files: list[str] = []
        self.refusal: ToolError | None = None  # the error behind a denial, which has its kind
        self.prepared: object = None  # for the tool's function, which finds it in its scope

    async def decide(self, driver: Driver, *, will_run: bool) -> Decision:
        try:
            return await self._decide(driver, will_run)
        except Exception as error:
            if passes_through(error):
                raise
            log.warning("the policy failed on a call of %s", self._tool.name, exc_info=True)
            return Decision("deny", f"denied: the policy failed ({kind_of(error)}); tell the user")

    def preview(self) -> str:
        """What a person is shown before they approve the call."""
        call, twin = Call(self._call.name, self._call.args), spec_of(self._tool).twin
        if twin and twin.patch and self.workspace and (patch := twin.patch(call.args)):
            return patch_preview(call.name, patch, self.workspace)
        if twin and twin.variant and len(plain := twin.calls(call.args)) == 1:
            [call] = plain
        return preview(call, self.workspace)

    def find_written_files(self) -> None:
        if self.workspace and self._call.handles:
            self.written_files = written_files(self._call.handles, self.workspace)

    async def _decide(self, driver: Driver, will_run: bool) -> Decision:
        workspaces = self._rules.workspaces
        decisions = [await self._judge_in(workspaces, driver)] if workspaces else []
        if decisions and (decisions[0].verdict == "deny" or not self._rules.policies):
            return decisions[0]
        asked: list[Workspaces] = []
        decisions.append(self._ask_policies(asked))
        if decisions[-1].verdict == "deny":
            return decisions[-1]
        in_force = self._in_force(asked)
        if in_force is not None and in_force is not workspaces:
            decisions.append(await self._judge_in(in_force, driver))
        return strictest(decisions)

    def _ask_policies(self, asked: list[Workspaces]) -> Decision:
        token = consulted.set(asked)
        try:
            calls = [(self._tool, self._call), *self._plain_calls()]
            policies = self._rules.policies
            return strictest(self._ask(each, *call) for each in policies for call in calls)
        finally:
            consulted.reset(token)

    def _plain_calls(self) -> Iterator[tuple[Tool, ValidCall]]:
        """So that a policy which knows only the plain tools holds for their twins."""
        for tool, call in plain_calls(self._tool, self._call):
            yield tool, spec_of(tool).parameters.parse(call)

    def _ask(self, policy: Policy, tool: Tool, call: ValidCall) -> Decision:
        if isinstance(policy, AgentPolicy) and tool is not self._tool:
            return ALLOW  # it has judged the twin's call whole
        decision = policy.check(tool, call, self.context)
        if not isinstance(decision, Decision):
            raise TypeError(f"check() must return a Decision, not {decision!r}")
        return decision

    def _in_force(self, asked: list[Workspaces]) -> Workspaces | None:
        """The registry's own workspaces, held also to the rules of those that were asked."""
        in_force = self._rules.workspaces
        for other in asked:
            if in_force is None:
                in_force = other
                self._rules.borrowed.add(other)
            elif other is not in_force and self._call.handles:
                if other.find(self.context).root != in_force.find(self.context).root:
                    raise ConfigError("two workspace policies have different folders")
                in_force = in_force.combined_with(other)
        if in_force is None and self._call.handles:
            if self.context.workspace is None:
                name = self._tool.name
                raise ToolError(f"{name} needs a WorkspacePolicy or a context's workspace")
            return _named_by_contexts()
        return in_force

    async def _judge_in(self, workspaces: Workspaces, driver: Driver) -> Decision:
        judge = partial(self._open_and_judge, workspaces)
        has_folder = workspaces.fixed is None or self.context.workspace is not None
        return await driver.off_loop(judge) if self._call.handles or has_folder else judge()

    def _open_and_judge(self, workspaces: Workspaces) -> Decision:
        self.workspace = workspace = workspaces.find(self.context)
        self.context = placed_in(self.context, workspace.root)
        try:
            decision = workspace_verdict(workspaces.settings, workspace, self._tool, self._call)
            if decision.verdict != "deny":
                self.find_written_files()
            return decision
        except ToolError as error:
            self.refusal = error
            return Decision("deny", error.message)


@cache
def _named_by_contexts() -> Workspaces:
    return workspaces_of(WorkspacePolicy(lambda context: context.workspace or ""))
