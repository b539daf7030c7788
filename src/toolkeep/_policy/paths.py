"""Which paths in a workspace are hidden, and which are protected."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from .._core.errors import ConfigError, ToolError
from .globs import Patterns, is_anchored

DEFAULT_HIDDEN = (
    *(".env", ".env.*", ".envrc", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk", "*.key", "*.p12", "*.pfx", "*.pem"),
    # Bundles of public certificates, without which a venv in the workspace can't speak TLS.
    *("!cacert.pem", "!cert.pem", "!roots.pem", "!ca-bundle.pem"),
    *(".ssh", ".gnupg", ".aws", ".netrc", ".pgpass", ".pypirc", ".git-credentials"),
)
DEFAULT_PROTECTED = (".git",)


class Exemptions(Protocol):
    """Knows which files with a secret's name hold no secret of the user's."""

    def exempts(self, path: str, folder: int | None = None) -> bool: ...

    def written(self, path: str, content: bytes) -> None: ...


class PathRules:
    """Judges paths relative to the workspace. A folder's path ends in `/`.

    `hide` always holds. `defaults` come before it, and give way to `exemptions`.
    Case and Unicode form are ignored everywhere, since some file systems ignore them.
    """

    def __init__(
        self,
        hide: Sequence[str],
        protect: Sequence[str],
        *,
        defaults: Sequence[str] = (),
        exemptions: Exemptions | None = None,
    ) -> None:
        self.hide_patterns = (*defaults, *hide)
        self.firm_patterns = tuple(hide) if exemptions else self.hide_patterns
        self.exemptions = exemptions
        self.hidden = Patterns(self.hide_patterns, ignore_case=True)  # by name alone
        self.protected = Patterns(protect, ignore_case=True)
        self._firm = Patterns(hide, ignore_case=True) if exemptions else self.hidden
        # What is guarded for where it lies would lose its guard if a folder above it moved.
        # An exception for a place is one into which anything could be moved.
        anchored = filter(is_anchored, (*self.hide_patterns, *protect))
        placed = ["*" if pattern.startswith("!") else pattern for pattern in anchored]
        self.by_place = Patterns(placed, ignore_case=True)
        self._covers = lru_cache(maxsize=4096)(covers)  # each call judges its paths several times
        if invalid := self.hidden.invalid + self.protected.invalid:
            raise ConfigError(f"not a valid pattern to hide or protect: {invalid[0]!r}")

    def hides(self, path: str, folder: int | None = None) -> bool:
        """Whether this entry is hidden, given that no folder above it is.

        A caller who holds the entry's folder open passes it, so that the answer is about the
        file in that folder even while folders are being renamed.
        """
        if not self.hidden.match(path):
            return False
        if self.exemptions is None or self._firm.match(path):
            return True
        return not self.exemptions.exempts(path, folder)

    def conceals(self, path: str, folder: int | None = None) -> bool:
        """Whether the path, or a folder above it, is hidden."""
        if not self._covers(self.hidden, path):
            return False
        return any(map(self.hides, _folders_above(path))) or self.hides(path, folder)

    def written(self, path: str, content: bytes) -> None:
        """Take note that the agent gave a file this content, which is thus no secret."""
        if self.exemptions and self._covers(self.hidden, path):
            self.exemptions.written(path, content)

    def enforce(self, path: str, shown: str, *, write: bool, folder: int | None = None) -> None:
        """Refuse `path` if it, or a folder above it, is out of bounds."""
        if self.conceals(path, folder):
            raise ToolError(
                f"{shown} is hidden (setting: hide), so it can't be read or changed. "
                "Work without it, or ask the user for what you need from it"
            )
        if write and self._covers(self.protected, path):
            raise ToolError(
                f"{shown} is protected (setting: protect): you can read it but not change it. "
                "Write elsewhere, or ask the user to make the change"
            )


def covers(patterns: Patterns, path: str) -> bool:
    """Whether the patterns match the path or a folder above it."""
    return any(map(patterns.match, _folders_above(path))) or bool(path and patterns.match(path))


def _folders_above(path: str) -> list[str]:
    folders = []
    end = path.find("/")
    while 0 <= end < len(path) - 1:
        folders.append(path[: end + 1])
        end = path.find("/", end + 1)
    return folders
