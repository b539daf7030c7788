"""`toolkeep tools`."""

from .._policy.paths import DEFAULT_HIDDEN, DEFAULT_PROTECTED
from .._sandbox.shell import Confinement
from .command import Answer, Command, Exit, Invocation

# A setting is shown only at a level that enforces it: "network: no" must never be untrue.
_WALLS = {
    "full": ("network", "readable", "writable", "git_write"),
    "basic": ("network", "readable", "writable"),
}


def _run(invocation: Invocation) -> Answer:
    options, registry = invocation.options, invocation.registry
    settings, rules = invocation.settings.tools, invocation.policy._commands
    here, tools = Confinement.available(settings.shell), {}
    for tool in registry:
        asks = invocation.policy._asks_for(tool) or (
            tool.name == "shell_exec" and bool(here.shortfall)
        )
        about = f"{tool.tier.value}, {tool.timeout:g} s{', needs approval' * asks}"
        facts = {"tier": tool.tier.value, "timeout": tool.timeout, "needs_approval": asks}
        tools[tool.name] = {"about": about, **facts, "parameters": tool.schema}
    hide, protect = settings.files.hide, settings.files.protect
    report = {**invocation.heading(), "tools": tools}
    report["files"] = {"hide": [*DEFAULT_HIDDEN, *hide], "protect": [*DEFAULT_PROTECTED, *protect]}
    if "shell_exec" in registry:
        lists = {"allow": [] if rules.any_program else rules.offered}
        lists |= {"ask": rules.ask, "deny": rules.deny}
        if rules.any_program and not options.json:  # "allow: none" would read as a ban
            del lists["allow"]
        report["commands"] = {
            "any_program": rules.any_program,
            **{key: [*map(" ".join, each)] for key, each in lists.items()},
            "operators": rules.operators,
            "sandbox": here.level,
            **settings.shell.model_dump(mode="json", include={*_WALLS.get(here.level, ()), "env"}),
        }
    if "web_fetch" in registry:
        hosts = {"allow_hosts", "deny_hosts", "allow_private"}
        report["web"] = settings.web.model_dump(mode="json", include=hosts)
    return Exit.OK, report


COMMAND = Command(
    name="tools",
    summary="Show what an agent may do.",
    exit_codes="0 listed",
    run=_run,
)
