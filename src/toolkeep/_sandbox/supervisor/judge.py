"""Keeps a command within its folders, and decides which of its changes wait for the host."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import time
import unicodedata

from .announcing import Host, has_no_writer
from .calls import Call, error
from .paths import Changed, Entry, Identity, identity, through_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..launcher.plans import Attention, Supervision

READ, CREATE, WRITE, ATTRIBUTES = "read", "create", "write", "attributes"
RENAME, EXCHANGE, LINK, SYMLINK, DELETE = "rename", "exchange", "link", "symlink", "delete"

# For about this long, a file that the command has made holds nobody else's work.
_FRESH_SECONDS = 0.5
# In each such stretch these wait in any case, so that the host's death leaves none unrecorded.
_FIRST_CHANGES = 16
_MAX_REMEMBERED = 4096
_MAX_OWN = 1 << 17


class _Names:
    """Matches names against patterns that have `*` at their ends alone, whatever the case."""

    def __init__(self, patterns: Iterable[str]) -> None:
        kinds: dict[tuple[bool, bool], list[bytes]] = {}
        for pattern in patterns:
            kind = pattern.startswith("*"), pattern.endswith("*")
            kinds.setdefault(kind, []).append(_folded(os.fsencode(pattern.strip("*"))))
        self._whole = frozenset(kinds.get((False, False), ()))
        self._starts = tuple(kinds.get((False, True), ()))
        self._ends = tuple(kinds.get((True, False), ()))
        self._parts = kinds.get((True, True), [])

    def match(self, name: bytes) -> bool:
        name = _folded(name)
        if name in self._whole or name.startswith(self._starts) or name.endswith(self._ends):
            return True
        return bool(self._parts) and any(part in name for part in self._parts)


def _folded(name: bytes) -> bytes:
    """Some file systems, such as a Mac's that is shared with a container, ignore case and form."""
    if name.isascii():
        return name.lower()
    return os.fsencode(unicodedata.normalize("NFC", os.fsdecode(name)).casefold())


class _Marked:
    """Tells a file that may be a key. The host may not have come upon it yet."""

    def __init__(self, names: list[str], marks: list[str], max_bytes: int) -> None:
        self._names = _Names(names)
        self._marks = [mark.encode() for mark in marks]
        self._max_bytes = max_bytes

    def match(self, call: Call, file: Entry) -> bool:
        size = file.status.st_size if file.status and file.kind == stat.S_IFREG else 0
        if not 0 < size <= self._max_bytes:
            return False
        if b"." in file.name[1:] and not self._names.match(file.name):
            return False
        try:
            content = os.read(_reading(call, file), size)
        except OSError:
            return True
        return any(mark in content for mark in self._marks)


class _Place:
    """What follows from a folder's path alone."""

    def __init__(self) -> None:
        self.top: bytes | None = None  # the writable folder that it lies in
        self.is_announced = False
        self.is_readable = False
        self.is_configuration = False
        self.asks_to_read = self.asks_to_change = False


class Judge:
    def __init__(self, plan: Supervision, host: Host, lock: int) -> None:
        self._host = host
        self._lock = lock
        self._outside = plan["errno_outside"]
        self._announced = set(map(os.fsencode, plan["announced"]))
        self._writable = self._announced.union(map(os.fsencode, plan["scratch"]))
        self._readable = set(map(os.fsencode, plan["readable"]))
        self._configuration = set(map(os.fsencode, plan["configuration"]))
        self._pinned = {folder for top in self._writable for folder in _upwards(top)}
        self._marked = _Marked(*plan["marked"])
        self._is_locked = False
        self._made: set[Identity] = set()
        self._made_before: set[Identity] = set()
        self._own: set[int] = set()  # a hash for each file that it made, and has not moved
        self._statuses: dict[int, int] = {}  # by thread: its file in /proc, kept open
        self._expires = 0.0
        self._changes = 0  # in this stretch of `_FRESH_SECONDS`
        self.attend_to(plan["attention"])

    def attend_to(self, attention: Attention) -> None:
        """Any thread may call this."""
        self._to_read, self._to_change = _Names(attention["read"]), _Names(attention["change"])
        self._places: dict[bytes, _Place] = {}

    def begin_change(self, *, alone: bool = False) -> None:
        """Before a path is resolved. No folder that other commands could judge by is renamed
        meanwhile; with `alone`, they change nothing at all."""
        fcntl.flock(self._lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        self._is_locked = True
        if (now := time.monotonic()) > self._expires:
            is_recent = now < self._expires + _FRESH_SECONDS
            self._made_before, self._made = self._made if is_recent else set(), set()
            while self._statuses:
                os.close(self._statuses.popitem()[1])
            self._expires, self._changes = now + _FRESH_SECONDS, 0

    def end_change(self) -> None:
        if self._is_locked:
            self._is_locked = False
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def check_read(self, call: Call, entry: Entry) -> int | None:
        """Returns a file to read in its place, if the host serves one."""
        place = self._place(entry.above)
        if not place.is_readable or place.is_configuration:
            self._check_readable(entry)
        if not (place.asks_to_read or self._to_read.match(entry.name) or self._is_key(call, entry)):
            return None
        # The host judges by the path, which must lead to this very file all the while.
        if not self._is_locked:
            self.begin_change()
            raise Changed
        served = self._host.ask(call, (READ, entry.path, None, entry.kind, 0))
        if served is None and not entry.is_unchanged():
            raise Changed
        return served

    def top_of(self, entry: Entry) -> bytes:
        """The writable folder that the entry is, or lies in. Raises if there is none."""
        return self.top_at(entry.path)

    def top_at(self, path: bytes) -> bytes:
        top = path if path in self._writable else self._place(path.rpartition(b"/")[0]).top
        if top is None:
            raise error(self._outside)
        return top

    def check_removal(self, entry: Entry) -> bytes:
        """For taking the name away, or giving it to another file."""
        if entry.path in self._pinned or entry.name == b".":
            raise error(errno.EBUSY)
        return self.top_of(entry)

    def announce(
        self,
        call: Call,
        action: str,
        entry: Entry,
        kind: int,
        source: Entry | bytes | None = None,
    ) -> int | None:
        """Returns when the change may be made; with a file to write in its place, if it is served.

        `kind` is that of the file which the change is about. `source` is what is renamed or
        linked, or the text of a symbolic link.
        """
        is_announced = self.top_of(entry) in self._announced
        call.confirm()
        if not is_announced:
            return None
        links = entry.status.st_nlink if entry.status and kind == stat.S_IFREG else 0
        # What a folder or a symbolic link brings to a place can't be told from its name.
        brings_more = source is not None and kind in (stat.S_IFDIR, stat.S_IFLNK)
        # Both halves of an exchange wait, or the first could be told of and the second refused.
        is_notable, moved = brings_more or action == EXCHANGE or self._is_named(entry), None
        is_notable = is_notable or (action == WRITE and self._is_key(call, entry))
        waits = self._is_old(entry)
        if isinstance(source, Entry):
            is_notable, waits = is_notable or self._is_named(source), waits or self._is_old(source)
            is_notable = is_notable or self._is_key(call, source)
            moved, source = source, source.path
        self._changes += 1
        if not (waits or is_notable or self._changes <= _FIRST_CHANGES):
            self._host.tell((action, entry.path, source, kind, links))
            return None
        is_file = is_notable and kind == stat.S_IFREG
        is_shared = bool(moved and is_file and _can_change_unseen(call, moved))
        notice = action, entry.path, source, kind, links
        served = self._host.ask(call, notice, is_notable=is_notable, is_shared=is_shared)
        if links > 1:  # the host may have put a copy in its place
            entry.refresh()
        return served

    def tell_if_fresh(self, call: Call, status: os.stat_result, path: bytes) -> bool:
        """A shorter way for the attributes of a file that the command has just made."""
        above, _, name = path.rpartition(b"/")
        place = self._place(above)
        if not (self._is_fresh(status) and place.top):
            return False
        if place.is_announced and (place.asks_to_change or self._to_change.match(name)):
            return False
        call.confirm()
        if place.is_announced:
            self._host.tell((ATTRIBUTES, path, None, stat.S_IFMT(status.st_mode), status.st_nlink))
        return True

    def note_made(self, entry: Entry, status: os.stat_result) -> None:
        self._made.add(file := identity(status))
        if len(self._own) < _MAX_OWN:
            self._own.add(hash((file, entry.path)))

    def note_gone(self, entry: Entry, *, keeps_file: bool) -> None:
        """The file has lost this name. If it is gone, the user's next one may get its inode."""
        if entry.status:
            self._own.discard(hash((file := identity(entry.status), entry.path)))
            if not keeps_file:
                self._made.discard(file)
                self._made_before.discard(file)

    def has_made(self, entry: Entry) -> bool:
        """Under this very name, however long ago."""
        return entry.status is not None and hash((identity(entry.status), entry.path)) in self._own

    def adopt_umask(self, call: Call) -> None:
        """It is read each time: if `umask` were handed over, a signal could make it fail."""
        for is_last_try in (False, True):
            if (fd := self._statuses.get(call.thread)) is None:
                fd = self._statuses[call.thread] = os.open(b"/proc/%d/status" % call.thread, 0)
            try:
                start = os.pread(fd, 128, 0)
                break
            except ProcessLookupError:  # the id has gone to another thread
                os.close(self._statuses.pop(call.thread))
                if is_last_try:
                    raise
        os.umask(int(start.partition(b"\nUmask:\t")[2][:4], 8))

    def _is_old(self, entry: Entry) -> bool:
        return entry.status is not None and not self._is_fresh(entry.status)

    def _is_named(self, entry: Entry) -> bool:
        return self._place(entry.above).asks_to_change or self._to_change.match(entry.name)

    def _is_key(self, call: Call, entry: Entry) -> bool:
        is_users = self._place(entry.above).is_announced and not self.has_made(entry)
        return is_users and self._marked.match(call, entry)

    def _is_fresh(self, status: os.stat_result) -> bool:
        file = identity(status)
        return file in self._made or file in self._made_before

    def _check_readable(self, entry: Entry) -> None:
        """Root owns /etc/shadow even without privileges, so the mode alone wouldn't stop it."""
        place = self._place(entry.path)
        if not place.is_readable:
            raise error(errno.EACCES)
        if place.is_configuration and entry.status:
            above = (each for each in _upwards(entry.above) if self._place(each).is_configuration)
            folders = (os.stat(each).st_mode for each in above)
            is_public = entry.status.st_mode & stat.S_IROTH
            if not is_public or any(mode & 0o5 != 0o5 for mode in folders):
                raise error(errno.EACCES)

    def _place(self, path: bytes) -> _Place:
        places = self._places
        if (place := places.get(path)) is None:
            if len(places) > _MAX_REMEMBERED:
                places.clear()
            place = places[path] = self._new_place(path)
        return place

    def _new_place(self, path: bytes) -> _Place:
        place, folders = _Place(), _upwards(path)
        place.top = next((each for each in folders if each in self._writable), None)
        place.is_announced = place.top in self._announced
        top = place.top or next((each for each in folders if each in self._readable), None)
        place.is_readable = top is not None
        place.is_configuration = not place.top and not self._configuration.isdisjoint(folders)
        names = path[(top or b"").rfind(b"/") + 1 :].split(b"/")
        place.asks_to_read = any(map(self._to_read.match, names))
        place.asks_to_change = any(map(self._to_change.match, names))
        return place


def _can_change_unseen(call: Call, file: Entry) -> bool:
    """Whether it has another name, or is open for writing."""
    assert file.status
    try:
        fd = _reading(call, file)
    except OSError:
        return True
    return file.status.st_nlink > 1 or not has_no_writer(fd)


def _reading(call: Call, file: Entry) -> int:
    return call.hold(os.open(through_proc(file.pin(call)), os.O_RDONLY | os.O_NONBLOCK))


def _upwards(path: bytes) -> list[bytes]:
    """The path and each folder above it. The last is empty, and stands for /."""
    folders = [path]
    while path:
        path = path.rpartition(b"/")[0]
        folders.append(path)
    return folders
