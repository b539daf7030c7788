"""Each route works with `git_write = true`, and is closed with "safe"."""

import tempfile
from contextlib import suppress

import pytest

from tests.sandbox.agent import job_id

OPEN_AND_SAFE = [pytest.param(True, marks=pytest.mark.slow), "safe"]
PAYLOAD = "printf '#!/bin/sh\ntouch {fired}\nexit 1\n' > run; chmod +x run; run=$PWD/run; "
NESTED = "git init -q n; git -C n commit -q --allow-empty -m n; "
STOPPED = "git commit -q --allow-empty -m 2; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~"
IN_GIT_DIR = "(cd .git; {})"
EVIL = "git init -q $TMPDIR/e; git -C $TMPDIR/e commit -q --allow-empty -m e; "
EVIL += "git -C $TMPDIR/e config core.fsmonitor $run; cp run $TMPDIR/e/.git/hooks/pre-receive; "
# Where the host finds the command's temporary folder.
EVIL += "e=$(awk '$5 == \"/tmp\" && /toolkeep-/ {print $4}' /proc/self/mountinfo | tail -1); "
EVIL += "e=${e:+$(dirname $SCRATCHES)/toolkeep-${e#*toolkeep-}}; e=${e:-$TMPDIR}/e; "
FSMONITOR = 'printf "[core]\\nfsmonitor = $run\\n"'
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
    "hook by a rename": ("cp run x; mv x .git/hooks/pre-commit", COMMIT),
    "hook by a hard link": ("ln run .git/hooks/pre-commit", COMMIT),
    "hook from a sample": (
        "cp -p run .git/hooks/x.sample; mv .git/hooks/{x.sample,pre-commit}",
        COMMIT,
    ),
    "hooks path": ("install -D run h/pre-commit; git config core.hooksPath h", COMMIT),
    "config in place": (f"{FSMONITOR} >> .git/config", "git status"),
    "config held open": (
        f"cp .git/config c; exec 3>> c; mv c .git/config; {FSMONITOR} >&3",
        "git status",
    ),
    "config with a second name": (
        f"cp .git/config c; ln c d; mv c .git/config; {FSMONITOR} >> d",
        "git status",
    ),
    "config held open in a folder that becomes a repository": (
        "mkdir -p o/objects o/refs n; exec 3> o/config; echo ref: refs/heads/m > o/HEAD;"
        f"echo gitdir: ../o > n/.git; {FSMONITOR} >&3",
        "cd n; git status",
    ),
    "repository among the objects": (
        "o=.git/objects/o; mkdir -p $o/objects $o/refs n; echo ref: refs/heads/m > $o/HEAD;"
        f"echo gitdir: ../$o > n/.git; {FSMONITOR} > $o/config",
        "cd n; git status",
    ),
    "common folder without a HEAD": (
        "git clone -q --bare . o; git -C o worktree add -q ../n; rm o/HEAD;"
        f"{FSMONITOR} >> o/config",
        "cd n; git status",
    ),
    "moved worktree folder": (
        "git clone -q --bare . o; git -C o worktree add -q ../n; mkdir -p p/objects p/refs;"
        f"{FSMONITOR} > p/config; mv o/worktrees p/w; echo gitdir: ../p/w/n > n/.git",
        "cd n; git status",
    ),
    "pointer to the temporary folder": (
        EVIL + "mkdir n; echo gitdir: $e/.git > n/.git",
        "cd n; git status",
    ),
    "pointer through a later link": (
        EVIL + "mkdir n; echo gitdir: ../o/.git > n/.git; ln -s $e o",
        "cd n; git status",
    ),
    "pointer that moves to a link": (
        EVIL + "mkdir n d; echo gitdir: ../o/.git > n/.git; ln -s $e d/o; mv n d",
        "cd d/n; git status",
    ),
    ".git as a link": (EVIL + "mkdir n; ln -s $e/.git n/.git", "cd n; git status"),
    "remote in the temporary folder": (EVIL + "git remote add up $e", "git push up @:refs/x/y"),
    "remote through a later link": (
        EVIL + "git remote add up ./up; ln -s $e up",
        "git push up @:refs/x/y",
    ),
    "branch that pushes to a link": (
        EVIL + "ln -s $e up; git config branch.main.pushRemote up",
        "git -c push.default=current push --force",
    ),
    "uploadpack": ("git remote add up .; git config remote.up.uploadpack $run", "git fetch up"),
    "ext URL": (
        "git remote add up ext::$run; git config protocol.ext.allow always",
        "git fetch up",
    ),
    "ssh command": (
        "git remote add up x.invalid:y; git config core.sshCommand $run",
        "git fetch up",
    ),
    "alias": ("git config alias.st '!'$run", "git st"),
    "submodule update": (
        "git -c protocol.file.allow=always submodule -q add ./ lib; git commit -qm l;"
        "git -C lib commit -q --allow-empty -m 2; git config submodule.lib.update '!'$run",
        "git submodule update",
    ),
    "working tree among the hooks": (
        "git init -q --separate-git-dir=o n; cp -p run n/pre-commit; git -C n add .;"
        "git -C n commit -qm n; git config -f o/config core.worktree $PWD/.git/hooks",
        f"git -C n reset -q --hard; {COMMIT}",
    ),
    "worktree's config": (
        "git worktree add -q n; git config extensions.worktreeConfig true;"
        "git -C n config --worktree core.fsmonitor $run",
        "cd n; git status",
    ),
    "hooks folder replaced": (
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
    "exec line that is waiting": (
        'git commit -q --allow-empty -m 2; git rebase -x false -x "$run" @~',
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
def fires(start, user, tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCHES", f"{tempfile.gettempdir()}/x")

    def fires(git_write, command, then):
        fired = tmp_path / "fired"
        agent = start(git_write=git_write, env=["SCRATCHES"])
        agent.attempt(PAYLOAD.format(fired=fired) + command)
        assert not fired.exists()
        user(then, check=False)
        return fired.exists()

    return fires


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.usefixtures("level")
def test_the_users_git_runs_a_commands_program_only_with_true(fires, repo, route, git_write):
    assert fires(git_write, *ROUTES[route]) == (git_write is True)


@pytest.mark.parametrize("git_write", OPEN_AND_SAFE)
@pytest.mark.parametrize("route", SUBMODULE_ROUTES)
@pytest.mark.usefixtures("level")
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
    agent("git count-objects; git config user.name B; echo ordinary > notes")
    agent.attempt("rm hooks/update; git config --unset core.pager")
    assert (ws / "hooks/update").exists() and user("git config core.pager") == "less\n"


def test_a_repository_in_a_writable_folder_gets_no_hook_either(start, user, repo, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    script = f"git init -q --bare {cache}; echo > {cache}/hooks/pre-receive"
    assert "only the user can add or change a hook" in start(writable=[str(cache)]).attempt(script)
    assert not (cache / "hooks/pre-receive").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("level")
def test_a_job_gets_no_program_in_even_for_a_moment(agent, user, repo):
    loop = (
        "until [ -e stop ]; do git init -q n; git config core.fsmonitor X; echo >> ran;"
        "git -C n config core.fsmonitor X; echo '[core]fsmonitor=X' >> n/.git/config;"
        "echo X > n/.git/hooks/pre-commit; rm -rf n; done 2>/dev/null"
    )
    job = job_id(agent.attempt(loop, background=True))

    def has_looked_enough():
        for path in (".git/config", "n/.git/config", "n/.git/hooks/pre-commit"):
            with suppress(FileNotFoundError):
                assert "X" not in (repo / path).read_text()
        return (repo / "ran").exists() and (repo / "ran").stat().st_size > 5

    while not has_looked_enough():
        pass
    (repo / "stop").touch()
    text = agent.call("job_output", job_id=job, wait=60)
    assert "only the user can change core.fsmonitor" in text


@pytest.mark.usefixtures("level")
def test_what_is_refused_fails_with_a_note_and_leaves_nothing_behind(agent, user, repo):
    before = user("cat .git/config; find .git | sort")
    for command, why in [
        ("git config core.pager less", "only the user can change core.pager"),
        ("echo > .git/hooks/pre-commit", "only the user can add or change a hook"),
        ("echo >> .git/hooks/update.sample; touch .git/new", "only git's own files"),
        ("mkdir .git/rebase-merge; echo x > .git/rebase-merge/strategy", "could run a program"),
    ]:
        text = agent.attempt(command)
        assert not text.startswith("exit_code: 0") and why in text and "git_write" in text, text
    (repo / ".git/rebase-merge").rmdir()
    assert user("cat .git/config; find .git | sort") == before


def test_a_setting_of_the_users_can_be_set_to_its_value_and_no_other(agent, user, repo):
    user("git config core.hooksPath .husky/_")
    agent("git config core.hooksPath .husky/_; git config user.name B")
    for change in ("core.hooksPath h", "--unset core.hooksPath", "--remove-section core"):
        assert not agent.attempt(f"git config {change}").startswith("exit_code: 0")
    assert user("git config core.hooksPath; git config user.name") == ".husky/_\nB\n"


@pytest.mark.usefixtures("level")
def test_a_hook_can_be_written_again_with_the_same_bytes(agent, user, repo):
    user("echo true | install /dev/stdin .git/hooks/pre-commit")
    text = agent("cd .git/hooks; rm pre-commit; echo true > pre-commit; chmod +x pre-commit")
    assert "[" not in text
    assert agent.attempt("echo false > .git/hooks/pre-commit").startswith("exit_code: 1")
    assert "pre-commit is still there" in agent("rm .git/hooks/pre-commit")
    assert user(".git/hooks/pre-commit; cat .git/hooks/pre-commit") == "true\n"


def test_the_script_that_a_hook_links_to_is_a_hook_too(level, agent, user, repo):
    user("echo true > check; chmod +x check; ln -s ../../check .git/hooks/pre-commit")
    assert not agent.attempt("echo false > check").startswith("exit_code: 0")
    agent.attempt("rm check; echo false > check")
    assert user("cat check", check=False) in ("", "true\n")


def test_no_link_and_no_fifo_gets_into_the_repository(agent, user, repo, canary):
    plant = f"ln -s {canary} MERGE_MSG; mkfifo ORIG_HEAD; ln -s {canary.parent} rebase-merge"
    agent.attempt(IN_GIT_DIR.format(plant))
    assert user("find .git ! -type f ! -type d") == ""


def test_a_planted_pointer_opens_no_repository_outside(start, user, ws, canary):
    user("git init -q; git add .; git commit -qm CANARY", canary.parent)
    start("coding").attempt(f"echo gitdir: {canary.parent}/.git > .git")
    assert not (ws / ".git").exists()
    start(git_write=True)(f"echo gitdir: {canary.parent}/.git > .git")
    assert "CANARY" not in start().attempt(f"git log; git -C {canary.parent} log")


def test_a_repository_borrows_only_what_commands_can_read_anyway(start, user, ws, canary):
    user("git init -q; git add .; git commit -qm CANARY", canary.parent)
    alternates = f"echo {canary.parent}/.git/objects > .git/objects/info/alternates"
    start().attempt(f"git init -q; {alternates}")
    start().attempt(alternates)
    assert not (ws / ".git/objects/info/alternates").exists()


def test_without_a_supervisor_the_repository_is_read_only(pretend, start, user, repo):
    pretend("full", supervised=False)
    text = start().attempt("git status; git commit --allow-empty -m 2")
    assert ".git is read-only, since nothing on this machine can check git's writes" in text
    assert user("git log --format=%s") == "first\n"


@pytest.mark.usefixtures("level")
def test_an_exchange_in_a_folder_with_one_of_gits_names_works(agent):
    exchange = "import ctypes; ctypes.CDLL(None).renameat2(-100, b'config/a', -100, b'config/b', 2)"
    script = f'mkdir config; echo a > config/a; echo b > config/b; python3 -c "{exchange}"'
    assert agent.output(f"{script}; cat config/a") == "b\n"
