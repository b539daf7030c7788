"""`undo`."""

from typing import Annotated

from pydantic import Field

from .._core.call import Result
from .._core.tool import tool
from .._runtime.scope import Scope


@tool(timeout=120)
def undo(
    scope: Scope,
    steps: Annotated[int, Field(ge=1, description="How many calls.")] = 1,
    path: Annotated[str | None, Field(description="Only this file or folder.")] = None,
    preview: Annotated[bool, Field(description="Only say what would change.")] = False,
) -> Result:
    """Take back your last calls that changed files or git's branches, commands too."""
    workspace = scope.workspace
    assert workspace.undo
    if path:
        with workspace.tree.locate(path, follow=False) as place:
            path = place.path
    with scope.files.own_changes():
        return workspace.undo.take_back(scope, steps, path or None, preview)
