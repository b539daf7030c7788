"""The `toolkeep` command. Each subcommand is a module."""

import argparse
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence

from .._config.loading import load_settings, nearest
from .._config.settings import Settings
from .._core.errors import ConfigError
from .._core.tier import Tier
from .._policy.masking import Masker
from .._runtime.registry import Registry, executor_of
from .._runtime.tool_names import BUILT_IN
from .._tools.workspace_tools import workspace_tools
from .._undo.database import HistoryError
from . import arguments, serve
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


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    render: Callable[[Report], Iterable[str]] = table
    try:
        options = arguments.parse(words)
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
