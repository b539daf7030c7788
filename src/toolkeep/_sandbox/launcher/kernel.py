"""Linux system calls by name, without the cost of importing `ctypes`."""

import _ctypes
import errno
import posix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The constants in the launcher are the same on x86_64 and aarch64.
O_PATH = 0o10000000
RESOLVE_NO_XDEV, RESOLVE_NO_MAGICLINKS, RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH = 1, 2, 4, 8


class Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class _Char(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "c"


class _Text(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "z"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = Long


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


_ZERO, _ONE, _HOW_SIZE = Long(0), Long(1), Long(24)


class Kernel:
    def __init__(self, numbers: dict[str, int]) -> None:
        self.numbers = numbers  # empty on other systems
        self._syscall: Any = _Function(("syscall", _Libc))  # type: ignore[arg-type]
        self._hows: dict[tuple[int, int], bytes] = {}
        self._openat2 = Long(numbers.get("openat2", -1))

    def __call__(self, name: str, *arguments: int | bytes | None) -> int:
        padded = (self.numbers[name], *arguments, 0, 0, 0, 0, 0, 0)[:7]
        result: int = self._syscall(*[Long(a) if isinstance(a, int) else a for a in padded])
        if result < 0:
            code = _ctypes.get_errno()
            raise OSError(code, f"{name}: {posix.strerror(code)}")
        return result

    def open(self, folder: int, path: bytes, flags: int, resolve: int) -> int:
        """openat2(2), which the supervisor calls too often for the general way."""
        if (how := self._hows.get((flags, resolve))) is None:
            how = self._hows[flags, resolve] = words(flags, 0, resolve)
        fd: int = self._syscall(self._openat2, folder, path, how, _HOW_SIZE)
        if fd < 0:
            raise OSError(_ctypes.get_errno(), "openat2")
        return fd

    def write_memory(self, thread: int, address: int, data: bytes) -> None:
        local, remote = words(_address_of(data), len(data)), words(address, len(data))
        self("process_vm_writev", thread, local, 1, remote, 1)

    def with_buffer(self, name: str, first: int, second: int, third: int, data: bytes) -> bytes:
        """For a call whose fourth argument is a `struct iovec`, which it may fill."""
        self(name, first, second, third, words(_address_of(data), len(data)))
        return data


class MemoryReader:
    """Reads from other processes, on one thread."""

    def __init__(self, max_bytes: int) -> None:
        self._read: Any = _Function(("process_vm_readv", _Libc))  # type: ignore[arg-type]
        self._buffer = (_Char * max_bytes)()
        self._local = (Long * 2)(_ctypes.addressof(self._buffer), max_bytes)
        self._remote = (Long * 2)()
        self._max_bytes = max_bytes

    def read(self, thread: int, address: int, size: int) -> bytes:
        """Less, if the rest isn't mapped."""
        if size <= self._max_bytes:
            self._remote[0], self._remote[1] = address, size
            count = self._read(thread, self._local, _ONE, self._remote, _ONE, _ZERO)
            if count >= 0:
                return self._buffer[:count]  # type: ignore[return-value]
            if _ctypes.get_errno() not in (errno.EPERM, errno.ENOSYS):  # as some containers say
                raise OSError(errno.EFAULT, "process_vm_readv")
        memory = posix.open(b"/proc/%d/mem" % thread, posix.O_RDONLY)
        try:
            return posix.pread(memory, size, address)
        except OSError:
            raise OSError(errno.EFAULT, "pread") from None
        finally:
            posix.close(memory)


def _address_of(data: bytes) -> int:
    pointer = _Text(data)
    return int(Long.from_address(_ctypes.addressof(pointer)).value)


def words(*values: int) -> bytes:
    """A C structure of 64-bit fields."""
    return b"".join([value.to_bytes(8, "little") for value in values])


def write_file(path: str, data: bytes) -> None:
    fd = posix.open(path, posix.O_WRONLY)
    try:
        posix.write(fd, data)
    finally:
        posix.close(fd)
