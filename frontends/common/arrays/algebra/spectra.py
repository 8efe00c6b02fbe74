"""Discrete Fourier and cosine transforms, and what goes with them."""

import math
from collections.abc import Callable
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent, Extents, Integers
from gradloom.frontends.common.arrays.elementwise import complex_parts
from gradloom.frontends.common.arrays.shapes import padding, rearranging, reshaping
from gradloom.frontends.common.script.location import bad_type, bad_value

Scaling = Literal["backward", "forward", "ortho"]
"""The direction that is divided by the number of points. "ortho" divides both by its root."""


def _lengths_by_axis(x: Value, lengths: Extents | None, axes: Integers | None) -> dict[int, int]:
    """Without axes, the last ones, as many as there are lengths."""
    count = x.rank if lengths is None else len(lengths)
    numbers = [numeric.axis_of(n, x.rank) for n in (range(-count, 0) if axes is None else axes)]
    if not (x.rank and numbers) or len(set(numbers)) < len(numbers):
        raise bad_value(f"a transform needs different axes of {x.type}, not {numbers}")
    lengths = tuple(x.shape[n] for n in numbers) if lengths is None else lengths
    if len(lengths) != len(numbers) or any(length < 1 for length in lengths):
        raise bad_value(f"each of the axes {numbers} needs a positive length, not {list(lengths)}")
    return dict(zip(numbers, lengths, strict=True))


def _transformed(x: Value, lengths: dict[int, int], inverse: bool) -> Value:
    x = ops.cast(x, x.dtype.complex)
    for axis, length in lengths.items():
        x = ops.library("fft", reshaping.resize_axis(x, axis, length), axis=axis, inverse=inverse)
    return x


def _scaled(x: Value, lengths: dict[int, int], norm: Scaling, inverse: bool) -> Value:
    if norm == ("forward" if inverse else "backward"):
        return x
    count = numeric.as_value(math.prod(lengths.values()), x.dtype.real)
    return x * ops.cast(1 / (ops.sqrt(count) if norm == "ortho" else count), x.dtype)


def transform(
    x: Value,
    lengths: Extents | None = None,
    axis: Integers | None = None,
    norm: Scaling = "backward",
    inverse: bool = False,
) -> Value:
    """Each axis is first cut, or padded with zeros, to its length."""
    sizes = _lengths_by_axis(x, lengths, axis)
    return _scaled(_transformed(x, sizes, inverse), sizes, norm, inverse)


def transform_of_real(
    x: Value,
    lengths: Extents | None = None,
    axis: Integers | None = None,
    norm: Scaling = "backward",
    inverse: bool = False,
) -> Value:
    """Half of the last axis, since the other half mirrors it."""
    if x.dtype.is_complex:
        raise bad_type(f"a transform of real numbers would drop the imaginary parts of {x.type}")
    sizes = _lengths_by_axis(x, lengths, axis)
    *others, (last, length) = sizes.items()
    half = ops.narrow(_transformed(x, {last: length}, inverse), last, 0, length // 2 + 1)
    return _scaled(_transformed(half, dict(others), inverse), sizes, norm, inverse)


def transform_to_real(
    x: Value,
    lengths: Extents | None = None,
    axis: Integers | None = None,
    norm: Scaling = "backward",
    inverse: bool = False,
) -> Value:
    """x is half of what mirrors itself on the last axis. The lengths are the result's."""
    *others, (last, length) = _lengths_by_axis(x, lengths, axis).items()
    length = 2 * (length - 1) if lengths is None else length
    if length < 1:
        raise bad_value(f"the transform of {x.type} would have no points on axis {last}")
    half = _transformed(reshaping.resize_axis(x, last, length // 2 + 1), dict(others), inverse)
    # Each term stands for its mirror image too, unless it is its own.
    place = ops.positions(half.shape[last], last, x.rank)
    weights = 1 + ops.cast((place > 0) & (place * 2 < length), half.dtype)
    whole = ops.real(_transformed(half * weights, {last: length}, inverse))
    return _scaled(whole, {**dict(others), last: length}, norm, inverse)


def cosine_transform(
    x: Value,
    lengths: Extents | None = None,
    axis: Integers | None = None,
    norm: Literal["ortho"] = "ortho",
    inverse: bool = False,
) -> Value:
    """Of type II, and orthonormal."""
    x = numeric.widened(x)
    for number, length in _lengths_by_axis(x, lengths, axis).items():
        x = ops.library(
            "dct", reshaping.resize_axis(x, number, length), axis=number, inverse=inverse
        )
    return x


def centred(x: Value, axis: Integers | None = None, inverse: bool = False) -> Value:
    """With the frequency zero moved to the middle, or back from there."""
    axes = numeric.axes_of(axis, x.rank)
    shifts = tuple((x.shape[n] + inverse) // 2 for n in axes)
    return rearranging.roll(x, shifts, axes) if axes else x


def frequencies(
    n: Extent, spacing: float = 1.0, dtype: DType = DType.F32, one_sided: bool = False
) -> Value:
    """Those of a transform of n points, in its order."""
    if n < 1:
        raise bad_value(f"a transform needs a positive number of points, not {n}")
    cycles = ops.Iota(n // 2 + 1 if one_sided else n, DType.I64)()
    cycles = cycles if one_sided else ops.select(cycles * 2 < n, cycles, cycles - n)
    return ops.cast(ops.cast(cycles, DType.F64) / n / spacing, dtype)


def short_time_transform(
    x: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "symmetric"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Value:
    """Frequencies by frames. A result that is not complex has a last axis for the two parts."""
    if x.rank not in (1, 2):
        raise bad_value(f"a short-time transform needs a signal or a batch of them, not {x.type}")
    if center:
        x = padding.pad_last_axes(x, (n_fft // 2,) * 2, pad_mode)
    frames = _frames(numeric.widened(x), n_fft, n_fft // 4 if hop_length is None else hop_length)
    frames = numeric.multiply(frames, _window(window, win_length or n_fft, n_fft))
    is_complex = frames.dtype.is_complex
    is_half = not is_complex if onesided is None else onesided
    along: Callable[..., Value] = transform_of_real if is_half else transform
    spectrum = along(frames, None, (-2,), "ortho" if normalized else "backward")
    stays_complex = is_complex if return_complex is None else return_complex
    return spectrum if stays_complex else complex_parts.as_pairs(spectrum)


def _frames(x: Value, length: int, hop: int) -> Value:
    """As columns."""
    if hop < 1 or not 0 < length <= x.shape[-1]:
        raise bad_value(f"{x.type} has no frames of {length} points that are {hop} apart")
    starts = ops.positions((x.shape[-1] - length) // hop + 1, 1, 2) * hop
    return ops.Gather(x.rank - 1)(x, starts + ops.positions(length, 0, 2))


def _window(window: Value | None, length: int, frame: int) -> Value:
    """As a column, in the middle of zeros."""
    window = window or ops.broadcast(numeric.as_value(1, DType.F32), (length,))
    if window.shape != (length,) or length > frame:
        raise bad_value(f"the window, {window.type}, must have {length} points, at most {frame}")
    before = (frame - length) // 2
    return numeric.expand(ops.pad(window, [(before, frame - length - before)]), 1)
