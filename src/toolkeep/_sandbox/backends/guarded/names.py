"""Calls that add, remove or move a name."""

import errno

from ...launcher.kernel import Kernel
from .calls import AT_FDCWD, Call, as_int, error
from .judge import Judge
from .paths import Entry, Resolver, Unnamed, through_proc

AT_EMPTY_PATH = 0x1000
_AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x200, 0x400
_RENAME_NOREPLACE = 1


class NameCalls:
    def __init__(self, kernel: Kernel, resolver: Resolver, judge: Judge) -> None:
        self._kernel = kernel
        self._resolver = resolver
        self._judge = judge

    def _new(self, call: Call, start: int, path: int) -> Entry:
        """EEXIST comes before any refusal, since `mkdir -p` and the like rely on it."""
        entry = self._resolver.entry(call, start, call.read_text(path))
        if entry.status is not None:
            raise error(errno.EEXIST)
        return entry

    def mkdirat(self, call: Call, start: int, path: int, mode: int) -> None:
        entry = self._new(call, start, path)
        self._judge.check_change(entry)
        if self._resolver.is_redirected(entry):
            raise error(errno.EACCES)  # nobody could enter it; programs then use $TMPDIR
        call.adopt_umask()
        self._kernel("mkdirat", entry.folder, entry.spelling, mode)

    def mknodat(self, call: Call, start: int, path: int, mode: int, device: int) -> None:
        entry = self._new(call, start, path)
        self._judge.check_change(entry)
        call.adopt_umask()
        self._kernel("mknodat", entry.folder, entry.spelling, mode, device)

    def symlinkat(self, call: Call, target: int, start: int, path: int) -> None:
        entry = self._new(call, start, path)
        self._judge.check_change(entry)
        self._kernel("symlinkat", call.read_text(target), entry.folder, entry.spelling)

    def unlinkat(self, call: Call, start: int, path: int, flags: int) -> None:
        entry = self._resolver.entry(call, start, call.read_text(path))
        if entry.status is None:
            raise error(errno.ENOENT)
        self._judge.check_removal(entry)
        self._kernel("unlinkat", entry.folder, entry.spelling, flags)

    def renameat2(
        self, call: Call, old_start: int, old_path: int, new_start: int, new_path: int, flags: int
    ) -> None:
        old = self._resolver.entry(call, old_start, call.read_text(old_path))
        new = self._resolver.entry(call, new_start, call.read_text(new_path))
        if old.status and new.status and flags & _RENAME_NOREPLACE:
            raise error(errno.EEXIST)
        # A folder that left the workspace would take its secrets to where nobody looks for them.
        if self._judge.check_move(old) != self._judge.check_move(new):
            raise error(errno.EXDEV)
        self._kernel("renameat2", old.folder, old.spelling, new.folder, new.spelling, flags)

    def linkat(
        self, call: Call, old_start: int, old_path: int, new_start: int, new_path: int, flags: int
    ) -> None:
        if as_int(flags) & ~(AT_EMPTY_PATH | _AT_SYMLINK_FOLLOW):
            raise error(errno.EINVAL)
        path = call.read_text(old_path)
        if not path and flags & AT_EMPTY_PATH:
            old = self._resolver.open_file(call, old_start)
        else:
            old = self._resolver.file(call, old_start, path, bool(flags & _AT_SYMLINK_FOLLOW))
        source = through_proc(old.pin(call))
        new = self._new(call, new_start, new_path)
        top = self._judge.check_change(new)
        if isinstance(old, Unnamed):
            self._judge.check_unnamed(old)
        elif not self._lies_freely_in(old, top):
            raise error(errno.EXDEV)  # package managers then copy
        self._kernel("linkat", AT_FDCWD, source, new.folder, new.spelling, _AT_SYMLINK_FOLLOW)

    def _lies_freely_in(self, entry: Entry, top: tuple[int, int]) -> bool:
        try:
            return self._judge.check_change(entry) == top
        except OSError:
            return False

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
