"""What the supervisor costs at each level, beside the same command in plain bash.

TOOLKEEP_C_PROJECT names a folder with a Makefile to build as well, such as lz4's source.
"""

import io
import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

from toolkeep import workspace_tools

from .levels import available_levels, confined, plain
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


def compare(label, folder, command, rounds):
    """`{n}` in the command differs for each run."""
    shell = {"timeout": 300, "readable": [str(REPOSITORY)]}
    config, count = {"tools": {"shell": shell}}, itertools.count()

    def runner(make, *place):
        return lambda: make(*place, command.replace("{n}", str(next(count))))()

    with ExitStack() as stack:
        runners = {"plain": runner(plain, folder)}
        for level in available_levels():
            tools = stack.enter_context(workspace_tools(folder, preset="coding", config=config))
            runners[level] = runner(confined, tools, level)
        outside, *inside = medians(rounds, **runners).values()
    row(label, outside, *(figure for taken in inside for figure in (taken, taken / outside)))


def write_archive(path):
    with tarfile.open(path, "w") as archive:
        for number in range(12_000):
            entry = tarfile.TarInfo(f"{number // 500}/{number // 20}/{number}.js")
            entry.size = 2000
            archive.addfile(entry, io.BytesIO(bytes(entry.size)))


def write_c_project(folder):
    """Small files with many headers, so that opening files is a large share of the work."""
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS)
    for number in range(30):
        functions = "".join(FUNCTION.format(number * 10 + n) for n in range(10))
        (folder / f"{number}.c").write_text(includes + functions)
    rules = "lib.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rc $@ $^\n"
    (folder / "Makefile").write_text(f"CFLAGS = -O2\n{rules}")


def main():
    if not (available_levels() and shutil.which("gcc") and shutil.which("make")):
        print("Skipped: it needs a sandbox, gcc and make.")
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

        heads = (head for level in available_levels() for head in (f"`{level}`, ms", "× plain"))
        table("Command", "Plain, ms", *heads)
        compare("Part of toolkeep's test suite", folder, f"{sys.executable} -m pytest {TESTS}", 9)
        compare("A build of 30 small C files", folder, "make -B -j2 -C c", 9)
        if project := os.environ.get("TOOLKEEP_C_PROJECT"):
            shutil.copytree(project, folder / "project", symlinks=True)
            compare(f"A build of {Path(project).name}", folder, "make -B -j2 -C project", 1)
        compare("`grep -r`, which does little but open", folder, "grep -rc toolkeep src tests", 10)
    with tempfile.TemporaryDirectory() as name:
        write_archive(Path(name, "files.tar"))
        unpack = "mkdir {n}; tar xf files.tar --no-same-owner -C {n}"
        compare("Unpacking 12,000 files", name, unpack, 3)
