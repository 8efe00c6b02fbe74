"""From a file's bytes to RGB pixels."""

import functools
import io
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000")
"""Pillow knows more, but some of its other readers run an interpreter on the file."""
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. `exif_transpose` would also rewrite the tags, and fails on odd ones."""


@functools.cache
def _endings() -> tuple[str, ...]:
    return tuple(
        ending for ending, kind in Image.registered_extensions().items() if kind in FORMATS
    )


def is_image(path: str) -> bool:
    """By its name, or failing that by its header."""
    if path.lower().endswith(_endings()):
        return True
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except Exception:  # A stray file may begin as an image does, and then be anything.
        return False


class Decoded(NamedTuple):
    image: Image.Image
    is_cut: bool
    """Whether it is a JPEG that ends early. What is missing of it is grey or blurred."""


def decode(content: Array, *, whole: bool = False) -> Image.Image:
    """Grey, palette, transparent, CMYK and 16-bit images all become 8-bit RGB.

    A JPEG that ends early is filled in, unless it must be `whole`.
    """
    if content.dtype.kind != "S" and content.ndim != 1:
        raise DataError(f"expected an image file's bytes, not an array of shape {content.shape}")
    image, is_cut = decode_bytes(content.tobytes())
    if is_cut and whole:
        raise DataError("cannot decode the image: the JPEG is truncated")
    if is_cut:
        # The bytes of a file know its path.
        notice(f"{getattr(content, 'path', '') or 'a JPEG'} is cut short; the rest is filled in")
    return image


def decode_bytes(data: bytes, *, grey: bool = False, upright: bool = False) -> Decoded:
    """`upright` turns a JPEG by its EXIF orientation."""
    try:
        image, is_cut = _loaded_or_ended(data, grey)
        if upright and data.startswith(_JPEG_START):
            turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
            image = image if turn is None else image.transpose(turn)
        return Decoded(_as_rgb(image).convert("L") if grey else _as_rgb(image), is_cut)
    except UnidentifiedImageError:
        raise DataError("cannot decode the image: it is in no known format") from None
    except Exception as error:  # Pillow's readers raise all kinds for a damaged file.
        raise DataError(f"cannot decode the image: {str(error) or type(error).__name__}") from None


def _loaded_or_ended(data: bytes, grey: bool) -> Decoded:
    """Pillow's own switch for cut files is global, and would pass those of every format."""
    try:
        return Decoded(_loaded(data, grey), is_cut=False)
    except OSError:
        if not data.startswith(_JPEG_START):
            raise
        return Decoded(_loaded(data + _JPEG_END, grey), is_cut=True)


def _loaded(data: bytes, grey: bool) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if grey:
        image.draft("L", None)  # A JPEG holds its luminance, which OpenCV too takes as it is.
    image.load()
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255 instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
