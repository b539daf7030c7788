"""Where a repository keeps secrets: in its config, and in earlier versions of files."""

import copy
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from .._fs.folder import Folder
from .._policy.secrets.settings_file import Secret, SettingsFile
from .host import GitError, plumbing
from .index import index_entries
from .repository import Repository, read_small

MAX_COMMITS = 10_000  # the newest
_MAX_VERSIONS, _MAX_BYTES = 1000, 256 << 10
_MAX_MODULE_DEPTH = 8

_CONFIG = re.compile(
    r".*\.git/(?:(?:modules|worktrees)/.+/)?config(?:\.worktree)?(?:\.lock)*", re.S
)
_NO_SECRET = re.compile(r"(branch|alias|gpg|filter)\.|.*\.signingkey", re.IGNORECASE)
_ADDRESS = re.compile(rb"(?im)^([ \t]*(?:push)?url[ \t]*=[ \t]*\"?)(\w+://[^/\s]*@[^/\s]+/)")


def is_config(path: str) -> bool:
    return bool(_CONFIG.fullmatch(path))


def configs(git_dir: str, depth: int = 0) -> Iterator[str]:
    """Also those of its submodules."""
    yield from filter(is_config, (f"{git_dir}/config", f"{git_dir}/config.worktree"))
    pending = [f"{git_dir}/modules"]
    while pending and depth < _MAX_MODULE_DEPTH:
        above = pending.pop()
        with suppress(OSError), os.scandir(above) as entries:
            for path in [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]:
                if os.path.lexists(f"{path}/HEAD"):
                    yield from configs(path, depth + 1)
                else:
                    pending.append(path)


def only_in(config: SettingsFile) -> SettingsFile:
    """Git must get its settings as they are, so only what is surely a credential counts."""
    narrowed = copy.copy(config)
    narrowed.secrets = list(filter(_is_credential, config.secrets))
    narrowed.kind = type(config.kind)(config.kind.pieces)  # Python's parser doesn't know git's INI
    return narrowed


def _is_credential(secret: Secret) -> bool:
    return secret.is_certain and not _NO_SECRET.match(secret.name)


def restored(new: bytes, served: bytes, real: bytes) -> bytes:
    """A config that git has made of the one it was `served`, with the credentials back in it.

    One comes back in a line that is unchanged, and in an address of the same host.
    """
    lines = dict(zip(served.splitlines(), real.splitlines(), strict=True))
    hosts = {each[2]: real[each.start(2) : each.end(2)] for each in _ADDRESS.finditer(served)}
    new = re.sub(rb"[^\r\n]+", lambda line: lines.get(line[0], line[0]), new)
    return _ADDRESS.sub(lambda each: each[1] + hosts.get(each[2], each[2]), new)


def committed_files(
    repository: Repository, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[str, bytes, bool]]:
    """Each version of a file: its path, its content, and whether the index has it now."""
    with (
        suppress(OSError, GitError),
        Folder.at(repository.common_dir) as common,
        plumbing(common) as git,
    ):
        git.borrow_refs()
        head = re.findall(
            r"\A[0-9a-f]{40,64}", os.fsdecode(read_small(f"{repository.git_dir}/HEAD"))
        )
        commits = git.run("rev-list", "--all", "--ignore-missing", f"-{MAX_COMMITS}", *head)
        options = ("--stdin", "-r", "-z", "--root", "--no-commit-id", "--no-renames")
        fields = os.fsdecode(git.run("diff-tree", *options, stdin=commits)).split("\0")
        changes = list(zip(fields[::2], fields[1::2], strict=False))
        wanted = set(filter(is_wanted, {path for _, path in changes}))
        if not wanted:
            return
        index = index_entries(repository)
        paths = {name: path for row, path in changes if path in wanted for name in row.split()[2:4]}
        sizes = git.ask("cat-file", "--batch-check", lines=list(paths)[:_MAX_VERSIONS])
        blobs = [row.split() for row in sizes if " blob " in row]
        blobs = [blob for blob in blobs if int(blob[2]) <= _MAX_BYTES]
        names = "".join(f"{name}\n" for name, _, _ in blobs)
        contents, at = git.run("cat-file", "--batch", stdin=names.encode()), 0
        for name, _, size in blobs:
            start = contents.index(b"\n", at) + 1
            at = start + int(size) + 1
            is_tracked = name.encode() in index.get(os.fsencode(paths[name]), b"")
            yield paths[name], contents[start : at - 1], is_tracked
