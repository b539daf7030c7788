"""Runs git on the host, without letting a repository's config or hooks take part."""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .._fs.folder import Folder
from .._sandbox.changes import Refused

GIT_TIMEOUT = 600
MAX_CONFIG_BYTES = 1 << 20
_MAX_MEMORY = 2 << 30  # an index of a few megabytes can hold gigabytes of paths
ISOLATED = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}

# Never the host's PATH, on which a project's own folders may lie.
_PROGRAM_FOLDERS = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin:/run/current-system/sw/bin"


class GitError(Refused):
    """What can't be checked is refused."""


@cache
def _system_git() -> str | None:
    return shutil.which("git", path=_PROGRAM_FOLDERS)


def run_git(
    arguments: Sequence[str],
    stdin: bytes = b"",
    *,
    environment: Mapping[str, str] = ISOLATED,
    program: str | None = None,
    folder: Folder | None = None,
    timeout: float = GIT_TIMEOUT,
) -> bytes:
    """Git inherits `folder`, so that it can be named by its `stable_path`."""
    if not (program := program or _system_git()):
        raise GitError(f"the host needs a git in {_PROGRAM_FOLDERS} to check it")
    pipe, passed = subprocess.PIPE, [folder.fd] if folder else []
    with subprocess.Popen(
        [program, *arguments],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd="/",
        env=environment,
        pass_fds=passed,
    ) as process:
        if sys.platform == "linux":
            with suppress(OSError):
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
        # A timeout of `communicate` would poll, which adds milliseconds to each run.
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        try:
            output, errors = process.communicate(stdin)
        finally:
            timer.cancel()
    if process.returncode:
        said = errors.decode(errors="replace").strip().partition("\n")[0] or "it took too long"
        raise GitError(f"git can't read it ({said:.200})")
    return output


class Plumbing:
    """Git in an empty repository of the host's own, which borrows parts of another."""

    def __init__(self, home: Path, common: Folder, program: str | None) -> None:
        self.home = home
        self._common = common
        self._program = program

    def borrow(self, path: str, name: str) -> str:
        """Returns the path by which git finds it."""
        (self.home / name).symlink_to(f"{self._common.stable_path}/{path}")
        return str(self.home / name)

    def borrow_refs(self) -> None:
        (self.home / "refs").rmdir()
        for name in ("refs", "packed-refs", "reftable"):
            self.borrow(name, name)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        environment = ISOLATED | {"GIT_DIR": str(self.home), "GIT_WORK_TREE": str(self.home)}
        return run_git(
            arguments, stdin, environment=environment, program=self._program, folder=self._common
        )

    def ask(self, *arguments: str, lines: Iterable[str] = ()) -> list[str]:
        """For commands that take and give object names, one on each line."""
        stdin = "".join(f"{line}\n" for line in lines).encode()
        return os.fsdecode(self.run(*arguments, stdin=stdin)).splitlines()

    def kinds(self, names: Iterable[str]) -> dict[str, str]:
        """The type of each of these objects that exists."""
        found = self.ask("cat-file", "--batch-check=%(objectname) %(objecttype)", lines=names)
        return {name: kind for name, kind in map(str.split, found) if kind != "missing"}


@contextmanager
def plumbing(common: Folder, program: str | None = None) -> Iterator[Plumbing]:
    """`program` is the user's git, which a reftable needs: the system's may be too old for it."""
    content = common.read("config", MAX_CONFIG_BYTES) or b""
    algorithm = "sha256" if re.search(rb'(?im)^\s*objectformat\s*=\s*"?sha256', content) else "sha1"
    settings = f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {algorithm}\n"
    if program := program if common.status("reftable") else None:
        settings += "refstorage = reftable\n"
    with tempfile.TemporaryDirectory(prefix="toolkeep-git-") as temporary:
        home = Path(temporary)
        (home / "refs").mkdir()
        (home / "HEAD").write_text("ref: refs/heads/none\n")
        (home / "config").write_text(settings)
        git = Plumbing(home, common, program)
        if common.status("objects"):
            git.borrow("objects", "objects")
        else:
            (home / "objects").mkdir()
        yield git
