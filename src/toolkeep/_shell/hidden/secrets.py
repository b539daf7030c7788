"""The secrets of one workspace: in its hidden files, in their commits, and in the host's
variables."""

import copy
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice

from ..._config.settings import ToolSettings
from ..._core.locks import fork_safe_lock
from ..._core.notes import listed
from ..._fs.ctimes import is_settled, version, version_at
from ..._fs.folder import Folder
from ..._fs.record import placeholder_key
from ..._fs.tree import Tree
from ..._fs.watch import OpenWatch
from ..._git import credentials
from ..._git.repository import Repository, enclosing
from ..._policy.paths import covers
from ..._policy.secrets import formats, kinds, shapes
from ..._policy.secrets.filter import Filter, KnownSecrets
from ..._policy.secrets.formats import Format
from ..._policy.secrets.placeholders import SentSecret, is_telling
from ..._policy.secrets.settings_file import MAX_BYTES, Secret, SettingsFile, read_settings
from ..scan import Findings, Links, Scanner
from .contents import HiddenContents
from .files import FILLER, HiddenFile, format_of, teach

_FIRST_SCAN_SECONDS, _LATER_SCAN_SECONDS = 2.0, 0.05  # for a call that runs no command
_CHEAP_SECONDS = 0.02  # a scan that takes no longer is made for every call
_REST_FACTOR = 20  # of a scan's time, before the next, where nothing tells of a change
_MAX_IN_FOLDER = 100
_MAX_FILES = 4096


class WorkspaceSecrets:
    """Any thread may use it."""

    def __init__(
        self,
        tree: Tree,
        settings: ToolSettings,
        contents: HiddenContents,
        scanner: Callable[[], Scanner],
    ) -> None:
        self._tree, self._root = tree, tree.root
        self._settings = settings.secrets
        self._passed = settings.shell.variables
        self._named = (*settings.secrets.reveal, *settings.secrets.send)
        self._scanner = scanner
        self.contents = contents
        self.known = KnownSecrets(cache(lambda: placeholder_key(tree.root)), self._is_fixture)
        self.committed = CommittedSecrets(tree, self.known)
        self.git_configs: list[str] = []  # those that hold a credential
        self._files: dict[str, tuple[object, HiddenFile]] = {}  # by path, with its version
        self._current: list[HiddenFile] = []
        self._of_tools: dict[str, HiddenFile] = {}  # by where the user has them
        self._watched: dict[str, object] = {}  # the versions of files that no scan tells of
        self._state: tuple[Scanner, int] | None = None
        self._due = 0.0  # for the next scan, where nothing tells of a change
        self._fixture_lines: Callable[[], set[bytes]] = set
        self._lock = fork_safe_lock()

    def filter(self, *, for_model: bool = True) -> Filter:
        return Filter(self.known, for_model=for_model)

    @property
    def may_be_stale(self) -> bool:
        """It looks at no file, so an event loop may ask."""
        return bool(self._watched) or self._has_news()

    @property
    def is_stale(self) -> bool:
        changed = (version_at(path) != known for path, known in self._watched.items())
        return self._has_news() or any(changed)

    def _has_news(self) -> bool:
        scanner = self._scanner()
        if not self._state or self._state[0] is not scanner or self.committed.is_due:
            return True
        is_due = not scanner.is_watching and time.monotonic() > self._due
        return is_due or scanner.has_news_since(self._state[1])

    def refresh(self) -> None:
        """In a very large workspace, the deepest folders are left for later calls."""
        self.committed.catch_up()
        if self.is_stale:
            scanner, start = self._scanner(), time.thread_time()
            with suppress(OSError):  # the call will tell what is wrong with the workspace
                found = scanner.scan_for(
                    _LATER_SCAN_SECONDS if self._state else _FIRST_SCAN_SECONDS
                )
                self.go_by(scanner, found)
            cost = time.thread_time() - start
            self._due = time.monotonic() + cost * _REST_FACTOR if cost > _CHEAP_SECONDS else 0.0

    def go_by(self, scanner: Scanner, found: Findings) -> None:
        with self._lock:
            configs = self._git_configs(found)
            watched: dict[str, object] = {path: version_at(path) for path in configs}
            files = {path: self.file(path) for path in (*self.paths(found), *configs)}
            self.git_configs = [path for path in configs if (file := files[path]) and file.secrets]
            self._current = [file for file in files.values() if file]
            self._variables()
            self._fixture_lines = cache(lambda: self._lines_of(found.exempt))
            if not scanner.is_watching:
                watched |= {path: version_at(path) for path in islice(files, _MAX_IN_FOLDER)}
            self._watched, self._state = watched, (scanner, found.changes)

    def paths(self, found: Findings) -> Iterator[str]:
        """Of the hidden files, in full."""
        links = (f"{self._root}/{path}" for path in found.hidden if path in found.links)
        yield from Links(self._root, links).targets.values()
        for path in found.hidden:
            if not path.endswith("/"):
                yield f"{self._root}/{path}"
                continue
            with suppress(OSError), Folder.at(self._root) as root:
                inner = list(islice(root.files(path[:-1]), _MAX_IN_FOLDER))
                yield from (f"{self._root}/{each}" for each in inner)

    def file(self, path: str) -> HiddenFile | None:
        """For a hidden path in full. None unless it is a regular file."""
        above, name = os.path.split(path)
        with self._lock, suppress(OSError), Folder.at(above) as folder:
            status = folder.status(name)
            if not (status and stat.S_ISREG(status.st_mode)):
                return None
            known, file = self._files.get(path, (None, None))
            if known != version(status):
                file = self._read(path, folder, status)
                if len(self._files) > _MAX_FILES:
                    self._files.clear()
                self._files[path] = is_settled(status.st_ctime_ns) and version(status), file
            return file
        return None

    def format_of(self, path: str, content: bytes) -> Format | None:
        if credentials.is_config(path):
            return formats.INI
        path = path.removeprefix(f"{self._root}/")
        if self.contents.is_copy_of(path, content, "opaque"):
            return None
        return format_of(self._tree.rules, path, content)

    def is_hosts_own(self, path: str) -> bool:
        """Merely to open and close a database would drop the host's locks on it."""
        return covers(self._tree.rules.own, path.removeprefix(f"{self._root}/"))

    def describe(self, path: str) -> str:
        file = self.file(f"{self._root}/{path}")
        return f"It sets {listed(file.names, 50)}. " if file and file.names else ""

    def variables(self) -> dict[str, str]:
        """What commands get of the host's variables that the settings name."""
        with self._lock:
            files = self._variables()
        return {name: os.fsdecode(files[name].head) for name in self._named if name in files}

    def without_credentials(self, content: bytes, kind: Format, source: str) -> bytes:
        """For the user's own settings of a tool. A placeholder there would make a server refuse
        what it gives to anybody, so only a secret under `send` gets one. Raises ValueError."""
        settings = copy.copy(read_settings(content, kind, self._named))
        settings.secrets = [each for each in settings.secrets if _is_credential(each)]
        if not settings.secrets:
            return content
        with self._lock:
            self._of_tools[source] = file = self._served(settings, source)
        content = file.head
        for secret in settings.secrets:
            if not any(map(secret.is_named, self._named)):
                text = re.escape(self.known.placeholder(secret.raw).encode())
                content = re.sub(rb"://[^/\s]*%b[^/\s]*@" % text, b"://", content)
                if kind is not formats.XML:
                    content = re.sub(rb"(?m)^[^\n{\[]*%b.*\n?" % text, b"", content)
        return content

    def gives_placeholder(self, command: str) -> bool:
        """Whether the command's text or its variables have one."""
        text = " ".join([command, *self.variables().values()])
        return bool(self.known.placeholders_in(text.encode(errors="replace")))

    def sent(self) -> list[SentSecret]:
        if not self._settings.send:
            return []
        with self._lock:
            files = [*self._current, *self._variables().values(), *self._of_tools.values()]
        sent = (
            SentSecret(name, self.known.placeholder(secret.raw), secret.value, hosts)
            for name, hosts in self._settings.send.items()
            for file in files
            for secret in file.secrets
            if secret.is_named(name) and not self.known.is_placeholder(os.fsencode(secret.raw))
        )
        return list(dict.fromkeys(sent))

    def _git_configs(self, found: Findings) -> list[str]:
        git_dirs = [f"{self._root}/{path}".rstrip("/") for path in found.repositories]
        git_dirs += [outer.common_dir] if (outer := enclosing(self._root)) else []
        return list(dict.fromkeys(path for each in git_dirs for path in credentials.configs(each)))

    def _read(self, path: str, folder: Folder, status: os.stat_result) -> HiddenFile:
        with suppress(OSError, ValueError):
            if status.st_size <= MAX_BYTES and not self.is_hosts_own(path):
                content = folder.read(os.path.basename(path), MAX_BYTES) or b""
                if kind := self.format_of(path, content):
                    settings = read_settings(content, kind, self._named)
                    is_gits = credentials.is_config(path)
                    settings = credentials.only_in(settings) if is_gits else settings
                    return self._served(settings, path)
        mark = self.known.placeholder(f"X{status.st_ino}x{status.st_mtime_ns}")[:12]
        self.known.learn((), [(f"#{mark} {FILLER}".encode()[: max(13, status.st_size)], "")], path)
        return HiddenFile.filler(status.st_size, mark)

    def _variables(self) -> dict[str, HiddenFile]:
        files = {}
        named = {name: os.environ[name] for name in self._named if name in os.environ}
        for name, text in (named | self._passed()).items():
            value = os.fsencode(text)
            with suppress(ValueError):
                files[name] = self._served(read_settings(value, formats.single(name), self._named))
        return files

    def _served(self, settings: SettingsFile, source: str = "") -> HiddenFile:
        sent, revealed = (
            {each.value for each in settings.secrets if any(map(each.is_named, names))}
            for names in (self._settings.send, self._settings.reveal)
        )
        revealed -= sent
        replaced = [each for each in settings.secrets if each.value not in revealed]
        content = settings.with_placeholders(
            lambda each: each.raw if each.value in revealed else self.known.placeholder(each.raw)
        )
        names = tuple(dict.fromkeys(each.name or "text outside its settings" for each in replaced))
        file = HiddenFile(len(content), content, settings.kind, tuple(settings.names), names)
        file = replace(file, secrets=tuple(settings.secrets))
        tops = (self._root, f"{self._root}/src")
        paths = {each for each in revealed for top in tops if os.path.lexists(f"{top}/{each}")}
        teach(self.known, settings, settings.secrets, source, revealed, paths)
        self.known.learn((), self._signs(settings, replaced), source)
        return file

    def _signs(self, settings: SettingsFile, secrets: list[Secret]) -> Iterator[tuple[bytes, str]]:
        """What shows that a text holds a placeholder. A short one needs its setting's name."""
        for secret in secrets:
            text = self.known.placeholder(secret.raw)
            if not is_telling(text):
                before = settings.text[max(0, secret.start - 24) : secret.start]
                text = before.rpartition("\n")[2].rpartition("@")[2] + text
            if is_telling(text) and text != secret.raw:
                yield text.encode(errors="surrogateescape"), secret.name

    def _is_fixture(self, line: bytes) -> bool:
        return line in self._fixture_lines()

    def _lines_of(self, exempt: Iterable[str]) -> set[bytes]:
        lines = set[bytes]()
        with suppress(OSError), Folder.at(self._root) as root:
            for path in exempt:
                with suppress(OSError):
                    content = root.read(path, kinds.MAX_KEY_BYTES) or b""
                    spans = shapes.private_key_lines(content.decode("latin-1"))
                    lines.update(content[start:end] for start, end in spans)
        return lines


def _is_credential(secret: Secret) -> bool:
    """A path can look random too. Some tools keep any variable in a table `env`."""
    is_path = secret.raw.startswith(("/", "~", "-")) and not secret.is_certain
    return (secret.is_recognised and not is_path) or secret.name.startswith("env.")


class CommittedSecrets:
    """Learns what hidden files held when they were committed. Any thread may use it.

    A long history takes seconds to read, so that waits until a program opens git's objects.
    """

    def __init__(self, tree: Tree, known: KnownSecrets) -> None:
        self._tree, self._known = tree, known
        self._repository: Repository | None = None
        self._watch: OpenWatch | None = None
        self._is_due = False
        self._lock = fork_safe_lock()

    def expect_command(self) -> None:
        if not self._repository and (repository := enclosing(self._tree.root)):
            with self._lock:
                packs = f"{repository.common_dir}/objects/pack"  # listed before any object is read
                self._watch = OpenWatch(os.path.dirname(packs))
                self._watch.add(packs)
                self._is_due |= not os.path.isdir(packs)
                self._repository = repository

    @property
    def is_due(self) -> bool:
        """It takes microseconds."""
        if not self._is_due and (watch := self._watch) and watch.may_have_seen_any:
            self._is_due = watch is self._watch
        return self._is_due

    def catch_up(self) -> None:
        """Before anything that a command has produced is shown."""
        if self.is_due:
            with self._lock:
                if self._watch and self._repository:
                    self._read(self._repository)
                self._watch, self._is_due = None, False

    def _read(self, repository: Repository) -> None:
        rules = self._tree.rules
        versions = list(credentials.committed_files(repository, rules.is_named_as_hidden))
        tracked = {path: content for path, content, is_tracked in versions if is_tracked}
        for path, content, _ in reversed(versions):
            with suppress(ValueError):
                if content != tracked.get(path) and (kind := format_of(rules, path, content)):
                    settings, public = read_settings(content, kind), tracked.get(path, b"")
                    gone = [
                        each for each in settings.secrets if os.fsencode(each.raw) not in public
                    ]
                    teach(self._known, settings, gone, f"committed {path}")
