"""Resolves a command's path as the kernel would have, to an open folder and a name in it.

The supervisor judges and then uses that descriptor, and follows no link in the name. So whatever
is swapped meanwhile, it acts on what it judged.
"""

import errno
import os
import stat
import struct

from ...launcher.kernel import Kernel
from .calls import AT_FDCWD, Call, error
from .processes import Processes

Identity = tuple[int, int]  # device, inode

_MAX_LINKS = 40
_RESOLVE_NO_SYMLINKS = 4
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC
_OPEN_HOW = struct.pack("=QQQ", _FOLDER, 0, _RESOLVE_NO_SYMLINKS)


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def through_proc(fd: int) -> bytes:
    """A path that leads to exactly what one of our descriptors has open."""
    return b"/proc/self/fd/%d" % fd


class Entry:
    """A name in an open folder. `status` is None if nothing has that name."""

    def __init__(self, folder: int, folder_id: Identity, name: bytes, slash: bool = False) -> None:
        self.folder = folder
        self.folder_id = folder_id
        self.name = name
        self.slash = slash  # whether the path ended in one
        self.fd: int | None = None  # the file itself, if the command named it by a descriptor
        self.status: os.stat_result | None
        try:
            self.status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            self.status = None

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.status.st_mode) if self.status else 0

    @property
    def spelling(self) -> bytes:
        """For calls that add or remove a name. They follow no link, even with a slash."""
        return self.name + b"/" if self.slash else self.name

    def pin(self, call: Call) -> int:
        if self.fd is not None:
            return self.fd
        return call.hold(os.open(self.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self.folder))


class Unnamed:
    """What a descriptor has open that lies in no folder, such as a pipe or a deleted file."""

    def __init__(self, fd: int, former_path: bytes) -> None:
        self.fd = fd
        self.former_path = former_path
        self.status = os.fstat(fd)

    def pin(self, call: Call) -> int:
        return self.fd


class Resolver:
    def __init__(self, kernel: Kernel, processes: Processes, redirects: dict[str, str]) -> None:
        """Names directly in a folder of `redirects` are looked up in the other folder."""
        self._kernel = kernel
        self._processes = processes
        self._root = os.open("/", _FOLDER)
        self._proc = identity(os.stat("/proc"))
        self._redirects = {
            identity(os.stat(seen)): os.open(real, _FOLDER) for seen, real in redirects.items()
        }

    def entry(self, call: Call, start: int, path: bytes) -> Entry:
        """The last name of a path, not followed. `start` is the caller's descriptor."""
        if not path:
            raise error(errno.ENOENT)
        folder = self._root if path.startswith(b"/") else call.descriptor(start)
        return self._split(call, folder, path, 0)

    def file(self, call: Call, start: int, path: bytes, follow: bool = True) -> Entry | Unnamed:
        """What a path leads to."""
        return self._follow(call, self.entry(call, start, path), follow, 0)

    def open_file(self, call: Call, number: int) -> Entry | Unnamed:
        """What one of the caller's descriptors has open."""
        return self._locate(call, call.descriptor(number))

    def is_in_proc(self, entry: Entry) -> bool:
        return entry.folder_id[0] == self._proc[0]

    def is_redirected(self, entry: Entry) -> bool:
        return entry.folder in self._redirects.values()

    def process_of(self, entry: Entry) -> int | None:
        """The process that an entry in /proc is about. A stranger's does not exist."""
        path = os.path.join(os.readlink(through_proc(entry.folder)), entry.name)
        name = path.split(b"/")[2]
        if not name.isdigit():
            return None
        if not self._processes.owns(int(name)):
            raise error(errno.ENOENT)
        return int(name)

    def _split(self, call: Call, folder: int, path: bytes, links: int) -> Entry:
        trimmed = path.rstrip(b"/")
        above, _, name = trimmed.rpartition(b"/")
        if path.startswith(b"/"):
            folder = self._root
        if above.strip(b"/"):
            folder = self._descend(call, folder, above.lstrip(b"/"), links)
        if name == b"..":
            folder, name = call.hold(os.open(name, _FOLDER, dir_fd=folder)), b"."
        folder_id = identity(os.fstat(folder))
        if folder_id in self._redirects:
            folder = self._redirects[folder_id]
            folder_id = identity(os.fstat(folder))
        return Entry(folder, folder_id, name or b".", slash=trimmed != path)

    def _descend(self, call: Call, folder: int, path: bytes, links: int) -> int:
        """The kernel may follow no link for us, since its /proc/self would be the supervisor."""
        try:
            return call.hold(self._kernel("openat2", folder, path, _OPEN_HOW, len(_OPEN_HOW)))
        except OSError as failure:
            if failure.errno != errno.ELOOP:
                raise
        names = path.split(b"/")
        while names:
            name = names.pop(0) or b"."
            try:
                folder = call.hold(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder))
            except NotADirectoryError:
                link = Entry(folder, identity(os.fstat(folder)), name)
                if link.kind != stat.S_IFLNK:
                    raise
                return self._descend_link(call, link, b"/".join(names), links + 1)
        return folder

    def _descend_link(self, call: Call, link: Entry, rest: bytes, links: int) -> int:
        if links > _MAX_LINKS:
            raise error(errno.ELOOP)
        if self._is_magic(link):
            folder, path = call.hold(os.open(link.name, _FOLDER, dir_fd=link.folder)), rest
        else:
            target = self._read_link(call, link)
            folder = self._root if target.startswith(b"/") else link.folder
            path = target + b"/" + rest
        return self._descend(call, folder, path.lstrip(b"/") or b".", links)

    def _follow(self, call: Call, entry: Entry, follow: bool, links: int) -> Entry | Unnamed:
        if entry.kind != stat.S_IFLNK or not (follow or entry.slash):
            if entry.slash and entry.kind not in (0, stat.S_IFDIR):
                raise error(errno.ENOTDIR)
            return entry
        if links >= _MAX_LINKS:
            raise error(errno.ELOOP)
        if self._is_magic(entry):
            flags = _FOLDER if entry.slash else os.O_PATH
            return self._locate(call, call.hold(os.open(entry.name, flags, dir_fd=entry.folder)))
        target = self._read_link(call, entry) + (b"/" if entry.slash else b"")
        target_entry = self._split(call, entry.folder, target, links + 1)
        return self._follow(call, target_entry, True, links + 1)

    def _is_magic(self, link: Entry) -> bool:
        """Such a link, like /proc/PID/fd/1, leads to an open file and not to a path."""
        return self.is_in_proc(link) and self.process_of(link) is not None

    def _read_link(self, call: Call, link: Entry) -> bytes:
        if link.folder_id == self._proc and link.name == b"self":
            return call.status(b"Tgid")
        if link.folder_id == self._proc and link.name == b"thread-self":
            return b"%b/task/%d" % (call.status(b"Tgid"), call.thread)
        return os.readlink(link.name, dir_fd=link.folder)

    def _locate(self, call: Call, fd: int) -> Entry | Unnamed:
        """Find the name under which an open file lies now."""
        status = os.fstat(fd)
        if stat.S_ISDIR(status.st_mode):
            return Entry(fd, identity(status), b".")
        path = os.readlink(through_proc(fd))
        if status.st_nlink and path.startswith(b"/"):
            entry = self.entry(call, AT_FDCWD, path)
            if entry.status and identity(entry.status) == identity(status):
                entry.fd = fd
                return entry
        return Unnamed(fd, path.removesuffix(b" (deleted)"))
