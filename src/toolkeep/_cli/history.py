"""`toolkeep history`, `toolkeep diff` and `toolkeep restore`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial

from .._config.loading import load_settings
from .._config.settings import UndoSettings
from .._core.deadline import NEVER
from .._core.display import Colour, one_line, printable
from .._core.errors import ConfigError
from .._runtime.undo.undo import Undo
from .._runtime.workspaces import Workspaces
from .._undo.database import NoHistory
from .._undo.records import Change, Conversation, Step, session_of
from .._undo.restore import Reason
from .._undo.timeline import Timeline
from .._undo.wording import outside_git
from .command import Answer, Command, Exit, Invocation, Report, Verbatim, paint

ACTION_COLOURS = {
    "created": Colour.GREEN,
    "changed": Colour.YELLOW,
    "moved": Colour.YELLOW,
    "deleted": Colour.RED,
}

_MAX_SHOWN_FILES = 10

_LINE_COLOURS = {"+": Colour.GREEN, "-": Colour.RED, "@": Colour.CYAN}


@contextmanager
def open_timeline(invocation: Invocation) -> Iterator[Timeline]:
    """The workspace's history, under the settings of the program that wrote it.

    A person seldom repeats those, and without them a diff would show files that the program
    hides, and a restore could cut the history down to the default size.
    """
    tools, workspace = invocation.settings.tools, invocation.workspace
    given = tools.undo or UndoSettings()
    with closing(Undo(workspace.tree, given, workspace.secrets)) as undo:
        recorded = undo.history.recorded_settings(NEVER)
    files = {"hide": [*tools.files.hide, *recorded.get("hide", ())], "protect": tools.files.protect}
    bound = {"path": given.path, "max_bytes": recorded.get("max_bytes", given.max_bytes)}
    named = {
        "secrets": {"reveal": [*tools.secrets.reveal, *tools.secrets.send]},
        "shell": {"env": tools.shell.env},
    }
    settings, _ = load_settings({"tools": {"files": files, "undo": bound, **named}}, "developer")
    with closing(Workspaces(workspace.root, settings, ())) as workspaces:
        assert workspaces.fixed and workspaces.fixed.undo
        yield workspaces.fixed.undo.timeline(NEVER)


def add_step_arguments(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    parser.add_argument(
        "id",
        nargs="?" if optional else None,
        help="a checkpoint, or an id from `toolkeep history` for the moment before that step"
        + (" (default: the last step that changed files)" if optional else ""),
    )
    parser.add_argument(
        "--all", action="store_true", help="every conversation's changes, not only that step's"
    )


def chosen_conversation(timeline: Timeline, label: str, everyone: bool) -> Conversation | None:
    return None if everyone else timeline.find(label).conversation


def described(change: Change) -> Report:
    about = {"path": change.shown, "action": change.action, "can_undo": change.is_reversible}
    return about | ({"from": change.source} if change.is_moved else {})


def _add_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--limit", type=int, default=20, metavar="N", help="how many steps (default: 20)"
    )


def _history(invocation: Invocation) -> Answer:
    if invocation.options.limit < 1:
        raise ConfigError("--limit must be 1 or more")
    try:
        with open_timeline(invocation) as timeline:
            steps = timeline.steps(min(invocation.options.limit, sys.maxsize))
    except NoHistory as missing:
        return Exit.OK, {"steps": [], "about": missing.message}
    return Exit.OK, {"steps": [_step(step, changes) for step, changes in steps]}


def _step(step: Step, changes: list[Change]) -> Report:
    user, session = step.conversation[0], session_of(step.conversation)
    return {
        "id": step.label,
        "time": datetime.fromtimestamp(step.time, UTC).isoformat(timespec="seconds"),
        "kind": step.kind.value,
        "title": step.title,
        "user": user,
        "session": session,
        "undone": step.undone,
        "files": list(map(described, outside_git(changes))),
    }


def _render_history(report: Report) -> Iterator[str]:
    if not report["steps"]:
        yield report.get("about", "no call has changed a file")
    for step in report["steps"]:
        time = datetime.fromisoformat(step["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
        remarks = [f"{key} {step[key]}" for key in ("user", "session") if step[key] is not None]
        remarks += ["undone"] if step["undone"] else []
        title = step["title"] + (f"  ({', '.join(remarks)})" if remarks else "")
        yield Verbatim(f"{paint(step['id'], Colour.CYAN)}  {time}  {one_line(title)}")
        for file in step["files"][:_MAX_SHOWN_FILES]:
            action = paint(file["action"], ACTION_COLOURS[file["action"]])
            remark = "" if file["can_undo"] else "  (can't be undone)"
            yield Verbatim(f"    {action} {one_line(file['path'])}{remark}")
        if (more := len(step["files"]) - _MAX_SHOWN_FILES) > 0:
            yield f"    and {more} more"


HISTORY = Command(
    name="history",
    summary="List the calls that changed files, and the checkpoints, newest first.",
    exit_codes="0 listed, 1 the history can't be read",
    run=_history,
    add_arguments=_add_limit,
    render=_render_history,
)


def _diff(invocation: Invocation) -> Answer:
    options = invocation.options
    with open_timeline(invocation) as timeline:
        label = options.id or timeline.last_change().label
        changes, text = timeline.diff(label, chosen_conversation(timeline, label, options.all))
    return Exit.OK, {"id": label, "files": list(map(described, changes)), "diff": text}


def _render_diff(report: Report) -> Iterator[str]:
    lines = report["diff"].split("\n")[:-1]
    if not sys.stdout.isatty():  # untouched, for `git apply`
        yield from map(Verbatim, lines)
        return
    is_in_hunk = False
    for line in lines:
        is_in_hunk = line.startswith("@") or (is_in_hunk and not line.startswith("diff"))
        colour = _LINE_COLOURS.get(line[0]) if is_in_hunk else Colour.BOLD
        yield Verbatim(paint(printable(line.removesuffix("\r")), colour))


DIFF = Command(
    name="diff",
    summary="Show what an agent has changed since a checkpoint or a step.",
    exit_codes="0 shown, 1 the history doesn't have it",
    run=_diff,
    add_arguments=partial(add_step_arguments, optional=True),
    render=_render_diff,
    is_masked=False,  # a patch with masks in it would spoil the files
)


def _add_restore_arguments(parser: argparse.ArgumentParser) -> None:
    add_step_arguments(parser)
    parser.add_argument("--preview", action="store_true", help="only say what would change")


def _restore(invocation: Invocation) -> Answer:
    label, everyone = invocation.options.id, invocation.options.all
    with open_timeline(invocation) as timeline:
        outcome = timeline.restore(
            label,
            chosen_conversation(timeline, label, everyone),
            preview=invocation.options.preview,
        )
    return Exit.PROBLEM if outcome.failed else Exit.OK, {
        "restored": list(map(described, outcome.restored)),
        "left": [{"path": path, "reason": str(why)} for path, why in sorted(outcome.left.items())],
        "failed": [{"path": path, "reason": why} for path, why in sorted(outcome.failed.items())],
        "take_back": outcome.step and outcome.step.label,
    }


def _render_restore(report: Report) -> Iterator[str]:
    for file in report["restored"]:
        action = "removed" if file["action"] == "deleted" else "restored"
        yield Verbatim(f"{paint(f'{action:8}', Colour.GREEN)} {one_line(file['path'])}")
    for key, colour in (("left", Colour.YELLOW), ("failed", Colour.RED)):
        for file in report[key]:
            about = one_line(f"{file['path']}  ({file['reason']})")
            yield Verbatim(f"{paint(f'{key:8}', colour)} {about}")
    if any(
        file["reason"] in (Reason.OTHER_CONVERSATION, Reason.DISPUTED) for file in report["left"]
    ):
        yield "To restore what other conversations changed too, add --all"
    if report["take_back"]:
        yield f"To take this back: toolkeep restore {report['take_back']}"
    else:
        yield "No file was changed"


RESTORE = Command(
    name="restore",
    summary="Take back what an agent has changed since a checkpoint or a step.",
    exit_codes="0 done, 1 it was refused, or a file couldn't be written",
    run=_restore,
    add_arguments=_add_restore_arguments,
    render=_render_restore,
)
