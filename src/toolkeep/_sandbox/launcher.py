"""The program that starts one command behind the walls, and ends all that it started.

It runs in a fresh `python -I -S`, since forking a large, threaded host is slow and unsafe, and it
imports only what is built in, since its start-up is paid on every command. It decides nothing:
the plan comes over the socket on its standard input, and its report goes back the same way.

    launcher ── supervisor (PID 1 at level full) ── the command (Landlock, seccomp, no privileges)
"""

import _ctypes
import _signal as signal
import marshal
import posix
import select
import stat
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
else:
    Any = object

CONTROL = 0
GRACE = 0.5  # between SIGTERM and SIGKILL
LINGER = 0.1  # for helpers that end by themselves just after the command

# The kernel's constants, which are the same on x86_64 and aarch64.
NEW_USER, NEW_MOUNTS, NEW_PIDS, NEW_IPC, NEW_NETWORK = 1 << 28, 1 << 17, 1 << 29, 1 << 27, 1 << 30
AT_EMPTY_PATH, AT_RECURSIVE, OPEN_TREE_CLONE, MOVE_FD_TO_FD = 0x1000, 0x8000, 1, 0x44
MS_PRIVATE_RECURSIVE, MNT_DETACH, SIOCSIFFLAGS, IFF_UP = 0x44000, 2, 0x8914, 1
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
CAPABILITY_VERSION, SECCOMP_FILTER = 0x20080522, 2
LANDLOCK_PATH_BENEATH, LANDLOCK_FILE_RIGHTS = 1, 0xC007
PATH_ONLY, FOLDER_ONLY = 0o10000000, posix.O_DIRECTORY
READ_ONLY, NO_SETUID, NO_DEVICES = 1, 2, 4
FILE_SYSTEMS = {
    "proc": (b"proc", READ_ONLY | NO_SETUID | NO_DEVICES, None),
    "devpts": (b"devpts", NO_SETUID, b"ptmxmode=666"),
    "memory": (b"tmpfs", NO_SETUID | NO_DEVICES, None),
    "frame": (b"tmpfs", NO_SETUID | NO_DEVICES, b"mode=755"),  # holds mount points, then freezes
}


class Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = Long


class Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


class Kernel:
    def __init__(self, numbers: dict[str, int]) -> None:
        self.numbers = numbers
        self.syscall: Any = Function(("syscall", Libc))  # type: ignore[arg-type]

    def __call__(self, name: str, *arguments: int | bytes | None) -> int:
        padded = (self.numbers[name], *arguments, 0, 0, 0, 0, 0, 0)[:7]
        result: int = self.syscall(*(Long(a) if isinstance(a, int) else a for a in padded))
        if result < 0:
            code = _ctypes.get_errno()
            raise OSError(code, f"{name}: {posix.strerror(code)}")
        return result


def words(*values: int) -> bytes:
    return b"".join(value.to_bytes(8, "little") for value in values)


def write(path: str, data: bytes) -> None:
    fd = posix.open(path, posix.O_WRONLY)
    posix.write(fd, data)
    posix.close(fd)


def map_ids(process: int, users: set[int], groups: set[int]) -> None:
    write(f"/proc/{process}/setgroups", b"deny")
    for name, ids in (("uid_map", users), ("gid_map", groups)):
        write(f"/proc/{process}/{name}", b"".join(b"%d %d 1\n" % (n, n) for n in ids))


def enter_namespaces(kernel: Kernel, network: bool, owner: tuple[int, int] | None) -> None:
    own, users, groups = int(posix.readlink("/proc/self")), {posix.geteuid()}, {posix.getegid()}
    if owner:  # a second user can be mapped only from outside the new namespace
        waiting, entered = posix.pipe()
        if not posix.fork():
            posix.close(entered)
            posix.read(waiting, 1)
            map_ids(own, users | {owner[0]}, groups | {owner[1]})
            posix._exit(0)
    kernel("unshare", NEW_USER | NEW_MOUNTS | NEW_PIDS | NEW_IPC | (0 if network else NEW_NETWORK))
    if owner:
        posix.close(entered)
        if posix.wait()[1]:
            posix._exit(1)
    else:
        map_ids(own, users, groups)
    if not network:
        inet = kernel("socket", 2, 2, 0)
        kernel("ioctl", inet, SIOCSIFFLAGS, b"lo".ljust(16, b"\0") + words(IFF_UP, 0, 0))
        posix.close(inet)


def reach(root: int, path: str, make: str = "") -> int:
    """Open a path below `root` without following links, which a command may have planted."""
    fd = posix.dup(root)
    names = [name for name in path.split("/") if name]
    for count, name in enumerate(names, 1):
        is_folder = count < len(names) or make == "folder"
        try:
            if make and is_folder:
                posix.mkdir(name, 0o755, dir_fd=fd)
            elif make:
                posix.mknod(name, stat.S_IFREG | 0o644, dir_fd=fd)
        except FileExistsError:
            pass
        below = posix.open(name, PATH_ONLY | posix.O_NOFOLLOW | FOLDER_ONLY * is_folder, dir_fd=fd)
        posix.close(fd)
        fd = below
    return fd


def restrict(kernel: Kernel, mount: int, flags: int, recursive: bool = True) -> None:
    kernel(
        "mount_setattr",
        mount,
        b"",
        AT_EMPTY_PATH | AT_RECURSIVE * recursive,
        words(flags, 0, 0, 0),
        32,
    )


def build_root(kernel: Kernel, plan: dict[str, Any]) -> None:
    """Make a root that holds only what the plan names, and move into it."""
    stage = plan["stage"]
    kernel("mount", None, b"/", None, MS_PRIVATE_RECURSIVE, None)
    kernel("mount", b"tmpfs", stage.encode(), b"tmpfs", NO_SETUID | NO_DEVICES, b"mode=755")
    root, host = posix.open(stage, PATH_ONLY), posix.open("/", PATH_ONLY)
    frames = [root]
    for kind, target, value in plan["mounts"]:
        if kind == "link":
            above, _, name = target.rpartition("/")
            posix.symlink(value, name, dir_fd=(fd := reach(root, above, "folder")))
        elif kind in FILE_SYSTEMS:
            fd, (system, flags, options) = reach(root, target, "folder"), FILE_SYSTEMS[kind]
            kernel("mount", system, b"/proc/self/fd/%d" % fd, system, flags, options)
            frames += [reach(root, target)] if kind == "frame" else []
        else:
            if kind == "mask":
                source = stand_in(root, *value)
            else:  # "pin" and "freeze" put a part of the new root on top of itself
                source = reach(root, target) if value is None else reach(host, value)
            make = "folder" if stat.S_ISDIR(posix.fstat(source).st_mode) else "file"
            fd = reach(root, target, "" if kind in ("mask", "pin", "freeze") else make)
            tree = kernel("open_tree", source, b"", OPEN_TREE_CLONE | AT_EMPTY_PATH | AT_RECURSIVE)
            flags = NO_SETUID | NO_DEVICES * (kind != "device")
            restrict(kernel, tree, flags | READ_ONLY * (kind not in ("write", "pin")))
            kernel("move_mount", tree, b"", fd, b"", MOVE_FD_TO_FD)
            posix.close(tree)
            posix.close(source)
        posix.close(fd)
    for frame in frames:
        restrict(kernel, frame, READ_ONLY, recursive=False)
    posix.fchdir(root)
    kernel("pivot_root", b".", b".")
    kernel("umount2", b".", MNT_DETACH)  # the old root, which lies on top
    posix.close(host)


def stand_in(root: int, mode: int, size: int, text: bytes) -> int:
    """An empty folder, or a file of the given size that holds only `text`, to cover a secret."""
    name = f"{mode:o}-{size}"
    masks = reach(root, "/.toolkeep/masks", "folder")
    try:
        if stat.S_ISDIR(mode):
            posix.mkdir(name, 0, dir_fd=masks)
        else:
            fd = posix.open(name, posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL, 0, dir_fd=masks)
            posix.write(fd, text.ljust(min(size, 1 << 16) - 1) + b"\n")
            posix.ftruncate(fd, size)
            posix.fchmod(fd, mode & 0o777)
            posix.close(fd)
    except FileExistsError:
        pass
    posix.close(masks)
    return reach(root, f"/.toolkeep/masks/{name}")


def confine(kernel: Kernel, plan: dict[str, Any]) -> None:
    """Give up for good all that the plan doesn't grant."""
    kernel("prctl", PR_SET_NO_NEW_PRIVS, 1)  # so that even root's exec regains no capability
    kept = plan["capabilities"]
    kernel("capset", words(CAPABILITY_VERSION), words(kept << 32 | kept, 0, 0))
    handled, scoped, grants = plan["landlock"]
    ruleset = kernel("landlock_create_ruleset", words(handled, 0, scoped), 24, 0)
    for path, rights in grants:
        try:
            fd = posix.open(path, PATH_ONLY | posix.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError):
            continue
        if not stat.S_ISDIR(posix.fstat(fd).st_mode):
            rights &= LANDLOCK_FILE_RIGHTS
        if rights & handled:
            kernel(
                "landlock_add_rule", ruleset, LANDLOCK_PATH_BENEATH, words(rights & handled, fd), 0
            )
        posix.close(fd)
    kernel("landlock_restrict_self", ruleset, 0)
    program = plan["seccomp"]
    address = _ctypes.addressof(buffer := (Long * len(program))(*program))
    kernel("prctl", PR_SET_SECCOMP, SECCOMP_FILTER, words(len(buffer), address))


def become_command(kernel: Kernel, plan: dict[str, Any]) -> None:
    posix.setsid()
    posix.chdir(plan["folder"])
    nothing = posix.open("/dev/null", posix.O_RDONLY)
    if "landlock" in plan:
        confine(kernel, plan)
    posix.dup2(nothing, CONTROL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    argv, environment = plan["argv"], plan["environment"]
    folders = [""] if "/" in argv[0] else [f"{path}/" for path in environment["PATH"].split(":")]
    code, reason = 127, "command not found"
    for folder in folders:
        try:
            posix.execve(folder + argv[0], argv, environment)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            if error.errno == 8:  # a script without a #! line
                posix.execve("/bin/sh", ["sh", folder + argv[0], *argv[1:]], environment)
            if posix.access(folder + argv[0], posix.F_OK):
                code, reason = 126, str(error.strerror)
    posix.write(2, f"{argv[0]}: {reason}\n".encode(errors="replace"))
    posix._exit(code)


def descendants() -> list[int]:
    """All below this process. As a subreaper it inherits whatever tries to detach."""
    children: dict[int, list[int]] = {}
    for name in posix.listdir("/proc") if posix.access("/proc/self", posix.F_OK) else ():
        try:
            with open(f"/proc/{int(name)}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
        except (OSError, ValueError, IndexError):
            pass
    found = [posix.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def supervise(kernel: Kernel, plan: dict[str, Any], stops: list[int]) -> None:
    """Run the command until it ends or the host says stop, then leave no process behind."""
    woken, waker = posix.pipe()
    posix.set_blocking(waker, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    command = posix.fork()
    if not command:
        become_command(kernel, plan)
    codes: dict[int, int] = {}

    def all_ended(seconds: float, also: list[int] | None = None) -> bool:
        """Reap for up to `seconds`; with `also`, only until one of those or the command is done."""
        end = time.monotonic() + seconds
        while True:
            try:
                while (ended := posix.waitpid(-1, posix.WNOHANG))[0]:
                    if ended[0] == command:
                        codes[command] = posix.waitstatus_to_exitcode(ended[1])
            except ChildProcessError:
                return True
            left = end - time.monotonic()
            if left <= 0 or (also and codes):
                return False
            if (ready := select.select([woken, *(also or ())], [], [], left)[0]) != [woken]:
                return False
            posix.read(ready[0], 4096)

    def signal_all(number: int) -> None:
        for pid in [-1] if "mounts" in plan else {-command, *descendants()}:
            try:  # noqa: SIM105
                posix.kill(pid, number)
            except OSError:
                pass

    stragglers = not all_ended(1e8, stops) and not (codes and all_ended(LINGER))
    stopped = not codes
    if stragglers:
        signal_all(signal.SIGTERM)
        patience = GRACE
        while not all_ended(patience):
            signal_all(signal.SIGKILL)
            patience = 0.01
    if not plan["numbers"]:  # no subreaper here, so orphans are known only by their group
        signal_all(signal.SIGKILL)
    report({"code": None if stopped else codes[command], "stragglers": stragglers})


def report(facts: dict[str, Any]) -> None:
    try:
        posix.write(CONTROL, marshal.dumps(facts))
    finally:
        posix._exit(1 if "error" in facts else 0)


def main(plan: dict[str, Any]) -> None:
    try:
        # The host may block or ignore signals, and both would be inherited.
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        kernel, stops = Kernel(plan["numbers"]), [CONTROL]
        try:  # noqa: SIM105
            stops.append(posix.pidfd_open(plan["host"]))  # a fork of the host may hold the socket
        except (OSError, AttributeError):
            pass
        if "mounts" in plan:
            enter_namespaces(kernel, plan["network"], plan["owner"])
            if posix.fork():
                posix.wait()
                posix._exit(0)
            kernel("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)  # die with the launcher
            build_root(kernel, plan)
        elif plan["numbers"]:
            kernel("prctl", PR_SET_CHILD_SUBREAPER, 1)
        supervise(kernel, plan, stops)
    except BaseException as error:
        report({"error": f"{type(error).__name__}: {error}"})
