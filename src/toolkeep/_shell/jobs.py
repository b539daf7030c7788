"""Commands that go on after their call."""

import logging
import math
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial

import re2

from .._core.deadline import NEVER, Deadline
from .._core.errors import ToolError
from .._files.prefilter import compiled
from .._sandbox.process import TICK, LaunchError
from .._sandbox.spec import Input
from .command import Pause, RunningCommand
from .job_directory import JobDirectory, Message
from .ports import JobPorts
from .results import JobResult, room_for_output

log = logging.getLogger("toolkeep")

MAX_JOBS = 16  # running, in one conversation; as many ended ones are remembered
CLEAN_UP_TIMEOUT = 600.0  # for a stopped job, whose changes are still to be saved
IDLE_TIMEOUT = 3600.0  # without any shell or job call in the conversation
_END_OF_INPUT = "\x04"  # Ctrl-D


@dataclass(frozen=True)
class JobRequest:
    """What to do before a job's new output is taken."""

    max_bytes: int
    wait: float  # for its end, for `until`, or for the answer to `text`
    until: str | None = None
    text: str | None = None
    stops: bool = False


class Job:
    def __init__(
        self, command: RunningCommand, timeout: float | None, is_abandoned: Callable[[], bool]
    ) -> None:
        """`timeout` counts from the command's start."""
        self.id = f"job-{secrets.token_hex(3)}"
        self.command = command
        self.is_announced = False  # whether the model knows that it has ended
        self.ports = JobPorts(command.process)
        # Otherwise the command has returned, and this is what it left running.
        self.outlives_call = command.request.background or command.process.exit_code is None
        self._timeout = timeout
        self._is_abandoned = is_abandoned
        self._notes: list[str] = []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="toolkeep-job", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    @property
    def exit_code(self) -> int:
        """The command's, if it failed as a job; otherwise that of its last process."""
        process = self.command.process
        if self.outlives_call and process.exit_code:
            return process.exit_code
        code = self.command.as_reported(process.last_code)
        return 137 if code is None else code

    def __str__(self) -> str:
        text = " ".join(self.command.request.text[:200].split())
        return f"{self.id} (`{text if len(text) <= 60 else text[:57] + '...'}`)"

    def wait(self, seconds: float, is_over: Callable[[], bool] = bool) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not is_over():
            if self._ended.wait(min(left, TICK)):
                return

    def wait_for(self, appears_in: Callable[[str], object], deadline: Deadline) -> bool:
        """Until something is found in the output that hasn't been reported. Whether it was."""
        output, searched, is_found = self.command.output, -1, False

        def look() -> bool:
            nonlocal searched, is_found
            if searched != output.size:
                searched, is_found = output.size, any(map(appears_in, output.unread()))
            return is_found or deadline.is_cancelled()

        self.wait(deadline.remaining, look)
        look()
        return is_found

    def send(self, text: str, deadline: Deadline) -> None:
        """Type a text, and wait until the job has answered it."""
        command, kind = self.command, self.command.request.input
        if kind is Input.NONE:
            raise ToolError(
                f"{self} has no input, since it began as an ordinary command. Stop it, and run it "
                + (
                    "with its input in a pipe"
                    if command.request.state
                    else "with tty=true or background=true"
                )
            )
        data, ends = (
            text.encode(errors="replace"),
            kind is Input.PIPE and text.endswith(_END_OF_INPUT),
        )
        if kind is Input.TERMINAL:  # where the Enter key sends a CR
            data = data.replace(b"\r\n", b"\r").replace(b"\n", b"\r")
        pause = Pause(command, len(data) + data.count(b"\r") if kind is Input.TERMINAL else 0)
        self._write(data[:-1] if ends else data, deadline)
        if ends:
            command.process.close_input()
        self.wait(deadline.remaining, lambda: deadline.is_cancelled() or pause.has_come())

    def _write(self, data: bytes, deadline: Deadline) -> None:
        sent = 0
        try:
            while (sent := sent + self.command.process.write(data[sent:])) < len(data):
                if deadline.remaining <= 0 or deadline.is_cancelled():
                    raise ToolError(
                        f"{self} read only {sent} of the {len(data)} bytes; see job_output"
                    )
                time.sleep(0.005)
        except OSError:
            state = "has ended" if self.has_ended else "has closed its input"
            raise ToolError(f"{self} {state}; see job_output") from None

    def report(self, max_bytes: int, news: list[str], *, is_new: bool = False) -> JobResult:
        """What is new since the last report."""
        has_ended = self.has_ended  # before the output is taken, so that none can follow
        notes = [*self.command.network.take_notes(), *self.command.notes.take_interim()]
        if has_ended:
            notes += self._notes
            self._notes, self.is_announced = [], True
            notes += filter(None, [self.command.stop_reason])
        notes += news
        room = room_for_output(max_bytes, notes)
        printed = self.command.output.take(room, more_to_come=not has_ended)
        code = self.exit_code if has_ended else None
        if printed.stdout or printed.stderr:
            notes += self.command.hints(code or 0, printed)
        urls = () if has_ended else tuple(self.ports.new_urls())
        result = JobResult(
            self.id, code, printed.stdout, printed.stderr, (*printed.notes, *notes), urls, is_new
        )
        self.command.notes.raise_errors(result)
        return result

    def _run(self) -> None:
        command, request = self.command, self.command.request

        def keep_time() -> bool:
            if self._timeout and time.monotonic() > request.started + self._timeout:
                command.stop(request.timeout_reason(self._timeout))
            elif self._is_abandoned():
                minutes = IDLE_TIMEOUT / 60
                command.stop(f"it was stopped after {minutes:g} minutes without any command")
            return False

        try:
            command.run_until(keep_time)
        except (LaunchError, OSError) as error:
            command.stop(f"it could not be kept running safely ({error})")
        except Exception:
            log.exception("a job was stopped by an error")
            command.stop("it was stopped by an error in the host")
        finally:
            self._notes = command.close()
            self._ended.set()


class Jobs:
    """One conversation's. Those of another registry or process are reached through it too."""

    def __init__(self, directory: JobDirectory) -> None:
        self._directory = directory
        self._jobs: dict[str, Job] = {}  # the oldest first
        self._lock = threading.Lock()
        self._last_used = time.monotonic()
        self._calls: set[object] = set()
        self._is_closed = False

    def touch(self) -> None:
        self._last_used = time.monotonic()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """However long a call takes, the conversation isn't idle meanwhile."""
        self._calls.add(call := object())
        try:
            yield
        finally:
            self.touch()
            self._calls.remove(call)

    def running(self) -> list[Job]:
        return [job for job in self._jobs.copy().values() if not job.has_ended]

    def check_room(self) -> None:
        if self._is_closed:
            raise ToolError("the conversation has been closed, so it can have no jobs")
        if len(running := self.running()) >= MAX_JOBS:
            raise ToolError(
                f"{MAX_JOBS} jobs are running, which is the most; end one with job_stop: "
                + ", ".join(job.id for job in running)
            )

    def add(self, command: RunningCommand, timeout: float | None) -> Job:
        """From here on, the job's thread polls the command and closes it."""
        with self._lock:
            self.check_room()
            while (job := Job(command, timeout, self._is_abandoned)).id in self._jobs:
                pass
            try:
                job.start()
            except RuntimeError as error:
                raise ToolError(f"no job could be started ({error})") from error
            self._jobs[job.id] = job
            self._directory.add(job.id, partial(self._answer, job))
            ended = [each for each in self._jobs.values() if each.has_ended]
            ended.sort(key=lambda each: not each.is_announced)
            for each in ended[:-MAX_JOBS]:
                del self._jobs[each.id]
                self._directory.remove(each.id)
            return job

    def ask(self, job_id: str, request: JobRequest, deadline: Deadline) -> JobResult:
        if job := self._jobs.get(job_id := job_id.strip()):
            return self._carry_out(job, request, deadline)
        if job_id not in self._elsewhere():
            running = ", ".join([*map(str, self.running()), *self._elsewhere()]) or "none"
            raise ToolError(f"this conversation has no job {job_id[:50]!r}. Running: {running}")
        reply = self._directory.ask(job_id, asdict(request), deadline)
        if "error" in reply:
            raise ToolError(reply["error"])
        return JobResult(**reply)

    def ports_elsewhere(self) -> Iterator[int]:
        """Those on the host's loopback at which the conversation's other workers serve."""
        for job_id in self._elsewhere():
            with suppress(ToolError):
                yield from self._directory.ask(job_id, {}, NEVER.within(1))["ports"]

    def _elsewhere(self) -> list[str]:
        return [job_id for job_id in self._directory.ids() if job_id not in self._jobs]

    def _answer(self, job: Job, message: Message, has_gone: Callable[[], bool]) -> Message:
        self.touch()
        if not message:
            return {"ports": [] if job.has_ended else job.ports.on_the_host()}
        try:
            return asdict(self._carry_out(job, JobRequest(**message), Deadline(math.inf, has_gone)))
        except ToolError as error:
            return {"error": error.message}

    def _carry_out(self, job: Job, request: JobRequest, deadline: Deadline) -> JobResult:
        notes, patience = [], deadline.within(request.wait)
        with self.in_use():
            if request.stops and not job.has_ended:
                job.command.stop("the job was stopped")
            if request.text is not None:
                job.send(request.text, patience)
            elif not request.until:
                job.wait(request.wait, deadline.is_cancelled)
            elif not (job.wait_for(_finder(request.until), patience) or job.has_ended):
                notes.append(f"`until` did not appear in the new output within {request.wait:g} s")
        deadline.check()  # output that is taken now would reach nobody
        try:
            return job.report(request.max_bytes, [*notes, *self.news(but=job)])
        finally:
            if job.is_announced:
                self._directory.remove(job.id)

    def news(self, but: Job | None = None) -> list[str]:
        """What has become of the other jobs. A server's trouble shows in its clients' results."""
        notes = []
        for job in self._jobs.copy().values():
            if job is but or job.is_announced:
                continue
            if job.has_ended:
                job.is_announced = True
                notes.append(f"{job} has ended with exit code {job.exit_code}; see job_output")
            else:
                notes += (f"{job}: {note}" for note in job.command.notes.take_interim())
        return notes

    def stop_all(self, reason: str) -> None:
        with self._lock:
            self._is_closed = True
        for job in self.running():
            job.command.stop(reason)
        for job_id in list(self._jobs):
            self._directory.remove(job_id)

    def stop_since(self, moment: float, reason: str) -> None:
        """End those that began after this time of day."""
        started = time.monotonic() - (time.time() - moment)
        later = [job for job in self.running() if job.command.request.started > started]
        for job in later:
            job.command.stop(reason)
        for job in later:
            job.wait(CLEAN_UP_TIMEOUT)

    def wait_all(self) -> None:
        for job in self.running():
            job.wait(CLEAN_UP_TIMEOUT)

    def _is_abandoned(self) -> bool:
        return not self._calls and time.monotonic() - self._last_used > IDLE_TIMEOUT


def _finder(pattern: str) -> Callable[[str], object]:
    """A prompt such as `(Pdb)` or `[y/N]?` is often sent as it is, so that counts too."""
    if re.fullmatch(r"\[[^\]]*\]\W*", pattern):  # it would match any of its letters
        return lambda text: pattern in text
    try:
        regex = compiled(b"(?m)" + pattern.encode(errors="replace"), ignore_case=False)
    except re2.error:
        return lambda text: pattern in text
    return lambda text: pattern in text or regex.search(text.encode())
