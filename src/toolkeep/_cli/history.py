"""`toolkeep history`."""

import argparse
import sys
from collections.abc import Iterator
from datetime import UTC, datetime

from .._core.display import Colour, one_line
from .._core.errors import ConfigError
from .._undo.database import NoHistory
from .._undo.records import Change, Step
from .command import Answer, Command, Exit, Invocation
from .output import Report, Verbatim, paint
from .timeline import ACTION_COLOURS, described, open_timeline

_MAX_SHOWN_FILES = 10


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--limit", type=int, default=20, metavar="N", help="how many steps (default: 20)"
    )


def _run(invocation: Invocation) -> Answer:
    if invocation.options.limit < 1:
        raise ConfigError("--limit must be 1 or more")
    try:
        with open_timeline(invocation) as timeline:
            steps = timeline.steps(min(invocation.options.limit, sys.maxsize))
    except NoHistory as missing:
        return Exit.OK, {"steps": [], "about": missing.message}
    return Exit.OK, {"steps": [_step(step, changes) for step, changes in steps]}


def _step(step: Step, changes: list[Change]) -> Report:
    user, session = step.conversation
    return {
        "id": step.label,
        "time": datetime.fromtimestamp(step.time, UTC).isoformat(timespec="seconds"),
        "kind": step.kind.value,
        "title": step.title,
        "user": user,
        "session": session,
        "undone": step.undone,
        "files": list(map(described, changes)),
    }


def _render(report: Report) -> Iterator[str]:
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


COMMAND = Command(
    name="history",
    summary="List the calls that changed files, and the checkpoints, newest first.",
    exit_codes="0 listed, 1 the history can't be read",
    run=_run,
    add_arguments=_add_arguments,
    render=_render,
)
