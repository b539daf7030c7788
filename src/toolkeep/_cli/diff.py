"""`toolkeep diff`."""

import sys
from functools import partial

from .._runtime.display import printable
from .command import Answer, Command, Exit, Invocation
from .output import Colour, Report, paint, write
from .timeline import add_step_arguments, chosen_conversation, described, open_timeline

_COLOURS = {"+": Colour.GREEN, "-": Colour.RED, "@": Colour.CYAN}


def _run(invocation: Invocation) -> Answer:
    options = invocation.options
    with open_timeline(invocation) as timeline:
        label = options.id or timeline.last_change().label
        changes, text = timeline.diff(label, chosen_conversation(timeline, label, options.all))
    return Exit.OK, {"id": label, "files": list(map(described, changes)), "diff": text}


def _show(report: Report) -> None:
    if not sys.stdout.isatty():  # untouched, for `git apply`
        sys.stdout.buffer.write(report["diff"].encode())
        return
    is_in_hunk = False
    for line in report["diff"].split("\n")[:-1]:
        is_in_hunk = line.startswith("@") or (is_in_hunk and not line.startswith("diff"))
        colour = _COLOURS.get(line[0]) if is_in_hunk else Colour.BOLD
        write(sys.stdout, paint(printable(line.removesuffix("\r")), colour))


COMMAND = Command(
    name="diff",
    summary="Show what an agent has changed since a checkpoint or a step.",
    exit_codes="0 shown, 1 the history doesn't have it",
    run=_run,
    add_arguments=partial(add_step_arguments, optional=True),
    show=_show,
    is_masked=False,  # a patch with masks in it would spoil the files
)
