"""Whether git's index has a file with some content."""

import hashlib
import os
from contextlib import suppress

from cachetools import LRUCache, cached

from .._core.locks import fork_safe_lock
from .._fs.ctimes import version_at
from .host import GitError
from .index import Entries, index_entries
from .repository import Repository

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize %d\n"


def is_tracked_as(repository: Repository, path: str, content: bytes) -> bool:
    """`path` is absolute. Content that only an old commit has doesn't count."""
    entries = _entries(repository, version_at(f"{repository.git_dir}/index"))
    stages = entries.get(os.fsencode(os.path.relpath(path, repository.top)), ())
    names = {stage.split()[1].decode() for stage in stages}
    if not names:
        return False
    pointer = _LFS_POINTER % (hashlib.sha256(content).hexdigest().encode(), len(content))
    # With `core.autocrlf`, git has the text with other line endings than the file.
    for text in {content, content.replace(b"\r\n", b"\n"), pointer}:
        blob = b"blob %d\0%b" % (len(text), text)
        if names & {hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest()}:
            return True
    return False


@cached(LRUCache(16), lock=fork_safe_lock())
def _entries(repository: Repository, index_version: object) -> Entries:
    with suppress(OSError, GitError):
        return index_entries(repository)
    return {}
