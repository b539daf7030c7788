"""The host's side of `git.sh`: gives out private copies, and imports them again."""

import os
import re
import secrets
import select
import shlex
import shutil
import stat
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from ..._fs.folder import Folder, Identity
from ..._fs.paths import parents
from ..._git.host import GitError, program
from ..._git.repository import split_git_dir
from ..hooks import CommandSetup
from .private_copy import PrivateCopy, Withheld
from .settings import CHANNEL_PREFIX

MAX_COPIES = 32  # that one command holds at once

_REQUEST = re.compile(rb"([a-z]+)\0(\d{1,10}-\d{1,5})\0(/[^\0]*)\0")


def install_script(setup: CommandSetup) -> None:
    path = setup.environment["PATH"]
    setup.environment["PATH"] = f"{setup.view.settings}/bin:{path}"
    if os.path.exists(f"{setup.scratch}/settings/bin/git"):
        return
    git, bash = shutil.which("git", path=path), program("bash")
    if git and bash:
        seen_as = f"{setup.view.settings}/bin/git"
        head = f"#!{bash} -p\ngit={shlex.quote(git)}\nscript={shlex.quote(seen_as)}\n"
        script = os.fsencode(head) + Path(__file__).with_name("git.sh").read_bytes()
        with Folder.at(f"{setup.scratch}/settings") as settings:
            settings.write("bin/git", script, 0o755)


class Broker:
    """Serves one command, through its `$TMPDIR`, in which nothing can be trusted.

    `guarded` are the inodes of the repositories that it may ask for. `subfolders` says, by git
    folder, which part of a working tree is the workspace.
    """

    def __init__(
        self, setup: CommandSetup, guarded: Collection[Identity | None], subfolders: dict[str, str]
    ) -> None:
        self._guarded, self._subfolders = guarded, subfolders
        self._hidden = setup.guards.hidden
        self.withheld: dict[str, Withheld] = defaultdict(Withheld)  # by git folder
        self._copies: dict[str, tuple[PrivateCopy, ExitStack]] = {}
        self._notes: list[str] = []
        self._name = CHANNEL_PREFIX + secrets.token_hex(8)
        with ExitStack() as stack:
            self._tmp = stack.enter_context(Folder.at(f"{setup.scratch}/tmp"))
            os.mkfifo(self._name, 0o600, dir_fd=self._tmp.fd)
            stack.callback(self._remove, "")
            stack.callback(self._remove, ".always-copy")
            self._requests = self._open_fifo("")
            stack.callback(os.close, self._requests)
            self._stop = os.pipe()
            stack.callback(os.close, self._stop[0])
            if subfolders:
                self._always_copy()
            self._thread = threading.Thread(target=self._serve, name="toolkeep-git", daemon=True)
            self._thread.start()
            self._resources = stack.pop_all()
        setup.environment["TOOLKEEP_GIT_CHANNEL"] = f"{setup.view.tmp}/{self._name}"

    def take_notes(self) -> Iterator[str]:
        notes, self._notes = self._notes, []
        return iter(dict.fromkeys(notes))

    def close(self) -> None:
        """Also imports what a git that was killed had done, as it would be there outside."""
        os.write(self._stop[1], b"\0")
        os.close(self._stop[1])
        self._thread.join()
        with self._resources:
            for ticket in list(self._copies):
                self._handle("close", ticket, "")

    def _serve(self) -> None:
        poll = select.poll()
        for fd in (self._requests, self._stop[0]):
            poll.register(fd, select.POLLIN)
        while self._stop[0] not in dict(poll.poll()):
            with suppress(BlockingIOError):
                # Each request is written whole, and this is all that a FIFO holds.
                for request in _REQUEST.findall(os.read(self._requests, 1 << 20)):
                    self._handle(*map(os.fsdecode, request))

    def _handle(self, verb: str, ticket: str, git_dir: str) -> None:
        answer = os.fsencode(self._answer(verb, ticket, git_dir))
        with suppress(OSError), open(self._open_fifo(f".{ticket}.answer"), "wb", 0) as fifo:
            fifo.write(answer[:2000] + b"\n")
        if ticket not in self._copies:
            self._remove(f".{ticket}.answer")
            with suppress(RecursionError):
                shutil.rmtree(f"{self._name}.{ticket}", ignore_errors=True, dir_fd=self._tmp.fd)

    def _answer(self, verb: str, ticket: str, git_dir: str) -> str:
        try:
            return self._import(ticket) if verb == "close" else self._copy(verb, ticket, git_dir)
        except Exception as error:  # whatever it is, the script is waiting for an answer
            reason = " ".join(str(error).split())
            if verb == "close":
                reason = (
                    f"git's work was not recorded: {reason}. Files that it changed stay changed; "
                    "see `git status`, and run it again"
                )
                self._notes.append(reason)
            return f"refused {reason}"

    def _copy(self, verb: str, ticket: str, git_dir: str) -> str:
        common_dir, prefix = split_git_dir(git_dir)
        with ExitStack() as stack:
            real = self._open_guarded(common_dir)
            if real is None:
                return "direct"
            stack.enter_context(real)
            if verb == "check":
                return "guarded"
            if len(self._copies) >= MAX_COPIES or ticket in self._copies:
                raise GitError(f"more than {MAX_COPIES} runs of git at once; run fewer")
            private = stack.enter_context(self._tmp.folder(f"{self._name}.{ticket}", create=True))
            subfolder = self._subfolders.get(git_dir, "")
            copy = PrivateCopy(real, private, prefix, self.withheld[git_dir], subfolder)
            self._copies[ticket] = copy, stack.pop_all()
        return f"copied {prefix}"

    def _open_guarded(self, common_dir: str) -> Folder | None:
        """None for any other folder. A submodule's lies within its parent's."""
        if f"{common_dir}/config" in self._hidden:
            return None
        for top in (common_dir, *parents(common_dir)):
            with suppress(OSError), Folder.at(top) as folder:
                if folder.identity in self._guarded:
                    return folder.folder(common_dir.removeprefix(top))
        return None

    def _import(self, ticket: str) -> str:
        copy, resources = self._copies.pop(ticket)
        with resources:
            copy.import_changes()
        self._notes += copy.notes
        if any(held.settings is not None or held.gitlinks for held in self.withheld.values()):
            self._always_copy()
        return "imported"

    def _always_copy(self) -> None:
        """Even to read, git needs a copy now: the real repository would tell it otherwise."""
        self._tmp.write(f"{self._name}.always-copy", b"")

    def _open_fifo(self, ending: str) -> int:
        flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
        fd = os.open(self._name + ending, flags, dir_fd=self._tmp.fd)
        if not stat.S_ISFIFO(os.fstat(fd).st_mode):
            os.close(fd)
            raise FileNotFoundError(self._name + ending)
        return fd

    def _remove(self, ending: str) -> None:
        with suppress(OSError):
            os.unlink(self._name + ending, dir_fd=self._tmp.fd)
