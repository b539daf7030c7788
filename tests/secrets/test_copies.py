"""A placeholder never passes for the real thing."""

import shutil

import pytest

from tests.sandbox.agent import printed_by
from tests.secrets.samples import DOTENV, KEY, shows

pytestmark = pytest.mark.usefixtures("level")
BINARY = bytes(range(256)) * 400


@pytest.fixture
def service(ws):
    (ws / "svc").mkdir()
    (ws / "svc/.env").write_text(DOTENV)
    (ws / "svc/.env").chmod(0o640)
    (ws / "svc/store.p12").write_bytes(BINARY)
    (ws / "svc/app.py").write_text("print(1)\n")


@pytest.mark.parametrize(
    "command",
    ["cp -r svc backup", "cp -a svc backup", "mkdir backup; tar cC svc . | tar xC backup"],
)
def test_a_copy_of_a_folder_is_true_and_hidden_and_can_be_taken_back(agent, ws, service, command):
    assert printed_by(agent.run(command)) == ""
    assert (ws / "backup/.env").read_text() == DOTENV
    assert (ws / "backup/.env").stat().st_mode & 0o777 == 0o640
    assert (ws / "backup/store.p12").read_bytes() == BINARY
    assert "is hidden" in agent.call("read_file", path="backup/.env")
    assert printed_by(agent.run("cmp svc/.env backup/.env")) == ""
    agent.call("undo")
    assert not (ws / "backup").exists()


def test_the_agent_can_remove_its_copy_but_not_the_original(agent, ws, service):
    agent.run("cp -r svc backup")
    assert printed_by(agent.run("rm -r backup")) == "" and not (ws / "backup").exists()
    assert "exit_code: 1" in agent.run("rm svc/.env")
    agent.call("undo")
    assert (ws / "backup/.env").read_text() == (ws / "svc/.env").read_text() == DOTENV
    assert "is hidden" in agent.call("read_file", path="svc/.env")


def test_a_copy_under_any_name_stays_hidden_when_it_is_moved_and_edited(start, ws, service):
    start().run("mkdir old; cp svc/.env old/settings.py")
    shutil.move(ws / "old", ws / "older")
    (ws / "older/settings.py").write_text(DOTENV.replace("0.2", "0.3"))
    (ws / "settings.py").write_text("RATE = 1\n")
    agent = start()
    assert "is hidden" in agent.call("read_file", path="older/settings.py")
    assert not shows(agent.run("rev older/settings.py")[::-1], KEY)
    assert "RATE = 1" in agent.call("read_file", path="settings.py")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("tar czf svc.tgz svc", "svc.tgz"),
        ("tar cf svc.tar svc/store.p12", "svc.tar"),
        ("tar cJf svc.txz svc", "svc.txz"),
        ("python3 -m zipfile -c svc.zip svc", "svc.zip"),
        (". svc/.env; echo \"key = '$STRIPE_KEY'\" > out.js; mv out.js bundle.js", "bundle.js"),
        ("sed s/0.2/0.3/ svc/.env > .env.test", ".env.test"),
        ("(printf '\\x28\\xb5\\x2f\\xfd'; rev svc/.env) > svc.zst", "svc.zst"),
    ],
)
def test_any_other_file_with_a_placeholder_makes_the_result_an_error(
    agent, ws, service, command, name
):
    result = agent.tools.execute("shell_exec", {"command": command})
    assert result.is_error and result.text.startswith(f"error: {name} "), result.text
    assert "exit_code: 0" in result.text and KEY.encode() not in (ws / name).read_bytes()


def test_the_error_says_what_to_set_and_that_works(start, ws, service):
    command = ". svc/.env; echo $STRIPE_KEY > out.js"
    assert 'reveal = ["STRIPE_KEY"]' in start().run(command)
    assert printed_by(start({"reveal": ["STRIPE_KEY"]}).run(command)) == ""
    assert (ws / "out.js").read_text() == f"{KEY}\n"


def test_a_placeholder_is_followed_into_later_calls(agent, ws, service):
    key = printed_by(agent.run(". svc/.env; echo $STRIPE_KEY | tee $TMPDIR/key"))
    assert agent.run("cp $TMPDIR/key a").startswith("error: a now holds a placeholder")
    assert agent.run(f"echo {key} > b").startswith("error: b now holds a placeholder")
    text = agent.call("write_file", path="c", content=f"key = '{key}'")
    assert "not the real STRIPE_KEY" in text and not (ws / "c").exists()
    text = agent.call("edit_file", path="svc/app.py", old_string="1", new_string=key)
    assert "would hold a placeholder" in text


def test_a_short_placeholder_is_known_by_its_setting(agent, ws):
    (ws / ".env").write_text("DOOR_PIN=4921\n")
    assert agent.run("cat .env .env > both").startswith("error: both now holds")


def test_a_job_is_checked_while_it_runs(agent, service):
    job = agent.start(". svc/.env; echo $API_TOKEN > log; echo ready; sleep 999")
    assert agent.output_until(job, "error: log now holds")


def test_beside_a_job_a_copy_is_made_true_only_where_the_job_cannot_read_it(agent, ws, service):
    job = agent.start("echo ready; while :; do cat backup/.env other 2>&- | rev; sleep 0.01; done")
    agent.output_until(job, "ready")
    assert printed_by(agent.run("cp -r svc backup")) == ""
    assert (ws / "backup/.env").read_text() == DOTENV
    assert agent.run("cp svc/.env other").startswith("error: other now holds")
    assert not shows(agent.call("job_stop", job_id=job)[::-1], KEY)


def test_ordinary_work_beside_a_hidden_file_is_no_error(agent, service):
    text = agent.run(". svc/.env; echo $RATE > rate; tar czf app.tgz svc/app.py; touch empty")
    assert printed_by(text) == ""


@pytest.mark.parametrize("name", [".env.example", "config.sample.txt", "public/config.txt"])
def test_no_true_copy_is_made_of_an_example_or_a_tracked_file(agent, ws, dotenv, user, name):
    user("git init -q; mkdir public; echo old > public/config.txt; git add public")
    assert agent.run(f"cp .env {name}").startswith(f"error: {name} now holds a placeholder")
    assert KEY not in (ws / name).read_text()
    assert printed_by(agent.run(f"echo RATE= > {name}")) == ""


def test_the_model_is_told_of_a_true_copy_that_could_be_committed(agent, ws, dotenv, user):
    user("git init -q; mkdir public out; echo out > .gitignore")
    text = agent.run("cp .env public/config.txt")
    assert "public/config.txt now holds the real" in text and "must not be committed" in text
    assert "committed" not in agent.run("cp .env out/config.txt; cp .env public/; cp .env .env~")
    assert (ws / "out/config.txt").read_text() == (ws / ".env~").read_text() == DOTENV


def test_a_copy_that_an_undo_brings_back_is_still_the_agents(agent, ws, service):
    checkpoint = agent.tools.checkpoint()
    agent.run("cp -r svc backup")
    for _ in range(2):
        assert printed_by(agent.run("rm -r backup")) == ""
        agent.call("undo")
        assert (ws / "backup/.env").read_text() == DOTENV
    agent.tools.restore(checkpoint)
    assert not (ws / "backup").exists() and (ws / "svc/.env").read_text() == DOTENV


@pytest.mark.parametrize(
    "build",
    [
        "rm -rf dist; mkdir dist; cp .env dist/",
        "mkdir -p dist; cp .env dist/",
        "mkdir -p dist; cp -a .env dist/",
        "mkdir -p dist; cat .env > dist/new; mv dist/new dist/.env",
    ],
)
def test_a_build_that_copies_a_hidden_file_can_be_repeated_and_undone(agent, ws, dotenv, build):
    changed = DOTENV.replace(KEY, KEY[:-4] + "Zq7x")
    for content in (DOTENV, DOTENV, changed):
        dotenv.write_text(content)
        text = agent.run(f"{build} && rev dist/.env")
        assert "2.0=ETAR" in printed_by(text) and not shows(text[::-1], KEY)
        assert (ws / "dist/.env").read_text() == content
    agent.call("undo")
    assert (ws / "dist/.env").read_text() == DOTENV
    agent.call("undo")
    agent.call("undo")
    assert not (ws / "dist").exists()


@pytest.mark.parametrize("command", ["touch old/.env", "rev <> old/.env", "mv -n a old/.env || :"])
def test_a_copy_that_is_opened_for_writing_but_not_changed_stays_true(start, ws, dotenv, command):
    start().run("mkdir old; cp .env old/; touch a")
    dotenv.write_text("RATE=1\n")
    assert not shows(printed_by(start().run(command))[::-1], KEY)
    assert (ws / "old/.env").read_text() == DOTENV


def test_a_copy_that_is_added_to_is_an_error(agent, ws, dotenv):
    agent.run("mkdir old; cp .env old/")
    assert agent.run("echo A=1 >> old/.env").startswith("error: old/.env now holds")
    agent.call("undo")
    assert (ws / "old/.env").read_text() == DOTENV


@pytest.mark.parametrize("value", ["s3cr3t", "hello", "4921"])
def test_a_short_placeholder_is_found_as_a_word(agent, ws, value):
    (ws / ".env").write_text(f"DB_PASSWORD={value}\n")
    assert printed_by(agent.run(". ./.env; echo x${DB_PASSWORD}x > other")) == ""
    text = agent.run('. ./.env; echo "pw: $DB_PASSWORD" > conf.yml')
    assert text.startswith("error: conf.yml now holds") and "real DB_PASSWORD" in text
