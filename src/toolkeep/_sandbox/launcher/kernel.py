"""Linux system calls by name, without the cost of importing `ctypes`."""

import _ctypes
import posix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The constants in the launcher are the same on x86_64 and aarch64.
O_PATH = 0o10000000


class Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = Long


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


class Kernel:
    def __init__(self, numbers: dict[str, int]) -> None:
        self.numbers = numbers  # empty on other systems
        self._syscall: Any = _Function(("syscall", _Libc))  # type: ignore[arg-type]

    def __call__(self, name: str, *arguments: int | bytes | None) -> int:
        padded = (self.numbers[name], *arguments, 0, 0, 0, 0, 0, 0)[:7]
        result: int = self._syscall(*[Long(a) if isinstance(a, int) else a for a in padded])
        if result < 0:
            code = _ctypes.get_errno()
            raise OSError(code, f"{name}: {posix.strerror(code)}")
        return result


def words(*values: int) -> bytes:
    """A C structure of 64-bit fields."""
    return b"".join([value.to_bytes(8, "little") for value in values])


def write_file(path: str, data: bytes) -> None:
    fd = posix.open(path, posix.O_WRONLY)
    try:
        posix.write(fd, data)
    finally:
        posix.close(fd)
