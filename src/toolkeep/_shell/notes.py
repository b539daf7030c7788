"""What the model is told of a command, beside its output."""

import threading
from collections.abc import Callable, Iterable

from .._core.errors import ToolError
from .._core.notes import listed

After = Callable[[bool], Iterable[str]]

_MAX_REASONS, _MAX_PATHS = 5, 1000


class ResultNotes:
    def __init__(self, root: str) -> None:
        self.has_unseen_refusal = False  # the command took a write for done, and it wasn't
        self.errors: list[str] = []  # each makes the next result an error
        self._root = root
        self._notes: list[str] = []
        self._refusals: dict[str, set[str]] = {}  # by reason
        self._callbacks: list[After] = []
        self._interim: list[Callable[[], Iterable[str]]] = []
        self._lock = threading.Lock()

    def add(self, notes: Iterable[str]) -> None:
        self._notes += notes

    def refuse(self, reason: str, path: str, *, is_unseen: bool = False) -> None:
        with self._lock:
            self.has_unseen_refusal |= is_unseen
            if reason in self._refusals or len(self._refusals) < _MAX_REASONS:
                paths = self._refusals.setdefault(reason, set())
                if len(paths) < _MAX_PATHS:
                    paths.add(path.removeprefix(f"{self._root}/"))

    def while_running(self, callback: Callable[[], Iterable[str]]) -> None:
        """Have `callback` called for notes whenever the model looks at the command as a job.

        It is never called beside an `after` callback, nor once the command has finished.
        """
        self._interim.append(callback)

    def after(self, callback: After) -> None:
        """Have `callback(finished)` called when the call returns, however it ends.

        It returns notes for the model. `finished` is False if the command goes on as a job; then
        it is called again, with True, when the job ends. The last one added is called first.
        """
        self._callbacks.append(callback)

    def raise_errors(self, result: object) -> None:
        with self._lock:
            errors, self.errors = self.errors, []
        if errors:
            raise ToolError(f"{'. '.join(errors)}\n{result}")

    def take_interim(self) -> list[str]:
        with self._lock:
            notes = [note for callback in self._interim for note in callback()]
            return notes + self._take_refusals()

    def conclude(self, *, finished: bool) -> list[str]:
        """Call every callback, whatever the others do, and return the notes not yet given."""
        with self._lock:
            notes, self._notes = self._notes + self._take_refusals(), []
            if finished:
                self._interim.clear()
            for callback in reversed(self._callbacks):
                try:
                    notes += callback(finished)
                except Exception as error:  # the command has run, so its result must not be lost
                    notes.append(f"tidying up after the command failed ({error}); tell the user")
            if finished:  # an ended job is remembered, and these hold whole scans
                self._callbacks.clear()
        return notes

    def _take_refusals(self) -> list[str]:
        refusals, self._refusals = self._refusals, {}
        return [
            f"sandbox: refused to change {listed(paths, 5)}: {reason}"
            for reason, paths in refusals.items()
        ]
