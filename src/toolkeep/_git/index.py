"""Git's index, which only git itself reads here."""

import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress

from .._fs.ctimes import FileCache
from .._fs.folder import Folder
from .host import GitError, plumbing
from .repository import Repository, enclosing, split_git_dir

Entries = dict[bytes, bytes]  # by path: the object of each stage
_ENTRIES = FileCache[Entries](16)  # by index

# Git checks a path when it adds it, but trusts what it reads from an index.
_ESCAPES = re.compile(rb"/(\.{0,2}|(\.git|git~1)[ .]*(:[^/]*)?)/")
_IGNORED_BY_HFS = re.compile(rb"\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize %d\n"


def _listing(git_dir: str, content: bytes | None, *options: str) -> bytes:
    common_dir, prefix = split_git_dir(git_dir)
    with Folder.at(common_dir) as common, plumbing(common) as git:
        if content is None:
            content = common.read(f"{prefix}index")
        if content is not None:
            (git.home / "index").write_bytes(content)
        for name in common.entries(prefix):
            if name.startswith("sharedindex."):
                git.borrow(prefix + name, name)
        return git.run("ls-files", "-z", *options)


def check_paths(git_dir: str, content: bytes) -> None:
    """Raises if a checkout of this index would write to `.git`, or outside the working tree."""
    paths = b"/" + _listing(git_dir, content).replace(b"\0", b"/").replace(b"\\", b"/").lower()
    if _ESCAPES.search(paths if paths.isascii() else _IGNORED_BY_HFS.sub(b"", paths)):
        raise GitError("a path in it leads into .git or out of the working tree")


def staged_in(git_dir: str, content: bytes) -> bytes:
    """What an index says, without the times by which git tells that a file is unchanged."""
    return _listing(git_dir, content, "--stage", "-t")


def index_entries(repository: Repository, names: Collection[bytes] = ()) -> Entries:
    """With `names`, perhaps only the entries that have one of them in their path."""
    if names and not _may_have(repository.git_dir, names):
        return {}
    return _ENTRIES.get(f"{repository.git_dir}/index", lambda: _entries(repository.git_dir))


def _may_have(git_dir: str, names: Collection[bytes]) -> bool:
    """Most secrets aren't tracked. Before version 4, an index that isn't split spells paths out."""
    with suppress(OSError), Folder.at(git_dir) as folder:
        content = folder.read("index") or b""
        if content[4:8] in (b"\0\0\0\2", b"\0\0\0\3") and not _is_split(folder):
            return any(name + end in content for name in names for end in (b"\0", b"/"))
    return True


def _is_split(git_dir: Folder) -> bool:
    return any(name.startswith("sharedindex.") for name in git_dir.entries())


def _entries(git_dir: str) -> Entries:
    entries: Entries = {}
    with suppress(OSError, GitError):
        for line in _listing(git_dir, None, "--stage").split(b"\0")[:-1]:
            entry, _, path = line.partition(b"\t")
            entries[path] = entries.get(path, b"") + entry.split()[1]
    return entries


def is_tracked_as(repository: Repository, path: str, content: bytes) -> bool:
    """`path` is absolute. Content that only an old commit has doesn't count."""
    inside = os.fsencode(os.path.relpath(path, repository.top))
    objects = index_entries(repository, [inside]).get(inside)
    return bool(objects and any(name.encode() in objects for name in blob_names(content)))


def is_tracked(path: str) -> bool:
    """`path` is absolute."""
    if not (repository := enclosing(os.path.dirname(path))):
        return False
    inside = os.fsencode(os.path.relpath(path, repository.top))
    return inside in index_entries(repository, [inside])


def blob_names(content: bytes) -> set[str]:
    """The names under which git may have a file: it can convert line endings, or use LFS."""
    pointer = _LFS_POINTER % (hashlib.sha256(content).hexdigest().encode(), len(content))
    texts = {content, content.replace(b"\r\n", b"\n"), pointer}
    blobs = [b"blob %d\0%b" % (len(text), text) for text in texts]
    return {hashlib.new(kind, blob).hexdigest() for kind in ("sha1", "sha256") for blob in blobs}
