"""Random file tools, commands and outside edits, then restores, against snapshots of the tree."""

import os
import random
import stat
import subprocess
from itertools import pairwise

import pytest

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
    "cp -RP {0} {1}",
    "ln {0} {1}",
    "ln -sfn b {0}",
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


def is_folder(found):
    return found is not None and stat.S_ISDIR(found[0])


def expected_tree(now, own_steps):
    """Each path goes back, unless somebody else changed it after the agent first did."""
    tree = dict(now)
    for path in {path for pair in own_steps for side in pair for path in side}:
        changes = [(a.get(path), b.get(path)) for a, b in own_steps if a.get(path) != b.get(path)]
        links = pairwise([*changes, (now.get(path), None)])
        if changes and all(earlier[1] == later[0] for earlier, later in links):
            tree[path] = changes[0][0]
    for path in sorted(tree, reverse=True):  # a folder stays for what stays in it
        parent = os.path.dirname(path)
        if parent and tree[path] and now.get(path) and not is_folder(tree.get(parent)):
            tree[parent] = now[parent]
    for path in sorted(tree):  # nothing comes back without its folder
        if "/" in path and not is_folder(tree.get(os.path.dirname(path))):
            tree[path] = None
    return {path: found for path, found in tree.items() if found}


@pytest.mark.parametrize("with_others", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_restore_to_any_checkpoint_gives_the_expected_tree(
    start, ws, snapshot, seed, with_others
):
    chance = random.Random(f"{seed} {with_others}")
    agents = [start(), start()]  # each with its own caches, like two processes
    checkpoints, own_steps = [(agents[0].checkpoint(), 0, {})], []
    for _ in range(60):
        agent, before, roll = chance.choice(agents), snapshot(), chance.random()
        if roll < 0.1:
            checkpoints.append((agent.checkpoint(), len(own_steps), before))
        elif roll < 0.25:
            label, position, then = chance.choice(checkpoints)
            result = agent.restore(label)
            expected = expected_tree(before, own_steps[position:]) if with_others else then
            assert snapshot() == expected and not result.is_error, result.text
            own_steps.append((before, snapshot()))
        elif with_others and roll < 0.4:
            subprocess.run(random_command(chance), shell=True, cwd=ws, capture_output=True)
        elif with_others and roll < 0.45:
            name, args = random_call(chance)
            agent.other("other").attempt(name, **args)
        else:
            name, args = random_call(chance)
            agent.attempt(name, **args)
            own_steps.append((before, snapshot()))
