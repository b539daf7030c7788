"""What a command has printed that the model hasn't been given yet."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .._policy.secrets.filter import NOTE, Filter, Stream
from .capture import Capture
from .saved import SavedOutput

PassOn = Callable[[str, bytes], None]  # given a stream's name, and more of it


@dataclass(frozen=True)
class Printed:
    stdout: str
    stderr: str
    notes: tuple[str, ...]
    truncated: bool


class Output:
    """One thread may add while another takes."""

    def __init__(
        self,
        max_bytes: int,
        merge: bool,
        save: Callable[[str], SavedOutput] | None,
        secrets: Filter,
        learn_secrets: Callable[[], None],
        pass_on: PassOn | None = None,
    ) -> None:
        """With `pass_on`, nothing is kept."""
        self._pass_on = pass_on
        self._lock = threading.Lock()
        self._captures = {
            name: Capture(max_bytes, save and partial(save, name))
            for name in (["output"] if merge else ["stdout", "stderr"])
        }
        self._first = next(iter(self._captures))
        self._secrets, self._learn_secrets = secrets, learn_secrets
        self.size = 0  # of all that it has printed
        self._streams = {name: Stream(secrets) for name in self._captures}

    def add_stdout(self, data: bytes) -> None:
        self._add(self._first, data)

    def add_stderr(self, data: bytes) -> None:
        self._add("stderr", data)

    def _add(self, name: str, data: bytes) -> None:
        self._learn_secrets()
        with self._lock:
            self.size += len(data)
            self._keep(name, self._streams[name].feed(data))

    def _keep(self, name: str, data: bytes) -> None:
        if self._pass_on:
            self._pass_on(name, data)
        else:
            self._captures[name].add(data)

    def fresh(self) -> list[str]:
        """For progress events: what came since the last look."""
        with self._lock:
            return [text for capture in self._captures.values() if (text := capture.fresh())]

    def unread(self) -> list[str]:
        """Of each stream, what `take` would give."""
        with self._lock:
            self._flush(Stream.pause)
            return [capture.peek() for capture in self._captures.values()]

    def take(self, max_bytes: int, *, more_to_come: bool) -> Printed:
        with self._lock:
            self._flush(Stream.pause if more_to_come else Stream.finish)
            has_secrets = bool(self._secrets.replaced)
            self._secrets.replaced.clear()
            taken = self._captures
            self._captures = {name: each.hand_over(more_to_come) for name, each in taken.items()}
        stdout, stderr = taken[self._first], taken.get("stderr")
        errors = stderr.text(max(max_bytes // 2, max_bytes - stdout.size)) if stderr else ""
        output = stdout.text(max_bytes - len(errors.encode()))
        notes = [note for name, capture in taken.items() for note in capture.conclude(name)]
        notes += [NOTE] if has_secrets else []
        truncated = any(capture.is_cut for capture in taken.values())
        return Printed(output, errors, tuple(dict.fromkeys(notes)), truncated)

    def close(self) -> None:
        """Close any file that is being written. What is in memory can still be taken."""
        with self._lock:
            self._flush(Stream.finish)
            for capture in self._captures.values():
                capture.close()

    def _flush(self, rest_of: Callable[[Stream], bytes]) -> None:
        for name, stream in self._streams.items():
            self._keep(name, rest_of(stream))
