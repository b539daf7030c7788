"""What the tests of commands and jobs share."""

import re
import secrets
import sys
import textwrap
from pathlib import Path

from tests.waiting import wait_until

PRELUDE = """\
import errno, os, signal, socket, subprocess, sys, threading, time

def fails(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
"""


def new_marker():
    """An argument for `sleep` that no other process has."""
    return f"999.{secrets.randbelow(10**12)}"


def running(marker):
    return process_of(marker) is not None


def process_of(marker):
    """The id of a process on the machine that is a `sleep` with this argument, if there is one."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes() == f"sleep\0{marker}\0".encode():
                return int(path.parent.name)
        except OSError:
            pass
    return None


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


def python_command(ws, script, name="script.py"):
    """The command that runs a script, which can use the usual modules and `fails`."""
    (ws / name).write_text(PRELUDE + textwrap.dedent(script))
    return f"{sys.executable} -ISu {name}"


def printed_by(text):
    """The output of a command that must have succeeded."""
    assert "exit_code: 0" in text.splitlines()[:3], text
    return text.partition("stdout:\n")[2].partition("\nstderr:")[0].strip()


def run_python(tools, ws, script):
    return printed_by(Agent(tools).run(python_command(ws, script)))
