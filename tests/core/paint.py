"""A tool with parameters of many kinds."""

import enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from toolkeep import CallContext, tool


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Spot(BaseModel):
    x: int
    title: str = "here"


@tool
def paint(
    colour: Colour,
    spots: list[Spot],
    context: CallContext,
    coats: Annotated[int, Field(ge=1, le=3, description="How many.")] = 1,
    finish: Literal["matt", "gloss"] = "matt",
    dry: bool = False,
    ratio: float = Field(default=0.5, lt=1),
    note: str | None = None,
) -> str:
    """Paint spots.

    Args:
        colour: Which colour.
    """
    return f"{colour.name} {spots} {coats} {finish} {dry} {ratio} {note} {context.user}"
