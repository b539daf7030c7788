import io
import random
import struct
import zlib

import pytest
from PIL import Image


@pytest.fixture
def read(ws, tools):
    def read(image, kind, **options):
        image.save(ws / "picture", kind, **options)
        result = tools.execute("read_file", {"path": "picture"})
        assert not result.is_error, result.text
        (shown,) = result.images
        decoded = Image.open(io.BytesIO(shown.data))
        assert shown.media_type == Image.MIME[decoded.format]
        return result.text, decoded, shown.data

    return read


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_comes_as_it_is_with_its_size(ws, read, kind):
    text, _, data = read(Image.new("RGB", (30, 20), "red"), kind)
    assert text == f"picture: {kind} image, 30x20 pixels"
    assert data == (ws / "picture").read_bytes()


@pytest.mark.parametrize(("mode", "grey"), [("L", 128), ("I;16", 128 << 8)])
def test_a_wide_image_is_scaled_down_and_keeps_its_shades(read, mode, grey):
    text, shown, _ = read(Image.new(mode, (4000, 100), grey), "PNG")
    assert text.endswith("4000x100 pixels, scaled down to 2000x50") and shown.size == (2000, 50)
    assert shown.convert("L").getpixel((9, 9)) == 128


def test_a_heavy_image_is_made_lighter(read):
    noise = Image.frombytes("RGB", (1150, 1150), random.Random(0).randbytes(3 * 1150**2))
    _, shown, data = read(noise, "PNG", compress_level=0)
    assert len(data) <= 3_750_000 and shown.size == noise.size


def test_a_photo_is_turned_upright(read):
    exif = Image.Exif()
    exif[0x0112] = 6
    text, shown, _ = read(Image.new("RGB", (30, 20)), "JPEG", exif=exif)
    assert text.endswith("20x30 pixels") and shown.size == (20, 30)


def test_an_animation_gives_its_first_frame(read):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    text, shown, _ = read(first, "GIF", save_all=True, append_images=[second])
    assert text.endswith("first frame only") and shown.getpixel((0, 0))[:3] == (255, 0, 0)


def test_a_damaged_or_huge_image_is_refused_with_the_cause(ws, refused):
    Image.effect_noise((99, 99), 50).save(ws / "a.png")
    data = (ws / "a.png").read_bytes()
    (ws / "cut.png").write_bytes(data[:2000])
    assert "damaged or incomplete" in refused("read_file", path="cut.png")
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    (ws / "huge.png").write_bytes(data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:])
    assert "50000x50000, it has over" in refused("read_file", path="huge.png")


@pytest.mark.parametrize("side", [10_000, 65_535])
def test_a_gif_whose_frame_is_huge_is_refused_for_its_size(ws, refused, side):
    Image.new("P", (1, 1)).save(ws / "a.gif", disposal=2, duration=10)
    frame = b"," + struct.pack("<4H", 0, 0, 1, 1)
    huge = b"," + struct.pack("<4H", 0, 0, side, side)
    (ws / "a.gif").write_bytes((ws / "a.gif").read_bytes().replace(frame, huge))
    said = refused("read_file", path="a.gif")
    assert "80 million pixels" in said
    assert f"{side}x{side}" not in said  # the size is known only once the frame is allocated


def test_text_under_an_images_name_is_text(ws, call):
    (ws / "a.gif").write_text("GIF89a is a format")
    assert call("read_file", path="a.gif") == "     1\tGIF89a is a format"
