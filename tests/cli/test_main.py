import pytest


@pytest.mark.parametrize(
    "words, advice",
    [
        (["check", "read_fil", "a"], "did you mean read_file?"),
        (["check", "read_file", "path=a", "ofset=2"], "unknown argument 'ofset'"),
        (["check", "read_file", "file_path=.env"], "unknown argument"),
        (["--preset", "coding", "doctor"], "goes after"),
        (["check", "write_file", ".env"], "name=value for each of: path"),
        (["check", "shell_exec", "git", "status"], "in quotes"),
        (["check", "read_file", "a", "--confi", "rules.toml"], "unknown arguments: --confi"),
        (["doctor", "--root", "missing"], "is not a folder"),
    ],
)
def test_a_mistake_is_not_a_verdict(cli, words, advice):
    done = cli(*words)
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr


def test_a_bad_config_is_named_without_its_secrets(cli, ws):
    (ws / "bad.toml").write_text(
        (ws / "rules.toml").read_text().replace("http://me", "socks://me").replace("env =", "evn =")
    )
    done = cli("doctor", "--config", "bad.toml", "--json")
    assert done.returncode == 2
    assert all(word in done.json["error"] for word in ("bad.toml", "evn", "tools.web.proxy"))


@pytest.mark.slow
def test_no_framework_or_model_is_loaded(cli):
    heavy = ["langchain", "langchain_core", "langgraph", "llama_index", "deepagents", "onnxruntime"]
    prelude = f"import sys; sys.modules.update(dict.fromkeys({heavy}))"
    done = cli("doctor", "--config", "rules.toml", prelude=prelude)
    assert (done.returncode, done.stderr) == (0, "")


def test_help_gives_the_options_and_the_exit_codes(cli):
    text = cli("check", "--help").stdout
    for word in ("--root", "--preset", "--config", "--agent", "--json", "Exit codes"):
        assert word in text
