"""Where other parts step in before a command starts, and after it ends."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from .._core.cancellation import CancelCheck
from .._sandbox.base import Sandbox
from .._sandbox.spec import Guards, View

ConversationKey = tuple[str | None, str | None]  # the user and the session
After = Callable[[bool], Iterable[str]]


@dataclass
class CommandSetup:
    """A command that is about to start. A hook may change the fields from `environment` on."""

    argv: Sequence[str]
    conversation: ConversationKey
    root: str
    folder: str  # in which the command starts
    scratch: str
    view: View
    backend: type[Sandbox]
    check_cancelled: CancelCheck
    environment: dict[str, str]
    readable: list[str]
    writable: list[str]
    guards: Guards
    notes: list[str] = field(default_factory=list)
    _callbacks: list[After] = field(default_factory=list)
    _watchers: list[Callable[[], Iterable[str]]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def while_running(self, callback: Callable[[], Iterable[str]]) -> None:
        """Have `callback` called for notes whenever the model looks at the command as a job.

        It is never called beside an `after` callback, nor once the command has finished.
        """
        self._watchers.append(callback)

    def interim_notes(self) -> list[str]:
        with self._lock:
            return [note for callback in self._watchers for note in callback()]

    def after(self, callback: After) -> None:
        """Have `callback(finished)` called when the call returns, however it ends.

        It returns notes for the model. `finished` is False if the command goes on as a job; then
        it is called again, with True, when the job ends. The last one added is called first.
        """
        self._callbacks.append(callback)

    def conclude(self, *, finished: bool) -> list[str]:
        """Call every callback, whatever the others do, and return the notes not yet given."""
        with self._lock:
            notes, self.notes = self.notes, []
            if finished:
                self._watchers.clear()
            for callback in reversed(self._callbacks):
                try:
                    notes += callback(finished)
                except Exception as error:  # the command has run, so its result must not be lost
                    notes.append(f"tidying up after the command failed ({error}); tell the user")
            if finished:  # an ended job is remembered, and these hold whole surveys
                self._callbacks.clear()
        return notes


Hook = Callable[[CommandSetup], None]
