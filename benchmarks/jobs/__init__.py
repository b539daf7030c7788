"""Four small whole jobs under preset `developer`, each beside the same work in plain bash.

A result may differ from the unconfined one only where a note in it says why.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from toolkeep import workspace_tools
from toolkeep.mcp import remote_tools

from ..levels import at_level, available_levels
from ..measure import row, table
from . import c, data, node, python
from .agents import Confined, Unconfined
from .index import HOST, serving

JOBS = {"Python": python, "Node": node, "C": c, "Data": data}
SETTINGS = f'[tools.shell]\nallow_hosts = ["{HOST}"]\nallow_private = ["{HOST}"]\n'


@contextmanager
def new_user(home, index=f"http://{HOST}"):
    """A home in which pip and npm are set to use the mock index, and git has a name."""
    files = {
        ".pip/pip.conf": f"[global]\nindex-url = {index}/simple\n",
        ".npmrc": f"registry={index}/npm/\n",
        ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n",
        "toolkeep.toml": SETTINGS,
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"}
    with mock.patch.dict(os.environ, variables, clear=True):
        yield


@contextmanager
def agent_in(project, where):
    config = str(Path.home() / "toolkeep.toml")
    if where == "unconfined":
        with closing(Unconfined(project)) as agent:
            yield agent
    elif where == "remote":
        options = ["--root", str(project), "--preset", "developer", "--config", config]
        with remote_tools([sys.executable, "-m", "toolkeep", "serve", *options]) as tools:
            yield Confined(tools)
    else:
        with (
            at_level(where),
            workspace_tools(project, preset="developer", config=config) as tools,
        ):
            yield Confined(tools)


def run(job, seed, where, index):
    """The job's steps and its seconds, in a copy of `seed` that belongs to a new user."""
    home = seed.with_name(where)
    project = shutil.copytree(seed, home / "project")
    with new_user(home, index), agent_in(project, where) as agent:
        start = time.perf_counter()
        job.work(agent)
        return agent.steps, time.perf_counter() - start


def compare(name, job, places, folder, index):
    seed = folder / name / "seed"
    seed.mkdir(parents=True)
    with new_user(folder / name, index):
        job.create(seed)
    expected, plain_seconds = run(job, seed, "unconfined", index)
    for where in places:
        steps, seconds = run(job, seed, where, index)
        pairs = zip(steps, expected, strict=True)
        different = [(step, plain) for step, plain in pairs if step.outcome != plain.outcome]
        unexplained = [pair for pair in different if not pair[0].is_explained]
        assert not unexplained, unexplained
        row(name, where, len(steps), len(steps) - len(different), len(different), seconds,
            plain_seconds, seconds / plain_seconds)  # fmt: skip


def main():
    levels = available_levels()
    if not levels:
        print("Skipped: this machine gives neither level full nor level guarded.")
        return
    heads = ("Calls", "Same result", "Explained by a note", "Seconds", "Unconfined", "Ratio")
    table("Job", "Where", *heads)
    with tempfile.TemporaryDirectory() as name, serving(Path(name, "index")) as index:
        for title, job in JOBS.items():
            if missing := [program for program in job.PROGRAMS if not shutil.which(program)]:
                print(f"Skipped {title}: install {', '.join(missing)}.")
                continue
            places = [*levels, "remote"] if job is node else levels
            compare(title, job, places, Path(name), index)
