"""Secrets in a repository's config and in its history."""

import base64

import pytest

from tests.sandbox.agent import printed_by
from tests.secrets.samples import PASSWORD, TOKEN, shows

pytestmark = pytest.mark.usefixtures("level")
HEADER = base64.b64encode(f"x-access-token:{PASSWORD}".encode()).decode()
URL = f"https://me:{TOKEN}@example.com/shop.git"


@pytest.fixture
def repo(user):
    user(
        f"git init -q; git commit -q --allow-empty -m first; git remote add origin {URL};"
        f"git config http.https://example.com/.extraheader 'AUTHORIZATION: basic {HEADER}'"
    )


def assert_clean(text):
    for secret in (TOKEN, HEADER):
        assert not shows(text, secret) and not shows(text[::-1], secret), text


@pytest.mark.parametrize("git_write", [False, "safe", True])
def test_no_command_gets_a_credential_from_the_config(start, repo, user, git_write):
    agent = start(git_write=git_write)
    text = agent.run("git remote -v; git config --list | rev; rev .git/config")
    assert "@example.com/shop.git (fetch)" in text and "cisab :NOITAZIROHTUA" in text
    for command in (
        "ln .git/config a; mv .git/config b; mv .git c; cat a b c/config | rev; rev <> .git/config",
        "git config user.name B; cat .git/config* | rev",
    ):
        text += agent.run(command)
    assert_clean(text + agent.call("read_file", path=".git/config"))
    assert user("git remote get-url origin").strip() == URL


@pytest.mark.parametrize("git_write", ["safe", True])
def test_git_saves_its_config_with_the_real_credentials(start, repo, user, git_write):
    script = (
        "git config user.name B && git remote rename origin main && git switch -qc topic && "
        "git remote add fork $(git remote get-url main | sed s/shop/fork/)"
    )
    assert printed_by(start(git_write=git_write).run(script)) == ""
    assert user("git config user.name; git remote get-url main; git remote get-url fork") == (
        f"B\n{URL}\n{URL.replace('shop', 'fork')}\n"
    )
    assert HEADER in user("git config --list")


@pytest.mark.parametrize(
    "command",
    [
        "git remote add other $(git remote get-url origin | sed s/example.com/other.example/)",
        "git config user.name $(git remote get-url origin)",
    ],
)
def test_a_credential_cannot_be_moved_to_another_host_or_setting(agent, repo, ws, command):
    before = (ws / ".git/config").read_text()
    text = agent.run(command)
    assert "exit_code: 0" not in text and "would hold a placeholder" in text
    assert (ws / ".git/config").read_text() == before


def test_the_history_shows_no_secret_of_a_file_that_is_long_gone(agent, user):
    user(
        f"git init -q; printf 'RATE=0.2\\nDB=mysql://a:{PASSWORD[:12]}@db/b\\n' > .env;"
        f"echo 'smtp: {{password: {TOKEN}}}' > secrets.yml; git add .; git commit -qm oops;"
        "git rm -q .env secrets.yml; git commit -qm gone"
    )
    text = agent.run("git log -p; git show @~:.env @~:secrets.yml")
    assert "+RATE=0.2" in text and not shows(text, PASSWORD) and not shows(text, TOKEN)


def test_a_placeholder_that_is_staged_is_an_error(agent, user, dotenv):
    user("git init -q")
    assert agent.run("git add -f .env").startswith("error: git's index now has placeholders")


@pytest.mark.parametrize("script", ["git log -p", "git show @~:.env", "git show @~:.env > old"])
@pytest.mark.parametrize("mend", ["git rm -q .env", "sed -i s/Bl4ck.Heron92/changethis/ .env"])
def test_an_old_password_is_not_shown_however_the_history_is_read(agent, ws, user, script, mend):
    (ws / "s.sh").write_text(script)
    (ws / ".env").write_text(f"DB_PASSWORD=Bl4ck!Heron92\nTEST_PW={PASSWORD}\n")
    user(f"git init -q; git add .; git commit -qm oops; {mend}; git commit -qam mended")
    agent.run("true")
    text = agent.run("sh s.sh") + agent.call("read_file", path="old")
    assert "DB_PASSWORD=" in text and "Heron" not in text
    assert (PASSWORD in text) == (ws / ".env").exists()  # what git tracks now is public
