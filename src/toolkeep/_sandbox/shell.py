"""Runs a workspace's commands at the best level of confinement to be had."""

import os
from collections.abc import Callable, Sequence

from .._config.settings import ShellSettings
from .._core.errors import ConfigError, ToolError
from .._core.signals import lasting_lock
from .._files.tree import Tree
from . import git
from .base import Sandbox
from .capture import Capture
from .hints import Diagnosis
from .hooks import CommandSetup, ConversationKey, Hook
from .levels import Confinement
from .paths import resolve, within
from .process import LaunchError
from .results import CommandResult, CommandStopped, CommandTimeout, with_notes
from .scratch import Scratch
from .spec import Guards, SandboxSpec
from .survey import WorkspaceSurvey
from .toolchains import environment, toolchains

__all__ = ["MAX_USERS", "CommandResult", "Confinement", "Shell", "with_notes"]

MAX_USERS = 1024  # beyond these, the one who has been idle longest loses caches and scratch files


def _is_real(path: str) -> bool:
    return os.path.realpath(path) == path


class Shell:
    def __init__(self, tree: Tree, settings: ShellSettings, host_files: Sequence[str]) -> None:
        """`host_files` are the host's code and config, which no `writable` folder opens."""
        self._tree = tree
        self._settings = settings
        self._links: dict[str, str] = {}
        readable = [resolve(path, self._links) for path in settings.readable]
        writable = [resolve(path, self._links) for path in settings.writable]
        # What lies in a writable folder is open already, and a command could swap it for a link.
        tops = tuple(f"{top}/" for top in (tree.root, *writable))
        if link := next((link for link in self._links if link.startswith(tops)), None):
            raise ConfigError(
                f"a readable or writable folder goes through the link {link}, which a command "
                "could have changed; name the real folder"
            )
        self._readable = tuple(path for path in readable if not path.startswith(tops))
        self._writable = (tree.root, *(path for path in writable if not path.startswith(tops)))
        self._host_files = [
            path for path in host_files if path.startswith(tops) and not within(path, tree.root)
        ]
        self._scratches: dict[str | None, Scratch] = {}  # the one used last comes last
        self._sandboxes: dict[tuple[ConversationKey, str], Sandbox] = {}
        self._lock = lasting_lock()
        self.hooks: list[Hook] = [lambda setup: git.prepare(setup, tree.rules.hide_patterns)]
        self.hide([])

    def reaches(self, path: str) -> bool:
        return any(within(path, folder) for folder in (*self._writable, *self._readable))

    def hide(self, paths: Sequence[str]) -> None:
        """Take up the tree's present rules, and hide those of `paths` that lie outside it."""
        tree = self._tree
        self._hidden = [path for path in paths if not within(path, tree.root)]
        self._survey = WorkspaceSurvey(tree.root, tree.rules, self._settings.git_write is True)

    def also_known_as(self, path: str) -> None:
        """Make a spelling of the workspace that goes through links work for commands too."""
        links = dict(self._links)
        resolve(path, links)
        self._links = links

    def run(
        self,
        argv: Sequence[str],
        *,
        confinement: Confinement,
        conversation: ConversationKey,
        max_bytes: int,
        merge: bool,
        stop_reason: Callable[[], str | None],
        is_late: Callable[[], bool],
        progress: Callable[[str], None],
    ) -> CommandResult:
        def checkpoint() -> None:
            if reason := stop_reason():
                raise (CommandTimeout if is_late() else CommandStopped)(reason)

        def should_stop() -> bool:
            for capture in dict.fromkeys([stdout, stderr]):
                if text := capture.fresh():
                    progress(text)
            return stop_reason() is not None

        stdout = Capture(max_bytes)
        stderr = stdout if merge else Capture(max_bytes)
        setup = None
        try:
            scratch = self.scratch(conversation)  # which lasts while it is held
            setup = self._setup(argv, conversation, scratch.path, confinement.backend, checkpoint)
            for hook in self.hooks:
                hook(setup)
            spec = self._spec(setup, merge)
            with self._lock:
                key = conversation, confinement.level
                sandbox = self._sandboxes.setdefault(key, confinement.sandbox())
            with sandbox.start(spec) as process:
                process.on_stdout, process.on_stderr = stdout.add, stderr.add
                process.wait(should_stop)
        except (LaunchError, OSError) as error:
            raise ToolError(
                f"the command could not be run safely ({error}). Try once more, then tell the user"
            ) from error
        finally:
            notes = setup.conclude(finished=True) if setup else []

        room = max_bytes - min(600, max_bytes // 2)  # for the labels and notes
        errors = "" if merge else stderr.text(max(room // 2, room - stdout.size))
        output = stdout.text(room - len(errors.encode()))
        notes += filter(
            None, {each.encoding.note for each in (stdout, stderr) if each.encoding.guessed}
        )
        cut = stdout.size + (0 if merge else stderr.size) > room
        if process.exit_code is None:
            stopped = CommandTimeout if is_late() else CommandStopped
            raise stopped(str(stop_reason()), output, errors, notes, cut)
        if process.has_leftovers:
            notes.append(
                "a background job was stopped: nothing outlives its command, so start a server "
                "and use it in the same one"
            )
        command = " ".join(argv)
        # `… 2>&1 | tail` fails with exit code 0.
        mixed = process.exit_code != 0 or merge or "2>&1" in command
        printed = f"{output * mixed}\n{errors}"[-20_000:]
        if cause := Diagnosis(spec, setup.backend, self._settings, command, output, printed).hint():
            notes.append(f"sandbox: {cause}")
        return CommandResult(process.exit_code, output, errors, tuple(notes), cut)

    def _setup(
        self,
        argv: Sequence[str],
        conversation: ConversationKey,
        scratch: str,
        backend: type[Sandbox],
        checkpoint: Callable[[], None],
    ) -> CommandSetup:
        root, view = self._tree.root, backend.view(scratch)
        variables = {"HOME": view.home, "TMPDIR": view.tmp, "PWD": root}
        variables |= environment(self._settings.env)
        guards = Guards()
        if backend.hides:
            guards = self._survey.guards(scratch, checkpoint)
            guards.protected += self._host_files
            guards.hidden += (p for p in self._hidden if os.path.isfile(p) and _is_real(p))
        return CommandSetup(
            argv=argv,
            conversation=conversation,
            root=root,
            folder=root,
            scratch=scratch,
            view=view,
            backend=backend,
            checkpoint=checkpoint,
            environment=variables,
            readable=list(self._readable),
            writable=list(self._writable),
            guards=guards,
        )

    def _spec(self, setup: CommandSetup, merge: bool) -> SandboxSpec:
        programs = toolchains(environment(self._settings.env), self._writable)
        return SandboxSpec(
            argv=setup.argv,
            environment=setup.environment,
            folder=setup.folder,
            scratch=setup.scratch,
            readable=(*programs, *setup.readable),
            writable=tuple(setup.writable),
            network=self._settings.network,
            guards=setup.guards,
            links=self._links,
            wrapper=self._settings.wrapper,
            merge_output=merge,
        )

    def scratch(self, conversation: ConversationKey) -> Scratch:
        """Made on first use. It lasts at least as long as it is held."""
        user = conversation[0]
        with self._lock:
            folder = self._scratches.pop(user, None)
            self._scratches[user] = folder = folder if folder and folder.is_intact() else Scratch()
            if len(self._scratches) > MAX_USERS:
                del self._scratches[next(iter(self._scratches))]
            return folder

    def release(self) -> None:
        """Let each scratch folder go as soon as no command is using it."""
        with self._lock:
            self._scratches.clear()
            self._sandboxes.clear()

    def close(self) -> None:
        with self._lock:
            while self._sandboxes:
                self._sandboxes.popitem()[1].close()
            while self._scratches:
                self._scratches.popitem()[1].close()
