"""The part of a repository's metadata that commands may change, as one value."""

import os
import re
import time
from dataclasses import dataclass

from ..._fs.folder import Folder
from ..._git.host import GitError
from ..._git.index import Index
from ..._git.refs import OBJECT_NAME, Refs, read_refs, write_refs
from .state import read_state

LOCK_TIMEOUT = 2.0


@dataclass(frozen=True)
class Metadata:
    refs: Refs
    logs: dict[str, bytes]  # by the path of their ref
    index: Index
    state: dict[str, bytes]
    shallow: frozenset[str]

    @classmethod
    def read(cls, common: Folder, prefix: str) -> "Metadata":
        refs = read_refs(common, prefix)
        logged = (path.removeprefix("logs/") for path in common.files("logs/refs"))
        names = {log_path(ref, prefix): ref for ref in (f"{prefix}HEAD", *logged)}
        logs = {names[path]: log for path, log in common.read_all(names).items() if log}
        shallow = re.findall(OBJECT_NAME, os.fsdecode(common.read("shallow") or b""))
        index, state = Index.read(common, prefix), read_state(common, prefix)
        return cls(refs, logs, index, state, frozenset(shallow))

    @classmethod
    def read_at_rest(cls, common: Folder, prefix: str) -> "Metadata":
        """`git commit -a` moves the branch before the index, so what lies between is no state."""
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            before = Index.read(common, prefix)
            metadata = cls.read(common, prefix)
            if not common.status(f"{prefix}index.lock") and Index.read(common, prefix) == before:
                return metadata
            wait_for_lock(f"{common.path}/{prefix}index.lock", deadline)

    def write(self, common: Folder, prefix: str) -> None:
        """Fill a new repository."""
        write_refs(common, self.refs)
        self.index.write(common, prefix)
        for ref, log in self.logs.items():
            common.append(log_path(ref, prefix), log)
        for name, content in self.state.items():
            common.write(prefix + name, content)
        if self.shallow:
            common.write("shallow", shallow_file(self.shallow))


def log_path(ref: str, prefix: str) -> str:
    return f"{prefix}logs/{ref.removeprefix(prefix)}" if ref.startswith(prefix) else f"logs/{ref}"


def shallow_file(commits: frozenset[str]) -> bytes:
    return "".join(f"{commit}\n" for commit in sorted(commits)).encode()


def wait_for_lock(path: str, deadline: float) -> None:
    if time.monotonic() > deadline:
        raise GitError(
            f"another git holds {path}. Try again; if it stays, ask the user to remove that file"
        )
    time.sleep(0.005)
