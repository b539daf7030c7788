"""A registry as a deepagents backend."""

import base64
import secrets
from collections.abc import Callable, Coroutine
from copy import copy
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from deepagents.backends import protocol as p
from deepagents.backends.sandbox import MAX_BINARY_BYTES
from deepagents.backends.utils import _get_backend_read_file_type

from .._runtime.adapter import (
    AsyncDriver,
    CommandTimeout,
    ContextFunction,
    Driver,
    Registry,
    Result,
    TimedOut,
    run_sync,
)
from .._tools import plain
from ._operations import Operations, Reply, is_saved

P = ParamSpec("P")
T = TypeVar("T")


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
        events: Put each call's events on LangGraph's stream `custom`.
    """

    _driver: type[Driver] = AsyncDriver

    def __init__(
        self, registry: Registry, *, context: ContextFunction | None = None, events: bool = False
    ) -> None:
        self._operations = Operations(registry, context, events)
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
        if names.has_more or names.has_unreadable:
            why: Any = "budget" if names.has_more else "unreadable"
            return p.GlobResult(None, reply.entries(), True, why)
        return p.GlobResult(None, reply.entries())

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
        masked = self._operations.masked
        found = [
            p.GrepMatch(path=reply.real(match.path), line=match.line, text=masked(match.text))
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
        write = partial(plain.write, not is_saved(file_path))
        reply = await self._call("write_file", write, path=file_path, content=content)
        if reply.error:
            return p.WriteResult(f"Error: {reply.error}")
        return p.WriteResult(None, reply.real())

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
        return p.ExecuteResponse(reply.text, reply.data.code, reply.data.truncated)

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
        return await self._operations.run(tool, function, args, self._driver())
