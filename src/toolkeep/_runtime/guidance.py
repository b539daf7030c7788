"""The rules of a workspace, as lines for a system prompt."""

from collections.abc import Iterator
from pathlib import Path

from .._config.settings import Settings
from .._policy.commands import CommandRules, names
from .._sandbox.levels import Confinement


def workspace_guidance(
    settings: Settings, rules: CommandRules, root: Path | None, commands: bool
) -> Iterator[str]:
    """`root` is None if each caller has their own. `commands` is whether any tool runs them."""
    tools = settings.tools
    where = f" ({root})" if root else ""
    yield f"Paths are relative to the workspace{where}; nothing outside it can be reached."
    yield "Secrets such as .env and private keys are hidden, and .git can't be edited."
    if tools.files.protect:
        yield f"Also read-only: {', '.join(tools.files.protect)}."
    if settings.preset == "read-only":
        yield "The workspace is read-only."
    elif commands:
        yield (
            "Commands run in bash; each starts afresh in the workspace."
            if rules.operators
            else "A command is one program with literal arguments: no pipes, redirects, "
            "variables or &&."
        )
        if not rules.any_program:
            yield f"Allowed programs: {names(rules.offered) or 'none'}."
        if rules.deny:
            yield f"Never allowed: {names(rules.deny)}."
        yield f"Commands get no input, and end with their jobs after {tools.shell.timeout:g} s."
        backend = Confinement.available(tools.shell).backend
        if backend.confines and not tools.shell.network:
            yield "Commands have no network, so nothing can be downloaded."
        if backend.hides and not tools.shell.git_write:
            yield "git can read (status, diff, log, show) but not commit, stash or check out."
    if asked := ", ".join(filter(None, [*tools.ask, names(rules.ask) if commands else ""])):
        yield f"These need the user's approval: {asked}."
