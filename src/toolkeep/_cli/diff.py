"""`toolkeep diff`."""

import sys
from collections.abc import Iterator
from functools import partial

from .._core.display import Colour, printable
from .command import Answer, Command, Exit, Invocation
from .output import Report, Verbatim, paint
from .timeline import add_step_arguments, chosen_conversation, described, open_timeline

_COLOURS = {"+": Colour.GREEN, "-": Colour.RED, "@": Colour.CYAN}


def _run(invocation: Invocation) -> Answer:
    options = invocation.options
    with open_timeline(invocation) as timeline:
        label = options.id or timeline.last_change().label
        changes, text = timeline.diff(label, chosen_conversation(timeline, label, options.all))
    return Exit.OK, {"id": label, "files": list(map(described, changes)), "diff": text}


def _render(report: Report) -> Iterator[str]:
    lines = report["diff"].split("\n")[:-1]
    if not sys.stdout.isatty():  # untouched, for `git apply`
        yield from map(Verbatim, lines)
        return
    is_in_hunk = False
    for line in lines:
        is_in_hunk = line.startswith("@") or (is_in_hunk and not line.startswith("diff"))
        colour = _COLOURS.get(line[0]) if is_in_hunk else Colour.BOLD
        yield Verbatim(paint(printable(line.removesuffix("\r")), colour))


COMMAND = Command(
    name="diff",
    summary="Show what an agent has changed since a checkpoint or a step.",
    exit_codes="0 shown, 1 the history doesn't have it",
    run=_run,
    add_arguments=partial(add_step_arguments, optional=True),
    render=_render,
    is_masked=False,  # a patch with masks in it would spoil the files
)
