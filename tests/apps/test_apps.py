"""The example applications, each under its real server."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.sandbox.agent import job_id, new_marker, running
from tests.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("full")]

APPS = Path(__file__).parents[2] / "examples/apps"
APPENDS = [("write_file", {"path": "f", "content": letter, "append": True}) for letter in "abc"]


def shell(command, **args):
    return "shell_exec", {"command": command, **args}


def test_each_takes_under_ten_lines_and_passes_strict_mypy(tmp_path):
    for module in ("mypy", "fastapi"):
        pytest.importorskip(module)
    files = sorted(APPS.rglob("*.py"))
    for file in files:
        assert 0 < sum(line.endswith("  # +") for line in file.read_text().splitlines()) < 10
    mypy = [sys.executable, "-m", "mypy", "--strict", *files]
    done = subprocess.run(mypy, cwd=APPS.parents[1], capture_output=True, text=True)
    assert len(files) == 3 and done.returncode == 0, done.stdout


def test_a_graph_works_under_langgraph_dev_with_its_blocking_check(serve, ws, tmp_path):
    pytest.importorskip("langgraph_runtime_inmem")
    folder = shutil.copytree(APPS / "graph_server", tmp_path / "app")
    program = Path(sys.executable).with_name("langgraph")
    server = serve(folder, program, "dev", "--no-browser", "--no-reload", "--port")
    client, marker = httpx.Client(base_url=server.url, trust_env=False, timeout=60), new_marker()
    one, other = (client.post("/threads", json={}).json()["thread_id"] for _ in range(2))

    def say(thread, *calls):
        given = {"messages": [{"role": "user", "content": json.dumps(calls)}]}
        body = {"assistant_id": "agent", "input": given}
        state = client.post(f"/threads/{thread}/runs/wait", json=body).json()
        assert "messages" in state, state
        return json.loads(state["messages"][-1]["content"])

    results = say(one, *APPENDS, ("opening_hours", {}), ("read_file", {"path": "f"}))
    assert results[-2:] == ["9 to 17", "     1\tabc"]
    job = job_id(say(one, shell(f"sleep {marker}", background=True))[0])
    say(other, shell("echo other > g"), ("search_files", {"pattern": "abc"}))
    assert "no job" in say(other, ("job_stop", {"job_id": job}))[0]
    assert "was stopped" in say(one, ("job_stop", {"job_id": job}))[0] and not running(marker)
    say(one, ("undo", {}))
    assert (ws / "f").read_text() == "ab" and (ws / "g").exists()
    assert "Blocking" not in server.log.read_text()


@pytest.fixture
def worker(serve):
    pytest.importorskip("fastapi")
    return lambda: serve(APPS, sys.executable, "-m", "uvicorn", "service:app", "--port")


def talk(server, *calls, user="ann", answer=None):
    turn = {"user": user, "message": json.dumps(calls), "answer": answer}
    reply = httpx.post(f"{server.url}/threads/t", json=turn, trust_env=False, timeout=60)
    return [json.loads(line) for line in reply.text.splitlines()]


def results(records):
    return [record["tool"] for record in records if "tool" in record]


def test_two_workers_share_approvals_and_jobs(worker, ws):
    one, other = worker(), worker()
    records = talk(one, *APPENDS, shell("cat f; sleep 0.2; echo d"))
    assert "".join(record.get("output", "") for record in records) == "abcd\n"

    assert "delete_file" in talk(one, ("delete_file", {"path": "f"}))[-1]["question"]
    assert results(talk(other, answer="yes")) == ["deleted f"] and not (ws / "f").exists()

    serving = shell(f"{sys.executable} -m http.server 0", background=True)
    job = job_id(results(talk(one, serving))[0])
    (text,) = results(talk(other, ("job_output", {"job_id": job, "until": "Serving"})))
    url = text.partition("url: ")[2].split()[0]
    fetch = f"import urllib.request as r; print(r.urlopen('{url}').status)"
    assert "200" in results(talk(other, shell(f'{sys.executable} -c "{fetch}"')))[0]
    assert "no job" in results(talk(other, ("job_stop", {"job_id": job}), user="bob"))[0]
    assert "was stopped" in results(talk(other, ("job_stop", {"job_id": job})))[0]


def test_a_chat_gives_two_users_their_own_folders_and_undo(environment, tmp_path):
    for user in ("ann", "bob"):
        (tmp_path / "users" / user).mkdir(parents=True)
    turns = [("ann", APPENDS), ("bob", APPENDS[:2]), ("ann", [("undo", {})])]
    turns.append(("bob", [shell("cat f ../ann/f")]))
    typed = "".join(f"{user}: {json.dumps(calls)}\n" for user, calls in turns)
    variables = environment | {"MODEL": "gpt-4o", "WORKSPACES": str(tmp_path / "users")}
    command = [sys.executable, APPS / "chat.py"]
    done = subprocess.run(command, input=typed, env=variables, capture_output=True, text=True)
    assert "out of reach" in done.stdout.splitlines()[-1], done.stdout + done.stderr
    assert [(tmp_path / f"users/{user}/f").read_text() for user in ("ann", "bob")] == ["ab", "ab"]


RESUMED = """
import sys
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from examples.scripted import langchain_model
from toolkeep import workspace_tools
from toolkeep.langchain import to_langchain
model = langchain_model([[("shell_exec", {"command": "echo ran >> log; sleep 99"})]])
with SqliteSaver.from_conn_string(sys.argv[2]) as saver:
    agent = create_agent(model, to_langchain(workspace_tools(sys.argv[1])), checkpointer=saver)
    given = {"messages": [("user", "Go.")]} if sys.argv[3] == "first" else None
    state = agent.invoke(given, {"configurable": {"thread_id": "t"}}, durability="sync")
print(state["messages"][-2].text)
"""


def test_a_command_is_not_run_again_in_silence_after_a_restart(ws, tmp_path):
    command = [sys.executable, "-c", RESUMED, ws, tmp_path / "db"]
    with subprocess.Popen([*command, "first"], cwd=APPS.parents[1]) as first:
        wait_until(lambda: (ws / "log").exists() and os.path.getsize(ws / "log"))
        first.kill()
    text = subprocess.check_output([*command, "again"], cwd=APPS.parents[1], text=True)
    assert "may have done all or a part" in text and (ws / "log").read_text() == "ran\n"
