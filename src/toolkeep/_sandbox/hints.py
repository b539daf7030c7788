"""Names the wall that a failed command most likely ran into."""

import os
import re

from .toolchains import SYSTEM, within
from .walls import HOME, STAND_IN, TMPDIR, Walls

_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Could not resolve|Name or service not known"
    r"|EAI_AGAIN|ENETUNREACH|ECONNREFUSED|Connection refused|Failed to connect|Couldn't connect"
    r"|unable to resolve host|Failed to establish a new connection|dns error|dial tcp"
    r"|socket\b[\s\S]{0,300}?(not permitted|EPERM)|(connect|listen) EPERM|getaddrinfo",
    re.IGNORECASE,
)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1\b")
_STASH = re.compile(r"(?:^|[;&|(\n]|-c) *git +stash\b(?! +(?:list|show))")
_ACTIVATE = re.compile(r"(?:^|\s)(?:source|\.) +(\S{1,200}/bin/activate)\b")
_FROZEN = re.compile(r"Read-only file system|EROFS|resource busy|EBUSY", re.IGNORECASE)
_REFUSED = re.compile(f"{_FROZEN.pattern}|Permission denied|EACCES|not permitted", re.IGNORECASE)
_MISSING = re.compile(r"No such file|ENOENT|: not found|cannot access|nonexistent|not a git repo")
_PATH = re.compile(r"[^\s'\"`‘’:,;()<>=]+")

_HIDDEN = "hidden files can't be read or changed; a stand-in covers each (setting: hide)"
_GIT = ".git is read-only (setting: git_write); `git show HEAD:FILE` gives a file's old text"


def hint(stdout: str, errors: str, command: str, walls: Walls, level: str) -> str | None:
    """One line for the model, or None if no wall seems to be the cause of `errors`."""
    # A stand-in is cut to the size of the file it covers, so it may say little by itself.
    names_one = any(path in walls.guarded.hidden for path in _paths(command, walls))
    if STAND_IN in stdout or (names_one and STAND_IN[:3] in stdout):
        return _HIDDEN
    if level == "full" and (wall := _silent_wall(command, walls)):
        return wall
    output = errors[-20_000:]
    for line in reversed(output.splitlines()[-50:]):
        if _REFUSED.search(line) or _MISSING.search(line):
            complaint = line.partition(": ")[2] or line  # without the program that complains
            for path in _paths(complaint, walls):
                if wall := _wall_at(path, line, walls, level):
                    return wall
    if level == "full" and walls.guarded.pinned and re.search("cross-device|resource busy", output):
        return "a folder that holds a guarded path can't move (settings: hide, protect); use cp"
    if not walls.network and _NETWORK.search(output):
        if level == "full" and _LOOPBACK.search(output):
            return (
                "each command has a loopback of its own, so start a server and use it in the same "
                "one; the host's servers are out of reach (setting: network)"
            )
        loopback = " beyond their own loopback" if level == "full" else ""
        return f"commands have no network{loopback} (setting: network)"
    if level == "full" and "Read-only file system" in output and re.search(r"\bgit\b", command):
        return _GIT
    if level == "basic" and "SemLock" in output and "PermissionError" in output:
        return 'multiprocessing needs /dev/shm (setting: writable = ["/dev/shm"])'
    return None


def _silent_wall(command: str, walls: Walls) -> str | None:
    """Walls that a command meets without a word."""
    if _STASH.search(command) and f"{walls.writable[0]}/.git" in walls.guarded.protected:
        return f"git stash does nothing in the workspace: {_GIT}"
    for path in _paths(" ".join(_ACTIVATE.findall(command)), walls):
        if within(path, walls.writable[0]):
            python = path.removesuffix("activate") + "python"
            if wall := _wall_at(python, "No such file", walls, "full"):
                return f"another Python ran: {wall}"
    return None


def _paths(text: str, walls: Walls) -> list[str]:
    words = _PATH.findall(text[:2000])[:30]
    return [os.path.normpath(os.path.join(walls.writable[0], word)) for word in words]


def _wall_at(path: str, line: str, walls: Walls, level: str) -> str | None:
    refused, frozen = _REFUSED.search(line), _FROZEN.search(line)
    if _first_around(path, walls.guarded.hidden):
        return _HIDDEN
    if frozen and (place := _first_around(path, walls.guarded.protected)):
        name = os.path.relpath(place, walls.writable[0])
        return _GIT if place.endswith("/.git") else f"{name} is read-only (setting: protect)"
    real = os.path.realpath(path)
    if _first_around(real, [*walls.writable, walls.scratch, HOME, TMPDIR]):
        return None
    readable = _first_around(real, [*SYSTEM, *walls.readable])
    if refused and readable and os.path.isfile(real) and not os.stat(real).st_mode & 0o4:
        return f"{path} is private: commands read only system files that anyone may read"
    if (frozen or refused) and readable and re.search("/(site|dist)-packages/", path):
        return (
            "no package can be installed there (setting: writable); use PYTHONPATH, or ask the user"
        )
    if real != path and within(path, walls.writable[0]):
        path = f"{os.path.relpath(path, walls.writable[0])} leads to {real}, which"
    if frozen or (refused and readable):
        return f"{path} is outside the workspace and read-only (setting: writable); use $TMPDIR"
    if refused or (level == "full" and not readable and _is_left_out(real)):
        return f"{path} is outside the workspace and out of reach (settings: readable, writable)"
    return None


def _first_around(path: str, folders: list[str]) -> str | None:
    return next((folder for folder in folders if within(path, folder)), None)


def _is_left_out(path: str) -> bool:
    """Whether the path lies in a part of the machine that isn't shown, existing or not."""
    parts = path.split("/")
    top = "/".join(parts[: 3 if parts[1] == "tmp" else 2])
    return top not in ("/proc", "/dev") and os.path.lexists(top)
