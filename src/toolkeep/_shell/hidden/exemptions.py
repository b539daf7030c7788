"""For `hide_defaults = "private"`: files with a secret's name that hold no secret of the user's.

A file is judged by its content, since a command can change its place.
"""

import base64
import hashlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from ..._fs.ctimes import is_settled, version
from ..._fs.folder import Folder
from ..._fs.paths import within
from ..._fs.record import Record, made, secret
from ..._git.index import is_tracked_as
from ..._git.repository import enclosing
from ..._policy.globs import Patterns
from ..._policy.secrets import kinds
from ..._policy.secrets.settings_file import read_settings

MAX_BYTES = 16 << 20  # a larger file stays hidden
MAX_FILES = 1000  # and so does a folder with more
_MAX_KNOWN = 50_000
_ALWAYS = Patterns(kinds.KEYS, ignore_case=True)
_SETTINGS = Patterns(kinds.SETTINGS, ignore_case=True)
_CONFIGURATION = Patterns(kinds.CONFIGURATION, ignore_case=True)
_VENV_PARTS = {
    *("bin", "etc", "include", "lib", "lib64", "man", "share", "src"),
    *("pyvenv.cfg", ".gitignore", ".lock", "CACHEDIR.TAG"),
}

_SITE = re.compile(r"(.*/)?(site|dist)-packages/", re.DOTALL)
_NODE_PACKAGE = re.compile(r"(.*/)?node_modules/(@[^/]+/)?[^/.][^/]*/", re.DOTALL)
_UNPACK_SECONDS = 60


class PublicFiles:
    def __init__(self, root: str, writable: Sequence[str]) -> None:
        self._root = root
        self._record = Record(root, writable)
        self._secrets = Record(root, writable, is_shared=True)
        self._public: set[tuple[int, int, int]] = set()  # the versions of files found to be so

    def exempts(self, path: str, folder: int | None = None) -> bool:
        above, _, name = path.rstrip("/").rpartition("/")
        with suppress(OSError), Folder(os.open(self._root, os.O_RDONLY), self._root) as root:
            try:
                parent = root.folder(above) if folder is None else Folder(os.dup(folder), above)
            except (FileNotFoundError, NotADirectoryError):
                return True  # nothing is there, so it may be made
            with parent:
                return self._exempts(root, parent, name, path.rstrip("/"))
        return False

    def written(self, path: str, content: bytes) -> None:
        self._record.add([made(content)])

    def _exempts(self, root: Folder, parent: Folder, name: str, path: str) -> bool:
        status = parent.status(name)
        if status is None:
            return True
        if stat.S_ISLNK(status.st_mode):
            target = os.path.realpath(f"{self._root}/{path}")
            is_inside = target.startswith(f"{self._root}/") and not os.path.islink(target)
            return is_inside and self.exempts(target[len(self._root) + 1 :])
        if not stat.S_ISDIR(status.st_mode):
            return stat.S_ISREG(status.st_mode) and self._is_public(root, parent, name, path)
        files = list(islice(_judged_files(parent, name), MAX_FILES + 1))
        above = path.removesuffix(name)
        return len(files) <= MAX_FILES and all(
            self._is_public(root, parent, file, above + file) for file in files
        )

    def _is_public(self, root: Folder, parent: Folder, name: str, path: str) -> bool:
        with parent.open(name) as file:
            status = os.fstat(file.fileno())
            if version(status) in self._public:
                return True
            content = file.read(status.st_size) if status.st_size <= MAX_BYTES else None
        if content is not None and self._is_known(root, path, content, status):
            if len(self._public) > _MAX_KNOWN:
                self._public.clear()
            if is_settled(status.st_ctime_ns):
                self._public.add(version(status))
            return True
        # These hold for now, so they aren't kept.
        if content is not None and (
            self._is_tracked(path, content) or self._is_fixture(path, status)
        ):
            return True
        if "/" in path:  # so a command could move its folder into `node_modules` or `tests`
            self._secrets.add([secret(status)])
        return False

    def _is_known(self, root: Folder, path: str, content: bytes, status: os.stat_result) -> bool:
        if made(content) in self._record or _python_ships(root, path, content):
            return True
        if not self._was_hidden(status) and _node_ships(root, path, status):
            return True
        return _holds_no_secret(path, content)

    def _was_hidden(self, status: os.stat_result) -> bool:
        return not self._secrets.is_durable or secret(status) in self._secrets

    def _is_fixture(self, path: str, status: os.stat_result) -> bool:
        """In a repository, git tells which keys are the project's."""
        if not kinds.is_test_key(path) or self._was_hidden(status) or "/." in f"/{path}":
            return False
        return enclosing(os.path.dirname(f"{self._root}/{path}")) is None

    def _is_tracked(self, path: str, content: bytes) -> bool:
        """By a repository around the file, from the nearest up to the workspace's own."""
        file = f"{self._root}/{path}"
        folder = os.path.dirname(file)
        while within(folder, self._root) and (repository := enclosing(folder)):
            if is_tracked_as(repository, file, content):
                return True
            folder = os.path.dirname(repository.top)
        return False


def _holds_no_secret(path: str, content: bytes) -> bool:
    path = kinds.without_backup_ending(path)
    if path.lower().endswith(".pem"):
        return kinds.is_certificate(content)
    kind, is_configuration = kinds.format_by_name(path), _CONFIGURATION.match(path)
    if not (kind and (is_configuration or _SETTINGS.match(path))) or _ALWAYS.match(path):
        return False
    try:
        secrets = read_settings(content, kind).secrets
    except ValueError:
        return False
    return not any(each.is_recognised or not is_configuration for each in secrets)


def _judged_files(parent: Folder, name: str) -> Iterator[str]:
    """The files that decide on a folder. A virtual environment's go by their own names, but what
    lies beside them does count, since a command can put a `pyvenv.cfg` where secrets will be."""
    is_venv = name.startswith(".env") and parent.status(f"{name}/pyvenv.cfg")
    for entry, kind in parent.entries(name).items():
        if is_venv and entry in _VENV_PARTS:
            continue
        if kind == stat.S_IFDIR:
            yield from parent.files(f"{name}/{entry}")
        elif kind == stat.S_IFREG:
            yield f"{name}/{entry}"


def _python_ships(root: Folder, path: str, content: bytes) -> bool:
    """A wheel lists the hash of each file, which nobody can add who doesn't know the content."""
    site = _SITE.match(path)
    if not site:
        return False
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    records = (name for name in root.entries(site[0]) if name.endswith(".dist-info"))
    return any(digest in (root.read(f"{site[0]}{name}/RECORD") or b"") for name in records)


def _node_ships(root: Folder, path: str, status: os.stat_result) -> bool:
    """npm keeps no hash of a file. So it must have arrived along with its package's manifest,
    in a folder that has not been moved there since."""
    package = _NODE_PACKAGE.match(path)
    manifest = package and root.status(f"{package[0]}package.json")
    folder = package and root.status(package[0].rstrip("/"))
    if not (manifest and folder):
        return False
    arrived_together = abs(manifest.st_ctime - status.st_ctime) < _UNPACK_SECONDS
    return arrived_together and folder.st_ctime < status.st_ctime + _UNPACK_SECONDS
