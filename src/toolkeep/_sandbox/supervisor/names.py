"""Calls that add, remove or move a name."""

import errno
import os
import stat

from ..launcher.kernel import Kernel
from .announcing import HostGone
from .calls import AT_FDCWD, Call, as_int, error
from .judge import CREATE, DELETE, EXCHANGE, LINK, RENAME, SYMLINK, Judge
from .paths import Entry, Resolver, Unnamed, identity, through_proc

AT_EMPTY_PATH = 0x1000
_AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x200, 0x400
_NO_REPLACE, _EXCHANGE = 1, 2


class NameCalls:
    """A call that is sure to fail does so before it is announced."""

    def __init__(self, kernel: Kernel, resolver: Resolver, judge: Judge) -> None:
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge

    def _new(self, call: Call, start: int, path: int) -> Entry:
        """EEXIST comes before any refusal, since `mkdir -p` and the like rely on it."""
        entry = self._resolver.entry(call, start, call.read_text(path))
        if entry.status is not None:
            raise error(errno.EEXIST)
        return self._resolver.to_change(call, entry)

    def _to_remove(self, call: Call, entry: Entry, *, keeps_content: bool) -> Entry:
        """For a name that is taken away, or given to another file."""
        if not ((overlay := self._resolver.overlay) and entry.seen):
            return entry
        if overlay.is_fixed(entry.seen):
            raise error(errno.EBUSY)
        is_merged = entry.kind == stat.S_IFDIR and overlay.has_lower(entry.seen)
        if is_merged and keeps_content:
            raise error(errno.EXDEV)  # as the kernel's overlays say; programs then copy
        own = self._resolver.to_change(call, entry, keeps_content=keeps_content)
        if is_merged:
            overlay.clear(entry.seen, own.folder, own.name)
        return own

    def _hide_lower(self, entry: Entry) -> None:
        if self._resolver.overlay and entry.seen:
            self._resolver.overlay.hide_lower(entry.seen, entry.folder, entry.name)

    def _note_made(self, entry: Entry) -> None:
        entry.refresh()
        if entry.status:
            self._judge.note_made(entry, entry.status)

    def mkdirat(self, call: Call, start: int, path: int, mode: int) -> None:
        self._judge.begin_change()
        entry = self._new(call, start, path)
        self._judge.adopt_umask(call)
        self._judge.announce(call, CREATE, entry, stat.S_IFDIR)
        os.mkdir(entry.spelling, mode & 0o7777, dir_fd=entry.folder)
        self._hide_lower(entry)
        self._note_made(entry)

    def mknodat(self, call: Call, start: int, path: int, mode: int, device: int) -> None:
        self._judge.begin_change()
        entry, kind = self._new(call, start, path), stat.S_IFMT(mode & 0xFFFF) or stat.S_IFREG
        if kind in (stat.S_IFCHR, stat.S_IFBLK):
            raise error(errno.EPERM)
        self._judge.adopt_umask(call)
        self._require_no_other(self._judge.announce(call, CREATE, entry, kind))
        self._kernel("mknodat", entry.folder, entry.spelling, mode, device)
        self._note_made(entry)

    def symlinkat(self, call: Call, target: int, start: int, path: int) -> None:
        self._judge.begin_change()
        entry, text = self._new(call, start, path), call.read_text(target)
        self._judge.announce(call, SYMLINK, entry, stat.S_IFLNK, text)
        if self._resolver.overlay and not entry.seen:
            self._resolver.overlay.note_link(text)
        os.symlink(text, entry.spelling, dir_fd=entry.folder)
        self._note_made(entry)

    def unlinkat(self, call: Call, start: int, path: int, flags: int) -> None:
        if as_int(flags) & ~_AT_REMOVEDIR:
            raise error(errno.EINVAL)
        self._judge.begin_change()
        entry = self._resolver.entry(call, start, call.read_text(path))
        if entry.status is None:
            raise error(errno.ENOENT)
        if (entry.kind == stat.S_IFDIR) != bool(flags & _AT_REMOVEDIR):
            raise error(errno.ENOTDIR if flags & _AT_REMOVEDIR else errno.EISDIR)
        if entry.name == b".":
            raise error(errno.EINVAL)
        entry = self._to_remove(call, entry, keeps_content=False)
        self._judge.check_removal(entry)
        try:
            self._judge.announce(call, DELETE, entry, entry.kind)
        except HostGone:  # the command is being stopped, and git then removes its lock files
            if not self._judge.has_made(entry):
                raise
        remove = os.rmdir if flags & _AT_REMOVEDIR else os.unlink
        remove(entry.spelling, dir_fd=entry.folder)
        self._hide_lower(entry)
        self._judge.note_gone(entry, keeps_file=False)

    def renameat2(
        self, call: Call, old_start: int, old_path: int, new_start: int, new_path: int, flags: int
    ) -> None:
        if (flags := as_int(flags)) not in (0, _NO_REPLACE, _EXCHANGE):
            raise error(errno.EINVAL)
        texts = call.read_text(old_path), call.read_text(new_path)
        # Alone, since even a file that is renamed here could be swapped for a folder.
        self._judge.begin_change(alone=True)
        old = self._resolver.entry(call, old_start, texts[0])
        new = self._resolver.entry(call, new_start, texts[1])
        if b"." in (old.name, new.name):
            raise error(errno.EEXIST if flags == _NO_REPLACE and old.name != b"." else errno.EBUSY)
        if old.status is None or (new.status is None and flags == _EXCHANGE):
            raise error(errno.ENOENT)
        if new.status and flags == _NO_REPLACE:
            raise error(errno.EEXIST)
        is_same = new.status and identity(new.status) == identity(old.status)
        if is_same and not _differ_in_case(old, new):
            if old.kind != stat.S_IFDIR and (old.slash or new.slash):
                raise error(errno.ENOTDIR)
            return
        if old.seen or new.seen:
            old, new = self._in_private(call, old, new, flags)
        # A folder that left the workspace would take its secrets to where nobody looks for them.
        if self._judge.check_removal(old) != self._judge.check_removal(new):
            raise error(errno.EXDEV)
        if flags == _EXCHANGE:
            self._judge.announce(call, EXCHANGE, new, old.kind, old)
            self._judge.announce(call, EXCHANGE, old, new.kind, new)
        else:
            self._judge.announce(call, RENAME, new, old.kind, old)
        self._kernel("renameat2", old.folder, old.spelling, new.folder, new.spelling, flags)
        self._hide_lower(old)
        self._hide_lower(new)
        self._judge.note_gone(old, keeps_file=True)
        self._judge.note_gone(new, keeps_file=flags == _EXCHANGE)

    def _in_private(self, call: Call, old: Entry, new: Entry, flags: int) -> tuple[Entry, Entry]:
        """Nothing is copied up or uncovered for a rename that is sure to fail."""
        if new.status and not flags and (old.kind == stat.S_IFDIR) != (new.kind == stat.S_IFDIR):
            raise error(errno.EISDIR if new.kind == stat.S_IFDIR else errno.ENOTDIR)
        if self._upper_top(old) != self._upper_top(new):
            raise error(errno.EXDEV)
        old = self._to_remove(call, old, keeps_content=True)
        return old, self._to_remove(call, new, keeps_content=flags == _EXCHANGE)

    def _upper_top(self, entry: Entry) -> bytes:
        overlay = self._resolver.overlay
        return self._judge.top_at(
            overlay.upper(entry.seen) if overlay and entry.seen else entry.path
        )

    def linkat(
        self, call: Call, old_start: int, old_path: int, new_start: int, new_path: int, flags: int
    ) -> None:
        if as_int(flags) & ~(AT_EMPTY_PATH | _AT_SYMLINK_FOLLOW):
            raise error(errno.EINVAL)
        self._judge.begin_change()
        path = call.read_text(old_path)
        if not path and flags & AT_EMPTY_PATH:
            old = self._resolver.locate(call, call.descriptor(old_start), call.link_to(old_start))
        else:
            old = self._resolver.file(call, old_start, path, bool(flags & _AT_SYMLINK_FOLLOW))
        old.pin(call)
        new = self._new(call, new_start, new_path)
        top = self._judge.top_of(new)
        if isinstance(old, Entry) and old.seen and self._upper_top(old) == top:
            old = self._resolver.to_change(call, old)
        source = through_proc(old.pin(call))
        if isinstance(old, Unnamed):
            old.require_access(os.O_WRONLY)
            self._require_no_other(self._judge.announce(call, CREATE, new, stat.S_IFREG))
        elif self._lies_in(old, top):
            self._judge.announce(call, LINK, new, old.kind, old)
        else:
            raise error(errno.EXDEV)  # package managers then copy
        self._kernel("linkat", AT_FDCWD, source, new.folder, new.spelling, _AT_SYMLINK_FOLLOW)

    def _lies_in(self, entry: Entry, top: bytes) -> bool:
        try:
            return self._judge.top_of(entry) == top
        except OSError:
            return False

    def _require_no_other(self, served: int | None) -> None:
        """Only an open can be given another file."""
        if served is not None:
            raise error(errno.EACCES)

    # The older forms, which only x86_64 has.

    def mkdir(self, call: Call, path: int, mode: int) -> None:
        self.mkdirat(call, AT_FDCWD, path, mode)

    def mknod(self, call: Call, path: int, mode: int, device: int) -> None:
        self.mknodat(call, AT_FDCWD, path, mode, device)

    def symlink(self, call: Call, target: int, path: int) -> None:
        self.symlinkat(call, target, AT_FDCWD, path)

    def unlink(self, call: Call, path: int) -> None:
        self.unlinkat(call, AT_FDCWD, path, 0)

    def rmdir(self, call: Call, path: int) -> None:
        self.unlinkat(call, AT_FDCWD, path, _AT_REMOVEDIR)

    def rename(self, call: Call, old: int, new: int) -> None:
        self.renameat2(call, AT_FDCWD, old, AT_FDCWD, new, 0)

    def renameat(self, call: Call, old_start: int, old: int, new_start: int, new: int) -> None:
        self.renameat2(call, old_start, old, new_start, new, 0)

    def link(self, call: Call, old: int, new: int) -> None:
        self.linkat(call, AT_FDCWD, old, AT_FDCWD, new, 0)


def _differ_in_case(old: Entry, new: Entry) -> bool:
    """Some file systems take two such names for one, and still rename."""
    return old.path != new.path and old.path.lower() == new.path.lower()
