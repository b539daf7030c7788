"""What is known about where a workspace's files came from. It outlasts the process."""

import hashlib
import hmac
import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .._core.locks import fork_safe_lock
from .._core.xdg import state_folder
from .ctimes import version_at
from .paths import within

MAX_MADE = 20_000  # beyond these, the older half is forgotten
_PROCESS_KEY = os.urandom(32)


class Record:
    """A set of facts, one on each line of a file in the user's state folder.

    `made DIGEST`: the agent made this content, or a `fact` holds.
    `secret INODE MTIME`: this file was hidden as the user's.

    Each workspace has its own, for each `subject`. What `is_shared` holds in any workspace, such
    as one that was renamed or lies within another.
    """

    def __init__(
        self, root: str, writable: Sequence[str], subject: str = "", *, is_shared: bool = False
    ) -> None:
        name = "shared" if is_shared else hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
        self._file = Path(os.path.realpath(state_folder()), "origins-1", name + subject)
        reachable = any(within(str(self._file), os.path.realpath(f)) for f in (root, *writable))
        self.is_durable = not reachable  # and False from the first write that fails
        self._facts: dict[str, None] = {}
        self._made = 0  # at most, of the facts
        self._version: object = None
        self._lock = fork_safe_lock()

    def __contains__(self, fact: str) -> bool:
        return bool(self.among([fact]))

    def among(self, facts: Iterable[str]) -> set[str]:
        """Those that are known."""
        self._catch_up()
        with self._lock:
            return self._facts.keys() & facts

    def after(self, start: str) -> set[str]:
        """The rest of each fact that starts so."""
        self._catch_up()
        with self._lock:
            return {fact.removeprefix(start) for fact in self._facts if fact.startswith(start)}

    def add(self, facts: Iterable[str]) -> None:
        with self._lock:
            self._load()
            new = [fact for fact in facts if fact not in self._facts]
            self._facts |= dict.fromkeys(new)
            if new and self.is_durable:
                try:
                    self._save(new)
                except OSError:
                    self.is_durable = False

    def _catch_up(self) -> None:
        """Every path is looked up here, so threads would queue if the `stat` were in the lock."""
        if self.is_durable and version_at(str(self._file)) != self._version:
            with self._lock:
                self._load()

    def _load(self) -> None:
        if self.is_durable and (version := version_at(str(self._file))) != self._version:
            self._version = version
            with suppress(OSError):
                text = self._file.read_text("ascii", "replace")
                self._facts |= dict.fromkeys(text.split("\n"))
                self._made = text.count("made ")

    def _save(self, new: list[str]) -> None:
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(self._file, "a") as file:
            size = file.tell() + file.write(
                "".join(f"\n{fact}" for fact in new)
            )  # ends a torn line
        if (version := version_at(str(self._file))) and version[-1] == size:  # nobody else wrote
            self._version = version
        self._made += sum(fact.startswith("made ") for fact in new)
        if self._made > MAX_MADE:
            made = [fact for fact in self._facts if fact.startswith("made ")]
            for fact in made[: -MAX_MADE // 2]:
                del self._facts[fact]
            self._made = MAX_MADE // 2
            shorter = self._file.with_name(f"{self._file.name}.{os.getpid()}")
            shorter.write_text("\n".join(self._facts), "ascii", "replace")
            shorter.replace(self._file)


def made(content: bytes) -> str:
    return f"made {hashlib.sha256(content).hexdigest()}"


def fact(*parts: object) -> str:
    return made(b"\0" + os.fsencode(" ".join(map(str, parts))))


def secret(status: os.stat_result) -> str:
    return f"secret {status.st_ino} {status.st_mtime_ns}"


def key_file() -> Path:
    return Path(os.path.realpath(state_folder()), "origins-1", "key")


def placeholder_key(root: str) -> bytes:
    """It lasts as a record does, so that a placeholder stays the same after a restart."""
    file = key_file()
    with suppress(OSError):
        if not file.exists():
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as new:
                new.write(_PROCESS_KEY)
                os.link(new.name, file)  # of two processes, one wins
    key = b""
    with suppress(OSError):
        key = file.read_bytes()
    return hmac.digest(key or _PROCESS_KEY, os.fsencode(root), "sha256")
