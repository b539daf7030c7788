"""What a restore takes back in a repository: HEAD, the refs and the index, all or none.

Objects and reflogs stay, so that every commit can still be found.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress

from .._fs.folder import Folder
from .._git.history import keep
from .._git.host import GitError
from .._git.repository import LAYOUTS
from .comparing import Comparer
from .records import ABSENT, Change, folders_above, git_dir_of

_OBJECTS = re.compile(r"(.*/)?(objects|lfs)(/.*)?|(.*/)?KEPT_HEAD")
_LOG = re.compile(r"(.*/)?logs/(?!refs/stash$).*")
_WORK = re.compile(r"index|packed-refs|(objects|worktrees|reftable|refs(?!/remotes/))/.*")
_MAY_DIFFER = re.compile(r"(.*/)?(FETCH_HEAD|ORIG_HEAD|COMMIT_EDITMSG|refs/remotes/.*)")


def by_repository(changes: Iterable[Change], outer: str | None) -> dict[str, list[Change]]:
    """`outer` is the workspace's, if that lies outside it."""
    groups = defaultdict(list)
    for change in changes:
        if git_dir := outer if change.path.startswith("/") else git_dir_of(change.path):
            groups[git_dir].append(change)
    return groups


def is_whole(git_dir: str, changes: list[Change]) -> bool:
    """Whether the repository itself came or went."""
    head = next((change for change in changes if change.path == f"{git_dir}/HEAD"), None)
    return bool(head and ABSENT in (head.before, head.after))


def holds_other_work(git_dir: str, changes: list[Change], root: str) -> bool:
    """Whether it has a ref, an object or an index that none of the changes made."""
    known = {change.path for change in changes}
    with suppress(OSError), Folder.at(os.path.join(root, git_dir)) as folder:
        files = (path for path, kind in folder.walk() if kind != stat.S_IFDIR)
        return any(_WORK.fullmatch(path) and f"{git_dir}/{path}" not in known for path in files)
    return False


def stays(git_dir: str, change: Change) -> bool:
    """In a repository that does."""
    path, exists = change.path[len(git_dir) + 1 :], change.after != ABSENT
    return exists and bool(
        _OBJECTS.fullmatch(path) or (_LOG.fullmatch(path) and change.before.mode)
    )


def may_differ(git_dir: str, change: Change) -> bool:
    """An editor fetches, and that moves nothing of the agent's."""
    return change.is_folder or bool(_MAY_DIFFER.fullmatch(change.path[len(git_dir) + 1 :]))


def lock(git_dir: str, changes: list[Change], root: str, locks: ExitStack) -> bool:
    """As git does. False if another git is at work."""
    locked = (
        c.path for c in changes if c.path.endswith(("/HEAD", "/index")) and "/logs/" not in c.path
    )
    for path in locked:
        above, name = os.path.split(os.path.join(root, path))
        try:
            folder = locks.enter_context(Folder.at(above))
            folder.create(f"{name}.lock").close()
        except FileExistsError:
            return False
        except FileNotFoundError:
            continue
        if above == os.path.join(root, git_dir):
            locks.callback(folder.remove, f"{name}.lock")
        else:  # its folder may be about to go
            folder.remove(f"{name}.lock")
    return True


def keep_commits(git_dir: str, changes: list[Change], root: str, comparer: Comparer) -> None:
    """Those that refs are about to stop naming."""
    reasons = {}
    for change in changes:
        ref = change.path[len(git_dir) + 1 :]
        if (ref == "HEAD" or ref.startswith("refs/")) and change.after and change.after.is_file:
            content = os.fsdecode(comparer.content(change.path, change.after) or b"").strip()
            if re.fullmatch("[0-9a-f]{40,64}", content):
                reasons[content] = f"{ref}: taken back"
    with suppress(OSError, GitError), Folder.at(os.path.join(root, git_dir)) as common:
        keep(common, reasons)


def in_bare_repositories(root: str, plan: Mapping[str, Change]) -> Iterator[Change]:
    """The changes within one that is there after the restore, unless it comes back whole.

    Taking back a part could remove commits that the user pushed, or bring back hooks and config
    that a command wrote while the folder was no repository yet.
    """

    def will_exist(path: str) -> bool:
        change = plan.get(path)
        if change is None:
            return os.path.lexists(f"{root}/{path}")
        return change.before != ABSENT or bool(change.after and change.after.is_folder)

    def stays_a_folder(path: str) -> bool:
        change = plan.get(path)
        return change is None or (change.before.is_folder and change.after != ABSENT)

    def is_bare(path: str) -> bool:
        return ".git" not in path.split("/") and path[:1] != "/"

    folders = (f"{path}/" for path in folders_above(plan) if is_bare(path) and stays_a_folder(path))
    repositories = tuple(
        prefix
        for prefix in ("", *folders)
        if any(all(will_exist(prefix + name) for name in layout) for layout in LAYOUTS)
    )
    return (change for path, change in plan.items() if path.startswith(repositories))
