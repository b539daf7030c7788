"""In the launcher: builds a command's root from a list of mounts."""

from __future__ import annotations

import posix
import stat

from .kernel import O_PATH, Kernel, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Mount

STAND_INS = "/.toolkeep/stand-ins"
_SHUT_FILE, _SHUT_FOLDER = "/.toolkeep/shut-file", "/.toolkeep/shut-folder"
_AT_EMPTY_PATH, _AT_RECURSIVE, _OPEN_TREE_CLONE, _MOVE_FD_TO_FD = 0x1000, 0x8000, 1, 0x44
_MS_PRIVATE_RECURSIVE, _MNT_DETACH = 0x44000, 2
_READ_ONLY, _NO_SETUID, _NO_DEVICES = 1, 2, 4
_PLAIN = _NO_SETUID | _NO_DEVICES
_FILE_SYSTEMS = {
    "proc": (b"proc", _PLAIN | _READ_ONLY, None),
    "devpts": (b"devpts", _NO_SETUID, b"ptmxmode=666"),
    "memory": (b"tmpfs", _PLAIN, None),
    "frame": (b"tmpfs", _PLAIN, b"mode=755"),  # holds mount points, then becomes read-only
}
_BINDS = {
    "write": _PLAIN,
    "pin": _PLAIN,
    "read": _PLAIN | _READ_ONLY,
    "freeze": _PLAIN | _READ_ONLY,
    "mask": _PLAIN | _READ_ONLY,
    "device": _NO_SETUID | _READ_ONLY,
}


class Root:
    def __init__(self, kernel: Kernel, stage: str) -> None:
        self._kernel = kernel
        kernel("mount", None, b"/", None, _MS_PRIVATE_RECURSIVE, None)
        kernel("mount", b"tmpfs", stage.encode(), b"tmpfs", _PLAIN, b"mode=755")
        self._root = posix.open(stage, O_PATH)
        posix.mkdir(_SHUT_FOLDER[1:].partition("/")[0], 0o755, dir_fd=self._root)
        posix.mkdir(_SHUT_FOLDER[1:], 0, dir_fd=self._root)
        posix.mknod(_SHUT_FILE[1:], stat.S_IFREG, dir_fd=self._root)
        self._frames = [posix.dup(self._root)]

    def build(self, mounts: list[Mount]) -> None:
        host = posix.open("/", O_PATH)
        for kind, target, source in mounts:
            if source is None:
                self._mount_new(kind, target)
            elif kind == "link":
                above, _, name = target.rpartition("/")
                fd = reach(self._root, above, make="folder")
                _unlink(fd, name)
                posix.symlink(source, name, dir_fd=fd)
                posix.close(fd)
            else:
                fd = reach(host, source)
                point = reach(self._root, target, "folder" if _is_folder(fd) else "file")
                self._bind(kind, fd, point)
                posix.close(point)
        posix.close(host)

    def guard(self, mounts: list[Mount]) -> None:
        for kind, target, stand_in in mounts:
            try:  # noqa: SIM105
                self._guard(kind, target, stand_in)
            except (FileNotFoundError, NotADirectoryError):  # it has gone since the host looked
                pass

    def enter(self) -> None:
        for frame in self._frames:
            self._set_flags(frame, _READ_ONLY, _AT_EMPTY_PATH)
            posix.close(frame)
        posix.fchdir(self._root)
        self._kernel("pivot_root", b".", b".")
        self._kernel("umount2", b".", _MNT_DETACH)  # the old root, which lies on top

    def _guard(self, kind: str, target: str, stand_in: str | None) -> None:
        fd = reach(self._root, target)
        try:
            # Unless it is masked, a part of the root goes on top of itself.
            source = self._cover(stand_in, _is_folder(fd)) if kind == "mask" else posix.dup(fd)
            self._bind(kind, source, fd)
        finally:
            posix.close(fd)

    def _cover(self, stand_in: str | None, is_folder: bool) -> int:
        """The stand-in, if there is one and it still fits; otherwise something that is shut."""
        if stand_in:
            try:
                fd = reach(self._root, stand_in)
            except FileNotFoundError:
                return self._cover(None, is_folder)
            if _is_folder(fd) == is_folder:
                return fd
            posix.close(fd)
        return reach(self._root, _SHUT_FOLDER if is_folder else _SHUT_FILE)

    def _mount_new(self, kind: str, target: str) -> None:
        system, flags, options = _FILE_SYSTEMS[kind]
        fd = reach(self._root, target, make="folder")
        self._kernel("mount", system, b"/proc/self/fd/%d" % fd, system, flags, options)
        posix.close(fd)
        if kind == "frame":
            self._frames.append(reach(self._root, target))

    def _bind(self, kind: str, source: int, target: int) -> None:
        """Closes `source`."""
        whole = _AT_EMPTY_PATH | _AT_RECURSIVE
        try:
            tree = self._kernel(
                "open_tree", source, b"", _OPEN_TREE_CLONE | posix.O_CLOEXEC | whole
            )
        finally:
            posix.close(source)
        try:
            self._set_flags(tree, _BINDS[kind], whole)
            self._kernel("move_mount", tree, b"", target, b"", _MOVE_FD_TO_FD)
        finally:
            posix.close(tree)

    def _set_flags(self, mount: int, flags: int, extent: int) -> None:
        self._kernel("mount_setattr", mount, b"", extent, words(flags, 0, 0, 0), 32)


def reach(root: int, path: str, make: str = "") -> int:
    """Open a path below `root` without following links, which a command may have planted."""
    fd = posix.dup(root)
    names = [name for name in path.split("/") if name]
    for count, name in enumerate(names, 1):
        is_folder = count < len(names) or make == "folder"
        try:
            below = _open(fd, name, is_folder, bool(make))
        finally:
            posix.close(fd)
        fd = below
    return fd


def _open(folder: int, name: str, is_folder: bool, make: bool) -> int:
    try:
        if make and is_folder:
            posix.mkdir(name, 0o755, dir_fd=folder)
        elif make:
            posix.mknod(name, stat.S_IFREG | 0o644, dir_fd=folder)
    except FileExistsError:
        mode = posix.lstat(name, dir_fd=folder).st_mode
        if not stat.S_ISDIR(mode) and (is_folder or stat.S_ISLNK(mode)):
            posix.unlink(name, dir_fd=folder)  # an earlier command left it in its own folder
            return _open(folder, name, is_folder, make)
    flags = O_PATH | posix.O_NOFOLLOW | (posix.O_DIRECTORY if is_folder else 0)
    return posix.open(name, flags, dir_fd=folder)


def _unlink(folder: int, name: str) -> None:
    """What is there is left from an earlier command, in a folder of its own."""
    try:  # noqa: SIM105
        posix.unlink(name, dir_fd=folder)
    except FileNotFoundError:
        pass


def _is_folder(fd: int) -> bool:
    return stat.S_ISDIR(posix.fstat(fd).st_mode)
