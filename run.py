"""Sets up a virtual environment in .venv, then runs one job in it.

python run.py example [--help]    an agent fixes a failing test
python run.py test [pytest args]  a case or more of each test; add -m "" for the slow ones too
python run.py lowest [same]       the same, on the lowest versions that pyproject.toml allows
python run.py midyear [same]      the same, on the frameworks' releases of mid-2026
python run.py all [same]          every case of every test
python run.py lint                ruff and mypy
python run.py bench [names]       the benchmarks

TOOLKEEP_VENV names another folder for the environment. If uv is on PATH, it does the installing.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT = (ROOT / "pyproject.toml").read_text("utf-8")
WORKERS = min((os.cpu_count() or 1) + 1, 8)  # one more, since tests also wait for their processes
PYTEST = ["-m", "pytest", f"-n{WORKERS}", "--dist", "worksteal"]
SAMPLE = [*PYTEST, "-m", "not slow", "--sample={commit}"]
EXTRAS_AT_THEIR_LOWEST = ["documents", "embeddings", "memory", "postgres", "secrets", "web"]
# job: (extra, commands)
JOBS = {
    "example": ("example", [[str(ROOT / "examples" / "fix_a_test.py")]]),
    "test": ("dev", [SAMPLE]),
    "lowest": ("test", [SAMPLE]),
    "midyear": ("test", [SAMPLE]),
    "all": ("dev", [PYTEST]),
    "lint": ("dev", [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]]),
    "bench": ("bench", [["-m", "benchmarks"]]),
}


def pins_for(job):
    """The frameworks' versions are in .ci/pins. The other lowest ones are the project's bounds."""
    file = ROOT / ".ci" / "pins" / f"{job}.txt"
    lines = file.read_text("utf-8") if file.exists() else ""
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", lines))
    if job == "lowest":
        import tomllib  # not at the top, so that an old Python gets as far as its message

        project = tomllib.loads(PROJECT)["project"]
        extras = [project["optional-dependencies"][name] for name in EXTRAS_AT_THEIR_LOWEST]
        wanted = " ".join(chain(project["dependencies"], *extras))
        pins = dict(re.findall(r"([\w\[\]-]+)>=([\d.]+)", wanted)) | pins
    return [f"{name}=={version}" for name, version in pins.items()]


def install(folder, extra, pins):
    stamp = folder / f"installed-{extra}"
    wanted = hashlib.sha256(repr((PROJECT, pins)).encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing toolkeep[{extra}] into {folder}; this can take minutes, once.", flush=True)
    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True, symlinks=True)
    if uv := shutil.which("uv"):
        installer = [uv, "pip", "install", "--python", python]
    else:
        installer = [python, "-m", "pip", "install"]
    call([*installer, "--quiet", "--editable", f".[{extra}]", *pins], ROOT)
    stamp.write_text(wanted)


def commit_id():
    """Empty outside a clone."""
    if not shutil.which("git"):
        return ""
    asked = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    return asked.stdout.strip()


def call(command, cwd):
    if code := subprocess.call(command, cwd=cwd):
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
    pins = pins_for(job)
    default = ROOT / (f".venv-{job}" if pins else ".venv")
    folder = Path(os.environ.get("TOOLKEEP_VENV") or default).resolve()
    install(folder, extra, pins)
    commit = commit_id()
    for command in commands:
        words = [word.replace("{commit}", commit) for word in command]
        call([folder / "bin" / "python", *words, *arguments], None if job == "example" else ROOT)


if __name__ == "__main__":
    main()
