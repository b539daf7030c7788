"""The repository that a workspace belongs to, and what the user's git makes of it."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .._core.xdg import config_home
from .._fs.ctimes import is_settled, version_at
from .._fs.folder import Folder
from .._fs.paths import parents, within
from .._policy.masking import Masker
from . import config
from .host import MAX_CONFIG_BYTES, GitError, run_git
from .index import index_entries
from .repository import LAYOUTS, Repository, enclosing

CONFIG_TIMEOUT = 5
_MAX_KNOWN = 1024

_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
# Other sections, such as `credential`, `http` and those of other programs, can hold a secret.
_PASSED_ON = re.compile(
    r"""(?!core\.(askpass|sshcommand|gitproxy|fsmonitor|excludesfile|attributesfile|pager|editor)\n
          | init\.templatedir\n | alias\.[^\n]*\n! | url\.(?!https?://|file://|/) | .*://[^/\s]*@)
    (advice|alias|am|apply|author|blame|branch|checkout|clean|clone|color|column|commit|committer
    |core|diff|feature|fetch|filter|format|fsck|gpg|grep|hook|i18n|index|init|lfs|log|mailmap|merge
    |notes|pack|pretty|protocol|pull|push|rebase|receive|rerere|revert|stash|status|submodule|tag
    |trailer|transfer|url|user|versionsort|worktree)\.""",
    re.VERBOSE | re.DOTALL,
)
_NAMES_A_FILE = re.compile(r"core\.hookspath|commit\.template|mailmap\.file|blame\.ignorerevsfile")
_NAMES_A_PROGRAM = re.compile(
    r"filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(textconv|command))"
    r"|merge\..+\.driver|hook\..+\.command"
)
_HOME = re.compile(r"(?<![^\s'\"])(~|\$HOME|\$\{HOME\})(?=/)")
_SCRIPT = re.compile(r".*\.(sh|py|[cm]?js|pl|rb)")
_MAX_INCLUDE_DEPTH = 10  # as in git


@dataclass
class UserSettings:
    repository: Repository | None = None
    subfolder: str = ""  # the workspace's place in the working tree
    is_tracked: bool = True  # False for a folder that merely lies below some repository
    # The global config without credentials, and the files that it includes, each by its number.
    config_files: list[list[config.Setting]] = field(default_factory=lambda: [[]])
    needs: list[str] = field(default_factory=list)  # hooks, filters and the like, to be readable
    hooks_path: str | None = None  # if it is relative to each working tree
    ignore: bytes = b""
    attributes: bytes = b""
    # Paths from the workspace, outside `.git`, from which the user's git takes hooks or config.
    protected: list[str] = field(default_factory=list)
    tracked_hooks: list[str] = field(default_factory=list)  # the file tools can ask to write these
    sources: dict[str, object] = field(default_factory=dict)  # the files read, by version


class UserGit:
    """Reads settings again only when a file that they come from changes."""

    def __init__(self, root: str, writable: Sequence[str]) -> None:
        self._root = root
        self._writable = (root, *map(os.path.realpath, writable))
        self._known: dict[Repository | None, tuple[object, UserSettings]] = {}

    def settings(self) -> UserSettings:
        return self._settings(enclosing(self._root))

    def tracked_hooks(self) -> list[str]:
        return self.settings().tracked_hooks

    def is_in_bare_repository(self, path: str) -> bool:
        """Also if it would be, once the path exists."""
        folder = self._root
        for name in path.split("/"):
            for parts in LAYOUTS:
                others = (part for part in parts if part.lower() != name.lower())
                if all(os.path.lexists(f"{folder}/{part}") for part in others):
                    return True
            folder += f"/{name}"
        return False

    def protected_around(self, path: str) -> list[str]:
        """For the workspace's repository, and the nested ones that hold this path."""
        folders = (folder for folder in parents(f"{self._root}/{path}") if folder > self._root)
        all_settings = self._all_settings(f"{folder}/.git" for folder in folders)
        return [path for settings in all_settings for path in settings.protected]

    def reads(self, entries: Iterable[str], *, only_tracked: bool) -> list[str]:
        """From where the workspace's repository, and the nested ones, take hooks or config."""
        paths = []
        for settings in self._all_settings(entries):
            paths += settings.tracked_hooks + ([] if only_tracked else settings.protected)
        return paths

    def _all_settings(self, entries: Iterable[str]) -> Iterator[UserSettings]:
        yield self.settings()
        for entry in entries:
            top, name = os.path.split(entry)
            if name == ".git" and top.startswith(f"{self._root}/") and os.path.lexists(entry):
                nested = enclosing(top)
                if nested and _names_other_files(nested):
                    yield self._settings(nested)

    def _settings(self, repository: Repository | None) -> UserSettings:
        environment = [os.environ.get(name) for name in _VARIABLES]
        read_in, known = self._known.get(repository, (None, UserSettings()))
        if read_in == environment and all(
            version_at(path) == version for path, version in known.sources.items()
        ):
            return known
        found = UserSettings(repository)
        with suppress(GitError, OSError):  # git itself will tell what is wrong with its config
            self._read(found)
        for path in found.sources:
            with suppress(OSError):
                if not is_settled(os.stat(path).st_ctime_ns):
                    found.sources[path] = "to be read again"
        if len(self._known) > _MAX_KNOWN:
            self._known.clear()
        self._known[repository] = environment, found
        return found

    def _read(self, found: UserSettings) -> None:
        home = os.path.expanduser("~")
        xdg = config_home()
        files = {"core.excludesfile": f"{xdg}/git/ignore"}
        files["core.attributesfile"] = f"{xdg}/git/attributes"
        usual = [os.environ.get("GIT_CONFIG_GLOBAL") or f"{home}/.gitconfig", f"{xdg}/git/config"]
        if "GIT_CONFIG_GLOBAL" in os.environ:
            usual.pop()
        for path in filter(None, (os.environ.get("GIT_CONFIG_SYSTEM"), *reversed(usual))):
            self._depend_on(path, found)
            found.config_files[0] += self._copy(path, found, 0)
        if found.repository:
            self._depend_on(f"{found.repository.common_dir}/config", found)
        hooks = None
        for scope, origin, entry in _listing(found.repository):
            key, value = config.setting(entry)
            self._depend_on(origin, found)
            if config.is_include(key):
                self._depend_on(_path(value, os.path.dirname(origin)), found)
            elif key == "core.hookspath":
                hooks = value
            elif scope in ("global", "system") and key in files and not self._is_writable(origin):
                files[key] = _path(value, home)
            self._note_needs(key, value, found)
        found.ignore, found.attributes = (self._content(path, found) for path in files.values())
        if hooks and not os.path.isabs(os.path.expanduser(hooks)):
            found.hooks_path = os.path.normpath(hooks)
        if hooks and found.repository:
            self._add_hooks(_path(hooks, found.repository.top), found.repository, found)
        self._note_subfolder(found)

    def _copy(self, path: str, found: UserSettings, depth: int) -> Iterator[config.Setting]:
        """A global file's settings, as they must be where the user's home is not `~`."""
        home = os.path.expanduser("~")
        for key, value in config.parse(self._content(path, found)):
            if config.is_include(key) and depth < _MAX_INCLUDE_DEPTH:
                included = list(self._copy(_path(value, os.path.dirname(path)), found, depth + 1))
                found.config_files.append(included)
                starts = {"~": os.path.realpath(home), ".": os.path.dirname(os.path.realpath(path))}
                if start := re.match(r"(includeif\.gitdir(?:/i)?:)([~.])(/.*)", key):
                    key = start[1] + starts[start[2]] + start[3]
                if not re.search(r"://[^/]*@", key):
                    yield key, str(len(found.config_files) - 1)
            elif _PASSED_ON.match(entry := f"{key}\n{value}") and Masker().text(entry) == entry:
                self._note_needs(key, value, found)
                is_path = _NAMES_A_FILE.fullmatch(key) or _NAMES_A_PROGRAM.fullmatch(key)
                yield key, _HOME.sub(lambda _: home, value) if is_path else value

    def _note_needs(self, key: str, value: str, found: UserSettings) -> None:
        """Of a program, only the file itself: its arguments may name a key."""
        home = os.path.expanduser("~")
        value, paths = _HOME.sub(lambda _: home, value), []
        if _NAMES_A_FILE.fullmatch(key):
            paths = [value]
        elif _NAMES_A_PROGRAM.fullmatch(key):
            with suppress(ValueError):
                words = shlex.split(value)
                paths = [*words[:1], *filter(_SCRIPT.fullmatch, words[1:2])]
        for path in filter(os.path.isabs, paths):
            real = os.path.realpath(path)
            holds_more = any(within(each, real) for each in (os.path.realpath(home), self._root))
            if not (holds_more or self._is_writable(path) or path in found.needs):
                found.needs.append(path)

    def _note_subfolder(self, found: UserSettings) -> None:
        """Where the workspace lies in a repository that starts above it."""
        if found.repository and self._root.startswith(f"{found.repository.top}/"):
            found.subfolder = os.path.relpath(self._root, found.repository.top)
            found.is_tracked = tracks(found.repository, found.subfolder)
            if not found.is_tracked:
                index = f"{found.repository.git_dir}/index"
                found.sources[index] = version_at(index)

    def _depend_on(self, path: str, found: UserSettings) -> None:
        if path not in found.sources:
            found.sources[path] = version_at(path)
            found.protected += self._in_workspace(path)

    def _in_workspace(self, path: str) -> list[str]:
        spellings = dict.fromkeys([os.path.normpath(path), os.path.realpath(path)])
        inside = (p[len(self._root) + 1 :] for p in spellings if p.startswith(f"{self._root}/"))
        return [path for path in inside if ".git" not in path.split("/")]

    def _is_writable(self, path: str) -> bool:
        spellings = (os.path.normpath(path), os.path.realpath(path))
        return any(within(spelling, top) for spelling in spellings for top in self._writable)

    def _content(self, path: str, found: UserSettings) -> bytes:
        found.sources[path] = version_at(path)
        with suppress(OSError):
            if not self._is_writable(path):  # where a command could put a link to any file
                return Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
        return b""

    def _add_hooks(self, folder: str, repository: Repository, found: UserSettings) -> None:
        if places := self._in_workspace(folder):
            is_tracked = tracks(repository, os.path.relpath(folder, repository.top))
            (found.tracked_hooks if is_tracked else found.protected).extend(places)


def tracks(repository: Repository, folder: str) -> bool:
    """Whether the index has a file in this folder of the working tree."""
    return any(path.startswith(os.fsencode(f"{folder}/")) for path in index_entries(repository))


def _names_other_files(repository: Repository) -> bool:
    """A quick look, which spares a run of git for most nested repositories."""
    with suppress(OSError), Folder.at(repository.common_dir) as common:
        content = common.read("config", MAX_CONFIG_BYTES) or b""
        return bool(re.search(rb"(?i)hookspath|\[include", content))
    return False


def _listing(repository: Repository | None) -> Iterator[tuple[str, str, str]]:
    """Each setting with its scope and its file. Listing them runs none."""
    environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    if repository:
        environment["GIT_DIR"] = repository.git_dir
    query = ["config", "--list", "-z", "--show-scope", "--show-origin"]
    listed = run_git(query, environment=environment, timeout=CONFIG_TIMEOUT)
    fields = os.fsdecode(listed).split("\0")
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        yield scope, origin.removeprefix("file:"), entry


def _path(value: str, base: str) -> str:
    return os.path.join(base, os.path.expanduser(value))
