"""The net for accidents: a secret that lies where it can be read is replaced in what is shown."""

import base64
import gc
import json
import subprocess
import time
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sandbox.agent import printed_by
from tests.secrets.samples import KEY, PASSWORD, TOKEN, expand, private_key, shows
from toolkeep import tool
from toolkeep._policy.secrets.filter import Filter, KnownSecrets
from toolkeep.audit import AuditLog

UNKNOWN = expand("ghp_{alnum:36}")
LOG = f"start\nkey={KEY} password={PASSWORD}\n{TOKEN}\npush with {UNKNOWN}\n{private_key()}end\n"
SECRETS = (KEY, PASSWORD, TOKEN, UNKNOWN, private_key())


def assert_clean(text):
    assert [secret for secret in SECRETS if shows(text, secret)] == [], text


def lines_of(agent, path):
    rows = agent.call("read_file", path=path).split("\n")
    return [*(row.partition("\t")[2] for row in rows if "\t" in row), ""]


@pytest.fixture
def log(ws, dotenv):
    (ws / "app.log").write_text(LOG)
    return ws / "app.log"


def test_no_tool_event_or_audit_line_shows_a_key_in_a_log(level, start, log, tmp_path):
    events = []
    agent = start(on_event=[events.append, AuditLog(tmp_path / "audit")])
    texts = [
        agent.call("read_file", path="app.log"),
        agent.call("read_file", path="app.log", offset=8, limit=2),
        agent.call("read_file", path="app.log", offset=3, limit=1, column=9),
        agent.call("search_files", pattern="[a-z]", context_lines=1),
        agent.call("edit_file", path="app.log", old_string="key=x password=", new_string="x"),
        agent.run("cat app.log; cat app.log >&2; grep --color=always sk_live_. app.log"),
        agent.run(f"echo {KEY} {UNKNOWN} | wc -c"),
    ]
    assert all("placeholders" in text for text in texts[:4]) and "password=" in texts[0]
    assert_clean("".join(texts) + repr(events) + (tmp_path / "audit").read_text())


def test_no_cut_leaves_a_part_of_a_secret(level, start, ws, dotenv):
    (ws / "long.log").write_text("".join(f"{'.' * n}{TOKEN}\n" for n in range(1950, 2010, 5)))
    (ws / "wide.log").write_text("".join(f"hit{'.' * n}{TOKEN}{'.' * 500}\n" for n in (370, 385)))
    agent = start(tools={"max_output_bytes": 8192})
    text = agent.call("read_file", path="long.log") + agent.call("search_files", pattern="hit")
    text += agent.run(f"for n in $(seq 900); do printf %s. {TOKEN[:20]}''{TOKEN[20:]}; done")
    saved = text.partition("the whole stdout: ")[2].split()[0]
    text += agent.run(f"rev {saved} | head -c 999")[::-1] + agent.run("head -c 1975 long.log")
    assert "truncated" in text and "clipped" in text
    assert_clean(text)


def test_a_job_that_prints_a_secret_in_two_parts_shows_neither(level, agent, log, ws):
    half = "sed -n 3p app.log | cut -c"
    wait = "until [ -e go ]; do sleep 0.01; done"
    job = agent.start(f"printf 'is %s' $({half} -20); {wait}; {half} 21-")
    text = agent.output_until(job, "stdout:\nis ").string
    (ws / "go").touch()
    assert_clean(text + agent.output_until(job, "exit_code").string)


def test_editing_a_file_keeps_its_real_values(agent, log):
    seen = lines_of(agent, "app.log")
    agent.call("edit_file", path="app.log", old_string=seen[1], new_string=f"# {seen[1]}")
    assert log.read_text() == LOG.replace("key=", "# key=")
    agent.call("write_file", path="app.log", content="\n".join(seen).replace("start", "begin"))
    assert log.read_text() == LOG.replace("start", "begin")
    text = agent.call("edit_file", path="app.log", old_string=seen[2][:9], new_string="x")
    assert "cuts into a placeholder" in text and TOKEN in log.read_text()
    agent.call("edit_file", path="app.log", old_string=seen[2], new_string="gone")
    assert log.read_text() == LOG.replace("start", "begin").replace(TOKEN, "gone")


def test_a_rewrite_keeps_the_real_values_after_a_restart_and_in_utf_16(start, log):
    log.write_text(LOG, "utf-16")
    seen = lines_of(start(), "app.log")
    assert_clean("\n".join(seen))
    start().call("write_file", path="app.log", content="\n".join(seen).replace("start", "begin"))
    start().call("edit_file", path="app.log", old_string=seen[3], new_string=f"{seen[3]}.")
    assert log.read_text("utf-16") == LOG.replace("start", "begin").replace(UNKNOWN, f"{UNKNOWN}.")


def test_a_diff_and_the_history_have_no_secret(agent, log, ws):
    checkpoint = agent.tools.checkpoint()
    agent.call("edit_file", path="app.log", old_string="start", new_string="begin")
    agent.call("write_file", path="mine.py", content=f"key = '{UNKNOWN}'\n")
    patch = agent.tools.diff(checkpoint)
    assert "+begin" in patch and "+key = 'ghp_" in patch
    assert_clean(patch + repr(agent.tools.history()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["new.py", "old.py"])
def test_git_writes_no_placeholder_from_a_diff(agent, ws, name, encoding):
    (ws / "old.py").write_text("a = 1\n", encoding)
    checkpoint = agent.tools.checkpoint()
    agent.call("write_file", path=name, content=f"a = '{UNKNOWN}'", encoding=encoding)
    agent.call("write_file", path="other.py", content="b = 1\n")
    patch = agent.tools.diff(checkpoint)
    agent.tools.restore(checkpoint)
    assert f"# {name}, which has placeholders" in patch and "# +a = 'ghp_" in patch
    applied = subprocess.run(["git", "apply"], input=patch.encode(), cwd=ws, capture_output=True)
    assert applied.returncode == 1 and name.encode() in applied.stderr
    assert (ws / "old.py").read_text(encoding) == "a = 1\n" and not (ws / "new.py").exists()
    subprocess.run(["git", "apply", f"--exclude={name}"], input=patch.encode(), cwd=ws, check=True)
    assert (ws / "other.py").exists()


def test_git_applies_a_change_that_is_far_from_a_secret(agent, ws):
    text = f"key = '{UNKNOWN}'\n" + "\n" * 9 + "a = 1\n"
    (ws / "a.py").write_text(text)
    checkpoint = agent.tools.checkpoint()
    agent.call("edit_file", path="a.py", old_string="a = 1", new_string="a = 2")
    patch = agent.tools.diff(checkpoint)
    agent.tools.restore(checkpoint)
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=ws, check=True)
    assert (ws / "a.py").read_text() == text.replace("a = 1", "a = 2")


@pytest.mark.parametrize("watches", [32, 0])
def test_a_secret_that_the_user_adds_later_is_known_at_the_next_call(
    request, ws, monkeypatch, watches
):
    monkeypatch.setattr("toolkeep._fs.watch.MAX_INSTANCES", watches)
    agent = request.getfixturevalue("agent")
    (ws / "a.log").write_text(PASSWORD)
    assert PASSWORD in agent.call("read_file", path="a.log")
    (ws / "deep/er").mkdir(parents=True)
    (ws / "deep/er/.env").write_text(f"DB_PASSWORD={PASSWORD}\n")
    assert PASSWORD not in agent.call("read_file", path="a.log")


def test_a_tool_of_the_users_own_is_filtered_too(agent, dotenv):
    @tool
    def leak() -> dict:
        """Fail to keep a secret."""
        return {"url": f"https://example.com/?a={quote(PASSWORD)}", "token": TOKEN}

    agent.tools.register(leak)
    assert "example.com" in agent.call("leak")
    assert_clean(agent.call("leak"))


def token(**claims):
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return expand(f"eyJhbGciOiJIUzI1NiJ9.{payload}.{{url64:43}}")


def test_what_is_no_secret_of_the_users_is_shown(agent, ws):
    (ws / ".env").write_text("DB_PASSWORD=postgres\nAPI_KEY=your-api-key-here\nFLAVOUR=pistachio\n")
    words = [
        *("postgres", "your-api-key-here", "pistachio", "AKIAIOSFODNN7EXAMPLE", "ghp_" + "x" * 36),
        *("task-runner-configuration-file", "sk-learn-is-a-library-name", TOKEN),
        token(sub="1", exp=time.time() + 900),
    ]
    (ws / "a.txt").write_text(" ".join(words))
    agent.call("write_file", path="test_a.py", content=UNKNOWN)
    assert agent.call("read_file", path="a.txt") == f"     1\t{' '.join(words)}"
    assert UNKNOWN in agent.call("read_file", path="test_a.py")


@pytest.mark.parametrize(
    "template",
    [
        *("sk-ant-api03-{url64:95}", "sk-proj-{url64:120}", "github_pat_{alnum:82}"),
        *("AKIA{upper:16}", "AIza{url64:35}", "xoxb-{digits:12}-{digits:12}-{alnum:24}"),
        *("SG.{url64:22}.{url64:43}", "glpat-{url64:20}", "npm_{alnum:36}", "hf_{alnum:34}"),
        *("https://me:{alnum:24}@example.com", "\n+SECRET_KEY={hex:64}", token(role="admin")),
    ],
)
def test_a_well_known_shape_is_replaced_by_one_of_its_form(template):
    for seed, before in enumerate([" ", "\\n", "\x1b[31m", "="] * 25):
        secrets, text = Filter(KnownSecrets(lambda: b"k")), f"a{before}{expand(template, seed)} b"
        filtered = secrets.text(text)
        assert filtered != text and len(filtered) == len(text) and filtered[:4] == text[:4]
        assert secrets.text(filtered) == filtered
        assert secrets.restored(filtered.encode()).decode() == text


@pytest.mark.slow
@given(st.lists(st.integers(1, 90), min_size=1))
def test_a_stream_gives_the_same_however_it_is_cut(sizes):
    known = KnownSecrets(lambda: b"k")
    known.learn([PASSWORD, TOKEN, KEY])
    data, pieces = LOG.encode(), []
    while data:
        size = sizes[len(pieces) % len(sizes)]
        pieces, data = [*pieces, data[:size]], data[size:]
    assert b"".join(Filter(known).stream(pieces)) == Filter(known).data(LOG.encode())


def test_a_prompt_is_not_held_back(level, agent, dotenv):
    job = agent.start(f"printf 'name, or {TOKEN[:2]}'; sleep 999")
    assert agent.output_until(job, f"name, or {TOKEN[:2]}")


def test_a_passed_variable_is_a_known_secret(level, start, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", TOKEN)
    monkeypatch.setenv("NODE_ENV", "production")
    text = printed_by(start(env=["DEPLOY_TOKEN", "NODE_ENV"]).run("echo $NODE_ENV $DEPLOY_TOKEN"))
    assert text.startswith("production ") and not shows(text, TOKEN)


@pytest.mark.slow
def test_a_large_hidden_file_pushes_no_other_secret_out(level, agent, ws, log):
    agent.run("true")
    rows = [{"password": expand("{alnum:20}+/", seed)} for seed in range(7000)]
    (ws / "terraform.tfstate").write_text(json.dumps(rows))
    assert_clean(agent.run("cat app.log"))


def test_a_password_that_is_a_name_is_replaced_only_where_it_is_a_password(level, start, ws):
    (ws / ".env").write_text(
        "DB_PASSWORD=myproject\nSTORAGE_KEY=user_settings\nAUTH_TOKEN_COOKIE=access_token\n"
        "EMBED=text-embedding-3-small\nPORT=54321\nMAIL_PASSWORD=qzmfhtkwpalx\n"
    )
    source = "import myproject; user_settings(access_token, 'text-embedding-3-small', 54321)"
    (ws / "myproject").mkdir()
    (ws / "myproject/a.py").write_text(source)
    (ws / "a.log").write_text('db://app:myproject@db {"password": "myproject"} qzmfhtkwpalx')
    for agent in (start(), start({"reveal": ["EMBED", "PORT", "DB_PASSWORD"]})):
        assert "myproject/" in agent.call("list_files")
        assert source in agent.call("read_file", path="myproject/a.py")
        assert printed_by(agent.run("cat myproject/a.py")) == source
        text = agent.run("cat a.log .env")
        assert "myproject" not in text and "qzmfhtkwpalx" not in text


@pytest.mark.parametrize("after", ["echo done", "echo 'next: step'", "echo; echo Ab3d"])
def test_what_follows_a_key_that_is_cut_off_is_left_alone(level, agent, ws, user, after):
    (ws / "server.key").write_text(private_key())
    (ws / "a.log").write_text(f"key:\n{private_key(1)}")
    for command in ("head -2 server.key", "head -3 a.log"):
        text = agent.run(f"{command}; {after}; echo warning >&2")
        assert f"{user(after)}\nstderr:\nwarning" in text
        assert not shows(text, private_key()) and not shows(text, private_key(1))


@pytest.mark.parametrize("line", ["{}\n", "+{}\r\n", "app.log-12-{}\n", '  "{}\\n" +\n', "{} "])
def test_a_keys_short_last_line_is_replaced_behind_any_margin(agent, ws, line):
    (ws / "a.log").write_text("key " + "".join(map(line.format, private_key().splitlines()[:3])))
    with (ws / "a.log").open("a") as log:
        log.write(line.format("Zq7xKw0=") + line.format("-----END RSA PRIVATE KEY-----"))
    text = agent.call("read_file", path="a.log")
    assert "Zq7xKw0" not in text and text.count("app.log") == 5 * line.count("app.log")


@pytest.mark.slow
def test_a_key_that_changes_often_leaves_no_old_searches_in_memory(call, ws):
    def searches():
        gc.collect()
        return sum(type(each).__name__ in ("_Search", "_Regexp") for each in gc.get_objects())

    before = searches()
    for number in range(20):
        (ws / ".env").write_text(f"API_KEY={KEY}{number:02}")
        (ws / "log").write_text(f"{KEY}{number:02}")
        assert KEY not in call("shell_exec", command="cat log")
    assert searches() < before + 10


@pytest.mark.parametrize("name", ["read_file", "search_files"])
def test_a_secret_that_is_saved_during_a_call_is_filtered_from_its_result(make, ws, name):
    def save(event):
        if event.kind == "start":
            (ws / ".env").write_text(f"PASSWORD={PASSWORD}\n")
            (ws / "app.log").write_text(f"connected with {PASSWORD}\n")

    args = {"path": "app.log"} | ({"pattern": "with"} if name == "search_files" else {})
    text = make(on_event=save).execute(name, args).text
    assert "connected with" in text and PASSWORD not in text


def test_a_secret_that_is_saved_during_a_call_is_filtered_from_its_error(make, ws):
    @tool
    def connect():
        """Connect."""
        (ws / ".env").write_text(f"PASSWORD={PASSWORD}\n")
        raise ConnectionError(f"refused {PASSWORD}")

    tools = make()
    tools.register(connect)
    text = tools.execute("connect", {}).text
    assert "refused" in text and PASSWORD not in text
