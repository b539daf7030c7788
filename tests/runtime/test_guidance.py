"""The guidance is true for the settings and the level in force."""

import pytest


@pytest.mark.parametrize(
    ("preset", "settings", "says", "does_not_say"),
    [
        ("coding", {}, "end with their jobs after 60 s.", "background"),
        ("coding", {}, "not commit, stash", "Use git as usual"),
        ("coding", {"network": True}, "in bash", "no network"),
        ("coding", {"allow_hosts": ["index.example.com"]}, ": index.example.com.", "no network"),
        ("strict", {"project_env": True}, "Allowed programs", ".venv"),
        ("developer", {}, "after 120 s (ask for up to 1800)", "with their jobs"),
        ("developer", {}, "Use git as usual", "not commit"),
        ("developer", {}, "no values in .env: start them with test ones", "no pipes"),
        ("strict", {}, "no pipes", "NAME=test"),
        ("developer", {}, ".venv", "/tmp is closed"),
    ],
)
def test_it_follows_the_settings(full, make, preset, settings, says, does_not_say):
    text = make(preset, **settings).guidance()
    assert says in text and does_not_say not in text


def test_it_follows_the_level(guarded, make):
    assert "/tmp is closed" in make("developer").guidance()


@pytest.mark.filterwarnings("ignore:toolkeep")
def test_it_says_when_no_command_can_run(pretend, make):
    pretend("off")
    assert "No command can run" in make().guidance()
    text = make(approve=lambda request: True).guidance()
    assert "Each command needs the user's approval" in text and "no network" not in text
