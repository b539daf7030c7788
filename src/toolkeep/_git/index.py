"""Git's index, which only git itself reads and writes here."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from .._fs.folder import MAX_READ_BYTES, Folder
from .host import GitError, Plumbing, plumbing
from .repository import Repository, split_git_dir

Entries = dict[bytes, tuple[bytes, ...]]  # by path: `mode object stage`, once for each stage

_GITLINK = b"160000 "
# Git checks a path when it adds it, but trusts what it reads from an index.
_ESCAPES = re.compile(rb"(\A|[/\\])(\.{0,2}|(\.git|git~1)[ .]*(:[^/]*)?)(/|\Z)", re.IGNORECASE)
_IGNORED_BY_HFS = re.compile(rb"\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf")


@dataclass(frozen=True)
class Index:
    content: bytes = b""  # empty if there is no index yet
    # Git takes a file that is no older than the index for possibly changed, so copies keep this.
    modified_ns: int = field(default=0, compare=False)
    shared: Mapping[str, bytes] = field(default_factory=dict, compare=False)  # of a split index

    @classmethod
    def read(cls, common: Folder, prefix: str) -> "Index":
        with suppress(FileNotFoundError), common.open(f"{prefix}index") as file:
            return cls.from_file(file, common, prefix)
        return cls()

    @classmethod
    def from_file(cls, file: BinaryIO, common: Folder, prefix: str) -> "Index":
        status = os.fstat(file.fileno())
        if status.st_size > MAX_READ_BYTES:
            raise GitError(f"the index is larger than {MAX_READ_BYTES} bytes")
        names = (name for name in common.entries(prefix) if name.startswith("sharedindex."))
        contents = common.read_all(prefix + name for name in names)
        shared = {path.removeprefix(prefix): content for path, content in contents.items()}
        return cls(file.read(status.st_size), min(status.st_mtime_ns, time.time_ns()), shared)

    def write(self, common: Folder, prefix: str) -> None:
        if not self.content:
            common.remove(f"{prefix}index")
            return
        for name, content in self.shared.items():
            if not common.status(prefix + name):
                common.write(prefix + name, content)
        with common.replacing(f"{prefix}index") as file:
            file.write(self.content)
            file.flush()
            os.utime(file.fileno(), ns=(self.modified_ns, self.modified_ns))

    def entries(self, git: Plumbing) -> Entries:
        entries: Entries = {}
        if self.content:
            self._give_to(git)
            for line in git.run("ls-files", "--stage", "-z").split(b"\0")[:-1]:
                entry, _, path = line.partition(b"\t")
                entries[path] = (*entries.get(path, ()), entry)
        return entries

    def with_entries(self, git: Plumbing, changes: Entries) -> "Index":
        """A path without entries is removed."""
        if not changes:
            return self
        lines = []
        for path, entries in changes.items():
            lines.append(b"0 %b\t%b\0" % (git.null_name.encode(), path))
            lines += (b"%b\t%b\0" % (entry, path) for entry in entries)
        return self._updated(git, ["--index-info"], b"".join(lines))

    def skipping(self, git: Plumbing, paths: Iterable[bytes], skip: bool) -> "Index":
        """With these paths' files taken for unchanged, or looked at again."""
        option = "--skip-worktree" if skip else "--no-skip-worktree"
        listed = b"".join(path + b"\0" for path in paths)
        return self._updated(git, [option, "--stdin"], listed) if listed else self

    def skipped(self, git: Plumbing) -> set[bytes]:
        self._give_to(git)
        lines = git.run("ls-files", "-t", "-z").split(b"\0")
        return {line[2:] for line in lines if line.startswith(b"S ")}

    def _updated(self, git: Plumbing, options: list[str], stdin: bytes) -> "Index":
        self._give_to(git)
        git.run("update-index", "--no-split-index", "-z", *options, stdin=stdin)
        return Index((git.home / "index").read_bytes(), self.modified_ns)

    def _give_to(self, git: Plumbing) -> None:
        with Folder.at(str(git.home)) as home:
            self.write(home, "")


def index_entries(repository: Repository) -> Entries:
    common_dir, prefix = split_git_dir(repository.git_dir)
    with Folder.at(common_dir) as common, plumbing(common) as git:
        return Index.read(common, prefix).entries(git)


def changes(before: Entries, after: Entries) -> Entries:
    paths = before.keys() | after.keys()
    return {path: after.get(path, ()) for path in paths if before.get(path) != after.get(path)}


def is_gitlink(entries: tuple[bytes, ...]) -> bool:
    """Whether the path is a nested repository, into which `git status` then looks."""
    return any(entry.startswith(_GITLINK) for entry in entries)


def escapes(path: bytes) -> bool:
    """Whether checking this path out would write to `.git` or outside the working tree."""
    return bool(_ESCAPES.search(_IGNORED_BY_HFS.sub(b"", path)))
