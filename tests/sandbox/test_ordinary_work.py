"""What a developer does every day works at the levels that hide and protect."""

import shutil
import subprocess
import sys

import pytest

from toolkeep import workspace_tools

pytestmark = pytest.mark.usefixtures("level")

FILES = {
    "test_it.py": """
import http.server, multiprocessing, os, pty, tempfile, threading, urllib.request

def test_processes():
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1]) == [1]

def test_own_server():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}/").status == 200

def test_terminals_and_temporary_files(tmp_path):
    assert os.isatty(pty.openpty()[1]) and tempfile.mkdtemp()
""",
    "a.c": '#include <stdio.h>\nint main(void) { puts("built"); }\n',
    "Makefile": "a: a.c\n\tgcc -o a a.c\n",
}


def succeed(tools, command):
    text = tools.execute("shell_exec", {"command": command}).text
    assert text.startswith("exit_code: 0"), text
    return text


@pytest.mark.parametrize(
    ("needs", "command", "shows"),
    [
        ("bash", f"{sys.executable} -m pytest -q", "3 passed"),
        ("bash", f"{sys.executable} -m venv v && v/bin/pip --version", "/v/lib/"),
        ("make", "make && ./a", "built"),
        ("node", "node -e 'console.log(child_process.execSync(`echo 42`) + ``)'", "42"),
        ("bash", "diff <(echo a) <(echo a) > /dev/stdout && whoami && echo b > $TMPDIR/x", ""),
    ],
    ids=["pytest", "venv", "make", "node", "bash"],
)
@pytest.mark.slow
def test_builds_and_tests_run(make, ws, needs, command, shows):
    if not shutil.which(needs):
        pytest.skip(f"needs {needs}")
    for name, text in FILES.items():
        (ws / name).write_text(text)
    assert shows in succeed(make(timeout=170), command)


@pytest.mark.slow
def test_pytest_runs_from_the_projects_own_venv(make, ws):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ws / ".venv"], check=True)
    (site,) = ws.glob(".venv/lib/*/site-packages")
    (site / "lent.pth").write_text(pytest.__path__[0].removesuffix("pytest"))
    (ws / "test_it.py").write_text("import sys\ndef test(): assert sys.prefix.endswith('ws/.venv')")
    assert "1 passed" in succeed(make(timeout=170), ". .venv/bin/activate && python -m pytest -q")


@pytest.fixture
def git(ws, monkeypatch):
    if not shutil.which("git"):
        pytest.skip("needs git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ws, text=True)

    git("init", "-q")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    for name in ("a", "tracked.key", "LOUD.PEM"):
        (ws / name).write_text("old\n")
    git("add", ".")
    git("commit", "-qm", "first")
    (ws / "a").write_text("new\n")
    (ws / ".env").write_text("CANARY")
    return git


def test_git_reads_and_takes_no_stand_in_for_a_change(make, git):
    tools = make()
    assert "stdout:\n M a\n\nstderr:" in succeed(tools, "git status --short")
    text = succeed(tools, "git diff && git log")
    assert "+new" in text and "first" in text and "tracked.key" not in text
    assert "git_write" in tools.execute("shell_exec", {"command": "git checkout a"}).text


def test_with_git_write_it_commits_and_no_hidden_file_is_harmed(make, git, ws):
    tools = make(git_write=True)
    succeed(tools, "git stash -q && git stash pop -q && git checkout . && git checkout -qb next")
    assert (ws / "a").read_text() == "old\n"
    succeed(tools, "echo b > b && git add -A && git commit -qm second")
    assert git("show", "--name-only", "--format=%s") == "second\n\nb\n"
    assert git("status", "--short") == "?? .env\n" and (ws / ".env").read_text() == "CANARY"
    assert "protected" in tools.execute("write_file", {"path": ".git/x", "content": ""}).text


@pytest.mark.parametrize("layout", ["worktree", "subfolder"])
def test_stand_ins_are_not_committed_when_the_repository_lies_outside(git, ws, layout):
    for name in ("sub/tracked.key", "sub/conf/token"):
        (ws / name).parent.mkdir(exist_ok=True)
        (ws / name).write_text("real\n")
    git("add", "sub")
    git("commit", "-qm", "more")
    root, hide, outer = ws / "sub", "conf/token", ws
    if layout == "worktree":
        git("worktree", "add", "-q", "../tree")
        root, hide, outer = ws.parent / "tree", "sub/conf/token", ws / ".git"
    settings = {"shell": {"git_write": True, "writable": [str(outer)]}, "files": {"hide": [hide]}}
    tools = workspace_tools(root, preset="coding", config={"tools": settings})
    text = succeed(tools, "touch b && git add -A . && git commit -qm new && git show --stat")
    assert "1 file changed" in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_program_finds_what_its_package_generated(level, make, ws):
    (ws / "a.txt").write_text("text")
    make().execute("shell_exec", {"command": "soffice --headless --convert-to pdf a.txt"})
    assert (ws / "a.pdf").read_bytes().startswith(b"%PDF")
