"""`apply_patch`, in the format that OpenAI's models are trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer

from .._core.call import Call
from .._core.errors import ToolError
from .._core.notes import with_notes
from .._core.tool import Twin, as_twin, tool
from .._files.patch_format import Action, FilePatch, parse
from .._files.patching import PartlyApplied, Plan, Write, apply
from .._fs.errors import WORDINGS, FileError
from .._runtime.handles.paths import EntryPath, WritePath
from .._runtime.scope import Scope
from .changing import delete_file, edit_file, guess_note, move_file, write_file

_LETTERS = {Action.ADD: "A", Action.UPDATE: "M", Action.DELETE: "D"}


@dataclass(frozen=True)
class Patch:
    text: str
    paths: list[WritePath]  # for the policy, which finds them here

    @classmethod
    def of(cls, text: str) -> "Patch":
        return cls(text, [path for file in parse(text) for path in _paths(file)])


def _paths(file: FilePatch) -> Iterator[WritePath]:
    if file.action is Action.ADD or file.hunks:
        yield WritePath(file.path)
    if file.action is Action.DELETE or file.destination:
        yield from map(EntryPath, filter(None, (file.path, file.destination)))


def patch_files(scope: Scope, patch: Sequence[FilePatch]) -> list[str]:
    """Returns notes."""
    steps = Plan(scope.files, patch, scope.workspace.settings.tools.files.max_edit_bytes).steps
    apply(scope.files, steps)
    writes = (step for step in steps if isinstance(step, Write))
    return [f"{step.path}: {note}" for step in writes for note in guess_note(step.encoding)]


@tool(timeout=60)
def apply_patch(
    scope: Scope,
    input: Annotated[
        str, AfterValidator(Patch.of), PlainSerializer(lambda patch: patch.text), "The whole patch."
    ],
) -> str:
    """Add, change, move and delete files. All of the patch applies, or none.

    *** Begin Patch
    *** Add File: new.txt
    +each line after a plus
    *** Update File: app.py
    *** Move to: main.py
    @@ def greet():
     three lines of context, after a space
    -a removed line
    +an added line
    *** Delete File: old.txt
    *** End Patch

    Paths are relative to the workspace. The move is optional. Each hunk starts with @@, which may
    name a line above it, such as its function's.
    """
    assert isinstance(input, Patch)
    patch = parse(input.text)
    try:
        notes = patch_files(scope, patch)
    except PartlyApplied:
        raise
    except ToolError as error:
        reason = error.worded(WORDINGS["openai"]) if isinstance(error, FileError) else error.message
        raise ToolError(f"no file was changed: {reason}") from error
    lines = (f"{_LETTERS[file.action]} {file.destination or file.path}" for file in patch)
    return with_notes("\n".join(["Success. Updated the following files:", *lines]), notes)


def _plain_calls(args: Mapping[str, Any]) -> list[Call]:
    calls = []
    for file in parse(args["input"]):
        path = {"path": file.path}
        if file.action is Action.ADD:
            calls.append(Call("write_file", path | {"content": file.content}))
        elif file.action is Action.DELETE:
            calls.append(Call("delete_file", path))
        for hunk in file.hunks:
            texts = {"old_string": "\n".join(hunk.old), "new_string": "\n".join(hunk.new)}
            calls.append(Call("edit_file", path | texts))
        if file.destination:
            calls.append(Call("move_file", {"source": file.path, "destination": file.destination}))
    return calls


PATCH_TWIN = Twin(
    {each.name: each for each in (write_file, edit_file, move_file, delete_file)},
    _plain_calls,
    patch=lambda args: parse(args["input"]),
)
as_twin(apply_patch, PATCH_TWIN)
