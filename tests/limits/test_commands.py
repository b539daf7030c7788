"""The limits on jobs, saved output, the proxy, safe git and undo, at their true values."""

import http.server
import shutil
import subprocess
import threading

import pytest

pytestmark = pytest.mark.slow

COMMIT = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m message"
CLIENT = """
import os, socket, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["http_proxy"])

def ask(request):
    connection = socket.create_connection((proxy.hostname, proxy.port))
    connection.sendall(request.encode())
    return connection

if sys.argv[2] == "head":
    print(ask(f"GET http://{sys.argv[1]}/ HTTP/1.1\\r\\nA: " + "x" * 50_000_000).recv(100))
else:
    tunnels = []
    for _ in range(int(sys.argv[2])):
        tunnels.append(ask(f"CONNECT {sys.argv[1]} HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n"))
        if len(tunnels) > 128:
            tunnels[0].close()
        answer = tunnels[-1].recv(200)
    print(answer)
"""


def test_jobs(developer):
    flood = "run('head -c 700M /dev/zero | tr -c x x', background=True)"
    developer(
        {
            f"(job := {flood}.text.split('job_id: ')[1].split()[0])": "job-",
            "tools.execute('job_output', dict(job_id=job, wait=100))": "exit_code: 0",
            "[run('sleep 100', background=True) for _ in range(16)][-1].text": "job_id",
            "run('sleep 100', background=True)": "16 jobs are running",
            "run('echo still works')": "still works",
            "run('true', timeout=10**9)": "exit_code: 0",
        }
    )


def test_saved_output(developer):
    saved = "(folder := result.text.rpartition(': ')[2].rpartition('/')[0])"
    developer(
        {
            "(result := run('yes | head -c 700M'))": "only the first 67108864 bytes of",
            f"run('yes | head -c 65M') and {saved}": "output",
            "[run('yes | head -c 65M') for _ in range(3)] and run(f'ls {folder} | wc -l')": "n4\\n",
            "[run('seq 10000') for _ in range(101)] and run(f'ls {folder} | wc -l')": "n100\\n",
        },
        undo=False,
    )


@pytest.fixture
def site():
    class Site(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Site(("127.0.0.2", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.2:{server.server_port}"
        server.shutdown()


def test_the_proxy(ws, developer, site):
    (ws / "client.py").write_text(CLIENT)
    hosts = {"allow_hosts": ["127.0.0.2"], "allow_private": ["127.0.0.2"]}
    developer(
        {
            f"run('python3 client.py {site} head')": "64 KiB",
            f"run('python3 client.py {site} 129')": "200 OK",
        },
        shell=hosts,
    )


def test_the_proxy_leaves_descriptors_to_the_application(ws, full, capped, site):
    (ws / "client.py").write_text(CLIENT)
    setup = """
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
hosts = {"allow_hosts": ["127.0.0.2"], "allow_private": ["127.0.0.2"]}
tools = toolkeep.workspace_tools(root, preset="developer", config={"tools": {"shell": hosts}})
"""
    call = "tools.execute('shell_exec', dict(command='python3 client.py {} {}'))".format
    capped({call(site, 64): "200 OK", call(site, 65): "too many connections are open"}, setup)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_safe_git(ws, developer):
    def through_lock(name, size="5G"):
        """As git itself replaces a file."""
        command = f"truncate -s {size} .git/{name}.lock; mv .git/{name}.lock .git/{name}"
        return f"run('{command}; rm -f .git/{name}.lock')"

    subprocess.run(f"git init -q; {COMMIT}", shell=True, cwd=ws, check=True)
    branch = (ws / ".git/HEAD").read_text().split()[1]
    developer(
        {
            **{through_lock(name): "mv: " for name in ("index", "packed-refs", "config", branch)},
            f"run('{COMMIT}; git rev-list --count HEAD')": "n2\\n",
        }
    )


def test_undo(ws, developer):
    deep = "a/" * 130
    for name, size in (("huge", 5 << 30), ("large", 700 << 20)):
        with open(ws / name, "wb") as file:
            file.truncate(size)
    developer(
        {
            "run('rm huge')": "no room",
            "run('rm large') and tools.execute('undo')": "restored: large",
            f"run('mkdir -p {deep}; echo 1 > {deep}f') and run('rm {deep}f')": "a/f]",
            "(before := tools.checkpoint())": "-",
            "run('seq 50000 > lines') and tools.diff(before)": "+50000",
            "run('seq 50001 > lines') and tools.diff(before)": "GIT binary patch",
            "run('yes ab | head -c 17M > lines') and tools.diff(before)": "over 16 MB",
        }
    )
