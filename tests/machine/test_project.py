"""The project's own environment, and the user's package caches."""

import sys
import venv

import pytest

from tests.machine.user import contents, needs, program
from tests.sandbox.agent import Agent

PREFIX = "python -c 'import sys; print(sys.prefix)'"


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


def test_python_sees_an_edit_of_the_same_size_within_a_second(agent, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    inside = agent()
    inside.call("write_file", path="sum.py", content="print(5 - 2)\n")
    for old, new, shown in [("-", "+", "7"), ("+", "-", "3"), ("-", "*", "10")]:
        inside.run("python -m sum")
        inside.call("edit_file", path="sum.py", old_string=old, new_string=new)
        assert f"stdout:\n{shown}\n" in inside.run("python -m sum")


@needs("uv")
def test_a_venv_whose_python_is_out_of_reach_is_not_rebuilt(agent, home, ws):
    venv.create(base := home / "opt/python", symlinks=False)
    venv.create(ws / ".venv", symlinks=True)
    (ws / ".venv/bin/python").unlink()
    (ws / ".venv/bin/python").symlink_to(base / "bin/python")
    (ws / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    before = contents(ws / ".venv")
    text = agent().run("uv run --offline python -V")
    assert "is kept as it is" in text
    assert contents(ws / ".venv") == before
