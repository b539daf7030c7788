"""Programs that ask much of the kernel work under the supervisor."""

import shutil
import sys

import pytest

from tests.sandbox.test_sandbox import run

pytestmark = pytest.mark.slow

FILES = {
    "test_it.py": """
import multiprocessing
from multiprocessing.shared_memory import SharedMemory

def test_manager():
    with multiprocessing.Manager() as manager:
        assert manager.list([1])[0] == 1

def test_shared_memory():
    memory = SharedMemory(create=True, size=9)
    assert SharedMemory(memory.name).size == 9
    memory.unlink()
""",
    "Main.java": """
import java.net.*;
class Main {
    public static void main(String[] arguments) throws Exception {
        NetworkInterface.getNetworkInterfaces();
        java.io.File.createTempFile("some", "file");
        new Socket("localhost", new ServerSocket(0).getLocalPort());
        new ProcessBuilder("echo", "from a child").inheritIO().start().waitFor();
    }
}
""",
    "serve.js": """
const server = require("http").createServer((_, reply) => reply.end("served"));
server.listen(0, async () => {
    console.log(await (await fetch(`http://localhost:${server.address().port}`)).text());
    process.exit();
});
""",
    "package.json": '{"scripts": {"start": "node serve.js"}}',
    "index.html": "<p id=answer></p><script>answer.innerText = 6 * 7</script>",
}
# Chromium's own sandbox needs user namespaces, which no level gives.
BROWSER = (
    "chromium --headless --no-sandbox --disable-gpu --disable-background-networking "
    "--no-first-run --user-data-dir=$TMPDIR/profile --dump-dom file://$PWD/index.html"
)


@pytest.mark.parametrize(
    ("needs", "command", "shows"),
    [
        ("bash", f"{sys.executable} -m pytest -q -p xdist -n 2", "2 passed"),
        ("javac", "java Main.java", "from a child"),
        ("npm", "npm start", "served"),
        ("cargo", "cargo new -q --vcs none c && cd c && cargo run -q --offline", "Hello, world"),
        ("chromium", BROWSER, ">42<"),
    ],
    ids=["xdist", "java", "npm", "cargo", "chromium"],
)
def test_it_runs(guarded, make, ws, monkeypatch, needs, command, shows):
    if not shutil.which(needs):
        pytest.skip(f"needs {needs}")
    for name, text in FILES.items():
        (ws / name).write_text(text)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    text = run(make(timeout=170, env=["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]), command)
    assert text.startswith("exit_code: 0") and shows in text, text
