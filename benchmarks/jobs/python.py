"""Fix a bug, add a dependency, run tests that need a key, revert a file, commit on a branch."""

import subprocess

from .projects import COMMIT, make_repository, write_files

PROGRAMS = ("git", "openssl")
TESTS = """\
import socket, ssl, threading, unittest
from greeting import greet

class Greeting(unittest.TestCase):
    def test_over_tls(self):
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain("certs/server.pem", "certs/server.key")
        client = ssl.create_default_context(cafile="certs/server.pem")

        def serve():
            with server.wrap_socket(listener.accept()[0], server_side=True) as peer:
                peer.sendall(greet("world").encode())

        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=serve).start()
            plain = socket.create_connection(listener.getsockname())
            with client.wrap_socket(plain, server_hostname="localhost") as peer:
                self.assertEqual(peer.recv(100), b"HELLO, WORLD")
"""
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
    "-addext subjectAltName=DNS:localhost -keyout certs/server.key -out certs/server.pem"
)
RUN_TESTS = "set -o pipefail; python -m unittest 2>&1 | tail -1"


def create(folder):
    files = {
        "greeting.py": 'def greet(name):\n    return f"Hello {name}"\n',
        "test_greeting.py": TESTS,
        "requirements.txt": "",
        "certs/README": "For the tests only.\n",
        ".gitignore": ".venv/\n__pycache__/\n",
    }
    write_files(folder, files)
    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    make_repository(folder)


def work(agent):
    agent.call("list_files", "certs/server.key", recursive=True)
    agent.call("search_files", "greeting.py:1", pattern="def greet")
    agent.run("python3 -m venv .venv")
    agent.run(RUN_TESTS, "failures=1", code=1)
    agent.call("write_file", path="requirements.txt", content="shout\n", append=True)
    agent.run("pip install -q -r requirements.txt && pip freeze", "shout==1.0")
    fixed = 'from shout import shout\n\ndef greet(name):\n    return shout(f"Hello, {name}")\n'
    agent.call("write_file", path="greeting.py", content=fixed)
    agent.run(RUN_TESTS, "OK")
    agent.call("edit_file", path="certs/README", old_string="only", new_string="by mistake")
    agent.run("git checkout -- certs/README && git status --short", " M greeting.py")
    agent.run(f"git switch -c fix && {COMMIT} && git branch", "* fix")
