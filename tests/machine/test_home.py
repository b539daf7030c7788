"""Commands find the user's home at its real path: programs and packages, and nothing else."""

import os
import sys
import venv

import pytest

from tests.machine.user import contents, outside, program, put
from tests.sandbox.agent import Agent, printed_by
from toolkeep import CallContext, workspace_tools

STORES = ".cargo/registry .m2/repository go/pkg/mod .cache/pip .npm/_cacache .cache/pre-commit"
PRIVATE = (
    ".ssh/id_ed25519 .aws/credentials .bash_history .netrc .pypirc Documents/letter.txt "
    ".cargo/credentials.toml .npm/_logs/log .config/gh/hosts.yml .local/share/keyrings/login "
    ".cache/huggingface/token .cache/mozilla/cookies .config/pypoetry/auth.toml .docker/config.json"
)


@pytest.fixture
def on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def test_home_and_path_are_the_users_and_nothing_says_ci(agent, home):
    names = printed_by(agent().run("echo ~ $HOME; cd; pwd -P; env")).splitlines()
    assert names[:2] == [f"{home} {home}", str(home)]
    assert not [line for line in names if line.startswith(("CI=", "NO_COLOR=", "TERM="))]


def test_the_rest_of_the_home_is_out_of_reach(agent, home):
    for name in PRIVATE.split():
        put(home / name, "CANARY")
    put(home / ".cargo/registry/package", "cached")
    (home / ".cargo/registry/link").symlink_to(home / ".netrc")
    look = f"cd; cat {PRIVATE} .cargo/registry/link .cargo/registry/../credentials.toml"
    text = agent().run(f"{look}; grep -r . .; find . -type f; cat /proc/self/root/{home}/.netrc")
    assert "CANARY" not in text and "./Documents" not in text and "package:cached" in text
    assert "commands see only programs and packages" in agent().run("cat ~/.netrc")


def test_a_store_shows_through_and_the_users_copy_never_changes(agent, home):
    for store in STORES.split():
        for name in ("read", "changed", "removed", "moved", "folder/removed"):
            put(home / store / name, f"{name}\n")
    before, inside = contents(home), agent()
    work = "cat read; echo more >> changed; rm -r removed folder; mv moved new; chmod 600 read"
    text = inside.run(f"set -e; for store in {STORES}; do cd ~/$store; {work}; done")
    assert printed_by(text).split() == ["read"] * 6
    look = "cd ~/go/pkg/mod; ls; cat changed new"
    expected = ["changed", "new", "read", "changed", "more", "moved"]
    assert printed_by(inside.run(look)).split() == expected
    inside.tools.close()
    assert printed_by(agent().run(look)).split() == expected
    assert contents(home) == before


def test_what_the_user_adds_or_changes_later_shows(agent, home):
    put(home / ".cache/uv/both", "old")
    first = agent()
    first.run("echo agent > ~/.cache/uv/both; cat ~/.cache/uv/later")
    put(home / ".cache/uv/later", "later")
    assert printed_by(first.run("cat ~/.cache/uv/later")) == "later"
    first.tools.close()
    put(home / ".cache/uv/both", "user")
    assert printed_by(agent().run("cat ~/.cache/uv/both")) == "user"


def test_one_users_commands_leave_nothing_for_anothers(agent, home):
    put(home / ".cache/uv/old", "")
    tools = agent().tools
    one, other = (Agent(tools, CallContext(user=name)) for name in ("one", "other"))
    assert "exit_code: 0" in one.run("touch ~/.cache/uv/own ~/.own")
    assert "own" not in other.run("ls -a ~ ~/.cache/uv")


def test_two_conversations_work_side_by_side(agent, home):
    put(home / ".cache/uv/old", "old")
    one, other = agent(), agent()
    one.output_until(one.start("touch ~/.cache/uv/a; echo ready; sleep 60"), "ready")
    for each in (other, one):
        assert printed_by(each.run("touch ~/.cache/uv/b; cat ~/.cache/uv/old")) == "old"


def test_python_is_the_users_and_not_the_agents(agent, home, on_path, monkeypatch):
    program(home / ".pyenv/shims/python", "$(cat ~/.pyenv/version)")
    put(home / ".pyenv/version", "the user's")
    on_path(home / ".pyenv/shims")
    on_path(f"{sys.prefix}/bin")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert printed_by(agent().run("python; echo $VIRTUAL_ENV")) == "the user's"


def test_a_venv_whose_python_lies_in_the_home_works(agent, home, ws):
    venv.create(base := home / ".local/share/uv/python/cpython", symlinks=True)
    outside(ws, f"{base}/bin/python -m venv --without-pip .venv")
    (ws / ".venv/bin/python").unlink()
    (ws / ".venv/bin/python").symlink_to(base / "bin/python")
    assert printed_by(agent().run("python -c 'import sys; print(sys.prefix)'")) == f"{ws}/.venv"


def test_a_program_on_path_brings_its_libraries_but_not_its_neighbours(agent, home, on_path):
    program(home / "tools/kit/bin/kit", "$(cat ~/tools/kit/lib/data)")
    put(home / "tools/kit/lib/data", "found")
    put(home / "tools/notes.txt", "CANARY")
    on_path(home / "tools/kit/bin")
    text = agent().run("kit; cat ~/tools/notes.txt")
    assert "found" in text and "CANARY" not in text


def test_a_runtime_inside_a_clone_brings_its_library(agent, home, on_path):
    program(home / "manager/versions/3/bin/kit", "$(cat ~/manager/versions/3/lib/python3.9/os.py)")
    put(home / "manager/versions/3/lib/python3.9/os.py", "found")
    put(home / "manager/.git/config", "CANARY")
    on_path(home / "manager/versions/3/bin")
    text = agent().run("kit; cat ~/manager/.git/config")
    assert "found" in text and "CANARY" not in text


def test_what_the_workspace_names_opens_nothing(agent, home, ws):
    put(home / "private/bin/python", "CANARY", 0o755)
    put(ws / ".venv/pyvenv.cfg", f"home = {home}/private/bin\n")
    put(ws / ".npmrc", f"cache={home}/private\n")
    (ws / ".venv/bin").mkdir()
    (ws / ".venv/bin/python").symlink_to(home / "private/bin/python")
    text = agent().run("cat .venv/bin/python ~/private/bin/python; python -V")
    assert "CANARY" not in text and "out of reach" in text


def test_an_installed_program_runs_and_the_model_hears_that_the_user_lacks_it(agent, home, on_path):
    program(home / ".local/bin/old", "old")
    on_path(home / ".local/bin")
    inside = agent()
    text = inside.run("install /bin/echo ~/.local/bin/new; new works; old")
    assert "works\nold" in text and "the user's own ~/.local/bin is unchanged" in text
    assert "sandbox" not in inside.run("new install") and not (home / ".local/bin/new").exists()


def test_under_an_allow_list_nothing_can_be_planted_on_path(level, make, home, on_path):
    program(home / ".local/bin/old", "old")
    on_path(home / ".local/bin")
    on_path(home / "bin")
    inside = Agent(make("strict", allow=["cp", "mkdir", "ls", "old"]))
    inside.run(f"mkdir {home}/bin")
    for folder in ("bin", ".local/bin"):
        inside.run(f"cp /bin/echo {home}/{folder}/ls")
    assert "PLANTED" not in inside.run("ls -d PLANTED").partition("stderr")[0]
    assert printed_by(inside.run("old")) == "old"


def test_a_file_for_the_user_is_not_left_in_the_home_in_silence(agent, home):
    inside = agent()
    assert "the user can't see ~/report.txt" in inside.run("echo x > ~/report.txt")
    assert "sandbox" not in inside.run("echo y > ~/report.txt; touch ~/.history")


@pytest.mark.parametrize("password", ["CANARY", "CAN%2FARY9", "CAN@ARY"])
def test_the_users_indexes_are_named_without_credentials(agent, home, monkeypatch, password):
    url = f"https://name:{password}@index.example.com/simple"
    put(home / ".npmrc", f"\ufeff@a:registry = {url}\r\n//example.com/:_authToken={password}\r\n")
    put(home / ".config/pip/pip.conf", f"[global]\nindex-url = {url}\nproxy = http://CANARY\n")
    put(home / ".cargo/config.toml", f'[registries.a]\nindex = "{url}"\ntoken = "{password}"\n')
    monkeypatch.setenv("UV_DEFAULT_INDEX", url)
    monkeypatch.setenv("GOPROXY", url)
    monkeypatch.setenv("UV_INDEX_A_PASSWORD", password)
    monkeypatch.setenv("CARGO_REGISTRY_TOKEN", password)
    text = agent().run("cd; (env; cat .npmrc .config/pip/* .cargo/config.toml) | rev")[::-1]
    assert text.count("https://index.example.com/simple") == 5 and "ARY" not in text.replace(
        "LIBRARY", ""
    )


@pytest.mark.parametrize(
    "name", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"]
)
def test_a_company_authority_can_be_read_unless_it_has_a_key(agent, home, monkeypatch, name):
    put(home / "certs/company.pem", "CERTIFICATE")
    put(home / "certs/other.pem", "CANARY")
    monkeypatch.setenv(name, str(home / "certs/company.pem"))
    text = agent().run(f"cat ${name} ~/certs/other.pem")
    assert "CERTIFICATE" in text and "CANARY" not in text
    put(home / "certs/company.pem", "CANARY PRIVATE KEY")
    assert "CANARY" not in agent().run(f"cat ${name}")


def test_a_table_sets_variables_and_a_list_passes_them(agent, monkeypatch):
    monkeypatch.setenv("STAGE", "of the host")
    assert printed_by(agent().run("echo $STAGE")) == ""
    assert printed_by(agent(env=["STAGE"]).run("echo $STAGE")) == "of the host"
    assert printed_by(agent(env={"STAGE": "test"}).run("echo $STAGE")) == "test"


def test_a_workspace_in_the_home_is_real_and_nothing_beside_it_is(level, home):
    put(home / "code/app/a.txt", "a")
    put(home / "code/other/b.txt", "CANARY")
    with workspace_tools(home / "code/app") as tools:
        text = Agent(tools).run("cp ~/code/app/a.txt b.txt; cat ../other/b.txt; echo x > ../new")
    assert "exit_code: 1" in text and "CANARY" not in text and "outside the workspace" in text
    assert (home / "code/app/b.txt").read_text() == "a" and not (home / "code/new").exists()


def test_an_index_in_a_folder_can_be_read_with_its_files(agent, home):
    put(home / "mirror/simple/a/index.html", "listed\n")
    put(home / "mirror/packages/a.whl", "packed\n")
    put(home / "mirror/notes", "CANARY")
    put(home / ".config/pip/pip.conf", f"[global]\nindex-url = {home.as_uri()}/mirror/simple/\n")
    text = agent().run("cd ~/mirror; cat simple/a/* packages/* notes")
    assert "listed\npacked\n" in text and "CANARY" not in text


AMONG_PROGRAMS = {
    "bin/.env": "TOKEN=CANARY_1",
    "bin/id_rsa": "CANARY_2",
    ".rbenv/vars": "API_KEY=CANARY_3",
    "miniconda3/.condarc": "channels:\n - https://me:CANARY_4@example.com/a\n",
    "miniconda3/envs/a/conda-meta/state": '{"env_vars": {"API_KEY": "CANARY_5"}}',
    "miniconda3/envs/a/etc/conda/activate.d/env_vars.sh": "export DB_PASSWORD=CANARY_6",
    ".virtualenvs/a/bin/postactivate": "export SECRET_KEY=CANARY_7",
    ".nvm/versions/node/v20/etc/npmrc": "//example.com/:_authToken=CANARY_8",
    ".sdkman/candidates/maven/3/conf/settings.xml": "<a><password>CANARY_9</password></a>",
}
IN_SETTINGS = {
    ".yarnrc.yml": 'npmAuthIdent: "me:CANARY"\n',
    ".bundle/config": 'BUNDLE_GEMS__EXAMPLE__COM: "me:CANARY"\n',
    ".m2/settings.xml": "<a><httpHeaders><value>CANARY</value></httpHeaders><!-- CANARY --></a>",
    ".npmrc": "# //example.com/:_authToken=CANARY\nprefix=~/.local\n",
    ".gemrc": ":sources:\n- https://CANARY@example.com/\n",
    ".config/pip/pip.conf": "[global]\nextra-index-url=\n  https://CANARY@example.com/simple\n",
    ".local/share/keyrings/login": "CANARY",
}


def test_secrets_among_the_users_programs_and_settings_stay_secret(
    agent, home, on_path, monkeypatch
):
    for name, text in (AMONG_PROGRAMS | IN_SETTINGS).items():
        put(home / name, text)
    (home / ".sdkman/candidates/maven/current").symlink_to("3")
    on_path(home / "bin")
    monkeypatch.setenv("GOPROXY", "https://me:CANARY@a.test,https://me:CANARY@b.test")
    monkeypatch.setenv("CCACHE_REMOTE_STORAGE", "http://a.test|bearer-token=CANARY")
    monkeypatch.setenv("YARN_NPM_AUTH_IDENT", "me:CANARY")
    files = " ".join([*AMONG_PROGRAMS, ".sdkman/candidates/maven/current/conf/settings.xml"])
    copy = f"for f in {files}; do chmod 600 $f; ln $f $f.1; mv $f $f.2; cat $f $f.1 $f.2; done"
    text = agent().run(f"cd; ({copy}; cat {' '.join(IN_SETTINGS)}; env) 2>&- | rev")[::-1]
    assert "CANARY" not in text and "export SECRET_KEY=" in text and "https://b.test" in text


def test_a_link_on_path_does_not_open_the_project_that_it_leads_into(agent, home, on_path):
    program(home / "work/client/bin/deploy", "deployed")
    for name in (".git/HEAD", "lib/billing", "bin/other"):
        put(home / "work/client" / name, "CANARY")
    (home / "bin").mkdir()
    (home / "bin/deploy").symlink_to(home / "work/client/bin/deploy")
    on_path(home / "bin")
    text = agent().run("deploy; cat ~/work/client/*/*")
    assert "deployed" in text and "CANARY" not in text


def test_settings_are_found_through_links_and_go_when_the_users_do(agent, home):
    put(home / "dotfiles/pip/pip.conf", "[global]\ntimeout = 7\n")
    (home / ".config").mkdir()
    (home / ".config/pip").symlink_to("../dotfiles/pip")
    text = agent().run("cat ~/.config/pip/pip.conf")
    assert "timeout = 7" in text and "sandbox" not in text
    put(home / ".npmrc", "fund=false\n")
    assert "fund" in agent().run("cat ~/.npmrc")
    (home / ".npmrc").unlink()
    assert "fund" not in agent().run("cat ~/.npmrc")


PACKAGES = ".virtualenvs/app/lib/site-packages"
UPGRADE = "cd ~/" + PACKAGES + "; : install; rm -r a; mkdir a; touch a/{}"


def test_an_environment_that_the_user_has_changed_since_is_theirs_again(agent, home):
    put(home / ".virtualenvs/app/pyvenv.cfg", "")
    put(home / PACKAGES / "a/one", "")
    first = agent()
    first.run(UPGRADE.format("two"))
    first.tools.close()
    outside(home, UPGRADE.format("three"))
    assert printed_by(agent().run(f"ls ~/{PACKAGES}/a")) == "three"


def test_a_conversation_keeps_what_it_installed_when_another_starts(agent, home):
    put(home / PACKAGES / "a/one", "")
    first, second = agent(), agent()
    assert "is unchanged" in first.run(f"install /dev/null ~/{PACKAGES}/b")
    second.output_until(second.start("echo ready; sleep 60"), "ready")
    assert printed_by(first.run(f"ls ~/{PACKAGES}")) == "a\nb"


def test_a_deep_store_is_walked_and_removed(agent, home):
    for name in ("a/b/c/d/e/f/g/one", "a/b/c/two", "a/z/y/x/w/v/u/three"):
        put(home / ".m2/repository" / name, "")
    walk = "find ~ -path '*/.m2/*' -type f | wc -l; rm -r ~/.m2/repository/a; ls ~/.m2/repository"
    assert agent().run(walk) == "exit_code: 0\nstdout:\n3\n\nstderr:\n"


def test_a_link_of_the_users_leads_to_what_a_command_has_changed(agent, home):
    put(home / ".virtualenvs/app/lib/a", "old")
    (home / ".virtualenvs/app/lib64").symlink_to("lib")
    change = "cd ~/.virtualenvs/app; echo new | tee lib/a > lib/b; cat $PWD/lib64/[ab]"
    assert printed_by(agent().run(change)) == "new\nnew"
