from importlib import metadata

NO_SANDBOX = "import toolkeep._sandbox.machine.selftest as s; s.landlock_abi = lambda: 0"


def test_doctor_on_a_machine_with_the_full_sandbox(cli, full):
    done = cli("doctor", "--json")
    assert (done.returncode, done.json["sandbox"]["level"]) == (0, "full")
    assert metadata.version("deepagents") in done.json["extras"]["deepagents"]["about"]


def test_without_a_sandbox_doctor_says_why_and_what_to_do_and_the_others_agree(cli):
    done = cli("doctor", prelude=NO_SANDBOX)
    assert done.returncode == 1
    for text in ("commands are not confined", "Landlock on", "set a wrapper", 'sandbox = "off"'):
        assert text in done.stdout
    assert cli("check", "shell_exec", "ls", prelude=NO_SANDBOX).returncode == 3
    assert "60 s, needs approval" in cli("tools", prelude=NO_SANDBOX).stdout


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
    assert done.returncode == 1 and "no-such-jail" in wrapper and "toolkeep[embeddings]" in extra
    assert done.json["warnings"] == ["deploy is not built in, so your program must register it"]
