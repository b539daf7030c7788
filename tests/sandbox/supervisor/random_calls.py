"""`python random_calls.py SEED` makes random file calls in a new folder and prints the outcomes."""

import errno
import fcntl
import os
import random
import stat
import sys

chance = random.Random(int(sys.argv[1]))
os.mkdir("play")
os.chdir("play")
top = os.open(".", os.O_RDONLY)
FLAGS = [os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_DIRECTORY]


def relative():
    names = chance.choices("abc", k=chance.choice([1, 1, 1, 2, 2, 3]))
    return "/".join(names) + chance.choice([""] * 8 + ["/", "/.", "//"])


def path():
    starts = ["./", f"{os.getcwd()}/", "../play/", "/proc/self/cwd/", f"/dev/fd/{top}/"]
    return chance.choice([""] * 5 + starts) + relative()


def open_file():
    flags = chance.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for flag in chance.sample(FLAGS, chance.randrange(3)):
        flags |= flag
    if flags & os.O_DIRECTORY:
        flags &= ~os.O_CREAT  # kernels differ on that pair
    fd = os.open(path(), flags, 0o666, dir_fd=chance.choice([None, top]))
    try:
        if flags & os.O_ACCMODE:
            os.write(fd, b"text")
        chance.choice([lambda: os.fchmod(fd, 0o750), lambda: os.utime(fd), lambda: None])()
        os.close(os.open(f"/dev/fd/{fd}", os.O_RDONLY))
        return fd, fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK)
    finally:
        os.close(fd)


def set_times():
    name, follow = path(), chance.random() < 0.5
    os.utime(name, ns=(1, 2), follow_symlinks=follow)
    return os.stat(name, follow_symlinks=follow).st_mtime_ns


def set_attribute():
    name = path()
    os.setxattr(name, "user.k", b"v\0w")
    return os.getxattr(name, "user.k"), os.removexattr(name, "user.k")


CALLS = {
    "open": open_file,
    "open again": open_file,
    "mkdir": lambda: os.mkdir(path()),
    "rmdir": lambda: os.rmdir(path()),
    "unlink": lambda: os.unlink(path()),
    "rename": lambda: os.rename(path(), path()),
    "link": lambda: os.link(path(), path(), src_dir_fd=top, follow_symlinks=chance.random() < 0.5),
    "symlink": lambda: os.symlink(relative(), path()),
    "chmod": lambda: os.chmod(path(), chance.choice([0o700, 0o755])),
    "chown": lambda: os.lchown(path(), os.getuid(), -1),
    "truncate": lambda: os.truncate(path(), chance.randrange(9)),
    "umask": lambda: os.umask(chance.choice([0o022, 0o077, 0o002])),
    "utime": set_times,
    "setxattr": set_attribute,
}

os.umask(0o022)
for round_ in range(30):
    for _ in range(60):
        name = chance.choice(list(CALLS))
        try:
            print(round_, name, CALLS[name]())
        except OSError as error:
            names = [str(each).rpartition("play/")[2] for each in (error.filename, error.filename2)]
            print(round_, name, errno.errorcode[error.errno], *names)
    for folder, folders, files in sorted(os.walk("."), reverse=True):
        for entry in sorted(f"{folder}/{name}" for name in folders + files):
            status = os.lstat(entry)
            is_folder = stat.S_ISDIR(status.st_mode)
            print(
                entry, stat.filemode(status.st_mode), status.st_nlink, is_folder or status.st_size
            )
            (os.rmdir if is_folder else os.unlink)(entry)
