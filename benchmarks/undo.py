"""What recording for undo costs, beside git on the same tree."""

import subprocess
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

from toolkeep import workspace_tools

from .measure import medians, row, table

FILES = 15_000
GIT = ["git", "-c", "gc.auto=0", "-c", "user.name=a", "-c", "user.email=a@example.com"]


def make_tree(tree, copies):
    """Real code: this environment's Python files. No two copies have the same content."""
    site = Path(sysconfig.get_path("purelib"))
    sources = sorted(site.rglob("*.py"))
    for number, source in enumerate(islice(cycle(sources), FILES)):
        data = source.read_bytes()
        for copy in range(copies):
            part = f"{copy}-{number // len(sources)}"
            target = tree / part / source.relative_to(site)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data + f"# {part}\n".encode())
    (tree / "edited.py").write_text("".join(f"value_{n} = {n}\n" for n in range(500)) + "# 0\n")


def seconds(function):
    subprocess.run("sync")
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def succeeding(tools, name, **args):
    result = tools.execute(name, args)
    assert not result.is_error, result.text
    return result.text


def measure(copies):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tree, state = folder / "tree", folder / "state"
        make_tree(tree, copies)

        def registry(undo):
            config = {"tools": {"undo": undo}}
            return stack.enter_context(workspace_tools(tree, preset="developer", config=config))

        def git(*words):
            command = [*GIT, f"--git-dir={folder}/git", f"--work-tree={tree}", *words]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        settings = {"path": state, "max_bytes": 4 << 30}
        recorded, plain = registry(settings), registry(False)
        table(f"{FILES * copies:,} files, {megabytes(tree):.0f} MB", "toolkeep", "Peer", "Ratio")
        git("init", "-q")
        first, added = seconds(recorded.checkpoint), seconds(partial(git, "add", "-A"))
        row("First record, s; a second git folder's `add -A`", first, added, first / added)
        git("commit", "-qm", "first")

        with registry(settings) as restarted:
            restart = seconds(restarted.checkpoint)
        row("First look after a restart, s", restart, "", "")
        commands(recorded, plain, partial(git, "status"), rounds=30 if copies == 1 else 7)
        edits(recorded, plain)
        recorded.close()
        growth(registry, settings, tree, state)


def commands(recorded, plain, status, rounds):
    command = "echo $RANDOM >> made.txt"
    took = medians(
        rounds,
        recorded=partial(succeeding, recorded, "shell_exec", command=command),
        plain=partial(succeeding, plain, "shell_exec", command=command),
        status=status,
    )
    added = took["recorded"] - took["plain"]
    row("Added to a command, ms; `git status`", added, took["status"], added / took["status"])


def edits(recorded, plain):
    def editor(tools, path):
        numbers = count()

        def edit():
            old = next(numbers)
            change = {"old_string": f"# {old}\n", "new_string": f"# {old + 1}\n"}
            succeeding(tools, "edit_file", path=path, **change)

        return edit

    succeeding(plain, "shell_exec", command="cp edited.py other.py")
    took = medians(500, recorded=editor(recorded, "edited.py"), plain=editor(plain, "other.py"))
    added = took["recorded"] - took["plain"]
    row("Added to an edit, ms; the edit without undo", added, took["plain"], added / took["plain"])


def growth(registry, settings, tree, state):
    """The files are measured while no connection is open, so without the write-ahead log."""
    files = sorted((tree / "0-0").rglob("*.py"))[:500]
    with registry(settings) as tools:
        tools.checkpoint()
    before = megabytes(state)
    with registry(settings) as tools:
        for start in range(0, len(files), 100):
            names = " ".join(str(file.relative_to(tree)) for file in files[start : start + 100])
            succeeding(tools, "shell_exec", command=f"echo '# more' | tee -a {names}")
    grown, changed = megabytes(state) - before, sum(file.stat().st_size for file in files) / 1e6
    row("Growth, MB; the 500 files that changed", grown, changed, grown / changed)


def real_tree():
    measure(copies=1)


def tenfold_tree():
    measure(copies=10)


def main():
    real_tree()
    tenfold_tree()
