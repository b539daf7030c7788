"""`toolkeep doctor`."""

import os
import shutil
from collections.abc import Iterator, Sequence
from importlib import metadata

from .._config.settings import ShellSettings
from .._core.versions import version_problems
from .._sandbox.machine import selftest
from .._sandbox.machine.levels import LEVELS, Confinement
from .._sandbox.machine.obstacles import Machine
from .command import Answer, Command, Exit, Invocation
from .output import Report, table

_EXTRAS = {
    "langchain": ("langchain", "langchain-core"),
    "llamaindex": ("llama-index-core",),
    "deepagents": ("deepagents",),
    "embeddings": ("onnxruntime", "tokenizers", "huggingface-hub"),
    "postgres": ("psycopg", "psycopg-pool"),
    "documents": ("pypdfium2",),
    "mcp": ("mcp",),
}
_LEVELS = {
    "full": "the self-test passed: commands are confined, and hidden and protected paths hold",
    "guarded": "the self-test passed: commands are confined without namespaces, and hidden and "
    "protected paths hold",
    "basic": "commands are confined, but can read hidden paths and write protected ones",
    "off": "commands are not confined",
    "wrapper": "commands go through your wrapper, which toolkeep doesn't test",
}


def _run(invocation: Invocation) -> Answer:
    tools, heading = invocation.settings.tools, invocation.heading()
    root = heading["root"]
    here = Confinement.available(tools.shell, root)
    best = Confinement.available(ShellSettings(), root)
    extras = {name: _installed(packages) for name, packages in _EXTRAS.items()}
    problems = version_problems()
    if "shell_exec" in invocation.registry:
        problems += _command_problems(tools.shell, here, root)
    if tools.memory and tools.memory.embedder and not extras["embeddings"]:
        problems.append("the embedder needs an extra: pip install 'toolkeep[embeddings]'")
    return Exit.PROBLEM if problems else Exit.OK, {
        "version": metadata.version("toolkeep"),
        **heading,
        "sandbox": {
            "level": here.level,
            "means": _LEVELS[here.level],
            "setting": tools.shell.sandbox,
            **_better_levels(best.level, root),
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


def _better_levels(best: str, root: str) -> Report:
    obstacles = Machine().obstacles(best)
    better = LEVELS[: LEVELS.index(best)]
    return {
        "best_available": best,
        "why_not_full": _why_not("full", root) if better else "",
        "why_not_guarded": _why_not("guarded", root) if "guarded" in better else "",
        "to_get_more": "; ".join(obstacle.remedy for obstacle in obstacles),
        "obstacles": [{"cause": each.cause, "remedy": each.remedy} for each in obstacles],
    }


def _why_not(level: str, root: str) -> str:
    abi = selftest.landlock_abi()
    return (
        selftest.verdict(level, abi).reason or selftest.workspace_verdict(level, abi, root).reason
    )


def _command_problems(shell: ShellSettings, here: Confinement, root: str) -> Iterator[str]:
    if here.shortfall:
        setting = f'sandbox = "{here.level}" under [tools.shell]'
        if here.level == shell.sandbox:
            advice = "Move the workspace, or set a wrapper"
        elif here.backend.hides:
            advice = f"To accept this level, set {setting}"
        else:
            advice = f"Get a better sandbox, set a wrapper, or accept the risk with {setting}"
        yield f"{here.shortfall}. So each command needs approval. {advice}"
    if not os.access(root, os.W_OK):
        yield (
            f"user {os.geteuid()} can't write the workspace, so neither can a command. It belongs "
            f"to user {os.stat(root).st_uid}; run as that user, or check its mode and its mount"
        )
    if shell.wrapper and "{" not in (name := shell.wrapper[0]) and not shutil.which(name):
        yield f"the wrapper {name} was not found; install it, or give its full path"


def _render(report: Report) -> Iterator[str]:
    """Each remedy stands beside its cause, and each problem on a line of its own."""
    sandbox = dict(report["sandbox"])
    obstacles = sandbox.pop("obstacles")
    del sandbox["to_get_more"]
    yield from table({**report, "sandbox": sandbox, "problems": "" if report["problems"] else []})
    if obstacles:
        yield "in the way of a better sandbox:"
        for obstacle in obstacles:
            yield f"  - {obstacle['cause']}"
            yield f"    remedy: {obstacle['remedy']}"
    if report["problems"]:
        yield "problems:"
        yield from (f"  - {problem}" for problem in report["problems"])


def _installed(packages: Sequence[str]) -> str:
    try:
        return ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    except metadata.PackageNotFoundError:
        return ""


COMMAND = Command(
    name="doctor",
    summary="Show the sandbox on this machine, the extras, and whether the config is valid.",
    exit_codes="0 all is well, 1 a problem was found",
    run=_run,
    render=_render,
)
