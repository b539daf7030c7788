"""A bare repository is recorded like any folder, but comes and goes only as a whole."""

import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

GIT = "git -c user.name=Test -c user.email=test@example.com"


def test_undo_brings_no_program_back_into_a_repository(start, full, ws):
    (ws / ".gitignore").write_text("objects\n")
    agent = start("full")
    config = "printf '[core]\\nfsmonitor = ./run\\n' > o/config"
    agent.run(f"mkdir -p o/refs; echo 'ref: refs/heads/main' > o/HEAD; {config}")
    agent.run("rm o/config; mkdir o/objects")  # only now is it a repository
    assert "never taken back): o/config" in agent.undo()
    assert not (ws / "o/config").exists()


def test_undo_removes_no_commit_from_a_bare_repository(agent, ws):
    agent.run("git init -q --bare o; git init -q")
    agent.run(f"touch a; {GIT} commit -q --allow-empty -m pushed; git push -q o HEAD:refs/heads/b")
    agent.undo()
    assert not (ws / "a").exists() and "pushed" in agent.run("git -C o log b")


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
