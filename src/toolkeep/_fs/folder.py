"""Access to a folder that a command can change at any moment."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Self

from .resolve import PASS_THROUGH, scanned

Identity = tuple[int, int]

MAX_READ_BYTES = 256 << 20
MAX_DEPTH = 64

_ABSENT = (FileNotFoundError, NotADirectoryError)


class Folder:
    """An open folder. No path below it follows a link, and nothing waits for a FIFO."""

    def __init__(self, fd: int, path: str) -> None:
        self.fd = fd
        self.path = path

    @classmethod
    def at(cls, path: str) -> Self:
        """Open an absolute path of any length that has no link in it."""
        with suppress(OSError):  # the quick way, where the system can tell what was opened
            fd = os.open(path, PASS_THROUGH)
            with suppress(OSError):
                if os.readlink(f"/proc/self/fd/{fd}") == path:
                    return cls(fd, path)
            os.close(fd)
        with cls(os.open("/", PASS_THROUGH), "") as top:
            return cls(top.folder(path).fd, path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.fd)

    @property
    def identity(self) -> Identity:
        status = os.fstat(self.fd)
        return status.st_dev, status.st_ino

    @property
    def stable_path(self) -> str:
        """A path for a child that inherits `fd`, which leads here even after a rename."""
        by_descriptor = f"/proc/self/fd/{self.fd}"
        return by_descriptor if os.path.isdir(by_descriptor) else self.path

    def folder(self, path: str, *, create: bool = False) -> "Folder":
        fd = os.dup(self.fd)
        try:
            for name in filter(None, path.split("/")):
                if name == "..":
                    raise OSError(errno.EINVAL, "the path leaves its folder", path)
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=fd)
                        _give_to_owner(fd, name)
                above, fd = fd, os.open(name, PASS_THROUGH, dir_fd=fd)
                os.close(above)
        except BaseException:
            os.close(fd)
            raise
        return Folder(fd, f"{self.path}/{path}".rstrip("/"))

    @contextmanager
    def parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `path`, and the name in it."""
        above, _, name = path.rpartition("/")
        if not above:
            yield self.fd, name
            return
        with self.folder(above, create=create) as folder:
            yield folder.fd, name

    def status(self, path: str) -> os.stat_result | None:
        with suppress(*_ABSENT), self.parent(path) as (fd, name):
            return os.lstat(name, dir_fd=fd)
        return None

    def entries(self, path: str = "") -> dict[str, int]:
        """Each name with its kind: `S_IFDIR`, `S_IFREG`, or 0 for all else."""
        with suppress(*_ABSENT), self.folder(path) as folder, scanned(folder.fd) as found:
            return {entry.name: _kind(entry) for entry in found}
        return {}

    def files(self, path: str) -> Iterator[str]:
        """The regular files at any depth below `path`."""
        if path.count("/") > MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, "folders are nested too deeply", path)
        for name, kind in self.entries(path).items():
            below = f"{path}/{name}" if path else name
            if kind == stat.S_IFDIR:
                yield from self.files(below)
            elif kind == stat.S_IFREG:
                yield below

    def walk(self) -> Iterator[tuple[str, int]]:
        """Every path below, at any depth, with its kind as `entries` gives it, or `S_IFLNK`."""
        for path, kind, _ in self.walk_inodes(*_ABSENT):
            yield path, kind

    def walk_inodes(self, *skipped: type[OSError]) -> Iterator[tuple[str, int, int]]:
        """As `walk`, with each inode. A folder that gives one of these errors is passed over."""
        pending = [""]
        for above in pending:
            with suppress(*skipped), self.folder(above) as folder, scanned(folder.fd) as entries:
                for entry in entries:
                    kind = stat.S_IFLNK if entry.is_symlink() else _kind(entry)
                    yield above + entry.name, kind, entry.inode()
                    if kind == stat.S_IFDIR:
                        pending.append(f"{above}{entry.name}/")

    def open(self, path: str) -> BinaryIO:
        """Open a regular file for reading. Anything else counts as missing."""
        with self.parent(path) as (fd, name):
            if stat.S_ISREG(os.lstat(name, dir_fd=fd).st_mode):
                opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
                if stat.S_ISREG(os.fstat(opened).st_mode):
                    return open(opened, "rb")
                os.close(opened)
        raise FileNotFoundError(errno.ENOENT, "not a regular file", path)

    def read(self, path: str, max_bytes: int = MAX_READ_BYTES) -> bytes | None:
        with suppress(*_ABSENT), self.open(path) as file:
            size = os.fstat(file.fileno()).st_size
            if size > max_bytes:
                raise OSError(errno.EFBIG, f"larger than {max_bytes} bytes", path)
            return file.read(size)
        return None

    def create(self, path: str, mode: int = 0o666) -> BinaryIO:
        """Make a file that doesn't exist yet, and the folders above it."""
        with self.parent(path, create=True) as (fd, name):
            made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=fd)
            _give_to_owner(fd, name)
            return open(made, "wb")

    @contextmanager
    def replacing(self, path: str, mode: int = 0o666) -> Iterator[BinaryIO]:
        """A new file that takes the place of `path` once it is whole."""
        # Git takes no `.lock` for a ref, so one that a crash leaves behind does no harm.
        temporary = os.path.join(os.path.dirname(path), f"{secrets.token_hex(8)}.lock")
        try:
            with self.create(temporary, mode) as file:
                yield file
            self.rename(temporary, path)
        except BaseException:
            self.remove(temporary)
            raise

    def write(self, path: str, content: bytes, mode: int = 0o666) -> None:
        with self.replacing(path, mode) as file:
            file.write(content)

    def replace_with_copy(self, path: str) -> None:
        """Then no other name, and no descriptor, leads to the file at `path`."""
        with self.open(path) as old, self.replacing(path, 0o600) as new:
            status = os.fstat(old.fileno())
            shutil.copyfileobj(old, new)
            new.flush()
            with suppress(OSError):
                os.fchown(new.fileno(), status.st_uid, status.st_gid)
            shutil.copystat(f"/proc/self/fd/{old.fileno()}", f"/proc/self/fd/{new.fileno()}")

    def append(self, path: str, content: bytes) -> None:
        with suppress(FileExistsError):
            self.create(path).close()
        flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        with self.parent(path) as (fd, name), open(os.open(name, flags, dir_fd=fd), "ab") as file:
            file.write(content)

    def link(self, path: str, target: str) -> None:
        with self.parent(path, create=True) as (fd, name):
            os.symlink(target, name, dir_fd=fd)

    def rename(self, old: str, new: str) -> None:
        with self.parent(old) as (source, old_name), self.parent(new) as (target, new_name):
            os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)

    def remove(self, path: str) -> None:
        with suppress(*_ABSENT), self.parent(path) as (fd, name):
            os.unlink(name, dir_fd=fd)


def _give_to_owner(folder: int, name: str) -> None:
    """What root adds to another user's repository must not lock that user out."""
    if os.geteuid() == 0 and (owner := os.fstat(folder)).st_uid != 0:
        with suppress(OSError):
            os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_dir(follow_symlinks=False):
        return stat.S_IFDIR
    return stat.S_IFREG if entry.is_file(follow_symlinks=False) else 0


def read_at(path: str, max_bytes: int = MAX_READ_BYTES) -> bytes | None:
    """`Folder.read`, for an absolute path. Raises if its folder is missing."""
    above, name = os.path.split(path)
    with Folder.at(above) as folder:
        return folder.read(name, max_bytes)


def identity_at(path: str) -> Identity | None:
    """What stays the same when a file is renamed."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
