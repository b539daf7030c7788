"""What the model and the audit log are told of a command's connections."""

import http.server
import shutil
import threading

import pytest

from tests.sandbox.agent import Agent

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")

LISTED, UNLISTED = "127.0.0.2", "127.0.0.3"


class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture
def fetch():
    """For each host, a command that fetches from a server there."""
    servers = [http.server.HTTPServer((host, 0), Hello) for host in (LISTED, UNLISTED)]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield {
        s.server_address[0]: "curl -sSf http://{}:{}/".format(*s.server_address) for s in servers
    }
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def make_agent(make):
    return lambda **more: Agent(make(allow_hosts=[LISTED], allow_private=["127.0.0.0/8"], **more))


def test_a_listed_host_is_reached_and_another_is_refused_by_name(level, make_agent, fetch):
    events = []
    agent = make_agent(on_event=events.append)
    assert agent.run(fetch[LISTED]) == "exit_code: 0\nstdout:\nhello\nstderr:\n"
    text = agent.run(f"{fetch[UNLISTED]}; {fetch[UNLISTED]}; true")
    (note,) = (line for line in text.splitlines() if line.startswith("["))
    assert UNLISTED in note and "(setting: allow_hosts); do without it" in note
    records = [event.to_dict() for event in events if event.kind == "connection"]
    seen = [(record["address"].partition(":")[0], record["verdict"]) for record in records]
    assert seen == [(LISTED, "allow"), (UNLISTED, "deny"), (UNLISTED, "deny")]


def test_a_program_that_ignores_the_proxy_is_told_of_it(level, make_agent, fetch):
    text = make_agent().run(f"{fetch[LISTED]} --noproxy '*'")
    assert "hello" not in text and "$HTTPS_PROXY" in text


def test_hosts_opens_a_host_for_one_command_if_the_user_agrees(level, make_agent, fetch):
    answers, asked = [False, True], []
    agent = make_agent(approve=lambda request: asked.append(request) or answers.pop(0))
    assert "send it in hosts" in agent.run(fetch[UNLISTED])
    assert agent.run(fetch[UNLISTED], hosts=[UNLISTED]).startswith("error: denied")
    assert "hello" in agent.run(fetch[UNLISTED], hosts=[f"http://{UNLISTED}/"])
    assert "hello" not in agent.run(fetch[UNLISTED])
    assert "hello" in agent.run(fetch[LISTED], hosts=[LISTED])
    assert len(asked) == 2 and UNLISTED in asked[0].reason and UNLISTED in asked[0].preview
    for bad in ("*", "127.0.0.0/8", "a.test@b.test", ""):
        assert "not one host" in agent.run("true", hosts=[bad])


def test_a_job_keeps_its_way_out_and_its_refusals_reach_job_output(full, make_agent, fetch, ws):
    events = []
    agent = make_agent(background=True, on_event=events.append)
    job = agent.start(f"until [ -e go ]; do sleep 0.01; done; {fetch[LISTED]}; {fetch[UNLISTED]}")
    (ws / "go").touch()
    text = agent.output(job, wait=60)
    assert "hello" in text and f"[network: {UNLISTED}" in text
    assert sum(event.kind == "connection" for event in events) == 2


@pytest.mark.parametrize(
    ("preset", "settings", "offered"),
    [
        ("developer", {"approve": print}, True),
        ("developer", {}, False),
        ("developer", {"approve": print, "network": True}, False),
        ("coding", {"approve": print}, False),
        ("coding", {"approve": print, "allow_hosts": [LISTED]}, True),
    ],
)
def test_hosts_is_offered_only_where_it_can_work(full, make, preset, settings, offered):
    (definition,) = make(preset, **settings).schemas(["shell_exec"])
    assert ("hosts" in definition["parameters"]["properties"]) == offered
