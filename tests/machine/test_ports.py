"""Commands reach the listed ports of the host, and the user reaches a job's."""

import os
import re
import socket
import sys
from pathlib import Path

import httpx
import pytest

from tests.machine.user import needs, put
from tests.sandbox.agent import Agent, job_id, printed_by
from toolkeep import ConfigError

SERVE = f"{sys.executable} -m http.server 0"


def url_of(inside, job):
    text = inside.call("job_output", job_id=job, until="Serving")
    return re.search(r"^url: (\S+)$", text, re.MULTILINE)[1]


@needs("curl")
@pytest.mark.parametrize("background", [True, False])
def test_a_listed_port_is_reached_and_no_other(agent, index, background):
    put(index.folder / "large", "x" * 3_000_000)
    inside = agent(host_ports=[index.server_port], background=background)
    for host in ("127.0.0.1", "localhost"):
        fetch = f"curl -sS http://{host}:{index.server_port}/large | wc -c"
        assert printed_by(inside.run(fetch)) == "3000000"
    with socket.create_server(("127.0.0.1", 0)) as unlisted:
        unlisted.setblocking(False)
        text = inside.run(f"curl -sS http://127.0.0.1:{unlisted.getsockname()[1]}")
        assert f"only {index.server_port} can be reached (setting: host_ports)" in text
        with pytest.raises(BlockingIOError):
            unlisted.accept()


@needs("curl")
def test_a_listed_port_is_the_loopbacks_alone(agent):
    with socket.create_server(("127.0.0.2", 0)) as other:
        other.setblocking(False)
        port = other.getsockname()[1]
        text = agent(host_ports=[port]).run(f"curl -sS -m 5 http://127.0.0.2:{port}")
        assert "exit_code: 0" not in text
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize("ports", [[0], [70000], ["all"]])
def test_what_is_no_port_is_refused(make, ports):
    with pytest.raises(ConfigError, match="host_ports"):
        make(host_ports=ports)


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_the_user_opens_a_jobs_server_on_the_loopback_alone(agent, level, ws, address):
    put(ws / "page.txt", "served")
    inside = agent()
    url = url_of(inside, job := inside.start(f"{SERVE} --bind {address}"))
    assert httpx.get(f"{url}/page.txt", trust_env=False).text == "served"
    if level == "full":  # at guarded it is the job's own socket, tied to the loopback device
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", httpx.URL(url).port))
    assert "url:" not in inside.output(job)
    inside.call("job_stop", job_id=job)
    with pytest.raises(httpx.TransportError):
        httpx.get(url, trust_env=False)


def test_a_server_that_a_command_leaves_running_has_a_url_too(agent):
    inside = agent()
    text = inside.run(f"{SERVE} > log & until grep -q Serving log; do sleep 0.05; done")
    url = re.search(r"^url: (\S+)$", text, re.MULTILINE)[1]
    assert job_id(text) and "log" in httpx.get(url, trust_env=False).text


def test_a_port_that_is_taken_on_the_host_gets_another(full, make, index):
    inside = Agent(make(None))
    url = url_of(inside, inside.start(f"{sys.executable} -m http.server {index.server_port}"))
    assert url != index.url and httpx.get(url, trust_env=False).status_code == 200


@pytest.mark.slow
def test_postgresql_starts_or_the_note_says_what_works(agent):
    if not (programs := os.environ.get("TOOLKEEP_POSTGRES")):
        pytest.skip("needs PostgreSQL; set TOOLKEEP_POSTGRES")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inside = agent(readable=[Path(programs).parent], env={"PGPORT": str(port)})
    start = f"{programs}/initdb -N /tmp/db && {programs}/pg_ctl -D /tmp/db -l /tmp/log start"
    text = inside.run(start)
    if os.geteuid() == 0:
        assert "ask the user to start this server" in text
    else:
        for host in ("/tmp", "127.0.0.1"):
            query = f"{programs}/psql -h {host} -Atc 'select 6 * 7' postgres"
            assert printed_by(inside.run(query)) == "42", text
