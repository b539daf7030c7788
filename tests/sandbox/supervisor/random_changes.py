"""`python random_changes.py SEED` changes the tree in `play` at random, from three processes.

Whatever it writes or truncates gets a size, and whatever it chmods a mode, that no file began with.
"""

import contextlib
import ctypes
import os
import random
import sys

AT_FDCWD, RENAME_EXCHANGE = -100, 2
libc = ctypes.CDLL(None)


def change_at_random(chance):
    def path():
        return "/".join(["play", *chance.choices("abcd", k=chance.choice([1, 1, 2, 2, 2, 3]))])

    def write(flags):
        fd = os.open(path(), os.O_WRONLY | flags, 0o644)
        os.write(fd, b"x" * 100)
        os.close(fd)

    def exchange():
        libc.renameat2(AT_FDCWD, path().encode(), AT_FDCWD, path().encode(), RENAME_EXCHANGE)

    changes = [
        lambda: write(os.O_CREAT | os.O_EXCL),
        lambda: write(chance.choice([os.O_CREAT | os.O_TRUNC, os.O_APPEND])),
        lambda: os.truncate(path(), 1),
        lambda: os.mkdir(path(), 0o755),
        lambda: os.rmdir(path()),
        lambda: os.unlink(path()),
        lambda: os.rename(path(), path()),
        exchange,
        lambda: os.link(path(), path(), follow_symlinks=False),
        lambda: os.symlink(chance.choice("abcd"), path()),
        lambda: os.chmod(path(), 0o700),
    ]
    for _ in range(60):
        with contextlib.suppress(OSError):
            chance.choice(changes)()


os.umask(0o022)
for number in range(3):
    if not os.fork():
        change_at_random(random.Random(f"{sys.argv[1]} {number}"))
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(3)]))  # noqa: C419
