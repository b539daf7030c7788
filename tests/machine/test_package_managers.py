"""The user sets a project up, the agent adds a dependency, and the user goes on."""

import os
import sys
from dataclasses import dataclass

import pytest

from tests.machine import packages
from tests.machine.user import contents, needs, outside, put

pytestmark = pytest.mark.slow

IMPORT = "python -c 'import first, second'"
REQUIRE = "node -e 'require(`first`); require(`second`)'"


@dataclass
class Project:
    set_up: str
    add: str  # for the package `{}`
    use: str  # prints the names of the first two
    environment: str = ""  # in the workspace; it must not be made anew
    catch_up: str = ":"  # if the environment lies in the home, where the user's is unchanged


def pip(index, home, ws):
    packages.wheels(index)
    put(home / ".config/pip/pip.conf", f"[global]\nindex-url = {index.url}\n")
    add = ".venv/bin/pip install --disable-pip-version-check {}"
    return Project(f"{sys.executable} -m venv .venv", add, f".venv/bin/{IMPORT}", ".venv")


def uv(index, home, ws):
    packages.wheels(index)
    put(home / ".config/uv/uv.toml", f'[[index]]\nurl = "{index.url}"\ndefault = true\n')
    set_up = f"uv init -q --bare --python {sys.executable} && uv venv --python {sys.executable}"
    return Project(set_up, "uv add {}", f"uv run {IMPORT}", ".venv")


def poetry(index, home, ws):
    packages.wheels(index)
    put(ws / "pyproject.toml", "[tool.poetry]\npackage-mode = false\n")
    set_up = f"poetry source add own {index.url}"
    return Project(set_up, "poetry add {}", f"poetry run {IMPORT}", catch_up="poetry install")


def conda(index, home, ws):
    packages.conda_packages(index)
    settings = f"channels: [{index.url}]\nenvs_dirs: [~/envs]\npkgs_dirs: [~/.conda/pkgs]\n"
    put(home / ".condarc", f"{settings}notify_outdated_conda: false\n")
    add, use = "conda install -qy --override-channels -c " + index.url + " -n app {}", "conda run"
    return Project(
        f"conda create -qy --override-channels -c {index.url} -n app",
        add,
        f"{use} -n app sh -c 'first; second'",
        catch_up=add.format("second"),
    )


def _node(index, home, ws):
    packages.npm_packages(index)
    put(ws / "package.json", '{"name": "app"}')
    put(home / ".npmrc", f"registry={index.url}\naudit=false\nupdate-notifier=false\n")


def npm(index, home, ws):
    _node(index, home, ws)
    return Project(":", "npm install {}", REQUIRE, "node_modules/first")


def pnpm(index, home, ws):
    _node(index, home, ws)
    return Project(":", "pnpm add {}", f"pnpm exec {REQUIRE}", "node_modules/.pnpm/first@1.0.0")


def yarn(index, home, ws):
    _node(index, home, ws)
    put(home / ".yarnrc", f'registry "{index.url}"\ndisable-self-update-check true\n')
    settings = f'npmRegistryServer: "{index.url}"\nunsafeHttpWhitelist: [127.0.0.1]\n'
    put(home / ".yarnrc.yml", f"{settings}enableTelemetry: false\n")
    return Project(":", "yarn add {}", f"yarn {REQUIRE}", catch_up="yarn install")


def cargo(index, home, ws):
    packages.crates(index)
    mirror = f'[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+{index.url}/"'
    put(home / ".cargo/config.toml", f'{mirror}\n[registry]\ntoken = "CANARY"\n')
    put(ws / "Cargo.toml", '[package]\nname = "app"\nedition = "2021"\n[dependencies]\n')
    put(ws / "src/lib.rs", '#[test] fn both() { println!("{}\\n{}", first::NAME, second::NAME) }')
    add = """echo '{} = "1"' >> Cargo.toml && cargo check -q"""
    return Project(":", add, "cargo test -q --lib -- --nocapture", "target")


def go(index, home, ws):
    packages.go_modules(index)
    put(home / ".config/go/env", f"GOPROXY={index.url}\nGOSUMDB=off\nGOFLAGS=-modcacherw\n")
    put(ws / "go.mod", "module app\ngo 1.20\n")
    imports = 'import ("example.com/first"; "example.com/second"; "os")'
    main = 'func main() { os.Stdout.WriteString(first.Name + "\\n" + second.Name + "\\n") }'
    put(ws / "main.go", f"package main\n{imports}\n{main}\n")
    return Project("go build os", "go get example.com/{}", "go run .")


def mvn(index, home, ws):
    packages.poms(index)
    mirror = f"<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{index.url}</url></mirror>"
    server = "<server><id>other</id><username>me</username><password>CANARY</password></server>"
    settings = f"<settings><mirrors>{mirror}</mirrors><servers>{server}</servers></settings>"
    put(home / ".m2/settings.xml", settings)
    for name in packages.NAMES:
        parent = f"<parent>{packages.maven_name(name)}<relativePath/></parent>"
        put(ws / f"{name}.xml", packages.POM.format(f"{parent}<artifactId>app</artifactId>"))
    # Java takes the home from the password file.
    add = f"mvn -q -Duser.home={home} -f {{0}}.xml validate >&2 && echo {{0}}"
    return Project(":", add, f"{add.format('first')} && {add.format('second')}")


MANAGERS = [pip, uv, poetry, conda, npm, pnpm, yarn, cargo, go, mvn]


@pytest.mark.parametrize(
    "manager", [pytest.param(each, marks=needs(each.__name__)) for each in MANAGERS]
)
def test_the_agent_adds_a_dependency_and_the_user_goes_on(agent, index, home, ws, manager):
    project = manager(index, home, ws)
    outside(ws, f"{project.set_up} && {project.add.format('first')}")
    marker = ws / project.environment / "made-by-the-user"
    marker.touch()
    before = contents(home)

    inside = agent(host_ports=[index.server_port])
    text = inside.run(project.add.format("second"))
    assert text.startswith("exit_code: 0"), text
    assert ("tell them what to run" in text) == (manager in (poetry, conda)), text
    text = inside.run(project.use)
    assert "first\nsecond\n" in text and "sandbox:" not in text, text
    assert "CANARY" not in inside.run("cat ~/.cargo/config.toml ~/.m2/settings.xml")
    inside.tools.close()
    assert contents(home) == before

    text = agent().run(project.use)  # another conversation, which can't reach the index
    assert "first\nsecond\n" in text, text

    outside(ws, project.catch_up)
    assert "first\nsecond\n" in outside(ws, project.use)
    outside(ws, project.add.format("third"))
    assert os.path.exists(marker)
