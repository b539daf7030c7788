"""What a remote read adds to the round trip of its transport."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.mcp.sshd import SSHD, ssh_to_this_machine
from toolkeep import workspace_tools
from toolkeep.mcp import remote_tools

from .measure import medians, row, table

READ = ("read_file", {"path": "f"})


def compare(name, through, folder):
    """`through` makes an argv run by way of the transport."""
    serve = [sys.executable, "-m", "toolkeep", "serve", "--root", str(folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        remote_tools(through(serve)) as remote,
        workspace_tools(folder) as local,
        subprocess.Popen(through(["cat"]), **pipes) as echo,
    ):
        assert remote.execute(*READ) == local.execute(*READ)
        took = medians(
            300,
            remote=lambda: remote.execute(*READ),
            local=lambda: local.execute(*READ),
            echo=lambda: (echo.stdin.write(b"line\n"), echo.stdout.readline()),
        )
    row(name, took["echo"], took["remote"], took["remote"] - took["echo"], took["local"])


def main():
    with tempfile.TemporaryDirectory() as keys, tempfile.TemporaryDirectory() as folder:
        Path(folder, "f").write_text("A line of a small file.\n" * 40)
        table("Transport", "Its round trip, ms", "Remote read, ms", "Added, ms", "Local read, ms")
        compare("Pipes", list, folder)
        if SSHD:
            ssh = ssh_to_this_machine(Path(keys))
            compare("ssh", lambda argv: [*ssh, shlex.join(argv)], folder)
