"""What passes a limit is tried in a process that has little memory and little time."""

import subprocess
import sys

import pytest

PROGRAM = """
import itertools, resource, sys, threading, toolkeep
root = sys.argv[1]
{setup}
threading.stack_size(1 << 20)  # the cap counts stacks and arenas, though they go unused
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (600 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
for line in sys.stdin:
    try:
        text = str(eval(line))
    except toolkeep.ConfigError as error:
        text = str(error)
    print(ascii(text[:600] + text[600:][-600:]))
"""
DEVELOPER = """
tools = toolkeep.workspace_tools(
    root, preset="developer", config={config!r}, approve=lambda request: True
)
def run(command, **more):
    return tools.execute("shell_exec", dict(command=command, **more))
"""


@pytest.fixture
def capped(ws):
    """Evaluates the keys of `cases` in order. Each answer must hold the text that it maps to."""
    if sys.platform != "linux":
        pytest.skip("only Linux caps the address space")

    def capped(cases, setup):
        program = PROGRAM.format(setup=setup)
        command = ["env", "MALLOC_ARENA_MAX=1", sys.executable, "-c", program, ws]
        done = subprocess.run(command, input="\n".join(cases), capture_output=True, text=True)
        assert done.returncode == 0 and not done.stderr, done.stderr
        answers = dict(zip(cases, done.stdout.splitlines(), strict=True))
        wrong = [f"{case}: {text}" for case, text in answers.items() if cases[case] not in text]
        assert not wrong, "\n".join(wrong)

    return capped


@pytest.fixture
def developer(full, capped):
    """The same, with `tools` of preset `developer` and `run(command)`. Keywords are `[tools]`."""
    return lambda cases, **tools: capped(cases, DEVELOPER.format(config={"tools": tools}))
