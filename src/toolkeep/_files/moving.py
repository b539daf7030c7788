"""Moves and deletes, so that nothing is overwritten and nothing hidden comes into view."""

import os
from collections.abc import Callable

from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._fs import atomic
from .._fs.errors import NoPermission
from .._fs.renames import RenameLock
from .._fs.resolve import ResolvedPath, scanned
from .._fs.spelling import check_new
from .._fs.tree import Tree
from .walk import Walk


def move(
    tree: Tree,
    old: ResolvedPath,
    new: ResolvedPath,
    deadline: Deadline,
    announce: Callable[[str, str], None],
) -> None:
    if new.path == old.path:
        raise ToolError(f"{old.shown} and {new.shown} are the same; there is nothing to move")
    _require_free(new)
    check_new(new, tree.has)
    if new.shown.endswith("/") and not old.is_folder:
        raise ToolError(f"{new.shown} names a folder; give the file's full new path")
    with RenameLock.of(tree.root).held(deadline, alone=True):  # so no job changes what is checked
        if old.is_folder:
            _check_contents(tree, old, new, deadline)
        deadline.check()
        with atomic.locked(new, deadline, old):
            _require_free(new)
            announce(old.path, new.path)
            atomic.rename(old, new)


def delete(place: ResolvedPath, deadline: Deadline, announce: Callable[[str], None]) -> None:
    if not place.path:
        raise ToolError(f"{place.shown} is the top folder, and can't be deleted; name a file in it")
    deadline.check()
    with atomic.locked(place, deadline):
        announce(place.path)
        if not place.is_folder:
            os.unlink(place.name, dir_fd=place.folder)
            return
        with scanned(place.folder, place.name) as entries:
            if any(entries):
                raise ToolError(
                    f"{place.shown} is a folder that isn't empty; delete its files first"
                )
        os.rmdir(place.name, dir_fd=place.folder)


def _require_free(place: ResolvedPath) -> None:
    if place.status is not None:
        advice = "give the full new path" if place.is_folder else "delete it first"
        raise ToolError(f"{place.shown} already exists; {advice}, or choose another name")


def _check_contents(tree: Tree, old: ResolvedPath, new: ResolvedPath, deadline: Deadline) -> None:
    """A folder may move only if all in it may be written, where it is and where it lands."""
    if not old.path or f"{new.path}/".startswith(f"{old.path}/"):
        raise ToolError(f"{old.shown} can't be moved into itself; choose another destination")
    rules = tree.rules
    rules.enforce(f"{new.path}/", new.shown, write=True)
    walk = Walk(tree, deadline, everything=True)
    for folder, _, path in walk.entries(old):
        moved = new.path + path[len(old.path) :]
        if rules.runs_by_itself(moved) and not rules.runs_by_itself(path):
            raise NoPermission(
                f"moving {old.shown} would make {moved}, which the user's editor, git or another "
                "agent runs by itself. Move that file alone, and the user is asked"
            )
        for there in (path, moved):
            if rules.hides(there, folder) or rules.protected.match(there):
                raise NoPermission(
                    f"moving {old.shown} would move or make a hidden or protected path "
                    "(settings: hide, protect). Move the other files in it one by one"
                )
    if walk.left_out:
        raise ToolError(f"{old.shown} holds a folder that can't be read; ask the user")
