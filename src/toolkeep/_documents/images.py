"""Makes an image file fit for a model. Decoders are native code, so they run in a capped child."""

import io
import re
import struct
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from .._core.call import Image
from .._core.errors import ToolError
from .._core.limits import MAX_IMAGE_BYTES

if TYPE_CHECKING:
    from PIL.Image import Image as Bitmap

MAX_SIDE = 2000  # Anthropic refuses more, once a conversation has many images
MAX_PIXELS = 80_000_000  # that are decoded

_SIGNATURE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,7}[\x00\x80-\xff]|RIFF....WEBP", re.S
)
_TOO_MANY = (
    f"over the {MAX_PIXELS // 10**6} million pixels that can be read. "
    "Crop or scale it with a command"
)
_ORIENTATION = 0x0112  # EXIF's tag


@dataclass(frozen=True)
class Picture:
    image: Image
    description: str


def is_image(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


def fitted(file: BinaryIO, max_bytes: int = MAX_IMAGE_BYTES) -> Picture:
    """The file's own bytes if providers take them, else a smaller or plainer image."""
    from PIL import Image as pillow
    from PIL import UnidentifiedImageError

    # Opening a GIF already allocates its first frame. For the rest, `_fitted` is soon enough.
    # Pillow refuses an image at twice its setting, and only warns below that.
    warnings.simplefilter("ignore", pillow.DecompressionBombWarning)
    pillow.MAX_IMAGE_PIXELS = MAX_PIXELS // 2 if file.read(3) == b"GIF" else None
    try:
        return _fitted(pillow.open(file, formats=("PNG", "JPEG", "GIF", "WEBP")), file, max_bytes)
    except pillow.DecompressionBombError:
        raise ToolError(f"it has {_TOO_MANY}") from None
    except UnidentifiedImageError:
        raise ToolError("it starts like an image, but its header is damaged") from None
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, struct.error) as error:
        raise ToolError(f"the image is damaged or incomplete ({error})") from None


def _fitted(bitmap: "Bitmap", file: BinaryIO, max_bytes: int) -> Picture:
    from PIL import ImageOps

    kind = "JPEG" if bitmap.format == "MPO" else str(bitmap.format)  # a camera's JPEG
    size = bitmap.size
    bitmap.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG can be decoded at a fraction of its size
    if bitmap.width * bitmap.height > MAX_PIXELS:
        raise ToolError(f"at {size[0]}x{size[1]}, it has {_TOO_MANY}")
    is_animated = kind != "JPEG" and getattr(bitmap, "is_animated", False)
    bitmap.load()  # a provider refuses the whole conversation over one damaged image
    orientation = bitmap.getexif().get(_ORIENTATION, 1)
    width, height = size[::-1] if orientation in (5, 6, 7, 8) else size
    description = f"{kind} image, {width}x{height} pixels"

    is_plain = orientation == 1 and not is_animated and bitmap.mode != "CMYK"
    if is_plain and max(size) <= MAX_SIDE and file.seek(0, io.SEEK_END) <= max_bytes:
        file.seek(0)
        return Picture(Image(file.read(), f"image/{kind.lower()}"), description)

    ImageOps.exif_transpose(bitmap, in_place=True)
    image, shown = _encoded(_in_true_colour(bitmap), max_bytes, is_photo=kind == "JPEG")
    if shown != (width, height):
        description += f", scaled down to {shown[0]}x{shown[1]}"
    return Picture(image, description + (", first frame only" if is_animated else ""))


def _in_true_colour(bitmap: "Bitmap") -> "Bitmap":
    """Palettes scale badly, and 16 bits of grey would be clipped to white."""
    if bitmap.mode.startswith("I"):
        return bitmap.point(lambda value: value / 256).convert("L")
    mode = "RGBA" if bitmap.has_transparency_data else "RGB"
    return bitmap if bitmap.mode == mode else bitmap.convert(mode)


def _encoded(bitmap: "Bitmap", max_bytes: int, *, is_photo: bool) -> tuple[Image, tuple[int, int]]:
    """As PNG, which keeps text sharp, unless it is a photo or comes out too large."""
    from PIL import Image as pillow

    side = MAX_SIDE
    while True:
        bitmap.thumbnail((side, side), pillow.Resampling.LANCZOS)
        output = io.BytesIO()
        if is_photo:
            flat = pillow.new("RGB", bitmap.size, "white")
            flat.paste(bitmap, mask=bitmap if bitmap.mode == "RGBA" else None)
            flat.save(output, "JPEG", quality=85)
            side = max(bitmap.size) * 3 // 4
        else:
            bitmap.save(output, "PNG", compress_level=3)
        if output.tell() <= max_bytes:
            return Image(output.getvalue(), "image/jpeg" if is_photo else "image/png"), bitmap.size
        is_photo = True
