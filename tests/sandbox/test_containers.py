"""Where people deploy: in a container like Docker's, as root and as an ordinary user."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.sandbox.container import NOBODY, REPOSITORY, container

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="needs root"),
]
CLEAN = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
NO_FILTER = {"seccomp": False, "masked": False}


@pytest.fixture
def home(full):
    """A folder that anyone can reach. Making a container takes what level full takes."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o755)
        yield path


def python(home, *arguments, cwd=None, variables=None, **settings):
    command = container([sys.executable, *arguments], **settings)
    environment = CLEAN | {"HOME": home} | (variables or {})
    return subprocess.run(command, cwd=cwd or home, env=environment, capture_output=True, text=True)


def doctor(home, *arguments, **settings):
    done = python(home, "-m", "toolkeep", "doctor", "--json", *arguments, **settings)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


README_EXAMPLE = """
import pathlib, re, sys
sys.path.append(sys.argv[1] + "/examples")
from scripted import langchain_model
edit = ("write_file", {"path": "fixed.txt", "content": "yes"})
commit = ("shell_exec", {"command": "git switch -c fix && git add -A && git commit -m Fix"})
model = langchain_model([[edit, commit]])
readme = pathlib.Path(sys.argv[1], "README.md").read_text()
exec(re.search("```python(.*?)```", readme, re.DOTALL)[1])
print(workspace_tools("project").execute("shell_exec", {"command": "cat .env"}).text)
log = {"command": "git log --format=%s KEPT_HEAD"}  # the restore has taken the branch back
print(workspace_tools("project").execute("shell_exec", log).text)
"""


@pytest.mark.parametrize(
    ("user", "its_home"), [(0, "own"), (NOBODY, "own"), (NOBODY, "/nonexistent"), (4321, "/")]
)
def test_the_readme_example_and_a_strict_command_work_with_or_without_a_home(home, user, its_home):
    git = "git init -q; git config user.name A; git config user.email a@example.com"
    setup = f"mkdir tmp project; cd project; {git}; echo CANARY > .env; chown -R {user}:{user} .."
    subprocess.run(setup, shell=True, cwd=home, check=True)
    variables = {"HOME": home if its_home == "own" else its_home, "TMPDIR": f"{home}/tmp"}
    done = python(home, "-c", README_EXAMPLE, REPOSITORY, variables=variables, user=user)
    assert "+yes" in done.stdout and done.stdout.count("exit_code: 0") == 2, done.stderr
    assert "\nFix\n" in done.stdout and "CANARY" not in done.stdout
    assert not os.path.exists(f"{home}/project/fixed.txt") and not done.stderr

    arguments = ("--root", "project", "--preset", "developer")
    report = doctor(home, *arguments, variables=variables, user=user)
    assert report["problems"] == [] and os.path.exists(f"{report['history']}/history.db")


def test_doctor_names_each_obstacle_of_a_container(home):
    report = doctor(home, variables={"KUBERNETES_SERVICE_HOST": "cluster.example"})
    sandbox = report["sandbox"]
    assert sandbox["level"] == "guarded" and report["problems"] == []
    assert "seccompProfile.type: Unconfined" in sandbox["to_get_more"]
    assert "procMount: Unmasked" in sandbox["to_get_more"]


def test_a_masked_proc_alone_is_not_blamed_on_user_namespaces(home):
    sandbox = doctor(home, seccomp=False)["sandbox"]
    assert sandbox["level"] == "guarded"
    assert "/proc are masked" in sandbox["obstacles"][0]["cause"]


def test_root_without_capabilities_in_another_users_folder_is_told_why(home):
    os.chown(home, 1234, 1234)
    report = doctor(home, capabilities="", **NO_FILTER)
    assert "CAP_SETFCAP" in report["sandbox"]["obstacles"][0]["cause"]
    assert "It belongs to user 1234" in report["problems"][0]


def test_root_of_a_user_namespace_runs_commands_in_another_users_folder(home):
    os.chown(home, 1234, 1234)
    os.chmod(home, 0o777)
    script = """
import toolkeep
tools = toolkeep.workspace_tools(".", preset="coding")
print(tools.execute("shell_exec", {"command": "touch made"}).text)
"""
    command = ["unshare", "-Ur", sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=home, text=True).startswith("exit_code: 0")
    assert os.listdir(home) == ["made"]


@pytest.fixture
def rerun(home, pytestconfig):
    def rerun(*selection, user, **settings):
        os.chown(home, user, user)
        options = ["-q", "-m", "", "--basetemp", f"{home}/t", "-p", "no:cacheprovider"]
        options += ["-o", "faulthandler_timeout=45"]  # so that a stall shows where it is
        if (seed := pytestconfig.getoption("sample")) is not None:
            options.append(f"--sample={seed}")
        arguments = ["-m", "pytest", *options, *selection]
        done = python(home, *arguments, cwd=REPOSITORY, user=user, **settings)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr

    return rerun


# The canaries, the race, and a sample of ordinary work, jobs, the proxy and git.
SAMPLE = (
    "the_table_holds or swapping or test_sockets or (builds_and_tests and (make or bash)) "
    "or a_later_call_reaches or a_listed_host_is_reached or a_script_ends_in_the_same_refs"
)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("user", [0, NOBODY])
def test_level_guarded_holds_in_a_container(rerun, user):
    """With TOOLKEEP_CONTAINER_TESTS=all, every test of the level runs there, for some minutes."""
    tests, chosen = ["tests/sandbox", "tests/git"], SAMPLE
    if os.environ.get("TOOLKEEP_CONTAINER_TESTS") == "all":
        tests += ["tests/tools/test_shell.py", "tests/undo", "tests/web/test_installs.py"]
        chosen = "not test_containers and not seatbelt"
    rerun(*tests, "-k", f"guarded and ({chosen})", user=user)


@pytest.mark.timeout(900)
def test_the_other_levels_and_the_file_tools_hold_for_an_ordinary_user(rerun):
    tests = ["tests/sandbox/test_canaries.py", "tests/sandbox/test_sandbox.py"]
    tests += ["tests/files/test_atomic.py", "tests/files/test_tree.py", "tests/tools/test_shell.py"]
    rerun(*tests, "-k", "not guarded", user=NOBODY, **NO_FILTER)


@pytest.mark.timeout(900)
@pytest.mark.skipif("TOOLKEEP_POSTGRES" not in os.environ, reason="needs PostgreSQL")
def test_an_ordinary_user_starts_postgresql(rerun):
    variables = {"TOOLKEEP_POSTGRES": os.environ["TOOLKEEP_POSTGRES"]}
    tests = ["tests/machine/test_ports.py", "-k", "postgresql"]
    rerun(*tests, user=NOBODY, variables=variables, **NO_FILTER)
