"""One folder with its rules."""

import copy
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from .._config.settings import Settings
from .._core.locks import fork_safe_lock
from .._files.seen import Seen, SeenByConversation
from .._fs import own_files
from .._fs.paths import within
from .._fs.record import key_file
from .._fs.renames import locks_folder
from .._fs.tree import Tree
from .._git.user import UserGit
from .._policy.commands import CommandRules
from .._policy.globs import escaped
from .._policy.paths import DEFAULT_PROTECTED, PathRules
from .._policy.secrets.kinds import DEFAULT_HIDDEN
from .._sandbox.levels import Confinement
from .._shell.environment.layers import layers_folder
from .._shell.hidden.contents import HiddenContents
from .._shell.hidden.exemptions import PublicFiles
from .._shell.job_directory import jobs_folder
from .._shell.shell import Shell
from .._shell.state import states_folder
from .._undo.records import Conversation
from .repeats import calls_folder
from .undo.undo import Undo


class Workspace:
    def __init__(
        self, root: str, settings: Settings, commands: CommandRules, config_files: Sequence[Path]
    ) -> None:
        self.root = Path(root)
        self.settings = settings
        self.commands = commands
        files, host_code = settings.tools.files, _host_code(root)
        real_configs = [os.path.realpath(file) for file in config_files]
        config = [*map(str, config_files), *real_configs]
        self._hide = list(self._patterns(*files.hide))
        self._config = self._anchored(config)
        self._contents = HiddenContents(root, settings.tools.shell.writable)
        self._protect = [
            *self._patterns(*DEFAULT_PROTECTED, *files.protect),
            *self._anchored(host_code),
        ]
        self.tree = Tree(root, self._rules(self._config))
        self.shell = Shell(self.tree, settings, [*host_code, *real_configs], self._contents)
        self.secrets = self.shell.secrets
        own_files.claim(key_file(), layers_folder(), jobs_folder(), calls_folder(), states_folder())
        own_files.claim(locks_folder())
        self._seen = self._seen_without_session = SeenByConversation()
        undo, writes = settings.tools.undo, settings.rights.writes
        self.undo = Undo(self.tree, undo, self.secrets, writes=writes) if undo else None
        self._claimed: frozenset[str] = frozenset()
        self._own_files: list[str] = []
        self._lock = fork_safe_lock()
        self._shared: Self | None = None  # which lasts while a registry has it

    def for_registry(self) -> Self:
        """Registries share what is known of the folder, and each conversation that has a name."""
        view = copy.copy(self.refreshed())
        view.shell, view._seen_without_session = self.shell.for_registry(), SeenByConversation()
        view._shared = self
        return view

    def seen_by(self, conversation: Conversation) -> Seen:
        return (self._seen if conversation[1] else self._seen_without_session).of(conversation)

    def refreshed(self) -> Self:
        """Hide the files that this process has claimed since the last call."""
        if self._claimed is not own_files.claimed:
            with self._lock:
                claimed = own_files.claimed
                if (near := sorted(filter(self.shell.reaches, claimed))) != self._own_files:
                    self.tree.rules = self._rules([*self._config, *self._anchored(near)])
                    self.shell.hide(near)
                self._own_files, self._claimed = near, claimed
        return self

    @property
    def confinement(self) -> Confinement:
        return Confinement.available(self.settings.tools.shell, str(self.root))

    def release(self) -> None:
        """It has been idle for long. What is in use may go on."""
        self.shell.release()
        if self.undo:
            self.undo.close()

    def close(self) -> None:
        self.shell.close()
        if self.undo:
            self.undo.close()

    def _rules(self, own: Sequence[str]) -> PathRules:
        root, tools = str(self.root), self.settings.tools
        exemptions = None
        if tools.files.hide_defaults == "private":
            exemptions = PublicFiles(root, tools.shell.writable)
        return PathRules(
            self._hide,
            self._protect,
            defaults=list(self._patterns(*DEFAULT_HIDDEN)),
            exemptions=exemptions,
            git=UserGit(root, tools.shell.writable),
            contents=self._contents,
            own=own,
            about_hidden=lambda path: self.secrets.describe(path),
        )

    def _anchored(self, paths: Iterable[str]) -> list[str]:
        top = f"{self.root}/"
        return [escaped(path.removeprefix(top)) for path in paths if path.startswith(top)]

    def _patterns(self, *own: str) -> Iterator[str]:
        """Also the real place of a pattern that is a path in full, or goes through a link."""
        for pattern in own:
            pattern = pattern.removeprefix(".") if pattern.startswith("./") else pattern
            yield pattern
            here = f"{self.root}/{pattern.strip('/')}"
            places = [here, pattern] if os.path.isabs(pattern) else [here]
            yield from self._anchored(p for p in map(os.path.realpath, places) if p != here)


def _host_code(root: str) -> list[str]:
    """The code that confines the agent, which the agent must not rewrite."""
    paths = [str(Path(__file__).resolve().parent.parent)]
    for prefix in {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}:
        parts = ("bin", "lib", "pyvenv.cfg") if within(root, prefix) else ("",)
        paths += (os.path.join(prefix, part).rstrip("/") for part in parts)
    return [path for path in paths if os.path.exists(path)]
