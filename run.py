"""Sets up a virtual environment in .venv, then runs one job in it.

python run.py example [--help]    an agent fixes a failing test
python run.py test [pytest args]  the tests
python run.py lowest [same]       the tests, on the lowest versions that pyproject.toml allows
python run.py lint                ruff and mypy
python run.py bench [names]       the benchmarks

TOOLKEEP_VENV names another folder for the environment.
"""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT = (ROOT / "pyproject.toml").read_text("utf-8")
# job: (extra, commands)
JOBS = {
    "example": ("example", [[str(ROOT / "examples" / "fix_a_test.py")]]),
    "test": ("dev", [["-m", "pytest"]]),
    "lowest": ("dev", [["-m", "pytest"]]),
    "lint": ("dev", [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]]),
    "bench": ("bench", [["-m", "benchmarks"]]),
}


def lowest_versions():
    bounds = re.findall(r'"([\w\[\]-]+)>=([\d.]+)', PROJECT[PROJECT.index("[project]") :])
    return [f"{name}=={version}" for name, version in bounds]


def install(folder, extra, pins):
    stamp = folder / f"installed-{extra}"
    wanted = hashlib.sha256(repr((PROJECT, pins)).encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing toolkeep[{extra}] into {folder}; this takes minutes, once.", flush=True)
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True, symlinks=True)
    call(folder, ["-m", "pip", "install", "--quiet", "--editable", f".[{extra}]", *pins], ROOT)
    stamp.write_text(wanted)


def call(folder, arguments, cwd):
    if code := subprocess.call([folder / "bin" / "python", *arguments], cwd=cwd):
        sys.exit(code)


def main():
    if sys.platform == "win32":
        sys.exit("toolkeep needs Linux or macOS. On Windows, run it inside WSL 2.")
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("toolkeep needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    job, arguments = sys.argv[1], sys.argv[2:]
    extra, commands = JOBS[job]
    default, pins = (".venv-lowest", lowest_versions()) if job == "lowest" else (".venv", [])
    folder = Path(os.environ.get("TOOLKEEP_VENV") or ROOT / default).resolve()
    install(folder, extra, pins)
    for command in commands:
        call(folder, [*command, *arguments], None if job == "example" else ROOT)


if __name__ == "__main__":
    main()
