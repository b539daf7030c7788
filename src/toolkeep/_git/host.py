"""Runs git on the host, without letting a repository's config or hooks take part."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

from .._fs.folder import Folder

GIT_TIMEOUT = 600
MAX_CONFIG_BYTES = 1 << 20

# Never the host's PATH, on which a project's own folders may lie.
_PROGRAM_FOLDERS = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin:/run/current-system/sw/bin"
_ISOLATED = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}


class GitError(Exception):
    """Why a change can't be taken over, in words for the model."""


@cache
def program(name: str) -> str | None:
    return shutil.which(name, path=_PROGRAM_FOLDERS)


def run_git(
    arguments: Sequence[str],
    stdin: bytes | BinaryIO = b"",
    *,
    environment: Mapping[str, str] = _ISOLATED,
    folders: Sequence[Folder] = (),
    timeout: float = GIT_TIMEOUT,
) -> bytes:
    git = program("git")
    if git is None:
        raise GitError("git is not installed on the host")
    try:
        ended = subprocess.run(
            [git, *arguments],
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            capture_output=True,
            cwd="/",
            env=environment,
            pass_fds=[folder.fd for folder in folders],
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} took over {timeout:g} s") from None
    if ended.returncode:
        raise GitError(ended.stderr.decode(errors="replace").strip()[-300:])
    return ended.stdout


class Plumbing:
    """Git in an empty repository of the host's own, which borrows another's objects."""

    def __init__(self, home: Path, objects: Folder, algorithm: str) -> None:
        self.home = home
        self.algorithm = algorithm
        self.null_name = "0" * (40 if algorithm == "sha1" else 64)
        self._objects = objects

    def run(self, *arguments: str, stdin: bytes | BinaryIO = b"") -> bytes:
        environment = _ISOLATED | {
            "GIT_DIR": str(self.home),
            "GIT_WORK_TREE": str(self.home / "refs"),  # any empty folder
            "GIT_OBJECT_DIRECTORY": self._objects.stable_path,
        }
        return run_git(arguments, stdin, environment=environment, folders=[self._objects])

    def ask(self, *arguments: str, lines: Sequence[str]) -> list[str]:
        """For commands that take and give object names, one on each line."""
        stdin = "".join(f"{line}\n" for line in lines).encode()
        return self.run(*arguments, stdin=stdin).decode().splitlines()

    def kinds(self, names: Sequence[str]) -> dict[str, str]:
        """The type of each of these objects that exists."""
        found = self.ask("cat-file", "--batch-check=%(objectname) %(objecttype)", lines=names)
        pairs = (line.split() for line in found)
        return {name: kind for name, kind in pairs if kind != "missing"}


def hash_algorithm(common: Folder) -> str:
    content = common.read("config", MAX_CONFIG_BYTES) or b""
    return "sha256" if re.search(rb'(?im)^\s*objectformat\s*=\s*"?sha256', content) else "sha1"


@contextmanager
def plumbing(common: Folder) -> Iterator[Plumbing]:
    algorithm = hash_algorithm(common)
    with (
        tempfile.TemporaryDirectory(prefix="toolkeep-git-") as temporary,
        common.folder("objects") as objects,
    ):
        home = Path(temporary).resolve()
        os.mkdir(home / "refs")
        (home / "HEAD").write_text("ref: refs/heads/none\n")
        if algorithm != "sha1":
            (home / "config").write_text(
                f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {algorithm}\n"
            )
        yield Plumbing(home, objects, algorithm)
