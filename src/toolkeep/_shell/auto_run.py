"""Keeps a command from planting a file that an editor, git or another agent runs by itself.

Such a file can be given only content that it has had, on disk or in a commit of the user's.
"""

import errno
import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from .._core.notes import listed
from .._fs.folder import Folder
from .._fs.paths import within
from .._fs.record import Record, fact
from .._git.index import blob_names
from .._git.owners import Owners
from .._git.repository import enclosing
from .._policy.paths import is_auto_run
from .._sandbox.changes import ALLOW, Action, Answer, Change, Refuse, Refused
from .._sandbox.staging import Staging
from .scan import Links

RUNS_BY_ITSELF = "the user's editor, git or another agent runs it by itself, outside the sandbox"
_REASON = f"{RUNS_BY_ITSELF}. Write it with a file tool, which asks the user"
_MAX_BYTES = 16 << 20
_HOOK = (
    r"(pre|post|prepare|p4)-[a-z-]+|(applypatch|commit)-msg|update|proc-receive|push-to-checkout"
    r"|reference-transaction|sendemail-validate|fsmonitor-watchman"
)


class AutoRunFiles:
    """One command's watcher."""

    def __init__(
        self,
        root: str,
        record: Record,
        owners: Owners,
        staging: Staging,
        users_git: Callable[[str], str | None],
        git_reads: Sequence[str],
        hooks_path: str | None,
    ) -> None:
        """From the paths `git_reads`, the user's git takes hooks or config. It would from
        `hooks_path` in any new worktree too."""
        self._root, self._record = root, record
        self._owners, self._staging = owners, staging
        self._users_git = users_git
        self._git_reads = [f"{root}/{path}".casefold() for path in git_reads]
        self._hook = None
        if hooks_path:  # a name such as `hooks` has other uses
            names = "[^/]+" if hooks_path.startswith(".") else _HOOK
            self._hook = re.compile(f".*/{re.escape(hooks_path)}/({names})", re.I | re.DOTALL)
        self._cloned: set[str] = set()
        self._removed: dict[str, tuple[bytes, int]] = {}  # or about to be: the content and mode
        self.links = Links(root, ())

    def announce(self, change: Change) -> Answer:
        if not change.waits or change.action in (Action.READ, Action.ATTRIBUTES):
            is_checked = change.waits and change.action is Action.ATTRIBUTES
            if is_checked and self._is_disabled_hook(change.path):
                raise Refused("only the user can make a hook executable")
            return ALLOW
        source = str(change.source) if change.has_source_file else ""
        if change.action is Action.LINK and (self._runs(source) or self._runs(change.path)):
            return Refuse(errno.EXDEV)
        if change.is_folder:
            self._check_contents(change)
            return ALLOW
        for path in filter(self._runs, change.paths):
            self._remember(path)
        if change.action is Action.DELETE:
            return ALLOW
        if change.kind == stat.S_IFLNK:
            self._check_link(change, change.path, source)
        elif self._runs(change.path):
            if self._is_disabled_hook(change.path) and change.action is Action.RENAME:
                raise Refused("only the user can make a hook executable")
            if not self._has_had_any(change):
                raise Refused(_REASON)
            return self._staging.write(change, partial(self._judge_or_put_back, change))
        return ALLOW

    def notes(self) -> Iterator[str]:
        cloned, self._cloned = self._cloned, set()
        if cloned:
            yield f"the new repository has {listed(cloned)}; {RUNS_BY_ITSELF}. Tell the user"

    def _is_disabled_hook(self, path: str) -> bool:
        is_hook = re.fullmatch(_HOOK, os.path.basename(path)) and self._runs(path)
        return bool(is_hook) and os.path.isfile(path) and not os.access(path, os.X_OK)

    def _judge_or_put_back(self, change: Change, content: bytes) -> bytes:
        """Git removes a file before it writes the new one, and would commit its absence next."""
        try:
            return self._judge(change, change.path, content)
        except Refused:
            if change.path not in self._removed or os.path.lexists(change.path):
                raise
        above, name = os.path.split(change.path)
        with Folder.at(above) as folder:
            folder.write(name, *self._removed.pop(change.path))
        raise Refused(f"{_REASON}. It has its old content, so don't let git commit that by mistake")

    def _runs(self, path: str) -> bool:
        if not path.startswith(f"{self._root}/"):
            return False
        own, *through_links = self.links.spellings(path)
        is_gits = any("/.git/" in spelling for spelling in through_links)
        return is_gits or any(map(self._runs_there, (own, *through_links)))

    def _runs_there(self, path: str) -> bool:
        if is_auto_run((inside := path[len(self._root) :])[1:]):
            return True
        if self._hook and self._hook.fullmatch(inside) and "/node_modules/" not in inside:
            return True
        return any(within(path.casefold(), place) for place in self._git_reads)

    def _check_link(self, change: Change, path: str, source: str) -> None:
        """It must not stand for such a file, nor for a folder on the way to one."""
        below = (f"{path}/{name}" for name in ("pre-commit", "devcontainer.json"))
        places = (*self._git_reads, *self.links.targets.values(), *self.links.steps)
        is_on_the_way = any(within(place.casefold(), path.casefold()) for place in places)
        if is_on_the_way or any(map(self._runs, (path, *below))):
            self._judge(
                change, path, os.fsencode(os.readlink(source) if source else str(change.source))
            )

    def _check_contents(self, change: Change) -> None:
        for rest, kind in change.contents:
            source, path = f"{change.source}/{rest}", f"{change.path}/{rest}"
            if kind == stat.S_IFDIR:
                continue
            if self._runs(source):
                self._remember(source)
                if self._runs(f"{self._root}/{rest}"):  # a whole project moves
                    continue
            if kind == stat.S_IFLNK:
                self._check_link(change, path, source)
            elif self._runs(path):
                with Folder.at(str(change.source)) as folder:
                    if kind != stat.S_IFREG:
                        raise Refused(_REASON)
                    folder.replace_with_copy(rest)  # the command may have it open
                    self._judge(change, path, folder.read(rest, _MAX_BYTES) or b"")

    def _tails(self, path: str) -> list[str]:
        """The path from the workspace, and its likes nearer the top: a copy is as harmless."""
        names = path[len(self._root) + 1 :].split("/")
        shorter = ("/".join(names[start:]) for start in range(1, len(names)))
        return ["/".join(names), *(tail for tail in shorter if self._runs(f"{self._root}/{tail}"))]

    def _remember(self, path: str) -> None:
        tail = path[len(self._root) + 1 :]
        with suppress(OSError), Folder.at(self._root) as root:
            if (content := root.read(tail, _MAX_BYTES)) is not None:
                self._record.add([fact("ran", tail), _ran(tail, content)])
                self._removed[path] = content, stat.S_IMODE(os.lstat(path).st_mode)

    def _has_had_any(self, change: Change) -> bool:
        """If not, the command can be told at once."""
        tails = self._tails(change.path)
        for tail in tails[1:]:
            self._remember(f"{self._root}/{tail}")
        known = self._record.among(fact("ran", tail) for tail in tails)
        return bool(known or any(self._committed(change, change.path)))

    def _judge(self, change: Change, path: str, content: bytes) -> bytes:
        tails = self._tails(path)
        if not self._record.among(_ran(tail, content) for tail in tails):
            names = blob_names(content)
            if all(names.isdisjoint(blobs) for blobs in self._committed(change, path)):
                raise Refused(_REASON)
            repository = enclosing(os.path.dirname(path))
            is_new = repository and repository.top in self._owners.new_trees
            if repository and is_new and self._owners.is_own(repository.git_dir):
                self._cloned.add(tails[0])
        return content

    def _committed(self, change: Change, path: str) -> Iterator[set[str]]:
        git = self._users_git(change.program)
        nearest, outer = enclosing(os.path.dirname(path)), enclosing(self._root)
        if outer:
            paths = (f"{self._root}/{tail}" for tail in self._tails(path))
            yield self._owners.committed(outer, [os.path.relpath(p, outer.top) for p in paths], git)
        if nearest and nearest != outer:
            yield self._owners.committed(nearest, [os.path.relpath(path, nearest.top)], git)


def _ran(path: str, content: bytes) -> str:
    return fact("ran", path, hashlib.sha256(content).hexdigest())
