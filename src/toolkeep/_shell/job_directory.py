"""Lets another registry or process on this machine reach a conversation's jobs.

While a process has jobs, it listens on a socket in the state folder. Each job has a link there,
whose name tells its conversation and whose text names that socket. Commands can't see the folder.
"""

import hashlib
import json
import logging
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._core.locks import fork_safe_lock
from .._core.xdg import state_folder
from .._sandbox.process import TICK
from .request import ConversationKey

log = logging.getLogger("toolkeep")

Message = dict[str, Any]
Answer = Callable[[Message, Callable[[], bool]], Message]  # also told whether the asker has gone

_lock = fork_safe_lock()
_listed: dict[str, Answer] = {}  # this process's, by link
_listeners: dict[str, str] = {}  # the name of its socket, by folder


def _forget_parent() -> None:
    _listed.clear()
    _listeners.clear()


os.register_at_fork(after_in_child=_forget_parent)


def jobs_folder() -> str:
    return os.path.join(os.path.realpath(state_folder()), "jobs-1")


class JobDirectory:
    """One conversation's entries."""

    def __init__(self, root: str, conversation: ConversationKey) -> None:
        names = [root, *(None if name is None else str(name) for name in conversation)]
        self._folder = jobs_folder()
        self._own = f"{self._folder}/{hashlib.sha256(ascii(names).encode()).hexdigest()[:32]}"

    def add(self, job_id: str, answer: Answer) -> None:
        try:
            with _lock:
                os.makedirs(self._folder, 0o700, exist_ok=True)
                if self._folder not in _listeners:
                    _listeners[self._folder] = _listen(self._folder)
                os.makedirs(self._own, 0o700, exist_ok=True)
                os.symlink(_listeners[self._folder], link := f"{self._own}/{job_id}")
                _listed[link] = answer
        except (OSError, RuntimeError) as error:  # it runs all the same
            log.warning("other workers can't reach %s: %s", job_id, error)

    def remove(self, job_id: str) -> None:
        with _lock:
            _listed.pop(f"{self._own}/{job_id}", None)
            _unlink(f"{self._own}/{job_id}")

    def ids(self) -> list[str]:
        with suppress(OSError):
            return sorted(os.listdir(self._own))
        return []

    def ask(self, job_id: str, request: Message, deadline: Deadline) -> Message:
        """For one of the `ids`."""
        link = f"{self._own}/{job_id}"
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                with _address(self._folder, os.readlink(link)) as address:
                    connection.connect(address)
            except (FileNotFoundError, ConnectionRefusedError):
                _unlink(link)
                raise _ended(job_id) from None
            with suppress(OSError, ValueError):
                connection.sendall(json.dumps([link, request]).encode() + b"\n")
                while not _can_be_read(connection, TICK):
                    deadline.check()
                with connection.makefile("rb") as reply:
                    return dict(json.load(reply))
        raise _ended(job_id)


def _ended(job_id: str) -> ToolError:
    return ToolError(f"{job_id} has ended with the process that ran it, and its output is gone")


def _unlink(link: str) -> None:
    with suppress(OSError):
        os.unlink(link)
        os.rmdir(os.path.dirname(link))


@contextmanager
def _address(folder: str, name: str) -> Iterator[str]:
    """A socket's path has at most about 100 bytes."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{fd}/{name}" if os.path.isdir("/proc/self") else f"{folder}/{name}"
    finally:
        os.close(fd)


def _can_be_read(connection: socket.socket, seconds: float) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def _listen(folder: str) -> str:
    listener, name = socket.socket(socket.AF_UNIX), f"{os.urandom(6).hex()}.socket"
    try:
        with _address(folder, name) as address:
            listener.bind(address)
        listener.listen()
        arguments = listener, folder, name
        threading.Thread(target=_accept, args=arguments, name="toolkeep", daemon=True).start()
    except BaseException:
        listener.close()
        raise
    return name


def _accept(listener: socket.socket, folder: str, name: str) -> None:
    """Until this process has no job there."""
    with listener:
        while True:
            with suppress(OSError, RuntimeError):
                if _can_be_read(listener, TICK):
                    connection, _ = listener.accept()
                    threading.Thread(target=_serve, args=[connection], daemon=True).start()
            with _lock:
                if not any(link.startswith(f"{folder}/") for link in _listed):
                    del _listeners[folder]
                    Path(folder, name).unlink(missing_ok=True)
                    return


def _serve(connection: socket.socket) -> None:
    with suppress(OSError, ValueError, KeyError), connection, connection.makefile("rb") as lines:
        link, request = json.loads(lines.readline())
        reply = _listed[link](request, lambda: _can_be_read(connection, 0))
        connection.sendall(json.dumps(reply).encode())
