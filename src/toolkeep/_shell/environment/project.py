"""The project's own environment: its virtual environment and its node_modules/.bin."""

import os
import re
import shutil
from collections.abc import Iterator

from ..._config.settings import ShellSettings
from ..._core.errors import ToolError
from ..._fs.paths import parents, within
from ..._policy.bash.parser import parse
from ..._policy.programs import programs
from ..._sandbox.system import SYSTEM
from ..hooks import CommandSetup
from ..request import CommandRequest
from . import caches

_VENVS = (".venv", "venv")
_PYTHON_TOOL = re.compile(r"(python|pip)[\d.]*|pytest|mypy|flask|uvicorn|django-admin|coverage")
_CHOOSES_ITS_OWN = re.compile(r"\bactivate\b|\bPATH=|-m +venv\b")


def prepare(
    setup: CommandSetup, request: CommandRequest, settings: ShellSettings
) -> tuple[str, ...]:
    """Use the project's environment, or note that it wasn't. Returns the spec's `caches`."""
    folders = [up for up in (setup.folder, *parents(setup.folder)) if within(up, setup.root)]
    venvs = (f"{folder}/{name}" for folder in folders for name in _VENVS)
    venv = next((path for path in venvs if os.path.exists(f"{path}/pyvenv.cfg")), None)
    node_bins = [f"{folder}/node_modules/.bin" for folder in folders]
    # Under an allow list, a program planted in the project would pass for a listed one.
    if settings.project_env and request.any_program:
        if venv:
            setup.notes += _gaps(setup, venv, request.text)
            setup.environment["VIRTUAL_ENV"] = venv
        # Also what doesn't exist yet, for a command that makes it and then uses it.
        first = [f"{venv or setup.folder + '/.venv'}/bin", *node_bins]
        usable = [folder for folder in first if ":" not in folder]
        setup.environment["PATH"] = ":".join([*usable, setup.environment["PATH"]])
    else:
        setup.notes += _unused(setup, request, venv, node_bins)
    if not settings.project_env:
        return ()
    can_download = bool(settings.network or settings.allow_hosts or request.hosts)
    return caches.lend(setup, can_download)


def _gaps(setup: CommandSetup, venv: str, command: str) -> Iterator[str]:
    """Where a Python other than the project's runs after all."""
    name = os.path.relpath(venv, setup.folder)
    for program in filter(_PYTHON_TOOL.fullmatch, _programs(command)):
        real = os.path.realpath(f"{venv}/bin/{program}")
        visible = (*SYSTEM, *setup.readable, *setup.writable)
        if not os.path.exists(real):
            if shutil.which(program, path=setup.environment["PATH"]):
                fix = (
                    "`python -m ensurepip` or `uv pip`" if program[:3] == "pip" else "installing it"
                )
                yield f"{name} had no {program}, so one from another Python was used; try {fix}"
        elif setup.backend.confines and not any(within(real, folder) for folder in visible):
            yield (
                f"{name}/bin/{program} leads to {real}, which is out of reach (setting: readable), "
                "so the project's Python could not be used"
            )


def _unused(
    setup: CommandSetup, request: CommandRequest, venv: str | None, node_bins: list[str]
) -> Iterator[str]:
    path = setup.environment["PATH"].split(":")
    bins = [f"{venv}/bin"] if venv else []
    bins = [each for each in (*bins, *node_bins) if each not in path and os.path.isdir(each)]
    if not bins:
        return
    for program in _programs(request.text):
        if own := next((each for each in bins if os.path.lexists(f"{each}/{program}")), None):
            own = os.path.relpath(f"{own}/{program}", setup.folder)
            advice = (
                f"run {own} (setting: project_env)"
                if request.any_program
                else f"the user can allow {own} (setting: allow)"
            )
            yield f"the project has its own {program}, which was not used; {advice}"
            return


def _programs(command: str) -> list[str]:
    """The names that the command looks up on the PATH that it is given."""
    if _CHOOSES_ITS_OWN.search(command):
        return []
    try:
        names = [argv[0].text for argv in programs(parse(command)) if argv[0].literal]
    except (ToolError, RecursionError):
        return []
    return [name for name in dict.fromkeys(names) if name.strip(".") and "/" not in name]
