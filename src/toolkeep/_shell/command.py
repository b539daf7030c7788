"""A command that has started, with all that the host keeps for it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from .._config.settings import ShellSettings
from .._sandbox.process import TICK, LaunchError, Process
from .._sandbox.scratch import Scratch
from .._sandbox.spec import SandboxSpec
from .guard import CommandGuard
from .hints import Diagnosis
from .limits import Watch
from .network import CommandNetwork
from .notes import ResultNotes
from .output import Output, Printed
from .request import CommandRequest
from .usage import is_busy

AFTER_OUTPUT_SECONDS = 0.3
SILENT_SECONDS = 1.5  # if it has printed nothing yet


class RunningCommand:
    """The call's thread polls it. If it becomes a job, the job's thread takes over."""

    def __init__(
        self,
        request: CommandRequest,
        spec: SandboxSpec,
        process: Process,
        *,
        guard: CommandGuard,
        notes: ResultNotes,
        settings: ShellSettings,
        scratch: Scratch,
        output: Output,
        network: CommandNetwork,
        watch: Watch | None,
    ) -> None:
        self.request = request
        self.notes = notes
        self.spec = spec
        self.process = process
        self.output = output
        self.network = network
        self.stop_reason: str | None = None
        self._settings = settings
        self._scratch: Scratch | None = scratch  # which lasts while it is held
        self._watch = watch
        self._guard = guard
        process.on_stdout, process.on_stderr = output.add_stdout, output.add_stderr
        process.on_connection = network.serve

    def run_until(self, condition: Callable[[], bool]) -> None:
        """Pass on output and enforce the limits, at most until no process is left."""
        process, watch = self.process, self._watch
        while not (process.has_ended or condition()):
            start = time.time_ns()
            process.poll(watch.interval if watch else TICK)
            self._guard.written.heard_until = start
            if process.has_started:
                self._guard.started()
            self.stop_reason = self.stop_reason or self._guard.failure
            is_running = process.has_started and not (process.has_ended or self.stop_reason)
            if watch and is_running and process.init and (reason := watch.breach(process.init)):
                self.stop(reason, force=True)

    def as_reported(self, code: int | None) -> int | None:
        """A command has failed if a file that it wrote was refused afterwards."""
        return 1 if code == 0 and self.notes.has_unseen_refusal else code

    def stop(self, reason: str, *, force: bool = False) -> None:
        """Any thread may call this. The first reason stands."""
        self.stop_reason = self.stop_reason or reason
        self.process.stop(force=force)

    def hints(self, code: int, printed: Printed, other_jobs: Sequence[str] = ()) -> list[str]:
        """A note on the part of the sandbox that the command seems to have run into, if any."""
        text = self.request.text
        # `… 2>&1 | tail` fails with exit code 0.
        is_mixed = code != 0 or self.request.merge_output or "2>&1" in text
        errors = f"{printed.stdout}\n{printed.stderr}" if is_mixed else printed.stderr
        confinement = self.request.confinement
        diagnosis = Diagnosis(
            self.spec, confinement, self._settings, text, code != 0, errors[-20_000:], other_jobs
        )
        return [f"sandbox: {cause}" for cause in diagnosis.hints()]

    def close(self) -> list[str]:
        """Let go of everything, and return the last notes."""
        with self.process, suppress(LaunchError, OSError):
            if not self.process.has_ended:  # after an error; what follows counts on it being over
                self.process.stop(force=True)
                self.process.wait(bool)
        self.network.close()
        self.output.close()
        if self._watch:
            self._watch.close()
        notes = self.notes.conclude(finished=True)
        self._scratch = None
        return notes


class Pause:
    """A program that takes input has had its say once it has neither printed nor worked for a
    moment."""

    def __init__(self, command: RunningCommand, echoed: int = 0) -> None:
        """`echoed` bytes of what follows are only a terminal's echo."""
        self._command = command
        self._size = command.output.size
        self._answer_start = self._size + echoed
        self._since = time.monotonic()

    def has_come(self) -> bool:
        process, size, now = self._command.process, self._command.output.size, time.monotonic()
        if size != self._size or not process.has_started:
            self._size, self._since = size, now
            return False
        if now > self._since + AFTER_OUTPUT_SECONDS / 3 and process.init and is_busy(process.init):
            self._since = now
        has_answered = size > self._answer_start
        return now - self._since > (AFTER_OUTPUT_SECONDS if has_answered else SILENT_SECONDS)
