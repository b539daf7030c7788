"""Tools with the names, arguments and success texts of langchain-community's."""

import fnmatch
import json
import os
from contextlib import closing, suppress
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any

from pydantic import BeforeValidator

from .._core.errors import ToolError
from .._core.tier import Tier
from .._core.tool import Tool, stands_for, tool
from .._files.encoding import Unencodable
from .._files.walk import HIDDEN, TOO_DEEP, Walk
from .._runtime.handles.command import ShellCommand
from .._runtime.handles.paths import EntryPath, ReadPath, WritePath
from .._sandbox.shell import with_notes
from .finding import Rows, shown
from .reading import encoding_notes, room_in

_HERE = ReadPath(".")


def _into_folder(source: ReadPath, destination: WritePath) -> str:
    """Like cp and mv, the originals put a file inside a destination that is a folder."""
    if destination._call.files.is_folder(str(destination)):
        return os.path.join(str(destination), os.path.basename(str(source).rstrip("/")))
    return str(destination)


@tool(timeout=60)
def copy_file(
    source_path: Annotated[ReadPath, "The file to copy."],
    destination_path: Annotated[WritePath, "Where the copy goes."],
) -> str:
    """Copy a file."""
    source_path._call.files.copy(str(source_path), _into_folder(source_path, destination_path))
    return f"File copied successfully from {source_path} to {destination_path}."


@tool(timeout=10)
def file_delete(file_path: Annotated[EntryPath, "The file to delete."]) -> str:
    """Delete a file."""
    file_path._call.files.delete(str(file_path))
    return f"File deleted successfully: {file_path}."


@tool(tier=Tier.READ_ONLY, timeout=30)
def file_search(
    *,
    dir_path: Annotated[ReadPath, "The folder to look in."] = _HERE,
    pattern: Annotated[str, "A pattern for the file's name, such as *.py."],
) -> str:
    """Find files by name, in a folder and all folders inside it."""
    nothing = f"No files found for pattern {pattern} in directory {dir_path}"
    return _names(dir_path, pattern, nothing)


@tool(timeout=10)
def move_file(
    source_path: Annotated[EntryPath, "The file to move."],
    destination_path: Annotated[EntryPath, "Its new path, which must not be taken."],
) -> str:
    """Move or rename a file."""
    source_path._call.files.move(str(source_path), _into_folder(source_path, destination_path))
    return f"File moved successfully from {source_path} to {destination_path}."


@tool(tier=Tier.READ_ONLY, timeout=10)
def read_file(file_path: Annotated[ReadPath, "The file to read."]) -> str:
    """Read a text file."""
    scope, data = file_path._call, b""
    room = room_in(scope.max_bytes)
    with scope.files.text(str(file_path)) as text:
        for block in text.blocks():
            data += block
            if len(data) > room:
                break
    is_cut = len(data) > room
    data = data[: data.rfind(b"\n", 0, room) + 1 or room] if is_cut else data
    content = data.decode(errors="replace")
    text.note_damage(content, data)
    notes = encoding_notes(text)
    if is_cut:
        notes.append(
            f"output truncated: the file has {text.size} bytes. Read the rest with a command, "
            "and don't write this part back as the whole"
        )
    return with_notes(content.replace("\r\n", "\n"), notes)


@tool(timeout=10)
def write_file(
    file_path: Annotated[WritePath, "The file to write."],
    text: Annotated[str, "The text to write."],
    append: Annotated[bool, "Add to the end instead of replacing."] = False,
) -> str:
    """Write a text file."""
    try:
        file_path.write_text(text, append=append)
    except Unencodable:
        if append:
            raise
        file_path.write_text(text, "utf-8")  # this tool has no argument with which to ask for it
    return f"File written successfully to {file_path}."


@tool(tier=Tier.READ_ONLY, timeout=10)
def list_directory(dir_path: Annotated[ReadPath, "The folder to list."] = _HERE) -> str:
    """List the files and folders in a folder."""
    return _names(dir_path, None, f"No files found in directory {dir_path}")


def _names(folder: ReadPath, pattern: str | None, nothing: str) -> str:
    """A folder's entries, or with a pattern the matching files at any depth, relative to it."""
    scope = folder._call
    rows = Rows(scope.max_bytes, scope.max_bytes)
    walk = Walk(scope.files.tree, scope.checkpoint, include_ignored=True)
    with scope.files.tree.locate(str(folder), exists=True) as place:
        if not place.is_folder:
            raise ToolError(f"{folder} is a file, not a folder; read it with read_file")
        start = len(place.path) + bool(place.path)
        with closing(walk.entries(place, 1 if pattern is None else None)) as entries:
            for _, entry, path in entries:
                wanted = pattern is None or (
                    fnmatch.fnmatchcase(entry.name, pattern)
                    and not path.endswith("/")
                    and not (entry.is_symlink() and scope.files.is_folder(f"./{path}"))
                )
                if wanted and not rows.add(shown(path[start:].rstrip("/"))):
                    break
    del walk.left_out[TOO_DEEP], walk.left_out[HIDDEN]  # callers split this text into paths
    return rows.text(nothing, walk.left_out)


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
    def run(commands: Annotated[ShellCommand, joined, "A command, or a list of them."]) -> str:
        result = commands._run(None, merge=True)
        return with_notes(result.stdout, result.notes)

    return stands_for(run, "shell_exec")


def _in_its_own_terms(made: Tool) -> Tool:
    """The tool, with advice that names the tools which its model has."""

    @wraps(made.function)
    def function(**arguments: Any) -> Any:
        try:
            return made.function(**arguments)
        except ToolError as error:
            message = error.message.replace(
                "list_files with glob='**/", "file_search with pattern='"
            )
            message = message.replace("list_files", "list_directory")
            raise ToolError(
                message.replace(" and encoding='utf-8'", ""), error.retryable
            ) from error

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
