"""What `read_file` gives for an image file, and for the images in a notebook."""

from base64 import b64decode

from .._core.call import Result
from .._core.errors import ToolError
from .._core.limits import MAX_IMAGES
from .._core.notes import with_notes
from .._documents import images
from .._documents.capped import run_capped
from .._documents.selection import parse_ranges
from .._runtime.scope import Scope


def read_image(scope: Scope, source: int | bytes, shown: str) -> Result:
    """`source` is a descriptor or the content."""
    try:
        picture = run_capped(images.fitted, source, libraries=["PIL"], deadline=scope.deadline)
    except ToolError as error:
        raise ToolError(f"{shown} can't be shown: {error.message}") from None
    return Result(f"{shown}: {picture.description}", images=(picture.image,))


def read_cell_images(
    scope: Scope, shown: str, cell_images: list[tuple[int, str]], pages: str
) -> Result | None:
    """The images of the cells that `pages` names. None if those have none."""
    ranges = parse_ranges(pages)
    wanted = [
        (number, encoded)
        for number, encoded in cell_images
        if any(first <= number <= (last or number) for first, last in ranges)
    ]
    if not wanted:
        return None
    results = [
        _image_or_reason(scope, encoded, f"{shown}, cell {number}")
        for number, encoded in wanted[:MAX_IMAGES]
    ]
    notes = ["for the cells' text, leave pages out"]
    if len(wanted) > MAX_IMAGES:
        notes.append(f"images after the first {MAX_IMAGES} are left out; send fewer cells")
    text = with_notes("\n".join(result.text for result in results), notes)
    return Result(text, images=tuple(image for result in results for image in result.images))


def _image_or_reason(scope: Scope, encoded: str, shown: str) -> Result:
    try:
        return read_image(scope, b64decode(encoded), shown)
    except ValueError:
        return Result(f"{shown} can't be shown: its image is not valid base64")
    except ToolError as error:
        scope.deadline.check()
        return Result(error.message)
