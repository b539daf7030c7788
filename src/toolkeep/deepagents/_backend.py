"""A registry as a deepagents backend."""

import base64
import os
import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from deepagents.backends import protocol as p
from deepagents.backends.sandbox import MAX_BINARY_BYTES
from deepagents.backends.utils import _get_backend_read_file_type
from langgraph.errors import GraphInterrupt

from .._core.call import Call, CallContext, Result
from .._core.errors import ConfigError, Denied, TimedOut, ToolError
from .._core.tool import with_function
from .._files.errors import FileError
from .._policy.masking import Masker
from .._runtime.caller import Caller, ContextFunction
from .._runtime.drivers import AsyncDriver, Driver, run_sync
from .._runtime.executor import Executor
from .._runtime.registry import Registry, executor_for_adapter
from .._runtime.scope import Scope
from .._sandbox.results import CommandTimeout
from .._tools import plain
from ..langchain._caller import caller_of
from ._reply import Reply, reworded
from ._task import IS_READ_ONLY, Task

P = ParamSpec("P")
T = TypeVar("T")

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
_NO_PAUSE = "error: not run: it can't wait for an approval. Send it again by itself, or use ls"


def _is_built_in(function: Callable[..., object]) -> bool:
    """By its globals, since a user's wrapper may have taken on its name and module."""
    bare = function.func if isinstance(function, partial) else function
    return getattr(bare, "__globals__", {}).get("__package__") == plain.__package__


def _is_saved(path: str) -> bool:
    """Whether this is where deepagents keeps what it takes out of the model's context."""
    return "large_tool_results/" in path or "conversation_history/" in path


def _raise(error: ToolError, _: object) -> None:
    raise error


def _blocking(
    method: Callable[Concatenate["WorkspaceBackend", P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["WorkspaceBackend", P], T]:
    """The sync form of an async method."""

    @wraps(method)
    def call(backend: "WorkspaceBackend", /, *args: P.args, **kwargs: P.kwargs) -> T:
        backend = copy(backend)
        backend._driver = Driver
        return run_sync(method(backend, *args, **kwargs))

    return call


class WorkspaceBackend(p.SandboxBackendProtocol):
    """A workspace's files and sandboxed shell, for `create_deep_agent(backend=…)`.

    Each operation is a call of the built-in tool that does its work, under that tool's rules.

    Args:
        registry: What `workspace_tools` returns.
        context: Makes a call's `CallContext` from the run, which has the `context`, `config`,
            `state` and `store` of LangGraph's `ToolRuntime`. The session defaults to the
            `thread_id`.
    """

    _driver: type[Driver] = AsyncDriver

    def __init__(self, registry: Registry, *, context: ContextFunction | None = None) -> None:
        self._executor = executor_for_adapter(registry, context)
        if self._executor.workspaces is None:
            raise ConfigError("WorkspaceBackend takes the registry that workspace_tools returns")
        self._executor.framework_tools.update(IS_READ_ONLY)
        self._context = context
        self._workspaces = self._executor.workspaces
        self._id = f"toolkeep-{secrets.token_hex(4)}"

    @property
    def id(self) -> str:
        return self._id

    async def als(self, path: str) -> p.LsResult:
        reply = await self._call("ls", plain.entries, path=path, include_ignored=True)
        if reply.error:
            return p.LsResult(reply.error)
        error = f"{path} has too many entries to list; find the ones you need with glob"
        return p.LsResult(error if reply.data.has_more else None, reply.entries())

    async def aglob(self, pattern: str, path: str | None = None) -> p.GlobResult:
        options = {"glob": pattern, "recursive": True, "include_ignored": True}
        reply = await self._call("glob", plain.files_matching, path=path, **options)
        if reply.error:
            return p.GlobResult(reply.error)
        names: plain.Names = reply.data
        why: Any = "budget" if names.has_more else "unreadable" if names.has_unreadable else None
        return p.GlobResult(None, reply.entries(), why is not None, why)

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> p.GrepResult:
        search = partial(plain.matches, max_count)
        reply = await self._call(
            "grep", search, pattern=pattern, path=path, glob=glob, literal=True
        )
        if reply.error:
            return p.GrepResult(reply.error)
        found = [
            p.GrepMatch(path=reply.real(match.path), line=match.line, text=self._masked(match.text))
            for match in reply.data.matches
        ]
        return p.GrepResult(None, found, reply.data.has_more)

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> p.ReadResult:
        if _get_backend_read_file_type(file_path) != "text":
            return await self._read_media(file_path)
        first = max(offset, 0) + 1
        window = {"offset": first, "limit": max(limit, 1)}
        reply = await self._call("read_file", plain.page, path=file_path, **window)
        if reply.error:
            return p.ReadResult(reply.error)
        data = p.FileData(content=reply.text if limit > 0 else "", encoding="utf-8")
        if limit <= 0 or not reply.data.lines:
            return p.ReadResult(None, data, no_lines_requested=limit <= 0)
        last = first + reply.data.lines - 1
        if reply.data.has_more:
            return p.ReadResult(None, data, start_line=first, end_line=last, next_offset=last)
        return p.ReadResult(None, data, start_line=first, end_line=last, total_lines=last)

    async def _read_media(self, path: str) -> p.ReadResult:
        reply = await self._call("read_file", partial(plain.load, MAX_BINARY_BYTES + 1), path=path)
        if reply.error:
            return p.ReadResult(reply.error)
        if len(reply.data.data) > MAX_BINARY_BYTES:  # deepagents' own limit, in its words
            limit = f"exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
            return p.ReadResult(f"File '{path}': Binary file {limit}")
        content = base64.b64encode(reply.data.data).decode()
        return p.ReadResult(None, p.FileData(content=content, encoding="base64"))

    async def awrite(self, file_path: str, content: str) -> p.WriteResult:
        # deepagents also saves tools' results and old messages, in which line numbers are meant.
        write = partial(plain.write, not _is_saved(file_path))
        reply = await self._call("write_file", write, path=file_path, content=content)
        return (
            p.WriteResult(f"Error: {reply.error}")
            if reply.error
            else p.WriteResult(None, reply.real())
        )

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> p.EditResult:
        change = {"old_string": old_string, "new_string": new_string, "replace_all": replace_all}
        reply = await self._call("edit_file", plain.edit, path=file_path, **change)
        if reply.error:
            return p.EditResult(f"Error: {reply.error}")
        return p.EditResult(None, reply.real(), reply.data)

    async def adelete(self, file_path: str) -> p.DeleteResult:
        reply = await self._call("delete", None, path=file_path)
        if reply.error:
            return p.DeleteResult(f"Error: {reply.error}")
        return p.DeleteResult(None, reply.real())

    async def aexecute(self, command: str, *, timeout: int | None = None) -> p.ExecuteResponse:
        reply = await self._call("execute", plain.run, command=command, timeout=timeout or None)
        if reply.error:  # the codes of a shell for "timed out" and "can't be run"
            late = isinstance(reply.cause, CommandTimeout | TimedOut)
            return p.ExecuteResponse(f"Error: {reply.error}", 124 if late else 126)
        output = reply.text.partition("\n")[2]
        return p.ExecuteResponse(output, reply.data.code, reply.data.truncated)

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[p.FileUploadResponse]:
        return [p.FileUploadResponse(path, await self._upload(path, data)) for path, data in files]

    async def _upload(self, path: str, data: bytes) -> str | None:
        if not path.startswith(("/", "./")):
            return p.INVALID_PATH
        # Rules and approvers see text, and Latin-1 spells any bytes.
        encoding = "utf-8" if data.decode(errors="ignore").encode() == data else "latin-1"
        text = {"content": data.decode(encoding), "encoding": encoding}
        return (await self._call("upload", plain.store, path=path, **text)).code()

    async def adownload_files(self, paths: list[str]) -> list[p.FileDownloadResponse]:
        return [await self._download(path) for path in paths]

    async def _download(self, path: str) -> p.FileDownloadResponse:
        if not path.startswith(("/", "./")):
            return p.FileDownloadResponse(path, None, p.INVALID_PATH)
        reply = await self._call("download", partial(plain.load, -1), path=path)
        return p.FileDownloadResponse(path, None if reply.error else reply.data.data, reply.code())

    ls = _blocking(als)
    glob = _blocking(aglob)
    grep = _blocking(agrep)
    read = _blocking(aread)
    write = _blocking(awrite)
    edit = _blocking(aedit)
    delete = _blocking(adelete)
    execute = _blocking(aexecute)
    upload_files = _blocking(aupload_files)
    download_files = _blocking(adownload_files)

    async def _call(
        self, tool: str, function: Callable[..., Result] | None, /, **args: Any
    ) -> Reply:
        """Take the built-in tool for deepagents' `tool` through the registry."""
        driver, task = self._driver(), Task(self._executor)
        name, reply = _BUILT_IN[tool], Reply()
        caller, context = await self._identified(driver, task)
        if tool != task.tool:  # a task may make many calls besides the model's
            caller = replace(caller, call_id=None)
        view = self._view(name, function)
        conversation = view.conversation(context or CallContext())
        with task.position(tool, view.is_read_only(name), conversation, driver) as position:
            if context and "path" in args:  # in its position, so that it keeps its turn meanwhile
                locate = partial(self._located, args["path"] or "/", context)
                reply.root, reply.path = await driver.off_loop(locate)
                args["path"] = reply.path
            try:
                outcome = await view.execute(Call(name, args), position, caller, driver)
                result, error = outcome.result, outcome.error
                reply.cause = error.cause if isinstance(error, Denied) else error
            except GraphInterrupt:
                # deepagents' glob swallows an interrupt. And a resume would run again the tool
                # whose large result is being saved.
                saving = task.tool not in (None, tool) and _is_saved(reply.path)
                if not (saving or task.tool == tool == "glob"):
                    raise
                result = position.record.result = Result(_NO_PAUSE, True)
        if context and name not in view.tools:
            reply.error = (
                f"denied: {name} is not among this agent's tools; do without, or ask the user"
            )
        elif result.is_error:
            reply.error = result.text.removeprefix("error: ")
        reply.text, reply.data = result.text, result.artifact
        return reply

    async def _identified(self, driver: Driver, task: Task) -> tuple[Caller, CallContext | None]:
        """The caller is needed to find a path, so ask once, and give the executor the answer."""
        caller = caller_of(task.runtime, self._context, task.run_id)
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

    def _masked(self, text: str) -> str:
        """The executor masks a result's text, and this is for what comes from its data."""
        settings = self._executor.settings
        if not settings.mask_output:
            return text
        return Masker(settings.shell.passed_values()).text(text)
