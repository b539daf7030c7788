"""A whole job on a Flask project: install, serve, edit, look, read the log, stop."""

import functools
import http.server
import shutil
import threading
import zipfile
from importlib import metadata

import pytest

from tests.sandbox.agent import Agent
from tests.waiting import wait_until

pytest.importorskip("flask")

HOST = "127.0.0.2"
PACKAGES = ("flask", "blinker", "click", "itsdangerous", "jinja2", "markupsafe", "werkzeug")
APP = 'import flask\napp = flask.Flask(__name__)\napp.route("/")(lambda: "first words")\n'


def repack(name, folder):
    """Make a wheel of a package that is installed here."""
    found = metadata.distribution(name)
    tag = found.read_text("WHEEL").partition("Tag: ")[2].split()[0]
    folder.mkdir()
    with zipfile.ZipFile(folder / f"{name}-{found.version}-{tag}.whl", "w") as wheel:
        for file in found.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                wheel.write(file.locate(), str(file))


@pytest.fixture
def index(tmp_path):
    (folder := tmp_path / "index").mkdir()
    for name in PACKAGES:
        repack(name, folder / name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_flask_project_from_install_to_stop(level, make, index, ws):
    agent = Agent(make("developer", allow_hosts=[HOST], allow_private=[HOST]))
    agent.call("write_file", path="app.py", content=APP)
    text = agent.run(f"python -m venv .venv && pip install --no-compile -i {index} flask")
    assert text.startswith("exit_code: 0") and (ws / ".venv/bin/flask").exists(), text

    job = agent.start("flask run --debug --port 0")
    get = f"curl -sS {agent.output_until(job, r'Running on (http://[0-9.:]+)[^$]*PIN')[1]}"
    assert "first words" in agent.run(get)
    agent.call("edit_file", path="app.py", old_string="first", new_string="other")
    wait_until(lambda: "other words" in agent.run(get))
    agent.output_until(job, '"GET / HTTP/1.1" 200')

    assert agent.call("job_stop", job_id=job).startswith("exit_code: ")
    assert agent.run(get).startswith("exit_code: 7")  # nobody listens
