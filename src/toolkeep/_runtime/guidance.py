"""The rules of a workspace, as lines for a system prompt."""

import os
from collections.abc import Iterator
from pathlib import Path

from .._config.settings import Settings, ShellSettings
from .._git.repository import enclosing
from .._policy.commands import CommandRules, names
from .._sandbox.backends.base import Feature
from .._sandbox.levels import Confinement


def workspace_guidance(
    settings: Settings,
    rules: CommandRules,
    root: Path | None,
    commands: bool,
    has_approver: bool,
) -> Iterator[str]:
    """`root` is None if each caller has their own. `commands` is whether any tool runs them."""
    tools = settings.tools
    where = f" ({root})" if root else ""
    scratch = " but the commands' $TMPDIR" if settings.rights.shares_tmp else ""
    yield f"Paths are relative to the workspace{where}. File tools reach nothing else{scratch}."
    yield "Secrets such as .env and private keys are hidden, and the file tools can't edit .git."
    if tools.files.hide_defaults == "private":
        yield "Keys that git holds, that packages ship or that you make are not hidden."
    if tools.files.protect:
        yield f"Also read-only: {', '.join(tools.files.protect)}."
    if not settings.rights.writes:
        yield "The workspace is read-only."
    elif commands:
        confinement = Confinement.available(tools.shell, str(root) if root else None)
        if confinement.problem and not has_approver:
            yield "No command can run here, since the sandbox is missing; use the file tools."
        else:
            yield from _form(rules, is_one_shell=tools.style == "claude")
            yield from _time(tools.shell, is_one_shell=tools.style == "claude")
            yield from _sandbox(tools.shell, rules, confinement)
            if confinement.has(Feature.CONFINEMENT):
                yield from _git(tools.shell, root, confinement)
    if asked := ", ".join(filter(None, [*tools.ask, names(rules.ask) if commands else ""])):
        refused = "" if has_approver else ", and nobody is there to give it"
        yield f"These need the user's approval{refused}: {asked}."


def _form(rules: CommandRules, *, is_one_shell: bool) -> Iterator[str]:
    if rules.operators and is_one_shell:
        yield "bash starts in the workspace, and keeps its folder and exported variables."
    elif rules.operators:
        yield "Commands run in bash; each starts afresh in the workspace."
    else:
        yield (
            "A command is one program with literal arguments: no pipes, redirects, variables or &&."
        )
    if not rules.any_program:
        yield f"Allowed programs: {names(rules.offered) or 'none'}."
    if rules.deny:
        yield f"Never allowed: {names(rules.deny)}."


def _time(shell: ShellSettings, *, is_one_shell: bool) -> Iterator[str]:
    most = shell.longest_timeout
    if is_one_shell and not shell.background:
        yield f"Commands get no input, and end with their jobs after {most:g} s."
        return
    if not shell.background:
        longer = f" (ask for up to {most:g})" if most > shell.timeout else ""
        yield f"Commands get no input, and end with their jobs after {shell.timeout:g} s{longer}."
        return
    if most > shell.timeout:
        yield f"After {shell.timeout:g} s a command goes on as a job, until {most:g} s have passed."
    else:
        yield f"A command is stopped after {most:g} s."
    if is_one_shell:
        yield "Commands get no input. Start a server with &, and it goes on as a job."
    else:
        yield "Start a server with background=true, and what asks for input with tty=true."


def _sandbox(shell: ShellSettings, rules: CommandRules, confinement: Confinement) -> Iterator[str]:
    is_confined = confinement.has(Feature.CONFINEMENT)
    if confinement.problem:
        yield "Each command needs the user's approval."
    if shell.project_env and rules.any_program:
        yield "The project's .venv and node_modules/.bin come first on PATH."
    if is_confined and rules.operators:
        yield "Programs find .env with its plain values, and with placeholders for its secrets."
    if is_confined:
        yield "Commands get a copy of the user's programs and caches. Changes in ~ stay in it."
    if is_confined and not confinement.has(Feature.PRIVATE_FOLDERS):
        yield "/tmp is closed; use $TMPDIR."
    if is_confined and not shell.network:
        if not confinement.has(Feature.LOOPBACK):
            yield "Commands can't start a server, not even on localhost."
        if shell.host_ports:
            ports = ", ".join(map(str, shell.host_ports))
            yield f"Commands can reach the user's services on localhost at these ports: {ports}."
        if shell.allow_hosts:
            yield f"Commands can reach these hosts, by HTTP(S): {', '.join(shell.allow_hosts)}."
        else:
            yield "Commands have no network, so nothing can be downloaded unless the user opens it."


def _git(shell: ShellSettings, root: Path | None, confinement: Confinement) -> Iterator[str]:
    repository = enclosing(str(root)) if root else None
    opened = [os.path.realpath(path) for path in (*shell.readable, *shell.writable)]
    if repository and repository.top != str(root) and not repository.lies_in(opened):
        yield "git can't reach the repository, which starts above the workspace."
    elif not (shell.git_write is True or (shell.git_write and confinement.has(Feature.SUPERVISOR))):
        yield "git can read (status, diff, log, show) but not commit, stash or check out."
    elif shell.git_write == "safe":
        yield "Use git as usual, but you can't add hooks, or config that names a program."
