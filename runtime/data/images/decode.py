"""From a file's bytes to RGB pixels."""

import functools
import io

import numpy as np
from PIL import Image, UnidentifiedImageError

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000")
"""Pillow knows more, but some of its other readers run an interpreter on the file."""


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


def decode(content: Array) -> Image.Image:
    """Grey, palette, transparent, CMYK and 16-bit images all become 8-bit RGB."""
    if content.dtype.kind != "S" and content.ndim != 1:
        raise DataError(f"expected an image file's bytes, not an array of shape {content.shape}")
    try:
        image: Image.Image = Image.open(io.BytesIO(content.tobytes()), formats=FORMATS)
        image.load()
        return _as_rgb(image)
    except UnidentifiedImageError:
        raise DataError("cannot decode the image: it is in no known format") from None
    except Exception as error:  # Pillow's readers raise all kinds for a damaged file.
        raise DataError(f"cannot decode the image: {str(error) or type(error).__name__}") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255 instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
