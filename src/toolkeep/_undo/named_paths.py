"""Compares a single path with the index, for a call that names what it writes."""

import os
import stat

from .._fs.resolve import FOLDER
from .._fs.tree import Tree
from .entries import file_entry, folder_entry, unsaved_entry
from .records import NO_ENTRY, Entry
from .writer import Writer


def compare_path(tree: Tree, writer: Writer, path: str) -> tuple[str, Entry]:
    """Update the path and the folders above it, even within an ignored folder.

    Returns the path and its entry, or else the first path above it that is no folder.
    """
    names = path.split("/")
    fd, is_watched = os.open(tree.root, FOLDER), True
    try:
        for depth, name in enumerate(names, 1):
            here = "/".join(names[:depth])
            old = writer.tables.entry(here)
            new, ctime = _look(tree, writer, fd, here, old)
            writer.update(here, old, new, ctime, is_watched=is_watched)
            if depth == len(names) or not new.state.is_folder:
                break
            is_watched = is_watched and new.state.is_saved
            above, fd = fd, os.open(name, FOLDER, dir_fd=fd)
            os.close(above)
    finally:
        os.close(fd)
    return here, new


def _look(tree: Tree, writer: Writer, folder: int, path: str, old: Entry) -> tuple[Entry, int]:
    name = path.rpartition("/")[2]
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return NO_ENTRY, 0
    if stat.S_ISDIR(status.st_mode):
        if old.state.is_folder:  # whether it is left out is for a scan to say
            new = old._replace(state=old.state._replace(mode=status.st_mode))
        else:
            new = folder_entry(status)
    elif tree.rules.conceals(path, folder):
        new = unsaved_entry(status)
    else:
        new = file_entry(writer, folder, name, status, old, is_named=True)
    return new, status.st_ctime_ns
