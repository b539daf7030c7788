"""What `history`, `diff` and `restore` share."""

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager

from .._config.loading import load_settings
from .._config.settings import UndoSettings
from .._core.deadline import NEVER
from .._core.display import Colour
from .._runtime.undo.undo import Undo
from .._runtime.workspaces import Workspaces
from .._undo.records import Change, Conversation
from .._undo.timeline import Timeline
from .command import Invocation
from .output import Report

ACTION_COLOURS = {"created": Colour.GREEN, "changed": Colour.YELLOW, "deleted": Colour.RED}


@contextmanager
def open_timeline(invocation: Invocation) -> Iterator[Timeline]:
    """The workspace's history, under the settings of the program that wrote it.

    A person seldom repeats those, and without them a scan would save files that the program
    hides, or cut the history down to the default size.
    """
    tools, workspace = invocation.settings.tools, invocation.workspace
    given = tools.undo or UndoSettings()
    with closing(Undo(workspace.tree, given)) as undo:
        recorded = undo.recorder.recorded_settings(NEVER)
    files = {"hide": [*tools.files.hide, *recorded.get("hide", ())], "protect": tools.files.protect}
    bound = {"path": given.path, "max_bytes": recorded.get("max_bytes", given.max_bytes)}
    settings, _ = load_settings({"tools": {"files": files, "undo": bound}}, "developer")
    with closing(Workspaces(workspace.root, settings, ())) as workspaces:
        assert workspaces.fixed and workspaces.fixed.undo
        yield Timeline(workspaces.fixed.undo.recorder, NEVER)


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
    return {"path": change.shown, "action": change.action, "can_undo": change.is_reversible}
