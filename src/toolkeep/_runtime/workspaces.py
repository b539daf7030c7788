"""Which folder a caller works in, and what is kept open for each folder."""

import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakValueDictionary

from cachetools import LRUCache

from .._config.settings import Settings, combined
from .._core.call import CallContext, named_workspace
from .._core.errors import ConfigError, check_not_async
from .._core.locks import fork_safe_lock
from .._core.xdg import state_folder
from .._policy.commands import CommandRules
from .._sandbox.levels import Confinement
from .._shell.network import check_sending
from .drivers import is_for_a_loop, workers
from .workspace import Workspace

Folder = str | os.PathLike[str]
Root = Folder | Callable[[CallContext], Folder]

MAX_USERS = 1024  # workspaces of one registry; the idlest loses its jobs and scratch folders
MAX_KEPT = 8  # workspaces that no registry has any more

_lock = fork_safe_lock()
_in_use: WeakValueDictionary[Hashable, Workspace] = WeakValueDictionary()
_latest: LRUCache[Hashable, Workspace] = LRUCache(MAX_KEPT)


class Workspaces:
    """The workspaces under one set of settings: a fixed folder, or one for each caller."""

    def __init__(self, root: Root, settings: Settings, config_files: Sequence[Path]) -> None:
        check_sending(settings.tools)
        self.settings = settings
        self.config_files = tuple(config_files)
        self.commands = CommandRules(settings.tools.shell, settings.rights)
        self.resources = ExitStack()  # what was opened from the settings
        self._root = root
        self._open: LRUCache[str, Workspace] = LRUCache(MAX_USERS)
        self._combined: dict[Workspaces, Workspaces] = {}
        self._lock = fork_safe_lock()
        self._warned = False
        self.fixed: Workspace | None = None
        if callable(root):
            check_not_async(root, "root")
        else:
            self.fixed = self._opened(root)

    @property
    def config_file(self) -> Path | None:
        return self.config_files[0] if self.config_files else None

    def find(self, context: CallContext) -> Workspace:
        if callable(self._root):
            return self._opened(self._root(context))
        assert self.fixed
        # A caller who names another folder expects to be held to it.
        folder = named_workspace(context)
        if folder is not None and os.path.realpath(folder) != str(self.fixed.root):
            raise ConfigError(
                "the context names a workspace, but the root is fixed; for a folder to each "
                "caller, use workspace_tools(lambda context: context.workspace)"
            )
        return self.fixed.refreshed()

    def combined_with(self, other: "Workspaces") -> "Workspaces":
        """The same folders, where the rules of a second policy hold too."""
        settings = combined(self.settings, other.settings)
        files = dict.fromkeys([*self.config_files, *other.config_files])
        if settings == self.settings and len(files) == len(self.config_files):
            return self
        with self._lock:
            if other not in self._combined:
                self._combined[other] = Workspaces(self._root, settings, [*files])
            return self._combined[other]

    def warn_of_weak_sandbox(self) -> None:
        """The self-test starts processes, which no event loop should wait for."""
        if not self.settings.rights.writes:
            return
        if is_for_a_loop():
            workers.submit(self.test_sandbox)
        else:
            self.test_sandbox()

    def test_sandbox(self) -> None:
        root = str(self.fixed.root) if self.fixed else None
        if problem := Confinement.available(self.settings.tools.shell, root).problem:
            with self._lock:
                warned, self._warned = self._warned, True
            if not warned:
                message = f"toolkeep: {problem}. Until that is set, each command needs approval."
                warnings.warn(message, stacklevel=6)

    def close(self) -> None:
        with self._lock:
            opened = list(self._open.values())
        for workspace in opened:
            workspace.close()
        for workspaces in list(self._combined.values()):
            workspaces.close()
        self.resources.close()

    def _opened(self, folder: Folder) -> Workspace:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise ConfigError(f"a workspace must be a folder's path, not {folder!r}")
        spelled = os.path.expanduser(folder)
        root = os.path.realpath(spelled)
        if not os.path.isdir(root):
            raise ConfigError(f"the workspace {folder} is not a folder")
        if root == "/":
            raise ConfigError("the workspace can't be /: that would confine nothing")
        idlest = None
        with self._lock:
            workspace = self._open.get(root)
            if workspace is None:
                workspace = self._shared(root).for_registry()
                if len(self._open) == self._open.maxsize:
                    _, idlest = self._open.popitem()
                self._open[root] = workspace
        if idlest:
            idlest.release()
        if os.path.abspath(spelled) != root:
            workspace.shell.also_known_as(os.path.abspath(spelled))
        return workspace.refreshed()

    def _shared(self, root: str) -> Workspace:
        """So that a registry which is built for each request goes on where the last one stopped."""
        status = os.stat(root)
        place = root, status.st_dev, status.st_ino, state_folder(), os.getpid()
        values = repr(self.settings.model_dump(warnings=False))  # also those that `repr` hides
        key = place, self.config_files, values, self.settings.offers_undo
        with _lock:
            if (workspace := _in_use.get(key)) is None:
                workspace = Workspace(root, self.settings, self.commands, self.config_files)
            _in_use[key] = _latest[key] = workspace
        return workspace
