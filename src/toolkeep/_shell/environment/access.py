"""The folders that a workspace's commands may read and write."""

import os
from collections.abc import Sequence

from ..._config.settings import ShellSettings
from ..._core.errors import ConfigError
from ..._fs.paths import resolve, within, within_any
from ..._fs.tree import Tree
from ..._sandbox.spec import Guards


class Access:
    def __init__(self, tree: Tree, settings: ShellSettings, host_files: Sequence[str]) -> None:
        """`host_files` are the host's code and config, which no `writable` folder opens."""
        self.links: dict[str, str] = {}
        readable = [resolve(path, self.links) for path in settings.readable]
        writable = [resolve(path, self.links) for path in settings.writable]
        # What lies in a writable folder is open already, and a command could swap it for a link.
        tops = tuple(f"{top}/" for top in (tree.root, *writable))
        if link := next((link for link in self.links if link.startswith(tops)), None):
            raise ConfigError(
                f"a readable or writable folder goes through the link {link}, which a command "
                "could have changed; name the real folder"
            )
        self.readable = tuple(path for path in readable if not path.startswith(tops))
        self.writable = (tree.root, *(path for path in writable if not path.startswith(tops)))
        self._host_files = [
            path for path in host_files if path.startswith(tops) and not within(path, tree.root)
        ]
        self._hidden: list[str] = []

    def reaches(self, path: str) -> bool:
        return within_any(path, (*self.writable, *self.readable))

    def hide(self, paths: Sequence[str]) -> None:
        """Hide those of `paths` that lie outside the workspace, whose own rules hide the rest."""
        self._hidden = [path for path in paths if not within(path, self.writable[0])]

    def also_known_as(self, path: str) -> None:
        """Make a spelling of the workspace that goes through links work for commands too."""
        links = dict(self.links)
        resolve(path, links)
        self.links = links

    def guards(self) -> Guards:
        """Those outside the workspace."""
        return Guards(list(filter(_is_real, self._hidden)), protected=list(self._host_files))


def _is_real(path: str) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == path
