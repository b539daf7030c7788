"""Names the wall that a failed command most likely ran into."""

import os
import re

from .toolchains import SYSTEM, within
from .walls import STAND_IN, Walls

_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Could not resolve|Name or service not known"
    r"|EAI_AGAIN|ENETUNREACH|ECONNREFUSED|Connection refused|Failed to connect|Couldn't connect"
    r"|unable to resolve host|Failed to establish a new connection|dns error|dial tcp"
    r"|socket\b.*(\n.*){0,3}(not permitted|EPERM)|(connect|listen) EPERM|getaddrinfo",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"Read-only file system|EROFS|Permission denied|EACCES|not permitted|resource busy", re.I
)
_MISSING = re.compile(r"No such file|ENOENT|not found|cannot access|nonexistent|not a git repo")
_PATH = re.compile(r"[^\s'\"`‘’:,;()<>=]+")


def hint(output: str, command: str, failed: bool, walls: Walls, level: str) -> str | None:
    """One line for the model, or None if no wall seems to be the cause."""
    hidden = "hidden files can't be read or changed (setting: hide)"
    if STAND_IN in output:
        return hidden
    if not failed:
        return None
    workspace = walls.writable[0]
    for line in reversed(output[-20_000:].splitlines()):
        refused = _REFUSED.search(line)
        if not (refused or _MISSING.search(line)):
            continue
        # The first word is the program that complains.
        words = _PATH.findall(line.partition(": ")[2] or line)[:20]
        for path in (os.path.normpath(os.path.join(workspace, word)) for word in words):
            if refused and any(within(path, place) for place in walls.guarded.hidden):
                return hidden
            if refused and (place := _first_around(path, walls.guarded.protected)):
                if os.path.basename(place) == ".git":
                    return (
                        ".git is read-only (setting: git_write). To restore a file, use "
                        "`git show HEAD:FILE` or `git apply -R`"
                    )
                return f"{os.path.relpath(place, workspace)} is read-only (setting: protect)"
            if _first_around(real := os.path.realpath(path), [*walls.writable, walls.scratch]):
                continue
            readable = _first_around(real, [*SYSTEM, *walls.readable])
            if refused and readable and os.path.isfile(real) and not os.stat(real).st_mode & 0o4:
                return f"{path} is private: commands read only system files that anyone may read"
            if refused or (not readable and _exists_outside(real, level)):
                wall = "written (setting: writable)"
                if not readable and "ead-only" not in line:
                    wall = "reached (settings: readable, writable)"
                return (
                    f"{path} is outside the workspace and can't be {wall}; $TMPDIR is free to use"
                )
    if not walls.network and _NETWORK.search(output[-20_000:]):
        loopback = " beyond their own loopback" if level == "full" else ""
        return f"commands have no network{loopback} (setting: network)"
    if _REFUSED.search(output) and re.search(r"\bgit\b", command) and "ead-only" in output:
        return ".git is read-only (setting: git_write)"
    return None


def _first_around(path: str, folders: list[str]) -> str | None:
    return next((folder for folder in folders if within(path, folder)), None)


def _exists_outside(path: str, level: str) -> bool:
    """Whether the path lies in a part of the machine that isn't shown, existing or not."""
    top = "/".join(path.split("/")[:2])
    return (
        level == "full"
        and top not in ("/proc", "/dev")
        and (
            os.path.lexists(top)
            if top != "/tmp"
            else os.path.lexists("/".join(path.split("/")[:3]))
        )
    )
