"""Judges what a command writes in repositories, as each write is made.

None may come to hold a program. The agent's own can be removed; the user's only grow.
"""

import errno
import hashlib
import os
import re
import stat
import threading
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from io import BufferedReader
from typing import cast

from .._core.notes import listed
from .._fs.folder import Folder, read_at
from .._fs.paths import within
from .._sandbox.changes import ALLOW, Action, Allow, Answer, Change, Outcome, Refuse, Refused
from .._sandbox.staging import Staging, in_memory, seal
from . import layout, programs
from .history import History, keep_in_table
from .host import GitError, plumbing
from .layout import Place, Role, is_named_git
from .owners import Owners
from .programs import Checks
from .repository import is_git_dir, read_small, split_git_dir, work_tree

_PRETEND = Refuse(0)
_OF_REFS = (Role.REF, Role.PACKED_REFS, Role.REFLOG, Role.SHALLOW, Role.TABLE_LIST)
_NEEDED = (Role.FRAME, Role.CONFIG, Role.ALTERNATES, Role.UNLISTED, Role.KEPT, Role.TABLE_LIST)
# Git removes these when it is done with them, and `rm -rf .git` must not.
_PRECIOUS = re.compile(
    r"info/(exclude|attributes|sparse-checkout)|rr-cache/.*|objects/pack/.*\.(promisor|keep|mtimes)"
    r"|rebase-\w+/autostash|MERGE_AUTOSTASH|description"
)
_LOCK_TIMEOUT = 30

_NOT_LISTED = "only git's own files can be written in a repository, and no link"
_HOOKS = "only the user can add or change a hook, since their git runs it outside the sandbox"
_ONLY_ADDED = "the user's history can only be added to, and only as git does it"

_BLOCK = 1 << 20
_PARENTS = re.compile(rb"commit \d+\0tree \w+\n((parent \w+\n)*)")


class GitWrites:
    """One command's watcher."""

    def __init__(
        self,
        checks: Checks,
        owners: Owners,
        staging: Staging,
        making: "threading.RLock",
        entries: Iterable[str],
        read_only: str | None,
    ) -> None:
        """`making` is the workspace's, or two commands could each make half a repository.
        `entries` are the `.git` files and the repositories that are known to exist.
        In the folder `read_only`, the user's repositories can't be changed at all."""
        self._checks, self._owners, self._staging = checks, owners, staging
        self._making = making
        self._entries = entries
        self._read_only = read_only
        self._history = History(owners)
        self._spared_hooks: set[str] = set()
        self._has_spared_objects = False

    def announce(self, change: Change) -> Answer:
        if not change.waits or not (top := self._top(change.path)):
            return ALLOW
        if change.action is Action.READ:
            is_todo = os.path.basename(change.path) == programs.TODO
            return in_memory(_own_todo(change.path)) if is_todo else ALLOW
        if change.kind == stat.S_IFLNK and change.action is not Action.DELETE:
            self._check_link(change.path)
        for rest, kind in change.contents:
            self._check_moved(f"{change.source}/{rest}", f"{change.path}/{rest}", kind)
        paths = [change.path, *([change.source] if change.has_source_file else [])]
        if not any(layout.may_matter(str(path), top) for path in paths):
            return ALLOW
        place, source = [*(layout.locate(str(path), top) for path in paths), None][:2]
        has_pointer = any(is_named_git(str(path)) for path in paths)
        if change.action is Action.LINK and (place or source or has_pointer):
            return Refuse(errno.EXDEV)  # git then renames or copies
        users = [each for each in (place, source) if each and not self._owners.is_own(each.git_dir)]
        if top == self._read_only and (users or _changes_users_pointer(change, self._owners)):
            return Refuse(errno.EROFS)
        if source and source in users:
            self._check_leaving(change, source, place)
        answer = self._judge(change, place, source, is_own=place not in users)
        own = {each.git_dir for each in (place, source) if each and each not in users}
        return self._claiming(answer, own, change) if own else answer

    def notes(self) -> Iterator[str]:
        self._owners.save()
        yield from self._history.notes()
        if self._spared_hooks:
            yield f"git: the hook {listed(self._spared_hooks)} is still there: {_HOOKS}"
        if self._has_spared_objects:
            yield f"git: no object was removed, since {_ONLY_ADDED}"
        self._spared_hooks, self._has_spared_objects = set(), False

    def _top(self, path: str) -> str | None:
        return next((top for top in self._checks.tops if within(path, top)), None)

    @cached_property
    def _named(self) -> set[str]:
        for entry in self._entries:
            self._checks.named.update(programs.folders_named(entry, entry))
        return self._checks.named

    def _check_link(self, path: str) -> None:
        if any(within(folder, path) for folder in self._named.copy()):
            raise Refused("the user's git would look for a repository through that link")

    def _check_moved(self, source: str, path: str, kind: int) -> None:
        if kind == stat.S_IFLNK:
            self._check_link(path)
        elif is_named_git(path):
            self._checks.moved(source, path)
        elif _is_commondir(source) and not _is_commondir(path):
            raise Refused("the user's git would take its config from another folder")

    def _claiming(self, answer: Answer, git_dirs: Iterable[str], change: Change) -> Answer:
        """Follow the state of the agent's repositories through a change."""
        if isinstance(answer, Refuse):
            return answer
        commons = {split_git_dir(git_dir)[0] for git_dir in git_dirs}

        def after(outcome: Outcome) -> None:
            if answer.after:
                answer.after(outcome)
            for common in commons:
                has_moved = outcome.succeeded and common == change.source
                self._owners.claim(change.path if has_moved else common)

        return replace(answer, after=after)

    def _judge(
        self, change: Change, place: Place | None, source: Place | None, *, is_own: bool
    ) -> Answer:
        if change.action is Action.DELETE:
            return self._remove(change, place) if place and not is_own else ALLOW
        if change.action is Action.ATTRIBUTES:
            return _chmod_hook(change.path) if place and place.role is Role.HOOK else ALLOW
        is_repository = bool(source and not source.path)
        if place and place.path and change.kind not in (stat.S_IFREG, stat.S_IFDIR):
            is_probe = place.role is Role.FREE and len(place.path) == 7 and place.path[0] == "t"
            return ALLOW if is_probe else _refuse(_NOT_LISTED)  # `git init` tries a link
        is_submodule = is_repository and place and place.role is Role.NESTED
        if place and place.path and change.is_folder and change.source and not is_submodule:
            return Refuse(errno.EXDEV)  # so that each file is judged
        if not place or not place.path or place.role is Role.NESTED:
            return self._outside(change, is_repository)
        if is_named_git(change.path) or _completes(change.path):
            raise Refused(_NOT_LISTED)
        return self._inside(change, place, is_own)

    def _outside(self, change: Change, is_repository: bool) -> Answer:
        """The path lies in no repository, but may make one."""
        is_entry = is_named_git(change.path)
        if is_entry and not change.is_folder:
            self._owners.note_new(change.path)
            return self._staging.write(change, partial(self._checks.pointer, change.path))
        if not self._making.acquire(timeout=_LOCK_TIMEOUT):  # an exchange takes it twice
            return Refuse(errno.EAGAIN)
        new, is_held = None, True

        def after(outcome: Outcome) -> None:
            nonlocal is_held
            if is_held:
                is_held = False
                self._making.release()
                if new and outcome.succeeded and not split_git_dir(new)[1]:
                    self._owners.claim(new)

        try:
            if is_repository:
                self._checks.moved(str(change.source), change.path)
            elif is_entry:
                new = change.path
                self._owners.note_new(new)
                if change.source:
                    self._checks.repository(change.source)
            if _completes(change.path):
                new = os.path.dirname(change.path)
                if (answer := self._complete(change, new)) is not ALLOW:
                    after(Outcome(succeeded=True))
                    return answer
        except BaseException:
            after(Outcome(succeeded=False))
            raise
        return Allow(after)

    def _complete(self, change: Change, git_dir: str) -> Answer:
        if change.kind != stat.S_IFREG and not (
            change.is_folder and change.action is Action.CREATE
        ):
            raise Refused(_NOT_LISTED)
        self._checks.repository(git_dir)
        place = Place(git_dir, os.path.basename(change.path))
        if place.role is not Role.COMMONDIR:
            return ALLOW
        # Git reads it back at once, sooner than a staged file would be there.
        judge = partial(self._checks.content, place, before=b"", is_own=True)
        with Folder.at(git_dir) as folder:
            folder.write(place.path, judge(b"../..\n"))
        return self._staging.write(change, judge)

    def _inside(self, change: Change, place: Place, is_own: bool) -> Answer:
        role, is_renamed = place.role, change.action is Action.RENAME
        if role is Role.UNLISTED:
            raise Refused(_NOT_LISTED)
        if role is Role.HOOK:
            if change.is_folder or not os.access(change.path, os.X_OK):
                raise Refused(_HOOKS)
            return self._staging.write(change, partial(self._same_hook, change.path))
        if change.is_folder:
            return _refuse(_NOT_LISTED) if role in programs.CHECKED else ALLOW
        if role is Role.FREE or (is_own and role not in programs.CHECKED):
            return ALLOW
        if role is Role.REFLOG and not is_renamed:
            return self._add_to_log(place)
        if role in (Role.CONFIG, Role.TABLE_LIST) and change.action is Action.WRITE and not is_own:
            raise Refused("it can be changed only as git does it, such as with `git config`")
        if role in programs.CHECKED or role in _OF_REFS:
            return self._replace(change, place, is_own)
        return self._add(change, place)

    def _same_hook(self, path: str, content: bytes) -> bytes:
        if content != _read(path):
            raise Refused(_HOOKS)
        self._spared_hooks.discard(os.path.basename(path))
        return content

    def _replace(self, change: Change, place: Place, is_own: bool) -> Answer:
        git, kept = self._checks.users_git(change.program), list[str]()

        def judge(content: bytes) -> bytes:
            before = b"" if place.role is Role.INDEX else _read(change.path)
            content = self._checks.content(place, content, before, is_own=is_own)
            if place.role is Role.TABLE_LIST:
                if git is None:
                    raise Refused("only the user's git can change a reftable")
                kept.extend(self._history.change_tables(place.git_dir, before, content, git))
            elif place.role in _OF_REFS:
                self._history.change(place, before, content)
            return content

        is_todo = place.path.endswith(programs.TODO)
        answer = self._staging.write(change, judge, _own_todo(change.path) if is_todo else None)
        return Allow(lambda _: keep_in_table(place.git_dir, kept, str(git))) if kept else answer

    def _add_to_log(self, place: Place) -> Answer:
        """Git only appends, but nothing says so until the file is closed."""
        path = f"{place.git_dir}/{place.path}"
        before = _read(path)

        def after(outcome: Outcome) -> None:
            if not outcome.open_file:
                self._history.change(place, before, _read(path))

        return Allow(after) if before else ALLOW

    def _add(self, change: Change, place: Place) -> Answer:
        """An object, a table of refs, or what the user's repository does better without."""
        if change.action is not Action.RENAME:
            is_new_pack = change.action is Action.CREATE and place.path.endswith(".pack")
            is_in_use = os.path.lexists(f"{change.path.removesuffix('.pack')}.idx")
            return ALLOW if is_new_pack and not is_in_use else _refuse(_ONLY_ADDED)
        if not within(source := str(change.source), place.git_dir):
            return Refuse(errno.EXDEV)
        source = os.path.relpath(source, place.git_dir)
        with Folder.at(place.git_dir) as git_dir:
            if place.role in (Role.CACHE, Role.KEPT) or git_dir.status(place.path):
                git_dir.remove(source)
                return _PRETEND
            seal(change)
            if place.role is Role.OBJECT and (parents := check_object(git_dir, source, place.path)):
                self._history.parents["".join(place.path.split("/")[1:])] = parents
        return ALLOW

    def _check_leaving(self, change: Change, source: Place, place: Place | None) -> None:
        """Something is renamed out of its place in a repository of the user's."""
        if not source.path:  # as `git submodule absorbgitdirs` does
            is_allowed = bool(place and place.path.startswith("modules/"))
        elif source.role is Role.REFLOG:  # its branch is being renamed
            is_allowed = bool(place and place.role is Role.REFLOG and not change.is_folder)
            if is_allowed and not source.is_temporary and not (place and place.is_temporary):
                self._history.change(source, _read(str(change.source)), None)
        else:
            is_passing = source.is_temporary or source.role in (Role.STATE, Role.NESTED)
            is_allowed = is_passing and not change.is_folder
        if not is_allowed:
            raise Refused(_ONLY_ADDED)

    def _remove(self, change: Change, place: Place) -> Answer:
        """In a repository of the user's."""
        role, is_worktree = place.role, bool(split_git_dir(place.git_dir)[1])
        if place.path.endswith(".lock") or (change.is_folder and os.listdir(change.path)):
            return ALLOW  # git tries to remove each folder above a ref, and expects to fail
        if is_worktree:
            tree = work_tree(place.git_dir) or ""
            # Git prunes a worktree that it can't see.
            if not (self._top(tree) or programs.is_unwatched(tree)) and os.path.lexists(tree):
                raise Refused("that worktree still exists, outside the workspace")
            if role is Role.COMMONDIR:  # without which the rest is no repository
                for path in ("HEAD", "logs/HEAD"):
                    with Folder.at(place.git_dir) as git_dir:
                        content = git_dir.read(path) or b""
                    self._history.change(Place(place.git_dir, path), content, None)
        elif role in _NEEDED or place.path.upper() == "HEAD":
            raise Refused(_ONLY_ADDED)
        is_git = os.path.basename(change.program).startswith("git")
        if _PRECIOUS.fullmatch(place.path) and not (is_git or change.is_folder):
            raise Refused(_ONLY_ADDED)
        if change.is_folder or place.is_temporary:
            return ALLOW
        if role is Role.HOOK:  # installers remove a hook, and then write it again
            self._spared_hooks.add(os.path.basename(place.path))
            return _PRETEND
        if role is Role.OBJECT:  # so that `git gc` goes on to its end
            self._has_spared_objects |= is_git
            return _PRETEND if is_git else _refuse(_ONLY_ADDED)
        if role is Role.TABLE and not is_worktree:
            tables = _read(f"{place.git_dir}/reftable/tables.list")
            return _refuse(_ONLY_ADDED) if os.fsencode(place.path[9:]) in tables else ALLOW
        if role in (*_OF_REFS, Role.INDEX) and not place.path.startswith("sharedindex"):
            # Git holds the lock, and `rm -rf .git` doesn't.
            is_locked = os.path.lexists(f"{place.git_dir}/{place.path.removeprefix('logs/')}.lock")
            if not (is_locked or is_worktree):
                raise Refused(_ONLY_ADDED)
            self._history.change(place, _read(change.path), None)
        return ALLOW


def _refuse(reason: str) -> Answer:
    raise Refused(reason)


def _chmod_hook(path: str) -> Answer:
    return _PRETEND if os.access(path, os.X_OK) else _refuse(_HOOKS)


def _completes(path: str) -> bool:
    """Whether an entry at this path makes a repository of its folder."""
    above, name = os.path.split(path)
    with Folder.at(above) as folder:
        return not is_named_git(above) and is_git_dir(folder, name) and not is_git_dir(folder)


def _changes_users_pointer(change: Change, owners: Owners) -> bool:
    entries = (path for path in change.paths if is_named_git(path) and os.path.lexists(path))
    return any(
        not any(map(owners.is_own, programs.folders_named(entry, entry)))
        for entry in entries
        if not os.path.isdir(entry)
    )


def _is_commondir(path: str) -> bool:
    return path.lower().split("/")[-3::2] == ["worktrees", "commondir"]


def _own_todo(path: str) -> bytes:
    return programs.with_programs(read_small(path))


def _read(path: str) -> bytes:
    return read_at(path) or b""


def check_object(common: Folder, source: str, path: str) -> list[str]:
    """The file `source` is to become `path`, and a wrong object would hide the right one.
    Returns the parents, if it is a loose commit."""
    if path.lower().startswith("objects/pack/"):
        _check_pack(common, source, path)
        return []
    name, start = os.path.basename(path), b""
    if path.lower().startswith("lfs/"):
        with common.open(source) as file:
            digest = hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    else:
        name = "".join(path.split("/")[1:])
        digest, start = _inflated_hash(common, source, "sha1" if len(name) == 40 else "sha256")
    if digest != name:
        raise GitError("its content doesn't match its name")
    found = _PARENTS.match(start)
    return found[1].decode().split()[1::2] if found else []


def _inflated_hash(common: Folder, path: str, algorithm: str) -> tuple[str, bytes]:
    """Also the start of the object."""
    digest, inflater, start = hashlib.new(algorithm), zlib.decompressobj(), b""
    with common.open(path) as file:
        try:
            while not inflater.eof and (data := inflater.unconsumed_tail or file.read(_BLOCK)):
                digest.update(text := inflater.decompress(data, _BLOCK))
                start = start or text
            digest.update(inflater.flush())
        except zlib.error:
            return "", b""
        is_whole = inflater.eof and not (inflater.unused_data or file.read(1))
    return digest.hexdigest() if is_whole else "", start


def _check_pack(common: Folder, source: str, path: str) -> None:
    """Git uses a pack once both of its files are there."""
    stem, ending = os.path.splitext(path)
    files = {".pack": f"{stem}.pack", ".idx": f"{stem}.idx", ending.lower(): source}
    if all(map(common.status, files.values())):
        with plumbing(common) as git:
            git.borrow(files[".idx"], "new.idx")
            git.run("index-pack", "--verify", git.borrow(files[".pack"], "new.pack"))
