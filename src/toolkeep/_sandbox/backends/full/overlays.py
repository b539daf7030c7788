"""In the launcher: views of the user's package caches, whose changes go to the scratch folder."""

import posix

from ...launcher.kernel import O_PATH, Kernel

_NO_SETUID_OR_DEVICES = 6


def overlay(kernel: Kernel, cache: str, layer: str) -> None:
    """Mount it at the layer's `merged`. Where that fails, commands get an empty cache there."""
    for path in (layer, f"{layer}/upper", f"{layer}/work", f"{layer}/merged"):
        try:  # noqa: SIM105
            posix.mkdir(path)
        except FileExistsError:
            pass
    _forget_last_mount(f"{layer}/work/work/incompat/volatile")
    # By descriptor, since a comma or colon in a path would end the option.
    fds = [posix.open(path, O_PATH) for path in (cache, f"{layer}/upper", f"{layer}/work")]
    folders = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d"
    options = folders % tuple(fds) + b",userxattr,volatile"  # or unmounting would sync the disk
    try:
        target = f"{layer}/merged".encode(errors="surrogateescape")
        kernel("mount", b"overlay", target, b"overlay", _NO_SETUID_OR_DEVICES, options)
        posix.mkdir(f"{layer}/mounted")  # which tells the host
    except OSError:
        pass
    finally:
        for fd in fds:
            posix.close(fd)


def _forget_last_mount(marker: str) -> None:
    """The kernel won't use a volatile layer twice, for fear of a crash in between."""
    try:
        posix.unlink(f"{marker}/dirty")
        posix.rmdir(marker)
    except OSError:
        pass
