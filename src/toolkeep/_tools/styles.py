"""The plain tools, spelled as some models are trained on them.

OpenAI's have `apply_patch`, and Claude has `bash` and `str_replace_based_edit_tool`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainSerializer

from .._config.settings import Settings
from .._core.call import Call, Result, Tier
from .._core.errors import ToolError
from .._core.notes import with_notes
from .._core.tool import Tool, Twin, as_twin, spec_of, stands_for, tool
from .._files.patch_format import Action, FilePatch, Hunk, parse
from .._files.patching import PartlyApplied, Plan, Write, apply
from .._fs.errors import WORDINGS, FileError
from .._policy.commands import CommandRules
from .._runtime.handles.command import ShellCommand, start_command
from .._runtime.handles.paths import EntryPath, ReadPath, WritePath
from .._runtime.repeats import sweep_when_due
from .._runtime.scope import Scope
from .._shell.state import states_folder
from .._undo.database import MAX_IDLE_DAYS
from .changing import delete_file, edit_file, guess_note, move_file, write_file
from .finding import list_files
from .reading import read, read_file
from .shell import as_result, folder_of, shell_exec

_LETTERS = {Action.ADD: "A", Action.UPDATE: "M", Action.DELETE: "D"}

EDITOR = "str_replace_based_edit_tool"
_USUAL_LINES = 2000

Command = Literal["view", "create", "str_replace", "insert"]
Line = Annotated[int, Field(ge=0)]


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


def _patch_calls(args: Mapping[str, Any]) -> list[Call]:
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
    _patch_calls,
    patch=lambda args: parse(args["input"]),
)
as_twin(apply_patch, PATCH_TWIN)


@lru_cache(maxsize=16)
def bash(shell_exec: Tool, *, operators: bool, has_jobs: bool) -> Tool:
    description = (
        "Run a bash command, and get its exit code and output. The folder and exported variables "
        "carry over to the next. Put temporary files in $TMPDIR."
        if operators
        else "Run one program with literal arguments in the workspace (globs work; pipes, "
        "redirects, $VARIABLES and && don't), and get its exit code and output."
    )

    @tool(name="bash", description=description, tier=Tier.PRIVILEGED, timeout=shell_exec.timeout)
    def run(
        scope: Scope,
        command: Annotated[ShellCommand | None, "The command."] = None,
        restart: Annotated[bool, "Go back to the workspace, and forget the variables."] = False,
    ) -> Result | str:
        state, folder = scope.workspace.shell.state(scope.conversation), None
        sweep_when_due(states_folder(), MAX_IDLE_DAYS)
        if restart:
            state.clear()
        if command is None and restart:
            return "the shell was restarted"
        if command is None:
            raise ToolError("send a command, or restart=true")
        with suppress(ToolError):  # the shell goes there itself, or says why it can't
            folder = folder_of(scope, state.folder) if state.folder else None
        timeout, background = (None, False) if has_jobs else (shell_exec.timeout, None)
        return as_result(
            start_command(
                scope, command, timeout, folder=folder, background=background, state=state
            )
        )

    return as_twin(run, bash_twin(shell_exec))


def bash_twin(shell_exec: Tool) -> Twin:
    def calls(args: Mapping[str, Any]) -> list[Call]:
        return [Call("shell_exec", {"command": args["command"]})] if args.get("command") else []

    return Twin({"shell_exec": shell_exec}, calls, anthropic_type="bash_20250124")


def _editor(path_type: type[ReadPath], tier: Tier, act: Callable[..., Any]) -> Tool:
    def run(
        scope: Scope,
        command: Command,
        path: Annotated[path_type, "Absolute, or relative to the workspace."],  # type: ignore[valid-type]
        view_range: Annotated[list[int] | None, "First and last line; -1 is the end."] = None,
        file_text: Annotated[str | None, "For create."] = None,
        old_str: Annotated[str | None, "For str_replace. It must occur once."] = None,
        new_str: Annotated[str | None, "For str_replace."] = None,
        insert_line: Annotated[Line | None, "Insert after this line; 0 is the start."] = None,
        insert_text: Annotated[str | None, "For insert."] = None,
    ) -> Any:
        """View a file or a folder, create a file, replace exact text in one, or insert lines.

        A line's number and tab are no part of the file.
        """
        texts = {"file_text": file_text, "old_str": old_str, "new_str": new_str}
        places = {"view_range": view_range, "insert_line": insert_line, "insert_text": insert_text}
        return act(scope, path, {"command": command, "path": str(path), **texts, **places})

    return tool(name=EDITOR, tier=tier, timeout=30)(run)


def _editor_calls(args: Mapping[str, Any]) -> list[Call]:
    """Raises a `ToolError` if the command lacks an argument."""
    path = {"path": args["path"]}
    match args["command"]:
        case "view":
            return [Call("read_file", path | _lines(args.get("view_range")))]
        case "create":
            return [Call("write_file", path | {"content": _needed(args, "file_text")})]
        case "str_replace":
            old, new = _needed(args, "old_str"), args.get("new_str") or ""
            if not old or old == new:
                raise ToolError("old_str must be text of the file, and differ from new_str")
        case _:
            old, new = "", _inserted(args)
    return [Call("edit_file", path | {"old_string": old, "new_string": new})]


def _needed(args: Mapping[str, Any], name: str) -> Any:
    if args.get(name) is None:
        raise ToolError(f"{args['command']} needs {name}")
    return args[name]


def _lines(view_range: list[int] | None) -> dict[str, int]:
    match view_range:
        case None | []:
            return {"offset": 1, "limit": _USUAL_LINES}
        case [first, last] if first >= 0 and (last == -1 or last >= max(first, 1)):
            first = max(first, 1)
            return {"offset": first, "limit": _USUAL_LINES if last == -1 else last - first + 1}
    raise ToolError("view_range is [first, last], from 1; a last line of -1 is the file's end")


def _inserted(args: Mapping[str, Any]) -> str:
    """Earlier versions of the tool called the text `new_str`."""
    _needed(args, "insert_line")
    is_old = not args.get("insert_text") and args.get("new_str") is not None
    return str(_needed(args, "new_str" if is_old else "insert_text"))


def _insertion(args: Mapping[str, Any]) -> list[FilePatch] | None:
    if args["command"] != "insert":
        return None
    lines = _inserted(args).replace("\r\n", "\n").removesuffix("\n").split("\n")
    hunk = Hunk(1, lines=[f"+{line}" for line in lines], after_line=args["insert_line"])
    return [FilePatch(Action.UPDATE, args["path"], hunks=[hunk])]


def _view(scope: Scope, path: ReadPath, args: Mapping[str, Any]) -> Any:
    if scope.files.is_folder(str(path)):
        return list_files.function(scope, path, recursive=True, max_depth=2)
    return read(scope, str(path), **_lines(args["view_range"]), whole=True)  # type: ignore[arg-type]


def _change(scope: Scope, path: WritePath, args: Mapping[str, Any]) -> Any:
    if patch := _insertion(args):
        patch_files(scope, patch)
        return f"inserted into {path}, after line {args['insert_line']}"
    [call] = _editor_calls(args)
    return EDITOR_TWIN.plain[call.name].function(scope, **call.args | {"path": path})


EDITOR_TWIN = Twin(
    {each.name: each for each in (read_file, write_file, edit_file)},
    _editor_calls,
    patch=_insertion,
    anthropic_type="text_editor_20250728",
)
_TWIN = replace(
    EDITOR_TWIN, variant=lambda args: viewer if args.get("command") == "view" else editor
)
viewer: Tool = as_twin(_editor(ReadPath, Tier.READ_ONLY, _view), _TWIN)
editor: Tool = as_twin(_editor(WritePath, Tier.SIDE_EFFECTING, _change), _TWIN)


def in_style(tools: list[Tool], settings: Settings, commands: CommandRules) -> list[Tool]:
    """A twin has the rights of the plain tools that it replaces, and no more."""
    plain = {tool.name: tool for tool in tools}
    twins = [apply_patch]
    if settings.tools.style == "claude":
        twins = [editor if settings.rights.writes else viewer]
        if shell := plain.get("shell_exec"):
            has_jobs = settings.tools.shell.background
            twins.append(bash(shell, operators=commands.operators, has_jobs=has_jobs))
    for twin in twins:
        replaced = spec_of(twin).counterparts & plain.keys()
        plain |= dict.fromkeys(replaced, stands_for(twin, *replaced))
    return list(dict.fromkeys(plain.values()))


def as_remote_twin(proxy: Tool) -> Tool:
    """So that a policy on this side, too, is asked about the plain calls."""
    if proxy.name == "bash":
        seconds = proxy.timeout
        plain = shell_exec(seconds, seconds, has_jobs=False, operators=True, offers_hosts=False)
        return as_twin(proxy, bash_twin(plain))
    twin = {EDITOR: EDITOR_TWIN, "apply_patch": PATCH_TWIN}.get(proxy.name)
    return as_twin(proxy, replace(twin, patch=None)) if twin else proxy
