"""`workspace_tools`: the built-in tools for a folder, under its policy."""

from .._runtime.policy import Policy, Root, WorkspacePolicy
from .._runtime.registry import Approver, Listener, Registry
from .._values.config import ConfigSource
from .._values.errors import ConfigError
from .changing import delete_file, edit_file, move_file, write_file
from .finding import list_files, search_files
from .reading import read_file
from .shell import shell_exec


def workspace_tools(
    root: Root,
    *,
    preset: str | None = None,
    config: ConfigSource = None,
    agent: str | None = None,
    web: bool = False,
    searcher: object = None,
    memory: object = None,
    policy: Policy | None = None,
    approve: Approver | None = None,
    on_event: Listener | None = None,
) -> Registry:
    """File and shell tools that are confined to `root`.

    Args:
        root: A folder, or a function from a `CallContext` to one.
        preset: "read-only", "strict" (the default) or "coding". It wins over the config's.
        config: The path of a TOML file, or a mapping of the same shape.
        agent: Keep only the tools that the config lists under `[agents.NAME]`.
        web: Add `web_fetch`, as a `[tools.web]` table in the config does.
        searcher: Add `web_search`, which asks this `toolkeep.websearch.Searcher`.
        memory: Add the memory tools, on this store from `toolkeep.memory`.
        policy: Asked as well as the workspace's own policy. The strictest verdict wins.
        approve: Answers True or False when a policy says "ask".
        on_event: Hears of each call's start, progress and end.
    """
    home = WorkspacePolicy(root, preset=preset, config=config)
    settings = home._settings
    tools = [read_file, list_files, search_files]
    if settings.preset != "read-only":
        tools += [write_file, edit_file]
        tools += [move_file, delete_file] if settings.preset == "coding" else []
        tools.append(shell_exec(settings.tools.shell.timeout, home._commands.operators))
    if web or "web" in settings.tools.model_fields_set:
        from .web import web_fetch

        tools.append(web_fetch(settings))
    if searcher is not None:
        from .web import web_search

        tools.append(web_search(searcher))
    if memory is not None or settings.tools.memory:
        from .memory import memory_tools

        tools += memory_tools(memory, settings)
    registry = Registry(tools, policy=home, approve=approve, on_event=on_event)
    if policy is not None:
        registry._add_policy(policy)
    if agent is None:
        return registry
    if agent not in settings.agents:
        known = ", ".join(settings.agents) or "none"
        raise ConfigError(f"the config has no [agents.{agent}]; its agents are: {known}")
    return registry.only(settings.agents[agent].tools)
