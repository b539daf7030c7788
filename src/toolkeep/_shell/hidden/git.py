"""Watchers for the secrets that git handles: credentials in its config, and hidden files in its
index."""

import errno
import os
from collections.abc import Iterator

from ..._core.notes import listed
from ..._fs.folder import Folder
from ..._fs.paths import within
from ..._git import credentials
from ..._git.index import Entries, blob_names, index_entries
from ..._git.repository import Repository
from ..._sandbox.changes import ALLOW, Action, Answer, Change, Refuse, Refused
from ..._sandbox.staging import in_memory
from ..notes import ResultNotes
from .secrets import WorkspaceSecrets

CONFIG_NAMES = frozenset({"config", "config.worktree", "*.lock"})

_ONLY_BY_GIT = "it holds a credential, so it can be changed only as `git config` does it"
_PLACEHOLDER = (
    "it would hold a placeholder for a credential, which the user's git can't use. Leave "
    "credentials out of it, or ask the user"
)


class GitConfigs:
    """Gives a command git's config with placeholders, and keeps the credentials when git saves it.
    The command's every read must be judged.

    While the real content is on its way into place it lies in a `.lock` file, so the supervisor
    asks about those too, and that waits for the rename.
    """

    def __init__(self, secrets: WorkspaceSecrets) -> None:
        self._secrets = secrets
        self._configs = list(secrets.git_configs)

    def announce(self, change: Change) -> Answer:
        if not change.waits:
            return ALLOW
        if change.action is Action.READ:
            file = self._secrets.file(change.path) if credentials.is_config(change.path) else None
            if not file or file.is_unchanged:
                return ALLOW
            self._secrets.known.were_shown = True
            return in_memory(file.head)
        source = str(change.source) if change.has_source_file else ""
        if source and change.is_folder and any(within(each, source) for each in self._configs):
            raise Refused("it holds git's config, with a credential; copy it instead")
        if change.action is Action.RENAME and source == f"{change.path}.lock":
            return self._save(change) if self._is_guarded(change.path) else ALLOW
        if change.action is Action.LINK and self._is_guarded(source):
            return Refuse(errno.EXDEV)
        is_changed = change.action in (Action.WRITE, Action.RENAME)
        if is_changed and any(map(self._is_guarded, change.paths)):
            raise Refused(_ONLY_BY_GIT)
        return ALLOW

    def _is_guarded(self, path: str) -> bool:
        file = self._secrets.file(path) if credentials.is_config(path) else None
        return bool(file and not file.is_unchanged)

    def _save(self, change: Change) -> Answer:
        above, name = os.path.split(change.path)
        file, lock = self._secrets.file(change.path), f"{name}.lock"
        with Folder.at(above) as folder:
            status, real = folder.status(lock), folder.read(name) or b""
            if change.is_exchange or not (file and status and len(real) == file.size):
                raise Refused(_ONLY_BY_GIT)
            content = credentials.restored(folder.read(lock) or b"", file.head, real)
            if self._secrets.known.placeholders_in(content):
                raise Refused(_PLACEHOLDER)
            folder.remove(lock)  # the command may still have it open
            with folder.create(lock, status.st_mode & 0o777) as new:
                new.write(content)
        return ALLOW


class HiddenEntries:
    """Notices when git stops tracking a hidden file, or stages something else in its place.

    Git can't add a hidden file at its new place, so `git add -A` after a move drops it; and the
    files in a hidden folder look deleted.
    """

    def __init__(
        self,
        repository: Repository,
        hidden: list[str],
        secrets: WorkspaceSecrets,
        notes: ResultNotes,
    ) -> None:
        self._secrets, self._notes = secrets, notes
        self._repository = repository
        self._names = {os.fsencode(os.path.basename(path.rstrip("/"))) for path in hidden}
        self._before: Entries | None = None

    def announce(self, change: Change) -> Answer:
        if self._before is None and change.path == f"{self._repository.git_dir}/index":
            self._before = self._entries()
        return ALLOW

    def _entries(self) -> Entries:
        return {
            path: objects
            for path, objects in index_entries(self._repository, self._names).items()
            if not self._names.isdisjoint(path.split(b"/"))
        }

    def notes(self) -> Iterator[str]:
        before, self._before = self._before, None
        if before is None:
            return
        after = self._entries()
        if dropped := [os.fsdecode(path) for path in before.keys() - after.keys()]:
            yield (
                f"git no longer tracks {listed(dropped)}, so commits now lack it: git can't add a "
                "hidden file (setting: hide), even one that was only moved. Use `git mv` on its "
                "folder, or `git reset COMMIT -- PATH` to track it again, and tell the user"
            )
        staged = after.items() - before.items()
        if wrong := [os.fsdecode(path) for path, names in staged if self._is_stand_in(path, names)]:
            self._notes.errors.append(
                f"git's index now has placeholders or filler for the hidden {listed(wrong)} "
                "(setting: hide). Take it out of the index and of any new commit"
            )

    def _is_stand_in(self, path: bytes, objects: bytes) -> bool:
        file = self._secrets.file(f"{self._repository.top}/{os.fsdecode(path)}")
        if not file or file.is_unchanged:
            return False
        is_large = file.size > len(file.head)
        return is_large or any(name.encode() in objects for name in blob_names(file.head))
