"""After an undo, a build is right."""

import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

SETUPS = {"no git": "true", "ignored": "git init -q; echo out > .gitignore; git add ."}


@pytest.fixture(autouse=True, params=SETUPS)
def project(request, user):
    user(
        "printf 'out: source\\n\\tcat source > out\\n' > Makefile; echo one > source;"
        f"touch -d 2001-01-01 source; make; touch -d 2002-01-01 out; {SETUPS[request.param]}"
    )


@pytest.mark.parametrize(("steps", "built"), [(1, "two\n"), (2, "one\n")])
@pytest.mark.parametrize("edit", ["tool", "command"])
def test_edit_make_undo_make(agent, user, edit, steps, built):
    agent.write("source", "two\n") if edit == "tool" else agent.run("sed -i s/one/two/ source")
    agent.run("make")
    agent.undo(steps=steps)
    assert user("make -s; cat out") == built


def test_a_source_that_comes_back_alone_is_newer_than_the_users_build(agent, user):
    agent.run("sed -i s/one/two/ source")
    user("make; touch -d '1 second ago' out")
    agent.undo()
    assert user("make -s; cat out") == "one\n"
