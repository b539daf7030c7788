"""How a command ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._core.errors import Cancelled, TimedOut, ToolError
from .._core.notes import with_notes


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. `str()` gives the text that `shell_exec` returns."""

    exit_code: int
    stdout: str
    stderr: str
    notes: tuple[str, ...] = ()
    truncated: bool = False
    job_id: str | None = None  # of what the command left running
    urls: tuple[str, ...] = ()  # at which the user reaches that

    def __str__(self) -> str:
        job = f"job_id: {self.job_id}\n" if self.job_id else ""
        printed = streams(self.stdout, self.stderr, self.notes)
        return f"exit_code: {self.exit_code}\n{job}{_url_lines(self.urls)}{printed}"


@dataclass(frozen=True)
class JobResult:
    """What is new from a job. It has no streams when it has only just been started."""

    job_id: str
    exit_code: int | None  # None while it runs
    stdout: str | None
    stderr: str | None
    notes: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    is_new: bool = False  # the model doesn't know its id yet

    def __str__(self) -> str:
        if self.stdout is None or self.stderr is None:
            return with_notes(f"job_id: {self.job_id}", self.notes)
        state = "status: running" if self.exit_code is None else f"exit_code: {self.exit_code}"
        job = f"job_id: {self.job_id}\n" if self.is_new else ""
        printed = streams(self.stdout, self.stderr, self.notes)
        return f"{state}\n{job}{_url_lines(self.urls)}{printed}"


def _url_lines(urls: Sequence[str]) -> str:
    return "".join(f"url: {url}\n" for url in urls)


class CommandStopped(ToolError):
    """The command was cancelled, or passed a limit. It has what was printed until then."""

    def __init__(
        self,
        reason: str,
        stdout: str = "",
        stderr: str = "",
        notes: Sequence[str] = (),
        truncated: bool = False,
    ) -> None:
        super().__init__(f"{reason}\n{streams(stdout, stderr, notes)}")
        self.reason = reason
        self.stdout = stdout
        self.stderr = stderr
        self.notes = tuple(notes)
        self.truncated = truncated


class CommandTimeout(CommandStopped, TimedOut):
    """The command ran out of time."""


class CommandCancelled(CommandStopped, Cancelled):
    """The caller stopped the command."""


def room_for_output(max_bytes: int, notes: Sequence[str]) -> int:
    """What is left of a result, after these notes, the labels, and notes on the output itself."""
    taken = 800 + sum(len(note.encode(errors="replace")) + 3 for note in notes)
    return max_bytes - min(taken, max_bytes // 2)


def streams(stdout: str, stderr: str, notes: Sequence[str] = ()) -> str:
    return with_notes(f"stdout:\n{stdout}\nstderr:\n{stderr}", notes)
