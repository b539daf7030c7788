"""Puts a call to the approver, with a preview of what it would do."""

import difflib
import json
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from .._core.call import ApprovalRequest, Call, updated
from .._core.deadline import NEVER
from .._core.display import one_line, printable
from .._core.errors import Denied, ToolError, kind_of, passes_through
from .._files.editing import Edit
from .._files.files import Files, edited
from .._files.patch_format import FilePatch
from .._files.patching import Delete, Move, Plan, Step
from .._files.placeholders import with_real_values
from .._files.text import Text
from .drivers import Driver, Stop
from .workspace import Workspace

log = logging.getLogger("toolkeep")

Approver = Callable[[ApprovalRequest], Any]

_YES = ("y", "yes", "ok", "okay", "approve", "approved", "accept", "allow", "confirm", "true")
_NO = ("n", "no", "reject", "rejected", "deny", "false")
_VERDICT_KEYS = ("type", "action", "decision", "decisions", "approve", "approved")
_CONTEXT = 3
_MAX_COMPARISONS = 1_000_000  # difflib is slow; a larger change is shown as all old, then all new


async def ask(
    approver: Approver,
    request: ApprovalRequest,
    preview: Callable[[], str],
    driver: Driver,
    stop: Stop,
) -> None:
    """Returns once the call is approved or stopped; a refusal is a `ToolError`."""
    shown = await driver.off_loop(preview)
    context, over = request.context, threading.Event()
    if driver.loop:  # a plain approver is then on a thread, which must learn that it can stop
        context = updated(context, cancellation=over)
    request = replace(request, call=deepcopy(request.call), preview=shown, context=context)
    try:
        answer = await driver.ask(partial(approver, request), stop)
    except BaseException as error:
        if passes_through(error) or isinstance(error, ToolError):  # a refusal with a reason
            raise
        log.warning("the approver failed on a call of %s", request.call.name, exc_info=True)
        raise Denied(f"denied: the approver failed ({kind_of(error)}); tell the user") from error
    finally:
        over.set()
    if stop():
        return
    if not is_yes(answer):
        raise rejected()
    if not await driver.off_loop(lambda: same_change(shown, preview())):
        raise outdated()


def is_yes(answer: object) -> bool:
    """True, a word such as "yes", or what the common approval screens send for one."""
    match answer:
        case str():
            return answer.strip().rstrip(".!").lower() in _YES
        case [only]:
            return is_yes(only)
        case Mapping():
            verdicts = [answer[key] for key in _VERDICT_KEYS if key in answer]
            return bool(verdicts) and all(map(is_yes, verdicts))
    return answer is True


def reason_in(answer: object) -> str:
    """For an answer that is not a yes: what the person said, beyond a no."""
    match answer:
        case str():
            return "" if answer.strip().rstrip(".!").lower() in _NO else answer
        case [only] | {"decisions": only}:
            return reason_in(only)
        case {"type": "edit", "edited_action": wanted} | {"type": "edit", "args": wanted}:
            return f"send this call instead: {json.dumps(wanted, ensure_ascii=False, default=str)}"
        case {"message": str(text)} | {"reason": str(text)} | {"args": str(text)}:
            return text
    return ""


def question(request: ApprovalRequest) -> dict[str, Any]:
    """A request as plain data, for a framework to pass to a person."""
    user = request.context.user
    return {
        "id": request.id,
        "tool": request.call.name,
        "reason": request.reason,
        "preview": request.preview,
        "user": None if user is None else str(user),
    }


def outdated() -> ToolError:
    return ToolError(
        "not run: the file changed while the user was looking at this change. "
        "Read it again, then send a new call"
    )


def rejected(reason: str = "") -> ToolError:
    said = f" They said: {reason}" if reason else " Ask, or try another way"
    return Denied(f"denied: the user did not approve this call.{said}")


def unapproved(reason: str) -> ToolError:
    return Denied(
        f"not run: {reason or 'it needs approval'}, and there is no approver to ask. "
        "Try another way, or tell the user"
    )


def preview(call: Call, workspace: Workspace | None) -> str:
    """All of the call, since what is cut off could be the harmful part."""
    args = dict(call.args) if isinstance(call.args, Mapping) else {"arguments": call.args}
    blocks = list(_change(call.name, args, workspace)) if workspace else []
    for name, value in list(args.items()):
        if isinstance(value, str) and ("\n" in value or name in ("command", "commands")):
            # Indented, so that no line of it can pass for another argument, or for the question.
            blocks += [f"{one_line(name)}:", *(f"  {line}" for line in args.pop(name).split("\n"))]
    rest = (f"{k}={json.dumps(v, ensure_ascii=False, default=str)}" for k, v in args.items())
    return "\n".join([one_line(" ".join([call.name, *rest])), *map(printable, blocks)])


def patch_preview(name: str, patch: Sequence[FilePatch], workspace: Workspace) -> str:
    """Each file's diff. One that doesn't fit is shown as it was sent."""
    files = Files(workspace.tree, NEVER, secrets=workspace.secrets.filter())
    try:
        steps = Plan(files, patch, workspace.settings.tools.files.max_edit_bytes).steps
        lines = [line for step in steps for line in _step_lines(step)]
    except ToolError as error:
        lines = [f"@@ can't be compared with the files: {one_line(error.message):.200} @@"]
        for file in patch:
            lines.append(one_line(f"{file.action.value}{file.path} {file.destination or ''}"))
            lines += (f"+{line}" for line in _lines(file.content))
            lines += (line for hunk in file.hunks for line in ("@@", *hunk.lines))
    return "\n".join([name, *map(printable, lines)])


def _step_lines(step: Step) -> Iterator[str]:
    if isinstance(step, Move):
        yield one_line(f"*** move {step.path} to {step.destination}")
    elif isinstance(step, Delete):
        yield one_line(f"*** delete {step.path}")
    else:
        yield one_line(f"*** {'add' if step.before is None else 'change'} {step.path}")
        old, new = (_lines(step.encoding.decode(data or b"")) for data in (step.before, step.data))
        yield from _diff(old, new)


def same_change(before: str, after: str) -> bool:
    """Whether two previews remove and add the same lines, wherever those now lie."""
    return before == after or _changed_lines(before) == _changed_lines(after)


def _changed_lines(shown: str) -> list[str]:
    return [line for line in shown.split("\n") if line.startswith(("-", "+"))]


def _change(name: str, args: dict[str, Any], workspace: Workspace) -> Iterator[str]:
    """The diff of a write or an edit. It takes the place of their text in `args`."""
    path = args.get("path", args.get("file_path"))
    keys = _text_arguments(name, args)
    if not keys or not all(isinstance(each, str) for each in (path, *map(args.get, keys))):
        return
    *old, new = map(args.pop, keys)
    try:
        if not args.get("append"):
            yield from _against_the_file(workspace, str(path), old, new, args)
            return
        yield "@@ at the end of the file @@"
    except ToolError as error:
        yield f"@@ can't be compared with the file: {one_line(error.message):.200} @@"
    yield from (f"-{line}" for text in old for line in _lines(text))
    yield from (f"+{line}" for line in _lines(new))


def _text_arguments(name: str, args: dict[str, Any]) -> list[str]:
    if name == "write_file":
        return ["content" if "content" in args else "text"]  # as langchain-community names it
    return ["old_string", "new_string"] if name == "edit_file" else []


def _against_the_file(
    workspace: Workspace, path: str, old: list[str], new: str, args: dict[str, Any]
) -> Iterator[str]:
    if old == [""]:
        raise ToolError("old_string is empty")
    most = workspace.settings.tools.files.max_edit_bytes
    with workspace.tree.locate(path) as place:
        if place.status is None and not old:
            return iter(["@@ a new file @@", *(f"+{line}" for line in _lines(new))])
        if place.status and place.status.st_size > most:
            raise ToolError(f"it has {place.status.st_size} bytes")
    secrets = workspace.secrets.filter()
    with Files(workspace.tree, NEVER, secrets=secrets).reading(path) as reading:
        text = Text(reading.fd, path, NEVER, args.get("encoding") if old else None)
        encoding = text.final_encoding()
        if old:
            edit = Edit(path, old[0], new, bool(args.get("replace_all")), most, NEVER)
            new = encoding.decode(edited(text, edit, secrets).data)
        else:
            new = with_real_values(secrets, new, path, text)
        return _diff(_lines(encoding.decode(text.whole())), _lines(new))


def _lines(text: str) -> list[str]:
    """Not with a regular expression, which would keep the GIL from the event loop for long."""
    if not text:
        return []
    return text.removesuffix("\n").removesuffix("\r").replace("\r\n", "\n").split("\n")


def _common_start(old: list[str], new: list[str]) -> int:
    """How many lines they start with in common."""
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _diff(old: list[str], new: list[str]) -> Iterator[str]:
    head = max(0, _common_start(old, new) - _CONTEXT)
    old, new = old[head:], new[head:]
    tail = max(0, _common_start(old[::-1], new[::-1]) - _CONTEXT)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    groups: Any = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) * len(new) <= _MAX_COMPARISONS:
        groups = list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    if not groups:
        yield "@@ no line changes @@"
    for group in groups:
        yield f"@@ line {head + group[0][1] + 1} @@"
        for kind, old_start, old_end, new_start, new_end in group:
            mark = " " if kind == "equal" else "-"
            yield from (mark + line for line in old[old_start:old_end])
            yield from (f"+{line}" for line in new[new_start:new_end] if kind != "equal")
