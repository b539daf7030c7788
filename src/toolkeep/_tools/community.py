"""Tools with the names, arguments and success texts of langchain-community's."""

import fnmatch
import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any

from pydantic import BeforeValidator

from .._core.call import Tier
from .._core.notes import with_notes
from .._core.tool import Tool, stands_for, tool
from .._files.search import Listing
from .._files.text import Text
from .._files.walk import LeftOut
from .._fs.errors import FileError, Wording
from .._runtime.handles.command import ShellCommand, run_command
from .._runtime.handles.paths import EntryPath, ReadPath, WritePath
from .._runtime.scope import Scope
from .changing import notes_on_write
from .reading import document_text, notes_on
from .rows import Rows, reasons, room_in

_HERE = ReadPath(".")
_WORDING = Wording(
    listing="list_directory",
    finding="file_search with pattern='{name}'",
    converting="write_file, with no other encoding declared in it",
    editing="a command such as sed, or append to the file",
    reading_on="delete it",
    confirming="Leave such characters out, or ask the user to convert the file",
)


def _into_folder(scope: Scope, source: ReadPath, destination: WritePath) -> str:
    """Like cp and mv, the originals put a file inside a destination that is a folder."""
    if scope.files.is_folder(str(destination)):
        return os.path.join(str(destination), os.path.basename(str(source).rstrip("/")))
    return str(destination)


@tool(timeout=60)
def copy_file(
    scope: Scope,
    source_path: Annotated[ReadPath, "The file to copy."],
    destination_path: Annotated[WritePath, "Where the copy goes."],
) -> str:
    """Copy a file."""
    scope.files.copy(str(source_path), _into_folder(scope, source_path, destination_path))
    return f"File copied successfully from {source_path} to {destination_path}."


@tool(timeout=10)
def file_delete(scope: Scope, file_path: Annotated[EntryPath, "The file to delete."]) -> str:
    """Delete a file."""
    scope.files.delete(str(file_path))
    return f"File deleted successfully: {file_path}."


@tool(tier=Tier.READ_ONLY, timeout=30)
def file_search(
    scope: Scope,
    *,
    dir_path: Annotated[ReadPath, "The folder to look in."] = _HERE,
    pattern: Annotated[str, "A pattern for the file's name, such as *.py."],
) -> str:
    """Find files by name, in a folder and all folders inside it."""
    nothing = f"No files found for pattern {pattern} in directory {dir_path}"
    return _names(scope, dir_path, pattern, nothing)


@tool(timeout=10)
def move_file(
    scope: Scope,
    source_path: Annotated[EntryPath, "The file to move."],
    destination_path: Annotated[EntryPath, "Its new path, which must not be taken."],
) -> str:
    """Move or rename a file."""
    scope.files.move(str(source_path), _into_folder(scope, source_path, destination_path))
    return f"File moved successfully from {source_path} to {destination_path}."


@tool(tier=Tier.READ_ONLY, timeout=10)
def read_file(scope: Scope, file_path: Annotated[ReadPath, "The file to read."]) -> str:
    """Read a text file."""
    shown, room = str(file_path), room_in(scope.max_bytes)
    data = b""
    with scope.files.reading(shown) as reading:
        text = document_text(scope, reading.fd, shown)
        text = text or Text(reading.fd, shown, scope.deadline)
        for block in scope.secrets.stream(text.blocks()):
            data += block
            if len(data) > room:
                break
        reading.encoding = text.encoding
        if is_cut := len(data) > room:
            end_of_line = data.rfind(b"\n", 0, room) + 1
            data, reading.spans = data[: end_of_line or room], []
    content = data.decode(errors="replace")
    text.note_damage(content, data)
    notes = notes_on(text)
    if is_cut:
        notes.append(f"output truncated: the file has {text.size} bytes. Read on with a command")
    return with_notes(content.replace("\r\n", "\n"), notes)


@tool(timeout=10)
def write_file(
    scope: Scope,
    file_path: Annotated[WritePath, "The file to write."],
    text: Annotated[str, "The text to write."],
    append: Annotated[bool, "Add to the end instead of replacing."] = False,
) -> str:
    """Write a text file."""
    written = scope.files.write_text(
        str(file_path), text, append=append, encoding=None, by_model=True, may_convert=True
    )
    return with_notes(f"File written successfully to {file_path}.", notes_on_write(written))


@tool(tier=Tier.READ_ONLY, timeout=10)
def list_directory(
    scope: Scope, dir_path: Annotated[ReadPath, "The folder to list."] = _HERE
) -> str:
    """List the files and folders in a folder."""
    return _names(scope, dir_path, None, f"No files found in directory {dir_path}")


def _names(scope: Scope, folder: ReadPath, pattern: str | None, nothing: str) -> str:
    """A folder's entries, or with a pattern the matching files at any depth, relative to it."""
    listing = Listing(scope.files, str(folder), include_ignored=True)
    paths = listing.paths(1 if pattern is None else None)
    wanted = (path for path in paths if pattern is None or _is_named(path, pattern))
    rows = Rows(scope.max_bytes)
    rows.fill((path.removeprefix(listing.folder).rstrip("/") for path in wanted), paths)
    # Callers split this text into paths, so the usual gaps get no note.
    del listing.left_out[LeftOut.TOO_DEEP], listing.left_out[LeftOut.HIDDEN]
    return rows.text(nothing, reasons(listing.left_out))


def _is_named(path: str, pattern: str) -> bool:
    name = os.path.basename(path)  # empty for a folder
    return bool(name) and (name == pattern or fnmatch.fnmatchcase(name, pattern))


def _one_script(commands: Any) -> Any:
    if isinstance(commands, str) and commands.startswith('["'):
        with suppress(ValueError):
            commands = json.loads(commands)
    if isinstance(commands, list) and all(isinstance(command, str) for command in commands):
        return "\n".join(commands)
    return commands


def terminal(name: str, description: str, most_seconds: float) -> Tool:
    joined = BeforeValidator(_one_script, json_schema_input_type=str | list[str])

    @tool(name=name, description=description, tier=Tier.PRIVILEGED, timeout=most_seconds)
    def run(
        scope: Scope, commands: Annotated[ShellCommand, joined, "A command, or a list of them."]
    ) -> str:
        result = run_command(scope, commands, None, merge=True)
        return with_notes(result.stdout, result.notes)

    return stands_for(run, "shell_exec")


def _in_its_own_terms(made: Tool) -> Tool:
    """The tool, with advice that names the tools which its model has."""

    @wraps(made.function)
    def function(**arguments: Any) -> Any:
        try:
            return made.function(**arguments)
        except FileError as error:
            raise type(error)(error.worded(_WORDING)) from error

    return replace(made, function=function)


FILE_TOOLS = {
    each.name: stands_for(_in_its_own_terms(each), counterpart)
    for each, counterpart in [
        (copy_file, "write_file"),
        (file_delete, "delete_file"),
        (file_search, "list_files"),
        (move_file, "move_file"),
        (read_file, "read_file"),
        (write_file, "write_file"),
        (list_directory, "list_files"),
    ]
}
