"""Which files are hidden, and what a command finds in them."""

import json
import os
import re
import shutil
import sys
import time
import tomllib

import pytest
import trustme

from tests.sandbox.agent import printed_by
from tests.secrets.samples import DOTENV, KEY, PASSWORD, TOKEN, private_key, shows
from toolkeep import ConfigError

ACCOUNT = {"type": "service_account", "project_id": "shop-1", "private_key": private_key()}
KUBE = f"apiVersion: v1\nkind: Config\nusers:\n- name: shop-1\n  user:\n    token: {TOKEN}\n"
NUGET = f'<a><add key="Username" value="shop-1"/><add key="Password" value="{TOKEN}"/></a>'
# Each has the plain value shop-1, unless it is a bare key.
FILES = {
    "prod.env": f"PROJECT=shop-1\nTOKEN={TOKEN}\n",
    ".dev.vars": f"PROJECT=shop-1\nTOKEN={TOKEN}\n",
    ".envrc": f"export PROJECT=shop-1 \nexport TOKEN={TOKEN}\n",
    ".npmrc": f"registry=https://example.com/shop-1/\n//example.com/:_authToken={TOKEN}\n",
    ".yarnrc.yml": f"npmRegistryServer: https://example.com/shop-1\nnpmAuthToken: {TOKEN}\n",
    ".pypirc": f"[main]\nusername = shop-1\npassword = {TOKEN}\n",
    "pip.conf": f"[global]\nindex-url = https://shop-1:{TOKEN}@example.com/simple\n",
    ".netrc": f"machine example.com login shop-1 password {TOKEN}\n",
    ".pgpass": f"localhost:5432:shop-1:app:{TOKEN}\n",
    ".git-credentials": f"https://shop-1:{TOKEN}@example.com\n",
    "terraform.tfvars": f'project = "shop-1"\ndb_password = "{TOKEN}"\n',
    "terraform.tfstate": json.dumps({"name": "shop-1", "outputs": {"token": {"value": TOKEN}}}),
    ".streamlit/secrets.toml": f'[db]\nname = "shop-1"\npassword = "{TOKEN}"\n',
    "config/secrets.yml": f"production:\n  name: shop-1\n  secret_key_base: {TOKEN}\n",
    "config/database.yml": f"production:\n  database: shop-1\n  password: {TOKEN}\n",
    "config/master.key": TOKEN,
    ".docker/config.json": json.dumps({"auths": {"shop-1.example.com": {"auth": TOKEN}}}),
    "auth.json": json.dumps({"github-oauth": {"shop-1.example.com": TOKEN}}),
    "NuGet.Config": NUGET,
    "android/key.properties": f"storeFile=shop-1.jks\nstorePassword={TOKEN}\n",
    "local.settings.json": json.dumps({"Values": {"Name": "shop-1", "StorageKey": TOKEN}}),
    "shop-1-4f2a.json": json.dumps(ACCOUNT, indent=2),
    "cluster.yaml": KUBE,
    "k8s/db.yaml": f"kind: Secret\nmetadata:\n  name: shop-1\ndata:\n  password: {TOKEN}\n",
    **dict.fromkeys([".env~", ".env copy", "prod.env.bak"], f"PROJECT=shop-1\nTOKEN={TOKEN}\n"),
    "terraform.tfvars.old": f'project = "shop-1"\ndb_password = "{TOKEN}"\n',
    ".npmrc.orig": f"registry=https://example.com/shop-1/\n_authToken={TOKEN}\n",
    "deploy_key": private_key(kind="OPENSSH PRIVATE KEY"),
    "ops/server.txt": private_key(),
    "AuthKey.p8": private_key(kind="PRIVATE KEY"),
}


def write(ws, files):
    for path, content in files.items():
        (ws / path).parent.mkdir(parents=True, exist_ok=True)
        (ws / path).write_text(content)


@pytest.mark.slow
@pytest.mark.usefixtures("level")
def test_the_files_that_people_have_give_their_plain_values_and_no_secret(agent, ws):
    write(ws, FILES)
    for path, content in FILES.items():
        assert "is hidden" in agent.call("read_file", path=path), path
        text = printed_by(agent.run(f"rev '{path}'"))  # so that no filter helps
        text = "\n".join(line[::-1] for line in text.splitlines())
        assert not shows(text, TOKEN) and not shows(text, private_key()), path
        assert ("shop-1" in text) == ("shop-1" in content), path
        assert len(text.split()) == len(content.split()), path
    assert "no matches" in agent.call("search_files", pattern="PRIVATE|shop", include_ignored=True)


@pytest.mark.usefixtures("level")
def test_examples_fixtures_packages_and_harmless_settings_are_left_alone(agent, ws):
    files = {
        **dict.fromkeys([".env.local.example", "example.env", ".env.sample"], "TOKEN=abc123\n"),
        "terraform.tfvars.example": 'password = "abc123"\n',
        "tests/fixtures/server.key": private_key(1),
        "node_modules/ssh/package.json": "{}",
        "node_modules/ssh/.npmrc": "_authToken=abc123\n",
        ".npmrc": "save-exact=true\nnode-linker=hoisted\nflavour=mint\n",
        ".npmrc.bak": "save-exact=true\nflavour=mint\n",
        "notes.txt.bak": "TOKEN=abc123\n",
        "config/database.yml": 'pool: <%= ENV.fetch("MAX") { 5 } %>\npassword: <%= ENV["PW"] %>\n',
        "company.pem": trustme.CA().cert_pem.bytes().decode(),
    }
    write(ws, files)
    for path, content in files.items():
        assert content.splitlines()[-2:][0] in agent.call("read_file", path=path), path
        assert printed_by(agent.run(f"cat {path}")) == content.strip(), path
    assert printed_by(agent.run("echo fund=false >> .npmrc")) == ""


def test_the_refusal_names_a_files_settings(agent, dotenv):
    text = agent.call("read_file", path=".env")
    assert "It sets API_TOKEN, APP_NAME, DATABASE_URL, RATE, STRIPE_KEY" in text


@pytest.mark.usefixtures("level")
def test_a_placeholder_is_the_same_for_every_command_and_after_a_restart(start, dotenv):
    agent = start()
    first = agent.run("cat .env")
    assert "has placeholders for API_TOKEN, DATABASE_URL, STRIPE_KEY" in first
    assert "placeholders" not in agent.run("cat .env")
    assert printed_by(first) == printed_by(start().run("cat .env"))
    assert re.search(r"^STRIPE_KEY=sk_live_\w{32}$", first, re.MULTILINE)
    assert 'export APP_NAME="My Shop"  # shown in the title' in first


@pytest.mark.usefixtures("level")
def test_of_what_the_user_hides_only_settings_are_served(start, ws):
    write(ws, {"salaries.json": '{"alice": 91000}', "config/app.yml": f"rate: 2\nkey: {TOKEN}\n"})
    agent = start(files={"hide": ["salaries.json", "/config/app.yml"]})
    text = agent.run("cat salaries.json config/app.yml; mkdir secrets; cp *.json secrets/auth.json")
    assert "rate: 2" in text and not shows(text, TOKEN)
    assert (ws / "secrets/auth.json").read_text() == '{"alice": 91000}'
    assert "alice" not in text + agent.run("cat secrets/auth.json")
    assert "alice" not in agent.call("read_file", path="secrets/auth.json")


APPS = {
    "sh": """set -a; . ./.env
echo $APP_NAME $(awk "BEGIN { print 100 * (1 + $RATE) }") ${#STRIPE_KEY}""",
    "python-dotenv": f"""{sys.executable} -c "
import os, dotenv; dotenv.load_dotenv('.env'); e = os.environ
print(e['APP_NAME'], round(100 * (1 + float(e['RATE']))), len(e['STRIPE_KEY']))" """,
    "node": """node --env-file=.env -p "
const e = process.env; [e.APP_NAME, 100 * (1 + +e.RATE), e.STRIPE_KEY.length].join(' ')" """,
}


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("app", APPS)
def test_an_app_computes_the_same_as_outside(agent, dotenv, user, app):
    if app == "node" and not (shutil.which("node") and "--env-file" in user("node --help")):
        pytest.skip("needs Node 20.6")
    assert printed_by(agent.run(APPS[app])) == user(APPS[app]).strip() == "My Shop 120 40"


@pytest.mark.usefixtures("level")
def test_a_key_that_a_command_makes_is_its_own(start, ws):
    (ws / "source.py").write_text(f"print({private_key(3)!r})")
    agent = start()
    made = f"{sys.executable} -IS source.py > signing; sleep 0.3; cksum < signing"
    expected = printed_by(agent.run(f"{sys.executable} -IS source.py | cksum"))
    assert printed_by(agent.run(made)) == printed_by(start().run("cksum < signing")) == expected
    assert printed_by(agent.run("rm signing")) == ""
    agent.call("write_file", path="other", content=private_key(4))
    assert private_key(4).split("\n")[1] in agent.call("read_file", path="other")


@pytest.mark.usefixtures("level")
def test_a_key_that_the_user_saves_beside_a_job_is_hidden_from_it(agent, ws):
    job = agent.start("echo ready; until [ -e go ]; do sleep 0.02; done; rev deploy; echo end")
    agent.output_until(job, "ready")
    (ws / "deploy").write_text(private_key())
    agent.run("sleep 0.5; touch go")
    text = agent.output_until(job, "(?m)end$").string[::-1]
    assert "PRIVATE KEY" in text and not shows(text, private_key())


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize(
    "read",
    [
        "rev new/deploy",
        "rev <> new/deploy || rev new/deploy",
        "mv new/deploy a.py; rev a.py new/deploy",
        "mv new node_modules; rev */deploy",
    ],
)
def test_such_a_key_is_hidden_before_any_scan_has_found_it(agent, ws, monkeypatch, read):
    monkeypatch.setattr("toolkeep._shell.guard.WorkspaceGuard.follow", lambda *_: None)
    job = agent.start(f"echo ready; until [ -e new ]; do sleep 0.02; done; {read}; echo end")
    agent.output_until(job, "ready")
    (arriving := ws.with_name("arriving")).mkdir()
    (arriving / "deploy").write_text(private_key())
    arriving.rename(ws / "new")
    text = agent.output_until(job, "(?m)end$").string[::-1]
    assert "PRIVATE KEY" in text and not shows(text, private_key())


@pytest.mark.usefixtures("level")
def test_a_restore_shows_no_job_its_temporary_copy_of_a_secret(agent, ws, monkeypatch):
    (ws / ".env").write_text("TOKEN=u8Zk2pQ7vXr4Lm9sT1wY\n")
    agent.run("cp .env .env.bak")
    agent.run("rm .env.bak")
    job = agent.start("echo ready; until rev .toolkeep-* 2>&-; [ -e go ]; do :; done; echo end")
    agent.output_until(job, "ready")
    rename = os.rename
    monkeypatch.setattr(os, "rename", lambda *a, **more: time.sleep(0.1) or rename(*a, **more))
    assert "restored: .env.bak" in agent.call("undo")
    (ws / "go").touch()
    assert "u8Zk2pQ7vXr4" not in agent.output_until(job, "(?m)end$").string[::-1]


@pytest.mark.usefixtures("level")
def test_reveal_gives_commands_the_value_and_results_lack_it(start, dotenv, monkeypatch, user):
    monkeypatch.setenv("LICENCE", "swordfish")
    agent = start({"reveal": ["DATABASE_URL", "LICENCE"]})
    checksum = ". ./.env; echo $DATABASE_URL $LICENCE | cksum"
    assert printed_by(agent.run(checksum)) == user(checksum).strip()
    text = agent.run("cat .env; echo $LICENCE; rev .env | grep YEK_")
    assert not any(shows(text, each) for each in (PASSWORD, "swordfish", KEY, KEY[:7:-1]))


@pytest.mark.usefixtures("level")
def test_a_revealed_common_word_is_replaced_only_where_it_is_the_password(start, ws):
    (ws / ".env").write_text("DB=postgresql://app:postgres@localhost/shop\n")
    text = start({"reveal": ["DB"]}).run("cat .env; echo postgres is up; grep -c :postgres@ .env")
    assert re.search(r"=postgresql://app:(?!postgres)\w{8}@localhost/shop\npostgres is up\n1", text)


def test_a_name_is_either_revealed_or_sent(start):
    with pytest.raises(ConfigError, match="both reveal and send"):
        start({"reveal": ["A"], "send": {"A": ["example.com"]}}, allow_hosts=["example.com"])


SMUGGLING = [
    "base64 -w0 .env | rev",
    "od -c .env; cut -c 20- .env; fold -w 9 .env",
    "cp .env a.txt; cp .env b.py; cp .env .env.example; cp .env nuget.config; cp .env cert.pem",
    "mkdir -p node_modules/p tests; touch node_modules/p/package.json; cp .env node_modules/p/.env",
    "cp keys/deploy tests/a.key; cp keys/deploy x.c; cp -a keys copy; install .env tests/b",
    "ln .env hard; ln keys/deploy hard2; ln -s .env soft; ln -s keys/deploy soft2",
    "mv .env moved; mv keys/deploy moved2; mv keys node_modules/p/",
    "mv keys tests/; mv copy examples",
    "tar cf $TMPDIR/t .; tar xf $TMPDIR/t -O > all; gzip -c .env > z",
    "cp --reflink=auto .env r; head -c 999 .env > d; exec 3<.env; cat /proc/self/fd/3 > p",
    "rm a.txt b.py",
]


@pytest.mark.slow
def test_no_copy_link_archive_or_rename_brings_a_secret_into_a_result(level, start, ws, dotenv):
    write(ws, {"keys/deploy": private_key()})
    agent = start()
    everything = "find . ! -type d -exec sh -c 'zcat -f < $0 | rev' {} ';'"
    checkpoint = agent.tools.checkpoint()
    for command in [*SMUGGLING, None]:
        text = agent.run(command) if command else agent.call("undo")
        assert "exit_code" in text or not command
        for each in (agent, start()):
            text += each.run(everything)
        text += agent.tools.diff(checkpoint)
        text += agent.call("search_files", pattern=".", include_ignored=True)
        assert "2.0=ETAR" in text
        for secret in (KEY, PASSWORD, TOKEN, private_key()):
            assert not shows(text, secret) and not shows(text[::-1], secret), command
    assert dotenv.read_text() == (ws / "b.py").read_text() == DOTENV


@pytest.mark.usefixtures("level")
def test_a_backup_of_what_the_user_hides_is_hidden_from_a_job_too(start, ws):
    agent = start(files={"hide": ["salaries.csv"]})
    job = agent.start("echo ready; until [ -e go ]; do sleep 0.02; done; cat *.bak; echo end")
    agent.output_until(job, "ready")
    write(ws, {"salaries.csv.bak": "alice,91000", "go": ""})
    assert "alice" not in agent.output_until(job, "(?m)end$").string


@pytest.mark.usefixtures("level")
def test_what_ships_to_browsers_is_shown_unless_it_is_a_secret(agent, ws):
    shown = "VITE_GREETING=hello\nNEXT_PUBLIC_DSN=https://5f0c9a17be42d3685f0c9a17be42d368@example.com/1\n"
    secrets = f"VITE_A={KEY}\nPUBLIC_DB=db://a:{PASSWORD}@db\nREACT_APP_SECRET=swordfish\n"
    (ws / ".env").write_text(f"{shown}{secrets}API_TOKEN={TOKEN}\nVITE_SAME={TOKEN}\n")
    text = printed_by(agent.run("rev .env"))
    text = "\n".join(line[::-1] for line in text.splitlines())
    assert shown in text and not any(shows(text, it) for it in (KEY, PASSWORD, TOKEN, "swordfish"))


@pytest.mark.usefixtures("level")
def test_a_file_with_placeholders_is_still_valid(agent, ws):
    scalars = ["0.5", "-12", "1_000", "6.02e23", "0x1F", "0o17", "0b101", "inf", "1979-05-27"]
    scalars += ["1979-05-27 07:32:00", "1979-05-27T07:32:00.5-07:00", "07:32:00"]
    toml = "[secrets]\n" + "".join(f"a{n} = {each}\n" for n, each in enumerate(scalars))
    files = {
        "secrets.toml": toml,
        "credentials.json": f'{{"password": "{PASSWORD}", "key_weight": -0.25, "port": 80}}',
        ".netrc": "# work\nmachine a.example login me password swordfish\n# password swordfish\n",
        ".pgpass": "# work\ndb:5432:*:app:swordfish\n",
        ".envrc": "if true; then export PGPASSWORD=swordfish; fi\nunset PS1\nexport RATE=2\n",
    }
    write(ws, files)
    served = {path: printed_by(agent.run(f"cat {path}")) for path in files}
    before, after = (tomllib.loads(text)["secrets"] for text in (toml, served["secrets.toml"]))
    assert [*map(type, before.values())] == [*map(type, after.values())] and before != after
    assert isinstance(json.loads(served["credentials.json"])["key_weight"], float)
    for path in (".netrc", ".pgpass", ".envrc"):
        pattern = re.escape(files[path].strip()).replace("swordfish", "(?!swordfish)[a-z]{9}")
        assert re.fullmatch(pattern, served[path])
