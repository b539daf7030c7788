"""Resolves a command's path as the kernel would have, to an open folder and a name in it.

The supervisor judges and then uses that descriptor, and follows no link in the name. So whatever
is swapped meanwhile, it acts on what it judged.
"""

from __future__ import annotations

import errno
import os
import stat

from ..launcher.kernel import RESOLVE_NO_SYMLINKS, Kernel
from .calls import Call, Fields, error
from .overlay import Overlay, copy_up, remove_whiteout
from .processes import Processes

Identity = tuple[int, int]  # device, inode

_MAX_LINKS = 40
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def through_proc(fd: int) -> bytes:
    """A path that leads to exactly what one of our descriptors has open."""
    return b"/proc/self/fd/%d" % fd


class Changed(Exception):
    """What a path leads to may have changed, so it must be resolved again."""


class Entry:
    """A name in an open folder. `status` is None if nothing has that name."""

    __slots__ = ("above", "fd", "folder", "kind", "name", "seen", "slash", "status")

    def __init__(self, folder: int, above: bytes, name: bytes, slash: bool = False) -> None:
        self.folder = folder
        self.above = above  # the folder's real path, which is empty for /
        self.name = name
        self.slash = slash  # whether the path ended in one
        self.seen: bytes | None = None  # the command's name for it, in a private folder
        self.refresh()

    def refresh(self) -> None:
        self.fd: int | None = None  # the file itself, once it has been opened
        self.status: os.stat_result | None
        try:
            self.status = os.lstat(self.name, dir_fd=self.folder)
            self.kind = stat.S_IFMT(self.status.st_mode)
        except FileNotFoundError:
            self.status, self.kind = None, 0

    @property
    def path(self) -> bytes:
        return self.above if self.name == b"." else b"%b/%b" % (self.above, self.name)

    @property
    def is_in_proc(self) -> bool:
        return (self.path + b"/").startswith(b"/proc/")

    @property
    def spelling(self) -> bytes:
        """For calls that add or remove a name. They follow no link, even with a slash."""
        return self.name + b"/" if self.slash else self.name

    def is_unchanged(self) -> bool:
        before, now = self.status, Entry(self.folder, self.above, self.name).status
        if before is None or now is None:
            return False
        is_folder = self.kind == stat.S_IFDIR  # whose time changes with each entry
        return identity(now) == identity(before) and (
            is_folder or now.st_ctime_ns == before.st_ctime_ns
        )

    def pin(self, call: Call) -> int:
        if self.fd is None:
            self.fd = call.hold(os.open(self.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self.folder))
        return self.fd


class _Missing(Entry):
    """In a private folder, whose upper one may not exist yet."""

    def refresh(self) -> None:
        self.fd, self.status, self.kind = None, None, 0

    def pin(self, call: Call) -> int:
        raise error(errno.ENOENT)


class _IntoPrivate(Exception):
    """A link on the way leads into a private folder."""

    def __init__(self, path: bytes) -> None:
        self.path = path


class Unnamed:
    """What a descriptor has open that lies in no folder, such as a pipe or a deleted file."""

    def __init__(self, fd: int, status: os.stat_result, link: bytes) -> None:
        self.fd = fd
        self.status = status
        self._link = link

    def pin(self, call: Call) -> int:
        return self.fd

    def require_access(self, flags: int) -> None:
        """There is no path to judge, so the command gets no more than its descriptor gives.

        An O_PATH descriptor gives nothing. It may be of a secret that the user has replaced since.
        """
        above, is_descriptor, number = self._link.rpartition(b"/fd/")
        if not is_descriptor:
            raise error(errno.EACCES)
        held = Fields(b"%b/fdinfo/%b" % (above, number))
        has = held.number(b"flags", 8)
        if has & os.O_PATH or held.number(b"ino") != self.status.st_ino:
            raise error(errno.EACCES)
        wants_to_write = flags & (os.O_ACCMODE | os.O_TRUNC)
        if wants_to_write and not has & os.O_ACCMODE and not stat.S_ISFIFO(self.status.st_mode):
            raise error(errno.EACCES)


class Resolver:
    def __init__(
        self, kernel: Kernel, processes: Processes, overlay: Overlay | None, *, verifies: bool
    ) -> None:
        """With `verifies`, a command may hold a folder of another mount namespace, whose path
        means something else here."""
        self._kernel = kernel
        self._processes = processes
        self.overlay = overlay
        self._verifies = verifies
        self._root = os.open("/", _FOLDER)
        self._descriptors = os.open("/proc/self/fd", _FOLDER)

    def entry(self, call: Call, start: int, path: bytes) -> Entry:
        """The last name of a path, not followed. `start` is the caller's descriptor."""
        if not path:
            raise error(errno.ENOENT)
        folder = self._root if path.startswith(b"/") else call.descriptor(start)
        return self._split(call, folder, path, 0)

    def file(self, call: Call, start: int, path: bytes, follow: bool = True) -> Entry | Unnamed:
        """What a path leads to."""
        return self._follow(call, self.entry(call, start, path), follow, 0)

    def file_to_create(self, call: Call, start: int, path: bytes, follow: bool) -> Entry | Unnamed:
        return self._follow(call, self.entry(call, start, path), follow, 0, creates=True)

    def may_be_private(self, call: Call, start: int, path: bytes) -> bool:
        """Quickly. If not, the kernel finds at the path what the command should."""
        if not ((overlay := self.overlay) and path):
            return False
        if overlay.has_links_in:
            return True
        if path.startswith(b"/"):
            return not overlay.is_untouched(path)
        try:
            return not overlay.is_untouched(b"%b/%b" % (os.readlink(call.link_to(start)), path))
        except OSError:  # the kernel will tell
            return False

    def locate(self, call: Call, fd: int, link: bytes) -> Entry | Unnamed:
        """Find the name under which a file lies now, which we have opened by a link in /proc."""
        status = os.fstat(fd)
        if stat.S_ISDIR(status.st_mode):
            path = self._path_of(fd)
            seen = self.overlay.seen(path) if self.overlay else None
            return self._private(call, seen, 0) if seen else Entry(fd, path, b".")
        path = self.last_path_of(fd)
        if status.st_nlink and path.startswith(b"/"):
            try:
                entry = self._split(call, self._root, path, 0)
            except (FileNotFoundError, NotADirectoryError):
                return Unnamed(fd, status, link)
            if entry.status and identity(entry.status) == identity(status):
                entry.fd = fd
                return entry
            if entry.seen and entry.status and entry.path != path:  # it has been copied up since
                return entry
        return Unnamed(fd, status, link)

    def last_path_of(self, fd: int) -> bytes:
        """Empty if it is longer than the kernel will tell."""
        try:
            return os.readlink(b"%d" % fd, dir_fd=self._descriptors)
        except OSError as failure:
            if failure.errno != errno.ENAMETOOLONG:
                raise
            return b""

    def reopen(self, fd: int, flags: int) -> int:
        return os.open(b"%d" % fd, flags, dir_fd=self._descriptors)

    def to_change(self, call: Call, entry: Entry, *, keeps_content: bool = True) -> Entry:
        """The entry to judge and change. In a private folder, that is the upper one."""
        if not (self.overlay and entry.seen):
            return entry
        if entry.seen in self.overlay.hidden:
            raise error(errno.EROFS)
        upper = self.overlay.upper(entry.seen)
        if entry.status and entry.path == upper:
            return entry
        above, _, name = upper.rpartition(b"/")
        folder = call.hold(self.overlay.make_way(entry.seen))
        if entry.status is None:
            remove_whiteout(folder, name)
        elif entry.kind == stat.S_IFREG and keeps_content:
            source = call.hold(self.reopen(entry.pin(call), os.O_RDONLY | os.O_NONBLOCK))
            copy_up(entry.path, entry.status, folder, name, source)
        else:
            copy_up(entry.path, entry.status, folder, name)
        own = Entry(folder, above, name, entry.slash)
        own.seen = entry.seen
        return own

    def to_look_at(self, call: Call, entry: Entry, *, is_read: bool) -> Entry:
        """In a private folder, another may stand for a folder."""
        if not (self.overlay and entry.seen and entry.kind == stat.S_IFDIR):
            return entry
        listing = self.overlay.listing(entry.seen, is_read=is_read)
        return self._at(call, listing) if listing else entry

    def on_way_back(self, call: Call, entry: Entry) -> Entry:
        """Like `to_look_at`, for the `..` of a descriptor."""
        lower = self.overlay.way_back(entry.seen) if self.overlay and entry.seen else None
        return self._at(call, lower) if lower else self.to_look_at(call, entry, is_read=True)

    def process_of(self, entry: Entry) -> int | None:
        """The process that an entry in /proc is about. A stranger's does not exist."""
        name = (entry.path + b"/").split(b"/")[2]
        if not name.isdigit():
            return None
        if not self._processes.owns(int(name)):
            raise error(errno.ENOENT)
        return int(name)

    def _path_of(self, folder: int) -> bytes:
        if folder == self._root:
            return b""
        if not (path := self.last_path_of(folder)):
            return self._long_path_of(folder)
        if not path.startswith(b"/"):
            raise error(errno.ENOTDIR)
        if self._verifies and identity(os.stat(path)) != identity(os.fstat(folder)):
            raise error(errno.EACCES)
        return path.rstrip(b"/")

    def _long_path_of(self, folder: int) -> bytes:
        names, fd = [], os.dup(folder)
        try:
            while not (path := self.last_path_of(fd)):
                own = os.fstat(fd).st_ino
                below, fd = fd, os.open(b"..", os.O_RDONLY, dir_fd=fd)
                os.close(below)
                with os.scandir(fd) as entries:
                    name = next((each.name for each in entries if each.inode() == own), None)
                if name is None:
                    raise error(errno.ENOENT)
                names.append(os.fsencode(name))
        finally:
            os.close(fd)
        return b"/".join([path, *reversed(names)])

    def _split(self, call: Call, folder: int, path: bytes, links: int) -> Entry:
        if not (overlay := self.overlay):
            return self._split_real(call, folder, path, links)
        is_absolute = path.startswith(b"/")
        if is_absolute and overlay.touches(path):
            return self._private(call, path, links)
        if not is_absolute and b".." in path and (start := overlay.seen(self._path_of(folder))):
            return self._private(call, b"%b/%b" % (start, path), links)
        try:
            entry = self._split_real(call, folder, path, links)
        except _IntoPrivate as link:
            return self._private(call, link.path, links + 1)
        except (FileNotFoundError, NotADirectoryError):
            if is_absolute or not overlay.touches(full := b"%b/%b" % (self._path_of(folder), path)):
                raise
            return self._private(call, full, links)
        if seen := overlay.seen(entry.path):
            if not is_absolute and overlay.seen(base := self._path_of(folder)):
                return self._private(call, b"%b/%b" % (base, path), links)
            end = b"/." if entry.name == b"." else b"/" * entry.slash
            return self._private(call, seen + end, links)
        return entry

    def _private(self, call: Call, path: bytes, links: int) -> Entry:
        """For an absolute path that starts in a private folder, or passes through one."""
        entry = self._private_name(call, path, links)
        if not path.rstrip(b"/").endswith((b"/.", b"/..")):
            return entry
        entry.slash = True
        folder = self._follow(call, entry, True, links)
        assert isinstance(folder, Entry)
        itself = Entry(folder.pin(call), folder.path, b".")
        itself.seen = folder.seen
        return itself

    def _private_name(self, call: Call, path: bytes, links: int) -> Entry:
        overlay, slash = self.overlay, path.endswith(b"/")
        assert overlay
        names = [name for name in path.split(b"/") if name not in (b"", b".")]
        if b".." not in names and (seen := overlay.seen(b"/" + b"/".join(names))):
            try:
                return self._private_entry(call, seen, slash)
            except OSError as failure:
                if failure.errno != errno.ELOOP:
                    raise
        here = b""
        for count, name in enumerate(names, 1):
            here = here.rpartition(b"/")[0] if name == b".." else b"%b/%b" % (here, name)
            here = overlay.seen(here) or here
            if count == len(names):
                break
            real, status = (
                overlay.find(here) if overlay.seen(here) else (here, os.lstat(here or b"/"))
            )
            if status is None:
                raise error(errno.ENOENT)
            if stat.S_ISLNK(status.st_mode):
                if links >= _MAX_LINKS:
                    raise error(errno.ELOOP)
                target = os.path.join(os.path.dirname(here), os.readlink(real))
                rest = b"/".join([target, *names[count:]]) + b"/" * slash
                return self._private(call, rest, links + 1)
            if not stat.S_ISDIR(status.st_mode):
                raise error(errno.ENOTDIR)
            if here == b"/proc":  # whose links only `_descend` can follow
                return self._split(call, self._root, b"/".join([here, *names[count:]]), links + 1)
        if overlay.seen(here):
            return self._private_entry(call, here, slash)
        return self._split_real(call, self._root, here + b"/" * slash or b"/", links)

    def _private_entry(self, call: Call, seen: bytes, slash: bool) -> Entry:
        assert self.overlay
        real, status = self.overlay.find(seen)
        if status is None:
            above = seen.rpartition(b"/")[0]
            holder = self.overlay.find(above)[1] if self.overlay.seen(above) else os.lstat(above)
            if holder and stat.S_ISLNK(holder.st_mode):
                raise error(errno.ELOOP)
            if not (holder and stat.S_ISDIR(holder.st_mode)):
                raise error(errno.ENOTDIR if holder else errno.ENOENT)
        entry = self._at(call, real) if status else _Missing(-1, *real.rpartition(b"/")[::2])
        entry.seen, entry.slash = seen, slash
        return entry

    def _at(self, call: Call, real: bytes) -> Entry:
        above, _, name = real.rpartition(b"/")
        folder = self._kernel.open(self._root, above or b"/", _FOLDER, RESOLVE_NO_SYMLINKS)
        return Entry(call.hold(folder), above, name)

    def _split_real(self, call: Call, folder: int, path: bytes, links: int) -> Entry:
        trimmed = path.rstrip(b"/")
        above, _, name = trimmed.rpartition(b"/")
        if path.startswith(b"/"):
            folder = self._root
        if above := above.lstrip(b"/"):
            try:
                folder = self._descend(call, folder, above, links)
            except _IntoPrivate as link:
                link.path += b"/" + name + path[len(trimmed) :]
                raise
        if name == b"..":
            folder, name = call.hold(os.open(name, _FOLDER, dir_fd=folder)), b"."
        return Entry(folder, self._path_of(folder), name or b".", trimmed != path)

    def _descend(self, call: Call, folder: int, path: bytes, links: int) -> int:
        """The kernel may follow no link for us, since its /proc/self would be the supervisor."""
        try:
            return call.hold(self._kernel.open(folder, path, _FOLDER, RESOLVE_NO_SYMLINKS))
        except OSError as failure:
            if failure.errno != errno.ELOOP:
                raise
        names = path.split(b"/")
        while names:
            name = names.pop(0) or b"."
            try:
                folder = call.hold(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder))
            except NotADirectoryError:
                link = Entry(folder, self._path_of(folder), name)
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
            if self.overlay and self.overlay.touches(full := os.path.join(link.above + b"/", path)):
                raise _IntoPrivate(full)
        return self._descend(call, folder, path.lstrip(b"/") or b".", links)

    def _follow(
        self, call: Call, entry: Entry, follow: bool, links: int, *, creates: bool = False
    ) -> Entry | Unnamed:
        if creates and entry.slash and entry.name != b".":
            raise error(errno.EISDIR)
        if entry.kind != stat.S_IFLNK or not (follow or entry.slash):
            if entry.slash and entry.kind not in (0, stat.S_IFDIR):
                raise error(errno.ENOTDIR)
            return entry
        if links >= _MAX_LINKS:
            raise error(errno.ELOOP)
        if self._is_magic(entry):
            fd = os.open(entry.name, _FOLDER if entry.slash else os.O_PATH, dir_fd=entry.folder)
            return self.locate(call, call.hold(fd), entry.path)
        target = self._read_link(call, entry) + (b"/" if entry.slash else b"")
        if entry.seen:
            target = os.path.join(os.path.dirname(entry.seen), target)
        target_entry = self._split(call, entry.folder, target, links + 1)
        return self._follow(call, target_entry, True, links + 1, creates=creates)

    def _is_magic(self, link: Entry) -> bool:
        """Such a link, like /proc/PID/fd/1, leads to an open file and not to a path."""
        return link.is_in_proc and self.process_of(link) is not None

    def _read_link(self, call: Call, link: Entry) -> bytes:
        if link.above == b"/proc" and link.name in (b"self", b"thread-self"):
            process = b"%d" % call.status().number(b"Tgid")
            return process if link.name == b"self" else b"%b/task/%d" % (process, call.thread)
        return os.readlink(link.name, dir_fd=link.folder)
