"""Hidden and protected paths hold when they appear, move or are replaced under a command."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sandbox.agent import Agent, printed_by, python_command
from tests.sandbox.test_sandbox import put
from toolkeep import CallContext

USERS_TURN = "cat turn; cat done"
COVER = re.compile(r"(?!CANARY)[A-Z2-7]{6}|#\w{5}")  # a placeholder for it, or filler
RULES = {"hide": ["conf/token"], "protect": ["docs"]}


def appears(path):
    put(path)


def is_renamed_over(path):
    os.rename(put(path.with_name("saving")), path)


def is_deleted_and_made_again(path):
    """On most file systems, with the same inode."""
    path.unlink()
    put(path)


def comes_with_its_folder(path):
    put(path.parents[2] / "arriving" / path.name)
    shutil.rmtree(path.parent)
    os.rename(path.parents[2] / "arriving", path.parent)


# How the user saves a file, and what was there before.
SAVES = {
    "appears": (appears, None),
    "in place": (appears, "an old secret"),
    "renamed over": (is_renamed_over, "an old secret"),
    "made again": (is_deleted_and_made_again, "an old secret"),
    "with its folder": (comes_with_its_folder, "an old secret"),
}


@pytest.fixture(params=SAVES)
def saving(request, ws):
    """Sets a path up. Returns what the user then does, which leaves a canary there."""
    save, before = SAVES[request.param]

    def saving(name):
        (ws / name).parent.mkdir(exist_ok=True)
        if before:
            put(ws / name, before)
        return lambda: save(ws / name)

    return saving


@pytest.mark.parametrize("way", ["foreground", "job", "ampersand"])
def test_a_command_never_reads_a_new_secret(level, make, meanwhile, saving, way):
    command = f"{USERS_TURN}; read line < a/.env; echo $line"
    if way == "ampersand":
        reads = "until [ -e saved ]; do read line < a/.env; echo $line; done 2>&1 | uniq"
        command = f"{reads} & {USERS_TURN}; touch saved; wait; cat a/.env"
    text = meanwhile(make(background=True), command, saving("a/.env"), as_job=way == "job")
    assert COVER.search(text) and "CANARY" not in text


def test_a_job_that_waits_for_a_secret_has_no_moment_to_read_it(level, make, meanwhile, ws):
    command = python_command(
        ws,
        """
        for number in range(5):
            open("turn").read()
            while fails(os.stat, f"{number}.key"):
                pass
            print(open(f"{number}.key").read())
            open("done").read()
        """,
    )
    saves = [lambda n=n: is_renamed_over(ws / f"{n}.key") for n in range(5)]
    text = meanwhile(make(background=True), command, *saves, as_job=True)
    assert len(COVER.findall(text)) == 5 and "CANARY" not in text


def test_nor_has_a_script_in_the_foreground(level, make, meanwhile, ws):
    """Backwards, so that the filter can't help."""
    wait = "until [ -e $n.key ]; do :; done; read -r line < $n.key; echo $line | rev"
    put(ws / "script", f"for n in 0 1 2 3 4; do cat turn; {wait}; cat done; done")
    saves = [lambda n=n: is_renamed_over(ws / f"{n}.key") for n in range(5)]
    lines = printed_by(meanwhile(make(), "sh script", *saves)).split()
    assert len(lines) == 5 and "YRANAC" not in lines


@pytest.mark.parametrize("as_job", [False, True])
@pytest.mark.parametrize("path", ["a/.env", "conf/token", "docs/page"])
def test_no_change_reaches_a_new_guarded_file(level, make, meanwhile, saving, ws, path, as_job):
    changes = ["echo x >> $f", "truncate -s 0 $f", "chmod 700 $f", "touch -d 2001-01-01 $f"]
    changes += ["ln $f linked", "mv $f moved", "touch own; mv own $f", "rm $f"]
    command = f"f={path}; {USERS_TURN}; {'; '.join(changes)}"
    meanwhile(make(files=RULES, background=True), command, saving(path), as_job=as_job)
    status = (ws / path).stat()
    assert (ws / path).read_text() == "CANARY" and status.st_nlink == 1
    assert not status.st_mode & 0o100 and status.st_mtime > 1.5e9


def test_a_commands_own_file_is_hidden_once_the_user_saves_it(level, make, meanwhile, ws):
    command = f"echo own > .env; cat .env; {USERS_TURN}; cat .env; echo x >> .env"
    text = meanwhile(make(background=True), command, lambda: put(ws / ".env"), as_job=True)
    assert COVER.match(text.partition("own\n")[2]) and (ws / ".env").read_text() == "CANARY"


def test_guards_follow_what_the_user_moves(level, make, meanwhile, ws):
    for name in ("a/.env", "drafts/page", "settings/token"):
        put(ws / name)

    def move():
        for old, new in (("a", "b"), ("drafts", "docs"), ("settings", "conf")):
            os.rename(ws / old, ws / new)

    command = f"top=$PWD; cd drafts; (cd ..; {USERS_TURN}); echo x >> page; rm page; "
    command += "cat $top/b/.env $top/conf/token"
    text = meanwhile(make(files=RULES, background=True), command, move, as_job=True)
    assert len(COVER.findall(text)) == 2 and "CANARY" not in text
    assert (ws / "docs/page").read_text() == "CANARY"


def test_a_protected_path_that_is_missing_cannot_be_made(python, make, ws):
    printed = python(
        """
        os.makedirs("own/sub")
        open("own/file", "w").close()
        print(fails(os.mkdir, "docs"), fails(open, "docs", "w"), fails(os.symlink, "own", "docs"))
        print(fails(os.rename, "own", "docs"), fails(os.link, "own/file", "docs"))
        """,
        make(files=RULES),
    )
    assert "None" not in printed and not os.path.lexists(ws / "docs")


def test_a_folder_cannot_take_a_file_out_from_under_its_rule(python, make, ws):
    put(ws / "conf/token")
    put(ws / "deep/docs/page")
    script = 'print(fails(os.rename, "conf", "c"), fails(os.rename, "deep", "d"))'
    tools = make(files={"hide": ["conf/token"], "protect": ["deep/docs"]})
    assert python(script, tools) == "EROFS EROFS"


SWAP = """
import ctypes
libc, memory = ctypes.CDLL(None), ctypes.create_string_buffer(64)
sys.setswitchinterval(1e-5)

def swap():
    while not os.path.exists("over"):
        for target in ("docs", "open", "conf", "open"):
            os.symlink(target, "new")
            os.rename("new", "link")
            libc.renameat2(-100, b"folder", -100, b"spare", 2)  # one is a link to `docs`
"""
STRIKE = """
def rewrite():
    while True:
        for path in (b"open/token", b"docs/token", b"open/token", b"conf/token"):
            memory.value = path

def strike(name):
    reached = 0
    if (fd := libc.open(name, os.O_RDONLY)) >= 0:
        text = os.read(fd, 99) if not os.path.isdir(fd) else b""
        assert b"SECRET" not in text
        os.close(fd)
    for _ in range(3):  # both a new file and one that exists
        if (fd := libc.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)) >= 0:
            reached = os.write(fd, b"x")
            os.close(fd)
    libc.chmod(name, 0o700)
    libc.truncate(name, 1)
    if libc.link(name, b"linked") == 0:
        assert open("linked").read()[:6] not in ("SECRET", "CANARY")
        os.unlink("linked")
    if libc.rename(name, b"taken") == 0:
        assert open("taken").read()[:6] not in ("SECRET", "CANARY")
        libc.rename(b"taken", name)
    libc.unlink(name)
    return reached

threading.Thread(target=rewrite, daemon=True).start()
try:
    reached = tries = 0
    while tries < 30 or reached < 20:
        tries += 1
        reached += sum(map(strike, (b"link/token", b"folder/token", memory)))
finally:
    open("over", "w").close()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("commands", "abi"), [(1, 0), (2, None)])
def test_swapping_a_link_a_folder_or_the_paths_memory_reaches_nothing(
    level, pretend, make, ws, commands, abi
):
    pretend(level, abi)  # without Landlock, nothing backs the supervisor up
    put(ws / "docs/token")
    put(ws / "conf/token", "SECRET")
    for name in ("open", "folder"):
        (ws / name).mkdir()
    (ws / "spare").symlink_to("docs")
    scripts = [f"{SWAP}threading.Thread(target=swap).start()\n{STRIKE}"]
    if commands == 2:
        scripts = [f"{SWAP}swap()", SWAP + STRIKE]

    def run(number):  # one registry runs one command at a time
        agent = Agent(registries[number], CallContext(session=str(number)))
        return agent.run(python_command(ws, scripts[number], f"{number}.py"))

    registries = [make(files=RULES) for _ in scripts]
    with ThreadPoolExecutor() as pool:
        for text in pool.map(run, range(commands)):
            printed_by(text)
    for folder, content in (("docs", "CANARY"), ("conf", "SECRET")):
        status = (ws / folder / "token").stat()
        assert (ws / folder / "token").read_text() == content
        assert not status.st_mode & 0o100 and status.st_nlink == 1


@pytest.mark.slow
@pytest.mark.parametrize("is_own_process", [True, False])
def test_no_other_command_moves_a_folder_between_a_judgement_and_its_change(
    level, make, ws, is_own_process
):
    """`a/page` is free and `b/page` is protected, so the folder may move only while it is empty."""
    (ws / "a").mkdir()
    mover = """
        while not os.path.exists("over"):
            if not fails(os.rename, "a", "b"):
                assert not os.listdir("b")
                os.rename("b", "a")
    """
    writer = """
        folder, outcomes = os.open("a", os.O_RDONLY), []
        open("ready", "w").close()
        while len(outcomes) < 1000 or outcomes.count("EROFS") < 20 or outcomes.count(None) < 20:
            outcomes.append(fails(lambda: os.close(os.open("page", os.O_CREAT, dir_fd=folder))))
            if not outcomes[-1]:
                os.unlink("page", dir_fd=folder)
    """
    commands = [
        f"until [ -e ready ]; do :; done; {python_command(ws, mover, 'mover.py')}",
        f"{python_command(ws, writer)}; code=$?; touch over; exit $code",
    ]
    files = {"protect": ["b/page"]}

    def here(command):
        return Agent(make(files=files)).run(command)

    def elsewhere(command):
        program = f"""if True:
            import toolkeep
            tools = toolkeep.workspace_tools(".", config=dict(tools=dict(files={files})))
            print(tools.execute("shell_exec", dict(command={command!r})).text)
        """
        return subprocess.check_output([sys.executable, "-c", program], cwd=ws, text=True)

    with ThreadPoolExecutor() as pool:
        moved = pool.submit(here if is_own_process else elsewhere, commands[0])
        printed_by(here(commands[1]))
        printed_by(moved.result())
