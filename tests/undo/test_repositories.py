"""HEAD, the branches and the index go back together. A bare repository goes only as a whole."""

import shutil

import pytest

from toolkeep import workspace_tools

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

GIT = "git -c user.name=Test -c user.email=test@example.com"


def test_undo_brings_no_program_back_into_a_repository(start, full, ws):
    (ws / ".gitignore").write_text("objects\n")
    agent = start("full")
    config = "printf '[core]\\nfsmonitor = ./run\\n' > o/config"
    agent.run(f"mkdir -p o/refs; echo 'ref: refs/heads/main' > o/HEAD; {config}")
    agent.run("rm o/config; mkdir o/objects")  # only now is it a repository
    assert "only as a whole): o/config" in agent.undo()
    assert not (ws / "o/config").exists()


@pytest.mark.slow
def test_undo_removes_no_commit_from_a_bare_repository(agent, ws):
    agent.run("git init -q --bare o; git init -q")
    agent.run(f"touch a; {GIT} commit -q --allow-empty -m pushed; git push -q o HEAD:refs/heads/b")
    agent.undo()
    assert not (ws / "a").exists() and "pushed" in agent.run("git -C o log b")


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["o", "."])
def test_a_whole_repository_comes_and_goes(agent, snapshot, folder):
    agent.run(f"git init -q --bare {folder}")
    agent.undo()
    assert snapshot() == {}
    agent.run(f"mkdir above; git init -q --bare above/{folder}")
    made = snapshot()
    agent.run("rm -rf above")
    agent.undo()
    assert snapshot() == made


STATE = "git status --short --branch; git for-each-ref; git stash list; git ls-files -s; cat a"


@pytest.fixture
def repo(user):
    user(
        "git init -qb main; echo 1 > a; git add .; git commit -qm one; git switch -qc other;"
        "echo 2 | tee a b; git add .; git commit -qm two; git switch -q main"
    )


@pytest.mark.parametrize(
    "command",
    [
        "git switch -qc topic; echo 3 > a; git commit -qam three",
        "git switch -q other",
        "git merge -q other",
        "git branch -qD other; git tag v1",
        "echo 3 > a; git stash -q",
        "echo 3 > c; git add c",
        "git pack-refs --all; git commit -q --amend -m new",
        "git worktree add -q tree other",
    ],
)
@pytest.mark.parametrize("sandbox", ["guarded", "off"])
@pytest.mark.usefixtures("repo")
def test_git_is_taken_back_whole(start, user, command, sandbox):
    agent, before = (
        start(sandbox, shell={"env": ["GIT_CONFIG_GLOBAL"] * (sandbox == "off")}),
        user(STATE),
    )
    checkpoint = agent.checkpoint()
    agent.run(command)
    user("touch -d 2001-01-01 a; git status")  # as an editor does, which rewrites the index
    assert "left alone" not in agent.restore(checkpoint).text
    assert (
        user(STATE) == before
        and user("git fsck --no-dangling 2>&1; git worktree list").count("\n") == 1
    )


@pytest.mark.usefixtures("level", "repo")
def test_a_commit_that_is_undone_can_be_found_and_redone(agent, user):
    agent.run("git switch -qc topic; echo 3 > a; git commit -qam three")
    commit, after = user("git rev-parse @"), user(STATE)
    assert "restored: a, git's refs and index" in agent.undo()
    assert commit in user("git rev-list --reflog --all")
    agent.restore(agent.tools.history(1)[0].id)
    assert user(STATE) == after


@pytest.mark.parametrize(
    ("command", "then"),
    [
        ("git switch -q other", "echo 3 > c; git add c; git commit -qm mine"),
        ("touch c; git add c", "git commit -qm mine; rm c"),
        ("git commit -q --allow-empty -m x", "git switch -qc mine"),
        ("git commit -q --allow-empty -m x", "git gc -q"),
    ],
)
@pytest.mark.usefixtures("repo")
def test_once_the_user_has_worked_there_it_is_all_left(agent, user, command, then):
    agent.run(command)
    user(then)
    before = user(STATE)
    assert "worked in that repository since): .git/" in agent.undo()
    assert user(STATE) == before


@pytest.mark.slow
@pytest.mark.usefixtures("repo")
def test_a_clone_goes_whole_unless_the_user_has_committed_in_it(agent, user, ws):
    checkpoint = agent.checkpoint()
    agent.run("git clone -q . one; git clone -q . two")
    agent.run("git -C one commit -q --allow-empty -m later")
    user("git -C two commit -q --allow-empty -m mine")
    agent.restore(checkpoint)
    assert not (ws / "one").exists() and "mine" in user("git -C two fsck; git -C two log")


@pytest.mark.usefixtures("repo")
def test_a_worktrees_branch_goes_back_too(user, ws, tmp_path):
    user(f"git worktree add -q {tmp_path}/tree other")
    before = user("git for-each-ref")
    with workspace_tools(tmp_path / "tree", preset="developer") as tools:
        tools.execute("shell_exec", {"command": "echo 3 > a; git commit -qam three"})
        assert user("git for-each-ref") != before
        tools.execute("undo")
    assert user(f"git for-each-ref; git -C {tmp_path}/tree status --short") == before


def test_moving_a_folder_back_plants_nothing(agent, user, ws):
    user("mkdir .vscode; echo 1 > .vscode/tasks.json")
    agent.run("mv .vscode d")
    agent.other("b").run("echo planted > d/tasks.json")
    assert "(hidden or protected): d/" in agent.undo() and not (ws / ".vscode").exists()
