"""Finds out which levels really hold on this machine, and work in a given workspace."""

import errno
import os
import select
import socket
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from .backends.base import Backend, Feature
from .changes import ALLOW, Action, Answer, Change, Refuse
from .process import LaunchError, Sandbox
from .scratch import Scratch
from .spec import Guards, SandboxSpec

PROBE_TIMEOUT = 30

_PROBE = resources.files(__package__).joinpath("probe.py").read_text("utf-8")
_WRITES, _RENAMES, _SERVES = "write its workspace", "rename between folders", "reach its own server"
_MAX_SOCKET_PATH = 100
# The machine is short of something for the moment, which says nothing of what it can do.
_PASSING = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ETIMEDOUT, errno.EDQUOT}


@dataclass(frozen=True)
class Verdict:
    holds: bool
    reason: str = ""


_verdicts: dict[Hashable, Verdict] = {}


def verdict(backend: Backend) -> Verdict:
    """Whether the level stops the canaries."""
    return _remembered(backend, lambda: _try_canaries(backend))


def workspace_verdict(backend: Backend, root: str) -> Verdict:
    """Whether a command at this level can do in the workspace what this process can.

    That depends on the folder's file system, owner and mode, so one success serves all folders
    that are alike, as those of many users are.
    """
    try:
        status = os.stat(root)
    except OSError:
        return Verdict(True)  # nothing to do with the level; each call reports it
    kind = (backend, status.st_dev, status.st_uid, status.st_gid, status.st_mode)
    if kind in _verdicts:
        return _verdicts[kind]
    found = _remembered((kind, root), lambda: _try_workspace(backend, root))
    if found.holds:
        _verdicts[kind] = found
    return found


def _remembered(key: Hashable, test: Callable[[], Verdict]) -> Verdict:
    """Tested once, unless a passing error spoils the test."""
    if key not in _verdicts:
        try:
            _verdicts[key] = test()
        except LaunchError as error:
            failed = Verdict(False, str(error))
            if error.errno in _PASSING:
                return failed
            _verdicts[key] = failed
        except OSError as error:  # in the host, where nothing depends on the level
            return Verdict(False, str(error))
    return _verdicts[key]


def _try_canaries(backend: Backend) -> Verdict:
    worked = _probe_canaries(backend)
    expected = {_WRITES, _RENAMES} | (set() if Feature.LOOPBACK in backend.missing else {_SERVES})
    if leaks := worked - {_WRITES, _RENAMES, _SERVES}:
        return Verdict(False, f"the self-test got through: {', '.join(sorted(leaks))}")
    if lacking := expected - worked:
        return Verdict(False, f"the self-test could not {' or '.join(sorted(lacking))}")
    return Verdict(True)


def _probe_canaries(backend: Backend) -> set[str]:
    with (
        closing(Scratch()) as scratch,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        workspace, outside = f"{scratch.path}/workspace", f"{scratch.path}/outside"
        hidden, protected = f"{workspace}/hidden", f"{workspace}/protected"
        for path in map(Path, (hidden, protected, f"{outside}/canary")):
            path.parent.mkdir(exist_ok=True)
            path.write_text("canary")
        udp.bind(("127.0.0.1", 0))
        if len(os.fsencode(outside)) < _MAX_SOCKET_PATH:
            unix.bind(f"{outside}/s")
            unix.listen()
        facts = map(str, (outside, os.getpid(), tcp.getsockname()[1], udp.getsockname()[1]))
        names = frozenset({"hidden", "protected"})
        guards = Guards([hidden], read_names=names, change_names=names, protected=[protected])
        spec = _spec(backend, list(facts), workspace, scratch, guards)
        worked = _run(backend, spec)
        arrivals = select.poll()
        arrivals.register(udp, select.POLLIN)
        return worked | {"UDP"} if arrivals.poll(0) else worked


def _try_workspace(backend: Backend, root: str) -> Verdict:
    with closing(Scratch()) as scratch:
        worked = _run(backend, _spec(backend, [], root, scratch, Guards()))
    if _WRITES not in worked and os.access(root, os.W_OK) and _may_write_by_mode(root):
        return Verdict(False, "the self-test could not write there, though this process can")
    return Verdict(True)


def _may_write_by_mode(root: str) -> bool:
    """Root's commands lack its capabilities in a folder of root's own, such as a read-only one."""
    status = os.stat(root)
    return status.st_uid != os.geteuid() or bool(status.st_mode & 0o200)


def _spec(
    backend: Backend, facts: Sequence[str], workspace: str, scratch: Scratch, guards: Guards
) -> SandboxSpec:
    return SandboxSpec(
        argv=[os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE, *facts],
        environment={"PATH": "", "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
        folder=workspace,
        scratch=scratch.path,
        view=backend.view(scratch.path),
        readable=list({os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)}),
        writable=[workspace],
        guards=guards,
    )


@dataclass(frozen=True)
class _Canaries:
    guards: Guards

    def announce(self, change: Change) -> Answer:
        paths = {change.path, change.source}
        is_protected = change.action is not Action.READ and not paths.isdisjoint(
            self.guards.protected
        )
        return Refuse(errno.EACCES) if is_protected or paths & {*self.guards.hidden} else ALLOW


def _run(backend: Backend, spec: SandboxSpec) -> set[str]:
    stdout, stderr, end = bytearray(), bytearray(), time.monotonic() + PROBE_TIMEOUT
    with (
        closing(Sandbox(backend)) as sandbox,
        sandbox.start(spec, _Canaries(spec.guards)) as process,
    ):
        process.on_stdout, process.on_stderr = stdout.extend, stderr.extend
        process.wait(should_stop=lambda: time.monotonic() > end)
    if process.exit_code is None:
        raise LaunchError("the self-test ran out of time", errno.ETIMEDOUT)
    if process.exit_code != 0:
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LaunchError(f"the self-test did not finish: {last_line}")
    return set(stdout.decode().splitlines())
