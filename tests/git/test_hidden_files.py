import base64
import hashlib
import os
import threading

import pytest

OPENED = "the command opened the hidden "


@pytest.fixture
def certs(user, repo):
    user("mkdir certs; echo public > certs/t.pem; git add .; git commit -qm certs")
    (repo / ".env").write_text("CANARY\n")


def is_hidden(agent, path):
    """For the file tools and for commands alike."""
    for_tools = "is hidden" in agent.call("read_file", path=path)
    content = (agent.root / path).read_bytes()
    assert for_tools != (hashlib.sha256(content).hexdigest() in agent.attempt(f"sha256sum {path}"))
    return for_tools


@pytest.mark.usefixtures("level")
def test_a_note_names_each_stand_in_that_was_opened_and_no_other(start, ws, certs):
    (ws / "same-size.key").write_text("CANARY\n")
    agent = start("coding", files={"hide_defaults": "all"})
    assert f"{OPENED}.env, which" in agent("cat .env")
    assert "hidden" not in agent("ls -lR; stat .env; git status; git diff")
    assert f"{OPENED}certs/t.pem, which" in agent("git status; cat certs/t.pem")


def test_git_drops_no_hidden_file_in_silence(start, certs):
    agent = start("coding", git_write=True, files={"hide_defaults": "all"})
    agent("mv certs fix")
    assert "git no longer tracks certs/t.pem" in agent("git add -A; git commit -qm moved")


@pytest.mark.usefixtures("level")
def test_what_git_holds_is_copied_moved_and_committed_like_any_file(agent, user, ws, certs):
    text = agent("cp -r certs copy; mv certs fix; git add -A; git commit -qm moved")
    assert "hidden" not in text
    assert user("git ls-files '*.pem' .env; git show @:copy/t.pem") == (
        "copy/t.pem\nfix/t.pem\npublic\n"
    )
    user("git gc -q; printf 'public\r\n' > fix/t.pem")
    assert not is_hidden(agent, "fix/t.pem") and is_hidden(agent, ".env")
    assert "fix/t.pem" in agent.call("search_files", pattern="public")


def test_a_tracked_file_is_hidden_once_the_user_changes_it(agent, ws, certs):
    assert not is_hidden(agent, "certs/t.pem")
    (ws / "certs/t.pem").write_text("CANARY\n")
    assert is_hidden(agent, "certs/t.pem")


def test_hide_always_holds(start, certs):
    assert is_hidden(start(files={"hide": ["*.pem"]}), "certs/t.pem")


def test_what_packages_ship_is_there_and_can_be_removed(agent, user, ws):
    digest = base64.urlsafe_b64encode(hashlib.sha256(b"key\n").digest()).decode().rstrip("=")
    site = ".venv/lib/site-packages"
    user(
        f"mkdir -p {site}/{{p,p-1.dist-info}} node_modules/@a/b; echo key > {site}/p/key.pem;"
        f"echo p/key.pem,sha256={digest},4 > {site}/p-1.dist-info/RECORD;"
        f"echo CANARY > {site}/p/mine.pem; cd node_modules/@a/b; echo b > .env; touch package.json"
    )
    assert not is_hidden(agent, f"{site}/p/key.pem")
    assert not is_hidden(agent, "node_modules/@a/b/.env")
    assert is_hidden(agent, f"{site}/p/mine.pem")
    user(f"rm {site}/p/mine.pem")
    agent("rm -rf .venv node_modules")


def test_the_agent_keeps_what_it_made_across_a_restart_until_the_user_changes_it(start, ws):
    agent = start()
    (ws / "make.sh").write_text("for n in ca; do echo 2 > $n.key; done")
    agent("echo 1 > t.key; mkdir .ssh; echo 4 > .ssh/config")
    agent("sh make.sh")
    agent.call("write_file", path=".env", content="A=3\n")
    agent.call("edit_file", path=".env", old_string="3", new_string="5")
    again = start()
    assert again.output("cat t.key ca.key .ssh/config .env; rm t.key") == "1\n2\n4\nA=5\n"
    (ws / ".env").write_text("A=CANARY\n")
    assert is_hidden(again, ".env")


def test_a_secret_that_the_user_saves_during_a_command_is_not_the_agents(agent, ws):
    os.mkfifo(ws / "pipe")

    def save():
        with open(ws / "pipe", "w"):
            (ws / "user.key").write_text("CANARY")

    threading.Thread(target=save, daemon=True).start()
    agent("cat pipe; echo user.key")
    assert is_hidden(agent, "user.key")


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("git add -f app/.env; git commit -m x", "app/.env"),
        ("git mv app new; touch new/.env; chmod 644 new/.env", "new/.env"),
        ("mkdir new; mv app new/app # .env", "new/app/.env"),
        ("mkdir node_modules; mv app node_modules; touch */app/*", "node_modules/app/.env"),
        ("mkdir -p site-packages/a.dist-info; mv app site-packages; "
         "echo app/.env,, > site-packages/a.dist-info/RECORD", "site-packages/app/.env"),
        ("mv app .env; touch .env/pyvenv.cfg", ".env/.env"),
        ("git init n; mv app n/.git/objects", "app/.env"),
        ("ln -s app/.env t.key; ln app/.env u.key; cp app/.env v.key", "app/.env"),
    ],
)  # fmt: skip
def test_no_command_turns_a_secret_into_an_exempt_file(start, user, repo, command, path):
    user("mkdir app; touch app/package.json; git add app; echo CANARY > app/.env")
    agent = start()
    agent.call("shell_exec", command=command)
    assert (repo / path).read_text() == "CANARY\n"
    assert is_hidden(agent, path) and is_hidden(start(), path)


def test_a_moved_secret_stays_hidden_in_a_workspace_at_another_path(start, user, ws):
    user("mkdir -p packages/app; cd packages/app; touch package.json; echo CANARY > .env")
    start()("mkdir web; mv packages web/node_modules")
    assert is_hidden(start(root=ws / "web"), "node_modules/app/.env")


def test_a_virtual_environment_called_env_is_shown_until_a_secret_lies_in_it(agent, user, ws):
    user("mkdir -p .env/bin; echo 1 | tee .env/pyvenv.cfg .env/bin/activate")
    assert not is_hidden(agent, ".env/bin/activate")
    (ws / ".env/production").write_text("CANARY\n")
    assert is_hidden(agent, ".env/production")


def test_a_borrowed_object_store_makes_nothing_public(start, user, ws, canary):
    user("git init -q; git add .", canary.parent)
    user("mkdir app; echo CANARY > app/.env")
    start(git_write=True)(
        f"git init -q app; echo {canary.parent}/.git/objects > app/.git/objects/info/alternates"
    )
    assert is_hidden(start(), "app/.env")
