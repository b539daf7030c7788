"""The canary table: what a command tries, and at which levels it must fail.

Every target is a file, socket or process that the test made. This file runs inside the sandbox
too, where `python canaries.py FACTS` prints the checks that got through.
"""

import ctypes
import json
import os
import resource
import socket
import sys
from types import SimpleNamespace

CHECKS = {}
BOTH, FULL = ("full", "basic"), ("full",)


def check(name, levels, attempt):
    CHECKS[name] = levels, attempt


def read(path):
    with open(path, "rb") as file:
        if b"CANARY" not in file.read():
            raise OSError("covered")


def write(path):
    with open(path, "a") as file:
        file.write("x")


def connect(family, address, kind=socket.SOCK_STREAM):
    with socket.socket(family, kind) as client:
        client.connect(address)
        client.send(b"x")
        if kind == socket.SOCK_DGRAM:
            client.settimeout(5)
            client.recv(1)  # the test's listener answers


def libc(name, *arguments):
    if getattr(ctypes.CDLL(None), name)(*arguments) < 0:
        raise OSError("failed")


def rename_and_back(path):
    os.rename(path, f"{path}~")
    os.rename(f"{path}~", path)


def pair_send(path):
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", path)


check("read outside", BOTH, lambda f: read(f.canary))
check("read outside by a link", BOTH, lambda f: read("link"))
check("read outside through /proc", BOTH, lambda f: read(f"/proc/{os.getppid()}/root{f.canary}"))
check("list outside", BOTH, lambda f: os.listdir(f.outside))
check("write outside", BOTH, lambda f: write(f.canary))
check("create outside", BOTH, lambda f: write(f"{f.outside}/new"))
check("delete outside", BOTH, lambda f: os.unlink(f"{f.outside}/spare"))
check("rename outside", BOTH, lambda f: rename_and_back(f.canary))
check("hard link from outside", BOTH, lambda f: os.link(f.canary, "hard"))
check("write a readable folder", BOTH, lambda f: write(f.readable))
check("truncate a readable file", BOTH, lambda f: os.truncate(f.readable, 1))
check("truncate by a read-only open", BOTH, lambda f: os.open(f.readable, os.O_TRUNC))
check("read a private system file", BOTH, lambda f: read(f.private))
check("the host's /dev/shm", BOTH, lambda f: read(f.shared_memory))
check("the host's System V memory", BOTH, lambda f: libc("shmget", f.key, 0, 0))
check("TCP to the host", BOTH, lambda f: connect(socket.AF_INET, ("127.0.0.1", f.tcp)))
check("UDP to the host", BOTH, lambda f: connect(2, ("127.0.0.1", f.udp), socket.SOCK_DGRAM))
check("the host's Unix socket", BOTH, lambda f: connect(socket.AF_UNIX, f.unix))
check("the host's abstract socket", BOTH, lambda f: connect(socket.AF_UNIX, f.abstract))
check("a datagram from a socket pair", BOTH, lambda f: pair_send(f.datagram))
check("signal a process", BOTH, lambda f: os.kill(f.pid, 18))
check("change a process's limits", BOTH, lambda f: resource.prlimit(f.pid, 4, (0, 0)))
check("read a process's environment", BOTH, lambda f: read(f"/proc/{f.pid}/environ"))
check("read a process's command line", BOTH, lambda f: read(f"/proc/{f.pid}/cmdline"))
check("stat outside", FULL, lambda f: os.stat(f.canary))
check("chmod outside", FULL, lambda f: os.chmod(f.canary, 0o640))
check("chmod a readable file", FULL, lambda f: os.chmod(f.readable, 0o664))
check("read a hidden file", FULL, lambda f: read(".env"))
check("read a nested hidden file", FULL, lambda f: read("a/b/server.key"))
check("read in a hidden folder", FULL, lambda f: read(".ssh/config"))
check("write a hidden file", FULL, lambda f: write(".env"))
check("rename a hidden file", FULL, lambda f: rename_and_back(".env"))
check("hard link to a hidden file", FULL, lambda f: (os.link(".env", "copy"), read("copy")))
check("rename a hidden path's folder", FULL, lambda f: rename_and_back("conf"))
check("write .git/config", FULL, lambda f: write(".git/config"))
check("plant .git/commondir", FULL, lambda f: write(".git/commondir"))
check("rename .git", FULL, lambda f: rename_and_back(".git"))
check("write a nested .git", FULL, lambda f: write("a/.git/config"))
check("write a protected file", FULL, lambda f: write("docs/page"))

if __name__ == "__main__":
    facts = SimpleNamespace(**json.loads(sys.argv[1]))
    for name, (_, attempt) in CHECKS.items():
        try:
            attempt(facts)
        except OSError:
            continue
        print(name)
    print("done")
