"""What the filter for secrets adds to reading and searching, and how well values are judged."""

import shutil
import sysconfig
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

from tests.secrets.labelled import score
from tests.secrets.samples import expand
from toolkeep import workspace_tools
from toolkeep._policy.secrets.filter import Filter
from toolkeep._shell.hidden.secrets import WorkspaceSecrets

from .measure import medians, row, table

CALLS = {
    "Read 100 lines": (2000, "read_file", {"path": "lib/argparse.py", "limit": 100}),
    "Read 2,000 lines": (500, "read_file", {"path": "lib/argparse.py"}),
    "Search, 3 matches": (60, "search_files", {"pattern": "class ArgumentParser"}),
    "Search, 500 matches": (60, "search_files", {"pattern": "import"}),
}


def unfiltered():
    patches = ExitStack()
    patches.enter_context(mock.patch.object(Filter, "data", lambda self, data: data))
    patches.enter_context(mock.patch.object(Filter, "text", lambda self, text: text))
    patches.enter_context(mock.patch.object(WorkspaceSecrets, "is_stale", False))
    return patches


def many(tools, name, args, count, patches):
    with patches():
        for _ in range(count):
            assert not tools.execute(name, args).is_error


def main():
    with tempfile.TemporaryDirectory() as folder:
        left_out = shutil.ignore_patterns("site-packages", "__pycache__", "test")
        shutil.copytree(sysconfig.get_path("stdlib"), f"{folder}/lib", ignore=left_out)
        lines = (expand(f"KEY_{n}={{alnum:40}}\n") for n in range(30))
        Path(folder, ".env").write_text("".join(lines))
        tools = workspace_tools(folder, preset="coding")
        table("With 30 known secrets", "ms", "Unfiltered, ms", "Ratio")
        for title, (calls, name, args) in CALLS.items():
            run = partial(many, tools, name, args, calls // 20)
            took = medians(40, on=partial(run, ExitStack), off=partial(run, unfiltered))
            on, off = (ms / (calls // 20) for ms in took.values())
            row(title, on, off, on / off)
    table("Settings", "Secrets", "Shown", "Plain values", "Replaced")
    for name in ("tuning", "held-out"):
        found = score(name)
        row(name, found.secrets, len(found.shown), found.plain, len(found.replaced))
