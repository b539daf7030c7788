"""Gives the user's browser a way to the ports on which a job listens."""

import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

from .._sandbox.process import Process
from .usage import descendants

MAX_PORTS = 16  # of one job
_LISTENS = "0A"
_LOOPBACK, _V6_LOOPBACK = "0100007F", "0" * 24 + "01000000"


class JobPorts:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._places: dict[int, tuple[str, int]] = {}  # on the host, by the job's port
        self._told = 0
        self._lock = threading.Lock()

    def new_urls(self) -> list[str]:
        """One for each port that hasn't had one."""
        places = self._find()[self._told :]
        self._told += len(places)
        return [f"http://{host}:{port}" for host, port in places]

    def on_the_host(self) -> list[int]:
        return [port for _, port in self._find()]

    def _find(self) -> list[tuple[str, int]]:
        init, places = self._process.init, self._places
        with self._lock, suppress(OSError):  # it has ended, or the system has no /proc
            is_apart = os.readlink(f"/proc/{init}/ns/net") != os.readlink("/proc/self/ns/net")
            for port, host in sorted(_listening(init or 0).items()):
                if port not in places and len(places) < MAX_PORTS:
                    places[port] = ("127.0.0.1", self._forward(port)) if is_apart else (host, port)
        return list(places.values())

    def _forward(self, port: int) -> int:
        """The same number if it is free, since pages often name it."""
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        except OSError:
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        with listener:
            self._process.forward(listener, port)
            return int(listener.getsockname()[1])


def _listening(init: int) -> dict[int, str]:
    """The TCP ports of the processes below an init, each with a host that reaches it."""
    own = set()
    for pid in descendants(init):
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    own.add(os.readlink(f"/proc/{pid}/fd/{name}"))
    ports = {}
    if any(link.startswith("socket:") for link in own):
        tables = filter(Path.exists, (Path(f"/proc/{init}/net", each) for each in ("tcp6", "tcp")))
        for row in (line.split() for table in tables for line in table.read_text().splitlines()):
            if row[3] == _LISTENS and f"socket:[{row[9]}]" in own:
                address, _, port = row[1].partition(":")
                if address == _V6_LOOPBACK:
                    ports[int(port, 16)] = "[::1]"
                elif not address.strip("0") or address.endswith(_LOOPBACK):
                    ports[int(port, 16)] = "127.0.0.1"
    return ports
