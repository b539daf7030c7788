"""The seam for policies, and the policy of a workspace."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from .._config.loading import ConfigSource, load_settings
from .._core.call import Call, CallContext
from .._core.decision import Decision, strictest
from .._core.errors import ConfigError, ToolError
from .._core.parameters import ValidCall
from .._core.signals import lasting_lock
from .._core.tool import Tool
from .._policy.commands import CommandRules
from .._sandbox.shell import MAX_USERS, Confinement
from .guidance import workspace_guidance
from .handles.effect import judge
from .rights import check_names, check_plain
from .workspace import Workspace

Folder = str | os.PathLike[str]
Root = Folder | Callable[[CallContext], Folder]


class Policy(Protocol):
    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        """Judge a call whose arguments are valid. Raising an exception denies it."""
        ...


class WorkspacePolicy:
    """Keeps the paths, commands and URLs that a call declares within a workspace's rules.

    `root` is a folder, or a function from a `CallContext` to one.
    """

    def __init__(
        self, root: Root, *, preset: str | None = None, config: ConfigSource = None
    ) -> None:
        self._settings, self._config_file = load_settings(config, preset)
        check_names(self._settings, self._config_file, None)
        self._commands = CommandRules(self._settings.tools.shell, self._settings.preset)
        self._workspaces: dict[str, Workspace] = {}
        self._lock = lasting_lock()
        self._warned = False
        self._owned = ExitStack()  # what was opened from the settings
        self._registered: set[str] | None = set()  # None once the settings are held to them
        self._find: Callable[[CallContext], Workspace]
        if callable(root):
            check_plain(root, "root")
            self._find = lambda context: self._open(root(context))
        else:
            workspace = self._open(root)
            self._find = partial(_if_meant, workspace)
        self._root = None if callable(root) else workspace.root
        shell = self._settings.tools.shell
        for path in (*shell.readable, *shell.writable):
            if os.path.realpath(path) in ("/", "/dev", "/proc"):
                raise ConfigError(f"{path} can't be made readable or writable; name a part of it")
            if not os.path.exists(path):
                warnings.warn(
                    f"toolkeep: {path} doesn't exist, so commands can't use it", stacklevel=2
                )
        for entry in self._commands.shadowed:
            warnings.warn(
                f"toolkeep: {entry!r} is allowed but also denied, and deny wins. "
                "Set replace_defaults = true to start without the default lists.",
                stacklevel=2,
            )

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        try:
            return strictest(self._decisions(tool, call, context))
        except ToolError as error:
            return Decision("deny", error.message)

    def _decisions(self, tool: Tool, call: Call, context: CallContext) -> Iterator[Decision]:
        valid = call if isinstance(call, ValidCall) else tool._parameters.parse(call)
        for handle in valid.handles:
            yield judge(handle, self._find(context))
        if self._asks_for(tool):
            yield Decision("ask", f"{tool.name} needs approval (setting: ask)")

    def _asks_for(self, tool: Tool) -> bool:
        ask = self._settings.tools.ask
        return tool.name in ask or tool.tier in ask or tool._counterpart in ask

    def _open(self, folder: Folder) -> Workspace:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise ConfigError(f"a workspace must be a folder's path, not {folder!r}")
        root = os.path.realpath(os.path.expanduser(folder))
        if not os.path.isdir(root):
            raise ConfigError(f"the workspace {folder} is not a folder")
        if root == "/":
            raise ConfigError("the workspace can't be /: that would confine nothing")
        with self._lock:
            workspace = self._workspaces.pop(root, None)  # the one used last comes last
            self._workspaces[root] = workspace = workspace or Workspace(
                root, self._settings, self._commands, self._config_file
            )
            if len(self._workspaces) > MAX_USERS:
                self._workspaces.pop(next(iter(self._workspaces))).shell.release()
        if (spelled := os.path.abspath(os.path.expanduser(folder))) != root:
            workspace.shell.also_known_as(spelled)
        return workspace.refreshed()

    def _check_names(self) -> None:
        """At the first use, by when the user's own tools are registered."""
        if self._registered is not None:
            check_names(self._settings, self._config_file, self._registered)
            self._registered = None

    def _note(self, name: str) -> None:
        if self._registered is not None:
            self._registered.add(name)

    def _warn_of_weak_sandbox(self) -> None:
        if self._settings.preset == "read-only":
            return
        if shortfall := Confinement.available(self._settings.tools.shell).shortfall:
            with self._lock:
                warned, self._warned = self._warned, True
            if not warned:
                message = f"toolkeep: {shortfall}. Until that is set, each command needs approval."
                warnings.warn(message, stacklevel=4)

    def _guidance(self, commands: bool) -> Iterator[str]:
        return workspace_guidance(self._settings, self._commands, self._root, commands)

    def _close(self) -> None:
        for workspace in list(self._workspaces.values()):
            workspace.shell.close()
        self._owned.close()


def _if_meant(workspace: Workspace, context: CallContext) -> Workspace:
    """A caller who names another folder expects to be held to it."""
    named = None if context._placed else context.workspace
    if named is None or os.path.realpath(named) == str(workspace.root):
        return workspace.refreshed()
    raise ConfigError(
        "the context names a workspace, but the root is fixed; for a folder to each caller, "
        "use workspace_tools(lambda context: context.workspace)"
    )
