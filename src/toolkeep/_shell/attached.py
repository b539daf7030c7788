"""A command whose three streams a program of the host's holds, as it would those of a child."""

import os
import threading
from contextlib import suppress

from .command import RunningCommand

_CHUNK_BYTES = 4096


class Client:
    """`stdin`, `stdout` and `stderr` are the program's ends of three pipes, and its to close."""

    def __init__(self) -> None:
        self._input, self.stdin = os.pipe()
        self.stdout, output = os.pipe()
        self.stderr, errors = os.pipe()
        self._outputs = {"stdout": output, "stderr": errors}
        os.set_blocking(self._input, False)
        self._pending = b""
        self.has_started = threading.Event()
        self._is_gone = False  # it has closed `stdin`
        self.exit_code: int | None = None

    def write(self, name: str, data: bytes) -> None:
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._outputs[name], data) :]

    def serve(self, command: RunningCommand) -> None:
        """Until the command has ended."""
        process = command.process
        process.wake_for(self._input)

        def attend() -> bool:
            if self._is_gone or command.request.is_cancelled() or process.exit_code is not None:
                command.stop(command.stop_reason or "")
            elif process.has_started:
                self.has_started.set()
                self._pass_input(command)
            self._tell([*command.network.take_notes(), *command.notes.take_interim()])
            return False

        try:
            command.run_until(attend)
        finally:
            self._tell([*command.close(), *filter(None, [command.stop_reason])])
            self.exit_code = process.exit_code

    def close(self) -> None:
        for fd in (self._input, *self._outputs.values()):
            os.close(fd)

    def _pass_input(self, command: RunningCommand) -> None:
        with suppress(BlockingIOError, BrokenPipeError):
            self._pending = self._pending or os.read(self._input, _CHUNK_BYTES)
            self._is_gone = not self._pending
            self._pending = self._pending[command.process.write(self._pending) :]

    def _tell(self, notes: list[str]) -> None:
        self.write("stderr", "".join(f"[{note}]\n" for note in notes).encode(errors="replace"))
