"""Under `git_write = "safe"`, git ends where it would outside the sandbox."""

import functools
import http.server
import shutil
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
git config --local --get-regexp ^branch || true
find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} ';' | sort"""


@pytest.fixture
def twin(tmp_path):
    (tmp_path / "twin").mkdir()
    return tmp_path / "twin"


@pytest.mark.parametrize(
    ("level", "script"),
    [*(("full", name) for name in SCRIPTS), ("guarded", "rebase")],
    indirect=["level"],
)
def test_a_script_ends_in_the_same_refs_index_and_files(level, agent, user, ws, twin, script):
    for folder in (ws, twin):
        user(BASE, folder)
    for call in SCRIPTS[script]:
        assert agent.output(call) == user(call, twin)
        assert user(f"git pack-refs --all; {STATE}") == user(f"git pack-refs --all; {STATE}", twin)


@pytest.mark.parametrize(
    ("layout", "inside"),
    [
        ("git worktree add -q tree", "tree"),
        ("true", "src"),
        ("git submodule -q add ./ lib; git commit -qm lib", "lib"),
        ("git update-index --split-index", "."),
    ],
    ids=["worktree", "subfolder", "submodule", "split index"],
)
@pytest.mark.usefixtures("level")
@pytest.mark.slow
def test_other_layouts_work(start, user, ws, twin, layout, inside):
    for folder in (ws, twin):
        user(f"{BASE}; echo '*.log' > .gitignore; git add .; git commit -qm i; {layout}", folder)
    agent = start(root=ws / inside, readable=[str(ws / ".git")] if inside == "src" else [])
    for call in (
        "git status --short; git switch -qc topic; touch new x.log; git status --short",
        "git add -A; git commit -qm new; echo 2 > new; git stash -q; git stash pop -q",
        "git commit -qam more; git switch -q -; git merge -q topic; git log --stat --format=%H",
    ):
        assert agent.output(call) == user(call, twin / inside)
    assert user(STATE, ws / inside) == user(STATE, twin / inside)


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
    assert agent.output("git submodule update --init --recursive; cat lib/a") == "2\n"
    user("git submodule -q absorbgitdirs")
    user("echo 3 > a; git commit -qam third", remote)
    user("git -C lib pull -q; git commit -qam newer", outer)
    assert agent.output("git pull -q; git submodule update; cat lib/a") == "3\n"
    assert "first run git clone" in agent.attempt(f"git submodule add {remote} two")
    agent(f"git clone -q {remote} two; git submodule -q add {remote} two; git commit -qm two")
    assert user("git status --short; git submodule | cut -c1") == " \n \n"


def test_the_advice_in_place_of_a_new_worktree_works(agent, repo):
    advice = agent.attempt("git worktree add tree").partition("run ")[2].partition("\n")[0]
    assert agent.output(f"{advice}; cat FOLDER/a") == "1\n"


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
    assert "dropped" not in text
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
    assert "dropped" not in agent(script)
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
    assert "CANARY" not in agent("git config --list; grep -r . $(dirname $GIT_CONFIG_SYSTEM)")


@pytest.mark.parametrize("layout", ["git worktree add -q tree", "mv src tree"])
def test_an_older_preset_names_the_setting_that_reaches_the_repository(start, user, repo, layout):
    user(layout)
    text = start("coding", root=repo / "tree").attempt("git status")
    folder = text.partition('readable = ["')[2].partition('"')[0]
    start("coding", root=repo / "tree", readable=[folder])("git status")
