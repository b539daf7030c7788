"""The project's own environment, and the user's package caches."""

import functools
import hashlib
import http.server
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import venv
import zipfile

import pytest

from tests.sandbox.agent import Agent

PREFIX = "python -c 'import sys; print(sys.prefix)'"


def put(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def program(path, says):
    put(path, f"#!/bin/sh\necho {says}\n", 0o755)


def needs(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"needs {name}")


@pytest.fixture
def project(ws):
    venv.create(ws / ".venv", symlinks=True)
    program(ws / "node_modules/.bin/tsc", "the top one")
    program(ws / "web/node_modules/.bin/tsc", "the nearest one")


def test_the_projects_programs_come_first(level, project, make, ws):
    agent = Agent(make(project_env=True))
    assert (
        agent.run(f"{PREFIX}; tsc")
        == f"exit_code: 0\nstdout:\n{ws}/.venv\nthe top one\n\nstderr:\n"
    )
    assert f"{ws}/.venv\nthe nearest one" in agent.run(f"{PREFIX}; tsc", workdir="web")


def test_an_environment_works_in_the_command_that_makes_it(full, make, ws):
    command = f"{sys.executable} -m venv --without-pip .venv && {PREFIX}"
    assert f"{ws}/.venv" in Agent(make(project_env=True)).run(command)


def test_a_tool_that_the_environment_lacks_is_not_replaced_in_silence(full, project, make):
    assert ".venv had no pytest" in Agent(make(project_env=True)).run("pytest --version")


def test_without_the_setting_a_note_says_what_was_not_used(full, project, make, ws):
    agent = Agent(make(project_env=False))
    text = agent.run(PREFIX)
    assert f"{ws}/.venv\n" not in text and "not used; run .venv/bin/python" in text
    assert "run node_modules/.bin/tsc" in agent.run("tsc")
    for command in (f".venv/bin/{PREFIX}", f". .venv/bin/activate; {PREFIX}", "echo python"):
        assert "not used" not in agent.run(command)


def test_under_an_allow_list_a_planted_program_does_not_pass_for_a_listed_one(
    full, project, make, ws
):
    program(ws / ".venv/bin/ls", "PLANTED")
    text = Agent(make("strict", project_env=True)).run("ls")
    assert "PLANTED" not in text and "the user can allow .venv/bin/ls" in text


def test_a_planted_program_does_not_pass_for_the_wrapper(project, make, ws):
    program(ws / ".venv/bin/nice", "PLANTED")
    text = Agent(make(project_env=True, wrapper=["nice"])).run(PREFIX)
    assert f"stdout:\n{ws}/.venv\n" in text


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's home, which must be the same after the test's commands."""
    monkeypatch.setenv(
        "RUSTUP_HOME", os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.upper().startswith(("XDG_C", "PIP_", "UV_", "NPM_", "CARGO_", "GO", "MAVEN")):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def offline(make, home, command):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}

    before = contents()
    text = Agent(make(project_env=True, timeout=170)).run(command)
    assert contents() == before
    return text


def test_caches_can_be_read_but_not_changed_and_credentials_stay_out_of_reach(level, make, home):
    caches = ".cargo/registry .cargo/git .m2/repository go/pkg/mod .cache/pip/wheels"
    caches += " .npm/_cacache/content-v2"
    put(home / ".npm/_cacache/index-v5/entry", "")
    secrets = ".npmrc .npm/_logs/log .cargo/credentials.toml .m2/settings.xml .config/pip/pip.conf"
    for cache in caches.split():
        put(home / cache / "package", "cached\n")
    for secret in secrets.split():
        put(home / secret, "CANARY")
    named = "$npm_config_cache/_cacache/content-v2 $CARGO_HOME/git $GOMODCACHE"
    named += " $PIP_CACHE_DIR/wheels"  # which is shared only with an overlay
    text = offline(
        make,
        home,
        f"for c in {named}; do cat $c/package; done; cd {home}; cat {secrets}; "
        f"cat $CARGO_HOME/git/../credentials.toml; for c in {caches}; do cat $c/package; "
        "echo x > $c/package; touch $c/new; rm -r $c/package; done",
    )
    assert text.count("cached\n") == (10 if level == "full" else 8) and "CANARY" not in text


def test_the_users_indexes_are_named_without_their_credentials(level, make, home, monkeypatch):
    url = "https://name:CANARY@index.example.com/simple"
    put(
        home / ".npmrc",
        f"\ufeff@own:registry = {url}\r\n//index.example.com/:_authToken=CANARY\r\n",
    )
    put(home / ".config/pip/pip.conf", f"[global]\nindex-url = {url}?key=CANARY\nproxy = CANARY\n")
    monkeypatch.setenv("PIP_TRUSTED_HOST", "index.example.com")
    put(home / ".cargo/config.toml", f'[registries.own]\nindex = "{url}"\ntoken = "CANARY"\n')
    monkeypatch.setenv("UV_DEFAULT_INDEX", url)
    text = offline(make, home, "cd; cat .npmrc .pip/* .config/uv/* .cargo/config.toml")
    assert text.count("https://index.example.com/simple") == 4 and "CANARY" not in text
    assert "trusted-host = index.example.com" in text


def test_pip_is_given_an_extra_index_in_a_folder_only_if_it_can_read_that(guarded, make, home, ws):
    kept = f"{ws.as_uri()}/simple https://index.example.com/simple"
    put(home / ".config/pip/pip.conf", f"[global]\nextra-index-url = {home.as_uri()} {kept}\n")
    assert f"extra-index-url = {kept}\n" in offline(make, home, "cat ~/.pip/pip.conf")


def test_without_overlays_a_conversation_that_downloads_has_caches_of_its_own(guarded, make, home):
    put(home / "go/pkg/mod/old", "")
    agent = Agent(make("developer", approve=lambda request: True))
    look = 'echo "<$GOMODCACHE>"'
    assert f"<{home}/go/pkg/mod>" in agent.run(look)
    assert "<>" in agent.run(look, hosts=["index.example.com"]) and "<>" in agent.run(look)


def test_a_cache_that_starts_empty_is_named_once(guarded, make, home):
    put(home / ".cache/uv/old", "")
    put(home / "go/pkg/mod/old", "")
    agent = Agent(make("developer", approve=lambda request: True))
    assert "cache" not in agent.run(": go cargo")
    assert "the user's uv cache can't be shared" in agent.run(": uv")
    assert "cache" not in agent.run(": uv")
    text = agent.run(": go cargo", hosts=["index.example.com"])
    assert "the user's go cache can't be shared" in text and "cargo" not in text


def test_a_cache_without_packages_is_not_missed(make, home):
    put(home / ".cache/pip/selfcheck/state", "")
    assert "cache" not in Agent(make("developer")).run(": pip")


ON_AN_OVERLAY = """
import sys, toolkeep
tools = toolkeep.workspace_tools(sys.argv[1], preset="developer")
for command in ("true", ": go", ": go"):
    print(tools.execute("shell_exec", {"command": command}).text)
"""


def test_a_cache_whose_overlay_fails_is_named_once(full, home, ws, tmp_path):
    put(home / "go/pkg/mod/old", "")
    mount = "mkdir l u w m && mount -t overlay o -o lowerdir=l,upperdir=u,workdir=w m || exit 77"
    script = f'{mount}; TMPDIR="$PWD/m" exec "$1" -c "$2" "$3"'
    as_root = "-m" if os.geteuid() == 0 else "-Urm"
    command = ["unshare", as_root, "sh", "-c", script, "sh", sys.executable, ON_AN_OVERLAY, ws]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs an overlay for the temporary folder")
    assert done.stdout.count("the user's go cache can't be shared") == 1, done.stdout + done.stderr


BACK_END = """
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: a\\nVersion: 1\\n")
        wheel.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("a-1.dist-info/RECORD", "")
    return "a-1-py3-none-any.whl"
"""


@pytest.mark.slow
def test_pip_builds_a_wheel_offline(level, make, home, ws):
    pytest.importorskip("pip")
    put(home / ".cache/pip/wheels/old", "")
    system = '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n'
    (ws / "a-1.tar.gz").write_bytes(tarball({"a-1/pyproject.toml": system, "a-1/b.py": BACK_END}))
    text = offline(make, home, f"{sys.executable} -m pip install --no-index -f . -t site a")
    assert "Successfully installed a-1" in text, text


@pytest.mark.parametrize("password", ["CAN/ARY", "CAN@ARY", "CAN?ARY"])
def test_a_password_is_left_out_whatever_it_holds(password):
    scoped = "https://index.example.com:8443/@own/"
    both = f"https://name:{password}@index.example.com/simple#CANARY {scoped}"
    assert mirrors._address(both) == f"https://index.example.com/simple {scoped}"


def test_maven_keeps_a_repository_that_the_user_has_opened(full, make, home):
    (home / ".m2").mkdir()
    assert "user.home" in Agent(make()).run("printenv MAVEN_OPTS")
    assert "user.home" not in Agent(make(writable=[home / ".m2"])).run("printenv MAVEN_OPTS")


def test_what_a_command_adds_to_a_cache_lasts_for_its_conversation(full, make, home):
    put(home / "go/pkg/mod/old", "")
    agent = Agent(make(project_env=True))
    agent.run("touch $GOMODCACHE/new")
    put(home / ".cache/uv/later", "")  # which makes the launcher start again
    assert agent.run(": go; ls $GOMODCACHE") == "exit_code: 0\nstdout:\nnew\nold\n\nstderr:\n"
    assert "new" not in Agent(make(project_env=True)).run("ls $GOMODCACHE")


@pytest.mark.slow
@needs("mvn")
@pytest.mark.parametrize("project_env", [False, True])
def test_maven_builds_offline(level, make, home, ws, project_env):
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<artifactId>{}</artifactId>{}</project>"
    name = "<groupId>g</groupId><version>1</version>"
    folder = home / ".m2/repository/g/parent/1"
    put(folder / "parent-1.pom", pom.format(name, "parent", "<packaging>pom</packaging>"))
    put(folder / "_remote.repositories", "parent-1.pom>company-mirror=\n")
    parent = f"<parent>{name}<artifactId>parent</artifactId></parent>"
    put(ws / "pom.xml", pom.format(parent if project_env else name, "child", ""))
    command = "mvn -B -o validate"
    text = offline(make, home, command) if project_env else Agent(make()).run(command)
    assert "BUILD SUCCESS" in text, text


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def index(tmp_path):
    """A folder, and the address at which it is served. Commands can't reach it."""
    (folder := tmp_path / "index").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def outside(ws, command):
    environment = os.environ | {"no_proxy": "*", "NO_PROXY": "*"}
    subprocess.run(command, shell=True, cwd=ws, env=environment, check=True, capture_output=True)


@pytest.mark.slow
@needs("npm")
def test_npm_installs_offline(level, make, home, ws, index):
    folder, url = index
    files = {"package/package.json": '{"name": "a", "version": "1.0.0"}'}
    (folder / "a.tgz").write_bytes(tarball(files | {"package/index.js": "console.log(6 * 7)"}))
    version = {"name": "a", "version": "1.0.0", "dist": {"tarball": f"{url}/a.tgz"}}
    put(folder / "a", json.dumps({"name": "a", "versions": {"1.0.0": version}}))
    put(ws / "package.json", json.dumps({"dependencies": {"a": "1"}}))
    put(home / ".npmrc", f"registry={url}\naudit=false\nupdate-notifier=false\n")
    outside(ws, "npm install && rm -r node_modules package-lock.json")
    text = offline(make, home, "npm install --offline && node -e 'require(`a`)'")
    assert "\n42\n" in text, text


@pytest.mark.slow
@needs("cargo")
def test_cargo_builds_offline(level, make, home, ws, index):
    folder, url = index
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tarball({"a-1.0.0/Cargo.toml": manifest.format("a"), "a-1.0.0/src/lib.rs": ""})
    (folder / "a.crate").write_bytes(crate)
    entry = {"name": "a", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    put(folder / "1/a", json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}))
    put(folder / "config.json", json.dumps({"dl": url + "/{crate}.crate"}))
    mirror = f'[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+{url}/"\n'
    put(home / ".cargo/config.toml", mirror + '[registry]\ntoken = "CANARY"\n')
    put(ws / "Cargo.toml", manifest.format("b") + '[dependencies]\na = "1"\n')
    put(ws / "src/lib.rs", "pub use a;")
    outside(ws, "cargo fetch")
    text = offline(make, home, "cargo check --offline && cat $CARGO_HOME/config.toml")
    assert text.startswith("exit_code: 0") and "CANARY" not in text, text


@pytest.mark.slow
def test_uv_installs_offline(full, make, home, ws, index):
    uv = shutil.which("uv", path=f"{sys.prefix}/bin:{os.environ['PATH']}")
    if not uv:
        pytest.skip("needs uv")
    folder, url = index
    with zipfile.ZipFile(folder / "a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("a.py", "print(6 * 7)")
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        wheel.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("a-1.dist-info/RECORD", "")
    put(folder / "a/index.html", '<a href="../a-1-py3-none-any.whl">a-1-py3-none-any.whl</a>')
    put(home / ".config/uv/uv.toml", f'[[index]]\nurl = "{url}"\ndefault = true\n')
    install = f"{uv} pip install a"
    outside(ws, f"{install} --python {sys.executable} --target {folder}/elsewhere")
    venv.create(ws / ".venv", symlinks=True)
    text = offline(make, home, f"{install} --offline && python -m a")
    assert "\n42\n" in text, text


@pytest.mark.slow
@needs("go")
def test_go_finds_its_modules_offline(level, make, home, ws, index):
    folder, url = index
    module, versions = "module example.com/a\n", folder / "example.com/a/@v"
    put(versions / "v1.0.0.mod", module)
    put(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/a@v1.0.0/go.mod", module)
        archive.writestr("example.com/a@v1.0.0/a.go", "package a\n")
    put(ws / "go.mod", "module b\ngo 1.20\nrequire example.com/a v1.0.0\n")
    put(ws / "b.go", 'package b\nimport _ "example.com/a"\n')
    outside(ws, f"GOPROXY={url} GOSUMDB=off GOFLAGS=-modcacherw go mod tidy")
    text = offline(make, home, "go build ./...")
    assert text.startswith("exit_code: 0"), text
