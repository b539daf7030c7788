"""The project's own environment: its virtual environment and its node_modules/.bin."""

import os
import re
import shutil
from collections.abc import Iterator

from ..._config.settings import ShellSettings
from ..._core.errors import ToolError
from ..._fs.paths import parents, within, within_any
from ..._policy.bash.parser import parse
from ..._policy.programs import programs
from ..._sandbox.backends.base import Feature
from ..._sandbox.spec import SandboxSpec
from ..._sandbox.system import SYSTEM
from ..notes import ResultNotes
from ..request import CommandRequest

_VENVS = (".venv", "venv")
_PYTHON_TOOL = re.compile(r"(python|pip)[\d.]*|pytest|mypy|flask|uvicorn|django-admin|coverage")
_USES_THE_VENV = re.compile(rf"{_PYTHON_TOOL.pattern}|uv|poetry|pdm|pipenv|hatch|tox|make|rm")
_CHOOSES_ITS_OWN = re.compile(r"\bactivate\b|\bPATH=|-m +venv\b")


def prepare(
    spec: SandboxSpec, request: CommandRequest, settings: ShellSettings, notes: ResultNotes
) -> None:
    """Use the project's environment, or note that it wasn't."""
    folders = [up for up in (spec.folder, *parents(spec.folder)) if within(up, spec.workspace)]
    venvs = (f"{folder}/{name}" for folder in folders for name in _VENVS)
    venv = next((path for path in venvs if os.path.exists(f"{path}/pyvenv.cfg")), None)
    node_bins = [f"{folder}/node_modules/.bin" for folder in folders]
    if venv and _is_out_of_reach(python := os.path.realpath(f"{venv}/bin/python"), spec, request):
        spec.guards.protected.append(venv)  # uv and its like would delete it, and make another
        if any(map(_USES_THE_VENV.fullmatch, _programs(request.text))):
            notes.add([_unusable(os.path.relpath(venv, spec.folder), python)])
    # Under an allow list, a program planted in the project would pass for a listed one.
    if settings.project_env and request.any_program:
        if venv:
            notes.add(_gaps(spec, venv, request))
            spec.environment["VIRTUAL_ENV"] = venv
        # Also what doesn't exist yet, for a command that makes it and then uses it.
        first = [f"{venv or spec.folder + '/.venv'}/bin", *node_bins]
        usable = [folder for folder in first if ":" not in folder]
        spec.environment["PATH"] = ":".join([*usable, spec.environment["PATH"]])
    else:
        notes.add(_unused(spec, request, venv, node_bins))


def _is_out_of_reach(real: str, spec: SandboxSpec, request: CommandRequest) -> bool:
    visible = (*SYSTEM, *spec.readable, *spec.home.shown, *spec.writable)
    is_confined = request.confinement.has(Feature.CONFINEMENT)
    return is_confined and os.path.exists(real) and not within_any(real, visible)


def _unusable(venv: str, python: str) -> str:
    return (
        f"sandbox: {venv}/bin/python leads to {python}, which is out of reach, so {venv} can't be "
        "used and is kept as it is. Ask the user to open that Python's folder (setting: readable)"
    )


def _gaps(spec: SandboxSpec, venv: str, request: CommandRequest) -> Iterator[str]:
    """Where a Python other than the project's runs after all."""
    name = os.path.relpath(venv, spec.folder)
    for program in filter(_PYTHON_TOOL.fullmatch, _programs(request.text)):
        is_missing = not os.path.exists(f"{venv}/bin/{program}")
        if is_missing and shutil.which(program, path=spec.environment["PATH"]):
            fix = "`python -m ensurepip` or `uv pip`" if program[:3] == "pip" else "installing it"
            yield f"{name} had no {program}, so one from another Python was used; try {fix}"


def _unused(
    spec: SandboxSpec, request: CommandRequest, venv: str | None, node_bins: list[str]
) -> Iterator[str]:
    path = spec.environment["PATH"].split(":")
    bins = [f"{venv}/bin"] if venv else []
    bins = [each for each in (*bins, *node_bins) if each not in path and os.path.isdir(each)]
    if not bins:
        return
    for program in _programs(request.text):
        if own := next((each for each in bins if os.path.lexists(f"{each}/{program}")), None):
            own = os.path.relpath(f"{own}/{program}", spec.folder)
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
