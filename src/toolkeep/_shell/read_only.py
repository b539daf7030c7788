"""Where there is no supervisor: what exists is read-only, and the user hears of what is new."""

import logging
import os
from collections.abc import Iterator, Sequence

from .._core.deadline import NEVER
from .._core.notes import listed
from .._fs.paths import is_below, parents, within_any
from .._git.user import UserSettings
from .._policy.paths import covers
from .._sandbox.spec import SandboxSpec
from .auto_run import RUNS_BY_ITSELF
from .scan import Findings, Links, Scanner


class ReadOnlyPaths:
    """One command's. It adds to the spec's guards."""

    def __init__(
        self,
        spec: SandboxSpec,
        scanner: Scanner,
        found: Findings,
        git_reads: Sequence[str],
        repositories: Sequence[str] | None,
        user: UserSettings,
    ) -> None:
        """`repositories` is None if commands may write them."""
        self._root = root = spec.workspace
        self._scanner = scanner
        self._guards_git = repositories is not None
        self._known = {*found.auto_run, *found.repositories}
        self._missing = [path for path in git_reads if not os.path.lexists(f"{root}/{path}")]

        paths = self._in_full([*found.protected, *found.auto_run, *git_reads])
        paths += repositories or ()
        outer = user.repository.common_dir if user.repository and self._guards_git else None
        if outer and within_any(outer, spec.writable):
            paths.append(outer)
        links = Links(root, self._in_full(list(found.links - {*found.exempt})))
        paths += [*links.steps, *links.targets.values()]
        spec.guards.protected += filter(os.path.lexists, dict.fromkeys(paths))

        guarded = (*found.hidden, *found.protected)
        placed = [path for path in guarded if covers(scanner.rules.by_place, path)]
        above = {up for path in self._in_full([*placed, *git_reads]) for up in parents(path)}
        above |= links.folders_above()
        spec.guards.pinned = {up for up in above if is_below(up, [root]) and os.path.isdir(up)}

    def notes(self) -> Iterator[str]:
        found = self._scanner.scan(NEVER)
        made = (path for path in self._missing if os.path.lexists(f"{self._root}/{path}"))
        repositories = found.repositories if self._guards_git else ()
        if new := {*found.auto_run, *repositories, *made} - self._known:
            self._known |= new
            note = f"{listed(new)} is new, and could not be checked; {RUNS_BY_ITSELF}"
            logging.getLogger("toolkeep").warning("in %s, %s", self._root, note)
            yield f"{note}. Tell the user"

    def _in_full(self, paths: Sequence[str]) -> list[str]:
        return [f"{self._root}/{path}".rstrip("/") for path in paths]
