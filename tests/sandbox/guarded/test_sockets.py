"""A command reaches its own servers, although the host's share the loopback with them."""

import os
import re
import socket
import subprocess
import sys

import pytest

from tests.sandbox.agent import Agent
from tests.waiting import wait_until
from toolkeep import CallContext


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::"])
def test_a_command_serves_itself_and_sees_the_connection_end(python, host):
    if host == "::" and not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    python(f"""
        six = {host!r} == "::"
        family = socket.AF_INET6 if six else socket.AF_INET
        server = socket.create_server(({host!r}, 0), family=family, dualstack_ipv6=six)
        assert server.getsockname()[0] == {host!r}
        assert server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\\0"
        address = "127.0.0.1", server.getsockname()[1]
        for timeout in (None, 60):  # blocking, and not
            socket.create_connection(address, timeout).close()
            assert server.accept()[0].recv(1) == b""
        server.close()
        assert fails(socket.create_connection, address) == "ECONNREFUSED"
    """)


def test_a_port_that_was_only_tried_is_free_again(python):
    python("""
        with socket.socket() as trial:
            trial.bind(("127.0.0.1", 0))
            address = trial.getsockname()
        socket.socket().bind(address)
    """)


def test_the_hosts_server_can_be_neither_joined_nor_reached(python):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as host:
        printed = python(f"""
            address = {host.getsockname()}
            print(fails(lambda: socket.create_server(address, reuse_port=True)))
            print(fails(socket.create_connection, address))
            print(fails(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, address))
            print(fails(socket.socket().setsockopt, socket.IPPROTO_TCP, 30, 1))
            print(fails(socket.create_connection, ("127.0.0.3", address[1])))
        """)
        host.setblocking(False)
        with pytest.raises(BlockingIOError):
            host.accept()
    assert printed.split() == ["EADDRINUSE", "ECONNREFUSED", "ENOTSUP", "ENOTSUP", "ENETUNREACH"]


@pytest.mark.parametrize("abi", [5, None])
def test_unix_sockets_work_and_the_hosts_stay_closed_even_in_the_workspace(
    pretend, python, ws, monkeypatch, abi
):
    pretend("guarded", abi)
    (ws / ".git").mkdir()
    monkeypatch.chdir(ws)
    with socket.socket(socket.AF_UNIX) as host:
        host.bind("host")
        host.listen()
        printed = python("""
            for name in ("s", os.environ["TMPDIR"] + "/s", "\\0abstract", ""):
                server = socket.socket(socket.AF_UNIX)
                server.bind(name)
                server.listen()
                for address in filter(None, (name, server.getsockname())):
                    socket.socket(socket.AF_UNIX).connect(address)
                    server.accept()
            print(fails(socket.socket(socket.AF_UNIX).connect, "host"))
            print(fails(socket.socket(socket.AF_UNIX).bind, ".git/s"))
        """)
    assert printed.split() == ["ECONNREFUSED", "EROFS"]


def test_programs_can_list_the_interfaces(python):
    assert "lo" in python("print(*dict(socket.if_nameindex()).values())").split()


def test_the_hosts_datagrams_cannot_be_taken(python):
    with socket.socket(type=socket.SOCK_DGRAM) as host:
        host.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        host.bind(("127.0.0.1", 0))
        printed = python(f"""
            own = socket.socket(type=socket.SOCK_DGRAM)
            own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            print(fails(own.bind, {host.getsockname()}))
        """)
    assert printed == "EACCES"


@pytest.mark.parametrize("network", [False, True])
def test_a_multicast_group_is_joined_only_with_network_since_that_sends_a_packet(python, network):
    script = """
        request = socket.inet_aton("239.1.2.3") + socket.inet_aton("127.0.0.1")
        own = socket.socket(type=socket.SOCK_DGRAM)
        print(fails(own.setsockopt, socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request))
    """
    assert python(script, network=network) == ("None" if network else "ENODEV")


def test_only_its_own_conversation_reaches_and_kills_a_jobs_server(guarded, make, ws):
    tools = make("developer")
    mine, theirs = (Agent(tools, CallContext(session=name)) for name in "ab")
    script = (
        "import os, socket; server = socket.create_server(('127.0.0.1', 0)); "
        "print(os.getpid(), server.getsockname()[1]); os.read(os.pipe()[0], 1)"
    )
    mine.start(f'{sys.executable} -ISu -c "{script}" > where')
    where = ws / "where"
    pid, port = wait_until(
        lambda: where.exists() and re.findall(r"(\d+) (\d+)\n", where.read_text())
    )[0]
    attempts = f": <>/dev/tcp/127.0.0.1/{port} && echo reached; kill {pid} && echo ended"
    assert "stdout:\n\n" in theirs.run(attempts)
    assert "reached\nended" in mine.run(attempts)


def test_a_server_that_the_host_starts_after_the_bind_cannot_be_joined(guarded, make, ws):
    agent = Agent(make(background=True))
    (ws / "join.py").write_text(
        "import socket\n"
        "own = socket.socket()\n"
        "own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)\n"
        "own.bind(('127.0.0.1', 0))\n"
        "print('port', own.getsockname()[1], 'is bound')\n"
        "open('go').read()\n"
        "own.listen()\n"
    )
    os.mkfifo(ws / "go")
    job = agent.start(f"{sys.executable} -ISu join.py")
    port = int(agent.output_until(job, r"port (\d+) is bound")[1])
    with socket.create_server(("127.0.0.1", port), reuse_port=True):
        (ws / "go").write_text("")
        assert "Address already in use" in agent.output(job, wait=60)


def test_a_sockets_time_cannot_be_set_since_that_tells_whose_it_is(python):
    printed = python("""
        server = socket.socket(socket.AF_UNIX)
        server.bind("s")
        server.listen()
        print(fails(os.utime, "s", (1, 1)), fails(socket.socket(socket.AF_UNIX).connect, "s"))
    """)
    assert printed == "EPERM None"


@pytest.mark.parametrize("is_blocking", [True, False])
def test_a_socket_that_was_refused_connects_again_as_it_does_outside(python, ws, is_blocking):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        script = f"""
            import select
            own, server = socket.socket(), socket.create_server(("127.0.0.1", 0))
            own.setblocking({is_blocking})
            for address in [{closed.getsockname()}] * 4 + [server.getsockname()]:
                print(fails(own.connect, address))
                select.select([], [own], [])
            assert server.accept()[1] == own.getsockname()
        """
        printed, closed_in = python(script, network=True), python(script)
        outside = subprocess.check_output([sys.executable, ws / "script.py"], text=True)
    assert printed.split() == outside.split()
    assert closed_in.split()[:4] == ["ECONNREFUSED"] * 4
