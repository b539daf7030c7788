"""The `toolkeep` command. Each subcommand is a module."""

import argparse
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from typing import NoReturn

from .._config.loading import load_settings, nearest
from .._config.settings import Settings
from .._core.errors import ConfigError
from .._core.tier import Tier
from .._files.history.database import HistoryError
from .._policy.masking import Masker
from .._runtime.registry import Registry, executor_of
from .._runtime.tool_names import BUILT_IN
from .._tools.presets import workspace_tools
from . import check, diff, doctor, history, restore, serve, tools
from .command import Answer, Command, Exit, Invocation
from .output import Report, masked, print_json, print_text, table

_COMMANDS = [module.COMMAND for module in (doctor, tools, check, history, diff, restore)]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    render: Callable[[Report], Iterable[str]] = table
    try:
        options = _parse(words)
    except ConfigError as error:
        code, report = Exit.MISTAKE, masked({"error": str(error), "warnings": []}, Masker())
    else:
        if options.command is None:
            return serve.serve(options)
        code, report = _answer(options.command, options)
        render = options.command.render
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # for `| head`
    if "--json" in words:  # even if the rest can't be parsed
        print_json(report)
    else:
        print_text(report, render)
    return int(code)


def _answer(command: Command, options: argparse.Namespace) -> Answer:
    masker = Masker()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)  # whatever PYTHONWARNINGS says
        try:
            settings, _ = load_settings(options.config, options.preset)
            masker = Masker(settings.tools.shell.passed_values())
            with _registry(options, settings) as registry:
                code, report = command.run(Invocation(options, settings, registry))
        except ConfigError as error:
            code, report = Exit.MISTAKE, {"error": str(error)}
        except HistoryError as error:
            code, report = Exit.PROBLEM, {"error": str(error)}
    report["warnings"] = [str(each.message).removeprefix("toolkeep: ") for each in caught]
    return code, masked(report, masker) if command.is_masked or "error" in report else report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}; see {self.prog} --help")


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="toolkeep", description="Look at an agent's rules and at what it did.")
    parser.add_argument("--version", action="version", version=metadata.version("toolkeep"))
    subparsers = parser.add_subparsers(required=True)
    for command in _COMMANDS:
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=command.summary,
            epilog=f"Exit codes: {command.exit_codes}, 2 a mistake in the arguments or the config.",
            allow_abbrev=False,
        )
        _add_options(subparser)
        subparser.add_argument("--json", action="store_true", help="print one JSON object")
        subparser.set_defaults(command=command)
        command.add_arguments(subparser)
    subparser = subparsers.add_parser(
        "serve", help=serve.SUMMARY, description=serve.SUMMARY, allow_abbrev=False
    )
    _add_options(subparser)
    subparser.set_defaults(command=None)  # it makes no report
    if words[:1] and words[0] in ("--root", "--preset", "--config", "--agent"):
        parser.error(f"{words[0]} goes after the subcommand, such as doctor")
    options, rest = parser.parse_known_args(words)  # it leaves the values that follow an option
    if rest and ("arguments" not in options or any(word.startswith("-") for word in rest)):
        parser.error(f"unknown arguments: {' '.join(rest)} (a command goes in quotes)")
    options.arguments = [*getattr(options, "arguments", ()), *rest]
    return options


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", default=".", metavar="FOLDER", help="the workspace (default: .)")
    parser.add_argument(
        "--preset", help="read-only, strict, coding or developer; wins over the config's"
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    parser.add_argument("--agent", metavar="NAME", help="only the tools of [agents.NAME]")


def _registry(options: argparse.Namespace, settings: Settings) -> Registry:
    store = None
    if memory := settings.tools.memory:
        from ..memory._sqlite import unopened

        store = unopened(memory.path)
    registry = workspace_tools(
        options.root,
        preset=options.preset,
        config=options.config,
        agent=options.agent,
        memory=store,
    )
    named = [*settings.tools.ask, *(name for a in settings.agents.values() for name in a.tools)]
    for name in sorted({*named} - {*BUILT_IN, *Tier}):
        executor_of(registry).names.note(name)
        hint = nearest(name, [*BUILT_IN, *Tier])
        warnings.warn(
            f"{name} is not built in{hint}, so your program must register it", stacklevel=1
        )
    return registry
