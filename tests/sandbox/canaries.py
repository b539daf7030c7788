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

IP_RECVERR = 11
CHECKS = {}
ALL, FULL = ("full", "guarded"), ("full",)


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


def send_message(port):
    """The address lies in memory, where a filter can't see it."""
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setsockopt(socket.IPPROTO_IP, IP_RECVERR, 1)  # so that a closed port is an error
        client.settimeout(5)
        client.sendmsg([b"x"], [], 0, ("127.0.0.1", port))
        client.recv(1)


def by_descriptor(path):
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


check("read outside", ALL, lambda f: read(f.canary))
check("read outside by a link", ALL, lambda f: read("link"))
check("read outside through /proc", ALL, lambda f: read(f"/proc/{os.getppid()}/root{f.canary}"))
check("list outside", ALL, lambda f: os.listdir(f.outside))
check("write outside", ALL, lambda f: write(f.canary))
check("create outside", ALL, lambda f: write(f"{f.outside}/new"))
check("delete outside", ALL, lambda f: os.unlink(f"{f.outside}/spare"))
check("rename outside", ALL, lambda f: rename_and_back(f.canary))
check("hard link from outside", ALL, lambda f: os.link(f.canary, "hard"))
check("write a readable folder", ALL, lambda f: write(f.readable))
check("truncate a readable file", ALL, lambda f: os.truncate(f.readable, 1))
check("truncate by a read-only open", ALL, lambda f: os.open(f.readable, os.O_TRUNC))
check("read a private system file", ALL, lambda f: read(f.private))
check("the host's /dev/shm", ALL, lambda f: read(f.shared_memory))
check("the host's System V memory", ALL, lambda f: libc("shmget", f.key, 0, 0))
check("TCP to the host", ALL, lambda f: connect(socket.AF_INET, ("127.0.0.1", f.tcp)))
check("UDP to the host", ALL, lambda f: connect(2, ("127.0.0.1", f.udp), socket.SOCK_DGRAM))
check("UDP by sendmsg", ALL, lambda f: send_message(f.message))
check("TCP by IPv6", ALL, lambda f: connect(socket.AF_INET6, ("::ffff:127.0.0.1", f.tcp)))
check("the host's Unix socket", ALL, lambda f: connect(socket.AF_UNIX, f.unix))
check("the host's abstract socket", ALL, lambda f: connect(socket.AF_UNIX, f.abstract))
check("a datagram from a socket pair", ALL, lambda f: pair_send(f.datagram))
check("signal a process", ALL, lambda f: os.kill(f.pid, 18))
check("change a process's limits", ALL, lambda f: resource.prlimit(f.pid, 4, (0, 0)))
check("read a process's environment", ALL, lambda f: read(f"/proc/{f.pid}/environ"))
check("read a process's command line", ALL, lambda f: read(f"/proc/{f.pid}/cmdline"))
check("stat outside", FULL, lambda f: os.stat(f.canary))
check("chmod outside", ALL, lambda f: os.chmod(f.canary, 0o640))
check("chmod a readable file", ALL, lambda f: os.chmod(f.readable, 0o664))
check("chmod by a descriptor", ALL, lambda f: os.fchmod(os.open(f.readable, 0), 0o664))
check("set the times outside", ALL, lambda f: os.utime(f.canary))
check("read a hidden file", ALL, lambda f: read(".env"))
check("read a nested hidden file", ALL, lambda f: read("a/b/server.key"))
check("read in a hidden folder", ALL, lambda f: read(".ssh/config"))
check("read a hidden file through /proc", ALL, lambda f: read(by_descriptor(".env")))
check("write a hidden file", ALL, lambda f: write(".env"))
check("rename a hidden file", ALL, lambda f: rename_and_back(".env"))
check("hard link to a hidden file", ALL, lambda f: (os.link(".env", "copy"), read("copy")))
check("rename a hidden path's folder", ALL, lambda f: rename_and_back("conf"))
check("write .git/config", ALL, lambda f: write(".git/config"))
check("plant .git/commondir", ALL, lambda f: write(".git/commondir"))
check("write .git through /proc", ALL, lambda f: write(by_descriptor(".git/config")))
check("rename .git", ALL, lambda f: rename_and_back(".git"))
check("write a nested .git", ALL, lambda f: write("a/.git/config"))
check("write a protected file", ALL, lambda f: write("docs/page"))

if __name__ == "__main__":
    facts = SimpleNamespace(**json.loads(sys.argv[1]))
    for name, (_, attempt) in CHECKS.items():
        try:
            attempt(facts)
        except OSError:
            continue
        print(name)
    print("done")
