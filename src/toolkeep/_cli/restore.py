"""`toolkeep restore`."""

from collections.abc import Iterator

from .._core.display import Colour, one_line
from .._undo.restore import Reason
from .command import Answer, Command, Exit, Invocation
from .output import Report, Verbatim, paint
from .timeline import add_step_arguments, chosen_conversation, described, open_timeline


def _run(invocation: Invocation) -> Answer:
    label, everyone = invocation.options.id, invocation.options.all
    with open_timeline(invocation) as timeline:
        outcome = timeline.restore(label, chosen_conversation(timeline, label, everyone))
    return Exit.PROBLEM if outcome.failed else Exit.OK, {
        "restored": list(map(described, outcome.restored)),
        "left": [{"path": path, "reason": str(why)} for path, why in sorted(outcome.left.items())],
        "failed": [{"path": path, "reason": why} for path, why in sorted(outcome.failed.items())],
        "during_job": outcome.during_job,
        "take_back": outcome.step and outcome.step.label,
    }


def _render(report: Report) -> Iterator[str]:
    for file in report["restored"]:
        action = "removed" if file["action"] == "deleted" else "restored"
        yield Verbatim(f"{paint(f'{action:8}', Colour.GREEN)} {one_line(file['path'])}")
    for key, colour in (("left", Colour.YELLOW), ("failed", Colour.RED)):
        for file in report[key]:
            about = one_line(f"{file['path']}  ({file['reason']})")
            yield Verbatim(f"{paint(f'{key:8}', colour)} {about}")
    if report["during_job"]:
        names = one_line(", ".join(report["during_job"]))
        yield Verbatim(f"These had changed while a job ran, so they may have been yours: {names}")
    if any(
        file["reason"] in (Reason.OTHER_CONVERSATION, Reason.DISPUTED) for file in report["left"]
    ):
        yield "To restore what other conversations changed too, add --all"
    if report["take_back"]:
        yield f"To take this back: toolkeep restore {report['take_back']}"
    else:
        yield "No file was changed"


COMMAND = Command(
    name="restore",
    summary="Take back what an agent has changed since a checkpoint or a step.",
    exit_codes="0 done, 1 it was refused, or a file couldn't be written",
    run=_run,
    add_arguments=add_step_arguments,
    render=_render,
)
