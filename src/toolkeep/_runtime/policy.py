"""The seam for policies, the policy of a workspace, and that of each agent's list of tools."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from .._config.loading import ConfigSource, load_settings
from .._config.settings import AgentSettings, Settings
from .._core.call import Call, CallContext, Tier
from .._core.decision import ALLOW, Decision, strictest
from .._core.errors import ConfigError, ToolError, check_not_async
from .._core.parameters import ValidCall
from .._core.tool import Tool, rights_for, spec_of
from .drivers import brief
from .handles.effect import judge
from .tool_names import check_for_typos
from .workspace import Workspace
from .workspaces import Root, Workspaces

# While a registry judges a call: the workspaces of each `WorkspacePolicy` that is asked, also by
# another policy that wraps it. Their rules must go on holding while the tool runs.
consulted: ContextVar[list[Workspaces] | None] = ContextVar("toolkeep_consulted", default=None)


class Policy(Protocol):
    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        """Judge a call whose arguments are valid. Raising an exception denies it."""
        ...


class WorkspacePolicy:
    """Keeps the paths, commands and URLs that a call declares within a workspace's rules.

    `root` is a folder, or a function from a `CallContext` to one.
    """

    @brief
    def __init__(
        self, root: Root, *, preset: str | None = None, config: ConfigSource = None
    ) -> None:
        settings, file = load_settings(config, preset)
        check_for_typos(settings, file)
        self._workspaces = Workspaces(root, settings, [file] if file else [])
        _check_folders(settings)
        for entry in self._workspaces.commands.shadowed:
            warnings.warn(
                f"toolkeep: {entry!r} is allowed but also denied, and deny wins. "
                "Set replace_defaults = true to start without the default lists.",
                stacklevel=3,
            )

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        if (asked := consulted.get()) is not None:
            asked.append(self._workspaces)
        try:
            valid = call if isinstance(call, ValidCall) else spec_of(tool).parameters.parse(call)
            workspace = self._workspaces.find(context) if valid.handles else None
            return workspace_verdict(self._workspaces.settings, workspace, tool, valid)
        except ToolError as error:
            return Decision("deny", error.message)


def workspaces_of(policy: WorkspacePolicy) -> Workspaces:
    return policy._workspaces


def workspace_verdict(
    settings: Settings, workspace: Workspace | None, tool: Tool, call: ValidCall
) -> Decision:
    """May raise a `ToolError`, which is a denial. Only a call with handles needs a workspace."""

    def decisions() -> Iterator[Decision]:
        for handle in call.handles:
            assert workspace is not None
            yield judge(handle, workspace)
        if needs_approval(settings, tool, call):
            yield Decision("ask", f"{tool.name} needs approval (setting: ask)")

    return strictest(decisions())


def needs_approval(settings: Settings, tool: Tool, call: Call | None = None) -> bool:
    """Without a call, whether any of the tool's may."""
    if not (ask := set(settings.tools.ask)):
        return False
    if tool.name == "job_input" and {"shell_exec", "bash", Tier.PRIVILEGED} & ask:
        return True  # or a shell that was approved once would run anything
    rights = rights_for(tool, call) if call else spec_of(tool).counterparts
    return not ask.isdisjoint([tool.name, tool.tier, *rights])


def check_policy(policy: object) -> None:
    if isinstance(policy, type) or not callable(getattr(policy, "check", None)):
        raise ConfigError(f"a policy is an object with check(tool, call, context): {policy!r}")


def _check_folders(settings: Settings) -> None:
    shell = settings.tools.shell
    for path in (*shell.readable, *shell.writable):
        if os.path.realpath(path) in ("/", "/dev", "/proc"):
            raise ConfigError(f"{path} can't be made readable or writable; name a part of it")
        if not os.path.exists(path):
            warnings.warn(f"toolkeep: {path} doesn't exist, so commands can't use it", stacklevel=4)


@dataclass(frozen=True)
class AgentPolicy:
    """Holds each caller to the `[agents.NAME]` list that a function of the context chooses."""

    choose: Callable[[CallContext], str]
    agents: Mapping[str, AgentSettings]

    def __post_init__(self) -> None:
        check_not_async(self.choose, "agent")

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        name = self.choose(context)
        if name not in self.agents:
            return Decision("deny", f"denied: the config has no [agents.{name}]; tell the user")
        allowed = self.agents[name].tools
        missing = rights_for(tool, call).difference(allowed)
        if not missing or (spec_of(tool).twin and tool.name in allowed):
            return ALLOW
        what = tool.name
        if self.offers(tool, context):
            what = f"this call does the work of {', '.join(sorted(missing))}, which"
        return Decision(
            "deny",
            f"{what} is not among this user's tools (setting: agents.{name}). "
            f"Use these: {', '.join(allowed) or 'none'}",
        )

    def offers(self, tool: Tool, context: CallContext) -> bool:
        agent = self.agents.get(self.choose(context))
        allowed = agent.tools if agent else ()
        spec = spec_of(tool)  # a drop-in tool goes by its counterpart's name alone
        own = [tool.name] if spec.twin or not spec.counterparts else []
        return any(name in allowed for name in (*own, *spec.counterparts))
