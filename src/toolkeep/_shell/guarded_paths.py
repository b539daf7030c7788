"""Keeps a command from hidden and protected paths, as they are at each moment, and from files
outside the workspace that are hard links to one inside."""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO

from .._fs.ctimes import ctime_at
from .._fs.folder import Folder, Identity
from .._fs.links import LinkedNames
from .._fs.paths import within, within_any
from .._policy.paths import PathRules, covers
from .._sandbox.changes import ALLOW, Action, Allow, Answer, Change, Outcome, Refuse, Refused, Serve
from .hidden.copies import ON_OWN_COPY
from .hidden.exemptions import MAX_BYTES
from .hidden.written import WrittenFiles
from .scan import Findings, Links


class GuardedPaths:
    """One command's watcher. A command may make a file with a secret's name, and that stays its
    own until somebody else changes it."""

    def __init__(
        self,
        root: str,
        rules: PathRules,
        being_written: set[Identity],
        outside: tuple[Sequence[str], Sequence[str]],
        stand_in: Callable[[str], str | None],
    ) -> None:
        """`being_written` are such files that any command has open. `outside` are the hidden and
        the protected paths that the rules don't cover."""
        self._root, self.rules = root, rules
        self._being_written = being_written
        self._hidden_outside, self._protected_outside = outside
        self._stand_in = stand_in
        self._own: set[bytes | Identity] = set()  # a file's digest, or a folder's or a link's inode
        self.key_names: frozenset[str] = frozenset()  # of the files that are hidden by content
        self.early_key_names: set[str] = set()  # of those that the command met before any scan
        self.to_hidden = self.to_protected = Links(root, ())

    def announce(self, change: Change) -> Answer:
        if not change.waits:
            return ALLOW
        slash = "/" * change.is_folder
        if change.action is Action.READ:
            if not self.is_hidden(change.path + slash):
                return ALLOW
            is_in_hidden_folder = self.is_hidden(f"{os.path.dirname(change.path)}/")
            stand_in = None if is_in_hidden_folder else self._stand_in(change.path)
            return Serve(stand_in) if stand_in else Refuse(errno.EACCES)
        if change.action is Action.LINK:  # the other name would have no guard
            for path in (change.path, str(change.source)):
                if self._is_named(path) or self.is_guarded(path):
                    return Refuse(errno.EXDEV)
        is_own_copy = change.action in ON_OWN_COPY and self.rules.is_agents_copy(
            self._relative(change.path)
        )
        is_removal = change.action in (Action.DELETE, Action.RENAME)
        for path in change.paths:
            is_hidden = not (is_own_copy and path == change.path) and self.is_hidden(path + slash)
            if is_hidden or path in self.to_hidden.steps:
                return Refuse(errno.EBUSY if is_removal else errno.EROFS)
            if self._is_protected(path + slash) or path in self.to_protected.steps:
                raise Refused("it is read-only")
        if change.action is Action.RENAME:
            self._check_move(change)
        return self._follow(change) if self._is_named(change.path + slash) else ALLOW

    def is_hidden(self, path: str) -> bool:
        """A folder's path ends in `/`. Any thread may call this."""
        places = (*self._hidden_outside, *self.to_hidden.targets.values())
        if within_any(path, places):
            return True
        return self._is_named(path) and self._conceals(self._relative(path))

    def is_guarded(self, path: str) -> bool:
        return self.is_hidden(path) or self._is_protected(path)

    def _relative(self, path: str) -> str:
        return path[len(self._root) + 1 :] if path.startswith(f"{self._root}/") else ""

    def _is_named(self, path: str) -> bool:
        path = self._relative(path)
        return self._has_key_name(path) or self.rules.is_named_as_hidden(path)

    def _has_key_name(self, path: str) -> bool:
        name = os.path.basename(path).casefold()
        return name in self.key_names or name in self.early_key_names

    def _conceals(self, path: str) -> bool:
        if not self.rules.conceals(path):
            return False
        with Folder.at(self._root) as root:
            status = root.status(path.rstrip("/"))
            if status is None:  # it may be made, unless its folder is hidden
                return self._conceals(path[: path.rstrip("/").rfind("/") + 1])
            identity = status.st_dev, status.st_ino
            if identity in self._being_written or identity in self._own:
                return False
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES
            return not (is_small and self._own and _digest(root.read(path) or b"") in self._own)

    def _is_protected(self, path: str) -> bool:
        places = (*self._protected_outside, *self.to_protected.targets.values())
        if within_any(path, places):
            return True
        path = self._relative(path)
        if "/.git/" in f"/{path}" and not covers(self.rules.by_place, path):
            return False  # `*.lock` is not meant for git's own
        return covers(self.rules.protected_from_commands, path)

    def _check_move(self, change: Change) -> None:
        """Nothing in a folder may lose its guard, and nothing may land in a protected place."""
        source, rules = str(change.source), self.rules
        fixed = [*self._hidden_outside, *self._protected_outside]
        for links in (self.to_hidden, self.to_protected):
            fixed += [*links.steps, *links.targets.values()]
        if any(within(place, path) for place in fixed for path in change.paths):
            raise Refused("it holds a guarded path; copy it instead")
        old, new = self._relative(source), self._relative(change.path)
        rests = [rest + "/" * (kind == stat.S_IFDIR) for rest, kind in change.contents]
        paths = [f"{top}/{rest}" for top in (old, new) for rest in rests] if old else []
        kinds = rules.hidden, rules.protected_from_commands
        if not (
            any(each.may_match(paths) for each in kinds) or any(map(self._has_key_name, paths))
        ):
            return
        for rest in rests:
            was, now = f"{source}/{rest}", f"{change.path}/{rest}"
            if self._is_protected(was) != self._is_protected(now):
                raise Refused("it holds or would make a guarded path; copy it instead")
            if self.is_hidden(was):
                if not rules.hides_as_firmly(f"{old}/{rest}", f"{new}/{rest}"):
                    raise Refused("it holds a guarded path; copy it instead")
            elif self._is_named(now):  # so that what could be seen still can
                self.adopt(was, now)

    def adopt(self, source: str, path: str) -> None:
        """What lies at `source` is the command's own, and will be at `path`."""
        above, name = os.path.split(source.rstrip("/"))
        with suppress(OSError), Folder.at(above) as folder:
            if (status := folder.status(name)) and not stat.S_ISREG(status.st_mode):
                self._own.add((status.st_dev, status.st_ino))
            elif status:
                with folder.open(name) as file:
                    self._adopt_content(file, path)

    def _adopt_content(self, file: BinaryIO, path: str) -> None:
        if (size := os.fstat(file.fileno()).st_size) <= MAX_BYTES:
            content = file.read(size)
            self._own.add(_digest(content))
            self.rules.written(self._relative(path), content)

    def _follow(self, change: Change) -> Answer:
        """For a path with a secret's name that the command may write."""
        if change.action is Action.RENAME:
            self.adopt(str(change.source), change.path)
        if change.action not in (Action.CREATE, Action.WRITE, Action.SYMLINK):
            return ALLOW
        if change.kind != stat.S_IFREG:
            return Allow(lambda made: self.adopt(change.path, "") if made.succeeded else None)
        above, name = os.path.split(change.path)
        on_close = ExitStack()

        def after(outcome: Outcome) -> None:
            if outcome.open_file is None:
                on_close.close()
                return
            with suppress(OSError), Folder.at(above) as folder:
                file = on_close.enter_context(folder.open(name))
                status = os.fstat(file.fileno())
                if (status.st_dev, status.st_ino) == outcome.open_file:
                    self._being_written.add(outcome.open_file)
                    on_close.callback(self._being_written.discard, outcome.open_file)
                    on_close.callback(self._adopt_content, file, change.path)

        return Allow(after)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class HardLinks:
    """One command's watcher. Such a file is replaced with a copy, under all of its names inside."""

    def __init__(self, tops: Sequence[str], is_guarded: Callable[[str], bool]) -> None:
        """A name that is guarded counts as one outside."""
        self._linked = LinkedNames(tops)
        self._is_guarded = is_guarded

    def announce(self, change: Change) -> Answer:
        if change.has_source_file and change.kind == stat.S_IFREG:
            self._linked.note(change.path, str(change.source))
        if change.waits and change.links > 1 and change.action in (Action.WRITE, Action.ATTRIBUTES):
            self._detach(change.path)
        return ALLOW

    def _detach(self, path: str) -> None:
        others = {name for name in self._linked.of(path) - {path} if not self._is_guarded(name)}
        above, name = os.path.split(path)
        with Folder.at(above) as folder:
            if not (status := folder.status(name)) or len(others) + 1 >= status.st_nlink:
                return
            folder.replace_with_copy(name)
            for other in others:
                with Folder.at(os.path.dirname(other)) as target:
                    temporary = f"{secrets.token_hex(8)}.lock"
                    folders = {"src_dir_fd": folder.fd, "dst_dir_fd": target.fd}
                    os.link(name, temporary, follow_symlinks=False, **folders)
                    target.rename(temporary, os.path.basename(other))
        self._linked.forget(status.st_ino)
        self._linked.note(path, *others)


class NewKeys:
    """Tells a key that a command has made from one of the user's, where no name announced it.
    It keeps the `key_names` of the command's guarded paths up to date."""

    def __init__(
        self, root: str, paths: GuardedPaths, writers: Callable[[], Collection[WrittenFiles]]
    ) -> None:
        self._root, self._paths, self._writers = root, paths, writers
        self.is_pending = False  # a key is so new that it may yet turn out to be a command's

    def announce(self, change: Change) -> Answer:
        """It comes before the guarded paths are asked."""
        if change.action in (Action.READ, Action.WRITE):
            self._meet(change.path)
        elif change.has_source_file:
            for rest in ("", *(f"/{rest}" for rest, _ in change.contents)):
                self._meet(f"{change.source}{rest}")
        return ALLOW

    def _meet(self, full: str) -> None:
        path, name = full.removeprefix(f"{self._root}/"), os.path.basename(full).casefold()
        rules = self._paths.rules
        if path == full or name in self._paths.key_names or not rules.hides_by_content(path):
            return
        if rules.is_agents_copy(path) or not self._adopt_if_made(path, ctime_at(full)):
            self._paths.early_key_names.add(name)

    def go_by(self, found: Findings) -> None:
        names, writers, hidden = set(), self._writers(), set(found.hidden)
        self.is_pending = False
        for path in found.by_content:
            name, full = os.path.basename(path).casefold(), f"{self._root}/{path}"
            if path in hidden and name not in self._paths.key_names:
                ctime = ctime_at(full)
                is_known = self._adopt_if_made(path, ctime)
                if not is_known and any(each.may_not_have_heard_of(ctime) for each in writers):
                    self.is_pending = True
                    continue
            names.add(name)
        self._paths.key_names = frozenset(names)

    def _adopt_if_made(self, path: str, ctime: int) -> bool:
        """Whether a command made it. Its copy of a hidden file stays hidden."""
        if self._paths.rules.is_agents_copy(path):
            return True
        full = f"{self._root}/{path}"
        if is_made := any(each.has_written(full, ctime) for each in self._writers()):
            self._paths.adopt(full, full)
        return is_made
