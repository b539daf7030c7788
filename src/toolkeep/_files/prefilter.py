"""Rules out the files that can't match a search, at a fraction of the cost of searching them.

This file is also the program of the processes that `prefilter_pool` starts. They must be at work
within milliseconds, so it imports nothing of toolkeep's, and little else.
"""

import _socket
import marshal
import os
import sys

OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
MAX_FOLDERS = 12  # in a batch
_HEAD_BYTES = 8192  # in which a NUL may mean UTF-16, or binary data
_BUFFER_BYTES = 1 << 20


def compiled(source: bytes, ignore_case: bool):  # type: ignore[no-untyped-def]
    import re2

    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    options.case_sensitive, options.max_mem = not ignore_case, 64 << 20
    return re2.compile(source, options)


class Prefilter:
    """For a `needle`, whose ASCII is the same in every narrow encoding, or else for a regex."""

    def __init__(self, needle: bytes | None, source: bytes, ignore_case: bool) -> None:
        self.arguments = needle, source, ignore_case
        self._needle = needle
        self._regex = None if needle else compiled(source, ignore_case)
        self._buffer = bytearray(_BUFFER_BYTES)

    def check(self, folder: int, names: list[str]) -> bytes:
        """A byte for each file in the open folder: 0 if it surely has no match, else 1."""
        verdicts = bytearray(len(names))
        for number, name in enumerate(names):
            try:
                fd = os.open(name, OPEN_FLAGS, dir_fd=folder)
                try:
                    # A notebook is searched as it is shown, and not as it is stored.
                    verdicts[number] = name.lower().endswith(".ipynb") or self._may_match(fd)
                finally:
                    os.close(fd)
            except OSError:
                verdicts[number] = True
        return bytes(verdicts)

    def _may_match(self, fd: int) -> bool:
        data = self._buffer
        size = os.readv(fd, (data,))
        if size == _BUFFER_BYTES or data.find(0, 0, min(size, _HEAD_BYTES)) >= 0:
            return True
        if data.startswith(b"%PDF-", 0, size):  # the search names the documents that it skips
            return True
        if self._regex is None:
            return data.find(self._needle or b"", 0, size) >= 0
        text = bytes(memoryview(data)[:size])
        if not text.isascii():
            try:
                text.decode()
            except UnicodeDecodeError:
                return True
            text = text.removeprefix(b"\xef\xbb\xbf")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n") if b"\n" in text else text.replace(b"\r", b"\n")
        return bool(self._regex.search(text))


def message(value: object) -> bytes:
    body = marshal.dumps(value)  # type: ignore[arg-type]
    return len(body).to_bytes(4, "little") + body


def _receive(channel: _socket.socket) -> tuple[bytes, list[int]]:
    """The next message and the descriptors that came with it. Exits when the host is gone."""
    header, attached, _, _ = channel.recvmsg(4, _socket.CMSG_SPACE(4 * MAX_FOLDERS))
    size = int.from_bytes(header, "little")
    body = channel.recv(size, _socket.MSG_WAITALL)
    if not body or len(body) < size:
        sys.exit()
    return body, [fd for _, _, data in attached for fd in memoryview(data).cast("i")]


def _serve() -> None:
    """Say when ready, then answer each batch of folders with its files' verdicts."""
    channel = _socket.socket(fileno=0)
    library, arguments = marshal.loads(_receive(channel)[0])
    sys.path.append(library)
    prefilter = Prefilter(*arguments)
    channel.sendall(b"\0")
    while True:
        body, folders = _receive(channel)
        groups = zip(folders, marshal.loads(body), strict=True)
        channel.sendall(b"".join([prefilter.check(folder, names) for folder, names in groups]))
        for folder in folders:
            os.close(folder)


if __name__ == "__main__":
    _serve()
