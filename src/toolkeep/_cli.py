"""The `toolkeep` command. It looks and judges, and never runs a call."""

import argparse
import json
import os
import re
import shutil
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any, NoReturn

from ._config.loading import load_settings, nearest
from ._config.settings import Settings, ShellSettings
from ._core.call import Call
from ._core.decision import Decision
from ._core.errors import ConfigError, ToolError
from ._core.tier import Tier
from ._policy.masking import Masker
from ._policy.paths import DEFAULT_HIDDEN, DEFAULT_PROTECTED
from ._runtime.display import one_line
from ._runtime.policy import WorkspacePolicy
from ._runtime.registry import Registry
from ._runtime.rights import BUILT_IN
from ._sandbox import selftest
from ._sandbox.shell import Confinement
from ._tools.presets import workspace_tools

Report = dict[str, Any]
Answer = tuple[int, Report]

# 1 is also Python's code for a crash, which a test for a denial must not take for one.
_CODES = {"allow": 0, "problem": 1, "mistake": 2, "ask": 3, "deny": 4}
_EXTRAS = {
    "langchain": ("langchain", "langchain-core"),
    "llamaindex": ("llama-index-core",),
    "deepagents": ("deepagents",),
    "embeddings": ("onnxruntime", "tokenizers", "huggingface-hub"),
    "postgres": ("psycopg", "psycopg-pool"),
}
_LEVELS = {
    "full": "the self-test passed: commands are confined, and hidden and protected paths hold",
    "basic": "commands are confined, but can read hidden paths and write protected ones",
    "off": "commands are not confined",
    "wrapper": "commands go through your wrapper, which toolkeep doesn't test",
}
# A setting is shown only at a level that enforces it: "network: no" must never be untrue.
_WALLS = {
    "full": ("network", "readable", "writable", "git_write"),
    "basic": ("network", "readable", "writable"),
}
_REMEDIES = {
    "basic": "allow user namespaces (Docker's default profile and Ubuntu's AppArmor refuse them)",
    "off": "use Linux 5.13 or later with Landlock on, or set a wrapper",
}


def main(argv: Sequence[str] | None = None) -> int:
    words, masker = list(sys.argv[1:] if argv is None else argv), Masker()
    code: int
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)  # whatever PYTHONWARNINGS says
        try:
            options = _parsed(words)
            settings, _ = load_settings(options.config, options.preset)
            masker = Masker(os.environ.get(name, "") for name in settings.tools.shell.env)
            with _registry(options, settings) as registry:
                assert registry._setup.home
                code, report = options.run(options, registry, registry._setup.home)
        except ConfigError as error:
            code, report = _CODES["mistake"], {"error": str(error)}
    report["warnings"] = [str(each.message).removeprefix("toolkeep: ") for each in caught]
    report = _masked(report, masker)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # for `| head`
    if "--json" in words:  # even if the rest can't be parsed
        print(json.dumps(report, indent=2))
        return code
    notes = [f"warning: {text}" for text in report.pop("warnings")]
    notes += [f"error: {report.pop('error')}"] if "error" in report else []
    for stream, lines in ((sys.stdout, _lines(report)), (sys.stderr, notes)):
        for line in map(one_line, lines):
            stream.write(line.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
            stream.write("\n")
    return code


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}; see {self.prog} --help")


def _parsed(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="toolkeep", description="Look at an agent's rules. No call is run.")
    parser.add_argument("--version", action="version", version=metadata.version("toolkeep"))
    commands = parser.add_subparsers(required=True)
    for run, codes in (
        (_doctor, "0 all is well, 1 a problem was found"),
        (_tools, "0 listed"),
        (_check, "0 allow, 3 ask, 4 deny"),
    ):
        name, about = run.__name__.removeprefix("_"), run.__doc__
        codes = f"Exit codes: {codes}, 2 a mistake in the arguments or the config."
        sub = commands.add_parser(
            name, help=about, description=about, epilog=codes, allow_abbrev=False
        )
        sub.add_argument("--root", default=".", metavar="FOLDER", help="the workspace (default: .)")
        sub.add_argument("--preset", help="read-only, strict or coding; wins over the config's")
        sub.add_argument("--config", metavar="FILE", help="a TOML file of settings")
        sub.add_argument("--agent", metavar="NAME", help="only the tools of [agents.NAME]")
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        sub.set_defaults(run=run)
    check = commands.choices["check"]
    check.add_argument("tool", help="such as shell_exec or read_file")
    check.add_argument(
        "arguments", nargs="*", help="name=value pairs, a JSON object, or the one value it needs"
    )
    if words[:1] and words[0] in ("--root", "--preset", "--config", "--agent"):
        parser.error(f"{words[0]} goes after doctor, tools or check")
    options, rest = parser.parse_known_args(words)  # it leaves the values that follow an option
    if rest and (options.run is not _check or any(word.startswith("-") for word in rest)):
        parser.error(f"unknown arguments: {' '.join(rest)} (a command goes in quotes)")
    options.arguments = [*getattr(options, "arguments", ()), *rest]
    return options


def _registry(options: argparse.Namespace, settings: Settings) -> Registry:
    store = None
    if memory := settings.tools.memory:
        from .memory import SqliteMemory

        store = SqliteMemory._unopened(memory.path)
    registry = workspace_tools(
        options.root,
        preset=options.preset,
        config=options.config,
        agent=options.agent,
        memory=store,
    )
    assert registry._setup.home
    named = [*settings.tools.ask, *(name for a in settings.agents.values() for name in a.tools)]
    for name in sorted({*named} - {*BUILT_IN, *Tier}):
        registry._setup.home._note(name)
        hint = nearest(name, [*BUILT_IN, *Tier])
        warnings.warn(
            f"{name} is not built in{hint}, so your program must register it", stacklevel=1
        )
    return registry


def _doctor(options: argparse.Namespace, registry: Registry, home: WorkspacePolicy) -> Answer:
    """Show the sandbox on this machine, the extras, and whether the config is valid."""
    tools = home._settings.tools
    here, best = Confinement.available(tools.shell), Confinement.available(ShellSettings()).level
    extras = {name: _installed(packages) for name, packages in _EXTRAS.items()}
    problems = []
    if "shell_exec" in registry and here.shortfall:
        problems.append(
            "the sandbox is below its setting, so each command needs approval. Get a better one, "
            f'or accept the risk with sandbox = "{best}" under [tools.shell]'
        )
    if (
        tools.shell.wrapper
        and "{" not in (name := tools.shell.wrapper[0])
        and not shutil.which(name)
    ):
        problems.append(f"the wrapper {name} was not found; install it, or give its full path")
    if tools.memory and tools.memory.embedder and not extras["embeddings"]:
        problems.append("the embedder needs an extra: pip install 'toolkeep[embeddings]'")
    return _CODES["problem"] if problems else 0, {
        "version": metadata.version("toolkeep"),
        **_scope(options, home),
        "sandbox": {
            "level": here.level,
            "means": _LEVELS[here.level],
            "setting": tools.shell.sandbox,
            "best_available": best,
            "why_not_full": selftest.verdict("full", selftest.landlock_abi()).reason,
            "to_get_more": _REMEDIES.get(best, ""),
        },
        "extras": {
            name: {
                "installed": bool(found),
                "about": found or f"not installed: pip install 'toolkeep[{name}]'",
            }
            for name, found in extras.items()
        },
        "problems": problems,
    }


def _installed(packages: Sequence[str]) -> str:
    try:
        return ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    except metadata.PackageNotFoundError:
        return ""


def _tools(options: argparse.Namespace, registry: Registry, home: WorkspacePolicy) -> Answer:
    """Show what an agent may do."""
    settings, rules = home._settings.tools, home._commands
    here, tools = Confinement.available(settings.shell), {}
    for tool in registry:
        asks = home._asks_for(tool) or (tool.name == "shell_exec" and bool(here.shortfall))
        about = f"{tool.tier.value}, {tool.timeout:g} s{', needs approval' * asks}"
        facts = {"tier": tool.tier.value, "timeout": tool.timeout, "needs_approval": asks}
        tools[tool.name] = {"about": about, **facts, "parameters": tool.schema}
    hide, protect = settings.files.hide, settings.files.protect
    report = {**_scope(options, home), "tools": tools}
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
    return 0, report


def _check(options: argparse.Namespace, registry: Registry, home: WorkspacePolicy) -> Answer:
    """Show the verdict on a call, and the rule behind it."""
    name, preset = options.tool, home._settings.preset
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
    is_listed = name == "shell_exec" and not home._commands.any_program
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


def _scope(options: argparse.Namespace, home: WorkspacePolicy) -> Report:
    file, preset = home._config_file, home._settings.preset
    root = str(home._root)
    return {"root": root, "config": file and str(file), "preset": preset, "agent": options.agent}


def _masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, masker) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, masker) for item in value]
    return masker.text(value) if isinstance(value, str) else value


def _lines(report: Report, indent: str = "") -> Iterator[str]:
    """The report for a person: a table with an `about` is shown as that alone."""
    width = max(map(len, report), default=0) + 1
    for key, value in report.items():
        value = value.get("about", value) if isinstance(value, dict) else value
        if isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from _lines(value, f"{indent}  ")
        elif value != "":
            shown = ", ".join(value) if isinstance(value, list) else value
            shown = ("no", "yes")[value] if isinstance(value, bool) else shown or "none"
            yield f"{indent}{f'{key}:':{width}} {shown}"
