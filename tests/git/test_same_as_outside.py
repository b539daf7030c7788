"""Under `git_write = "safe"`, git ends where it would outside the sandbox."""

import functools
import http.server
import shutil
import sys
import threading

import pytest

BASE = "git init -q; mkdir src; echo 1 | tee a src/b; git add .; git commit -qm first"
DIVERGE = (
    "git switch -qc topic; echo t > a; git commit -qam t; git switch -q -; echo m > a;"
    "git commit -qam m"
)
# Each is a list of calls.
SCRIPTS = {
    "commit": [
        "echo 2 > a; git mv src lib; ln -s a l; git add -A; git commit -qm second",
        "cd lib; chmod +x b; git commit -qa --amend -m amended; git -C .. rm -q a",
        "git init -q; git restore --staged a; git checkout -- a; git reset -q --soft HEAD@{1}",
    ],
    "branches and tags": [
        "git branch a/b; git branch old; git tag v1; git tag -am two v2",
        "git branch -m a/b a; git branch -m old old/er; git branch -qd a; git tag -d v1",
        "git -c gc.reflogExpire=never gc -q",
        "git switch -qc next --track main; git notes add -m n; git checkout -q --detach",
    ],
    "stash": [
        "echo 2 > a; git stash -q; echo 3 > a; touch new; git stash -qu; echo 4 > a; git stash -q",
        "git stash drop -q stash@{2}; git stash pop -q; git stash list",
    ],
    "config and remotes": [
        "git config user.name B; git remote add up .; git fetch -q up; git branch -qu up/main",
        "git remote rename up origin; git remote set-head origin main",
        "git commit -q --allow-empty -m b",
        "git push -qu origin main:next; git pull -q; git remote remove origin",
    ],
    "worktrees": [
        "git worktree add -q tree; cd tree; echo 2 > a; git commit -qam tree",
        "git worktree move tree moved; git worktree lock moved; git worktree unlock moved",
        "git worktree add -q --detach two; git worktree remove moved",
        "rm -r two; git worktree prune",
    ],
    "submodules": [
        "git submodule -q add ./ lib; git commit -qm lib; git submodule -q deinit lib",
        "git submodule -q update --init; mkdir d; git mv lib d; git commit -qm moved",
        "git -C d/lib commit -q --allow-empty -m inner; git commit -qam outer; git rm -q d/lib",
    ],
    "sparse": [
        "mkdir d; touch d/c; git add d; git commit -qm d; git sparse-checkout set --sparse-index d",
        "git sparse-checkout add src; git sparse-checkout disable",
    ],
    "patches": [
        "echo 2 > a; git commit -qam 2; git format-patch -q -1; git reset -q --hard @~",
        "git am -q 0*.patch; git revert --no-edit @; git config rerere.enabled true",
    ],
    "a hook that changes folder": [
        "echo 'cd src && git add -u' | install -D /dev/stdin $TMPDIR/hooks/pre-commit",
        "echo 2 | tee a src/b; git add a; git -c core.hooksPath=$TMPDIR/hooks commit -qm 2",
    ],
    "a rebase that runs tests": [
        "for n in 2 3; do echo $n > a; git commit -qam $n; done",
        "! git rebase -q -x 'cat a; grep -q 3 a' -x 'cd $(mktemp -d); git init -q; "
        "git commit -q --allow-empty -m fixture; git log --format=%s' @~2",
        "git rebase --continue",
    ],
    "a stale lock": ["echo 2 > a; touch .git/refs/stash.lock; ! git stash", "rm .git/refs/*.lock"],
    "merge": [DIVERGE, "! git merge topic", "echo both > a; git add a; git merge --continue"],
    "rebase": [DIVERGE, "! git rebase topic", "echo both > a; git add a; git rebase --continue"],
    "unfinished": [DIVERGE, "! git cherry-pick topic main", "git status --short"],
    "bisect": [
        "for n in 2 3 4; do echo $n > a; git commit -qam $n; done; git bisect start @ @~3",
        "git bisect run grep -q '[12]' a",
    ],
}
STATE = """git for-each-ref; git rev-parse --symbolic-full-name HEAD; git ls-files -st
git reflog | grep -v clone:; git stash list; git status; git fsck --strict --no-dangling 2>&1
git config --local --list | sed 's,/ws\\b\\|/twin\\b,,'
find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} ';' | sort"""


@pytest.fixture
def twin(tmp_path):
    (tmp_path / "twin").mkdir()
    return tmp_path / "twin"


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_ends_in_the_same_refs_index_and_files(level, agent, user, ws, twin, script):
    for folder in (ws, twin):
        user(BASE, folder)
    for call in SCRIPTS[script]:
        assert agent.output(call) == user(f"export TMPDIR={twin.parent}; {call}", twin)
        if script != "a rebase that runs tests" or call == SCRIPTS[script][-1]:
            assert user(STATE) == user(STATE, twin)
        user("git pack-refs --all"), user("git pack-refs --all", twin)


@pytest.mark.parametrize(
    ("layout", "inside"),
    [
        ("git worktree add -q tree", "tree"),
        ("true", "src"),
        ("git submodule -q add ./ lib; git commit -qm lib", "lib"),
        ("git update-index --split-index", "."),
        ("git init -q --separate-git-dir=$PWD.git", "."),
        ("git clone -q --shared . copy", "copy"),
        ("git init -q --shared=group", "."),
    ],
    ids=["worktree", "subfolder", "submodule", "split index", "separate", "borrowed", "shared"],
)
@pytest.mark.usefixtures("level")
@pytest.mark.slow
def test_other_layouts_work(start, user, ws, twin, layout, inside):
    for folder in (ws, twin):
        user(f"{BASE}; echo '*.log' > .gitignore; git add .; git commit -qm i; {layout}", folder)
    agent = start(root=ws / inside, readable=[str(ws)] if inside == "src" else [])
    for call in (
        "git status --short; git switch -qc topic; touch new x.log; git status --short",
        "git add -A; git commit -qm new; echo 2 > new; git stash -q; git stash pop -q",
        "git commit -qam more; git switch -q -; git merge -q topic; git log --stat --format=%H",
    ):
        assert agent.output(call) == user(call, twin / inside)
    modes = "cd $(git rev-parse --git-dir); stat -c %a index HEAD; find . -name topic -printf %m"
    assert user(f"{STATE}; {modes}", ws / inside) == user(f"{STATE}; {modes}", twin / inside)


def test_a_subfolder_that_sees_only_the_metadata_commits_no_deletion(level, start, user, repo):
    start(root=repo / "src", readable=[str(repo / ".git")]).attempt("git commit -am gone")
    assert user("git log --format=%s") == "first\n"


@pytest.mark.usefixtures("level")
def test_a_partial_clone_fetches_what_it_lacks(start, user, remote):
    user("git config uploadpack.allowFilter true", remote)
    user(f"git clone -q --filter=blob:none file://{remote} .")
    assert start(readable=[remote]).output("git switch -qd @~; cat a") == "1\n"
    user("git fsck")


@pytest.mark.usefixtures("level")
def test_a_reftable_works_and_keeps_what_is_taken_off(agent, user, ws):
    if not user("git init -q --ref-format=reftable && echo made", check=False):
        pytest.skip("needs git 2.45")
    user("git commit -q --allow-empty -m first")
    commit = agent.output("git switch -qc old; git commit -q --allow-empty -m 2; git rev-parse @")
    agent("git switch -q main; git branch -D old; git reflog expire --expire=now --all")
    agent("git worktree add -q tree; git -C tree commit -q --allow-empty -m 3; git pack-refs --all")
    agent.attempt("rm -rf .git/reftable")
    assert commit in user("git fsck; git gc -q --prune=now; git rev-list --reflog")


@pytest.mark.usefixtures("level")
def test_a_subfolder_opens_no_other_file_of_the_working_tree(start, repo):
    (repo / "notes").write_text("CANARY")
    text = start(root=repo / "src").attempt("cat ../notes; git add -f ../notes; git show :notes")
    assert "CANARY" not in text


def test_a_folder_that_the_repository_above_does_not_track_gets_no_part_of_it(start, repo):
    (repo / "other").mkdir()
    assert "first" not in start(root=repo / "other").attempt("git log")


def test_a_submodule_in_the_workspace_takes_commits(agent, user, repo):
    user("git submodule -q add ./ lib; git commit -qm lib")
    agent("echo 2 > lib/a; git -C lib commit -qam inner; git commit -qam outer")
    assert user("git status --short; git -C lib log -1 --format=%s; git submodule").count("\n") == 2


def test_a_sha256_repository_takes_commits(agent, user):
    user("git init -q --object-format=sha256")
    agent("touch a; git add a; git commit -qm one; git commit -q --amend -m two")
    assert user("git fsck --no-dangling; git log --format=%s") == "two\n"


@pytest.mark.usefixtures("level")
def test_init_and_commit_in_one_call_then_in_the_next(agent, user):
    assert "[" not in agent(BASE).partition("stderr:")[2].replace("[changed", "")
    agent("echo 2 > a; git commit -qam second")
    assert user("git log --format=%s") == "second\nfirst\n"


def test_other_repositories_are_used_as_they_are(agent, user, repo):
    script = f"cd $(mktemp -d); {BASE}; git config alias.x '!echo mine'; git x; git branch"
    assert agent.output(script).endswith("mine\n* main\n")
    assert user("git log --format=%s") == "first\n"


def test_a_program_that_reads_git_s_files_sees_the_commit_at_once(agent, repo):
    lines = agent.output(
        "git commit -q --allow-empty -m second; cat .git/refs/heads/main; git rev-parse @ @~"
    ).split()
    assert lines[0] == lines[1] != lines[2]


def test_the_users_hooks_run_inside(agent, user, repo):
    user("printf '#!/bin/sh\necho no; false' | install /dev/stdin .git/hooks/pre-commit")
    assert agent.attempt("git commit --allow-empty -m second").startswith("exit_code: 1\n")


@pytest.fixture
def remote(tmp_path, user):
    folder = tmp_path / "remote"
    folder.mkdir()
    user(f"{BASE}; echo 2 > a; git commit -qam second", folder)
    return folder


def test_fetch_deepens_a_shallow_clone_and_pull_follows(start, user, remote):
    user(f"git clone -q --depth 1 file://{remote} .")
    user("for n in $(seq 120); do echo $n > f$n; done; git add .; git commit -qm third", remote)
    start(readable=[remote])("git pull -q; git fetch -q --unshallow")
    assert user("git fsck; git log --format=%s origin/main") == "third\nsecond\nfirst\n"


@pytest.mark.slow
def test_submodules_are_added_cloned_fetched_and_updated(start, user, remote, tmp_path):
    outer = tmp_path / "outer"
    user(f"git init -q {outer}; cd {outer}; git submodule -q add {remote} lib; git commit -qm lib")
    user(f"git clone -q {outer} .")
    agent = start(readable=[remote, outer])
    agent("git config --global protocol.file.allow always")
    assert agent.output("git submodule -q update --init --recursive; cat lib/a") == "2\n"
    user("git submodule -q absorbgitdirs")
    user("echo 3 > a; git commit -qam third", remote)
    user("git -C lib pull -q; git commit -qam newer", outer)
    assert agent.output("git pull -q; git submodule -q update; cat lib/a") == "3\n"
    agent(f"git submodule -q add {remote} two; git commit -qm two")
    assert user("git status --short; git submodule | cut -c1") == " \n \n"


@pytest.mark.slow
@pytest.mark.usefixtures("level")
def test_clone_and_fetch_from_a_listed_host(start, user, remote, repo):
    user("git update-server-info", remote)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=remote)
    with http.server.ThreadingHTTPServer(("127.0.0.2", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.2:{server.server_port}/.git"
        agent = start(allow_hosts=["127.0.0.2"], allow_private=["127.0.0.2"])
        text = agent.attempt(f"git clone -q {url} copy && git fetch -q {url} main:theirs")
        server.shutdown()
    assert "refused" not in text
    assert user("git log -1 --format=%s theirs; git -C copy log -1 --format=%s") == "second\n" * 2


@pytest.fixture
def lfs(user, repo):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    user("git lfs install; git lfs track '*.bin'; echo one > x.bin; git add .; git commit -qm lfs")


@pytest.mark.parametrize("preset", ["coding", "developer"])
def test_a_touched_lfs_file_is_unchanged(start, lfs, preset):
    assert start(preset).output("touch -d 2001-01-01 x.bin; git status --short") == ""


@pytest.mark.usefixtures("level")
@pytest.mark.slow
def test_lfs_files_are_committed_and_checked_out(agent, user, lfs):
    script = "git switch -qc topic; echo two > x.bin; git commit -qam two; git switch -q -"
    assert "refused" not in agent(script)
    assert user("cat x.bin; git switch -q topic; cat x.bin; git lfs fsck >&2") == "one\ntwo\n"


@pytest.mark.parametrize("preset", ["coding", "developer"])
def test_the_users_own_settings_hold_and_their_credentials_stay_out(
    start, user, repo, home, preset
):
    user(
        "mkdir -p ~/.config/git; echo mine.txt | tee ~/.config/git/ignore mine.txt; touch junk;"
        "git config --global alias.last 'log -1 --format=%s';"
        "git config --global http.extraHeader CANARY; git config --global alias.x '!echo CANARY';"
        "git config --global url.https://CANARY@example.com/.insteadOf https://example.com/;"
        "git config --global includeIf.gitdir:ws/.path work;"
        "git config --file ~/work user.email work@example.com"
    )
    agent = start(preset)
    assert agent.output("git clean -fd; git last; git config user.email") == (
        "Removing junk\nfirst\nwork@example.com\n"
    )
    assert "CANARY" not in agent("git config --list; grep -r . ~ $(dirname $GIT_CONFIG_SYSTEM)")


@pytest.mark.usefixtures("level")
def test_a_global_hook_a_global_filter_and_the_hosts_identity_hold(
    agent, user, repo, home, monkeypatch
):
    user(
        "echo 'grep -qv WIP $1' | install -D /dev/stdin ~/hooks/commit-msg;"
        "printf '#!/bin/sh\ntr a-z A-Z' | install -D /dev/stdin ~/tools/upper; echo CANARY > ~/key;"
        "git config --global core.hooksPath '~/hooks'; echo 'x filter=up' > .gitattributes;"
        "git config --global filter.up.clean '~/tools/upper ~/key'"
    )
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "host@example.com")
    assert agent.attempt("echo x > x; git add x; git commit -qm WIP").startswith("exit_code: 1")
    assert agent.output("git commit -qm x; git log -1 --format=%ae; git show @:x") == (
        "host@example.com\nX\n"
    )
    assert "CANARY" not in agent.attempt(f"cat {home}/key")


def test_a_condition_is_judged_for_each_repository(agent, user, repo):
    user(
        "git config --global includeIf.gitdir:**/client/.path client;"
        "git config --file ~/client user.email me@client.example"
    )
    script = "git init -q client; git -C client config user.email; git config --global user.email"
    assert agent.output(script) == "me@client.example\ntest@example.com\n"


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_signing_fails_and_says_what_to_set(agent, user, repo, scope):
    user(f"git config {scope} commit.gpgsign true")
    text = agent.attempt("git commit --allow-empty -m second")
    assert not text.startswith("exit_code: 0") and "-c commit.gpgsign=false" in text
    assert user("git log --format=%s") == "first\n"


def test_a_script_that_rebases_skips_no_step_in_silence(full, agent, user, repo):
    (repo / "go.sh").write_text("git commit -q --allow-empty -m 2; git rebase -x false @~")
    assert not agent.attempt("sh go.sh").startswith("exit_code: 0")


@pytest.mark.usefixtures("level")
def test_another_implementation_of_git_works(agent, user, repo):
    pytest.importorskip("dulwich")
    script = "from dulwich.porcelain import *; add(paths=['a']); commit(message='2')"
    script += "; tag_create('.', 'v')"
    assert "refused" not in agent(f'echo 2 > a; env -i HOME=$HOME {sys.executable} -c "{script}"')
    assert user("git fsck; git status --short; git log --format=%s v") == "2\nfirst\n"


@pytest.mark.parametrize("layout", ["git worktree add -q tree", "mv src tree"])
def test_an_older_preset_names_the_setting_that_reaches_the_repository(start, user, repo, layout):
    user(layout)
    text = start("coding", root=repo / "tree").attempt("git status")
    folder = text.partition('readable = ["')[2].partition('"')[0]
    start("coding", root=repo / "tree", readable=[folder])("git status")
