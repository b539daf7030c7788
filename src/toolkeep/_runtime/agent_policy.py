"""Which tools each caller has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .._config.settings import AgentSettings
from .._core.call import Call, CallContext
from .._core.decision import ALLOW, Decision
from .._core.errors import check_not_async
from .._core.tool import Tool, spec_of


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
        if _listed_as(tool) in (allowed := self.agents[name].tools):
            return ALLOW
        return Decision(
            "deny",
            f"{tool.name} is not among this user's tools (setting: agents.{name}). "
            f"Use these: {', '.join(allowed) or 'none'}",
        )

    def offers(self, tool: Tool, context: CallContext) -> bool:
        agent = self.agents.get(self.choose(context))
        return agent is not None and _listed_as(tool) in agent.tools


def _listed_as(tool: Tool) -> str:
    return spec_of(tool).counterpart or tool.name
