"""The folder and the exported variables that one command of a shell leaves to the next.

Each command still gets a shell of its own. That shell sets them itself, as if the command had begun
with `cd` and `export`, so they have no say in how it is confined.
"""

import json
import os
import re
import secrets
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path

from .._core.xdg import state_folder
from .._fs.folder import Folder
from .._sandbox.launcher.init import PROXY_PORT
from .._sandbox.spec import SandboxSpec
from .notes import ResultNotes

MAX_BYTES = 100_000  # of all that is kept; it travels in one variable

# On one line, so that an error has the command's own line number. The command travels in a
# variable, or `pkill -f` would find its pattern in the shell's own arguments.
_SCRIPT = (
    "__toolkeep_save() { set +eux; [ $__toolkeep_saved ] && return; __toolkeep_saved=1; "
    """{ builtin printf '%s\\0' "$PWD"; command -p env -0; } >| FILE; }; """
    "trap '{ __toolkeep_save; } 2>/dev/null' EXIT; "
    "__toolkeep_state=${TOOLKEEP_STATE-$1} __toolkeep_command=${TOOLKEEP_COMMAND-$2}; "
    "unset TOOLKEEP_STATE TOOLKEEP_COMMAND; set --; "
    'eval "$__toolkeep_state"; eval "$__toolkeep_command"; '
    "{ __toolkeep_code=$?; __toolkeep_save; exit $__toolkeep_code; } 2>/dev/null"
)
_GONE = "not run: the shell's folder is gone. It is back in the workspace; send the command again"
_KEPT_NAME = re.compile(r"(?!(_|SHLVL|PWD|SHELLOPTS|BASHOPTS)\Z|__toolkeep)[A-Za-z_]\w*", re.ASCII)
_CHANGES_STATE = re.compile(r"\b(cd|pushd|export|unset|source)\b|(^|[\s;&])\. ")


def states_folder() -> str:
    return os.path.join(os.path.realpath(state_folder()), "shells-1")


class ShellState:
    """Kept in a file, so that a conversation's next call may come to another worker."""

    def __init__(self, file: str) -> None:
        self._file = Path(file)
        self.folder: str | None = None
        self._variables: dict[str, str | None] = {}  # those that differ from a new shell's
        with suppress(OSError, ValueError):
            self.folder, self._variables = json.loads(self._file.read_bytes())

    def clear(self) -> None:
        self.folder, self._variables = None, {}
        self._file.unlink(missing_ok=True)

    def prepare(self, spec: SandboxSpec, command: str, notes: ResultNotes) -> None:
        """For a command that bash runs, once its environment is complete."""
        name, fresh = f".toolkeep-{secrets.token_hex(8)}", dict(spec.environment)
        script = _SCRIPT.replace("FILE", shlex.quote(f"{spec.view.tmp}/{name}"))
        passed = {"TOOLKEEP_STATE": self._as_code(), "TOOLKEEP_COMMAND": command}
        if spec.wrapper:  # which may pass no variables on
            spec.argv = ("bash", "-c", script, "bash", *passed.values())
        else:
            spec.argv, spec.environment = ("bash", "-c", script), fresh | passed
        is_first = True

        def take_over(finished: bool) -> list[str]:
            nonlocal is_first
            report = _taken(f"{spec.scratch}/tmp", name)
            if not is_first:  # a job, which later commands have overtaken
                return []
            is_first = False
            problem = self._update(report, fresh) if report else "it didn't end as a shell does"
            if problem and (report or _CHANGES_STATE.search(command)):
                return [f"this command's folder and variables don't carry over: {problem}"]
            return []

        notes.after(take_over)

    def _as_code(self) -> str:
        lines = []
        if self.folder:
            gone = f"{{ echo {shlex.quote(_GONE)} >&2; __toolkeep_gone=1; }}"
            lines.append(f"cd -- {shlex.quote(self.folder)} 2>/dev/null || {gone}")
        for name, value in self._variables.items():
            lines.append(
                f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            )
        return "\n".join([*lines, '[ -z "$__toolkeep_gone" ] || exit 1'])

    def _update(self, report: bytes, fresh: dict[str, str]) -> str | None:
        """Returns why not."""
        folder, *entries = os.fsdecode(report).split("\0")
        left = {name: value for name, _, value in (each.partition("=") for each in entries)}
        self.folder = folder
        self._variables = {
            name: left.get(name)
            for name in filter(_KEPT_NAME.fullmatch, fresh | left)
            if not _is_same(fresh.get(name), left.get(name))
        }
        if len(os.fsencode(self._as_code())) > MAX_BYTES:
            return f"they have over {MAX_BYTES} bytes"
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._file.parent, delete=False) as new:
                json.dump([self.folder, self._variables], new)
            os.replace(new.name, self._file)
        except OSError as error:
            return error.strerror
        return None


def _taken(folder: str, name: str) -> bytes | None:
    with suppress(OSError), Folder.at(folder) as tmp:
        try:
            return tmp.read(name, 40 * MAX_BYTES)
        finally:
            os.unlink(f"{folder}/{name}")
    return None


def _is_same(fresh: str | None, left: str | None) -> bool:
    """The proxy's port is filled in as a command starts."""
    if fresh and left and PROXY_PORT in fresh:
        return bool(re.fullmatch(r"\d+".join(map(re.escape, fresh.split(PROXY_PORT))), left))
    return fresh == left
