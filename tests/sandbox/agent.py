"""What the tests of commands and jobs share."""

import re
import secrets
from pathlib import Path

from tests.waiting import wait_until


def new_marker():
    """An argument for `sleep` that no other process has."""
    return f"999.{secrets.randbelow(10**12)}"


def running(marker):
    """Whether any process on the machine is a `sleep` with this argument."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes() == f"sleep\0{marker}\0".encode():
                return True
        except OSError:
            pass
    return False


class Agent:
    """One conversation's calls, as text."""

    def __init__(self, tools, context=None):
        self.tools, self.context = tools, context

    def call(self, name, **args):
        return self.tools.execute(name, args, context=self.context).text

    def run(self, command, **args):
        return self.call("shell_exec", command=command, **args)

    def start(self, command, **args):
        return job_id(self.run(command, background=True, **args))

    def output(self, job, wait=0):
        return self.call("job_output", job_id=job, wait=wait)

    def output_until(self, job, pattern):
        seen = []
        return wait_until(
            lambda: seen.append(self.output(job)) or re.search(pattern, "".join(seen))
        )


def job_id(text):
    found = re.search(r"^job_id: (\S+)$", text, re.MULTILINE)
    assert found, text
    return found[1]
