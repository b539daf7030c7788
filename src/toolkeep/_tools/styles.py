"""Puts the tools of a style in the place of their plain twins."""

from dataclasses import replace

from .._config.settings import Settings
from .._core.tool import Tool, as_twin, spec_of, stands_for
from .._policy.commands import CommandRules
from .claude import EDITOR, EDITOR_TWIN, bash, bash_twin, editor, viewer
from .patching import PATCH_TWIN, apply_patch
from .shell import shell_exec


def in_style(tools: list[Tool], settings: Settings, commands: CommandRules) -> list[Tool]:
    """A twin has the rights of the plain tools that it replaces, and no more."""
    plain = {tool.name: tool for tool in tools}
    twins = [apply_patch]
    if settings.tools.style == "claude":
        twins = [editor if settings.rights.writes else viewer]
        if shell := plain.get("shell_exec"):
            has_jobs = settings.tools.shell.background
            twins.append(bash(shell, operators=commands.operators, has_jobs=has_jobs))
    for twin in twins:
        replaced = spec_of(twin).counterparts & plain.keys()
        plain |= dict.fromkeys(replaced, stands_for(twin, *replaced))
    return list(dict.fromkeys(plain.values()))


def as_remote_twin(proxy: Tool) -> Tool:
    """So that a policy on this side, too, is asked about the plain calls."""
    if proxy.name == "bash":
        seconds = proxy.timeout
        plain = shell_exec(seconds, seconds, has_jobs=False, operators=True, offers_hosts=False)
        return as_twin(proxy, bash_twin(plain))
    twin = {EDITOR: EDITOR_TWIN, "apply_patch": PATCH_TWIN}.get(proxy.name)
    return as_twin(proxy, replace(twin, patch=None)) if twin else proxy
