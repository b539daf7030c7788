"""Tells a key that a command has made from one of the user's, where no name announced it."""

import os
from collections.abc import Callable, Collection

from ..._fs.ctimes import ctime_at
from ..guarded_paths import GuardedPaths
from ..scan import Findings
from .written import WrittenFiles


class NewKeys:
    """One command's. It keeps the `key_names` of its guarded paths up to date."""

    def __init__(
        self, root: str, paths: GuardedPaths, writers: Callable[[], Collection[WrittenFiles]]
    ) -> None:
        self._root, self._paths, self._writers = root, paths, writers
        self.is_pending = False  # a key is so new that it may yet turn out to be a command's

    def go_by(self, found: Findings) -> None:
        names, writers, hidden = set(), self._writers(), set(found.hidden)
        self.is_pending = False
        for path in found.by_content:
            name, full = os.path.basename(path).casefold(), f"{self._root}/{path}"
            if path in hidden and name not in self._paths.key_names:
                ctime = ctime_at(full)
                is_copy = self._paths.rules.is_agents_copy(path)
                if not is_copy and any(each.has_written(full, ctime) for each in writers):
                    self._paths.adopt(full, full)
                elif not is_copy and any(each.may_not_have_heard_of(ctime) for each in writers):
                    self.is_pending = True
                    continue
            names.add(name)
        self._paths.key_names = frozenset(names)
