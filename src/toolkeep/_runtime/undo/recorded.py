"""Wraps a call's function, so that what it changes is recorded."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from typing import Any

from ..._core.call import Call
from ..._core.display import one_line
from ..._policy.masking import Masker
from ..._sandbox.backends.base import Feature
from ..._undo.history import History
from ..._undo.journal import Journal
from ..._undo.records import Kind
from ..scope import Scope
from .recording import Recording

_TITLE_LENGTH = 200


def recorded(
    history: History,
    function: Callable[[], Any],
    scope: Scope,
    call: Call,
    paths: Iterable[str],
    *,
    runs_command: bool,
    is_built_in: bool,
) -> Callable[[], Any]:
    """A call's function, with its changes recorded. `paths` are the real ones it may write.
    A tool that isn't built in may write them without its handles.

    The result is for a worker thread, even if `function` is async.
    """
    top = f"{history.tree.root}/"
    inside = [path.removeprefix(top) for path in paths if path.startswith(top) and path != top]
    if not (inside or runs_command):
        return function

    def run() -> Any:
        title = f"{call.name} {_command(scope, call) if runs_command else ' '.join(inside)}"
        kind = Kind.COMMAND if runs_command else Kind.FILES
        journal = Journal(
            history, kind, scope.conversation, one_line(title[:_TITLE_LENGTH].strip())
        )
        compared: list[str] | None = [] if is_built_in else inside
        if runs_command and not scope.workspace.confinement.has(Feature.SUPERVISOR):
            compared = None
        has_notes = scope.workspace.settings.offers_undo
        with ExitStack() as stack:
            recording = Recording(history, scope, journal, compared, has_notes=has_notes)
            scope.recording = stack.enter_context(recording)
            value = function()
            return _awaited(value, stack.pop_all()) if inspect.isawaitable(value) else value

    return run


async def _awaited(value: Awaitable[Any], recording: ExitStack) -> Any:
    try:
        return await value
    finally:
        await asyncio.to_thread(recording.close)


def _command(scope: Scope, call: Call) -> str:
    """The call's first text, without its credentials. For `shell_exec` that is the command."""
    passed = scope.workspace.settings.tools.shell.passed_values()
    text = next((value for value in call.args.values() if isinstance(value, str)), "")
    return Masker(passed, scope.workspace.secrets.filter(for_model=False).text).text(text)
