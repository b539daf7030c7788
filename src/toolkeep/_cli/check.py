"""`toolkeep check`."""

import argparse
import re
from typing import Any

from .._config.loading import nearest
from .._config.settings import Settings
from .._core.call import Call
from .._core.decision import Decision
from .._core.errors import ConfigError, ToolError
from .._core.tool import spec_of
from .._runtime.executor import Executor
from .._runtime.tool_names import BUILT_IN
from .command import Answer, Command, Exit, Invocation

_CODES = {"allow": Exit.OK, "ask": Exit.ASK, "deny": Exit.DENY}
_SWITCHES = {
    **dict.fromkeys(("bash", "str_replace_based_edit_tool", "apply_patch"), "tools.style"),
    "undo": "tools.undo",
    **dict.fromkeys(("job_output", "job_input", "job_stop"), "tools.shell.background"),
}


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", help="such as shell_exec or read_file")
    parser.add_argument(
        "arguments", nargs="*", help="name=value pairs, a JSON object, or the one value it needs"
    )


def _run(invocation: Invocation) -> Answer:
    name = invocation.options.tool
    if name not in BUILT_IN:  # not a denial, or a typo would pass a test for one
        raise ConfigError(f"no tool is named {name!r}{nearest(name, BUILT_IN)}; see toolkeep tools")
    if name in invocation.registry:
        arguments = _arguments(invocation.executor, name, invocation.options.arguments)
        decision = invocation.registry.check(name, arguments)
    elif twin := invocation.executor.find(name):
        raise ConfigError(f"{twin.name} takes the place of {name} (setting: tools.style)")
    elif name in invocation.executor.withheld:
        setting = f"agents.{invocation.options.agent}.tools"
        decision = Decision("deny", f"{name} is not listed (setting: {setting})")
    elif name == "web_search":
        raise ConfigError("web_search exists only with a searcher, so use Registry.check in Python")
    else:
        decision = Decision(
            "deny", f"{name} is off (setting: {_switch(name, invocation.settings)})"
        )
    is_listed = name in ("shell_exec", "bash") and not invocation.workspace.commands.any_program
    allowed = "each program is on the allow list" if is_listed else "no rule is against it"
    reason = decision.reason or f"{allowed} (preset: {invocation.settings.preset})"
    return _CODES[decision.verdict], {"verdict": decision.verdict, "reason": reason}


def _switch(name: str, settings: Settings) -> str:
    """The setting that would turn a tool on."""
    if name == "web_fetch":
        return "tools.web"
    if "memory" in name:
        return "tools.memory"
    return _SWITCHES.get(name, "preset") if settings.rights.writes else "preset"


def _arguments(executor: Executor, name: str, words: list[str]) -> Any:
    parameters = spec_of(executor.tools[name]).parameters
    pairs = [word.partition("=") for word in words]
    args: Any = {key: value for key, _, value in pairs}
    if len(words) == 1 and not re.match("[a-z_]+=", words[0]):
        args = executor.arguments_from_text(name, words[0])
        if isinstance(args, str) and not args.lstrip().startswith("{"):
            needed = parameters.schema.get("required", ())
            raise ConfigError(f"give name=value for each of: {', '.join(needed)}")
    elif not all(sign for _, sign, _ in pairs) or len(args) < len(pairs):
        raise ConfigError("give each argument once, as name=value, and a command in quotes")
    try:
        parameters.parse(Call(name, args))
    except ToolError as error:
        raise ConfigError(error.message) from None
    return args


COMMAND = Command(
    name="check",
    summary="Show the verdict on a call, and the rule behind it.",
    exit_codes="0 allow, 3 ask, 4 deny",
    run=_run,
    add_arguments=_add_arguments,
)
