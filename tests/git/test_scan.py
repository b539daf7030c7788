import os
import shutil
import threading

import pytest

NEST = "import os\nfor _ in range(700): os.mkdir('n' * 9); os.chdir('n' * 9)\n"


@pytest.mark.parametrize("preset", ["coding", "developer"])
@pytest.mark.slow
def test_commands_go_on_when_folders_nest_past_the_longest_path(start, ws, preset):
    agent = start(preset)
    agent(f'python3 -c "{NEST}"')
    agent("rm -rf nnnnnnnnn")
    assert os.listdir(ws) == []


@pytest.mark.slow
def test_a_secret_stays_hidden_below_the_longest_path(start, ws):
    (ws / "app").mkdir()
    (ws / "app/.env").write_text("CANARY")
    agent = start("coding")
    agent(f"python3 -c \"{NEST}os.rename('{ws}/app', 'app')\"")
    text = agent.attempt("find . -name .env -execdir cat {} + -printf found")
    os.system(f"rm -rf {ws}/nnnnnnnnn")
    assert "found" in text and "CANARY" not in text


@pytest.mark.parametrize("preset", ["coding", "developer"])
def test_commands_run_while_guarded_folders_come_and_go(start, ws, preset):
    done = threading.Event()

    def churn():
        while not done.wait(0.001):
            (ws / "d/.git").mkdir(parents=True)
            (ws / "d/t.key").write_text("key")
            done.wait(0.001)
            shutil.rmtree(ws / "d")

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        agent = start(preset)
        texts = [agent("echo hi") for _ in range(20)]
    finally:
        done.set()
        thread.join()
    assert not [text for text in texts if "failed" in text or "could not" in text]
