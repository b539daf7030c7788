"""Commands are confined and limited, in a container too, and their output is whole."""

import re

import pytest

from toolkeep import ConfigError, workspace_tools
from toolkeep._config import settings


def test_a_command_runs_without_namespaces_and_finds_no_secret(guarded, kit, ws):
    (ws / ".env").write_text("KEY=CANARY\n")
    (ws / "a").write_text("plain\n")
    text = kit.run("cat a .env")
    assert "plain" in text and "CANARY" not in text


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """Makes a folder look like the machine's cgroups, of which this process is a member."""

    def cgroup(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / "cgroups" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "cgroups" / name).write_text(f"{content}\n")
        monkeypatch.setattr(settings, "MEMBERSHIP", tmp_path / "cgroups/membership")
        monkeypatch.setattr(settings, "CGROUPS", tmp_path / "cgroups")

    return cgroup


def test_a_command_that_takes_all_of_a_containers_memory_is_stopped(level, cgroup, make_kit):
    cgroup("0::/", {"memory.max": 128 << 20})
    hog = "import time; data = b'x' * (200 << 20); time.sleep(30)"
    assert "used over 96 MB" in make_kit().run(f'python3 -c "{hog}"')


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 2 << 30, "pids.max": 400}),
        ("0::/pod/app", {"pod/app/memory.max": "max", "pod/memory.max": 2 << 30, "pids.max": 400}),
        (
            "5:memory:/docker/1f\n3:pids:/docker/1f\n1:name=systemd:/",
            {"memory/memory.limit_in_bytes": 2 << 30, "pids/pids.max": 400},
        ),
    ],
    ids=["own", "above", "version 1"],
)
def test_the_limits_lie_below_the_cgroups(cgroup, membership, files):
    cgroup(membership, files)
    assert (settings.default_max_memory(), settings.default_max_processes()) == (3 << 29, 300)


@pytest.mark.parametrize(
    "lines",
    [
        ["first", "second", "third"],
        ["row 1", "row 2", "row 3"],
        ["2020,10%", "2021,20%", "2022,30%"],
        ["tea 10%", "cake 20%", "jam 30%"],
        ["1/2/2020 paid", "2/2/2020 paid", "", "3/2/2020 paid"],
    ],
)
def test_lines_that_end_in_a_bare_cr_are_all_shown(level, kit, ws, lines):
    (ws / "a").write_bytes("".join(f"{line}\r" for line in lines).encode())
    assert "\n".join(lines) in kit.run("cat a")


@pytest.mark.parametrize(
    "state",
    [
        "Receiving objects: {0:3}% ({0}/100), 1.20 MiB | 2.00 MiB/s\r",
        "\r{0:3}%|███       | {0}/100 [00:01<00:02, 30.0it/s]",
        "\rProcessed {0} rows",
    ],
)
def test_a_progress_bar_is_folded_and_its_states_are_saved(full, kit, ws, state):
    (ws / "a").write_text("".join(map(state.format, range(101))) + "\n", newline="")
    text = kit.run("cat a")
    assert state.format(100).strip() in text and state.format(50).strip() not in text
    saved = re.search(r"the whole \w+: (\S+)", text)[1]
    assert "identical" in kit.run(f"diff -s a {saved}")


def test_output_that_is_cut_is_kept_whole(level, kit, ws):
    (ws / "a").write_text("".join(f"line {number}\n" for number in range(50_000)))
    text = kit.run("cat a")
    assert "line 25000\n" not in text
    saved = re.search(r"the whole \w+: (\S+)", text)[1]
    assert "line 25000\n" in kit.run(f"grep -x 'line 25000' {saved}")


def test_the_projects_python_is_used_or_named(level, kit, ws):
    (ws / ".venv/bin").mkdir(parents=True)
    (ws / ".venv/pyvenv.cfg").touch()
    (ws / ".venv/bin/python3").write_text("#!/bin/sh\necho the project ran\n")
    (ws / ".venv/bin/python3").chmod(0o755)
    text = kit.run("python3 -V")
    assert ("the project ran" in text) != ("can allow .venv/bin/python3" in text)


def test_level_basic_is_refused(ws):
    with pytest.raises(ConfigError, match="'full', 'guarded' or 'off'"):
        workspace_tools(ws, config={"tools": {"shell": {"sandbox": "basic"}}})
