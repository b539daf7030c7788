"""What the supervisor of level guarded costs, beside level off, which has none.

TOOLKEEP_C_PROJECT names a folder with a Makefile to build as well, such as lz4's source.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from toolkeep import workspace_tools
from toolkeep._sandbox import resident, selftest
from toolkeep._sandbox.levels import Confinement

from .measure import medians, row, table

REPOSITORY = Path(__file__).parents[1]
TESTS = "tests/core/test_tool.py tests/policy/test_addresses.py"
HEADERS = ("stdio", "stdlib", "string", "unistd", "pthread", "sys/socket", "math")
FUNCTION = """
int sum{0}(char **words, int count) {{
    int total = 0;
    for (int i = 0; i < count; i++) total += strlen(words[i]) * {0} + printf("%s", words[i]);
    return total;
}}"""


def runner(folder, level, command):
    settings = {"shell": {"timeout": 300, "readable": [str(REPOSITORY)]}}
    registry = workspace_tools(folder, preset="coding", config={"tools": settings})

    def run():
        with mock.patch.object(Confinement, "available", lambda *_: Confinement(level)):
            text = registry.execute("shell_exec", {"command": command}).text
        assert text.startswith("exit_code: 0"), text

    return run


def compare(label, folder, command, rounds):
    runners = {level: runner(folder, level, command) for level in ("guarded", "off")}
    guarded, off = medians(rounds, **runners).values()
    row(label, guarded, off, guarded / off)


def write_c_project(folder):
    """Small files with many headers, so that opening files is a large share of the work."""
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS)
    for number in range(30):
        functions = "".join(FUNCTION.format(number * 10 + n) for n in range(10))
        (folder / f"{number}.c").write_text(includes + functions)
    rules = "lib.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rc $@ $^\n"
    (folder / "Makefile").write_text(f"CFLAGS = -O2\n{rules}")


def main():
    verdict = selftest.verdict("guarded", selftest.landlock_abi())
    if not verdict.holds or not (shutil.which("gcc") and shutil.which("make")):
        print(f"Skipped: {verdict.reason or 'install gcc and make'}.")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("src", "tests"):
            shutil.copytree(REPOSITORY / part, folder / part)
        shutil.copy(REPOSITORY / "pyproject.toml", folder)
        (folder / ".env").write_text("KEY=1")
        (folder / "c").mkdir()
        write_c_project(folder / "c")
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)

        table("Command", "guarded, ms", "off, ms", "× off")
        compare("`echo hi`", folder, "echo hi", 60)
        with mock.patch.object(resident, "MAX_IDLE", 0):
            compare("`echo hi`, after a pause", folder, "echo hi", 20)
        compare("Part of toolkeep's test suite", folder, f"{sys.executable} -m pytest {TESTS}", 2)
        compare("A build of 30 small C files", folder, "make -B -j2 -C c", 2)
        if project := os.environ.get("TOOLKEEP_C_PROJECT"):
            shutil.copytree(project, folder / "project", symlinks=True)
            compare(f"A build of {Path(project).name}", folder, "make -B -j2 -C project", 1)
        compare("`grep -r`, which does little but open", folder, "grep -rc toolkeep src tests", 10)
