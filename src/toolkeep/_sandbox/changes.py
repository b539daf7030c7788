"""The supervisor's seam: a watcher is told what a command is about to do, and answers."""

import errno
import logging
import marshal
import os
import socket
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Protocol

from .._core.errors import ToolError
from .._fs.folder import Folder, Identity
from .backends import syscalls
from .launcher.channel import receive, send
from .launcher.kernel import Kernel

log = logging.getLogger("toolkeep")

_MFD_CLOEXEC = 1


class Action(StrEnum):
    READ = "read"  # told only for the names that the spec lists
    CREATE = "create"
    WRITE = "write"  # open for writing, or truncate
    ATTRIBUTES = "attributes"  # the mode, owner, times or extended attributes
    RENAME = "rename"
    LINK = "link"
    SYMLINK = "symlink"
    DELETE = "delete"
    # Not a change: what one has left at a path, once it is made and the file is closed. It is told
    # only if the spec asks.
    SETTLED = "settled"


_ACTIONS = {action.value: action for action in Action} | {"exchange": Action.RENAME}

Status = tuple[int, int, int, int]  # the mode, inode, size and time of a file; zeros for none


@dataclass(frozen=True)
class Change:
    """What a process is about to do to a path, which is absolute and has no link in it.

    The process waits for an answer if the change is notable, or is to something that is older
    than the command, or is one of few. Of any other the watcher hears later, but in order.
    """

    action: Action
    path: str
    source: str | None  # what is renamed or linked to `path`, or a symbolic link's text
    kind: int  # of the file, as `stat.S_IFMT` gives it
    links: int  # how many names the regular file at `path` has
    call: str  # the id of the tool call that started the command
    waits: bool = False
    # It has one of the spec's names, or is a folder or a link that could bring one to its place.
    is_notable: bool = False
    program: str = ""  # of the process, if the change is notable
    source_is_shared: bool = False  # it has another name, or is open for writing
    time: int | None = None  # in nanoseconds, if the process doesn't wait
    status: Status | None = None  # if it is settled
    is_exchange: bool = False  # one of two renames that are made at once, and swap two paths

    @property
    def is_folder(self) -> bool:
        return self.kind == stat.S_IFDIR

    @property
    def has_source_file(self) -> bool:
        return self.action in (Action.RENAME, Action.LINK)

    @cached_property
    def contents(self) -> list[tuple[str, int]]:
        """Of a folder that is renamed: the path in it and the kind of all that moves along."""
        if not (self.is_folder and self.action is Action.RENAME and self.waits):
            return []
        with Folder.at(str(self.source)) as folder:
            return list(folder.walk())

    @property
    def paths(self) -> tuple[str, ...]:
        """Those whose entries it changes."""
        is_moved = self.action is Action.RENAME and self.source
        return (self.path, str(self.source)) if is_moved else (self.path,)


@dataclass(frozen=True)
class Outcome:
    """What came of a change. An open for writing has two: when it is open, and when closed."""

    succeeded: bool
    open_file: Identity | None = None


After = Callable[[Outcome], None]  # the command's next change waits for it


@dataclass(frozen=True)
class Allow:
    after: After | None = None


@dataclass(frozen=True)
class Refuse:
    errno: int  # 0 lets the call seem to succeed


@dataclass(frozen=True)
class Serve:
    """For an open: the command gets this file of the host's instead."""

    path: str
    after: After | None = None


class Refused(Exception):
    """What a watcher raises to refuse a change, with a reason in words for the model."""

    @property
    def reason(self) -> str:
        return str(self)


Answer = Allow | Refuse | Serve
ALLOW = Allow()


class Watcher(Protocol):
    def announce(self, change: Change) -> Answer:
        """Called on the thread that polls the process. An exception refuses the change."""
        ...


@dataclass(frozen=True)
class Watchers:
    """Asks each in turn, until one refuses the change or serves another file."""

    watchers: Sequence[Watcher]

    def announce(self, change: Change) -> Answer:
        callbacks: list[After] = []
        answer: Answer = Refuse(errno.EIO)

        def after(outcome: Outcome) -> None:
            for callback in reversed(callbacks):
                callback(outcome)

        try:
            for watcher in self.watchers:
                answer = watcher.announce(change)
                if isinstance(answer, Refuse):
                    break
                callbacks += [answer.after] if answer.after else []
                if isinstance(answer, Serve):
                    break
        except BaseException:
            after(Outcome(succeeded=False))
            raise
        if isinstance(answer, Refuse):
            after(Outcome(succeeded=False))
            return answer
        return replace(answer, after=after) if callbacks else answer


def memory_file(name: str) -> int:
    """Some builds of Python lack `os.memfd_create`."""
    kernel = Kernel(syscalls.numbers(os.uname().machine))
    return kernel("memfd_create", name.encode(), _MFD_CLOEXEC)


class SupervisorFailed(Exception):
    pass


class Announcements:
    """The host's end of the supervisor's log and its questions."""

    def __init__(self, watcher: Watcher, call: str, channel: socket.socket) -> None:
        self.channel = channel
        self.log = memory_file("changes")
        self._watcher = watcher
        self._call = call
        self._offset = 0
        self._awaited: dict[int, After] = {}  # by the number of the question

    def read_log(self) -> None:
        for notice, time, status in self._new_notices():
            self._announce(self._change(notice, time=time, status=status))

    def answer(self) -> bool:
        """The next question. False if the supervisor has gone."""
        message, _ = receive(self.channel)
        if message is None:
            return False
        if "error" in message:
            raise SupervisorFailed(message["error"])
        self.read_log()
        if self._offset:  # the supervisor is waiting, so it adds nothing meanwhile
            os.ftruncate(self.log, 0)
            self._offset = 0
        with ExitStack() as stack:
            reply, fds = self._reply(message, stack)
            try:
                send(self.channel, reply, *fds)
            except ConnectionError:
                return False
        return True

    def finish(self) -> None:
        """No process is left, so every file is closed."""
        self.read_log()
        for number in list(self._awaited):
            self._report(number, Outcome(succeeded=True))

    def close(self) -> None:
        for number in list(self._awaited):
            self._report(number, Outcome(succeeded=False))
        os.close(self.log)

    def _reply(self, message: dict[str, Any], stack: ExitStack) -> tuple[dict[str, Any], list[int]]:
        match message:
            case {"notice": notice, "number": number, "details": (is_notable, program, is_shared)}:
                change = self._change(notice, True, is_notable, os.fsdecode(program), is_shared)
                answer = self._announce(change)
                if isinstance(answer, Refuse):
                    return {"errno": answer.errno}, []
                if answer.after:
                    self._awaited[number] = answer.after
                fds = []
                if isinstance(answer, Serve):
                    fds.append(os.open(answer.path, os.O_PATH))
                    stack.callback(os.close, fds[0])
                return {"errno": None, "wants_outcome": bool(answer.after), "serves": fds}, fds
            case {"opened": identity, "number": number}:
                self._report(number, Outcome(True, identity))
            case {"succeeded": succeeded, "number": number}:
                self._report(number, Outcome(succeeded))
        return {}, []

    def _announce(self, change: Change) -> Answer:
        try:
            return self._watcher.announce(change)
        except OSError as error:
            return Refuse(error.errno or errno.EIO)
        except ToolError:  # the call is over
            return Refuse(errno.ECANCELED)
        except Exception:
            log.exception("a change by a command could not be judged, and was refused")
            return Refuse(errno.EIO)

    def _report(self, number: int, outcome: Outcome) -> None:
        after = self._awaited[number] if outcome.open_file else self._awaited.pop(number)
        try:
            after(outcome)
        except Exception:
            log.exception("a change by a command could not be followed up")

    def _change(self, notice: Any, *details: Any, **more: Any) -> Change:
        name, path, source, kind, links = notice
        action, source = _ACTIONS[name], source and os.fsdecode(source)
        if name == "exchange":
            more["is_exchange"] = True
        return Change(action, os.fsdecode(path), source, kind, links, self._call, *details, **more)

    def _new_notices(self) -> Iterator[Any]:
        size = os.fstat(self.log).st_size - self._offset
        data, start = os.pread(self.log, size, self._offset) if size else b"", 0
        while (end := start + 4 + int.from_bytes(data[start : start + 4], "little")) <= len(data):
            yield marshal.loads(data[start + 4 : end])
            self._offset += end - start
            start = end
