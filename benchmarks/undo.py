"""What recording for undo costs, and how that grows."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from toolkeep import workspace_tools

from .measure import medians, row, table


@contextmanager
def workspace(files=0):
    """Gives its folder, and what makes a registry for it, with undo or without."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (tree := folder / "tree").mkdir()
        for number in range(files):
            (tree / str(number // 20)).mkdir(exist_ok=True)
            (tree / str(number // 20) / str(number)).touch()

        def registry(undo=True):
            config = {"tools": {"undo": undo and {"path": folder / "state"}}}
            return stack.enter_context(workspace_tools(tree, preset="developer", config=config))

        yield tree, registry


def succeeding(tools, name, **args):
    result = tools.execute(name, args)
    assert not result.is_error and "exit_code: 1" not in result.text, result.text


def milliseconds(function):
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1000


def small_command():
    table("A small command", "10 files, ms", "150,000 files, ms", "Ratio")
    with workspace(10) as (_, small), workspace(150_000) as (_, large):
        run = partial(succeeding, name="shell_exec", command="echo $RANDOM >> made.txt")
        run(small())  # so that neither pays for the self-test
        runners = {"small": partial(run, small()), "large": partial(run, large())}
        os.sync()
        first = [milliseconds(runner) for runner in runners.values()]
        later = list(medians(30, **runners).values())
    for label, (few, many) in (("The first", first), ("Each later one", later)):
        row(label, few, many, many / few)


def edit():
    with workspace() as (tree, registry):

        def editor(name, undo):
            (tree / name).write_text("".join(f"value = {n}\n" for n in range(500)) + "# 0\n")
            tools, numbers = registry(undo), count()

            def edit():
                change = {"old_string": f"# {(old := next(numbers))}\n"}
                succeeding(tools, "edit_file", path=name, new_string=f"# {old + 1}\n", **change)

            return edit

        ours, bare = medians(200, ours=editor("a", True), bare=editor("b", False)).values()
    row("An edit; the same without undo", ours, bare, ours / bare)


def large_deletion():
    with workspace() as (tree, registry):
        for name in "ab":
            subprocess.run(["fallocate", "-l", "1G", tree / name], check=True)
        ours, bare = (
            milliseconds(partial(succeeding, tools, "shell_exec", command=f"rm {name}"))
            for name, tools in (("a", registry()), ("b", registry(False)))
        )
    row("Deleting 1 GB; the same without undo", ours, bare, ours / bare)


def npm_install():
    """Of npm's own dependencies, packed as one package."""
    with workspace() as (tree, registry):
        source = Path(shutil.which("npm")).resolve().parents[1] / "node_modules"
        shutil.copytree(source, tree / "package/lib", ignore=shutil.ignore_patterns(".*"))
        (tree / "package/package.json").write_text(json.dumps({"name": "a", "version": "1.0.0"}))
        subprocess.run("tar czf a.tgz package", shell=True, cwd=tree, check=True)
        tools, numbers = registry(), count()

        def command():
            install = "npm install --offline --no-audit --cache cache ../a.tgz"
            return (
                f"mkdir {(n := next(numbers))} && cd {n} && echo {{}} > package.json && {install}"
            )

        def plain():
            subprocess.run(command(), shell=True, cwd=tree, check=True, capture_output=True)

        times = medians(
            3, ours=lambda: succeeding(tools, "shell_exec", command=command()), plain=plain
        )
    row("`npm install` with no download; plain", *times.values(), times["ours"] / times["plain"])


def undos(number):
    with workspace() as (_, registry):
        tools = registry()
        for step in range(number):
            succeeding(tools, "write_file", path="a", content=str(step))
        return milliseconds(lambda: [succeeding(tools, "undo") for _ in range(number)])


def main():
    small_command()
    table("Work; its peer", "ms", "Peer, ms", "Ratio")
    edit()
    large_deletion()
    if shutil.which("npm"):
        npm_install()
    many, few = undos(1500), undos(150)
    row("1,500 undos in a row; 150", many, few, many / few)
