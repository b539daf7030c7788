"""`bash` and `str_replace_based_edit_tool`, in the shapes that Claude is trained on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from .._core.call import Call, Result
from .._core.errors import ToolError
from .._core.tier import Tier
from .._core.tool import Tool, Twin, as_twin, tool
from .._files.patch_format import Action, FilePatch, Hunk
from .._runtime.handles.command import ShellCommand, start_command
from .._runtime.handles.paths import ReadPath, WritePath
from .._runtime.repeats import sweep_when_due
from .._runtime.scope import Scope
from .._shell.state import states_folder
from .._undo.database import MAX_IDLE_DAYS
from .changing import edit_file, write_file
from .finding import list_files
from .patching import patch_files
from .reading import read, read_file
from .shell import as_result, folder_of

EDITOR = "str_replace_based_edit_tool"
_USUAL_LINES = 2000

Command = Literal["view", "create", "str_replace", "insert"]
Line = Annotated[int, Field(ge=0)]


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


def _plain_calls(args: Mapping[str, Any]) -> list[Call]:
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
    [call] = _plain_calls(args)
    return EDITOR_TWIN.plain[call.name].function(scope, **call.args | {"path": path})


EDITOR_TWIN = Twin(
    {each.name: each for each in (read_file, write_file, edit_file)},
    _plain_calls,
    patch=_insertion,
    anthropic_type="text_editor_20250728",
)
_TWIN = replace(
    EDITOR_TWIN, variant=lambda args: viewer if args.get("command") == "view" else editor
)
viewer: Tool = as_twin(_editor(ReadPath, Tier.READ_ONLY, _view), _TWIN)
editor: Tool = as_twin(_editor(WritePath, Tier.SIDE_EFFECTING, _change), _TWIN)
