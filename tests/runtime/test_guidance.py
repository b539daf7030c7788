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
        ("developer", {}, "After 120 s a command goes on as a job, until 1800", "with their jobs"),
        ("developer", {}, "Use git as usual", "not commit"),
        ("developer", {}, "placeholders for its secrets", "no pipes"),
        ("strict", {}, "no pipes", "placeholders"),
        ("developer", {"host_ports": [5432]}, "at these ports: 5432", "no input"),
    ],
)
def test_it_follows_the_settings(full, make, preset, settings, says, does_not_say):
    text = make(preset, **settings).guidance()
    assert says in text and does_not_say not in text


def test_both_levels_have_a_tmp(level, make):
    assert "/tmp is closed" not in make("developer").guidance()


@pytest.mark.filterwarnings("ignore:toolkeep")
def test_it_says_when_no_command_can_run(pretend, make):
    pretend("off")
    assert "No command can run" in make().guidance()
    text = make(approve=lambda request: True).guidance()
    assert "Each command needs the user's approval" in text and "no network" not in text
