"""Gives a command git's config with placeholders, and keeps the credentials when git saves it."""

import errno
import os

from ..._fs.folder import Folder
from ..._fs.paths import within
from ..._git import credentials
from ..._sandbox.changes import ALLOW, Action, Answer, Change, Refuse, Refused
from ..._sandbox.staging import in_memory
from .secrets import WorkspaceSecrets

NAMES = frozenset({"config", "config.worktree", "*.lock"})

_ONLY_BY_GIT = "it holds a credential, so it can be changed only as `git config` does it"
_PLACEHOLDER = (
    "it would hold a placeholder for a credential, which the user's git can't use. Leave "
    "credentials out of it, or ask the user"
)


class GitConfigs:
    """One command's watcher, where a config holds a credential. Its every read must be judged.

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
