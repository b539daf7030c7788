from importlib import metadata

import pytest

NO_SANDBOX = "import toolkeep._sandbox.levels as levels; levels.candidates = list"


def test_doctor_on_a_machine_with_the_full_sandbox(cli, full):
    done = cli("doctor", "--json")
    assert (done.returncode, done.json["sandbox"]["level"]) == (0, "full")
    assert done.json["sandbox"]["lacks"] == {}
    assert metadata.version("deepagents") in done.json["extras"]["deepagents"]["about"]


@pytest.mark.slow
def test_without_a_sandbox_doctor_says_why_and_what_to_do_and_the_others_agree(cli):
    done = cli("doctor", prelude=NO_SANDBOX)
    assert done.returncode == 1
    for text in ("commands are not confined", "Linux 5.14", "set a wrapper", 'sandbox = "off"'):
        assert text in done.stdout
    assert cli("check", "shell_exec", "ls", prelude=NO_SANDBOX).returncode == 3
    assert "1800 s, needs approval" in cli("tools", prelude=NO_SANDBOX).stdout


@pytest.mark.slow
def test_doctor_finds_what_a_config_needs_and_lacks(cli, ws):
    config = (
        (ws / "rules.toml")
        .read_text()
        .replace("env =", 'wrapper = ["no-such-jail", "proxy-password"]\nenv =')
    )
    config = config.replace('["edit_file"]', '["deploy"]')
    (ws / "rules.toml").write_text(config)
    prelude = (
        "import importlib.metadata as m; v = m.version; "
        "m.version = lambda name: v(name.replace('onnxruntime', 'absent'))"
    )
    done = cli("doctor", "--config", "rules.toml", "--json", prelude=prelude)
    wrapper, extra = done.json["problems"]
    assert done.returncode == 1 and "no-such-jail" in wrapper and "onnxruntime>=" in extra
    assert done.json["warnings"] == ["deploy is not built in, so your program must register it"]


@pytest.mark.slow
def test_doctor_advises_only_packages_that_exist(cli):
    missing = "import importlib.metadata as m; v = m.version; "
    missing += "m.version = lambda name: v(name if name == 'toolkeep' else 'no-such-package')"
    extras = cli("doctor", "--json", prelude=missing).json["extras"]
    assert extras["mcp"]["about"] == "not installed: pip install 'mcp<3,>=2.4'"
    assert not any("toolkeep" in extra["about"] for extra in extras.values())


@pytest.mark.slow
def test_doctor_tries_a_command(cli, full, tmp_path):
    no_bash = f"import os; os.environ['PATH'] = '{tmp_path}'"
    done = cli("doctor", "--json", "--preset", "coding", prelude=no_bash)
    assert done.returncode == 1 and "bash: command not found" in done.json["problems"][0]


@pytest.mark.slow
def test_doctor_tries_a_write(cli):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    problems = cli("doctor", "--json", prelude=no_room).json["problems"]
    assert "the workspace can't be written (File too large)" in problems[0]


def test_doctor_tries_the_history(cli, ws, tmp_path):
    (tmp_path / "file").touch()
    (ws / "undo.toml").write_text(f'[tools.undo]\npath = "{tmp_path}/file/history"')
    done = cli("doctor", "--json", "--config", "undo.toml")
    assert done.returncode == 1 and "no call that could change a file" in done.json["problems"][0]
