"""Which paths in a workspace are hidden, and which are protected."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Protocol

from .._core.errors import ConfigError, ToolError
from .globs import Patterns, is_anchored, path_patterns
from .secrets.kinds import is_key

DEFAULT_PROTECTED = (".git",)
# What an editor, a shell or another agent runs without being asked, outside any sandbox.
AUTO_RUN = (
    *(f"**/.vscode/{name}.json" for name in ("tasks", "settings", "launch", "mcp")),
    *("*.code-workspace", ".devcontainer.json", "**/.devcontainer/**/devcontainer.json"),
    *("**/.idea/workspace.xml", "**/.idea/*Tasks.xml", "**/.zed/*.json", ".dir-locals.el"),
    *(".exrc", ".nvim.lua", ".nvimrc", ".envrc", ".mise.toml", "mise.toml", ".mcp.json"),
    *("**/.claude/settings*.json", "**/.claude/hooks/**", "**/.cursor/*.json", "opencode.json"),
    *("**/.codex/config.toml", "**/.gemini/settings.json", "**/.husky/*", "**/.githooks/*"),
    # These match a link in place of the folder.
    *(".vscode", ".devcontainer", ".idea", ".zed", ".claude", ".cursor", ".codex", ".gemini"),
)
_AUTO_RUN = Patterns(
    [*AUTO_RUN, "!*/", "!**/node_modules/**", "!**/site-packages/**"], ignore_case=True
)


class Exemptions(Protocol):
    """Knows which files with a secret's name hold no secret of the user's."""

    def exempts(self, path: str, folder: int | None = None) -> bool: ...

    def written(self, path: str, content: bytes) -> None: ...


class Contents(Protocol):
    """Knows the files that are hidden for what they hold, whatever their names."""

    def candidates(self, paths: Iterable[str]) -> list[str]:
        """Those whose content matters."""
        ...

    def is_key(self, path: str, folder: int | None = None) -> bool: ...

    def is_copy(self, path: str, folder: int | None = None) -> bool:
        """Whether it is a true copy of a hidden file."""
        ...

    def is_copy_of(self, path: str, content: bytes) -> bool:
        """Whether it would be, with this content."""
        ...

    def is_agents_copy(self, path: str) -> bool:
        """Whether it is the very file that was made for the agent, who may thus remove it."""
        ...

    def note_copy(self, path: str) -> None:
        """The file was just made for the agent, and may be a true copy."""
        ...


class GitPlaces(Protocol):
    """Knows where in the workspace, outside `.git`, the user's git finds hooks and config."""

    def protected_around(self, path: str) -> list[str]: ...

    def tracked_hooks(self) -> list[str]: ...

    def is_in_bare_repository(self, path: str) -> bool: ...


class PathRules:
    """Judges paths relative to the workspace. A folder's path ends in `/`.

    `hide` always holds. `defaults` and keys under any name come before it, and give way to
    `exemptions`. `own` are the host's files, of which nothing is read or shown.
    Case and Unicode form are ignored everywhere, since some file systems ignore them.
    """

    def __init__(
        self,
        hide: Sequence[str],
        protect: Sequence[str],
        *,
        defaults: Sequence[str] = (),
        exemptions: Exemptions | None = None,
        git: GitPlaces | None = None,
        contents: Contents | None = None,
        own: Sequence[str] = (),
        about_hidden: Callable[[str], str] = lambda path: "",
    ) -> None:
        """`about_hidden` gives sentences on what the model may know of a hidden file."""
        hide = (*hide, *own)
        self.contents = contents
        self.about_hidden = about_hidden
        self.own = path_patterns(tuple(own))
        self.by_user = path_patterns(hide, backups=True)
        self.hide_patterns = (*defaults, *hide)
        self.firm_patterns = tuple(hide) if exemptions else self.hide_patterns
        self.exemptions = exemptions
        self._git = git
        self.hidden = path_patterns(self.hide_patterns, backups=True)  # by name alone
        self.protected = path_patterns(tuple(protect))
        self.protect_patterns = tuple(each for each in protect if each not in DEFAULT_PROTECTED)
        self.protected_from_commands = path_patterns(self.protect_patterns)
        self._firm = self.by_user if exemptions else self.hidden
        # What is guarded for where it lies would lose its guard if a folder above it moved.
        # An exception for a place is one into which anything could be moved.
        anchored = filter(is_anchored, (*self.hide_patterns, *protect))
        placed = ["*" if pattern.startswith("!") else pattern for pattern in anchored]
        self.by_place = path_patterns(tuple(placed))
        self._covers = lru_cache(maxsize=4096)(covers)  # each call judges its paths several times
        if invalid := self.hidden.invalid + self.protected.invalid:
            raise ConfigError(f"not a valid pattern to hide or protect: {invalid[0]!r}")

    def hides(self, path: str, folder: int | None = None) -> bool:
        """Whether this entry is hidden, given that no folder above it is.

        A caller who holds the entry's folder open passes it, so that the answer is about the
        file in that folder even while folders are being renamed.
        """
        if self.hidden.match(path):
            if self.exemptions is None or self._firm.match(path):
                return True
            if self.contents and self.contents.is_copy(path, folder):
                return True
            return not self.exemptions.exempts(path, folder)
        return self.hides_by_content(path, folder)

    def hides_by_content(self, path: str, folder: int | None = None) -> bool:
        if not (self.contents and self.contents.candidates([path])):
            return False
        if self.contents.is_copy(path, folder):
            return True
        if not self.contents.is_key(path, folder) or self.by_user.match(path) is False:
            return False
        return not (self.exemptions and self.exemptions.exempts(path, folder))

    def is_named_as_hidden(self, path: str) -> bool:
        """Whether a pattern matches the path or a folder above it, whatever is there."""
        return self._covers(self.hidden, path)

    def hides_as_firmly(self, old: str, new: str) -> bool:
        """Whether what is hidden at one path would be at the other."""
        if self.contents and not covers(self.hidden, old) and self.contents.candidates([new]):
            return self.by_user.match(new) is not False
        return covers(self._firm if covers(self._firm, old) else self.hidden, new)

    def conceals(self, path: str, folder: int | None = None) -> bool:
        """Whether the path, or a folder above it, is hidden."""
        if not self._covers(self.hidden, path):
            return self.hides_by_content(path, folder)
        return any(map(self.hides, _folders_above(path))) or self.hides(path, folder)

    def written(self, path: str, content: bytes) -> None:
        """Take note that the agent gave a file this content, which is thus no secret."""
        if self.contents and self.contents.is_copy_of(path, content):  # which an undo brings back
            return
        if self.exemptions and (self._covers(self.hidden, path) or is_key(content)):
            self.exemptions.written(path, content)

    def is_agents_copy(self, path: str) -> bool:
        return bool(self.contents and self.contents.is_agents_copy(path))

    def runs_by_itself(self, path: str) -> bool:
        """Whether the user must hear of a write to this file, since their programs will run it."""
        if self._git and self._git.is_in_bare_repository(path):
            return True
        return is_auto_run(path) or bool(self._git and _is_within(path, self._git.tracked_hooks()))

    def enforce(self, path: str, shown: str, *, write: bool, folder: int | None = None) -> None:
        """Refuse `path` if it, or a folder above it, is out of bounds."""
        if self.conceals(path, folder):
            raise ToolError(
                f"{shown} is hidden (setting: hide), so it can't be read or changed. "
                f"{self.about_hidden(path)}Work without it, or ask the user for what you need "
                "from it"
            )
        if write and self._covers(self.protected, path):
            raise ToolError(
                f"{shown} is protected (setting: protect): you can read it but not change it. "
                "Write elsewhere, or ask the user to make the change"
            )
        if write and self._git and _is_within(path, self._git.protected_around(path)):
            raise ToolError(
                f"{shown} is protected, since the user's git takes hooks or settings from it. "
                "Ask the user to make the change"
            )


def is_auto_run(path: str) -> bool:
    return bool(_AUTO_RUN.match(path))


def covers(patterns: Patterns, path: str) -> bool:
    """Whether the patterns match the path or a folder above it."""
    if not patterns.may_match_start(path):  # one pass, where the rest takes one for each folder
        return False
    return any(map(patterns.match, _folders_above(path))) or bool(path and patterns.match(path))


def _is_within(path: str, places: Iterable[str]) -> bool:
    return f"{path}/".casefold().startswith(tuple(f"{place}/".casefold() for place in places))


def _folders_above(path: str) -> list[str]:
    folders = []
    end = path.find("/")
    while 0 <= end < len(path) - 1:
        folders.append(path[: end + 1])
        end = path.find("/", end + 1)
    return folders
