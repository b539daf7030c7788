"""`write_file`, `edit_file`, `move_file`, `delete_file` and `undo`."""

from typing import Annotated

from pydantic import Field

from .._core.call import Result
from .._core.errors import ToolError
from .._core.notes import with_notes
from .._core.tool import tool
from .._files.editing import Edit, Spliced
from .._files.encoding import Encoding
from .._files.files import Written
from .._files.line_numbers import has_line_numbers
from .._runtime.handles.paths import EntryPath, WritePath
from .._runtime.scope import Scope


@tool(timeout=10)
def write_file(
    scope: Scope, path: WritePath, content: str, append: bool = False, encoding: str | None = None
) -> str:
    """Create a file with its folders, or replace all of it.

    Args:
        path: Relative to the workspace.
        append: Add to its end instead.
        encoding: Only to change the file's own.
    """
    written = scope.files.write_text(
        str(path), content, append=append, encoding=encoding, by_model=True
    )
    text = f"{'appended' if append else 'wrote'} {written.size} bytes to {path}"
    return with_notes(text, notes_on_write(written))


@tool(timeout=10)
def edit_file(
    scope: Scope,
    path: WritePath,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
    encoding: str | None = None,
) -> str:
    """Change a part of a file by replacing exact text.

    Args:
        path: Relative to the workspace.
        old_string: Without line numbers. It must occur once, unless replace_all is set.
        encoding: Only to correct a wrong guess.
    """
    done = edit(scope, path, old_string, new_string, replace_all, encoding)
    notes = guess_note(done.encoding)
    if has_line_numbers(new_string) and not has_line_numbers(old_string):
        notes.append("new_string has line numbers like read_file's, and they are now in the file")
    return with_notes(replaced(done, path), notes)


@tool(timeout=10)
def move_file(scope: Scope, source: EntryPath, destination: EntryPath) -> str:
    """Move or rename a file or folder. It never overwrites.

    Args:
        destination: The full new path.
    """
    scope.files.move(str(source), str(destination))
    return f"moved {source} to {destination}"


@tool(timeout=10)
def delete_file(scope: Scope, path: EntryPath) -> str:
    """Delete a file or an empty folder."""
    scope.files.delete(str(path))
    return f"deleted {path}"


def edit(
    scope: Scope,
    path: WritePath,
    old: str,
    new: str,
    replace_all: bool,
    encoding: str | None = None,
) -> Spliced:
    if not old:
        raise ToolError("old_string is empty; to create a file or add to it, use write_file")
    if old == new:
        raise ToolError("old_string and new_string are the same; send the changed text")
    max_bytes = scope.workspace.settings.tools.files.max_edit_bytes
    return scope.files.edit(
        Edit(str(path), old, new, replace_all, max_bytes, scope.deadline), encoding
    )


def replaced(done: Spliced, path: WritePath) -> str:
    if done.count == 1:
        return f"replaced 1 occurrence in {path}, at line {done.line}"
    return f"replaced {done.count} occurrences in {path}, the first at line {done.line}"


def notes_on_write(written: Written) -> list[str]:
    notes = guess_note(written.encoding)
    if written.perhaps_meant:
        notes.append(f"this is a new file in a new folder; {written.perhaps_meant} was not changed")
    return notes


def guess_note(encoding: Encoding | None) -> list[str]:
    return [encoding.note] if encoding and encoding.guessed and encoding.note else []


@tool(timeout=120)
def undo(
    scope: Scope,
    steps: Annotated[int, Field(ge=1, description="How many calls.")] = 1,
    path: Annotated[str | None, Field(description="Only this file or folder.")] = None,
    preview: Annotated[bool, Field(description="Only say what would change.")] = False,
) -> Result:
    """Take back your last calls that changed files or git's branches, commands too."""
    workspace = scope.workspace
    assert workspace.undo
    if path:
        with workspace.tree.locate(path, follow=False) as place:
            path = place.path
    with scope.files.own_changes():
        return workspace.undo.take_back(scope, steps, path or None, preview)
