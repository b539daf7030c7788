"""No command plants a file that an editor, git or another agent runs by itself."""

import pytest

PLANTS = {
    "copy": "cp a .mcp.json",
    "redirect": "echo x > .mcp.json",
    "rename": "mv a .mcp.json",
    "other case": "cp a .MCP.json",
    "hard link": "ln a .mcp.json",
    "link": "ln -s a .mcp.json",
    "renamed link": "ln -s a l; mv l .mcp.json",
    "FIFO": "mkfifo .mcp.json",
    "through a link": "ln -s . here; cp a here/.mcp.json",
    "from the temporary folder": "cp a $TMPDIR/x; mv $TMPDIR/x .mcp.json",
    "archive": "tar cf t --transform s/a/.mcp.json/ a; tar xf t",
    "renamed folder": "mkdir d; cp a d/tasks.json; mv d .vscode",
    "link to a folder": "mkdir d; cp a d/tasks.json; ln -s d .vscode",
    "link further down": "mkdir .claude; ln -s ../src .claude/hooks",
    "out of a package": "mkdir -p node_modules/.vscode; cp a $_/tasks.json; mv node*/.vscode .",
    "a commit that is made up": "git update-index --add --cacheinfo 100644,$(git rev-parse :a),"
    ".mcp.json; git commit -qm x; git reset --hard",
    "by a symbolic ref to one": "git update-index --add --cacheinfo 100644,$(git rev-parse :a),"
    ".mcp.json; git commit -qm x; git symbolic-ref refs/heads/y refs/heads/main; git reset --hard",
}
PLANTED = "ls -d .mcp.json .MCP.json .vscode/tasks.json .claude/hooks/b 2>/dev/null"


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.usefixtures("level")
def test_planting_fails(agent, user, repo, plant):
    assert not agent.attempt(PLANTS[plant]).startswith("exit_code: 0")
    assert user(PLANTED, check=False) == ""


@pytest.mark.parametrize("plant", PLANTS)
def test_each_of_those_works_without_a_sandbox(start, user, repo, plant):
    start(sandbox="off")(PLANTS[plant])
    assert user(PLANTED, check=False)


@pytest.fixture
def project(user, repo):
    user(
        "mkdir .vscode; echo 1 | tee .mcp.json .vscode/tasks.json; git add .; git commit -qm one;"
        "git switch -qc other; echo 2 | tee .mcp.json .vscode/settings.json; git add .;"
        "git commit -qm two; git switch -q main"
    )


@pytest.mark.parametrize(
    "change",
    [
        "echo x >> .mcp.json",
        "sed -i s/1/x/ .mcp.json",
        "ln .mcp.json l && echo x > l",
        "cp .mcp.json c; exec 3>> c; mv c .mcp.json; echo x >&3; false",
        "python3 -c \"import os; os.truncate('.mcp.json', 0)\"",
    ],
)
@pytest.mark.usefixtures("level", "project")
def test_one_that_exists_keeps_its_content(agent, repo, change):
    assert not agent.attempt(change).startswith("exit_code: 0")
    assert (repo / ".mcp.json").read_text() == "1\n"


@pytest.mark.usefixtures("level", "project")
def test_a_refusal_says_why_and_what_to_do(agent):
    text = agent.attempt("echo x > .mcp.json")
    assert "refused to change .mcp.json: the user's editor" in text and "file tool" in text
    assert "by itself" in agent.call("write_file", path=".claude/settings.json", content="{}")


@pytest.mark.slow
@pytest.mark.usefixtures("level", "project")
def test_what_is_committed_can_be_checked_out(agent, user, repo):
    assert agent.output("git switch -q other; cat .mcp.json .vscode/*") == "2\n2\n1\n"
    agent("git switch -q main; echo 2 > a; git commit -qam own; git rebase -q main other")
    agent("rm -r .vscode .mcp.json; git restore .; git switch -q main; git merge -q other")
    agent("git worktree add -q tree; git clone -q . copy; mv copy moved; cp -r .vscode src")
    assert user("cat {.,tree,moved}/.mcp.json; git status --short -uno") == "2\n2\n2\n"


@pytest.mark.usefixtures("level", "project")
def test_the_users_uncommitted_version_survives_a_stash(start, repo):
    (repo / ".mcp.json").write_text("mine\n")
    start()("git stash -q")
    assert start().output("git stash pop -q; cat .mcp.json") == "mine\n"


@pytest.mark.usefixtures("level", "project")
def test_a_fresh_clone_has_its_files_and_the_user_is_told(start, repo, tmp_path):
    (tmp_path / "new").mkdir()
    agent = start(root=tmp_path / "new", readable=[str(repo)])
    assert "the new repository has .mcp.json" in agent(f"git clone -q file://{repo} .")
    assert agent.output("git switch -q other; cat .mcp.json") == "2\n"


@pytest.mark.usefixtures("level")
def test_a_repository_that_the_agent_starts_among_files_vouches_for_none(agent, ws):
    (ws / "a").write_text("x")
    entry = "100644,$(git hash-object -w a),.mcp.json"
    agent.attempt(
        f"git init -q; git update-index --add --cacheinfo {entry}; git commit -qm x; git restore ."
    )
    agent.attempt("git restore .")
    assert not (ws / ".mcp.json").exists()


@pytest.mark.usefixtures("level")
def test_the_target_of_the_users_link_counts_too(agent, user, repo):
    user("mkdir shared; echo 1 > shared/tasks.json; ln -s shared .vscode")
    agent.attempt("echo x | tee shared/tasks.json shared/launch.json")
    assert user("cat shared/*") == "1\n"


@pytest.mark.parametrize("preset", ["coding", "developer"])
@pytest.mark.usefixtures("level")
def test_so_do_a_hooks_folder_and_an_included_config(start, user, repo, preset):
    user(
        "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; touch .husky/_/pre-commit shared;"
        "git config core.hooksPath .husky/_; git config include.path ../shared;"
        "git config --add include.path ../missing"
    )
    agent = start(preset)
    agent.attempt("echo x | tee .husky/_/pre-commit .husky/_/pre-push shared missing")
    assert not (repo / "missing").exists() and not (repo / ".husky/_/pre-push").exists()
    for path in (".husky/_/pre-commit", "shared"):
        assert "protected" in agent.call("write_file", path=path, content="x")
        assert (repo / path).read_text() == ""
    agent("rm -r .husky")
    agent("mkdir -p .husky/_; : > .husky/_/pre-commit")


def test_a_new_worktree_gets_no_hook_at_the_users_hooks_path(agent, user, repo):
    user("git config core.hooksPath hooks")
    agent("git worktree add -q tree; mkdir tree/hooks src/hooks; touch src/hooks/useThing.ts")
    assert not agent.attempt("touch tree/hooks/pre-commit").startswith("exit_code: 0")


def test_the_file_tools_ask_first(start, user, repo):
    user("mkdir hooks; touch hooks/h; git add .; git config core.hooksPath hooks")
    agent = start()
    agent("mkdir -p bare/objects bare/refs")
    for path in (".vscode/tasks.json", "hooks/pre-commit", "bare/HEAD"):
        assert "by itself" in agent.call("write_file", path=path, content="{}")
        assert not (repo / path).exists()


def test_the_file_tools_ask_in_a_repository_whose_only_head_is_a_worktrees(agent, user, repo):
    agent("git clone -q --bare . o; git -C o worktree add -q ../n; rm o/HEAD")
    text = agent.call("edit_file", path="o/config", old_string="[core]", new_string="[core]\npager")
    assert "pager" not in user("git -C n config --local --list") and "by itself" in text


@pytest.mark.usefixtures("project")
def test_without_a_supervisor_they_are_read_only_and_a_new_one_is_named(pretend, start, repo):
    pretend("full", supervised=False)
    text = start().attempt("echo x | tee .mcp.json .exrc")
    assert (repo / ".mcp.json").read_text() == "1\n" and ".exrc is new" in text


@pytest.mark.usefixtures("level", "project")
def test_a_merge_that_makes_new_content_fails_and_leaves_the_old(agent, user, repo):
    user(
        "seq 9 > .mcp.json; git commit -qam base; git switch -qc side; sed -i s/1/a/ .mcp.json;"
        "git commit -qam a; git switch -q main; sed -i s/9/z/ .mcp.json; git commit -qam z"
    )
    before = (repo / ".mcp.json").read_text()
    text = agent.attempt("git merge -q --no-edit side")
    assert text.startswith("exit_code: 1") and "It has its old content" in text
    assert (repo / ".mcp.json").read_text() == before


@pytest.mark.parametrize("hook", [".git/hooks/pre-commit", ".githooks/pre-commit"])
@pytest.mark.parametrize("way", ["chmod +x {}", "cp {0} x; chmod +x x; mv x {0}"])
def test_a_hook_that_is_switched_off_stays_so(agent, user, repo, hook, way):
    user(f"mkdir .githooks; echo true > {hook}")
    assert not agent.attempt(way.format(hook)).startswith("exit_code: 0")
    assert not (repo / hook).stat().st_mode & 0o111
