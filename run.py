"""Sets up a virtual environment in .venv, then runs one job in it.

python run.py example [--help]    an agent fixes a failing test
python run.py test [pytest args]  the tests
python run.py lint                ruff and mypy
python run.py bench [names]       the benchmarks
"""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
# job: (extra, commands)
JOBS = {
    "example": ("example", [[str(ROOT / "examples" / "fix_a_test.py")]]),
    "test": ("dev", [["-m", "pytest"]]),
    "lint": ("dev", [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]]),
    "bench": ("bench", [["-m", "benchmarks"]]),
}


def install(extra):
    stamp = VENV / f"installed-{extra}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing toolkeep[{extra}] into {VENV}; this happens once.", flush=True)
    if not (VENV / "bin" / "pip").exists():
        venv.create(VENV, with_pip=True, symlinks=True)
    call(["-m", "pip", "install", "--quiet", "--editable", f".[{extra}]"], ROOT)
    stamp.write_text(wanted)


def call(arguments, folder):
    if code := subprocess.call([PYTHON, *arguments], cwd=folder):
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
    install(extra)
    for command in commands:
        call([*command, *arguments], None if job == "example" else ROOT)


if __name__ == "__main__":
    main()
