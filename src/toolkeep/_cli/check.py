"""`toolkeep check`."""

import argparse
import re
from typing import Any

from .._config.loading import nearest
from .._core.call import Call
from .._core.decision import Decision
from .._core.errors import ConfigError, ToolError
from .._runtime.registry import Registry
from .._runtime.rights import BUILT_IN
from .command import Answer, Command, Exit, Invocation

_CODES = {"allow": Exit.OK, "ask": Exit.ASK, "deny": Exit.DENY}


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", help="such as shell_exec or read_file")
    parser.add_argument(
        "arguments", nargs="*", help="name=value pairs, a JSON object, or the one value it needs"
    )


def _run(invocation: Invocation) -> Answer:
    options, registry = invocation.options, invocation.registry
    name, preset = options.tool, invocation.settings.preset
    if name not in BUILT_IN:  # not a denial, or a typo would pass a test for one
        raise ConfigError(f"no tool is named {name!r}{nearest(name, BUILT_IN)}; see toolkeep tools")
    if name in registry:
        decision = registry.check(name, _arguments(registry, name, options.arguments))
    elif name in registry._withheld:
        decision = Decision("deny", f"{name} is not listed (setting: agents.{options.agent}.tools)")
    elif name == "web_search":
        raise ConfigError("web_search exists only with a searcher, so use Registry.check in Python")
    else:
        key = "tools.web" if "web" in name else "tools.memory" if "memory" in name else "preset"
        decision = Decision("deny", f"{name} is off (setting: {key})")
    is_listed = name == "shell_exec" and not invocation.policy._commands.any_program
    allowed = "each program is on the allow list" if is_listed else "no rule is against it"
    reason = decision.reason or f"{allowed} (preset: {preset})"
    return _CODES[decision.verdict], {"verdict": decision.verdict, "reason": reason}


def _arguments(registry: Registry, name: str, words: list[str]) -> Any:
    parameters = registry._tools[name]._parameters
    pairs = [word.partition("=") for word in words]
    args: Any = {key: value for key, _, value in pairs}
    if len(words) == 1 and not re.match("[a-z_]+=", words[0]):
        args = registry._from_text(name, words[0])
        if isinstance(args, str) and not args.lstrip().startswith("{"):
            raise ConfigError(f"give name=value for each of: {parameters._accepted()}")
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
