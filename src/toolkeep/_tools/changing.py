"""`write_file`, `edit_file`, `move_file` and `delete_file`."""

import re

from .._core.errors import ToolError
from .._core.tool import tool
from .._files.encoding import Encoding
from .._runtime.handles.paths import EntryPath, WritePath
from .._sandbox.shell import with_notes

_NUMBERED = re.compile(r"(?= +\d)[ \d]{6}\t")


@tool(timeout=10)
def write_file(
    path: WritePath, content: str, append: bool = False, encoding: str | None = None
) -> str:
    """Create a file, replace all of it, or add to its end. To change a part, use edit_file.

    Missing folders are made. An existing file keeps its encoding and line endings.

    Args:
        path: The file, relative to the workspace.
        content: The text to write.
        append: Add to the end instead of replacing.
        encoding: Only to choose another encoding than the file's own, or than UTF-8.
    """
    written = path._call.files.write_text(str(path), content, append=append, encoding=encoding)
    text = f"{'appended' if append else 'wrote'} {written.size} bytes to {path}"
    return with_notes(text, _guess(written.encoding))


def _guess(encoding: Encoding) -> list[str]:
    return [encoding.note] if encoding.guessed and encoding.note else []


@tool(timeout=10)
def edit_file(
    path: WritePath,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
    encoding: str | None = None,
) -> str:
    """Replace exact text in a file, and leave all else as it is.

    Args:
        path: The file, relative to the workspace.
        old_string: The text to replace, with its indentation and without line numbers. It must
            occur once, unless replace_all is set.
        new_string: The text to put in its place.
        replace_all: Replace every occurrence.
        encoding: Only to correct a wrong guess.
    """
    if not old_string:
        raise ToolError("old_string is empty; to create a file or add to it, use write_file")
    if old_string == new_string:
        raise ToolError("old_string and new_string are the same; send the changed text")
    scope = path._call
    most = scope.workspace.settings.tools.files.max_edit_bytes
    done = scope.files.edit(
        str(path), old_string, new_string, every=replace_all, max_bytes=most, encoding=encoding
    )
    if done.count == 1:
        text = f"replaced 1 occurrence in {path}, at line {done.line}"
    else:
        text = f"replaced {done.count} occurrences in {path}, the first at line {done.line}"
    numbered = _NUMBERED.match(new_string) and not _NUMBERED.search(old_string)
    note = "new_string has line numbers like read_file's, and they are now in the file"
    return with_notes(text, [note] * bool(numbered) + _guess(done.encoding))


@tool(timeout=10)
def move_file(source: EntryPath, destination: EntryPath) -> str:
    """Move or rename a file, a link or a folder. Nothing is ever overwritten.

    Args:
        source: What to move, relative to the workspace.
        destination: Its full new path. Missing folders are made.
    """
    source._call.files.move(str(source), str(destination))
    return f"moved {source} to {destination}"


@tool(timeout=10)
def delete_file(path: EntryPath) -> str:
    """Delete a file, an empty folder, or a link (never what the link points to).

    Args:
        path: What to delete, relative to the workspace.
    """
    path._call.files.delete(str(path))
    return f"deleted {path}"
