"""`toolkeep tools`."""

from .._core.tool import Tool
from .._policy.paths import DEFAULT_PROTECTED
from .._policy.secrets.kinds import DEFAULT_HIDDEN
from .._runtime.policy import needs_approval
from .._sandbox.backends.base import Feature
from .._undo.database import histories_folder
from .command import Answer, Command, Exit, Invocation, Report

# A setting is shown only where it is enforced: "network: no" must never be untrue.
_AT_EVERY_LEVEL = {
    "env",
    "timeout",
    "background",
    "project_env",
    "max_memory_bytes",
    "max_processes",
}
_IF_CONFINED = {"network", "readable", "writable", "git_write"}
_IF_PROXIED = {"allow_hosts", "allow_private"}


def _run(invocation: Invocation) -> Answer:
    registry, settings = invocation.registry, invocation.settings.tools
    report = invocation.heading()
    report["tools"] = {tool.name: _tool(invocation, tool) for tool in registry}
    report["output"] = settings.model_dump(include={"max_output_bytes", "save_output"})
    report["files"] = {
        "hide": [*DEFAULT_HIDDEN, *settings.files.hide],
        "hide_defaults": settings.files.hide_defaults,
        "protect": [*DEFAULT_PROTECTED, *settings.files.protect],
        "check_stale": settings.files.check_stale,
    }
    if settings.undo:
        folder = histories_folder(settings.undo.path)
        report["undo"] = {"folder": folder, "max_bytes": settings.undo.max_bytes}
    if invocation.executor.runs_commands:
        report["commands"] = _commands(invocation)
    if "web_fetch" in registry:
        hosts = {"allow_hosts", "deny_hosts", "allow_private"}
        report["web"] = settings.web.model_dump(mode="json", include=hosts)
    return Exit.OK, report


def _tool(invocation: Invocation, tool: Tool) -> Report:
    asks = needs_approval(invocation.settings, tool)
    if tool.name in ("shell_exec", "bash") and invocation.workspace.confinement.problem:
        asks = True
    return {
        "about": f"{tool.tier.value}, {tool.timeout:g} s{', needs approval' if asks else ''}",
        "tier": tool.tier.value,
        "timeout": tool.timeout,
        "needs_approval": asks,
        "parameters": tool.schema,
    }


def _commands(invocation: Invocation) -> Report:
    rules, shell = invocation.workspace.commands, invocation.settings.tools.shell
    confinement = invocation.workspace.confinement
    lists = {
        "allow": [] if rules.any_program else rules.offered,
        "ask": rules.ask,
        "deny": rules.deny,
    }
    if rules.any_program and not invocation.options.json:  # "allow: none" would read as a ban
        del lists["allow"]
    is_confined, shown = confinement.has(Feature.CONFINEMENT), set(_AT_EVERY_LEVEL)
    if is_confined:
        shown |= _IF_CONFINED
    if is_confined and confinement.has(Feature.LOOPBACK) and not shell.network:
        shown |= _IF_PROXIED
    return {
        "any_program": rules.any_program,
        **{key: [" ".join(words) for words in each] for key, each in lists.items()},
        "operators": rules.operators,
        "sandbox": confinement.level,
        **shell.model_dump(mode="json", include=shown),
        "max_timeout": shell.longest_timeout,
    }


COMMAND = Command(
    name="tools",
    summary="Show what an agent may do.",
    exit_codes="0 listed",
    run=_run,
)
