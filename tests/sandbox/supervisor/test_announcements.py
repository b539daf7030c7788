"""What is announced is what happens: replayed on a twin, it gives the same tree."""

import ctypes
import errno
import os
import random
import shutil
import stat
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from tests.sandbox.agent import Agent, printed_by
from tests.sandbox.supervisor.watching import watch
from tests.sandbox.test_sandbox import put
from toolkeep._sandbox.changes import Action, Allow, Refuse, Serve

OLD_SIZE = 20


def plant(folder, chance, depth=0):
    """No two files have the same content."""
    folder.mkdir()
    folder.chmod(0o755)
    for name in "abc":
        if chance.random() < (0.9, 0.4, 0)[depth]:
            plant(folder / name, chance, depth + 1)
        else:
            (folder / name).write_text(chance.randbytes(OLD_SIZE // 2).hex())
            (folder / name).chmod(0o644)
    if (folder / "a").is_file():
        os.link(folder / "a", folder / "d")


def old_content(path):
    """None unless it is a file that no command has written."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size == OLD_SIZE:
            return Path(path).read_text()
    return None


def described(top):
    """Each path with its mode, its old content or its link's text, and all of its names."""
    paths = [Path(above, name) for above, *kinds in os.walk(top) for k in kinds for name in k]
    names = defaultdict(set)
    for path in paths:
        names[path.lstat().st_ino].add(path.relative_to(top))
    return {
        path.relative_to(top): (
            stat.filemode(path.lstat().st_mode),
            os.readlink(path) if path.is_symlink() else old_content(path),
            names[path.lstat().st_ino],
        )
        for path in paths
    }


class Twin:
    """Makes each change that it hears of in a tree of its own."""

    def __init__(self, real, own):
        self._real, self._own = str(real), str(own)
        self._is_mid_exchange = False
        self.heard, self.too_late = [], []

    def hear(self, change):
        self.heard.append(change)
        for path in change.paths:
            content = old_content(self._own_path(path))
            is_intact = change.waits and old_content(path) == content
            if content and not (is_intact or self._is_mid_exchange):
                self.too_late.append(change)
        with suppress(OSError):  # where the kernel refuses the change, it does so here too
            self._make(change, self._own_path(change.path))

    def _own_path(self, path):
        return self._own + path.removeprefix(self._real)

    def _make(self, change, path):
        source = self._own_path(change.source) if change.has_source_file else change.source
        match change.action:
            case Action.CREATE if change.is_folder:
                os.mkdir(path)
                os.chmod(path, 0o755)
            case Action.CREATE:
                Path(path).touch(exist_ok=False)
                os.chmod(path, 0o644)
            case Action.WRITE:
                os.truncate(path, 0)
            case Action.ATTRIBUTES:
                os.chmod(path, 0o700)
            case Action.RENAME if change.is_exchange:
                self._is_mid_exchange = not self._is_mid_exchange
                if self._is_mid_exchange:
                    ctypes.CDLL(None).renameat2(-100, source.encode(), -100, path.encode(), 2)
            case Action.RENAME:
                os.rename(source, path)
            case Action.LINK:
                os.link(source, path, follow_symlinks=False)
            case Action.SYMLINK:
                os.symlink(source, path)
            case Action.DELETE:
                (os.rmdir if change.is_folder else os.unlink)(path)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TOOLKEEP_EXAMPLES", 5))))
def test_the_announced_changes_are_the_true_difference(level, make, ws, canary, seed):
    events, twins_top = [], canary.parent / "play"
    for top in (ws / "play", twins_top):
        plant(top, random.Random(seed))
    shutil.copy(Path(__file__).with_name("random_changes.py"), ws)
    agent, twin = Agent(make(on_event=events.append)), Twin(ws / "play", twins_top)
    watch(agent.tools, twin.hear)
    for turn in range(3):
        twin.heard.clear()
        printed_by(agent.run(f"{sys.executable} -IS random_changes.py {seed}.{turn}"))
        assert described(twins_top) == described(ws / "play")
        assert twin.too_late == []
        assert {change.call for change in twin.heard} == {events[-1].id}


def test_the_answer_allows_refuses_or_serves_another_file(python, make, ws, canary):
    tools, outcomes = make(), []
    answers = {
        "allowed": Allow(lambda outcome: outcomes.append((ws / "allowed").read_text())),
        "refused": Refuse(errno.EDQUOT),
        "served": Serve(put(ws / "other")),
    }
    for name in answers:
        put(ws / name)
    watch(tools, lambda change: answers[os.path.basename(change.path)])
    script = """
        for name in ("allowed", "refused", "served"):
            print(fails(lambda: open(name, "w").write("new")))
    """
    assert python(script, tools).split() == ["None", "EDQUOT", "None"]
    contents = [(ws / name).read_text() for name in (*answers, "other")]
    assert contents == ["new", "CANARY", "CANARY", "new"]
    assert outcomes[1:] == ["new"]  # when it is open, and when it is closed


def test_a_watcher_that_fails_refuses_the_change(python, make, ws):
    tools = make()
    put(ws / "old")
    watch(tools, lambda change: 1 / 0)
    assert python('print(fails(os.unlink, "old"))', tools) == "EIO" and (ws / "old").exists()


def test_a_job_announces_with_the_call_that_started_it(level, make, ws):
    events, heard = [], []
    agent = Agent(make(background=True, on_event=events.append))
    watch(agent.tools, heard.append)
    job = agent.start("until [ -e go ]; do sleep 0.01; done; mkdir late")
    started_by = events[-1].id
    agent.run("mkdir go")
    let_go_by = events[-1].id
    agent.output(job, wait=60)
    calls = {os.path.basename(change.path): change.call for change in heard}
    assert calls == {"go": let_go_by, "late": started_by} and started_by != let_go_by


@pytest.mark.slow
def test_more_changes_than_the_log_holds_are_all_heard_in_order(python, make):
    tools, heard = make(), []
    watch(tools, lambda change: heard.append(os.path.basename(change.path)))
    python("for n in range(4500): os.mkdir(str(n)); os.rmdir(str(n))", tools)
    assert heard == [str(number // 2) for number in range(9000)]


def test_a_users_file_with_the_inode_of_a_commands_own_is_waited_for(level, make, meanwhile, ws):
    tools, heard = make(), []
    watch(tools, heard.append)
    command = "touch own; rm own; cat turn; cat done; rm theirs"
    meanwhile(tools, command, lambda: put(ws / "theirs"))
    assert heard[-1].path == str(ws / "theirs") and heard[-1].waits
