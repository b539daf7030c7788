import sys
import textwrap

import pytest


@pytest.fixture
def python(guarded, make, ws):
    """Runs a script at level guarded, which must succeed. Returns what it printed."""

    def python(script, tools=None, **shell):
        header = "import errno, os, signal, socket, subprocess, sys, threading, time\n"
        helper = """
def fails(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
"""
        (ws / "script.py").write_text(header + helper + textwrap.dedent(script))
        command = f"{sys.executable} -IS script.py"
        text = (tools or make(**shell)).execute("shell_exec", {"command": command}).text
        assert text.startswith("exit_code: 0"), text
        return text.partition("stdout:\n")[2].partition("\nstderr:")[0].strip()

    return python
