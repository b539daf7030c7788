"""Decides what each command in a workspace is kept from, and looks at what it did."""

import os
import re
from collections.abc import Iterator

from .._config.settings import ShellSettings
from .._fs.paths import parents, within
from .._fs.tree import Tree
from .._git.repository import Repository
from .._git.user import UserGit, UserSettings
from .._policy.paths import PathRules, covers
from .._sandbox.spec import Guards
from .auto_run import AutoRunFiles
from .git.disarm import set_aside_planted
from .git.dropped import HiddenEntries
from .git.safe import SafeGit
from .git.settings import SandboxSettings, hide_patterns
from .hidden.origin import NewFiles
from .hidden.stand_ins import StandIns
from .hooks import CommandSetup
from .ledger import Ledger
from .scan import Findings, Survey

_MAX_LINKS = 40


class WorkspaceGuard:
    def __init__(self, tree: Tree, settings: ShellSettings) -> None:
        self._tree, self._root = tree, tree.root
        self._git_write = settings.git_write
        self._user = UserGit(tree.root, settings.writable)
        self._git_settings = SandboxSettings()
        self._ledger = Ledger(tree.root, settings.writable)
        self._survey = Survey(tree.root, tree.rules)

    def prepare(self, setup: CommandSetup) -> None:
        """A hook. It adds to `setup.guards`."""
        user = self._user.settings()
        if not setup.backend.confines:
            self._git_settings.provide(setup, user, hide=(), read_only=())
            self._explain_missing_repository(setup, user.repository)
            return
        if self._survey.rules is not self._tree.rules:
            self._survey = Survey(self._root, self._tree.rules)
        survey, rules = self._survey, self._survey.rules
        found = survey.look(setup.check_cancelled)
        safe = None
        if self._git_write == "safe":
            safe = SafeGit(setup, found, self._ledger, user)
        git_entries = [f"{self._root}/{path.rstrip('/')}" for path in found.git_entries]
        read_only = safe.read_only if safe else [] if self._git_write else git_entries
        git_reads = []
        if self._git_write is not True:
            git_reads = sorted({*user.protected, *self._user.protected_by_nested(read_only)})
        self._add_guards(setup, rules, found, read_only, git_reads)
        if user.repository and self._git_write is not True:
            read_only = [*read_only, user.repository.common_dir]
        self._git_settings.provide(setup, user, hide_patterns(rules, found), read_only)
        self._explain_missing_repository(setup, user.repository)
        if user.repository and found.hidden and self._git_write:
            setup.after(HiddenEntries(user.repository, found.hidden).notes)
        missing = [path for path in git_reads if not os.path.lexists(f"{self._root}/{path}")]
        setup.after(lambda finished: set_aside_planted(self._root, missing))
        setup.after(_Aftermath(setup, survey, found, safe, user).notes)
        if safe:
            safe.start(setup)

    def _add_guards(
        self,
        setup: CommandSetup,
        rules: PathRules,
        found: Findings,
        repositories: list[str],
        git_reads: list[str],
    ) -> None:
        guards, root = setup.guards, self._root
        hidden = []
        for path in found.hidden:
            hidden += self._place(guards, path, path in found.links, covers(rules.by_place, path))
        for path in found.protected:
            by_place = covers(rules.by_place, path)
            guards.protected += self._place(guards, path, path in found.links, by_place)
        for path in git_reads:
            if os.path.lexists(f"{root}/{path}"):
                guards.protected += self._place(
                    guards, path, os.path.islink(f"{root}/{path}"), True
                )
        for full in repositories:
            if within(full, root):
                path = full[len(root) + 1 :]
                guards.protected += self._place(guards, path, os.path.islink(full), False)
            elif any(within(full, folder) for folder in setup.writable):
                guards.protected.append(full)
        stand_ins = StandIns(setup, hidden)
        setup.after(stand_ins.notes)
        setup.while_running(lambda: stand_ins.notes(finished=False))
        guards.hidden += hidden
        guards.stand_ins |= stand_ins.files

    def _place(self, guards: Guards, path: str, is_link: bool, by_place: bool) -> list[str]:
        """Where a guard goes. A link is only kept from changing, and its target gets the guard."""
        places = [f"{self._root}/{path}".rstrip("/")]
        links = list(self._chain(places[0])) if is_link else []
        if links:
            real = os.path.realpath(places[0])
            places = [real] if real.startswith(f"{self._root}/") and os.path.exists(real) else []
            guards.protected += links
        if links or by_place:
            above = (folder for place in (*places, *links) for folder in parents(place))
            guards.pinned.update(folder for folder in above if len(folder) > len(self._root))
        return places

    def _chain(self, path: str) -> Iterator[str]:
        """The links in the workspace by which a path leads to its file."""
        for _ in range(_MAX_LINKS):
            if not (os.path.islink(path) and path.startswith(f"{self._root}/")):
                return
            yield path
            above, name = os.path.split(os.path.join(os.path.dirname(path), os.readlink(path)))
            path = os.path.join(os.path.realpath(above), name)

    def _explain_missing_repository(
        self, setup: CommandSetup, repository: Repository | None
    ) -> None:
        if not (repository and setup.backend.confines):
            return
        visible = (*setup.writable, *setup.readable)
        if any(within(repository.common_dir, folder) for folder in visible):
            return
        if re.search(r"(?<![\w./-])git\s+(?!clone|init)", " ".join(setup.argv)):
            folder = repository.common_dir if repository.top == self._root else repository.top
            setting = "writable" if self._git_write is True else "readable"
            setup.notes.append(
                "sandbox: the workspace's git repository lies outside it, and holds files that "
                f'are out of reach. The user can set {setting} = ["{folder}"]'
            )


class _Aftermath:
    """What needs a second survey, when a command returns or ends."""

    def __init__(
        self,
        setup: CommandSetup,
        survey: Survey,
        found: Findings,
        safe: SafeGit | None,
        user: UserSettings,
    ) -> None:
        self._setup, self._survey, self._safe = setup, survey, safe
        self._before = found
        rules = survey.rules
        self._new_files = NewFiles(setup.root, rules, found) if rules.exemptions else None
        self._auto_run = AutoRunFiles(setup.root, found, user.tracked_hooks)

    def notes(self, finished: bool) -> Iterator[str]:
        setup = self._setup
        if self._safe and finished:
            self._safe.stop()
        with self._survey.looking_again(self._before) as found:
            if self._safe:
                yield from self._safe.conclude(found, finished)
            yield from self._auto_run.notes(found)
            if self._new_files:
                yield from self._new_files.claim(found, setup.argv, setup.folder)
        self._new_files = None  # a job runs for so long that the user may well have made them
