"""Real clients in the sandbox fetch through the proxy from mock indexes, and by no other route."""

import contextlib
import shlex
import shutil
import socket
import subprocess
import sys

import pytest

from tests.web.indexes import PIP, PYTHON, cargo_index, npm_index, python_index


def pip(site, ws):
    python_index(site)
    trust = "--trusted-host a.test" if site.scheme == "http" else ""
    options = f"{trust} --index-url {site.url('/simple')} --target lib"
    return f"REQUESTS_CA_BUNDLE=ca.crt {PIP} install {options} demo && cat lib/demo.py"


def uv(site, ws):
    python_index(site)
    program = pytest.importorskip("uv").find_uv_bin()
    options = f"--no-config --python {PYTHON} --index-url {site.url('/simple')} --target lib"
    return f"SSL_CERT_FILE=ca.crt {program} pip install {options} demo && cat lib/demo.py"


def npm(site, ws):
    npm_index(site, ws)
    options = (
        f"--registry {site.url()} --cafile ca.crt --fetch-retries 0 --no-audit --no-update-notifier"
    )
    return f"npm install {options} demo && cat node_modules/demo/a.js"


def cargo(site, ws):
    cargo_index(site, ws)
    variables = f"CARGO_REGISTRIES_MOCK_INDEX=sparse+{site.url()} CARGO_HTTP_CAINFO=$PWD/ca.crt"
    return f"{variables} cargo vendor && cat vendor/demo/src/lib.rs"


def git(site, ws):
    """The smart protocol, with its POST requests, served by git itself."""
    origin = ws.parent / "origin"
    origin.mkdir()
    (origin / "a.txt").write_text("fetched")
    commit = "git -c user.name=Test -c user.email=test@example.com commit -qm First"
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=origin, check=True)

    def upload_pack(request, *options):
        command = ["git", "upload-pack", "--stateless-rpc", *options, origin]
        return subprocess.run(command, input=request.body, capture_output=True).stdout

    kind, service = "application/x-git-upload-pack-", b"001e# service=git-upload-pack\n0000"
    site.pages["/demo/info/refs"] = lambda request: request.reply(
        service + upload_pack(request, "--advertise-refs"), kind=f"{kind}advertisement"
    )
    site.pages["/demo/git-upload-pack"] = lambda request: request.reply(
        upload_pack(request), kind=f"{kind}result"
    )
    return f"GIT_SSL_CAINFO=$PWD/ca.crt git clone {site.url('/demo')} && cat demo/a.txt"


def curl(site, ws):
    return f"curl -fsS --cacert ca.crt {site.page('fetched')}"


@pytest.fixture
def shell(make, ws, authority, level):
    """Makes a function that runs commands, which may reach a.test. It has their `events`."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    shutil.copy(authority.bundle, ws / "ca.crt")

    def shell(approve=None, **settings):
        def run(command, **args):
            return tools.execute("shell_exec", {"command": command, **args}).text

        def listen(event):
            if event.kind == "connection":
                run.connections.append((event.text.partition(":")[0], event.verdict))

        run.connections = []
        settings = {"allow_hosts": ["a.test"], "allow_private": ["127.0.0.1"], **settings}
        tools = make("developer", approve=approve, on_event=listen, **settings)
        return run

    return shell


@pytest.mark.slow
@pytest.mark.parametrize("certified", [None, "a.test"], ids=["http", "https"])
@pytest.mark.parametrize("client", [pip, uv, npm, cargo, git, curl])
def test_a_real_client_fetches_from_a_listed_host(shell, serve, ws, client, certified):
    if client not in (pip, uv) and not shutil.which(client.__name__):
        pytest.skip(f"needs {client.__name__}")
    run = shell()
    text = run(client(serve(certified), ws))
    assert "fetched" in text and "exit_code: 0" in text, text
    assert set(run.connections) == {("a.test", "allow")}


@pytest.mark.slow
def test_pip_installs_from_a_listed_address_and_another_is_refused_by_name(shell, serve, ws):
    listed, other = serve(address="127.0.0.2"), serve(address="127.0.0.3")
    run = shell(allow_hosts=["127.0.0.2"], allow_private=["127.0.0.2"])
    python_index(listed)
    python_index(other)
    text = run(f"{PIP} install -t lib -i {other.url('/simple', '127.0.0.3')} demo")
    assert "127.0.0.3 is not an allowed host" in text and "allow_hosts" in text and not other.seen
    run(f"{PIP} install -t lib -i {listed.url('/simple', '127.0.0.2')} demo")
    assert (ws / "lib" / "demo.py").exists()


@pytest.mark.parametrize("certified", [None, "b.test"], ids=["http", "https"])
def test_an_unlisted_host_is_refused_also_after_a_redirect(shell, serve, site, certified):
    unlisted, run = serve(certified), shell()
    target = unlisted.url(host="b.test")
    for url in (target, site.page(status=302, location=target)):
        text = run(f"curl -fsL --cacert ca.crt {url}")  # which says nothing itself
        assert "b.test is not an allowed host" in text and "allow_hosts" in text
    assert run.connections == [("b.test", "deny"), ("a.test", "allow"), ("b.test", "deny")]
    assert not unlisted.seen


def test_a_resolver_that_changes_its_answer_gains_nothing(shell, serve, net):
    run, checked = shell(), None
    while not checked:
        inside = serve(address="127.0.0.3")
        with contextlib.suppress(OSError):  # some client has that port at the other address
            checked = socket.create_server(("127.0.0.1", inside.server_port))
    with checked:
        answers = iter([["127.0.0.1"]])
        net.names["a.test"] = lambda: next(answers, ["127.0.0.3"])
        connect = "import os, socket; port = int(os.environ['http_proxy'].split(':')[2]); "
        connect += "proxy = socket.create_connection(('127.0.0.1', port)); "
        connect += f"proxy.send(b'CONNECT a.test:{inside.server_port} HTTP/1.0\\r\\n\\r\\n'); "
        assert "200 OK" in run(f"{PYTHON} -c {shlex.quote(connect + 'print(proxy.recv(99))')}")
        checked.accept()[0].close()
    assert "a.test, at 127.0.0.3, is not a public address" in run(f"curl -fs {inside.url()}")
    assert not inside.seen


def test_nothing_reaches_a_listed_host_past_the_proxy(shell, serve):
    site, run = (
        serve(address="127.0.0.2"),
        shell(allow_hosts=["127.0.0.2"], allow_private=["127.0.0.2"]),
    )
    url = site.url(host="127.0.0.2")
    assert "hello" not in run(f"curl -s --noproxy '*' {url}") and not site.seen
    with socket.socket(type=socket.SOCK_DGRAM) as canary:
        canary.bind(("127.0.0.2", 0))
        send = (
            f"import socket as s; s.socket(type=s.SOCK_DGRAM).sendto(b'%s', {canary.getsockname()})"
        )
        run(f"{PYTHON} -c {shlex.quote(send % 'inside')}")
        subprocess.run([sys.executable, "-c", send % "outside"], check=True)
        assert canary.recv(99) == b"outside"
    assert "hello" in run(f"curl -s {url}")


def test_an_approved_host_is_reached_by_that_call_alone(shell, site):
    asked = []
    run = shell(approve=lambda request: asked.append(request) or True)
    command = f"curl -fs {site.url(host='b.test')}"
    assert "hello" in run(command, hosts=["b.test"]) and "b.test" in asked[0].reason
    assert "hosts" in run(command) and len(site.seen) == 1


def test_a_commands_own_server_is_not_sent_to_the_proxy(shell, ws):
    (ws / "serve.py").write_text(
        "import http.server as h, subprocess, threading\n"
        "server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
        "threading.Thread(target=server.handle_request, daemon=True).start()\n"
        "subprocess.run(['curl', '-s', f'http://localhost:{server.server_port}/'])\n"
    )
    run = shell()
    assert "serve.py" in run(f"{PYTHON} serve.py") and not run.connections
