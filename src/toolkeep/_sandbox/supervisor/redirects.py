"""Calls that only their caller can make, on a path in a private folder.

The thread is stopped for a moment, as by a debugger, and makes its call again with the real path.
That gives it no right: it could have named that path itself.
"""

from __future__ import annotations

import errno
import os
import stat
import struct
import time

from ..launcher.kernel import Kernel, words
from .calls import AT_FDCWD, Call, error
from .paths import Entry, Resolver, identity

_DETACH, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4205, 0x4206, 0x4207
# How many general registers there are, and which hold the stack pointer and two arguments.
_COUNT, _STACK, _ARGUMENTS = (
    (27, 19, (14, 13)) if os.uname().machine == "x86_64" else (34, 31, (0, 1))
)
_RED_ZONE = 128  # bytes below the stack pointer that a function may be using
_STOP_SECONDS = 5.0
_MAX_ARGUMENTS = 2048
_IN_DONT_FOLLOW = 0x2000000


class RedirectedCalls:
    def __init__(self, kernel: Kernel, resolver: Resolver) -> None:
        self._kernel = kernel
        self._resolver = resolver

    def chdir(self, call: Call, address: int) -> None:
        path = call.read_text(address)
        folder = self._private(call, path)
        if folder and folder.kind != stat.S_IFDIR:
            raise error(errno.ENOTDIR)
        # In the lower folder, the command is told the path that it named, and finds the same.
        lower = folder.seen if folder else None
        if lower and os.path.realpath(lower) == lower and os.path.isdir(lower):
            self._go_to(call, path, lower, 0)
        else:
            self._go_to(call, path, folder.path if folder else None, 0)

    def inotify_add_watch(self, call: Call, fd: int, address: int, kinds: int) -> None:
        path = call.read_text(address)
        file = self._private(call, path, follow=not kinds & _IN_DONT_FOLLOW)
        self._go_to(call, path, file.path if file else None, 1)

    def execve(self, call: Call, address: int, argv: int) -> None:
        """Always handed over, since a file can't be run while we have it open for writing."""
        path = call.read_text(address) if self._resolver.overlay else b""
        file = self._private(call, path)
        line = self._first_line(call, file) if file else []
        if not (file and line):
            self._go_to(call, path, file.path if file else None, 0)
            return
        interpreter = self._private(call, line[0])
        is_found = not interpreter or _is_at(call, line[0], interpreter.path)
        if is_found and _is_at(call, path, file.path):
            call.let_continue()
        else:  # as the kernel would start a script, but with the path that the command knows
            program = interpreter.path if interpreter else line[0]
            self._repeat(call, 0, program, [*line, path], _pointers(call, argv)[1:])

    def execveat(self, call: Call) -> None:
        call.let_continue()

    def _private(self, call: Call, path: bytes, follow: bool = True) -> Entry | None:
        if not self._resolver.may_be_private(call, AT_FDCWD, path):
            return None
        file = self._resolver.file(call, AT_FDCWD, path, follow)
        if not isinstance(file, Entry) or file.is_in_proc:
            return None
        if file.status is None:
            raise error(errno.ENOENT)
        return file

    def _first_line(self, call: Call, file: Entry) -> list[bytes]:
        """Of a script: its interpreter, and perhaps an argument."""
        if not (
            file.seen and file.kind == stat.S_IFREG and os.access(file.path, os.X_OK | os.R_OK)
        ):
            return []
        start = os.read(call.hold(self._resolver.reopen(file.pin(call), os.O_RDONLY)), 256)
        return start[2:].partition(b"\n")[0].strip().split(None, 1) if start[:2] == b"#!" else []

    def _go_to(self, call: Call, path: bytes, real: bytes | None, argument: int) -> None:
        if real and not _is_at(call, path, real):
            self._repeat(call, argument, real)
        else:
            call.let_continue()

    def _repeat(
        self,
        call: Call,
        argument: int,
        path: bytes,
        first: list[bytes] | None = None,
        rest: list[int] | None = None,
    ) -> None:
        """With `path` as that argument. `first` and `rest` make up a new `argv` for the next."""
        kernel, thread = self._kernel, call.thread
        kernel("ptrace", _SEIZE, thread)  # which fails under a debugger
        kernel("ptrace", _INTERRUPT, thread)
        call.restart()
        if (registers := self._registers_once_stopped(thread)) is None:
            return
        try:
            if registers[_ARGUMENTS[argument]] != call.arguments[argument] & (1 << 64) - 1:
                return  # a signal has taken it elsewhere; it will come again
            texts = [path + b"\0", *(text + b"\0" for text in first or ())]
            table_bytes = 8 * (len(texts) + len(rest or ())) if first else 0
            start = (registers[_STACK] - _RED_ZONE - table_bytes - sum(map(len, texts))) & ~15
            places = [start + table_bytes + sum(map(len, texts[:n])) for n in range(len(texts))]
            table = words(*places[1:], *(rest or ()), 0) if first else b""
            kernel.write_memory(thread, start, table + b"".join(texts))
            registers[_ARGUMENTS[argument]] = places[0]
            if first:
                registers[_ARGUMENTS[1]] = start
            kernel.with_buffer("ptrace", _SET_REGISTERS, thread, 1, words(*registers))
        except OSError:
            os.kill(thread, 9)  # or it would repeat its call for ever
        finally:
            kernel("ptrace", _DETACH, thread)

    def _registers_once_stopped(self, thread: int) -> list[int] | None:
        """None if it has died. The init's own thread may reap the news of its stop."""
        end = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < end and _is_alive(thread):
            try:
                data = self._kernel.with_buffer(
                    "ptrace", _GET_REGISTERS, thread, 1, bytes(8 * _COUNT)
                )
                return list(struct.unpack(f"={_COUNT}Q", data))
            except ProcessLookupError:
                time.sleep(0.00002)
        return None


def _is_at(call: Call, path: bytes, real: bytes) -> bool:
    """Whether the kernel finds that file at the caller's path."""
    try:
        return identity(os.stat(path, dir_fd=call.descriptor(AT_FDCWD))) == identity(os.stat(real))
    except OSError:
        return False


def _is_alive(thread: int) -> bool:
    try:
        with open(f"/proc/{thread}/stat", "rb", buffering=0) as file:
            return file.read(4096).rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False


def _pointers(call: Call, address: int) -> list[int]:
    pointers: list[int] = []
    while address and (pointer := int.from_bytes(call.read(address, 8), "little")):
        if len(pointers) == _MAX_ARGUMENTS:
            raise error(errno.E2BIG)
        pointers.append(pointer)
        address += 8
    return pointers
