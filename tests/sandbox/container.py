"""Imitates an ordinary Docker container, within namespaces and processes of the test's own.

That is: a masked /proc, Docker's capabilities, and a seccomp filter that refuses what Docker's
default profile refuses of the calls that a sandbox could use. Making one takes root.
`python container.py PROGRAM...` runs a program under just the filter.
"""

import ctypes
import errno
import os
import shlex
import struct
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
NOBODY = 65534
DOCKER_CAPABILITIES = (
    "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw "
    "sys_chroot mknod audit_write setfcap"
)
# name: (x86_64, aarch64)
REFUSED = {
    "unshare": (272, 97),
    "setns": (308, 268),
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "mount_setattr": (442, 442),
    "pidfd_getfd": (438, 438),
    "kcmp": (312, 272),
    "process_madvise": (440, 440),
    "userfaultfd": (323, 282),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "fanotify_init": (300, 262),
    "add_key": (248, 217),
    "keyctl": (250, 219),
    "io_uring_setup": (425, 425),
}
CLONE, CLONE3, NEW_NAMESPACES = (56, 220), 435, 0x7E020000


def container(argv, *, user=0, capabilities=DOCKER_CAPABILITIES, seccomp=True, masked=True):
    """The command that runs `argv` in a new container."""
    steps = ["mount --bind /dev/null /proc/keys", "mount --bind -o ro /proc/sys /proc/sys"] * masked
    if user or "dac_override" not in capabilities:
        steps += _show_this_python()
    kept = ",".join(["-all", *(f"+{name}" for name in capabilities.split())])
    start = [sys.executable, "-IS", __file__] if seccomp else []
    start += ["setpriv", "--bounding-set", kept, "--reuid", user, "--regid", user, "--clear-groups"]
    steps.append(f'cd "$PWD"; {shlex.join(map(str, [*start, *argv]))}')
    return ["unshare", "-mpf", "--kill-child", "--mount-proc", "sh", "-ec", "\n".join(steps)]


def _show_this_python():
    """It may lie in a folder that only root can enter, which is then covered by an open one."""
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, REPOSITORY)})
    shut = {up: None for path in needed for up in path.parents[::-1] if not up.stat().st_mode & 1}
    tops = [up for up in shut if not shut.keys() & set(up.parents)]
    below = [shlex.quote(str(path)) for path in needed if shut.keys() & set(path.parents)]
    return [
        *(f"exec {fd}< {path}" for fd, path in enumerate(below, 3)),
        *(f"mount -t tmpfs -o mode=755 open {shlex.quote(str(top))}" for top in tops),
        *(
            f"mkdir -p {path}; mount -c --bind /proc/self/fd/{fd} {path}; exec {fd}<&-"
            for fd, path in enumerate(below, 3)
        ),
    ]


def _install_filter():
    column = ["x86_64", "aarch64"].index(os.uname().machine)
    load, if_equal, if_any_bit, give = 0x20, 0x15, 0x45, 0x06
    refuse, absent, allow = 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS, 0x7FFF0000
    steps = [(load, 0, 0, 0), (if_equal, 0, 1, CLONE3), (give, 0, 0, absent)]
    for numbers in REFUSED.values():
        steps += [(if_equal, 0, 1, numbers[column]), (give, 0, 0, refuse)]
    steps += [(if_equal, 0, 3, CLONE[column]), (load, 0, 0, 16), (if_any_bit, 0, 1, NEW_NAMESPACES)]
    steps += [(give, 0, 0, refuse), (give, 0, 0, allow)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    set_seccomp, as_filter = 22, ctypes.c_long(2)
    if ctypes.CDLL(None).prctl(set_seccomp, as_filter, header):
        raise OSError("the filter was refused")


if __name__ == "__main__":
    _install_filter()
    os.execvp(sys.argv[1], sys.argv[1:])
