"""Random file tools, commands and outside edits, then restores, against snapshots of the tree."""

import itertools
import os
import random
import threading

import pytest

from tests.sandbox.agent import job_id
from tests.waiting import wait_until

NAMES = ["a", "b", "c d", "é"]
COMMANDS = [
    "echo {n} > {0}",
    "echo {n} >> {0}",
    "head -c 9 /dev/zero > {0}",
    "mkdir -p {0}",
    "mkdir -p {0} && echo {n} > {0}/a",
    "rm -rf {0}",
    "rm -rf {0}; mkdir {0}",
    "rm -rf {0}; echo {n} > {0}",
    "mv {0} {1}",
    "mkdir through && mv {0} through/it && mv through/it {1}; rm -rf through",
    "cp -RP {0} {1}",
    "ln {0} {1}",
    "ln -sfn b {0}",
    "sed -i '' {0}",  # these leave the content as it was
    "touch {0}",
    "sed -i.bak s/^/x/ {0} && mv {0}.bak {0}",
    "cp {0} spare && cat spare > {0}; rm -f spare",
    "chmod 700 {0}",
    "chmod 751 {0}",
]
SEEDS = max(1, int(os.environ.get("TOOLKEEP_EXAMPLES", 200)) // 40)


def random_path(chance):
    return "/".join(chance.choices(NAMES, k=chance.choice([1, 1, 1, 2, 2, 3])))


def random_command(chance):
    paths = (f"'{random_path(chance)}'" for _ in range(2))
    return chance.choice(COMMANDS).format(*paths, n=chance.randrange(10))


def random_call(chance):
    path, text = random_path(chance), str(chance.randrange(10))
    return chance.choice(
        [
            ("write_file", {"path": path, "content": text}),
            ("write_file", {"path": path, "content": text, "append": True}),
            ("edit_file", {"path": path, "old_string": "\n", "new_string": text}),
            ("move_file", {"source": path, "destination": random_path(chance)}),
            ("delete_file", {"path": path}),
            ("undo", {"steps": chance.randint(1, 3)}),
            *[("shell_exec", {"command": f"{random_command(chance)}; {random_command(chance)}"})]
            * 3,
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["guarded", "off"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_restore_to_any_checkpoint_gives_that_tree(start, snapshot, seed, sandbox):
    chance = random.Random(f"{seed} {sandbox}")
    agents = [start(sandbox), start(sandbox)]  # like two processes
    checkpoints, log = [(agents[0].checkpoint(), {})], []
    for _ in range(60):
        agent, roll = chance.choice(agents), chance.random()
        if roll < 0.1:
            checkpoints.append((agent.checkpoint(), snapshot()))
            log.append(checkpoints[-1][0])
        elif roll < 0.25:
            label, then = chance.choice(checkpoints)
            log += [f"restore {label}", agent.restore(label).text]
            assert snapshot() == then and "left alone" not in log[-1], "\n".join(log)
        else:
            name, args = random_call(chance)
            log += [f"{name} {args}", agent.attempt(name, **args).text.splitlines()[-1]]


GIT = ["git add a b", "git commit -qm {n}", "git switch -qc n{n}", "git stash -q", "git tag {n}"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(max(1, SEEDS // 2)))
def test_beside_others_the_agents_work_goes_back_and_theirs_survives(
    level, start, user, ws, snapshot, seed
):
    chance = random.Random(f"{seed} {level}")
    user("git init -qb main; printf 'b\\nshared\\n' > .gitignore; git add .; git commit -qm 1")
    user("mkdir b shared; head -c 20M /dev/urandom > b/a")
    agent, stop, written = start(), threading.Event(), {}

    def own():
        tree = snapshot(without=(".git", "shared"))
        return tree, user("git branch --show-current; git for-each-ref; git ls-files -s")

    def keep_writing(name, write):
        for number in itertools.count():
            write(path := f"shared/{name}{number % 5}", content := f"{name} {number}")
            written[path] = content
            if stop.wait(0.02):
                return

    writers = [
        threading.Thread(target=keep_writing, args=arguments)
        for arguments in (
            ("user", lambda path, text: (ws / path).write_text(text)),
            ("other", agent.other("other").write),
        )
    ]
    for thread in writers:
        thread.start()
    try:
        checkpoints, log = [(agent.checkpoint(), own())], []
        for _ in range(40):
            roll = chance.random()
            if roll < 0.12:
                checkpoints.append((agent.checkpoint(), own()))
                log.append(checkpoints[-1][0])
            elif roll < 0.24:
                label, then = chance.choice(checkpoints)
                log += [f"restore {label}", agent.restore(label).text]
                assert own() == then, "\n".join(log)
            elif roll < 0.45:
                log.append(command := chance.choice(GIT).format(n=chance.randrange(99)))
                agent.attempt("shell_exec", command=command)
            elif roll < 0.55:
                log.append(command := f"{random_command(chance)}; {random_command(chance)}")
                job = job_id(agent.run(command, background=True))
                wait_until(
                    lambda job=job: "exit_code" in agent.call("job_output", job_id=job, wait=9)
                )
            else:
                name, args = random_call(chance)
                log += [f"{name} {args}", agent.attempt(name, **args).text.splitlines()[-1]]
        agent.run("echo agent >> shared/user0")
        seen = written["shared/user0"]
        wait_until(lambda: written["shared/user0"] != seen)
    finally:
        stop.set()
        for thread in writers:
            thread.join()
    agent.restore(checkpoints[0][0])
    assert own() == checkpoints[0][1]
    assert all((ws / path).read_text().startswith(text) for path, text in written.items())
