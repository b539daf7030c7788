"""Private folders without mounts, such as /tmp and the home folder at level guarded.

A command names a path as the user would. What it finds there lies in an upper folder of its own,
and failing that, in the parts that show through, in the lower one at that very path. A change goes
to the upper folder, with a copy first if need be. A whiteout there hides the lower entry.

This only finds the real path, which is judged like any other. So a fault here opens nothing.
"""

from __future__ import annotations

import errno
import os
import stat
import zlib

from ..launcher.kernel import RESOLVE_NO_SYMLINKS, Kernel
from .calls import error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..launcher.plans import Private

_WHITEOUT = stat.S_IFREG | stat.S_ISVTX  # an empty file with no permissions
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
_ITSELF = os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC
_MAX_REMEMBERED = 4096


class Root:
    def __init__(self, seen: bytes, upper: bytes, shows_lower: bool) -> None:
        self.seen, self.upper, self.shows_lower = seen, upper, shows_lower

    def upper_of(self, seen: bytes) -> bytes:
        return self.upper + seen[len(self.seen) :]


class Overlay:
    """A `seen` path is absolute and normal, and has no link before its last name."""

    def __init__(self, kernel: Kernel, plan: Private) -> None:
        self._kernel = kernel
        self._listings = os.fsencode(plan["listings"])
        self._roots: dict[bytes, Root | None] = dict.fromkeys(map(os.fsencode, plan["real"]))
        for seen, (upper, shows_lower) in plan["roots"].items():
            root = Root(os.fsencode(seen), os.fsencode(upper), shows_lower)
            self._roots.setdefault(root.seen, root)
        self.hidden = set(map(os.fsencode, plan["hidden"]))
        self._ways = set(map(os.fsencode, plan["ways"]))
        self._uppers = [os.fsencode(f"{upper}/") for upper in plan["uppers"]]
        seen_roots = (seen for seen, root in self._roots.items() if root)
        self._tops = (*seen_roots, *self._uppers, self._listings)
        self._listed: set[bytes] = set()
        self._known: dict[bytes, Root | None] = {}
        self._escaped = os.fsencode(f"{plan['layer']}/links-in")
        # Whether a link from elsewhere leads to something that only an upper folder has.
        self.has_links_in = os.path.lexists(self._escaped)

    def seen(self, path: bytes) -> bytes | None:
        """How a command names this real or seen path. None if it is in no private folder."""
        if not path.startswith(self._tops):
            return None
        if path.startswith(self._listings + b"/"):
            number, slash, rest = path[len(self._listings) + 1 :].partition(b"/")
            path = os.readlink(b"%b/%b.seen" % (self._listings, number)) + slash + rest
        for upper in self._uppers:
            if path.startswith(upper):
                path = path[len(upper) - 1 :]
                break
        return path if self._root_of(path) else None

    def touches(self, path: bytes) -> bool:
        """Whether an absolute path, in any spelling, may lead into a private folder."""
        if b"/." in path or b"//" in path:
            path = b"/" + os.path.normpath(path).lstrip(b"/")
        return self.seen(path) is not None

    def is_untouched(self, path: bytes) -> bool:
        """Whether the kernel would find at this absolute path what the command should."""
        if b"/.." in path or b"/./" in path or b"//" in path:
            return not self.touches(path)
        if (seen := self.seen(path)) is None:
            return True
        root = self._root(seen)
        try:
            if seen != path or not root.shows_lower or self._status(root.upper_of(seen)):
                return False
            status = self._status(seen)  # a link of the user's may lead to what has changed
        except OSError:
            return False
        return not (status and stat.S_ISLNK(status.st_mode))

    def find(self, seen: bytes) -> tuple[bytes, os.stat_result | None]:
        """Where it really lies. Raises ELOOP if the path has a link in it after all."""
        root = self._root(seen)
        if status := self._status(upper := root.upper_of(seen)):
            return upper, None if status.st_mode == _WHITEOUT else status
        status = self._lower(seen)
        return seen if status else upper, status

    def upper(self, seen: bytes) -> bytes:
        return self._root(seen).upper_of(seen)

    def is_fixed(self, seen: bytes) -> bool:
        return seen in self._roots or seen in self._ways

    def has_lower(self, seen: bytes) -> bool:
        try:
            return self._lower(seen) is not None
        except OSError:
            return False

    def note_link(self, target: bytes) -> None:
        """A command has made a link outside the private folders."""
        if not self.has_links_in and target.startswith(b"/") and not self.is_untouched(target):
            self.has_links_in = True
            os.close(os.open(self._escaped, os.O_WRONLY | os.O_CREAT, 0o600))

    def make_way(self, seen: bytes) -> int:
        """Open the upper folder that is to hold the path, and make it if need be."""
        root = self._root(seen)
        if seen == root.seen:
            return self._kernel.open(0, os.path.dirname(root.upper), _FOLDER, RESOLVE_NO_SYMLINKS)
        fd, above = self._kernel.open(0, root.upper, _FOLDER, RESOLVE_NO_SYMLINKS), root.seen
        for name in seen[len(root.seen) :].split(b"/")[1:-1]:
            above += b"/" + name
            try:
                try:
                    below = os.open(name, _FOLDER, dir_fd=fd)
                except FileNotFoundError:
                    copy_up(above, os.lstat(above), fd, name)
                    below = os.open(name, _FOLDER, dir_fd=fd)
            finally:
                os.close(fd)
            fd = below
        return fd

    def clear(self, seen: bytes, folder: int, name: bytes) -> None:
        """Before a folder is removed or replaced: raises unless it looks empty."""
        if self.names(seen):
            raise error(errno.ENOTEMPTY)
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            for whiteout in os.listdir(fd):
                remove_whiteout(fd, os.fsencode(whiteout))
        finally:
            os.close(fd)

    def hide_lower(self, seen: bytes, folder: int, name: bytes) -> None:
        """Once the upper entry has gone, or a new folder has taken its name."""
        lower = self._lower(seen) if self.has_lower(seen) else None
        if lower is None:
            return
        try:
            os.mknod(name, _WHITEOUT, dir_fd=folder)
        except FileExistsError:
            if stat.S_ISDIR(lower.st_mode) and stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                fd = os.open(name, _FOLDER, dir_fd=folder)
                try:
                    for each in os.listdir(seen):
                        self.hide_lower(b"%b/%b" % (seen, each), fd, each)
                finally:
                    os.close(fd)

    def names(self, seen: bytes) -> dict[bytes, int]:
        """A folder's entries, each with its kind."""
        root = self._root(seen)
        kinds = _kinds(seen) if root.shows_lower else {}
        for path in self._ways | self._roots.keys():
            above, _, name = path.rpartition(b"/")
            if above == seen and os.path.lexists(path):
                kinds[name] = stat.S_IFMT(os.lstat(path).st_mode)
        kinds.update(_kinds(root.upper_of(seen), with_whiteouts=True))
        return {name: kind for name, kind in kinds.items() if kind != _WHITEOUT}

    def way_back(self, seen: bytes) -> bytes | None:
        """The lower folder, unless a listing was opened for it. `rm -r` and `find` check that `..`
        is the folder which they came from, even if they have changed it since."""
        is_whole = self._root(seen).shows_lower and seen not in self._listed
        return seen if is_whole and self.has_lower(seen) else None

    def listing(self, seen: bytes, *, is_read: bool) -> bytes | None:
        """For a folder that is in neither place whole: one of empty entries that stands for it."""
        root, lower = self._root(seen), self._lower(seen)
        upper = self._status(root.upper_of(seen))
        if not lower or not stat.S_ISDIR(lower.st_mode) or (root.shows_lower and not upper):
            return None
        if upper and not stat.S_ISDIR(upper.st_mode):
            return None
        path = b"%b/%08x%08x" % (self._listings, zlib.crc32(seen), zlib.adler32(seen))
        try:
            os.symlink(seen, path + b".seen")
            os.mkdir(path, 0o700)
        except FileExistsError:
            pass
        if is_read:
            self._listed.add(seen)
            _fill(path, self.names(seen))
        os.chmod(path, stat.S_IMODE((upper or lower).st_mode) | 0o700)
        time = max(upper.st_mtime_ns if upper else 0, lower.st_mtime_ns * root.shows_lower)
        os.utime(path, ns=(time, time))
        return path

    def _lower(self, seen: bytes) -> os.stat_result | None:
        is_shown = self._root(seen).shows_lower or self.is_fixed(seen)
        return self._status(seen) if is_shown else None

    def _status(self, path: bytes) -> os.stat_result | None:
        try:
            fd = self._kernel.open(0, path, _ITSELF, RESOLVE_NO_SYMLINKS)
        except FileNotFoundError:
            return None
        try:
            return os.fstat(fd)
        finally:
            os.close(fd)

    def _root(self, seen: bytes) -> Root:
        root = self._root_of(seen)
        assert root
        return root

    def _root_of(self, path: bytes) -> Root | None:
        if path in self._roots:
            return self._roots[path]
        above = folder = path.rpartition(b"/")[0]
        if above not in self._known:
            if len(self._known) > _MAX_REMEMBERED:
                self._known.clear()
            while folder and folder not in self._roots:
                folder = folder.rpartition(b"/")[0]
            self._known[above] = self._roots.get(folder)
        return self._known[above]


def copy_up(
    lower: bytes, status: os.stat_result, folder: int, name: bytes, source: int = -1
) -> None:
    """A regular file gets the content of the open `source`, if there is one."""
    mode, temporary = stat.S_IMODE(status.st_mode), b".%b" % os.urandom(8).hex().encode()
    try:
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(name, mode | 0o700, dir_fd=folder)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(lower), name, dir_fd=folder)
        else:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            try:
                while source >= 0 and os.sendfile(fd, source, None, 1 << 30):
                    pass
                os.fchmod(fd, mode)
                os.utime(fd, ns=(status.st_atime_ns, status.st_mtime_ns))
                os.link(
                    temporary, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False
                )
            finally:
                os.close(fd)
                os.unlink(temporary, dir_fd=folder)
    except FileExistsError:  # another command was quicker
        pass


def remove_whiteout(folder: int, name: bytes) -> None:
    try:
        if os.lstat(name, dir_fd=folder).st_mode == _WHITEOUT:
            os.unlink(name, dir_fd=folder)
    except FileNotFoundError:
        pass


def _kinds(folder: bytes, *, with_whiteouts: bool = False) -> dict[bytes, int]:
    kinds = {}
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() or entry.is_dir():
                    kinds[entry.name] = stat.S_IFLNK if entry.is_symlink() else stat.S_IFDIR
                elif with_whiteouts and entry.stat().st_mode == _WHITEOUT:
                    kinds[entry.name] = _WHITEOUT
                else:
                    kinds[entry.name] = stat.S_IFREG
    except (FileNotFoundError, NotADirectoryError):
        pass
    return kinds


def _fill(listing: bytes, wanted: dict[bytes, int]) -> None:
    present = _kinds(listing)
    try:
        for name, kind in present.items() - wanted.items():
            (os.rmdir if kind == stat.S_IFDIR else os.unlink)(b"%b/%b" % (listing, name))
        for name, kind in wanted.items() - present.items():
            path = b"%b/%b" % (listing, name)
            if kind == stat.S_IFLNK:
                os.symlink(b".", path)
            else:
                (os.mkdir if kind == stat.S_IFDIR else os.mknod)(path)
    except (FileExistsError, FileNotFoundError):  # another command is filling it too
        _fill(listing, wanted)
