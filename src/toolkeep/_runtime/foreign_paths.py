"""Gives another library's tool the paths that the policy judged.

Such a tool opens a path by itself, and would read a relative one from the process's folder.
"""

import os
from typing import Any

from .._core.parameters import ValidCall
from .._files.files import Files
from .._fs.spelling import check_new
from .handles.paths import ReadPath, WritePath


def with_full_paths(call: ValidCall, files: Files) -> dict[str, Any]:
    """The tool's arguments. A default path is among them, since it was judged too."""
    kwargs = dict(call.kwargs)
    for name, kind in call.effects.items():
        value = call.args.get(name)
        if value is None or not issubclass(kind, ReadPath):
            continue
        write = issubclass(kind, WritePath)
        if isinstance(value, list):
            kwargs[name] = [
                None if path is None else _full_path(path, files, write) for path in value
            ]
        else:
            kwargs[name] = _full_path(value, files, write)
    return kwargs


def _full_path(sent: str, files: Files, write: bool) -> str:
    tree, path = files.route(sent)
    with tree.locate(path, write=write) as place:
        if write:
            check_new(place, tree.has)
        target = os.path.normpath(f"{tree.root}/{place.path}")
    # A link keeps its name, or a tool that deletes it would delete the file that it points to.
    with tree.locate(path, write=write, follow=False) as place:
        entry = os.path.normpath(f"{tree.root}/{place.path}")
    # In a command's /tmp, a link can lead somewhere else for this process.
    full = entry if os.path.realpath(entry) == target else target
    return f"{full}/" if sent.endswith("/") else full
