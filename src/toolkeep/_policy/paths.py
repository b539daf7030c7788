"""Which paths in a workspace are hidden, and which are protected."""

from collections.abc import Sequence
from functools import lru_cache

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


class PathRules:
    """Judges paths relative to the workspace. A folder's path ends in `/`.

    Case and Unicode form are ignored everywhere, since some file systems ignore them.
    """

    def __init__(self, hide: Sequence[str], protect: Sequence[str]) -> None:
        self.hide_patterns = tuple(hide)
        self.hidden = Patterns(hide, ignore_case=True)
        self.protected = Patterns(protect, ignore_case=True)
        # What is guarded for where it lies would lose its guard if a folder above it moved.
        # An exception for a place is one into which anything could be moved.
        placed = ["*" if p.startswith("!") else p for p in (*hide, *protect) if is_anchored(p)]
        self.by_place = Patterns(placed, ignore_case=True)
        self._covers = lru_cache(maxsize=4096)(covers)  # each call judges its paths several times
        if invalid := self.hidden.invalid + self.protected.invalid:
            raise ConfigError(f"not a valid pattern to hide or protect: {invalid[0]!r}")

    def enforce(self, path: str, shown: str, *, write: bool) -> None:
        """Refuse `path` if it, or a folder above it, is out of bounds."""
        if self._covers(self.hidden, path):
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
    end = path.find("/")
    while end != -1:
        if patterns.match(path[: end + 1]):
            return True
        end = path.find("/", end + 1)
    return bool(path and patterns.match(path))
