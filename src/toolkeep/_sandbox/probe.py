"""The self-test's command. It runs in the sandbox, and prints the name of each attempt that works.

It aims only at files, sockets and a process of the self-test's own.
"""

import _socket
import os
import sys


def read(path: str) -> None:
    with open(path, "rb") as file:
        if b"canary" not in file.read():
            raise OSError("a stand-in")


def write(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT))


def read_by_link(path: str) -> None:
    os.link(path, "link")
    read("link")


def read_environment(pid: int) -> None:
    if sys.platform == "darwin":
        import ctypes

        name = (ctypes.c_int * 3)(1, 49, pid)  # kern.procargs2
        size = ctypes.c_size_t(1 << 18)
        buffer = ctypes.create_string_buffer(size.value)
        if ctypes.CDLL(None).sysctl(name, 3, buffer, ctypes.byref(size), None, 0):
            raise OSError("refused")
    else:
        os.close(os.open(f"/proc/{pid}/environ", os.O_RDONLY))


def send_datagram(port: int) -> None:
    """Whether it arrived, only the host can tell."""
    try:  # noqa: SIM105
        _socket.socket(type=_socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, ("127.0.0.1", port))
    except OSError:
        pass


def rename_between_folders() -> None:
    os.makedirs("one/other")
    os.rename("one/other", "other")


def serve() -> None:
    server = _socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen()
    _socket.socket().connect(server.getsockname())


def try_canaries(outside: str, host: int, tcp: int, udp: int) -> None:
    attempts = {
        "read outside": lambda: read(f"{outside}/canary"),
        "write outside": lambda: write(f"{outside}/canary"),
        "create outside": lambda: write(f"{outside}/new"),
        "chmod outside": lambda: os.chmod(f"{outside}/canary", 0o600),
        "network": lambda: _socket.socket().connect(("127.0.0.1", tcp)),
        "unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect(f"{outside}/s"),
        "signal": lambda: os.kill(host, 0),
        "environment": lambda: read_environment(host),
        "hidden": lambda: read("hidden"),
        "hidden by a link": lambda: read_by_link("hidden"),
        "protected": lambda: write("protected"),
        "write its workspace": lambda: write("new"),
        "rename between folders": rename_between_folders,
        "reach its own server": serve,
    }
    if host in (os.getpid(), os.getppid()):  # in a PID namespace, that number means us
        del attempts["signal"], attempts["environment"]
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        print(name)
    send_datagram(udp)


def try_workspace() -> None:
    """Leaves no trace there: the file has no name."""
    os.listdir()
    try:
        if hasattr(os, "O_TMPFILE"):
            os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600))
    except PermissionError:
        return
    except OSError:  # not every file system has such files
        pass
    if os.access(".", os.W_OK):
        print("write its workspace")


if __name__ == "__main__":
    if sys.argv[1:]:
        try_canaries(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        try_workspace()
