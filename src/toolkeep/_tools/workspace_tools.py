"""`workspace_tools`: the built-in tools for a folder, under its policy."""

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .._config.loading import ConfigSource, invalid, nearest
from .._config.settings import Settings
from .._core.call import CallContext
from .._core.tool import Tool
from .._core.versions import require_modules
from .._runtime.approval import Approver
from .._runtime.drivers import brief
from .._runtime.executor import Executor
from .._runtime.policy import AgentPolicy, Policy, WorkspacePolicy
from .._runtime.registry import Listeners, Registry, RegistryView, new_executor
from .._runtime.tool_names import BUILT_IN
from .._runtime.workspaces import Root, Workspaces
from .changing import delete_file, edit_file, move_file, undo, write_file
from .finding import list_files, search_files
from .reading import read_file
from .shell import shell_tools

if TYPE_CHECKING:
    from ..memory import PostgresMemory, SqliteMemory
    from .web_search import Searcher


def file_tools(settings: Settings) -> list[Tool]:
    tools = [read_file, list_files, search_files]
    if settings.rights.writes:
        tools += [write_file, edit_file]
    if settings.rights.moves_and_deletes:
        tools += [move_file, delete_file]
    return tools


@brief
def workspace_tools(
    root: Root,
    *,
    preset: str | None = None,
    config: ConfigSource = None,
    agent: str | Callable[[CallContext], str] | None = None,
    web: bool = False,
    searcher: "Searcher | None" = None,
    memory: "SqliteMemory | PostgresMemory | None" = None,
    policy: Policy | None = None,
    approve: Approver | None = None,
    on_event: Listeners = None,
) -> Registry:
    """File and shell tools that are confined to `root`, and on request web and memory tools.

    Args:
        root: A folder, or a function from a `CallContext` to one.
        preset: "read-only", "strict", "coding" or "developer" (the default). It wins over the
            config's.
        config: The path of a TOML file, or a mapping of the same shape.
        agent: Keep only the tools that the config lists under `[agents.NAME]`. A function
            from a `CallContext` to a name chooses the list for each call instead.
        web: Add `web_fetch`, as a `[tools.web]` table in the config does.
        searcher: Add `web_search`, which asks this `toolkeep.websearch.Searcher`.
        memory: Add the memory tools, on this store from `toolkeep.memory`.
        policy: Asked as well as the workspace's own policy. The strictest verdict wins.
        approve: Answers True or False when a policy says "ask".
        on_event: Hears of each call's decision, start, progress and end. It may be a list.
    """
    executor = new_executor(approve, on_event)
    executor = executor.with_policy(WorkspacePolicy(root, preset=preset, config=config))
    if policy is not None:
        executor = executor.with_policy(policy)
    workspaces = executor.workspaces
    assert workspaces is not None
    settings = workspaces.settings
    if callable(agent):
        executor = executor.with_policy(AgentPolicy(agent, settings.agents))
    tools = file_tools(settings)
    if settings.rights.writes:
        tools += shell_tools(settings, workspaces.commands, has_approver=approve is not None)
        tools += [undo] if settings.offers_undo else []
    if settings.tools.style != "plain":
        from .styles import in_style

        tools = in_style(tools, settings, workspaces.commands)
    if web or "web" in settings.tools.model_fields_set:
        from .web_fetch import web_fetch

        require_modules("web", "web_fetch", "html_to_markdown", "selectolax")
        tools.append(web_fetch(settings))
    if searcher is not None:
        from .web_search import web_search

        tools.append(web_search(searcher))
    if memory is not None or settings.tools.memory:
        from .memory import memory_tools

        tools += memory_tools(memory, settings, workspaces.resources)
    for each in tools:
        executor.add(each)
    registry = RegistryView(executor)
    if agent is None or callable(agent):
        return registry
    return registry.only(_listed(agent, workspaces, executor))


def _listed(agent: str, workspaces: Workspaces, executor: Executor) -> Iterator[str]:
    agents, file = workspaces.settings.agents, workspaces.config_file
    if agent not in agents:
        known = ", ".join(agents) or "none"
        raise invalid(file, f"no [agents.{agent}]{nearest(agent, agents)}; there are: {known}")
    for name in agents[agent].tools:
        if executor.find(name):
            yield name
        elif name in BUILT_IN:  # as when its memory store can't be opened
            warnings.warn(f"toolkeep: agents.{agent} lists {name}, which is off", stacklevel=6)
        else:
            raise invalid(
                file,
                f"agents.{agent}.tools: no tool is named {name!r}{nearest(name, BUILT_IN)}. "
                "Register a tool of your own on the registry that you get",
            )
