"""`toolkeep doctor`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from .._config.settings import ShellSettings
from .._core.deadline import NEVER
from .._core.errors import ToolError
from .._core.versions import install_command, requirements_of, version_problems
from .._runtime.workspace import Workspace
from .._sandbox.backends.base import Feature
from .._sandbox.levels import LEVELS, Confinement, why_not
from .._sandbox.obstacles import Machine
from .._shell.request import CommandRequest
from .._undo.database import REMEDY, Damaged, Database, HistoryError
from .command import Answer, Command, Exit, Invocation, Report, table

_EXTRAS = (
    "langchain",
    "llamaindex",
    "deepagents",
    "web",
    "memory",
    "embeddings",
    "postgres",
    "documents",
    "mcp",
    "secrets",
)
_TRIAL_TIMEOUT = 60
_LEVELS = {
    "full": "the self-test passed: commands are confined, and hidden and protected paths hold",
    "guarded": "the self-test passed: commands are confined without namespaces, and hidden and "
    "protected paths hold",
    "off": "commands are not confined",
    "wrapper": "commands go through your wrapper, which toolkeep doesn't test",
}


def _run(invocation: Invocation) -> Answer:
    tools, heading = invocation.settings.tools, invocation.heading()
    root = heading["root"]
    here = Confinement.available(tools.shell, root)
    best = Confinement.available(ShellSettings(), root)
    extras = {name: _installed(name) for name in _EXTRAS}
    problems = version_problems()
    workspace = invocation.workspace
    if invocation.settings.rights.writes:
        problems += _write_problems(workspace)
    if invocation.executor.runs_commands:
        problems += list(_sandbox_problems(tools.shell, here)) or _command_problems(workspace)
    if tools.memory and tools.memory.embedder and not extras["embeddings"]:
        problems.append(f"the embedder needs an extra: {install_command('embeddings')}")
    return Exit.PROBLEM if problems else Exit.OK, {
        "version": metadata.version("toolkeep"),
        **heading,
        "sandbox": {
            "level": here.level,
            "means": _LEVELS[here.level],
            "lacks": {each.name.lower(): each.value for each in Feature if not here.has(each)},
            "setting": tools.shell.sandbox,
            **_better_levels(best, root),
        },
        "history": workspace.undo.history.database.folder if workspace.undo else None,
        "extras": {
            name: {
                "installed": bool(found),
                "about": found or f"not installed: {install_command(name)}",
            }
            for name, found in extras.items()
        },
        "problems": problems,
    }


def _better_levels(best: Confinement, root: str) -> Report:
    found = Machine().obstacles(best.missing)
    better = LEVELS[: LEVELS.index(best.level)]
    return {
        "best_available": best.level,
        "why_not_full": why_not("full", root) if better else "",
        "why_not_guarded": why_not("guarded", root) if "guarded" in better else "",
        "to_get_more": "; ".join(obstacle.remedy for obstacle in found),
        "obstacles": [{"cause": each.cause, "remedy": each.remedy} for each in found],
    }


def _sandbox_problems(shell: ShellSettings, here: Confinement) -> Iterator[str]:
    if here.problem:
        setting = f'sandbox = "{here.level}" under [tools.shell]'
        if here.is_unusable:
            advice = "Move the workspace, or set a wrapper"
        elif here.has(Feature.CONFINEMENT):
            advice = f"To accept this level, set {setting}"
        else:
            advice = f"Get a better sandbox, set a wrapper, or accept the risk with {setting}"
        yield f"{here.problem}. So each command needs approval. {advice}"
    if shell.wrapper and "{" not in (name := shell.wrapper[0]) and not shutil.which(name):
        yield f"the wrapper {name} was not found; install it, or give its full path"


def _write_problems(workspace: Workspace) -> Iterator[str]:
    root = str(workspace.root)
    try:
        _try_writing(root)
    except PermissionError:
        yield (
            f"user {os.geteuid()} can't write the workspace, so neither can a tool. It belongs "
            f"to user {os.stat(root).st_uid}; run as that user, or check its mode"
        )
    except OSError as error:
        yield f"the workspace can't be written ({error.strerror}); check its disk and its mount"
    if workspace.undo:
        yield from _history_problems(workspace.undo.history.database)


def _history_problems(history: Database) -> Iterator[str]:
    """No history is made just for this."""
    folder = Path(history.folder)
    try:
        _try_writing(str(next(each for each in (folder, *folder.parents) if each.exists())))
        if os.path.exists(history.file):
            with suppress(Damaged), history.locked(NEVER):  # a call starts it anew
                pass
    except OSError as error:
        yield (
            f"the undo history can't be kept in {folder} ({error.strerror}), so no call that "
            f"could change a file will run; {REMEDY}"
        )
    except HistoryError as error:
        yield f"no call that could change a file will run: {error}"


def _try_writing(folder: str) -> None:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"\n")
        os.fsync(file.fileno())


def _command_problems(workspace: Workspace) -> Iterator[str]:
    """Runs a command that does nothing, as the model's would be run."""
    request = CommandRequest(
        text="true",
        argv=("bash", "-c", "true") if workspace.commands.operators else ("true",),
        folder=str(workspace.root),
        conversation=(None, "doctor"),
        confinement=workspace.confinement,
        timeout=_TRIAL_TIMEOUT,
        timeout_advice="",
        max_bytes=4096,
        is_cancelled=bool,
        progress=lambda text: None,
        report_connection=lambda connection: None,
    )
    try:
        result = workspace.shell.run(request)
    except ToolError as error:
        yield f"a trial command failed: {error}"
        return
    if result.exit_code:
        yield f"a trial command ended with exit code {result.exit_code}: {result.stderr}".strip()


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


def _installed(extra: str) -> str:
    names = (requirement.name for requirement in requirements_of(extra))
    try:
        return ", ".join(f"{name} {metadata.version(name)}" for name in names)
    except metadata.PackageNotFoundError:
        return ""


COMMAND = Command(
    name="doctor",
    summary="Show the sandbox on this machine, the extras, and whether the config is valid.",
    exit_codes="0 all is well, 1 a problem was found",
    run=_run,
    render=_render,
)
