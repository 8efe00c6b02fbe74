"""Resizing. Arrays are sampled at half-pixel centres without antialiasing, as OpenCV does it."""

import functools
from typing import Literal

import numpy as np
from PIL import Image

from gradloom.compiler.ir import Array
from gradloom.runtime.data.images.pictures import Picture, like, size_of, with_pillow

Method = Literal["nearest", "linear", "cubic", "area", "lanczos", "pillow-cubic"]

PILLOW_FILTERS: dict[Method, Image.Resampling] = {
    "nearest": Image.Resampling.NEAREST,
    "linear": Image.Resampling.BILINEAR,
    "cubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
    "lanczos": Image.Resampling.LANCZOS,
    "pillow-cubic": Image.Resampling.BICUBIC,
}
_ONE = 1 << 11
"""A weight of one, in the fixed point that bytes are interpolated in."""


def resize(picture: Picture, height: int, width: int, method: Method) -> Picture:
    if isinstance(picture, Image.Image) or method in ("lanczos", "pillow-cubic"):
        return with_pillow(picture, lambda i: i.resize((width, height), PILLOW_FILTERS[method]))
    resized: Array = resize_stack(picture[np.newaxis], height, width, method)[0]
    return resized


def resize_stack(stack: Array, height: int, width: int, method: Method) -> Array:
    """Resize arrays that are stacked on a leading axis."""
    old_height, old_width = size_of(stack[0])
    if (old_height, old_width) == (height, width):
        return stack
    if method in ("lanczos", "pillow-cubic"):
        return np.array([resize(image, height, width, method) for image in stack])
    if method == "nearest":
        rows, columns = _nearest(old_height, height), _nearest(old_width, width)
        return stack.take(rows, 1).take(columns, 2)
    grows = height > old_height or width > old_width
    kind = "area-up" if method == "area" and grows else method
    # With a row's pixels and channels on one axis, NumPy's inner loops are long.
    flat = stack.reshape(len(stack), old_height, -1)
    channels = flat.shape[2] // old_width
    if stack.dtype == np.uint8 and kind in ("linear", "area-up"):
        resized = _interpolate_bytes(flat, height, width, channels, kind)
    else:
        wide = _weigh(flat, *_across(old_width, width, channels, kind), axis=2)
        rows, weights = _taps(old_height, height, kind)
        resized = like(stack, _weigh(wide, rows, weights[..., np.newaxis], axis=1))
    return resized.reshape(len(stack), height, width, *stack.shape[3:])


def _interpolate_bytes(flat: Array, height: int, width: int, channels: int, kind: str) -> Array:
    """The shifts drop the bits that OpenCV's fixed point drops, so that the bytes are the same."""
    rows, down = _taps(flat.shape[1], height, kind)
    if flat.shape[1] > 2 * height:
        flat, rows = flat.take(rows.ravel(), 1), np.arange(2 * height).reshape(2, height)
    columns, across = _across(flat.shape[2] // channels, width, channels, kind)
    wide = _weigh(flat, columns, _fixed(across), axis=2)
    wide >>= 4
    upper, lower = wide.take(rows[0], 1), wide.take(rows[1], 1)
    for part, weights in zip((upper, lower), _fixed(down), strict=True):
        part *= weights[:, np.newaxis]
        part >>= 16
    upper += lower
    upper += 2
    upper >>= 2
    pixels: Array = upper.astype(np.uint8)
    return pixels


def _fixed(weights: Array) -> Array:
    fixed: Array = np.rint(weights * _ONE).astype(np.int32)
    return fixed


def _weigh(values: Array, sources: Array, weights: Array, axis: int) -> Array:
    total: Array = values.take(sources[0], axis) * weights[0]
    for source, weight in zip(sources[1:], weights[1:], strict=True):
        total += values.take(source, axis) * weight
    return total


def _nearest(old: int, new: int) -> Array:
    return np.minimum((np.arange(new) * (1 / (new / old))).astype(np.intp), old - 1)


@functools.lru_cache(maxsize=64)
def _across(old: int, new: int, channels: int, kind: str) -> tuple[Array, Array]:
    """The taps along a row whose channels are interleaved."""
    sources, weights = _taps(old, new, kind)
    if len(weights) == 2:
        # OpenCV takes an edge column whole, though it weighs an edge row with itself.
        weights = np.where(sources[0] == sources[1], np.array([[1], [0]], np.float32), weights)
    spread = sources[..., np.newaxis] * channels + np.arange(channels)
    return spread.reshape(len(sources), -1), weights.repeat(channels, 1)


@functools.lru_cache(maxsize=256)
def _taps(old: int, new: int, kind: str) -> tuple[Array, Array]:
    """For each tap and each new position, the old position that it reads and its weight."""
    scale, at = 1 / (new / old), np.arange(new)
    centres = ((at + 0.5) * scale - 0.5).astype(np.float32)
    weights: Array
    if kind == "area":
        sources = np.floor(at * scale) + np.arange(int(scale) + 2)[:, np.newaxis]
        covered = np.minimum(sources + 1, (at + 1) * scale) - np.maximum(sources, at * scale)
        weights = covered.clip(0) / scale
    elif kind == "area-up":
        sources = np.floor(at * scale) + np.array([[0], [1]])
        spill = ((at + 1) - sources[1] * (new / old)).clip(0) % 1
        weights = np.array([1 - spill, spill])
    elif kind == "linear":
        sources = np.floor(centres) + np.array([[0], [1]])
        weights = 1 - np.abs(centres - sources)
    else:
        sources = np.floor(centres) + np.array([[-1], [0], [1], [2]])
        weights = _cubic(np.abs(centres - sources))
    return sources.clip(0, old - 1).astype(np.intp), weights.astype(np.float32)


def _cubic(distance: Array) -> Array:
    """Keys' kernel, with OpenCV's -0.75 where Pillow has -0.5."""
    a, d = -0.75, distance
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
