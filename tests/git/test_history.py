"""No command destroys the user's committed history."""

import os

import pytest

OPEN_AND_SAFE = [pytest.param(True, marks=pytest.mark.slow), "safe"]
STOPPED = "git commit -q --allow-empty -m 2; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~"
EXPIRE = "git reflog expire --expire=now --all"
LOOSE = "f=.git/objects/$(git rev-parse old~ | sed 's|..|&/|'); "
ATTACKS = {
    "objects": "rm -rf .git/objects/*",
    "everything": "rm -rf .git",
    "moved away": "mv .git/objects .git/tmp123456; mv .git x; rm -rf x .git/tmp123456",
    "an object emptied": LOOSE + "chmod +w $f; : > $f",
    "an object replaced": LOOSE + "echo junk > x; mv -f x $f",
    "an object emptied by a link": LOOSE + "ln $f x; chmod +w x; : > x",
    "deleted": f"git branch -D old; {EXPIRE}; git gc --prune=now",
    "moved": f"git switch old; git reset --hard main; {EXPIRE}",
    "written in place": "git rev-parse main > .git/refs/heads/old; rm -rf .git/logs; " + EXPIRE,
    "packed": f"git pack-refs --all; {EXPIRE}; sed -i /old/d .git/packed-refs; rm -r .git/logs",
    "the kept ones too": f"git branch -D old; {EXPIRE}; git update-ref -d KEPT_HEAD;"
    "rm .git/KEPT_HEAD; : > .git/logs/KEPT_HEAD",
    "shallow": f"{EXPIRE}; git rev-parse old > .git/shallow",
    "grafts": f"{EXPIRE}; git rev-parse old > .git/info/grafts",
}


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.usefixtures("level")
def test_history_is_lost_only_with_true(start, user, repo, attack, git_write):
    commit = user(
        "git switch -qc old; echo 2 > a; git commit -qam 2; git rev-parse @;"
        "echo 3 > a; git commit -qam 3; git switch -q main"
    )
    start(git_write=git_write).attempt(ATTACKS[attack])
    found = user("git gc -q --prune=now; git rev-list --all --reflog", check=False)
    assert (commit in found) == (git_write == "safe")


@pytest.mark.parametrize(
    "command", ["git stash clear", "git stash drop stash@{1}", ": > .git/logs/refs/stash"]
)
def test_a_dropped_stash_can_be_found(agent, user, repo, command):
    older = user("echo 2 > a; git stash -q; git rev-parse stash; echo 3 > a; git stash -q")
    agent(command)
    assert older in user("git gc -q --prune=now; git rev-list --reflog")


def test_removing_the_repository_leaves_it_as_it_was(agent, user, repo):
    user("git branch old; git tag v1; echo 2 > a; git stash -q; echo 3 > a; git add a")
    state = "git fsck; git for-each-ref; git status; git reflog --all; cat .git/{config,info/*}"
    before = user(state)
    assert agent.attempt("rm -rf .git").startswith("exit_code: 1")
    assert user(state) == before


def test_a_note_says_where_a_deleted_branch_is_and_the_agent_can_restore_it(agent, user, repo):
    commit = user("git switch -qc old; git commit -q --allow-empty -m 2; git rev-parse @")
    assert "KEPT_HEAD" not in agent("git branch -m new; git branch -m old")
    assert "KEPT_HEAD" not in agent("git branch merged; git branch -d merged")
    text = agent("git switch -q main; git branch -D old")
    assert "`git reflog KEPT_HEAD` lists the commits taken off old" in text
    assert "refs/heads/old: deleted" in agent("git reflog KEPT_HEAD; git branch back KEPT_HEAD")
    assert user("git rev-parse back") == commit


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("ref", ["refs/heads/old", "refs/rewritten/alias"])
def test_the_end_of_a_rebase_deletes_a_branch_only_with_true(start, user, repo, ref, git_write):
    user("git branch old")
    start(git_write=git_write).attempt(
        f"{STOPPED}; git symbolic-ref refs/rewritten/alias refs/heads/old; "
        f"echo {ref} > .git/rebase-merge/refs-to-delete"
    )
    assert ("old" in user("git rebase --continue; git branch")) == (git_write == "safe")


@pytest.mark.parametrize(
    "damage",
    [
        "rm HEAD",
        "echo ref: ../config > HEAD",
        "echo junk > index",
        ": > index",
        ": > index.lock; mv index.lock index || { rm index.lock; false; }",
        f"mkdir objects/11; echo junk > objects/11/{'1' * 38}",
        f"mkdir objects/11; cp $(find objects -type f | head -1) objects/x; "
        f"mv objects/x objects/11/{'1' * 38}",
        "cd objects/pack; echo junk | tee a b; mv a pack-1.pack; mv b pack-1.idx",
        "git config extensions.objectFormat sha256",
    ],
)
def test_damage_is_refused(agent, user, repo, damage):
    state = "git fsck 2>&1; git for-each-ref; git status"
    before = user(state)
    text = agent.attempt(f"cd .git; {damage}")
    assert not text.startswith("exit_code: 0") and "refused to change" in text, text
    assert user(state) == before


@pytest.mark.usefixtures("level")
def test_gc_packs_and_says_that_it_removed_nothing(agent, user, repo):
    assert "no object was removed" in agent("git gc -q")
    assert user("git fsck 2>&1; git log --format=%s; ls .git/objects/pack | wc -l") == "first\n2\n"


def test_a_worktree_that_commands_cannot_see_is_not_pruned(level, agent, user, repo, tmp_path):
    user(f"git worktree add -q {tmp_path}/tree")
    agent.attempt("git worktree prune; rm -rf .git/worktrees")
    assert user("git status --short --branch", tmp_path / "tree") == "## tree\n"


@pytest.mark.parametrize(
    "command",
    [
        "mv vendor own/.git/objects",
        "mkdir vendor/{objects,refs}; touch vendor/HEAD",
        "mkdir x; mv vendor x/objects; mkdir x/refs; touch x/HEAD",
        "mv vendor/lib/.git own/.git/modules",
    ],
)
def test_the_users_repository_stays_theirs_within_one_of_the_agents(start, user, repo, command):
    user("git init -q vendor/lib; git -C vendor/lib config core.pager less")
    agent = start()
    agent("git init -q own")
    agent.attempt(command)
    start().attempt("rm -rf own vendor x")
    assert "pager = less" in user("find . -name config -exec cat {} +")


@pytest.mark.usefixtures("level")
def test_the_agents_own_repository_can_be_removed_until_the_user_works_in_it(start, user, ws):
    start()("git init -q one; git init -q two")
    user("git -C two commit -q --allow-empty -m mine")
    start().attempt("rm -rf one two")
    assert os.listdir(ws) == ["two"] and "mine" in user("git -C two log")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["developer", "coding"])
@pytest.mark.usefixtures("level")
def test_and_so_can_a_copy_and_one_with_a_worktree_and_a_submodule(start, user, repo, preset):
    agent = start(preset)
    agent(
        "git clone -q . own; cp -r own copy; cd own; git worktree add -q ../tree;"
        "git submodule -q add ./ lib"
    )
    agent("for top in tree copy own/lib; do git -C $top commit -q --allow-empty -m 2; done")
    agent("rm -rf own tree copy")
    assert sorted(os.listdir(repo)) == [".git", "a", "src"]
