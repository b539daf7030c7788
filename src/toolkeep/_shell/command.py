"""A command that has started, with all that the host keeps for it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from .._config.settings import ShellSettings
from .._core.cancellation import CancelCheck
from .._sandbox.base import Sandbox
from .._sandbox.process import TICK, LaunchError, Process
from .._sandbox.scratch import Scratch
from .._sandbox.spec import Guards, SandboxSpec
from .hints import Diagnosis
from .hooks import CommandSetup
from .limits import Watch
from .network import CommandNetwork
from .output import Output, Printed
from .request import CommandRequest


class RunningCommand:
    """The call's thread polls it. If it becomes a job, the job's thread takes over."""

    def __init__(
        self,
        request: CommandRequest,
        setup: CommandSetup,
        spec: SandboxSpec,
        process: Process,
        *,
        settings: ShellSettings,
        scratch: Scratch,
        output: Output,
        network: CommandNetwork,
        watch: Watch | None,
    ) -> None:
        self.request = request
        self.setup = setup
        self.spec = spec
        self.process = process
        self.output = output
        self.network = network
        self.stop_reason: str | None = None
        self._settings = settings
        self._scratch: Scratch | None = scratch  # which lasts while it is held
        self._watch = watch
        process.on_stdout, process.on_stderr = output.add_stdout, output.add_stderr
        process.on_connection = network.serve

    def run_until(self, condition: Callable[[], bool]) -> None:
        """Pass on output and enforce the limits, at most until no process is left."""
        process, watch = self.process, self._watch
        while not (process.has_ended or condition()):
            process.poll(watch.interval if watch else TICK)
            is_running = process.has_started and not (process.has_ended or self.stop_reason)
            if watch and is_running and process.keeper and (reason := watch.breach(process.keeper)):
                self.stop(reason, force=True)

    def follow(self, sandbox: Sandbox, later: Guards, check_cancelled: CancelCheck) -> None:
        """Hide from a job what is hidden from a later command, which could otherwise ask it.

        What is protected stays as it was, or a job couldn't finish a repository that it has begun.
        """
        own = self.spec.guards
        # It keeps its own stand-ins, by which its notes tell what it has opened.
        guards = replace(own, hidden=later.hidden, stand_ins=later.stand_ins | own.stand_ins)
        guards.pinned = own.pinned | later.pinned
        self.process.update(sandbox.guard_plan(replace(self.spec, guards=guards)), check_cancelled)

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
        backend = self.setup.backend
        diagnosis = Diagnosis(
            self.spec, backend, self._settings, text, code != 0, errors[-20_000:], other_jobs
        )
        return [f"sandbox: {cause}" for cause in diagnosis.hints()]

    def close(self) -> list[str]:
        """Let go of everything, and return the hooks' last notes."""
        with self.process, suppress(LaunchError, OSError):
            if not self.process.has_ended:  # after an error; the hooks count on it being over
                self.process.stop(force=True)
                self.process.wait(bool)
        self.network.close()
        self.output.close()
        if self._watch:
            self._watch.close()
        notes = self.setup.conclude(finished=True)
        self._scratch = None
        return notes
