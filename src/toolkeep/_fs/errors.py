"""The kinds of failure that file operations have.

Advice names tools, and a stand-in's model has other tools than ours. So an error with such advice
keeps a function that words it for a given set of tools.
"""

import errno
from collections.abc import Callable
from dataclasses import dataclass

from .._core.errors import ToolError


@dataclass(frozen=True)
class Wording:
    """How advice names the tool for each job."""

    listing: str = "list_files"
    finding: str = "list_files with glob='**/{name}'"
    converting: str = "write_file and encoding='utf-8'"
    editing: str = "edit_file"
    reading_on: str = "read on with offset={line}, column={column}"
    confirming: str = "First read it with `encoding` set to the one in which it looks right"
    old: str = "old_string"
    or_everywhere: str = ", or set replace_all=true"
    next_page: str = "offset={line}"
    rest_of_line: str = "go on with offset={line}, limit=1, column={column}"


WORDINGS = {  # by style
    "plain": Wording(),
    "claude": Wording(
        converting="a command such as iconv",
        editing="str_replace",
        reading_on="view it from line {line} on",
        confirming="Leave such characters out, or ask the user to convert the file",
        old="old_str",
        or_everywhere="",
        next_page="view_range=[{line}, -1]",
        rest_of_line="read the rest with a command",
    ),
    "openai": Wording(converting="a command such as iconv", editing="'*** Update File'"),
}


class FileError(ToolError):
    def __init__(self, message: str | Callable[[Wording], str]) -> None:
        self.worded = message if callable(message) else lambda _: message
        super().__init__(self.worded(Wording()))


class NotFound(FileError):
    """Nothing lies at the path."""


class IsFolder(FileError):
    """A folder lies where a file was meant."""


class Outside(FileError):
    """The path leads out of the workspace."""


class NoPermission(FileError):
    """The rules or the file system forbid it."""


class Unencodable(FileError):
    """The text can't be written in the file's encoding."""


class Ambiguous(FileError):
    """The text to replace occurs more than once."""


_CAUSES: dict[int, tuple[type[FileError], str]] = {
    errno.ENOENT: (NotFound, "it was removed just now; check the path"),
    errno.ENOTDIR: (NotFound, "a part of the path is a file, not a folder; check the path"),
    errno.ELOOP: (FileError, "it turned into a link while it was being opened; try again"),
    errno.ENOSPC: (FileError, "no space left on the disk. Nothing was changed; free some space"),
    errno.EDQUOT: (FileError, "the disk quota is used up. Nothing was changed; free some space"),
    errno.EACCES: (NoPermission, "permission denied; use another path, or ask the user"),
    errno.EROFS: (NoPermission, "its file system is mounted read-only; tell the user"),
    errno.EXDEV: (FileError, "the move would cross file systems; use mv in a command"),
}


def explained(shown: str, error: OSError) -> FileError:
    kind, cause = _CAUSES.get(error.errno or 0, (FileError, error.strerror or str(error)))
    return kind(f"{shown}: {cause}")
