"""Parses the command line."""

import argparse
from importlib import metadata
from typing import NoReturn

from .._core.errors import ConfigError
from . import check, doctor, serve, tools
from .history import DIFF, HISTORY, RESTORE

_COMMANDS = [doctor.COMMAND, tools.COMMAND, check.COMMAND, HISTORY, DIFF, RESTORE]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}; see {self.prog} --help")


def parse(words: list[str]) -> argparse.Namespace:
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
