"""The `toolkeep` command: parses its line, runs a subcommand, and prints the report."""

import argparse
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import metadata
from typing import NoReturn

from .._config.loading import load_settings, nearest
from .._config.settings import Settings
from .._core.call import Tier
from .._core.errors import ConfigError
from .._policy.masking import Masker
from .._runtime.registry import Registry, executor_of
from .._runtime.tool_names import BUILT_IN
from .._tools.workspace_tools import workspace_tools
from .._undo.database import HistoryError
from . import check, doctor, tools
from .command import (
    Answer,
    Command,
    Exit,
    Invocation,
    Report,
    masked,
    print_json,
    print_text,
    table,
)
from .history import DIFF, HISTORY, RESTORE

_COMMANDS = [doctor.COMMAND, tools.COMMAND, check.COMMAND, HISTORY, DIFF, RESTORE]
_SERVE_SUMMARY = "Offer the tools to an MCP client on standard input and output."


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    render: Callable[[Report], Iterable[str]] = table
    try:
        options = _parse(words)
    except ConfigError as error:
        code, report = Exit.MISTAKE, masked({"error": str(error), "warnings": []}, Masker())
    else:
        if options.command is None:
            return _serve(options)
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
    if command.is_masked or "error" in report:
        report = masked(report, masker)
    return code, report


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
    named = set(settings.tools.ask).union(*(agent.tools for agent in settings.agents.values()))
    for name in sorted(named - {*BUILT_IN, *Tier}):
        executor_of(registry).names.note(name)
        hint = nearest(name, [*BUILT_IN, *Tier])
        warnings.warn(
            f"{name} is not built in{hint}, so your program must register it", stacklevel=1
        )
    return registry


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
        "serve", help=_SERVE_SUMMARY, description=_SERVE_SUMMARY, allow_abbrev=False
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


def _serve(options: argparse.Namespace) -> int:
    """Standard output belongs to the protocol, so this prints no report."""
    try:
        from ..mcp._remote_server import serve_stdio

        chosen = {"preset": options.preset, "config": options.config, "agent": options.agent}
        serve_stdio(partial(workspace_tools, options.root, **chosen))
    except (ConfigError, ImportError) as error:
        print(f"toolkeep: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
