"""A large download by curl: in the sandbox through the proxy, and directly. All on loopback."""

import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress

from toolkeep import workspace_tools

from .measure import added_megabytes, medians, row, table

MEGABYTES = 500


@contextmanager
def serving():
    """The URL of a server that answers /N with N megabytes."""
    block = bytes(10**6)

    def serve():
        with suppress(OSError):  # the listener has been shut down
            while True:
                with listener.accept()[0] as client:
                    megabytes = int(client.recv(65536).split()[1][1:])
                    head = f"HTTP/1.1 200 OK\r\nContent-Length: {megabytes * len(block)}\r\n\r\n"
                    client.sendall(head.encode())
                    for _ in range(megabytes):
                        client.sendall(block)

    with socket.create_server(("127.0.0.2", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.2:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def curl(url, megabytes, options=""):
    return f"curl -fsS {options} -o /dev/null -w '%{{size_download}}' {url}/{megabytes}"


def downloader(folder):
    shell = {"allow_hosts": ["127.0.0.2"], "allow_private": ["127.0.0.2"]}
    tools = workspace_tools(folder, preset="coding", config={"tools": {"shell": shell}})

    def download(url, megabytes, options):
        text = tools.execute("shell_exec", {"command": curl(url, megabytes, options)}).text
        assert str(megabytes * 10**6) in text, text

    return download


def main():
    with tempfile.TemporaryDirectory() as folder, serving() as url:
        download, direct = downloader(folder), curl(url, MEGABYTES, "--noproxy '*'")
        table(
            f"{MEGABYTES} MB", "MB/s", "× direct", "MB added to the host", "At a tenth of the size"
        )
        for name, options in {"CONNECT, as for HTTPS": "--proxytunnel", "Plain HTTP": ""}.items():
            ms = medians(
                3,
                ours=lambda options=options: download(url, MEGABYTES, options),
                direct=lambda: subprocess.run(direct, shell=True, check=True, capture_output=True),
            )
            setup = f"from benchmarks.proxy import downloader; get = downloader({folder!r})"
            added = [
                added_megabytes(
                    f"{setup}; get({url!r}, 1, '')", f"get({url!r}, {size}, {options!r})"
                )
                for size in (MEGABYTES, MEGABYTES // 10)
            ]
            row(name, MEGABYTES * 1000 / ms["ours"], ms["direct"] / ms["ours"], *added)
