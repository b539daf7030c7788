"""Seeded git commands end as they do in a plain twin, and a kill loses nothing that git keeps."""

import os
import random
import signal
import subprocess
import sys
import threading

import pytest

from tests.sandbox.agent import job_id
from tests.waiting import wait_until

BASE = "git init -q; mkdir src; echo 1 | tee a src/b; git add .; git commit -qm first"
# They run git, change folder and make repositories.
HOOKS = r"""
echo 'cd src && git add -u .' | install /dev/stdin .git/hooks/pre-commit
echo 'git notes add -fm "$(git log -1 --format=%s)"' | install /dev/stdin .git/hooks/post-commit
install /dev/stdin .git/hooks/post-checkout <<'END'
unset $(git rev-parse --local-env-vars); cd "$(mktemp -d)"
git init -q && git commit -q --allow-empty -m fixture; rm -rf "$PWD"
END
"""
COMMANDS = [
    *["echo {n} >> {file}"] * 4,
    *["git add -A; git commit -qm {n}"] * 4,
    "git commit -qa --amend -m {n}",
    "git add {file}",
    "git rm -qf {file}",
    "git mv {file} moved{n}",
    "git switch -qc {branch}",
    "git switch -q {branch}",
    "git checkout -q --detach",
    "git branch -m {branch}",
    "git branch -qD {branch}",
    "git tag -fam {n} v{small}",
    "git tag -d v{small}",
    "git merge -q --no-edit {branch} || git merge --abort",
    "git rebase -q -x 'git status --short' {branch} || git rebase --abort",
    "git cherry-pick {branch} || git cherry-pick --abort",
    "git revert --no-edit @ || git revert --abort",
    "git reset -q --hard @~",
    "git reset -q {branch}",
    "git stash -qu",
    "git stash pop -q || git reset -q --hard",
    "git stash drop -q",
    "git config user.name N{n}",
    "git remote add r{small} . && git fetch -q r{small} '+refs/heads/*:refs/remotes/r{small}/*'",
    "git remote remove r{small}",
    "git pack-refs --all",
    "git repack -adq",
]
STATE = """git for-each-ref --format='%(refname) %(objectname)' | grep -v /user/; git ls-files -s
git rev-parse --symbolic-full-name HEAD; git stash list; git config --local --list
git fsck --strict --no-dangling 2>&1
find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} ';' | sort"""
# The user's git, on refs of its own. Beside another git, `status` can fail with no sandbox too.
BESIDE = (
    "set +e; n=0; until [ -e ../stop ]; do c=$(git commit-tree -m user$n {tree}); "
    "git update-ref refs/user/$n $c && echo $c && n=$((n+1)); "
    "git --no-optional-locks status >/dev/null 2>&1; done; true"
)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_commands_end_as_in_a_plain_twin(level, agent, user, ws, tmp_path, seed):
    (twin := tmp_path / "twin").mkdir()
    for folder in (ws, twin):
        user(BASE + HOOKS, folder)
    beside, tree = [], user("git rev-parse @:").strip()
    thread = threading.Thread(target=lambda: beside.extend(user(BESIDE.format(tree=tree)).split()))
    thread.start()
    chance = random.Random(f"{seed} {level} {os.environ.get('TOOLKEEP_SEED', '')}")
    try:
        for batch in range(6):
            lines = [
                chance.choice(COMMANDS).format(
                    n=batch * 10 + number,
                    small=chance.randrange(2),
                    file=chance.choice(["a", "c", "src/b", "src/d"]),
                    branch=chance.choice(["main", "one", "two", "x/y"]),
                )
                for number in range(10)
            ]
            script = "\n".join(f"({line}) >/dev/null 2>&1 && echo 0 || echo $?" for line in lines)
            assert agent.output(script) == user(script, twin), script
    finally:
        (tmp_path / "stop").touch()
        thread.join()
    assert user(STATE) == user(STATE, twin)
    assert set(user("git for-each-ref --format='%(objectname)' refs/user").split()) == set(beside)


# Each round leaves the user's edit in the working tree, the stash or a commit.
WORK = {
    "commit": "git commit -qam work; git reset -q @~",
    "stash": "git stash -q; git stash pop -q",
    "rebase": "git rebase -q --autostash --force-rebase @~2",
    "switch": "git switch -q other; git switch -q main",
}
HOST = """
import sys, toolkeep
from toolkeep._sandbox import levels
root, level, command = sys.argv[1:]
every = levels.candidates
levels.candidates = lambda: [each for each in every() if each.level == level]
tools = toolkeep.workspace_tools(root, preset="developer", config={"tools": {"undo": False}})
tools.execute("shell_exec", {"command": command})
"""


def processes_in(folder):
    """Each id, with its parent's."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.path.samefile(f"/proc/{name}/cwd", folder):
                with open(f"/proc/{name}/stat") as file:
                    found[int(name)] = int(file.read().rpartition(")")[2].split()[1])
        except OSError:
            pass
    return found


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("victim", ["command", "supervisor", "host"])
@pytest.mark.slow
def test_a_kill_at_any_point_loses_nothing(level, user, ws, work, victim):
    user(BASE + "; for n in 2 3; do echo $n > src/b; git commit -qam $n; done; git branch other @~")
    user("echo precious > a; echo staged > new; git add new")
    commits = user("git rev-list --all").split()
    chance = random.Random(f"{level} {work} {victim} {os.environ.get('TOOLKEEP_SEED', '')}")
    command = f"echo $$ > started; while :; do {WORK[work]}; done"
    with subprocess.Popen([sys.executable, "-c", HOST, ws, level, command]) as host:
        wait_until((ws / "started").exists)
        threading.Event().wait(chance.uniform(0, 0.3))  # the random point
        found = processes_in(ws)
        inits = {parent for parent in found.values() if parent not in found}
        for pid in {"command": found, "supervisor": inits, "host": [host.pid]}[victim]:
            subprocess.run(["kill", f"-{signal.SIGKILL}", str(pid)], capture_output=True)
    wait_until(lambda: not processes_in(ws))
    user("find .git -name '*.lock' -delete; git fsck --no-dangling; git status")
    assert set(commits) <= set(user("git rev-list --all --reflog").split())
    autostash = user("cat .git/rebase-merge/autostash", check=False)
    places = user(f"git rev-list --reflog --all {autostash}").split()
    for name, content in (("a", "precious"), ("new", "staged")):
        found = user(f"cat {name} || true; git grep -h . {' '.join(places)} -- {name}", check=False)
        assert content in found


@pytest.mark.usefixtures("level")
def test_a_cancelled_commit_whose_hook_has_stashed_loses_nothing(agent, user, repo):
    hook = "git stash store $(git stash create); git restore .; touch waits; sleep 999"
    user(f"echo '{hook}' | install /dev/stdin .git/hooks/pre-commit")
    user("echo staged > src/b; git add src/b; echo unstaged > a")
    job = job_id(agent.attempt("git commit -m x", background=True))
    wait_until((repo / "waits").exists)
    agent.call("job_stop", job_id=job)
    agent.tools.close()
    assert user("find .git -name '*.lock'; git show :src/b stash:a") == "staged\nunstaged\n"


@pytest.mark.usefixtures("level")
def test_a_commit_of_the_users_during_the_agents_lands_where_it_would_outside(agent, user, repo):
    user("echo 'touch waits; until [ -e go ]; do sleep 0.01; done' > hook")
    user("install hook .git/hooks/post-checkout")
    job = job_id(
        agent.attempt("git switch -c topic; git commit --allow-empty -m b", background=True)
    )
    wait_until((repo / "waits").exists)
    user("git commit -q --allow-empty -m a; touch go")
    assert agent.call("job_output", job_id=job, wait=60)
    wait_until(lambda: user("git log --format=%s topic") == "b\na\nfirst\n")
    assert user("git log --format=%s main") == "first\n"
