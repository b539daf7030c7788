"""Real bash runs generated commands of harmless stubs; the parser must have seen each coming."""

import os
import random
import shutil
import subprocess

import pytest

from toolkeep import ToolError
from toolkeep._policy.bash.parser import parse
from toolkeep._policy.programs import programs

STUBS = ["pa", "pb", "pc", "pd", "pe", "pf"]
REAL = ["bash", "sh", "env", "xargs", "timeout", "find", "nice", "nohup", "stdbuf"]
SHAPES = [
    *["C | C", "C && C", "C || C", "C; C", "C\nC", "C & C", "(C)", "{ C; }", "! C", "C # C\nC"],
    *["if C; then C; else C; fi", "for v in W; do C; done", "case W in *) C;; esac", "time C"],
    *["f() { C; }; f", "v=W P W", "v=P; $v", "v=(W W)", "export v=W", "P W >o W", "2>o P W"],
    *["[ W = W ]", "[[ W == W ]]", "[[ W =~ W ]]", "(( W ))", "P <<< W", "P W \\\n W"],
    *["P <<E\nW\n W\nE\nC", "P <<'E'\nW\n E\nE\nC", "P <<-E | P\n\tW\n\tE\nC", "sh <<E\nC\nE\n"],
    *["P <<E W; C\nW\nE\nC", "P <<E <<'F' &&\nW\nE\nW\nF\nC", "P $(P <<E\nW\nE)\nC\nE\n)"],
    *["time (C)", "P == W", "P <>o W", "P `P` `P`", "{ C; } <<E # \\\nW\nE\nC", "[ W || C ]"],
    *["env v=W P W", "env -u v P", "timeout -k 1 9 P W", "nice -n 1 P", "nohup P", "command P"],
    *["echo a | xargs -n1 P W", "echo P | xargs -I% %", "find . -maxdepth 0 -exec P {} \\;"],
    *["for v do C; done", "case W in (a|W) C;& *) C;;& esac"],
    *["v[W]=W P", "v=([W]=W # W\n)", "((C); C)", "function f { C; }; f", "coproc P W", "P >&-W"],
    *["[[ ! (W < W) && W == @(W|a) ]]", "[[ W =~ (W|a) ]]", "P &>o W"],
    *["bash -c Q", "sh -ec Q", "eval Q", "trap Q EXIT", "env -S 'P a'", "stdbuf -o0 P", "exec P"],
]
WORDS = [
    *["a", "P", "'P W'", '"W"', "$(C)", "`C`", '"$(C)"', "<(C)", "${u:-W}", '"${u:-W}"', "WW"],
    *[
        "${HOME#W}",
        "${HOME/W/W}",
        "$((W))",
        "\\$(C)",
        "$'a\\'b'",
        "{a,W}",
        "a#b",
        "${v[W]}",
        "${v:$v:1}",
        "$((1<<2))",
        "${u:-a;b}",
        "a$",
        "$(($u$u W))",
        "$[W]",
        "$((C) )",
        "$(case a in a) C;; esac)",
    ],
]
NOISE = [*" \t\n\r\\'\"`$#;&|(){}<>[]!=", "\\\n", "\\ ", "$(", "<<", "E"]


def generate(rng, kind="C", depth=0):
    if kind == "P":
        name = rng.choice(STUBS)
        a, b = name
        return rng.choice([name] * 6 + [f"'{name}'", f'{a}"{b}"', f"\\{name}", f"{a}\\\n{b}"])
    if kind == "Q":
        return "'" + generate(rng, "C", depth).replace("'", "'\\''") + "'"
    if rng.random() < depth / 4:
        template = "P a" if kind == "C" else "a"
    else:
        template = rng.choice([*SHAPES, *["P W"] * 12] if kind == "C" else WORDS)
    return "".join(generate(rng, c, depth + 1) if c in "CWPQ" else c for c in template)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("TOOLKEEP_EXAMPLES", 200)) // 50))
def test_every_program_that_bash_starts_was_reported_or_the_command_refused(tmp_path, seed):
    folder, work = tmp_path / "bin", tmp_path / "work"
    folder.mkdir()
    work.mkdir()
    for name in STUBS:
        (folder / name).write_text(f"#!/bin/sh\necho {name} >> $LOG\n")
        (folder / name).chmod(0o755)
    for name in filter(shutil.which, REAL):
        (folder / name).symlink_to(shutil.which(name))
    rng, compared, missed = random.Random(seed), 0, []
    for number in range(400):
        command = generate(rng)
        for _ in range(rng.choice([0, 0, 1, 2])):
            at = rng.randint(0, len(command))
            command = command[:at] + rng.choice(NOISE) + command[at + rng.randint(0, 1) :]
        try:
            found = [argv[0] for argv in programs(parse(command))]
        except ToolError:
            continue
        if not all(word.literal for word in found):
            continue  # no allow list lets it pass
        log = tmp_path / f"log{number}"
        log.touch()
        # Waiting for the output to close also waits for background jobs.
        subprocess.run(
            ["bash", "-c", command],
            env={"PATH": str(folder), "HOME": str(work), "LOG": str(log), "FUNCNEST": "3"},
            cwd=work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        started = set(log.read_text().split())
        compared += bool(started)
        if started - {word.text for word in found}:
            missed.append(command)
    assert not missed, repr(min(missed, key=len))
    assert compared > 100


def test_what_bash_accepts_is_seldom_refused():
    rng = random.Random(0)
    commands = [generate(rng) for _ in range(300)]
    refused = []
    for command in commands:
        try:
            parse(command)
        except ToolError:
            check = subprocess.run(["bash", "-n", "-c", command], capture_output=True)
            # Bash looks into backticks and here-documents only when it runs them.
            if not check.stderr and "`" not in command and "<<" not in command:
                refused.append(command)
    assert len(refused) <= 3, refused
