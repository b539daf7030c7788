"""Which tools each caller has, and that every tool named in the settings exists."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._config.loading import invalid, nearest
from .._config.settings import AgentSettings, Settings
from .._core.call import Call, CallContext
from .._core.decision import ALLOW, Decision
from .._core.errors import ConfigError
from .._core.tier import Tier
from .._core.tool import Tool, spec_of

BUILT_IN = (
    *("read_file", "list_files", "search_files", "write_file", "edit_file", "move_file"),
    *("delete_file", "shell_exec", "web_fetch", "web_search", "memory_save", "memory_search"),
    *("memory_forget", "update_working_memory", "job_output", "job_stop", "undo"),
)


@dataclass(frozen=True)
class AgentPolicy:
    """Holds each caller to the `[agents.NAME]` list that a function of the context chooses."""

    choose: Callable[[CallContext], str]
    agents: Mapping[str, AgentSettings]

    def __post_init__(self) -> None:
        check_plain(self.choose, "agent")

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


class NameCheck:
    """Holds the settings to the tools' names once, by when the user's own are registered."""

    def __init__(self) -> None:
        self._registered: set[str] = set()
        self._passed = False

    def note(self, name: str) -> None:
        self._registered.add(name)

    def check(self, settings: Settings, file: Path | None) -> None:
        if not self._passed:
            check_names(settings, file, self._registered)
            self._passed = True


def check_plain(function: object, name: str) -> None:
    if inspect.iscoroutinefunction(function):
        raise ConfigError(f"{name} can't be an async function; await in the adapter's context")


def check_names(settings: Settings, file: Path | None, own: Collection[str] | None) -> None:
    """`own` are the user's tools. While they are unknown, only a near miss is taken for a typo."""
    known = [*BUILT_IN, *(own or ())]
    if problems := [
        f"{key}: nothing is named {name!r}{nearest(name, choices)}"
        for key, name, choices in _named(settings, known)
        if name not in choices
        and (nearest(name, choices, 0.85) if own is None else key == "tools.ask")
    ]:
        raise invalid(file, *problems)


def _named(settings: Settings, tools: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    yield from (("tools.ask", name, [*tools, *Tier]) for name in settings.tools.ask)
    for agent, table in settings.agents.items():
        yield from ((f"agents.{agent}.tools", name, tools) for name in table.tools)
