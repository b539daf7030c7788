"""Runs a workspace's commands, and keeps each conversation's jobs and scratch folder."""

import copy
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from .._config.settings import Settings, ShellSettings
from .._core.errors import ToolError
from .._fs.paths import within
from .._fs.tree import Tree
from .._sandbox.backends.base import Feature
from .._sandbox.levels import Confinement
from .._sandbox.process import LaunchError
from .._sandbox.scratch import Scratch, scratch_around
from .._sandbox.spec import Guards, SandboxSpec
from .attached import Client
from .call import CommandCall
from .command import RunningCommand
from .conversation import Conversation, Conversations
from .environment import project
from .environment.home import UserHome
from .environment.shown import Access
from .environment.variables import of_the_user
from .guard import WorkspaceGuard
from .hidden.contents import HiddenContents
from .job_directory import JobDirectory
from .jobs import Jobs
from .limits import Watch, room_on_disk
from .network import CommandNetwork, uses_proxy
from .notes import ResultNotes
from .output import Output, PassOn
from .request import CommandRequest, ConversationKey
from .results import CommandResult, JobResult
from .saved import SavedOutput
from .state import ShellState, states_folder

_OF_THE_TERMINAL = {"TERM": "dumb", "PAGER": "cat"}  # it has no cursor to move, and no last line


@dataclass(frozen=True)
class SharedFolder:
    """A part of a scratch folder that the file tools reach too."""

    seen_as: str
    real: str
    writable: bool


class Shell:
    def __init__(
        self, tree: Tree, settings: Settings, host_files: Sequence[str], contents: HiddenContents
    ) -> None:
        """`host_files` are the host's code and config, which no `writable` folder opens."""
        self._root = tree.root
        self._shares_tmp = settings.rights.shares_tmp
        self._tools = settings.tools
        self._settings = settings.tools.shell
        self._access = Access(tree, self._settings, host_files)
        self.reaches = self._access.reaches
        self.hide = self._access.hide
        self.also_known_as = self._access.also_known_as
        self._guard = WorkspaceGuard(tree, self._tools, contents)
        self.secrets = self._guard.secrets
        self._home = UserHome(self._settings, self.secrets)
        self._new_conversation = partial(_new_conversation, tree.root, self._settings)
        self._named = self._unnamed = Conversations(self._new_conversation)

    def for_registry(self) -> "Shell":
        view = copy.copy(self)
        view._unnamed = Conversations(self._new_conversation)
        return view

    def run(self, request: CommandRequest) -> CommandResult | JobResult:
        """A `JobResult` is for a command that is still running."""
        conversation = self._conversation(request.conversation)
        if request.background or request.tty:
            conversation.jobs.check_room()
        command = None
        try:
            with conversation.jobs.in_use():
                command = self._start(request, conversation)
                return CommandCall(command, conversation.jobs).result()
        except (LaunchError, OSError) as error:
            if command and command.process.has_started:
                raise ToolError(
                    f"the command was stopped, since {error}. It may have done part of its work, "
                    "so look before you run it again"
                ) from error
            raise ToolError(
                f"the command could not be run safely ({error}). Try once more, then tell the user"
            ) from error

    def attach(self, request: CommandRequest, client: Client) -> None:
        """Run a command for as long as a program of the host's talks to it."""
        conversation = self._conversation(request.conversation)
        client.serve(self._start(request, conversation, client.write))

    def jobs(self, conversation: ConversationKey) -> Jobs:
        return self._conversation(conversation).jobs

    def scratch(self, conversation: ConversationKey) -> Scratch:
        return self._conversation(conversation).scratch()

    def state(self, conversation: ConversationKey) -> ShellState:
        """One that has no name lasts only as long as its registry."""
        if not conversation[1]:
            return ShellState(f"{self.scratch(conversation).path}/shell")
        name = ascii((self._root, os.stat(self._root).st_ino, *map(str, conversation)))
        return ShellState(f"{states_folder()}/{hashlib.sha256(name.encode()).hexdigest()[:32]}")

    def shared_folders(self, conversation: ConversationKey) -> list[SharedFolder]:
        return self._shared(self.scratch(conversation).path) if self._shares_any else []

    def may_share(self, path: str) -> bool:
        """Whether an absolute path could lie in a shared folder of some conversation."""
        if not self._shares_any:
            return False
        return any(within(path, each.seen_as) for each in self._shared(scratch_around(path)))

    @property
    def _shares_any(self) -> bool:
        return self._shares_tmp or self._tools.save_output

    def _shared(self, scratch: str) -> list[SharedFolder]:
        confinement = self._confinement()
        view, folders = confinement.view(scratch), []
        if self._tools.save_output:
            folders.append(SharedFolder(view.output, f"{scratch}/output", writable=False))
        if self._shares_tmp:
            folders.append(SharedFolder(view.tmp, f"{scratch}/tmp", writable=True))
            if view.private_tmp:
                folders.append(SharedFolder("/tmp", view.private_tmp, writable=True))
        return folders

    def save_output(self, conversation: ConversationKey, text: str) -> str:
        """Keep the whole of a result that was cut, and return the note that says where."""
        saved = _saver(self.scratch(conversation), self._confinement())("result")
        saved.write(text.encode(errors="backslashreplace"))
        saved.close()
        return saved.note("result")

    def release(self) -> None:
        """End the jobs, and let each scratch folder go as soon as no command is using it."""
        for conversation in self._give_up():
            conversation.stop()

    def close(self) -> None:
        conversations = self._give_up()
        for conversation in conversations:
            conversation.stop()  # so that all end side by side
        for conversation in conversations:
            conversation.close()
        self._guard.rest()

    def _give_up(self) -> list[Conversation]:
        return [*self._named.give_up(self), *self._unnamed.give_up(self)]

    def _confinement(self) -> Confinement:
        return Confinement.available(self._settings, self._root)

    def _conversation(self, key: ConversationKey) -> Conversation:
        return (self._named if key[1] else self._unnamed).get(key, self)

    def _start(
        self, request: CommandRequest, conversation: Conversation, pass_on: PassOn | None = None
    ) -> RunningCommand:
        scratch, confinement = conversation.scratch(), request.confinement
        spec, notes = self._spec(request, scratch.path), ResultNotes(self._root)
        spec.host_ports = sorted({*spec.host_ports, *conversation.jobs.ports_elsewhere()})
        network, watch = CommandNetwork(self._tools, request), None
        notes.after(lambda finished: request.on_end() if finished else ())
        try:
            users_secrets = self._home.provide(spec, request, conversation.layer, notes)
            project.prepare(spec, request, self._settings, notes)
            guard = self._guard.prepare(spec, request, notes, users_secrets)
            if spec.proxy:
                network.prepare(spec, self.secrets.sent())
            if request.state and tuple(request.argv[:2]) == ("bash", "-c"):
                request.state.prepare(spec, request.argv[2], notes)
            if conversation.limits.apply:
                folders = (*self._access.writable, scratch.path, spec.home.layer or scratch.path)
                watch = Watch(conversation.limits, folders, confinement.has(Feature.OWN_ROOT))
            process = conversation.sandbox(confinement).start(spec, guard)
        except BaseException:
            notes.conclude(finished=True)
            raise
        guard.attach(process)
        save = _saver(scratch, confinement) if self._tools.save_output else None
        return RunningCommand(
            request,
            spec,
            process,
            guard=guard,
            notes=notes,
            settings=self._settings,
            scratch=scratch,
            output=Output(
                request.max_bytes,
                request.merge_output,
                save,
                self.secrets.filter(),
                self.secrets.committed.catch_up,
                pass_on,
            ),
            network=network,
            watch=watch,
        )

    def _spec(self, request: CommandRequest, scratch: str) -> SandboxSpec:
        access, settings = self._access, self._settings
        view = request.confinement.view(scratch)
        variables = self._home.without_credentials(of_the_user(self._root))
        variables |= {"TMPDIR": view.tmp, "PWD": request.folder}
        variables |= _OF_THE_TERMINAL if request.tty else {}
        is_confined = request.confinement.has(Feature.CONFINEMENT)
        has_limits = settings.max_memory_bytes or settings.max_processes
        return SandboxSpec(
            argv=request.argv,
            environment={
                **variables,
                **settings.variables(),
                **self.secrets.variables(),
                **request.variables,
            },
            folder=request.folder,
            scratch=scratch,
            view=view,
            readable=list(access.readable),
            writable=list(access.writable),
            call=request.call,
            tells_results=request.needs_results,
            network=settings.network,
            guards=access.guards() if is_confined else Guards(),
            links=access.links,
            wrapper=settings.wrapper,
            merge_output=request.merge_output,
            input=request.input,
            host_ports=settings.host_ports,
            background=settings.background,
            proxy=uses_proxy(self._tools, request),
            expendable=settings.max_memory_bytes is not None,
            max_allocation=room_on_disk(self._root) if has_limits else None,
        )


def _new_conversation(root: str, settings: ShellSettings, key: ConversationKey) -> Conversation:
    return Conversation(settings, Jobs(JobDirectory(root, key)))


def _saver(scratch: Scratch, confinement: Confinement) -> Callable[[str], SavedOutput]:
    return partial(SavedOutput, f"{scratch.path}/output", confinement.view(scratch.path).output)
