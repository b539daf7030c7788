"""Runs a project's tests outside the sandbox and at each level, each time in a fresh copy.

    python -m benchmarks.jobs.suite FOLDER COMMAND

It prints the end of each run's output, with the notes that a model would get.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from . import agent_in, available_levels, new_user

LINES_SHOWN = 15


def main(folder, command):
    with tempfile.TemporaryDirectory() as homes:
        for where in ("unconfined", *available_levels()):
            home = Path(homes, where)
            project = shutil.copytree(folder, home / "project", symlinks=True)
            with new_user(home), agent_in(project, where) as agent:
                code, _, text = agent.bash(command)
            print(f"\n## {where}: exit code {code}")
            print(*text.splitlines()[-LINES_SHOWN:], sep="\n", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
