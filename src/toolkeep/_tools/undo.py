"""`undo`."""

from typing import Annotated

from pydantic import Field

from .._core.call import Result
from .._core.tool import tool
from .._runtime.scope import Scope


@tool(timeout=120)
def undo(
    scope: Scope, steps: Annotated[int, Field(ge=1, description="How many calls.")] = 1
) -> Result:
    """Take back your last calls that changed files, commands too. Git commits stay."""
    assert scope.workspace.undo
    with scope.files.own_changes():
        return scope.workspace.undo.take_back(scope, steps)
