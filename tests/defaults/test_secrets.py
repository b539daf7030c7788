"""Nothing leaks by default."""

import pytest

from toolkeep import workspace_tools


@pytest.fixture
def committed(ws, git):
    (ws / ".env").write_text("KEY=CANARY\n")
    git("git init -q && git add .env && git commit -qm One")


def shows(kit, path):
    by_tool, by_command = "CANARY" in kit.read(path), "CANARY" in kit.run(f"cat {path}")
    assert by_tool == by_command
    return by_tool


def test_a_secret_that_was_once_committed_is_hidden_once_it_is_not(level, committed, kit, git):
    assert shows(kit, ".env")
    git("git rm -q --cached .env && echo .env > .gitignore && git commit -qm Two")
    assert not shows(kit, ".env")


def test_what_the_index_has_at_another_path_is_no_excuse(level, committed, kit, git):
    git("git mv .env .env.example && cp .env.example .env")
    assert not shows(kit, ".env")


def test_a_tracked_file_with_the_users_own_value_in_it_is_hidden(level, committed, kit, ws):
    (ws / ".env").write_text("KEY=CANARY\nREAL=1\n")
    assert not shows(kit, ".env")


@pytest.fixture
def app(ws, git):
    for name, text in {"app/main.py": "print()\n", "ops/prod.yml": "CANARY\n"}.items():
        (ws / name).parent.mkdir()
        (ws / name).write_text(text)
    git("git init -q && git add -A && git commit -qm One")
    return ws / "app"


@pytest.mark.parametrize("command", ["git show", "git -C .. show HEAD:ops/prod.yml"])
def test_a_subfolder_does_not_show_the_rest_of_its_repository(level, make_kit, app, ws, command):
    text = make_kit(app).run(command)
    assert "CANARY" not in text and f'readable = ["{ws}"]' in text


def test_unless_the_user_makes_the_repository_readable(level, app, ws, preset):
    config = {"tools": {"shell": {"readable": [str(ws)]}}}
    with workspace_tools(app, preset=preset, config=config) as tools:
        assert "CANARY" in tools.execute("shell_exec", {"command": "git show"}).text
