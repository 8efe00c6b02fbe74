"""Cropping, padding, flipping and warping."""

import math
import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.images.pictures import Fill, Picture, fill_for, size_of, with_pillow

Border = Literal["constant", "edge", "reflect", "symmetric"]
Point = Sequence[float]


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """Cut off where it overhangs the top or the left, as slices do at the other ends."""
        rows = slice(max(self.top, 0), self.top + self.height)
        return rows, slice(max(self.left, 0), self.left + self.width)


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def crop(picture: Picture, box: Box) -> Picture:
    height, width = size_of(picture)
    if not (0 <= box.top <= height - box.height and 0 <= box.left <= width - box.width):
        raise DataError(f"cannot crop {box} from an image of {height} by {width}")
    if isinstance(picture, Image.Image):
        return picture.crop((box.left, box.top, box.left + box.width, box.top + box.height))
    return picture[box.slices]


def pad(picture: Picture, margins: Margins, border: Border = "constant", fill: Fill = 0) -> Picture:
    if isinstance(picture, Image.Image):
        image = picture.convert("RGB") if picture.mode == "P" else picture
        return Image.fromarray(np.asarray(pad(np.asarray(image), margins, border, fill)))
    height, width = size_of(picture)
    left, top, right, bottom = margins
    if border != "constant":
        return np.pad(picture, [(top, bottom), (left, right), (0, 0)][: picture.ndim], border)
    channels = picture.shape[2:]
    padded = np.zeros((top + height + bottom, left + width + right, *channels), picture.dtype)
    if fill:
        padded[:] = fill_for(fill, math.prod(channels))
    padded[Box(top, left, height, width).slices] = picture
    return padded


def flip(picture: Picture, *, horizontal: bool) -> Picture:
    if isinstance(picture, Image.Image):
        kinds = Image.Transpose
        return picture.transpose(kinds.FLIP_LEFT_RIGHT if horizontal else kinds.FLIP_TOP_BOTTOM)
    # Several times faster than copying a reversed view, whose inner loop is one pixel long.
    return picture.take(np.arange(size_of(picture)[horizontal])[::-1], int(horizontal))


def random_box(within: tuple[int, int], height: int, width: int, draw: random.Random) -> Box:
    if height > within[0] or width > within[1]:
        raise DataError(
            f"cannot crop {height} by {width} from an image of {within[0]} by {within[1]}"
        )
    top, left = draw.randint(0, within[0] - height), draw.randint(0, within[1] - width)
    return Box(top, left, height, width)


def random_area(
    within: tuple[int, int],
    scale: tuple[float, float],
    ratio: tuple[float, float],
    attempts: int,
    draw: random.Random,
) -> Box | None:
    """A box with a share of the area in `scale` and a width over height in `ratio`, if one fits."""
    for _ in range(attempts):
        area = within[0] * within[1] * draw.uniform(*scale)
        aspect = math.exp(draw.uniform(math.log(ratio[0]), math.log(ratio[1])))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= within[0] and 0 < width <= within[1]:
            return random_box(within, height, width, draw)
    return None


def central_area(
    within: tuple[int, int], ratio: tuple[float, float], round_up: bool = False
) -> Box:
    """The largest central box whose width over height is in `ratio`."""
    height = max(min(within[0], round(within[1] / ratio[0])), 1)
    width = max(min(within[1], round(within[0] * ratio[1])), 1)
    return Box(
        (within[0] - height + round_up) // 2, (within[1] - width + round_up) // 2, height, width
    )


def rotate(
    picture: Picture,
    degrees: float,
    resample: Image.Resampling,
    fill: Fill,
    *,
    expand: bool = False,
    center: Point | None = None,
) -> Picture:
    """Anticlockwise."""
    if isinstance(picture, Image.Image):
        pivot = None if center is None else (center[0], center[1])
        color = _fill_color(picture, fill)
        return picture.rotate(degrees, resample, expand, pivot, fillcolor=color)
    backwards = _rotation(degrees)
    size = np.array(size_of(picture)[::-1])
    # An array's coordinates name the middle of a pixel, and Pillow's its corner.
    old = new = size / 2 if center is None or expand else np.add(center, 0.5)
    if expand:
        new = np.abs(backwards) @ size / 2
        size = np.rint(2 * new).astype(int)
    matrix = np.column_stack([backwards, old - backwards @ new])
    return _warp(picture, Image.Transform.AFFINE, matrix, resample, fill, (size[0], size[1]))


def _rotation(degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def affine(
    picture: Picture,
    degrees: float,
    shift: Point,
    scale: float,
    shear: Point,
    resample: Image.Resampling,
    fill: Fill,
) -> Picture:
    """Shear along x and y by angles in degrees, scale, turn clockwise, then shift by (x, y)."""
    along_x, along_y = np.tan(np.radians(shear))
    shearing = np.array([[1, 0], [-along_y, 1]]) @ np.array([[1, -along_x], [0, 1]])
    backwards = np.linalg.inv(scale * _rotation(degrees) @ shearing)
    centre = np.array(size_of(picture)[::-1]) / 2
    matrix = np.column_stack([backwards, centre - backwards @ (centre + shift)])
    return _warp(picture, Image.Transform.AFFINE, matrix, resample, fill)


def perspective(
    picture: Picture, before: Sequence[Point], after: Sequence[Point], resample: Image.Resampling
) -> Picture:
    """Move four (x, y) points from `before` to `after`."""
    shift = 0.0 if isinstance(picture, Image.Image) else 0.5
    old, new = np.add(before, shift), np.add(after, shift)
    equations = []
    for (u, v), (x, y) in zip(old, new, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    matrix = np.linalg.lstsq(np.array(equations), old.ravel(), rcond=None)[0]
    return _warp(picture, Image.Transform.PERSPECTIVE, matrix, resample, 0)


def _warp(
    picture: Picture,
    kind: Image.Transform,
    matrix: Array,
    resample: Image.Resampling,
    fill: Fill,
    size: tuple[int, int] | None = None,
) -> Picture:
    numbers = matrix.ravel().tolist()
    return with_pillow(
        picture,
        lambda i: i.transform(
            size or i.size, kind, numbers, resample, fillcolor=_fill_color(i, fill)
        ),
    )


def _fill_color(image: Image.Image, fill: Fill) -> Fill:
    return fill_for(fill, len(image.getbands()))
