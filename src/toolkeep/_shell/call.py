"""Follows a command until its call returns, and makes the result."""

import time

from .._core.errors import ToolError
from .._sandbox.process import TICK
from .command import Pause, RunningCommand
from .jobs import Job, Jobs
from .request import CANCELLED
from .results import (
    CommandResult,
    CommandStopped,
    CommandTimeout,
    JobResult,
    room_for_output,
)

_NO_JOBS = (
    "a background job was stopped: nothing outlives its command, so start a server and use it in "
    "the same one"
)


class CommandCall:
    def __init__(self, command: RunningCommand, jobs: Jobs) -> None:
        self._command = command
        self._request = command.request
        self._jobs = jobs
        self._job: Job | None = None
        self._notes: list[str] = []
        self._error = CommandStopped
        self._next_progress = 0.0
        self._is_late = False  # and it may go on as a job

    def result(self) -> CommandResult | JobResult:
        try:
            self._run()
        finally:
            if self._job is None:
                self._notes += self._command.close()
        job = self._job
        if job and self._request.background:
            return JobResult(job.id, None, None, None, (*self._notes, *self._jobs.news(but=job)))
        if job and job.outlives_call:
            notes = [*self._notes, *self._jobs.news(but=job)]
            return job.report(self._request.max_bytes, notes, is_new=True)
        result = self._finished()
        self._command.notes.raise_errors(result)
        return result

    def _run(self) -> None:
        command, process, request = self._command, self._command.process, self._request
        pause = Pause(command)

        def is_done() -> bool:
            self._attend()
            if command.stop_reason or not command.spec.background:
                return False
            if request.background:
                return process.has_started
            return process.has_leftovers or self._is_late or (request.tty and pause.has_come())

        command.run_until(is_done)
        self._report_progress()
        if not process.has_ended:
            self._become_job()
        elif process.has_leftovers and not command.spec.background:
            self._notes.append(_NO_JOBS)

    def _become_job(self) -> None:
        command, request = self._command, self._request
        self._notes += command.notes.conclude(finished=False)
        timeout = request.timeout if request.background else None
        try:
            self._job = self._jobs.add(command, request.job_timeout if self._is_late else timeout)
        except ToolError as error:
            if self._is_late:
                self._error = CommandTimeout
            command.stop(request.timeout_reason() if self._is_late else error.message)
            command.run_until(bool)
            return
        if self._is_late:
            self._notes.append(
                f"it is still running after {round(request.timeout or 0, 1):g} s, and goes on as "
                "a job; wait for it with job_output, or end it with job_stop"
            )
        elif not self._job.outlives_call:
            self._notes.append("what the command left running is now a job; job_stop ends it")

    def _attend(self) -> None:
        if not self._command.stop_reason:
            try:
                self._request.deadline.check()
            except CommandStopped as stopped:
                self._error = type(stopped)
                self._command.stop(stopped.reason)
            self._is_late = (
                self._command.process.has_started and self._request.should_go_on_as_job()
            )
        if time.monotonic() >= self._next_progress:
            self._report_progress()

    def _report_progress(self) -> None:
        for text in self._command.output.fresh():
            self._next_progress = time.monotonic() + TICK
            self._request.progress(text)

    def _finished(self) -> CommandResult:
        command, job = self._command, self._job
        notes = [*command.network.take_notes(), *self._notes, *self._jobs.news(but=job)]
        room = room_for_output(self._request.max_bytes, notes)
        printed = command.output.take(room, more_to_come=job is not None)
        notes[:0] = printed.notes
        code = command.as_reported(command.process.exit_code)
        if code is None:
            reason = command.stop_reason or CANCELLED
            notes += command.notes.errors
            raise self._error(reason, printed.stdout, printed.stderr, notes, printed.truncated)
        if command.stop_reason and command.process.has_leftovers and job is None:
            notes.append(f"what the command left running was stopped: {command.stop_reason}")
        others = [other.id for other in self._jobs.running() if other is not job]
        notes += command.hints(code, printed, others)
        job_id, urls = (job.id, tuple(job.ports.new_urls())) if job else (None, ())
        return CommandResult(
            code, printed.stdout, printed.stderr, tuple(notes), printed.truncated, job_id, urls
        )
