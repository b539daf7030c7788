"""What came of a call, in deepagents' terms."""

import os
from dataclasses import dataclass
from typing import Any

from deepagents.backends import protocol as p

from .._fs.errors import Ambiguous, FileError, IsFolder, NoPermission, NotFound, Outside, Wording

_WORDING = Wording(
    listing="ls",
    finding="glob with pattern='**/{name}'",
    converting="write_file, with no other encoding declared in it",
    reading_on="read on with offset={skipped}, or delete it",
    confirming="Leave such characters out, or ask the user to convert the file",
)
_CODES = {
    NotFound: p.FILE_NOT_FOUND,
    IsFolder: p.IS_DIRECTORY,
    Outside: p.INVALID_PATH,
    NoPermission: p.PERMISSION_DENIED,
}
# deepagents' contract has an error of these kinds say so in its own words.
_PREFIXES: dict[type, str] = {NotFound: "not found: ", Ambiguous: "multiple matches: "}


@dataclass
class Reply:
    path: str = "."  # from the workspace
    root: str = ""
    text: str = ""
    data: Any = None  # the artifact of a function in `plain`
    error: str | None = None
    cause: BaseException | None = None

    def real(self, path: str | None = None) -> str:
        """Results give real paths, since those work in commands too."""
        return os.path.normpath(os.path.join(self.root, path or self.path))

    def entries(self) -> list[p.FileInfo]:
        return [{"path": self.real(path), "is_dir": path.endswith("/")} for path in self.data.paths]

    def code(self) -> str | None:
        """deepagents' name for the failure, if it has one."""
        codes = (code for kind, code in _CODES.items() if isinstance(self.cause, kind))
        return next(codes, self.error)


def reworded(error: FileError) -> FileError:
    """The error, with advice that names the tools which deepagents' model has."""
    return type(error)(_PREFIXES.get(type(error), "") + error.worded(_WORDING))
