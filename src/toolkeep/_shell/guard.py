"""Decides what each command in a workspace is kept from, and puts its watchers together."""

import errno
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from .._config.settings import ToolSettings
from .._core.deadline import NEVER
from .._core.locks import fork_safe_lock
from .._fs.atomic import TEMPORARY_NAMES
from .._fs.folder import Identity
from .._fs.record import Record
from .._fs.renames import RenameLock
from .._fs.tree import Tree
from .._git import layout
from .._git.owners import Owners
from .._git.programs import TODO, Checks
from .._git.user import UserGit, UserSettings
from .._git.writes import GitWrites
from .._policy.globs import BACKUP_NAMES, names_in
from .._policy.paths import AUTO_RUN
from .._policy.secrets import kinds
from .._sandbox.backends.base import Feature
from .._sandbox.changes import Action, Answer, Change, Refuse, Refused, Watcher, Watchers
from .._sandbox.process import Process
from .._sandbox.spec import Marked, SandboxSpec
from .._sandbox.staging import Staging
from .._sandbox.system import SYSTEM
from .auto_run import AutoRunFiles
from .environment import git as git_environment
from .guarded_paths import GuardedPaths, HardLinks, NewKeys
from .hidden.contents import HiddenContents
from .hidden.copies import Copies, OwnCopies
from .hidden.git import CONFIG_NAMES, GitConfigs, HiddenEntries
from .hidden.secrets import WorkspaceSecrets
from .hidden.stand_ins import StandIns
from .hidden.written import WrittenFiles
from .notes import ResultNotes
from .read_only import ReadOnlyPaths
from .request import CommandRequest
from .scan import Findings, Links, Scanner

_WAKE_SECONDS = 0.02
_UNWATCHED_SECONDS = 0.5  # between scans, where nothing tells of a change
_REST_FACTOR = 10  # of the time that a look took, so that a busy command is slowed little


class WorkspaceGuard:
    def __init__(self, tree: Tree, tools: ToolSettings, contents: HiddenContents) -> None:
        self.tree, self.root, settings = tree, tree.root, tools.shell
        self.secrets = WorkspaceSecrets(tree, tools, contents, lambda: self.scanner)
        self.git_write = settings.git_write
        self.user = UserGit(tree.root, settings.writable)
        self.record = Record(tree.root, settings.writable)
        self.history = Record(tree.root, settings.writable, "-history")
        self.being_written: set[Identity] = set()
        self.named_by_git: set[str] = set()
        self.making_repository = fork_safe_lock()
        self._git_settings = git_environment.SandboxSettings()
        self._scanner: Scanner | None = None
        self._running: set[CommandGuard] = set()
        self._following: threading.Thread | None = None
        self._lock = fork_safe_lock()

    @property
    def scanner(self) -> Scanner:
        with self._lock:
            if not self._scanner or self._scanner.rules is not self.tree.rules:
                self._scanner = Scanner(self.root, self.tree.rules)
            return self._scanner

    def prepare(
        self, spec: SandboxSpec, request: CommandRequest, notes: ResultNotes, others: Sequence[str]
    ) -> "CommandGuard":
        """It adds to the spec. `others` are files outside that get stand-ins too."""
        guard, user = CommandGuard(self, spec, notes, others), self.user.settings()
        notes.after(guard.conclude)
        self.secrets.committed.expect_command()
        if not request.confinement.has(Feature.CONFINEMENT):
            self._git_settings.provide(spec, user, hide=(), read_only=())
            return guard
        is_supervised = request.confinement.has(Feature.SUPERVISOR)
        can_write = self.git_write is True or (self.git_write == "safe" and is_supervised)
        notes.add(git_environment.share_repository(spec, user, self.git_write, can_write=can_write))
        scanner = self.scanner
        found = guard.begin(scanner, request, user)
        repositories = [f"{self.root}/{path}".rstrip("/") for path in found.repositories]
        repositories += [user.repository.common_dir] if user.repository else []
        hide = git_environment.hide_patterns(scanner.rules, found)
        self._git_settings.provide(spec, user, hide, () if can_write else repositories)
        return guard

    def follow(self, guard: "CommandGuard") -> None:
        """Tell a running command's guard of what changes in the workspace."""
        with self._lock:
            self._running.add(guard)
            if not (self._following and self._following.is_alive()):
                self._following = threading.Thread(
                    target=self._follow, name="toolkeep", daemon=True
                )
                self._following.start()

    def writers(self) -> list[WrittenFiles]:
        return [guard.written for guard in self._running.copy()]

    @contextmanager
    def alone(self, path: str) -> Iterator[bool]:
        """No command changes anything, or starts. Gives whether each that runs would be kept
        from a hidden file at this path from its first moment."""
        with RenameLock.of(self.root).held(NEVER, alone=True):
            is_named = self.tree.rules.is_named_as_hidden(path.removeprefix(f"{self.root}/"))
            yield is_named or not self._running

    def release(self, guard: "CommandGuard") -> None:
        self._running.discard(guard)

    def rest(self) -> None:
        """Wait for its thread. What it knows of the workspace is kept for the next registry."""
        if self._running:
            return
        if following := self._following:
            following.join(1)
        if self._scanner:
            self._scanner.rest()

    def _follow(self) -> None:
        while True:
            with self._lock:
                if not self._running:
                    self._following = None
                    return
            self.scanner.wait(_WAKE_SECONDS if self.scanner.is_watching else _UNWATCHED_SECONDS)
            # In this order, no guard has rules that are newer than the scanner's.
            running, scanner, start = self._running.copy(), self.scanner, time.thread_time()
            if behind := [guard for guard in running if guard.state != (scanner, scanner.changes)]:
                try:
                    found = scanner.scan(NEVER)
                    self.secrets.go_by(scanner, found)
                    for guard in behind:
                        guard.update(scanner, found)
                except OSError as error:
                    for guard in behind:
                        guard.fail(error)
            time.sleep(min(_WAKE_SECONDS, 0.001 + (time.thread_time() - start) * _REST_FACTOR))


@dataclass(frozen=True)
class _Explained:
    """Turns a watcher's reasons into notes."""

    watcher: Watcher
    notes: ResultNotes
    suffix: str

    def announce(self, change: Change) -> Answer:
        try:
            return self.watcher.announce(change)
        except Refused as refused:
            self.notes.refuse(refused.reason + self.suffix, change.path)
            return Refuse(errno.EROFS)


class CommandGuard:
    """The watcher that a command's supervisor talks to."""

    def __init__(
        self,
        workspace: WorkspaceGuard,
        spec: SandboxSpec,
        notes: ResultNotes,
        others: Sequence[str],
    ) -> None:
        self._workspace, self._root = workspace, workspace.root
        self._others = others
        self._spec, self._notes = spec, notes
        self._watchers = self._listeners = Watchers(())
        self._starting = ExitStack()
        self._process: Process | None = None
        self._last_notes: list[Callable[[], Iterable[str]]] = []
        self.state: tuple[Scanner, int] | None = None  # of the scan that it goes by
        self.failure: str | None = None
        self.written = WrittenFiles()

    def announce(self, change: Change) -> Answer:
        if change.waits:
            self.started()
        # Most changes can't concern a guard.
        return (self._watchers if change.is_notable else self._listeners).announce(change)

    def begin(self, scanner: Scanner, request: CommandRequest, user: UserSettings) -> Findings:
        # Until the command's mounts are in place, no other may move a folder that they are for.
        self._starting.enter_context(RenameLock.of(self._workspace.root).held(request.deadline))
        found, guards = scanner.scan(request.deadline), self._spec.guards
        self._rules, self._outside = scanner.rules, (tuple(guards.hidden), tuple(guards.protected))
        secrets = self._workspace.secrets
        secrets.go_by(scanner, found)
        self._stand_ins = StandIns(self._spec, secrets)
        outside = (*guards.hidden, *self._others), self._outside[1]
        self._paths = GuardedPaths(
            self._root, scanner.rules, self._workspace.being_written, outside, self._hide
        )
        self._keys = NewKeys(self._root, self._paths, self._writers)
        self._copies = Copies(self._workspace.tree, secrets, self._workspace.alone, self._settle)
        self._notes.after(partial(self._placeholder_notes, request.text))
        self._notes.while_running(partial(self._placeholder_notes, request.text, finished=False))
        self._repositories = [f"{self._root}/{path}".rstrip("/") for path in found.repositories]
        git_reads = self._workspace.user.reads(
            self._repositories, only_tracked=self._workspace.git_write is True
        )
        if request.confinement.has(Feature.SUPERVISOR):
            self._add_watchers(request, user, git_reads, found)
            self.state = scanner, found.changes
        else:
            git_dirs = None if self._workspace.git_write is True else self._repositories
            fallback = ReadOnlyPaths(self._spec, scanner, found, git_reads, git_dirs, user)
            self._last_notes.append(fallback.notes)
        self._go_by(found)
        # Without a supervisor git can't write its config, so a stand-in can stay in its place.
        configs = [] if self.state else secrets.git_configs
        self._cover([*dict.fromkeys([*self._hidden(found), *configs])])
        return found

    def attach(self, process: Process) -> None:
        self._process = process
        if self.state:
            self._workspace.follow(self)

    def started(self) -> None:
        self._starting.close()

    def update(self, scanner: Scanner, found: Findings) -> None:
        """On the workspace's thread."""
        assert self._process
        guards, self.state = self._spec.guards, (scanner, found.changes)
        before = guards.read_names, guards.change_names
        self._rules = self._paths.rules = scanner.rules
        self._go_by(found)
        if before != (guards.read_names, guards.change_names):
            self._process.update()

    def fail(self, error: OSError) -> None:
        assert self._process
        self.failure = f"it was stopped, since the workspace could not be scanned ({error})"
        self._workspace.release(self)
        self._process.stop(force=True)

    def conclude(self, finished: bool) -> Iterator[str]:
        self.started()
        if finished:
            self._workspace.release(self)
        for notes in self._last_notes:
            yield from notes()

    def _add_watchers(
        self, request: CommandRequest, user: UserSettings, git_reads: list[str], found: Findings
    ) -> None:
        workspace, spec, notes = self._workspace, self._spec, self._notes
        tops = [path for path in spec.writable if os.path.isdir(path)]
        readable = [*SYSTEM, *spec.readable, *spec.home.programs]
        checks = Checks(tops, readable, workspace.named_by_git)
        owners = Owners(self._root, workspace.record, workspace.history)
        hooks_path = user.hooks_path if workspace.git_write is not True else None
        self._auto_run = AutoRunFiles(
            self._root,
            workspace.history,
            owners,
            self._staging(""),
            checks.users_git,
            git_reads,
            hooks_path,
        )
        hard_links = HardLinks(tops, self._paths.is_guarded)
        listeners = [_Explained(each, notes, "") for each in (*request.watchers, self.written)]
        configs = [GitConfigs(workspace.secrets)] if workspace.secrets.git_configs else []
        self._config_names = CONFIG_NAMES if configs else frozenset()
        spec.guards.marked = Marked(kinds.KEY_NAMES, kinds.KEY_MARKS, kinds.MAX_KEY_BYTES)
        first: list[Watcher] = [
            self._keys,
            _Explained(self._paths, notes, " (setting: protect)"),
            *(_Explained(watcher, notes, "") for watcher in configs),
            *listeners,
        ]
        watchers: list[Watcher] = [_Explained(self._auto_run, notes, "")]
        self._last_notes.append(self._auto_run.notes)
        if user.repository and found.hidden and workspace.git_write:
            watchers.append(
                entries := HiddenEntries(user.repository, found.hidden, workspace.secrets, notes)
            )
            self._last_notes.append(entries.notes)
        self._names = {*git_reads, hooks_path or "", *self._outside[1]}
        if workspace.git_write is not True:
            suffix = " (setting: git_write)"
            read_only = None if workspace.git_write else self._root
            git = GitWrites(
                checks,
                owners,
                self._staging(suffix),
                workspace.making_repository,
                self._repositories,
                read_only,
            )
            watchers.append(_Explained(git, notes, suffix))
            self._last_notes.append(git.notes)
        others = Watchers([*watchers, hard_links])
        self._watchers = Watchers([*first, OwnCopies(self._copies, others)])
        self._listeners = Watchers([*listeners, hard_links])

    def _staging(self, suffix: str) -> Staging:
        def report(reason: str, path: str) -> None:
            self._notes.refuse(reason + suffix, path, is_unseen=True)

        return Staging(self._workspace.root, report)

    def _go_by(self, found: Findings) -> None:
        """Have the watchers follow the workspace's links, and be asked of their targets."""

        def links(paths: Iterable[str]) -> Links:
            return Links(self._root, [f"{self._root}/{p}" for p in paths if p in found.links])

        paths, rules, guards = self._paths, self._rules, self._spec.guards
        paths.to_hidden, paths.to_protected = links(found.hidden), links(found.protected)
        self._keys.go_by(found)
        if self.state:
            unguarded = found.links - {*found.hidden, *found.protected, *found.exempt}
            self._auto_run.links = links(unguarded | {*found.auto_run})
            hidden = [*self._outside[0], *self._others, *paths.to_hidden.targets.values()]
            places = [*hidden, *self._names, *paths.to_protected.targets.values()]
            places += self._auto_run.links.targets.values()
            places += (*paths.to_hidden.steps, *paths.to_protected.steps)
            patterns = (*rules.hide_patterns, *rules.protect_patterns, *AUTO_RUN, *layout.NAMES)
            others = {*paths.key_names, *self._config_names, *BACKUP_NAMES}
            # A read of the host's temporary file thus waits until that has its hidden name.
            asked = names_in((*rules.hide_patterns, TODO, TEMPORARY_NAMES))
            guards.read_names = asked | _last_names(hidden) | others
            guards.change_names = names_in(patterns) | _last_names(places) | others
            if self._keys.is_pending:
                self.state = self.state[0], -1  # so that it is updated again

    def _writers(self) -> set[WrittenFiles]:
        return {*self._workspace.writers(), *([self.written] if self._process else [])}

    def _placeholder_notes(self, command: str, finished: bool) -> Iterator[str]:
        workspace, secrets = self._workspace, self._workspace.secrets
        yield from self._stand_ins.notes(finished)
        if finished:
            self.started()
            workspace.release(self)
        opened = self._stand_ins.opened.values()
        is_likely = bool(opened or self._copies.taken) or secrets.gives_placeholder(command)
        is_unsupervised = is_likely and not self.state
        written = self.written.found_in(self._root) if is_unsupervised else [*self.written.times]
        written += self._copies.taken.keys() - written
        needs_check = bool(written) and (is_likely or secrets.known.were_shown)
        has_keys = finished and any(kinds.may_be_a_key(path[len(self._root) :]) for path in written)
        if needs_check or has_keys:
            found = workspace.scanner.scan(NEVER)
            if has_keys:
                self._keys.go_by(found)
            if needs_check:
                self._notes.errors += self._copies.errors(
                    written, found, opened, is_likely=is_likely, is_over=finished
                )
                yield from self._copies.notes()

    def _settle(self, path: str) -> None:
        """The host has replaced a file that the command wrote."""
        for action in (Action.WRITE, Action.SETTLED):
            self._listeners.announce(Change(action, path, None, 0, 0, self._spec.call))

    def _hidden(self, found: Findings) -> list[str]:
        paths = [f"{self._root}/{path}" for path in found.hidden if path not in found.links]
        unreadable = {
            path
            for path in paths
            if path.endswith("/")
            and not self._rules.is_named_as_hidden(path[len(self._root) + 1 :])
        }
        hidden = [
            path.rstrip("/") for path in paths if path in unreadable or self._paths.is_hidden(path)
        ]
        hidden += filter(os.path.exists, (*self._paths.to_hidden.targets.values(), *self._others))
        return hidden

    def _cover(self, hidden: list[str]) -> None:
        guards = self._spec.guards
        guards.stand_ins = {path: file for path in hidden if (file := self._stand_ins.of(path))}
        guards.hidden = [*self._outside[0], *hidden]

    def _hide(self, path: str) -> str | None:
        return None if path in self._outside[0] else self._stand_ins.of(path)


def _last_names(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(os.path.basename(path) for path in paths if path)
