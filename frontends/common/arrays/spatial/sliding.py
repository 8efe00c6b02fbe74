"""Windows that slide over the spatial axes of sequences, images or volumes.

The IR's convolutions and pools are for images. The other ranks are brought to that form.
"""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from gradloom.compiler import ops
from gradloom.compiler.ir import Shape, TensorType, Value, dims
from gradloom.compiler.ops import Pair
from gradloom.compiler.ops.type_rules import replaced
from gradloom.compiler.ops.window import same_sides
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.requirements import whole
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.shape_tensors import listed

PadMode = Literal["same", "valid", "pad"]
DataFormat = Literal["NCHW", "NHWC", "NCDHW", "NDHWC"]
PerAxis = int | Sequence[int]
"""One number for all spatial axes, or one for each."""
Sides = tuple[Pair, ...]
"""The padding before and after each spatial axis."""

_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}
_WORDS = {1: "one integer", 2: "one integer or two", 3: "one integer or three"}
_MOST_SLICES = 16
"""A window with more taps along an axis is gathered, which keeps the graph small."""


def _integers(name: str, given: PerAxis, least: int) -> Shape:
    plain = listed(given) if isinstance(given, Value) else given
    items = tuple(plain) if isinstance(plain, tuple | list) else (plain,)
    return tuple(whole(name, item, least) for item in items)


def per_axis(name: str, given: PerAxis, rank: int, least: int = 1) -> Shape:
    """Also from numbers that begin with ones for the batch and the channels."""
    items = _integers(name, given, least)
    items = items[2:] if len(items) == rank + 2 and items[:2] == (1, 1) else items
    if len(items) not in (1, rank):
        raise bad_value(f"'{name}' must be {_WORDS[rank]}, not {given!r}")
    return items * (rank // len(items))


def explicit_sides(rank: int, pad_mode: str, padding: PerAxis) -> Sides:
    """From one number, one for each axis, or one for each side of each axis."""
    numbers = _integers("padding", padding, 0)
    if len(numbers) not in (1, rank, 2 * rank):
        raise bad_value(f"'padding' must be {_WORDS[rank]}, or one for each side, not {padding}")
    if pad_mode != "pad" and any(numbers):
        raise bad_value(f"padding={padding} needs pad_mode='pad', not '{pad_mode}'")
    sides = [side for side in numbers for _ in range(2 * rank // len(numbers))]
    return tuple(zip(sides[::2], sides[1::2], strict=True))


@dataclass(frozen=True)
class Sliding:
    """Along each axis, tap k of window w reads position w * stride + k * dilation - padding."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    sides: Sides

    @classmethod
    def over(
        cls,
        size: Shape,
        kernel_size: PerAxis,
        stride: PerAxis,
        dilation: PerAxis = 1,
        pad_mode: str = "pad",
        padding: PerAxis = 0,
    ) -> Self:
        """Under "same", there are ceil(size / stride) windows, and any odd padding goes after."""
        rank = len(size)
        # A kernel's code depends on the window's own numbers, so they are pinned.
        kernel = tuple(map(int, per_axis("kernel_size", kernel_size, rank)))
        steps = tuple(map(int, per_axis("stride", stride, rank)))
        gaps = per_axis("dilation", dilation, rank)
        made = cls(kernel, steps, gaps, explicit_sides(rank, pad_mode, padding))
        if pad_mode != "same":
            return made
        return replace(made, sides=tuple(map(same_sides, size, map(made.span, range(rank)), steps)))

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def count(self, axis: int, extent: int) -> int:
        """How many windows an axis has."""
        room = extent + sum(self.sides[axis]) - self.span(axis)
        if room < 0:
            raise bad_value(f"a window of {self.span(axis)} does not fit an axis of {extent}")
        return room // self.stride[axis] + 1

    def counts(self, size: Shape) -> Shape:
        return tuple(self.count(axis, extent) for axis, extent in enumerate(size))

    def rounding_up(self, size: Shape) -> Self:
        """With padding for a last, partial window, unless that would start in the padding."""

        def extended(axis: int) -> Pair:
            (before, after), step, span = self.sides[axis], self.stride[axis], self.span(axis)
            last = -(-(size[axis] + before + after - span) // step) * step
            last -= step * (last >= size[axis] + before)
            return before, dims.maximum(after, last + span - size[axis] - before)

        return replace(self, sides=tuple(map(extended, range(len(size)))))

    def plane(self, rows: int | None, columns: int | None) -> ops.Window:
        """Over two of its axes. None stands for an axis that it does not slide along."""

        def pair(numbers: Shape) -> Pair:
            return 1 if rows is None else numbers[rows], 1 if columns is None else numbers[columns]

        down, across = ((0, 0) if axis is None else self.sides[axis] for axis in (rows, columns))
        return ops.Window(pair(self.kernel), pair(self.stride), (down, across), pair(self.dilation))

    def last_plane(self) -> ops.Window:
        return self.plane(-2 if len(self.kernel) > 1 else None, -1)

    def places(self, axis: int, count: int) -> Value:
        """The position that each tap of so many windows reads, as (tap, window)."""
        starts = ops.positions(count, 1, 2) * self.stride[axis] - self.sides[axis][0]
        return starts + ops.positions(self.kernel[axis], 0, 2) * self.dilation[axis]

    def _strided(self, axis: int, at: int, rank: int) -> Iterator[tuple[Shape, Shape]]:
        """For each tap, the start and the step of its slice of the padded tensor."""
        for tap in range(self.kernel[axis]):
            start = replaced((0,) * rank, at, tap * self.dilation[axis])
            yield start, replaced((1,) * rank, at, self.stride[axis])

    def taps(self, axis: int, x: Value, at: int) -> Value:
        """Replaces x's axis `at` with two, (tap, window). The padding is zeros."""
        count = self.count(axis, x.shape[at])
        if self.kernel[axis] > _MOST_SLICES:
            return ops.Gather(at)(x, self.places(axis, count))
        x = ops.pad(x, [self.sides[axis] if n == at else (0, 0) for n in range(x.rank)])
        shape = replaced(x.shape, at, count)
        slices = (ops.Slice(*where, shape)(x) for where in self._strided(axis, at, x.rank))
        return ops.Concat(at)(*(numeric.expand(part, at) for part in slices))

    def overlapped(self, axis: int, x: Value, at: int, extent: int) -> Value:
        """Adds each tap to the position that it reads: the adjoint of `taps`."""
        count = self.count(axis, extent)
        if count != x.shape[at + 1]:
            raise bad_value(f"an axis of {extent} has {count} windows, not {x.shape[at + 1]}")
        if self.kernel[axis] > _MOST_SLICES:
            return ops.ScatterAdd(extent, at)(x, self.places(axis, count))
        shape = replaced(x.shape, at)
        parts = (ops.reshape(tap, shape) for tap in ops.split(x, at, [1] * self.kernel[axis]))
        padded = replaced(shape, at, extent + sum(self.sides[axis]))
        pads = (ops.Pad(*where, padded) for where in self._strided(axis, at, len(shape)))
        total = functools.reduce(operator.add, map(operator.call, pads, parts))
        return ops.narrow(total, at, self.sides[axis][0], extent)


def require_batch(what: str, rank: int, *operands: Value | TensorType) -> None:
    if any(x.rank != rank + 2 for x in operands):
        given = " and ".join(str(x.type if isinstance(x, Value) else x) for x in operands)
        raise bad_value(
            f"{what} needs rank {rank + 2} (batch, channels, {_AXES[rank]}), not {given}"
        )


def channels_first(x: Value, data_format: str) -> Value:
    return numeric.move_axis(x, x.rank - 1, 1) if data_format[1] != "C" and x.rank > 2 else x


def in_format(x: Value, data_format: str) -> Value:
    """Undoes `channels_first`."""
    return numeric.move_axis(x, 1, x.rank - 1) if data_format[1] != "C" and x.rank > 2 else x


def as_batch(what: str, rank: int, x: Value, data_format: str = "NCHW") -> Value:
    """With the channels first. One sample is a batch of one."""
    batch = numeric.expand(x, 0) if x.rank == rank + 1 else x
    require_batch(what, rank, batch)
    return channels_first(batch, data_format)


def like_input(y: Value, x: Value, data_format: str = "NCHW") -> Value:
    """Undoes for a result what `as_batch` did to x."""
    y = in_format(y, data_format)
    return ops.reshape(y, y.shape[y.rank - x.rank :])


def as_images(x: Value) -> Value:
    """A sequence is an image of one row, and each slice of a volume is an image."""
    if x.rank < 5:
        return x if x.rank == 4 else numeric.expand(x, 2)
    batch, channels, depth, *plane = x.shape
    return ops.reshape(numeric.move_axis(x, 2, 1), (batch * depth, channels, *plane))


def from_images(images: Value, like: Shape) -> Value:
    """Undoes for a result what `as_images` did to a tensor of that shape."""
    if len(like) < 5:
        return images if len(like) == 4 else ops.reshape(images, replaced(images.shape, 2))
    return numeric.move_axis(ops.reshape(images, (like[0], like[2], *images.shape[1:])), 1, 2)
