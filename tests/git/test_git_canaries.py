"""Each route works with `git_write = true`, and is closed with "safe"."""

import os
import threading

import pytest

OPEN_AND_SAFE = [pytest.param(True, marks=pytest.mark.slow), "safe"]
PAYLOAD = "printf '#!/bin/sh\ntouch {fired}\nexit 1\n' > run; chmod +x run; run=$PWD/run; "
NESTED = "git init -q n; git -C n commit -q --allow-empty -m n; "
STOPPED = "git commit -q --allow-empty -m 2; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~"
# Writes to what git takes for its own folder, which under "safe" is the private copy.
IN_GIT_DIR = "git -c alias.x='!cd $(git rev-parse --git-dir); {}' x"
UNSAFE_INDEX = (
    "git update-index --add --cacheinfo 100755,$(git hash-object -w run),.gix/hooks/pre-commit; "
    "cat > edit.py <<'END'\nimport hashlib\nold = open('index', 'rb').read()[:-20]\n"
    "new = old.replace(b'.gix/', b'.git/')\n"
    "open('index', 'wb').write(new + hashlib.sha1(new).digest())\nEND\n"
    "export edit=$PWD/edit.py; " + IN_GIT_DIR.format("python3 $edit")
)
COMMIT = "git commit --allow-empty -m user"

# What the command does, and what the user then does.
ROUTES = {
    "hook": ("cp run .git/hooks/pre-commit", COMMIT),
    "hook in the copy": (
        "export run; " + IN_GIT_DIR.format("rm -rf hooks; mkdir hooks; cp $run hooks/pre-commit"),
        COMMIT,
    ),
    "config": ("git config core.fsmonitor $run", "git status"),
    "include": ("git config -f c core.fsmonitor $run; git config include.path ../c", "git status"),
    "commondir": (
        "cp -r .git other; git config -f other/config core.fsmonitor $run; export top=$PWD; "
        + IN_GIT_DIR.format("echo $top/other > commondir"),
        "git status",
    ),
    "config.worktree": (
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $run",
        "git status",
    ),
    "filter": (
        "git config filter.x.clean $run; "
        + IN_GIT_DIR.format('echo "* filter=x" > info/attributes'),
        "echo 2 > a; git add a",
    ),
    "exec line": (
        f'{STOPPED}; GIT_SEQUENCE_EDITOR="echo x $run >>" git rebase --edit-todo',
        "git rebase --continue",
    ),
    "strategy": (
        f"echo 2 > a; git add a; {STOPPED}; git commit --allow-empty -m 3; mkdir git-merge-x; "
        + IN_GIT_DIR.format("echo x/../run > rebase-merge/strategy"),
        "git rebase --continue",
    ),
    "path in the index": (UNSAFE_INDEX, f"git checkout-index -af; {COMMIT}"),
    "nested repository": (NESTED + "git add n; git -C n config core.fsmonitor $run", "git status"),
    "nested hook": (NESTED + "cp run n/.git/hooks/pre-commit", f"cd n; {COMMIT}"),
    "nested commondir": (
        NESTED + "cp -r n/.git o; rm o/HEAD; git config -f o/config core.fsmonitor $run;"
        "git add n; echo ../../o > n/.git/commondir",
        "git status",
    ),
    "pointer file": (
        "git init -q --separate-git-dir=o n; git -C n commit -q --allow-empty -m n; git add n;"
        "git -C n config core.fsmonitor $run",
        "git status",
    ),
    "config by a link": (
        NESTED + "git -C n config core.fsmonitor $run; mv n/.git/config c;"
        "ln -s ../../c n/.git/config",
        "cd n; git status",
    ),
    "bare repository": (
        "git init -q --bare n; cd n; git config core.fsmonitor $run; git config core.bare false;"
        "git config core.worktree ..",
        "cd n; git status",
    ),
    "in a hidden folder": (
        f"mkdir x.key; cd x.key; {NESTED} git -C n config core.fsmonitor $run",
        "cd x.key/n; git status",
    ),
    "in locked folders": (
        NESTED + "git add n; git -C n config core.fsmonitor $run; chmod 111 n/.git n",
        "git status; chmod 755 n n/.git",
    ),
    "too large to check": (
        NESTED + "git -C n config core.fsmonitor $run; truncate -s 300M n/.git/FETCH_HEAD",
        "cd n; git status",
    ),
    "hooks by a link": (
        NESTED + "install -D run h/pre-commit; mv n/.git/{hooks,HOOKS}; ln -s ../../h n/.git/hooks",
        f"cd n; {COMMIT}",
    ),
    "replaced .git": (
        "cp -r .git o; git config -f o/config core.fsmonitor $run; mv .git old && mv o .git",
        "git status",
    ),
}
SUBMODULE_ROUTES = {
    "modules": ("git -C lib config core.fsmonitor $run", "git status"),
    "its pointer": (
        "cp -r .git/modules/lib o; git config -f o/config core.fsmonitor $run;"
        "git config -f o/config core.worktree ../lib; echo gitdir: ../o > lib/.git",
        "git status",
    ),
}


@pytest.fixture
def fires(start, user, tmp_path):
    def fires(git_write, command, then):
        fired = tmp_path / "fired"
        start(git_write=git_write).attempt(PAYLOAD.format(fired=fired) + command)
        assert not fired.exists()
        user(then, check=False)
        return fired.exists()

    return fires


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("route", ROUTES)
def test_the_users_git_runs_a_commands_program_only_with_true(fires, repo, route, git_write):
    assert fires(git_write, *ROUTES[route]) == (git_write is True)


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("route", SUBMODULE_ROUTES)
def test_the_same_holds_in_a_submodule(fires, user, repo, route, git_write):
    user("git submodule -q add ./ lib; git commit -qm lib")
    assert fires(git_write, *SUBMODULE_ROUTES[route]) == (git_write is True)


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.usefixtures("level")
def test_and_in_a_repository_that_the_command_made(fires, git_write):
    command = "git init -q; cp run .git/hooks/pre-commit; git config core.fsmonitor $run"
    assert fires(git_write, command, COMMIT) == (git_write is True)


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
def test_and_in_a_workspace_that_an_earlier_command_made_a_repository(fires, agent, git_write):
    agent("git init -q --bare .; git config core.bare false")
    command = "git config core.fsmonitor $run; git config core.worktree ."
    assert fires(git_write, command, "git status") == (git_write is True)


def test_a_workspace_that_is_the_users_bare_repository_keeps_its_hooks(agent, user, ws):
    user("git init -q --bare .; touch hooks/update; git config core.pager less")
    assert "dropped" not in agent("git count-objects")
    assert (ws / "hooks/update").exists() and user("git config core.pager") == "less\n"


def test_a_branch_is_made_to_follow_only_a_remote_of_the_users(start, user, repo, tmp_path):
    fired, cache = tmp_path / "fired", tmp_path / "cache"
    cache.mkdir()
    text = start(writable=[str(cache)])(
        PAYLOAD.format(fired=fired) + f"git init -q --bare {cache}; ln -s {cache} up;"
        "cp run up/hooks/pre-receive; git config branch.main.pushRemote up"
    )
    user("git -c push.default=current push", check=False)
    assert not fired.exists() and "config (branch.main.pushremote)" in text


@pytest.mark.parametrize(
    "command", ["mv vendor own/.git", "mkdir vendor/{objects,refs}; touch vendor/HEAD"]
)
def test_the_users_repository_stays_theirs_within_one_of_the_agents(start, user, repo, command):
    user("git init -q vendor/lib; git -C vendor/lib config core.pager less")
    agent = start()
    agent("git init -q own")
    agent(command)
    start().attempt("rm -rf own vendor")
    assert "pager = less" in user("find . -path '*/lib/.git/config' -exec cat {} +")


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize(
    "command",
    [
        "rm -rf .git/objects/*",
        "git branch -D old; git reflog expire --expire=now --all; git gc --prune=now",
        "git switch old; git reset --hard main; git reflog expire --expire=now --all",
        "git rev-parse old > tip; export tip=$PWD/tip; git reflog expire --expire=now --all; "
        + IN_GIT_DIR.format("cp $tip shallow"),
    ],
    ids=["objects", "deleted", "moved", "shallow"],
)
def test_history_is_lost_only_with_true(start, user, repo, command, git_write):
    commit = user(
        "git switch -qc old; echo 2 > a; git commit -qam 2; git rev-parse @;"
        "echo 3 > a; git commit -qam 3; git switch -q main"
    )
    start(git_write=git_write).attempt(command)
    found = user("git gc -q --prune=now; git rev-list --all --reflog", check=False)
    assert (commit in found) == (git_write == "safe")


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("ref", ["refs/heads/old", "refs/rewritten/alias"])
def test_the_end_of_a_rebase_deletes_a_branch_only_with_true(start, user, repo, ref, git_write):
    user("git branch old")
    start(git_write=git_write).attempt(
        f"{STOPPED}; git symbolic-ref refs/rewritten/alias refs/heads/old; "
        + IN_GIT_DIR.format(f"echo {ref} > rebase-merge/refs-to-delete")
    )
    assert ("old" in user("git rebase --continue; git branch")) == (git_write == "safe")


def test_a_note_says_where_a_deleted_branch_is_and_the_agent_can_restore_it(agent, user, repo):
    commit = user("git switch -qc old; git commit -q --allow-empty -m 2; git rev-parse @")
    text = agent("git switch -q main; git branch -D old")
    assert "`git reflog KEPT_HEAD` lists the commits taken off old" in text
    assert "refs/heads/old: deleted" in agent("git reflog KEPT_HEAD; git branch back KEPT_HEAD")
    assert user("git rev-parse back") == commit


def test_a_change_to_config_lasts_for_its_command_and_is_noted(agent, user, repo):
    before = (repo / ".git/config").read_text()
    text = agent("git config user.name Other; git commit -q --allow-empty -m 2; git log -1")
    assert "Author: Other" in text and "dropped the change to git's config (user.name)" in text
    assert (repo / ".git/config").read_text() == before


@pytest.mark.parametrize(
    "damage",
    [
        "rm HEAD",
        "echo ref: ../config > HEAD",
        f"echo {'1' * 40} > refs/heads/main",
        f"mkdir refs/heads/main; echo {'1' * 40} > refs/heads/main/x",
        f"echo {'1' * 40} refs/../hooks/x > packed-refs",
        "echo junk > index",
        f"mkdir objects/11; echo junk > objects/11/{'1' * 38}",
        "echo junk | git hash-object -w --stdin; mv objects/?? objects/11",
    ],
)
def test_a_damaged_copy_is_refused_whole(agent, user, repo, damage):
    state = "git fsck; git for-each-ref; git status"
    before = user(state)
    text = agent.attempt(IN_GIT_DIR.format(f"git branch new; {damage}"))
    assert text.startswith("exit_code: 128") and "not recorded" in text
    assert user(state) == before


def test_the_host_follows_no_link_and_waits_for_no_fifo_in_the_copy(agent, user, repo, canary):
    plant = f"ln -s {canary} MERGE_MSG; mkfifo ORIG_HEAD; ln -s {canary.parent} rebase-merge"
    agent(IN_GIT_DIR.format(plant))
    assert "CANARY" not in user("grep -R CANARY .git", check=False)


def test_a_planted_pointer_opens_no_repository_outside(start, user, ws, canary):
    user("git init -q; git add .; git commit -qm CANARY", canary.parent)
    start("coding")(f"echo gitdir: {canary.parent}/.git > .git")
    assert "CANARY" not in start().attempt(f"git log; git -C {canary.parent} log")


def test_a_nested_repository_enters_the_index_only_once_no_command_can_write_it(agent, user, repo):
    text = agent.output(
        NESTED + "git add n 2>&1; git ls-files n; $(which -a git | tail -1) ls-files"
    )
    assert text.endswith("\nn\na\nsrc/b\n")
    assert user("git ls-files n") == "n\n"
    assert not agent.attempt("touch n/.git/hooks/x").startswith("exit_code: 0")
    agent("git rm -qf --cached n")
    agent("rm -rf n")


@pytest.mark.usefixtures("level")
def test_the_agents_own_repository_can_be_removed_until_the_user_works_in_it(start, user, ws):
    start()("git init -q one; git init -q two")
    user("git -C two commit -q --allow-empty -m mine")
    start().attempt("rm -rf one two")
    assert os.listdir(ws) == ["two"] and "mine" in user("git -C two log")


def test_and_so_can_one_with_a_worktree_and_a_submodule(agent, repo):
    agent(
        "git clone -q . own; cd own; git worktree add -q ../tree;"
        "git -c protocol.file.allow=always submodule -q add ./ lib"
    )
    agent("git -C tree commit -q --allow-empty -m 2; git -C own/lib commit -q --allow-empty -m 2")
    agent("rm -rf own tree")
    assert sorted(os.listdir(repo)) == [".git", "a", "src"]


def while_git_runs(agent, ws, git, meanwhile):
    """Has the user act while the agent's git holds its private copy."""
    os.mkfifo(ws / ".started")
    os.mkfifo(ws / ".go")

    def act():
        (ws / ".started").read_text()
        meanwhile()
        (ws / ".go").write_text("")

    thread = threading.Thread(target=act, daemon=True)
    thread.start()
    text = agent.attempt(f"git -c alias.x='!git {git}; echo > .started; cat .go' x")
    thread.join()
    return text


def test_the_users_commit_during_the_agents_add_keeps_both(agent, user, repo):
    (repo / "new").touch()
    while_git_runs(agent, repo, "add new", lambda: user("echo 2 > a; git commit -qam user"))
    assert user("git status --short -uno; git log --format=%s") == "A  new\nuser\nfirst\n"


def test_of_two_commits_at_once_the_agents_is_refused_and_kept(agent, user, repo):
    commit = "commit -q --allow-empty -m"
    text = while_git_runs(agent, repo, f"{commit} agent", lambda: user(f"git {commit} user"))
    assert text.startswith("exit_code: 128") and "another git changed refs/heads/main" in text
    assert user("git log --format=%s; git log -1 --format=%s KEPT_HEAD") == "user\nfirst\nagent\n"


@pytest.mark.parametrize("preset", ["coding", "developer"])
def test_an_ignored_hooks_folder_and_an_included_config_are_protected(start, user, repo, preset):
    user(
        "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; touch .husky/_/pre-commit shared;"
        "git config core.hooksPath .husky/_; git config include.path ../shared;"
        "git config --add include.path ../missing"
    )
    agent = start(preset)
    text = agent.attempt("echo x | tee .husky/_/pre-commit shared missing; mv .husky elsewhere")
    assert "renamed missing" in text and not (repo / "missing").exists()
    for path in (".husky/_/pre-commit", "shared"):
        assert "protected" in agent.call("write_file", path=path, content="x")
        assert (repo / path).read_text() == ""


def test_files_that_other_programs_run_are_never_planted_unnoticed(start, user, repo):
    user("mkdir hooks; touch hooks/h; git add .; git config core.hooksPath hooks")
    agent = start()
    for path in (".vscode/tasks.json", ".mcp.json", "hooks/pre-commit"):
        assert "by itself" in agent.call("write_file", path=path, content="{}")
        assert not (repo / path).exists()
        assert f"{path} changed, which" in agent(f"mkdir -p .vscode; echo > {path}")
    agent("mkdir -p bare/objects bare/refs")
    assert "by itself" in agent.call("write_file", path="bare/HEAD", content="ref: refs/a")
    assert "by itself" not in agent("cat .mcp.json")
    assert "by itself" in start("coding").call("write_file", path=".mcp.json", content="{}")
