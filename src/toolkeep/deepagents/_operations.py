"""Runs an operation of the backend as a call of a built-in tool.

deepagents tells a backend neither its run nor the call's position in the turn, but each tool call
is a LangGraph task that knows both.
"""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from deepagents.backends import protocol as p
from langchain_core.runnables import ensure_config
from langgraph.errors import GraphInterrupt

from .._runtime.adapter import (
    Access,
    Ambiguous,
    Arrival,
    Call,
    CallContext,
    Caller,
    ConfigError,
    ContextFunction,
    Denied,
    Driver,
    Executor,
    FileError,
    IsFolder,
    Masker,
    NoPermission,
    NotFound,
    Outside,
    Position,
    Registry,
    Result,
    Scope,
    ToolError,
    Wording,
    executor_for_adapter,
    failure,
    with_function,
)
from .._tools import plain
from ..langchain import _steps, _watcher
from ..langchain._caller import RunContext, caller_of
from ..langchain._internals import as_edited, task_of
from ._internals import task_state

_WORDING = Wording(
    listing="ls",
    finding="glob with pattern='**/{name}'",
    converting="write_file, with no other encoding declared in it",
    reading_on="read on with offset={skipped}, or delete it",
    confirming="Leave such characters out, or ask the user to convert the file",
)
_CODES = {
    NotFound: p.FILE_NOT_FOUND,
    IsFolder: p.IS_DIRECTORY,
    Outside: p.INVALID_PATH,
    NoPermission: p.PERMISSION_DENIED,
}
# deepagents' contract has an error of these kinds say so in its own words.
_PREFIXES: dict[type, str] = {NotFound: "not found: ", Ambiguous: "multiple matches: "}

_READS = ("ls", "read_file", "glob", "grep")
_CHANGES = ("write_file", "edit_file", "delete", "execute")

_BUILT_IN = {
    "ls": "list_files",
    "glob": "list_files",
    "grep": "search_files",
    "read_file": "read_file",
    "download": "read_file",
    "write_file": "write_file",
    "upload": "write_file",
    "edit_file": "edit_file",
    "delete": "delete_file",
    "execute": "shell_exec",
}
_NO_PAUSE = "not run: it can't wait for an approval. Send it again by itself, or use ls"


@dataclass
class Reply:
    path: str = "."  # from the workspace
    root: str = ""
    text: str = ""
    data: Any = None  # the artifact of a function in `plain`
    error: str | None = None
    cause: BaseException | None = None

    def real(self, path: str | None = None) -> str:
        """Results give real paths, since those work in commands too."""
        return os.path.normpath(os.path.join(self.root, path or self.path))

    def entries(self) -> list[p.FileInfo]:
        return [{"path": self.real(path), "is_dir": path.endswith("/")} for path in self.data.paths]

    def code(self) -> str | None:
        """deepagents' name for the failure, if it has one."""
        codes = (code for kind, code in _CODES.items() if isinstance(self.cause, kind))
        return next(codes, self.error)


def reworded(error: FileError) -> FileError:
    """The error, with advice that names the tools which deepagents' model has."""
    return type(error)(_PREFIXES.get(type(error), "") + error.worded(_WORDING))


def order_tools() -> None:
    """Have deepagents' tools wait for their turn before they start, as `glob` times itself."""
    _watcher.our_names.update(_READS, _CHANGES)
    _watcher.backend_tools.update({name: Access.of(name in _READS) for name in _READS + _CHANGES})


class Task:
    """The LangGraph task, if any, in which the backend has been called."""

    def __init__(self) -> None:
        config = ensure_config()
        self.runtime = RunContext(config)
        self.history: Sequence[Any] = ()
        self.tool: str | None = None  # the one that the model called, if this task is such a call
        self._task = _steps.task_in(config)
        if task := task_state(config):
            run = task.runtime
            self.runtime = RunContext(
                config, run.context, task.state, run.store, run.stream_writer, run.execution_info
            )
            self.history = task.state.get("messages", ())
            if self._task and self._task.sent:
                [call] = as_edited([self._task.sent], task.state)
                self.tool = call["name"]
                self.runtime.tool_call_id = call["id"]

    def position(
        self, tool: str, read_only: bool, conversation: Hashable, driver: Driver
    ) -> Position:
        """For a call of deepagents' `tool`. It shares its turn with the agent's other tools."""
        task = task_of(self.runtime.config)
        if task is None:
            return Arrival(conversation, read_only=read_only, loop=driver.loop)
        if self._task is None or self.tool != tool or _steps.is_placed(self._task):
            return Arrival(("deepagents", task.step), read_only=read_only, loop=driver.loop)
        return _steps.position_of_task(self._task, self.runtime.config, Access.of(read_only))


def _is_built_in(function: Callable[..., object]) -> bool:
    """By its globals, since a user's wrapper may have taken on its name and module."""
    bare = function.func if isinstance(function, partial) else function
    return getattr(bare, "__globals__", {}).get("__package__") == plain.__package__


def is_saved(path: str) -> bool:
    """Whether this is where deepagents keeps what it takes out of the model's context."""
    return "large_tool_results/" in path or "conversation_history/" in path


def _raise(error: ToolError, _: object) -> CallContext:
    raise error


class Operations:
    def __init__(self, registry: Registry, context: ContextFunction | None, events: bool) -> None:
        self._executor = executor_for_adapter(registry, context)
        if self._executor.workspaces is None:
            raise ConfigError("WorkspaceBackend takes the registry that workspace_tools returns")
        if self._executor.settings.style != "plain":
            raise ConfigError("deepagents names its own tools, so leave tools.style out")
        order_tools()
        self._context, self._events = context, events
        self._workspaces = self._executor.workspaces

    async def run(
        self,
        tool: str,
        function: Callable[..., Result] | None,
        args: dict[str, Any],
        driver: Driver,
    ) -> Reply:
        """Take the built-in tool for deepagents' `tool` through the registry."""
        task = Task()
        name, reply = _BUILT_IN[tool], Reply()
        caller, context = await self._identified(driver, task)
        if tool != task.tool:  # a task may make many calls besides the model's
            caller = replace(caller, call_id=None, repeat_key=None)
        view = self._view(name, function)
        conversation = view.conversation(context or CallContext())
        with task.position(tool, view.is_read_only(name), conversation, driver) as position:
            if context and "path" in args:  # in its position, so that it keeps its turn meanwhile
                locate = partial(self._located, args["path"] or "/", context)
                reply.root, reply.path = await driver.off_loop(locate)
                args["path"] = reply.path
            try:
                outcome = await view.execute(Call(name, args), position, caller, driver)
                result, error, reply.error = outcome.result, outcome.error, outcome.failure
                reply.cause = error.cause if isinstance(error, Denied) else error
            except GraphInterrupt:
                # deepagents' glob swallows an interrupt. And a resume would run again the tool
                # whose large result is being saved.
                saving = task.tool not in (None, tool) and is_saved(reply.path)
                if not (saving or task.tool == tool == "glob"):
                    raise
                result = position.record.result = failure(_NO_PAUSE)
                reply.error = _NO_PAUSE
        if context and name not in view.tools:
            reply.error = (
                f"denied: {name} is not among this agent's tools; do without, or ask the user"
            )
        reply.text, reply.data = result.text, result.artifact
        return reply

    async def _identified(self, driver: Driver, task: Task) -> tuple[Caller, CallContext | None]:
        """The caller is needed to find a path, so ask once, and give the executor the answer."""
        caller = caller_of(task.runtime, self._context, task.history, events=self._events)
        try:
            context = await caller.identify(driver)
        except ToolError as error:
            return replace(caller, context=partial(_raise, error)), None
        return replace(caller, context=context), context

    def _located(self, path: str, context: CallContext) -> tuple[str, str]:
        """The workspace, and the path from there. It may be real, or have the workspace as `/`."""
        root = ""
        with suppress(Exception):  # the policy meets the same failure, and denies the call
            workspace = self._workspaces.find(context)
            root = workspace.tree.root
            if path.startswith("/") and (inside := workspace.tree.inside(path)):
                return root, inside
            if workspace.shell.may_share(path):
                return root, path
        beside = root.count("/") > 1 and path.startswith(f"{os.path.dirname(root)}/")
        return root, path if beside else path.lstrip("/") or "."

    def _view(self, name: str, function: Callable[..., Result] | None) -> Executor:
        """The registry with `function` doing the tool's work, so that all else is the tool's."""
        tool = self._executor.tools.get(name)
        if tool is None:
            return self._executor
        is_ours = _is_built_in(tool.function)
        if function is None and not is_ours:
            return self._executor

        def work(scope: Scope, **arguments: Any) -> object:
            if not is_ours:  # whatever the replacement guards against would be stepped around
                raise ToolError(f"{name} was replaced, so this backend can't run it; tell the user")
            try:
                return (function or tool.function)(scope=scope, **arguments)
            except FileError as error:
                raise reworded(error) from error

        return self._executor.with_tools([with_function(tool, work)])

    def masked(self, text: str) -> str:
        """The executor masks a result's text, and this is for what comes from its data."""
        settings = self._executor.settings
        if not settings.mask_output:
            return text
        return Masker(settings.shell.passed_values()).text(text)
