"""A mock index on loopback, with the package `shout` for pip and for npm."""

import hashlib
import json
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .projects import write_files

HOST = "127.0.0.2"  # 127.0.0.1 is left to the commands' own servers


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """The index's URL."""
    with ThreadingHTTPServer((HOST, 0), partial(QuietHandler, directory=folder)) as server:
        url = f"http://{HOST}:{server.server_port}"
        publish_wheel(folder)
        publish_npm_package(folder, url)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def publish_wheel(folder):
    """pip takes the server's listing of a folder for an index page."""
    files = {
        "shout.py": "def shout(text):\n    return text.upper()\n",
        "shout-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n",
        "shout-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "shout-1.0.dist-info/RECORD": "",
    }
    write_files(folder / "wheel", files)
    archive = Path(shutil.make_archive(folder / "simple/shout/wheel", "zip", folder / "wheel"))
    archive.rename(archive.with_name("shout-1.0-py3-none-any.whl"))


def publish_npm_package(folder, url):
    package = {"name": "shout", "version": "1.0.0"}
    code = "module.exports = (text) => text.toUpperCase();\n"
    write_files(folder / "package", {"package.json": json.dumps(package), "index.js": code})
    archive = Path(shutil.make_archive(folder / "shout", "gztar", folder, "package"))
    digest = hashlib.sha1(archive.read_bytes()).hexdigest()
    version = package | {"dist": {"tarball": f"{url}/{archive.name}", "shasum": digest}}
    listing = {"name": "shout", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    write_files(folder, {"npm/shout": json.dumps(listing)})
