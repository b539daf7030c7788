"""A build as a job, a rename over many files, and a bad bulk edit that is undone."""

from .projects import COMMIT, make_repository, write_files

PROGRAMS = ("git", "cc", "make")
PARTS = range(30)
MAKEFILE = """\
sum: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -o $@ $^
"""


def create(folder):
    declarations = "".join(f"int part{n}(void);\n" for n in PARTS)
    total = " + ".join(f"part{n}()" for n in PARTS)
    files = {
        "Makefile": MAKEFILE,
        "sum.h": f"#include <stdio.h>\nint twice(int);\n{declarations}",
        ".gitignore": "*.o\nsum\n",
    }
    sources = {f"part{n}.c": f"int part{n}(void) {{ return twice({n}); }}" for n in PARTS}
    sources["twice.c"] = "int twice(int n) { return 2 * n; }"
    sources["main.c"] = f'int main(void) {{ printf("%d\\n", {total}); }}'
    files |= {name: f'#include "sum.h"\n{code}\n' for name, code in sources.items()}
    write_files(folder, files)
    make_repository(folder)


def work(agent):
    total = str(2 * sum(PARTS))
    agent.wait(agent.start("make -s"))
    agent.run("./sum", total)
    agent.call("search_files", "part29.c", pattern=r"\btwice\(", output="files")
    agent.run(r"sed -i 's/\btwice\b/doubled/' *.[ch] && git mv twice.c doubled.c && git add -A")
    agent.run("sed -i 's/int/long/g' *.[ch]")
    agent.run("grep -c prlongf main.c", "1")
    agent.undo()
    agent.run("make -s && ./sum && git diff --cached --shortstat", total)
    agent.run(COMMIT)
