"""Moving between the two kinds of picture."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array

Picture = Array | Image.Image
Fill = int | tuple[int, ...]


def size_of(picture: Picture) -> tuple[int, int]:
    """(height, width)."""
    if isinstance(picture, Image.Image):
        return picture.height, picture.width
    if picture.ndim not in (2, 3):
        hint = "; has it been decoded?" if picture.ndim == 1 else ""
        raise DataError(f"expected an image, but got an array of shape {picture.shape}{hint}")
    return picture.shape[0], picture.shape[1]


def to_pillow(picture: Picture) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture
    shape = size_of(picture)
    return Image.fromarray(picture.reshape(shape) if picture.shape[2:] == (1,) else picture)


def with_pillow(picture: Picture, change: Callable[[Image.Image], Image.Image]) -> Picture:
    """Apply one of Pillow's operations. What it has no mode for goes a float channel at a time."""
    if isinstance(picture, Image.Image):
        return change(picture)
    channels = picture.shape[2:]
    if picture.dtype == np.uint8 and channels in ((), (1,), (3,)):
        changed = np.array(change(to_pillow(picture)))
    else:
        planes = picture.reshape(*size_of(picture), -1).astype(np.float32).transpose(2, 0, 1)
        changed = np.dstack([np.asarray(change(Image.fromarray(plane))) for plane in planes])
    return like(picture, changed.reshape(changed.shape[:2] + channels))


def like(original: Array, values: Array) -> Array:
    """`values` in the type of `original`, rounded and clipped if that holds integers."""
    if original.dtype.kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(original.dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    return values.astype(original.dtype, copy=False)


def fill_for(fill: Fill, channels: int) -> Fill:
    values = fill if isinstance(fill, tuple) else (fill,)
    return values[0] if channels == 1 else (values * channels)[:channels]
